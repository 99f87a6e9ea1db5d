/* Finding and reading the system's zone files. */
#include "base/cursor.h"
#include "types/zone_rules.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 64 * 1024, /* The largest real one has 4 KiB. */
    MAX_KEPT_ZONES = 1000,      /* More than there are files, but not than there are specifications. */
    HEADER_PADDING = 16,
    LOCAL_TYPE_BYTES = 6,
    MAX_OFFSET_SECONDS = 26 * 3600
};

typedef struct {
    size_t indicators, leaps, changes, types, characters;
} zone_counts;

static zone_counts take_header(cursor *c)
{
    const uint8_t *magic = cursor_take(c, 4 + HEADER_PADDING);
    c->failed = !magic || memcmp(magic, "TZif", 4) != 0 || magic[4] < '2';
    uint32_t counts[6];
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        counts[i] = cursor_u32(c);
        c->failed |= counts[i] > MAX_FILE_BYTES;
    }
    return (zone_counts){ (size_t)counts[0] + counts[1], counts[2], counts[3], counts[4], counts[5] };
}

walsift_status walsift_zone_rules_read(walsift_bytes file, zone_rules *out, type_context *context)
{
    /* A first block with times of 32 bits is for old readers. */
    cursor c = cursor_over(file.data, file.size);
    zone_counts n = take_header(&c);
    cursor_take(&c, 5 * n.changes + LOCAL_TYPE_BYTES * n.types + n.characters + 8 * n.leaps + n.indicators);
    n = take_header(&c);
    const uint8_t *times = cursor_take(&c, 8 * n.changes), *kinds = cursor_take(&c, n.changes);
    const uint8_t *types = cursor_take(&c, LOCAL_TYPE_BYTES * n.types);
    cursor_take(&c, n.characters + n.indicators);
    /* The server refuses zones that count leap seconds too. */
    if (!times || !kinds || !types || c.failed || n.leaps || !n.types)
        return WALSIFT_ERR_UNSUPPORTED;
    int64_t *changes;
    int32_t *offsets;
    TRY_ALLOC(context, changes, n.changes);
    TRY_ALLOC(context, offsets, n.changes + 1);
    for (size_t i = 0; i <= n.changes; i++) {
        size_t kind = i ? kinds[i - 1] : 0;
        if (kind >= n.types)
            return WALSIFT_ERR_UNSUPPORTED;
        offsets[i] = (int32_t)load_u32(types + LOCAL_TYPE_BYTES * kind);
        if (i)
            changes[i - 1] = (int64_t)load_u64(times + 8 * (i - 1));
        if (magnitude_of(offsets[i]) > MAX_OFFSET_SECONDS || (i > 1 && changes[i - 1] < changes[i - 2]))
            return WALSIFT_ERR_UNSUPPORTED;
    }
    *out = (zone_rules){
        .changes = changes, .offsets = offsets, .change_count = n.changes, .standard = offsets[0]
    };
    walsift_bytes footer = bytes_trim(bytes_between((const char *)c.at, (const char *)c.end));
    return !footer.size || walsift_zone_rules_parse(footer, out) ? WALSIFT_OK : WALSIFT_ERR_UNSUPPORTED;
}

static bool same_in_any_case(const char *a, const char *b)
{
    for (; *a && ascii_to_lower(*a) == ascii_to_lower(*b); a++)
        b++;
    return !*a && !*b;
}

/* Opens an entry whose name may differ in case, and closes the folder. */
static int open_entry(int folder, const char *name)
{
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK, found = openat(folder, name, flags);
    DIR *entries = found < 0 && errno == ENOENT ? fdopendir(folder) : NULL;
    for (const struct dirent *entry; entries && found < 0 && (entry = readdir(entries)) != NULL;)
        if (same_in_any_case(entry->d_name, name))
            found = openat(folder, entry->d_name, flags);
    if (entries)
        closedir(entries);
    else
        close(folder);
    return found;
}

static bool is_in_file_name(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '+' || c == '-';
}

/* A name can come from a row. It has no dots, so it stays inside the folder. */
static int open_zone(const char *name)
{
    const char *folder = getenv("TZDIR");
    int at = open(folder && folder[0] ? folder : "/usr/share/zoneinfo", O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    scanner s = scan_over(bytes_of(name));
    do {
        char part[ZONE_NAME_BYTES] = "";
        walsift_bytes word = scan_while(&s, is_in_file_name);
        put_bytes(part, word);
        /* These two are whatever each machine's owner chose. */
        if (bytes_spell(word, "localtime") || bytes_spell(word, "posixrules") ||
            (!scan_done(&s) && *s.at != '/'))
            part[0] = '\0';
        at = at < 0 ? at : open_entry(at, part);
    } while (scan_take(&s, '/'));
    return at;
}

/* The rules go into `keeping`. The contents do not, so that a file that is refused leaves nothing there. */
static walsift_status read_open_file(int file, zone_rules *out, type_context *context, type_context *keeping)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > MAX_FILE_BYTES)
        return WALSIFT_ERR_UNSUPPORTED;
    char *contents;
    TRY_ALLOC(context, contents, status.st_size);
    if (read(file, contents, (size_t)status.st_size) != status.st_size)
        return WALSIFT_ERR_UNSUPPORTED;
    return walsift_zone_rules_read((walsift_bytes){ contents, (size_t)status.st_size }, out, keeping);
}

static walsift_status load(const char *name, zone_rules *out, type_context *context, type_context *keeping)
{
    *out = (zone_rules){ 0 };
    int file = open_zone(name);
    if (file < 0)
        return walsift_zone_rules_parse(bytes_of(name), out) ? WALSIFT_OK : WALSIFT_ERR_UNSUPPORTED;
    walsift_status status = read_open_file(file, out, context, keeping);
    close(file);
    return status;
}

walsift_status walsift_zone_rules_find(const char *name, const zone_rules **out, type_context *context)
{
    workspace *w = context->workspace;
    size_t kept = 0;
    for (*out = w ? w->zones : NULL; *out; *out = (*out)->next, kept++)
        if (same_in_any_case((*out)->name, name))
            return WALSIFT_OK;
    type_context loading = *context;
    if (w) {
        w->zone_memory.allocator = w->scratch.allocator;
        loading.arena = &w->zone_memory;
        if (kept == MAX_KEPT_ZONES) {
            walsift_arena_reset(&w->zone_memory);
            w->zones = NULL;
        }
    }
    zone_rules loaded, *rules;
    walsift_status status = load(name, &loaded, context, &loading);
    if (status == WALSIFT_ERR_UNSUPPORTED)
        return FAIL_UNSUPPORTED(context,
                                "a time zone is not supported unless this system has its file, in TZDIR or "
                                "/usr/share/zoneinfo: check the name, or install tzdata");
    TRY(status);
    TRY_ALLOC(&loading, rules, 1);
    *rules = loaded;
    (void)snprintf(rules->name, sizeof rules->name, "%s", name);
    rules->next = w ? w->zones : NULL;
    if (w)
        w->zones = rules;
    *out = rules;
    return WALSIFT_OK;
}
