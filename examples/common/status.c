#include "status.h"

#include "cli.h"
#include "clock.h"
#include "metrics.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BAR_WIDTH = 24,
    LINE_BYTES = 256
};

/* Rows are the better measure, but a table that was never analyzed has no estimate of them. */
static void describe_copy(const walsift_sync_counters *copy, char line[LINE_BYTES])
{
    uint32_t tables = copy->tables_copied + copy->tables_pending;
    double share = (double)copy->tables_copied / tables;
    if (copy->estimated_rows > copy->rows)
        share = (double)copy->rows / (double)copy->estimated_rows;
    else if (copy->estimated_bytes > copy->bytes)
        share = (double)copy->bytes / (double)copy->estimated_bytes;
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < share * BAR_WIDTH ? '#' : '.';
    snprintf(line, LINE_BYTES,
             "copying [%s] %3d%%  tables %" PRIu32 "/%" PRIu32 "  rows %" PRIu64 "  %" PRIu64 " MB", bar,
             (int)(share * 100), copy->tables_copied, tables, copy->rows, copy->bytes / 1000000);
}

static void describe_stream(walsift_client *client, char line[LINE_BYTES])
{
    walsift_client_counters link = metrics_client_counters(client);
    const walsift_stream_counters *stream = walsift_stream_get_counters(walsift_client_stream(client));
    char position[WALSIFT_LSN_TEXT_SIZE];
    snprintf(line, LINE_BYTES,
             "%s %s  lag %" PRId64 " ms  rows %" PRIu64 " kept, %" PRIu64 " dropped  transactions %" PRIu64
             " kept, %" PRIu64 " dropped  reconnects %" PRIu64,
             link.replicating ? "confirmed" : "connecting", walsift_lsn_format(link.confirmed, position),
             stream->lag_microseconds / 1000, stream->rows_kept, stream->rows_dropped,
             stream->transactions_kept, stream->transactions_dropped, link.reconnects);
}

void status_show(walsift_client *client, int64_t line_interval_ms)
{
    static int64_t shown_at;
    int64_t now = now_ms();
    if (now - shown_at < (line_interval_ms ? line_interval_ms : STATUS_INTERVAL_MS))
        return;
    shown_at = now;

    char line[LINE_BYTES];
    walsift_sync *sync = walsift_stream_sync(walsift_client_stream(client));
    if (sync && walsift_sync_get_counters(sync)->tables_pending > 0)
        describe_copy(walsift_sync_get_counters(sync), line);
    else
        describe_stream(client, line);
    if (line_interval_ms)
        cli_say("%s", line);
    else
        cli_status(line);
}
