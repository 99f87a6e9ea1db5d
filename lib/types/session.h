/*
 * The settings of the session whose answers a filter gives. Values in the stream do not follow them: those
 * are read, and all values are printed, with the stream's own settings (type.h), except for the time zone.
 */
#ifndef WALSIFT_TYPES_SESSION_H
#define WALSIFT_TYPES_SESSION_H

#include <walsift/catalog.h>

/* The settings that can change an answer, as bits. */
enum {
    SETTING_TIME_ZONE = 1,
    SETTING_DATE_STYLE = 2,
    SETTING_INTERVAL_STYLE = 4,
    SETTING_BYTEA_OUTPUT = 8,
    SETTING_FLOAT_DIGITS = 16,
    SETTING_MONETARY = 32,
    EVERY_SETTING = 63
};

#define C_MONEY_SAMPLE "$11,111,111,111,111,111.00"

enum {
    ZONE_NAME_BYTES = 64
};

/* It holds no pointer, so that it can be copied. All zeros is UTC. */
typedef struct time_zone {
    int64_t east; /* Microseconds east of Greenwich; 0 if it is `named`. */
    bool named;   /* Its offset follows the rules that its `name` stands for. */
    /* "utc" or "gmt" if a setting such as UTC+3 gives that word the zone's own offset; else empty. */
    char redefined_word[4];
    char name[ZONE_NAME_BYTES]; /* "UTC", an ISO offset such as "+05:30", a name, or "" if unknown. */
} time_zone;

typedef struct session {
    time_zone zone;
    uint32_t unlike_stream;      /* SETTING_* bits of those that print otherwise than the stream does. */
    bool sql_standard_intervals; /* A leading minus then applies to every field. */
    uint8_t money_decimals;      /* These two count only with SETTING_MONETARY. */
    char money_point;            /* Zero unless it is a period or a comma. */
    bool *zone_used;             /* Set whenever the zone gives an offset. NULL outside binding. */
} session;

/* What `facts` leaves unknown is as in the stream. `facts` may be NULL. */
session walsift_session_from_facts(const walsift_database_facts *facts);

#endif
