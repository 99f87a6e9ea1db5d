/* Tells whether the file under an output's path is the one that the state knows, and takes over one that is
 * not. */
#include "pq/state/state.h"

#include "base/crc32c.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHECKED_BYTES = 512,
    RECORD_BYTES = 21
};

static DIR *open_parent(const char *path, const walsift_allocator *allocator)
{
    char *copy = walsift_strdup(allocator, path);
    errno = ENOMEM;
    DIR *folder = copy ? opendir(dirname(copy)) : NULL;
    walsift_dealloc(allocator, copy);
    return folder;
}

walsift_status walsift_sync_parent(const char *path, const walsift_allocator *allocator, walsift_error *error)
{
    DIR *folder = open_parent(path, allocator);
    walsift_status status = folder && fsync(dirfd(folder)) == 0 ? WALSIFT_OK
                            : errno == ENOMEM                   ? FAIL_NOMEM(error)
                                              : FAIL_ERRNO(error, "sync the folder of", path);
    if (folder)
        closedir(folder);
    return status;
}

/* False if the file is shorter. */
static bool read_checksum(int descriptor, uint64_t size, uint32_t *out)
{
    char last[CHECKED_BYTES];
    size_t count = size < sizeof last ? (size_t)size : sizeof last;
    if (pread(descriptor, last, count, (off_t)(size - count)) != (ssize_t)count)
        return false;
    *out = walsift_crc32c(0, last, count);
    return true;
}

walsift_status walsift_output_record(walsift_output *o, uint64_t size, walsift_error *error)
{
    if (!read_checksum(o->descriptor, size, &o->checksum))
        return FAIL(error, WALSIFT_ERR_IO, "%s was cut short by another program; rotate it by renaming",
                    o->path);
    char record[RECORD_BYTES];
    store_u64(record, o->inode);
    store_u64(record + 8, size);
    store_u32(record + 16, o->checksum);
    record[20] = (char)o->has_older_contents;
    const walsift_row_store *parts = o->state->parts;
    return parts->put(parts->context, SPACE_OF_OUTPUTS, (walsift_bytes){ o->name, strlen(o->name) },
                      (walsift_bytes){ record, sizeof record }, error);
}

static bool has_committed_bytes(const walsift_output *o, int descriptor)
{
    uint32_t checksum;
    return read_checksum(descriptor, o->committed, &checksum) && checksum == o->checksum;
}

/* A crash can follow a rotation, and what the old file has past its commit would then be in both. */
static walsift_status cut_renamed_file(const walsift_output *o, walsift_error *error)
{
    DIR *folder = o->committed > 0 || o->inode ? open_parent(o->path, &o->state->allocator) : NULL;
    walsift_status status = WALSIFT_OK;
    for (const struct dirent *entry; folder && (entry = readdir(folder)) != NULL;) {
        /* An inode is used again, so for a file that was empty only its name shows that it is ours. */
        const char *name = strrchr(o->path, '/') ? strrchr(o->path, '/') + 1 : o->path;
        if (entry->d_ino != o->inode ||
            (o->committed == 0 && strncmp(entry->d_name, name, strlen(name)) != 0))
            continue;
        int descriptor = openat(dirfd(folder), entry->d_name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        if (descriptor >= 0 && has_committed_bytes(o, descriptor) &&
            (ftruncate(descriptor, (off_t)o->committed) != 0 || fdatasync(descriptor) != 0))
            status = FAIL_ERRNO(error, "cut", entry->d_name);
        if (descriptor >= 0)
            close(descriptor);
    }
    if (folder)
        closedir(folder);
    return status;
}

static walsift_status take_over(walsift_output *o, const struct stat *file, bool keeps_size,
                                walsift_error *error)
{
    o->inode = file->st_ino;
    o->committed = o->written = keeps_size ? o->committed : (uint64_t)file->st_size;
    o->transaction_start = o->committed;
    o->needs_cut = keeps_size;
    o->is_new = o->state->has_unflushed_outputs = true;
    return walsift_output_record(o, o->committed, error);
}

static walsift_status identify(walsift_output *o, bool is_first, walsift_error *error)
{
    struct stat file;
    if (fstat(o->descriptor, &file) != 0)
        return FAIL_ERRNO(error, "read", o->path);
    if (!S_ISREG(file.st_mode))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "%s is not a regular file, so it cannot be cut back after a crash", o->path);
    bool is_same = file.st_ino == o->inode;
    if (is_same &&
        (is_first ? has_committed_bytes(o, o->descriptor) : (uint64_t)file.st_size >= o->written)) {
        o->needs_cut |= (uint64_t)file.st_size > o->written;
        return WALSIFT_OK;
    }
    if (o->written > o->committed)
        return FAIL(error, WALSIFT_ERR_IO, "%s was renamed or cut short in the middle of a batch", o->path);
    if (is_same && file.st_size > 0)
        return FAIL(error, WALSIFT_ERR_CORRUPT,
                    "%s lacks some of the %" PRIu64
                    " bytes that were committed to it; put it back, or rename it to start a new one",
                    o->path, o->committed);
    /* It was copied here with its state. */
    if (o->committed > 0 && has_committed_bytes(o, o->descriptor))
        return take_over(o, &file, true, error);
    if (is_first && !is_same)
        TRY(cut_renamed_file(o, error));
    o->has_older_contents |= !o->inode && file.st_size > 0;
    return take_over(o, &file, false, error);
}

static walsift_status load_record(walsift_output *o, walsift_error *error)
{
    const walsift_row_store *parts = o->state->parts;
    walsift_bytes record;
    TRY(parts->get(parts->context, SPACE_OF_OUTPUTS, (walsift_bytes){ o->name, strlen(o->name) }, &record,
                   error));
    if (record.size == 0)
        return WALSIFT_OK;
    if (record.size != RECORD_BYTES)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "the state's record of %s is damaged", o->path);
    o->inode = load_u64(record.data);
    o->committed = o->written = load_u64(record.data + 8);
    o->checksum = load_u32(record.data + 16);
    o->has_older_contents = record.data[20];
    return WALSIFT_OK;
}

walsift_status walsift_output_open(walsift_output *o, bool is_first, walsift_error *error)
{
    if (o->descriptor >= 0)
        return WALSIFT_OK;
    if (is_first)
        TRY(load_record(o, error));
    o->descriptor = open(o->path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
    if (o->descriptor < 0)
        return FAIL_ERRNO(error, "write", o->path);
    o->state->open_count++;
    walsift_status status = identify(o, is_first, error);
    if (status != WALSIFT_OK)
        walsift_output_close(o);
    return status;
}

void walsift_output_close(walsift_output *o)
{
    if (o->descriptor < 0)
        return;
    close(o->descriptor);
    o->descriptor = -1;
    o->state->open_count--;
}
