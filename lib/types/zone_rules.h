/* The rules of a named time zone, from the system's zone files or from a POSIX specification. */
#ifndef WALSIFT_TYPES_ZONE_RULES_H
#define WALSIFT_TYPES_ZONE_RULES_H

#include "types/scan.h"
#include "types/session.h"
#include "types/type.h"

/* When in each year the clocks change. */
typedef struct {
    char form; /* 'M' for a weekday of a month, 'J' for a day that skips February 29, 'N' for one that does
                  not. */
    int32_t month, week, day;
    int32_t time; /* By the clock before the change. */
} yearly_change;

/* Times are seconds since 1970, and offsets are seconds east of Greenwich. */
typedef struct zone_rules {
    const int64_t *changes; /* Ascending. */
    const int32_t *offsets; /* The one before each change, and the one after the last. */
    size_t change_count;
    bool repeats; /* After the last of the changes, the next four apply. */
    int32_t standard, summer;
    yearly_change summer_start, summer_end;
    struct zone_rules *next; /* In a workspace. */
    char name[ZONE_NAME_BYTES];
} zone_rules;

/* zone_file.c */

/*
 * The result lasts until the next call. The context's workspace keeps it, so that a file is read once.
 * WALSIFT_ERR_UNSUPPORTED if there is no such zone here.
 */
walsift_status walsift_zone_rules_find(const char *name, const zone_rules **out, type_context *context);

/* From the contents of a zone file (RFC 8536). WALSIFT_ERR_UNSUPPORTED, without a message, if it is none. */
walsift_status walsift_zone_rules_read(walsift_bytes file, zone_rules *out, type_context *context);

/* zone_rules.c */

/* A signed H, H:M or H:M:S, in seconds. */
bool walsift_scan_zone_offset(scanner *s, int32_t *out);

/* Sets `standard`, and the other yearly fields if it has summer time. */
bool walsift_zone_rules_parse(walsift_bytes posix, zone_rules *out);

int32_t walsift_zone_rules_at_instant(const zone_rules *rules, int64_t instant);
/* A local time that a change skips or repeats gets the offset that makes it the later instant. */
int32_t walsift_zone_rules_at_local(const zone_rules *rules, int64_t local);

#endif
