#include "state.h"

#include "../common/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

walsift_status state_load(const char *path, walsift_tracker *tracker, walsift_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno == ENOENT ? WALSIFT_OK : fail(error, WALSIFT_ERR_IO, "%s: %s", path, strerror(errno));
    struct stat facts;
    char *bytes = fstat(fileno(file), &facts) == 0 ? malloc((size_t)facts.st_size + 1) : NULL;
    size_t size = bytes ? fread(bytes, 1, (size_t)facts.st_size, file) : 0;
    walsift_error reason;
    walsift_status status = !bytes || ferror(file)
                                ? walsift_error_set(&reason, WALSIFT_ERR_IO, strerror(errno))
                                : walsift_tracker_load(tracker, bytes, size, &reason);
    free(bytes);
    fclose(file);
    return status == WALSIFT_OK ? status : fail(error, status, "%s: %s", path, reason.message);
}

static bool write_durably(const char *path, walsift_bytes bytes)
{
    FILE *file = fopen(path, "wbe");
    if (!file)
        return false;
    bool written = fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fflush(file) == 0 &&
                   fsync(fileno(file)) == 0;
    return fclose(file) == 0 && written;
}

static bool sync_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool synced = fsync(folder) == 0;
    close(folder);
    return synced;
}

walsift_status state_save(const char *path, walsift_tracker *tracker, walsift_error *error)
{
    walsift_bytes bytes;
    walsift_status status = walsift_tracker_save(tracker, &bytes, error);
    if (status != WALSIFT_OK)
        return status;
    char draft[PATH_MAX];
    if ((size_t)snprintf(draft, sizeof draft, "%s.new", path) >= sizeof draft)
        return fail(error, WALSIFT_ERR_IO, "%s: %s", path, strerror(ENAMETOOLONG));
    if (!write_durably(draft, bytes) || rename(draft, path) != 0 || !sync_folder(dirname(draft)))
        return fail(error, WALSIFT_ERR_IO, "%s: %s", path, strerror(errno));
    return WALSIFT_OK;
}
