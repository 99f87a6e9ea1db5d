/* The units of intervals, extract, date_part and date_trunc. */
#ifndef WALSIFT_TYPES_TIME_UNIT_H
#define WALSIFT_TYPES_TIME_UNIT_H

#include "types/datetime.h"

typedef enum {
    UNIT_NONE,
    UNIT_MICROSECOND,
    UNIT_MILLISECOND,
    UNIT_SECOND,
    UNIT_MINUTE,
    UNIT_HOUR,
    UNIT_DAY,
    UNIT_WEEK,
    UNIT_MONTH,
    UNIT_QUARTER,
    UNIT_YEAR,
    UNIT_DECADE,
    UNIT_CENTURY,
    UNIT_MILLENNIUM,
    UNIT_ZONE,
    UNIT_ZONE_HOUR,
    UNIT_ZONE_MINUTE,
    /* Only extract and date_part know the rest. */
    UNIT_DAY_OF_WEEK,
    UNIT_ISO_DAY_OF_WEEK,
    UNIT_DAY_OF_YEAR,
    UNIT_ISO_YEAR,
    UNIT_JULIAN,
    UNIT_EPOCH
} time_unit;

time_unit walsift_time_unit(walsift_bytes name);

/* The length of a unit from UNIT_MICROSECOND to UNIT_DAY. */
static inline int64_t micros_in(time_unit unit)
{
    static const int64_t lengths[] = {
        1, 1000, MICROS_PER_SECOND, MICROS_PER_MINUTE, MICROS_PER_HOUR, MICROS_PER_DAY
    };
    return lengths[unit - UNIT_MICROSECOND];
}

/* The length of a unit from UNIT_MONTH to UNIT_MILLENNIUM. */
static inline int64_t months_in(time_unit unit)
{
    static const int64_t lengths[] = { 1, 3, 12, 120, 1200, 12000 };
    return lengths[unit - UNIT_MONTH];
}

/* A field of a value of the type `oid`: a numeric if `exact`, as from extract, else a double. */
walsift_status walsift_time_extract(walsift_bytes unit_name, uint32_t oid, const datum *value, bool exact,
                                    datum *out, bool *is_null, type_context *context);

/* date_trunc of a timestamp, a timestamptz or an interval, by the calendar of `zone`. */
walsift_status walsift_time_truncate(walsift_bytes unit_name, uint32_t oid, const datum *value,
                                     const time_zone *zone, datum *out, type_context *context);

#endif
