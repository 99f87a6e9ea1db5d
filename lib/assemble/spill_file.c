#include "assemble/spill_file.h"

#include "base/alloc.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char name_template[] = "/walsift-spill-XXXXXX";

static walsift_status fail(const spill_file *file, const char *verb, int cause, walsift_error *error)
{
    char reason[128] = "unknown error";
    /* The host's locale would give another language, and maybe not in UTF-8. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t hosts = uselocale(plain);
    (void)strerror_r(cause, reason, sizeof reason);
    uselocale(hosts);
    if (plain)
        freelocale(plain);
    return FAIL_SQL(error, WALSIFT_ERR_IO, cause == ENOSPC || cause == EDQUOT ? "53100" : "58030",
                    "cannot %s the spill file in \"%.*s\": %s", verb, (int)file->folder_size, file->path,
                    reason);
}

static walsift_status open_file(spill_file *file, walsift_error *error)
{
    memcpy(file->path + file->folder_size, name_template, sizeof name_template);
    int descriptor = mkstemp(file->path);
    if (descriptor < 0)
        return fail(file, "create", errno, error);
    if (unlink(file->path) != 0 || fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0) {
        int cause = errno;
        close(descriptor);
        return fail(file, "set up", cause, error);
    }
    file->descriptor = descriptor;
    return WALSIFT_OK;
}

static walsift_status write_file(void *context, uint64_t offset, const void *data, size_t size,
                                 walsift_error *error)
{
    spill_file *file = context;
    if (file->descriptor < 0)
        TRY(open_file(file, error));
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(file->descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return fail(file, "write", count == 0 ? ENOSPC : errno, error);
    }
    return WALSIFT_OK;
}

static walsift_status read_file(void *context, uint64_t offset, void *data, size_t size, walsift_error *error)
{
    const spill_file *file = context;
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return fail(file, "read", count == 0 ? EIO : errno, error);
    }
    return WALSIFT_OK;
}

static void close_file(void *context)
{
    spill_file *file = context;
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

bool walsift_spill_file_init(spill_file *file, const char *folder, const walsift_allocator *allocator,
                             walsift_spill_store *store)
{
    if (!folder)
        folder = getenv("TMPDIR");
    /* /tmp is often kept in memory, which would defeat the budget. */
    if (!folder || !*folder)
        folder = "/var/tmp";
    *file = (spill_file){ .folder_size = strlen(folder), .descriptor = -1 };
    file->path = walsift_alloc(allocator, file->folder_size + sizeof name_template);
    if (!file->path)
        return false;
    memcpy(file->path, folder, file->folder_size + 1);
    *store = (walsift_spill_store){ sizeof *store, 0, file, write_file, read_file, close_file };
    return true;
}
