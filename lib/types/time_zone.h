/*
 * Time zones. Every computation asks for its offset through walsift_zone_at_instant() or
 * walsift_zone_at_local(), so only those two know what kinds of zone there are.
 */
#ifndef WALSIFT_TYPES_TIME_ZONE_H
#define WALSIFT_TYPES_TIME_ZONE_H

#include "types/datetime.h"
#include "types/session.h"

enum {
    OFFSET_TEXT_BYTES = sizeof "+167:59:59"
};

/* From a value of the TimeZone setting. What is not a fixed offset is taken for a named zone. */
time_zone walsift_zone_from_setting(const char *text);

/* NULL, which stands for UTC everywhere below, where the context has no session. */
static inline const time_zone *session_zone(const type_context *context)
{
    return context->session ? &context->session->zone : NULL;
}

/* The zone in which a value of this type has its date and time: the session's for timestamptz, else UTC. */
static inline const time_zone *zone_of_type(uint32_t oid, const type_context *context)
{
    return oid == OID_TIMESTAMPTZ ? session_zone(context) : NULL;
}

/* The zone that a word such as UTC or Z means. False for any other word. */
bool walsift_zone_from_word(walsift_bytes word, const time_zone **out, const type_context *context);

/* A zone file or a POSIX specification, as a filter or a row names it. */
walsift_status walsift_zone_by_name(walsift_bytes name, time_zone *out, type_context *context);

/* How many microseconds the zone is east of Greenwich, at an instant or at a local date and time. */
walsift_status walsift_zone_at_instant(const time_zone *zone, int64_t instant, int64_t *east,
                                       type_context *context);
walsift_status walsift_zone_at_local(const time_zone *zone, int64_t days, int64_t time, int64_t *east,
                                     type_context *context);

/* The same for a time without a date. The server would take today's, so only a fixed offset has an answer. */
walsift_status walsift_zone_today(const time_zone *zone, int64_t *east, type_context *context);

/* The local time of an instant. It may lie a little outside the range of timestamps. An infinity stays. */
walsift_status walsift_zone_to_local(const time_zone *zone, int64_t instant, int64_t *out,
                                     type_context *context);
/* The instant of a local date and time, which must be in range. */
walsift_status walsift_zone_to_instant(const time_zone *zone, int64_t days, int64_t time, int64_t *out,
                                       type_context *context);

/* Writes +09, -03:30 or +00:19:32. */
char *walsift_put_offset(char *at, int64_t east);

#endif
