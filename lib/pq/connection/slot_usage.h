/* How much WAL the slot holds, and the server's clock. Each connection that is open anyway reads them. */
#ifndef WALSIFT_PQ_CONNECTION_SLOT_USAGE_H
#define WALSIFT_PQ_CONNECTION_SLOT_USAGE_H

#include "pq/connection/session.h"

#include <inttypes.h>

/* It starts as zero but for `room_bytes`. */
typedef struct {
    walsift_lsn flushed; /* The end of the WAL. */
    uint64_t retained_bytes;
    int64_t room_bytes;   /* -1 without a bound. */
    int64_t clock_offset; /* From our own clock to the server's, in microseconds; 0 until it is known. */
} slot_usage;

/* One result, which should be the command's last, so that its time is close to that of its arrival. */
static inline void usage_add_query(buffer *command, const char *slot)
{
    walsift_buffer_format(command,
                          "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8 - %" PRId64
                          " AS now,"
                          " greatest(" FLUSHED_WAL_SQL
                          " - restart_lsn, 0) AS retained, safe_wal_size, " FLUSHED_WAL_SQL " AS flushed"
                          " FROM (SELECT) one LEFT JOIN pg_replication_slots ON slot_name = '%s';",
                          (int64_t)WALSIFT_UNIX_EPOCH_OFFSET, slot);
}

static inline void usage_take(slot_usage *usage, result_row row)
{
    const char *room = row_text(row, "safe_wal_size");
    *usage = (slot_usage){ row_lsn(row, "flushed"), row_number(row, "retained"),
                           !room          ? -1
                           : *room == '-' ? 0
                                          : (int64_t)row_number(row, "safe_wal_size"),
                           (int64_t)row_number(row, "now") - clock_now() * 1000 };
}

static inline walsift_time usage_server_time(const slot_usage *usage, instant now)
{
    return usage->clock_offset ? usage->clock_offset + now * 1000 : 0;
}

#endif
