#include "pq/copy/old_writers.h"

#include "pq/poll/table_stamp.h"

#include <stdio.h>

static bool is_newly_published(const published_table *table, const walsift_sync_table *known)
{
    return !table || !known || !walsift_stamp_has_membership(known->stamp, table);
}

static bool holds_new_table(walsift_sync *sync, const published_tables *found)
{
    for (const walsift_sync_table *known = NULL; (known = walsift_sync_next_table(sync, known)) != NULL;) {
        if (known->phase == WALSIFT_SYNC_HELD &&
            is_newly_published(walsift_published_find(found, known->relation->oid), known))
            return true;
    }
    return false;
}

/*
 * A slot waits for all writers by itself. The stream reaches an ordinary snapshot's cut only once the WAL is
 * flushed that far, which a commit brings about.
 */
void walsift_writers_add_queries(buffer *command, const session *s, const client_context *context,
                                 const published_tables *found)
{
    bool checks = !s->replication && holds_new_table(walsift_stream_sync(context->stream), found);
    buffer_add_text(command, "SELECT ");
    walsift_published_add_publishers(command, s);
    if (s->replication)
        return;
    walsift_buffer_format(command, ", CASE WHEN %s THEN pg_current_xact_id() END AS xid;",
                          checks ? "true" : "pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()");
    if (checks)
        buffer_add_text(
            command, "WITH l AS MATERIALIZED (TABLE pg_locks) SELECT DISTINCT r.relation, x.transactionid "
                     "FROM l r JOIN l x USING (virtualtransaction)"
                     " WHERE r.mode = 'RowExclusiveLock' AND r.relation >= 16384 AND x.transactionid IS NOT "
                     "NULL AND x.mode = 'ExclusiveLock'"
                     " AND r.database = (SELECT oid FROM pg_database WHERE datname = current_database());");
    buffer_add_text(command, "SET LOCAL synchronous_commit = local; COMMIT");
}

walsift_status walsift_writers_read(old_writers *w, const session *s, walsift_error *error)
{
    if (s->result_count != 2)
        TRY(walsift_session_expect(s, 1, error));
    const char *publishers = row_string(session_row(s, 0), "publishers");
    buffer_clear(&w->publishers);
    buffer_clear(&w->busy);
    buffer_add_text(&w->publishers, publishers);
    if (s->result_count == 2 && (!w->checked_at || strcmp(publishers, buffer_text(&w->checked)) != 0)) {
        buffer_clear(&w->checked);
        buffer_add_text(&w->checked, publishers);
        w->checked_at = row_u32(session_row(s, 0), "xid");
    }
    for (result_row row = session_row(s, 1); s->result_count == 2 && row_text(row, NULL); row.index++) {
        if (walsift_xid_precedes(row_u32(row, "transactionid"), w->checked_at))
            buffer_add_u32(&w->busy, row_u32(row, NULL));
    }
    return w->publishers.failed || w->checked.failed || w->busy.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

void walsift_writers_free(old_writers *w)
{
    walsift_buffer_free(&w->publishers);
    walsift_buffer_free(&w->checked);
    walsift_buffer_free(&w->busy);
}

bool walsift_writers_may_remain(const old_writers *w, bool has_new_publishers, const published_table *table,
                                const walsift_sync_table *known)
{
    if (!is_newly_published(table, known))
        return false;
    for (size_t at = 0; at < w->busy.size; at += sizeof(uint32_t)) {
        uint32_t oid = load_u32(w->busy.data + at);
        if (oid == table->relation->oid || walsift_published_find_partition(table, oid))
            return true;
    }
    for (const char *list = has_new_publishers ? table->publishers : NULL; list;
         list = strchr(list + 1, ' ')) {
        char xid[16];
        snprintf(xid, sizeof xid, " %lu ", strtoul(list, NULL, 10));
        if (!strstr(buffer_text(&w->publishers), xid))
            return true;
    }
    return false;
}
