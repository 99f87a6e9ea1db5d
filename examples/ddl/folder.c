#include "folder.h"

#include "../common/failure.h"
#include "names.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static walsift_status fail_on_file(const wal_folder *folder, const char *name, walsift_status status,
                                   const char *cause, walsift_error *error)
{
    fail(error, status, "%s/%s: %s", folder->path, name, cause);
    return status;
}

static int open_file(const wal_folder *folder, const char *name)
{
    return openat(dirfd(folder->directory), name, O_RDONLY | O_CLOEXEC);
}

static void close_segment(wal_folder *folder)
{
    if (folder->file >= 0)
        close(folder->file);
    folder->file = -1;
}

walsift_status folder_open(wal_folder *folder, const char *path, walsift_error *error)
{
    *folder = (wal_folder){ .path = path, .directory = opendir(path), .file = -1 };
    if (!folder->directory)
        return fail_on_file(folder, "", WALSIFT_ERR_IO, strerror(errno), error);
    folder->owned_by_server = faccessat(dirfd(folder->directory), "archive_status", F_OK, 0) == 0;
    return WALSIFT_OK;
}

void folder_close(wal_folder *folder)
{
    close_segment(folder);
    if (folder->directory)
        closedir(folder->directory);
    free(folder->history.all);
}

static uint32_t newest_timeline(wal_folder *folder)
{
    uint32_t newest = 0;
    rewinddir(folder->directory);
    for (const struct dirent *entry; (entry = readdir(folder->directory)) != NULL;) {
        if (kind_of_file(entry->d_name) != FILE_OTHER && name_part(entry->d_name, 0) > newest)
            newest = name_part(entry->d_name, 0);
    }
    return newest;
}

static walsift_status load_history(wal_folder *folder, walsift_error *error)
{
    uint32_t newest = newest_timeline(folder);
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%08" PRIX32 ".history", newest);
    int descriptor = open_file(folder, name);
    if (descriptor < 0) {
        /* One timeline needs no history, and a server makes a new one's first segment before its history. */
        if (errno == ENOENT &&
            (newest <= folder->history.all[folder->history.count - 1].id || folder->owned_by_server))
            return WALSIFT_OK;
        return fail_on_file(folder, name, WALSIFT_ERR_IO, strerror(errno), error);
    }
    FILE *file = fdopen(descriptor, "r");
    const char *problem = file ? history_parse(&folder->history, file, newest) : strerror(errno);
    if (file)
        fclose(file);
    else
        close(descriptor);
    return problem ? fail_on_file(folder, name, WALSIFT_ERR_CORRUPT, problem, error) : WALSIFT_OK;
}

static walsift_status refuse_compressed(const wal_folder *folder, const char *name, walsift_error *error)
{
    return fail_on_file(folder, name, WALSIFT_ERR_UNSUPPORTED, "compressed segments must be unpacked first",
                        error);
}

/* WALSIFT_END if the file is not written yet, or gone. */
static walsift_status identify_file(const wal_folder *folder, const char *name, walsift_wal_segment *out,
                                    walsift_error *error)
{
    char header[WALSIFT_WAL_HEADER_SIZE];
    int file = open_file(folder, name);
    ssize_t size = file < 0 ? -1 : read(file, header, sizeof header);
    int cause = errno;
    if (file >= 0)
        close(file);
    if (size < 0)
        return cause == ENOENT ? WALSIFT_END
                               : fail_on_file(folder, name, WALSIFT_ERR_IO, strerror(cause), error);
    walsift_error reason;
    out->struct_size = sizeof *out;
    walsift_status status = walsift_wal_identify(header, (size_t)size, out, &reason);
    return status < 0 ? fail_on_file(folder, name, status, reason.message, error) : status;
}

walsift_status folder_identify(wal_folder *folder, walsift_error *error)
{
    char oldest[NAME_SIZE] = "";
    char compressed[NAME_SIZE] = "";
    rewinddir(folder->directory);
    for (const struct dirent *entry; (entry = readdir(folder->directory)) != NULL;) {
        const char *name = entry->d_name;
        file_kind kind = kind_of_file(name);
        if (kind == FILE_SEGMENT &&
            (!*oldest || strcmp(name + TIMELINE_DIGITS, oldest + TIMELINE_DIGITS) < 0))
            snprintf(oldest, sizeof oldest, "%.40s", name);
        else if (kind == FILE_COMPRESSED)
            snprintf(compressed, sizeof compressed, "%.40s", name);
    }
    if (!*oldest)
        return *compressed ? refuse_compressed(folder, compressed, error) : WALSIFT_END;
    walsift_status status = identify_file(folder, oldest, &folder->oldest, error);
    if (status != WALSIFT_OK)
        return status;
    if (!history_append(&folder->history, name_part(oldest, 0), 0))
        return walsift_error_set(error, WALSIFT_ERR_NOMEM, strerror(ENOMEM));
    return load_history(folder, error);
}

/*
 * A new timeline's first segment starts as a copy of its parent's, so the newest one that has begun by the
 * segment's end serves best. Until that file arrives, an ancestor's serves up to the switch.
 */
static walsift_status open_segment(wal_folder *folder, walsift_lsn start, walsift_error *error)
{
    /* The plain name comes twice, because a partial file may be renamed between two tries. */
    static const char *const suffixes[] = { "", ".partial", "" };
    close_segment(folder);
    folder->file_start = start;
    folder->file_end = start + folder->oldest.segment_size;
    for (size_t i = folder->history.count; i-- > 0 && folder->file_end > start;) {
        const timeline *candidate = &folder->history.all[i];
        if (candidate->begin >= folder->file_end)
            continue;
        for (size_t k = 0; k < sizeof suffixes / sizeof *suffixes; k++) {
            char name[NAME_SIZE];
            name_segment(folder->oldest.segment_size, candidate->id, start, suffixes[k], name);
            folder->file = open_file(folder, name);
            if (folder->file >= 0)
                return WALSIFT_OK;
            if (errno != ENOENT)
                return fail_on_file(folder, name, WALSIFT_ERR_IO, strerror(errno), error);
        }
        folder->file_end = candidate->begin;
    }
    return WALSIFT_OK;
}

static const char *name_at(const wal_folder *folder, walsift_lsn lsn, char *name)
{
    size_t i = folder->history.count - 1;
    while (i > 0 && folder->history.all[i].begin > (lsn | (folder->oldest.segment_size - 1)))
        i--;
    name_segment(folder->oldest.segment_size, folder->history.all[i].id, lsn, "", name);
    return name;
}

walsift_status folder_read(wal_folder *folder, walsift_lsn lsn, void *out, size_t *size, walsift_error *error)
{
    walsift_lsn start = lsn - lsn % folder->oldest.segment_size;
    walsift_status status = WALSIFT_OK;
    if (folder->file < 0 || folder->file_start != start)
        status = open_segment(folder, start, error);
    if (folder->file < 0 || lsn >= folder->file_end) {
        *size = 0;
        return status;
    }
    size_t most = *size < folder->file_end - lsn ? *size : (size_t)(folder->file_end - lsn);
    ssize_t got = pread(folder->file, out, most, (off_t)(lsn - start));
    if (got < 0) {
        const char *cause = strerror(errno);
        return fail_on_file(folder, name_at(folder, lsn, (char[NAME_SIZE]){ 0 }), WALSIFT_ERR_IO, cause,
                            error);
    }
    *size = (size_t)got;
    return WALSIFT_OK;
}

/* A recycled file has a future name, but its header still states its old position. */
static bool is_written(wal_folder *folder, walsift_lsn start)
{
    char header[WALSIFT_WAL_HEADER_SIZE];
    size_t size = sizeof header;
    walsift_wal_segment found = WALSIFT_INIT(walsift_wal_segment);
    return folder_read(folder, start, header, &size, NULL) == WALSIFT_OK &&
           walsift_wal_identify(header, size, &found, NULL) == WALSIFT_OK && found.lsn == start;
}

static bool is_absent(wal_folder *folder, walsift_lsn start)
{
    return open_segment(folder, start, NULL) == WALSIFT_OK && folder->file < 0;
}

/* Fails if a segment is absent although WAL goes on after it. */
static walsift_status check_for_hole(wal_folder *folder, walsift_lsn start, walsift_error *error)
{
    if (!is_absent(folder, start))
        return WALSIFT_OK;
    bool goes_on = false;
    rewinddir(folder->directory);
    for (const struct dirent *entry; (entry = readdir(folder->directory)) != NULL;) {
        const char *name = entry->d_name;
        file_kind kind = kind_of_file(name);
        if (kind == FILE_COMPRESSED && lsn_of_name(folder->oldest.segment_size, name) == start)
            return refuse_compressed(folder, name, error);
        if (kind == FILE_SEGMENT && !goes_on && lsn_of_name(folder->oldest.segment_size, name) > start)
            goes_on = is_written(folder, lsn_of_name(folder->oldest.segment_size, name));
    }
    /* It may have arrived meanwhile. */
    if (!goes_on || !is_absent(folder, start))
        return WALSIFT_OK;
    return fail_on_file(
        folder, name_at(folder, start, (char[NAME_SIZE]){ 0 }), WALSIFT_ERR_RESYNC,
        "this segment is missing, but later ones are there; was it removed before it was read?", error);
}

walsift_status folder_refresh(wal_folder *folder, walsift_lsn position, walsift_error *error)
{
    uint32_t followed = folder->history.all[folder->history.count - 1].id;
    walsift_lsn start = position - position % folder->oldest.segment_size;
    walsift_status status = load_history(folder, error);
    if (status == WALSIFT_OK && !history_descends_from(&folder->history, followed, position))
        status = fail_on_file(folder, "", WALSIFT_ERR_RESYNC,
                              "a new timeline forked before WAL that was already read", error);
    if (status == WALSIFT_OK)
        status = check_for_hole(folder, start, error);
    if (status == WALSIFT_OK)
        status = check_for_hole(folder, start + folder->oldest.segment_size, error);
    close_segment(folder);
    return status;
}
