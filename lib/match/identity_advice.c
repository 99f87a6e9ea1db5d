#include "match/identity_advice.h"

#include "base/crc32c.h"
#include "base/error.h"
#include "base/lsn.h"
#include "pgoutput/relation.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* The server's 63 bytes, each of which may be a quote, in quotes, twice. */
    QUOTED_NAME_BYTES = 264
};

static bool reads_outside(const binding *b, uint32_t column)
{
    return walsift_binding_reads(b, OLD_ROW_ACTIONS, column) &&
           !column_is_in_old_rows(b->input->columns[column]);
}

/* Whatever does not fit is cut off, which makes the message too long to be used. */
static void append_column(char list[LONGEST_MESSAGE], const char *before, const char *name, const char *after)
{
    char quoted[QUOTED_NAME_BYTES];
    walsift_name_quote(NULL, name, quoted, sizeof quoted);
    size_t size = strlen(list);
    (void)snprintf(list + size, LONGEST_MESSAGE - size, "%s%s%s", before, quoted, after);
}

/* Writes the statements that put the filter's columns into the identity. False if they do not fit. */
static bool write_sql(const binding *b, char *out, size_t size)
{
    const walsift_relation *relation = b->input;
    char table[QUOTED_NAME_BYTES], indexed[LONGEST_MESSAGE] = "", not_null[LONGEST_MESSAGE] = "";
    walsift_name_quote(relation->schema, relation->name, table, sizeof table);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (reads_outside(b, i) || column_is_in_old_rows(relation->columns[i]))
            append_column(indexed, *indexed ? ", " : "", relation->columns[i]->name, "");
        if (reads_outside(b, i))
            append_column(not_null, "ALTER ", relation->columns[i]->name, " SET NOT NULL, ");
    }
    uint32_t index = walsift_crc32c(relation->oid, indexed, strlen(indexed));
    return (size_t)snprintf(out, size,
                            "CREATE UNIQUE INDEX id_%08" PRIx32
                            " ON %s (%s); ALTER TABLE %s %sREPLICA IDENTITY "
                            "USING INDEX id_%08" PRIx32 "; or ALTER TABLE %s REPLICA IDENTITY FULL;",
                            index, table, indexed, table, not_null, index, table) < size;
}

walsift_status walsift_refuse_undecided_row(const binding *b, const walsift_event *row, const char *column,
                                            walsift_error *error)
{
    walsift_error_format(
        error, WALSIFT_ERR_NOT_SENT, "42P10", WALSIFT_NO_OFFSET,
        "%s on table \"%s.%s\" at LSN %s: the row filter needs column \"%s\", which the server "
        "did not send; this row takes --policy converge (reveals keys), drop, or a new copy, best with row "
        "memory. "
        "For later changes only%s: ",
        walsift_event_kind_name(row->kind), b->input->schema, b->input->name, LSN_TEXT(row->lsn), column,
        b->partitioned ? ", on each partition" : "");
    char sql[LONGEST_MESSAGE];
    if (error && !write_sql(b, sql, sizeof error->message - strlen(error->message)))
        strcpy(
            sql,
            "REPLICA IDENTITY USING INDEX, on a unique index of the key and the filter's columns, or FULL");
    return FAIL_SQL(error, WALSIFT_ERR_NOT_SENT, "42P10", "%s%s", error ? error->message : "",
                    error ? sql : "");
}

walsift_status walsift_report_identity(const binding *b, notice_queue *notices, walsift_error *error)
{
    const walsift_relation *relation = b->input;
    const char *outside = NULL;
    bool has_identity = false;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        outside = !outside && reads_outside(b, i) ? relation->columns[i]->name : outside;
        has_identity |= relation->columns[i]->flags & WALSIFT_COLUMN_IDENTITY;
    }
    /* Without an identity the server refuses the updates and deletes that it would have to publish. */
    if (!outside || !has_identity)
        return WALSIFT_OK;
    char sql[LONGEST_MESSAGE];
    write_sql(b, sql, sizeof sql);
    return walsift_notices_add(
        notices, error,
        "table \"%s.%s\": the row filter reads column \"%s\", which is outside the replica "
        "identity, so an update or a delete will stop the stream. Use row memory (--snapshot with --state), "
        "or --policy converge, which "
        "reveals the keys of other rows, or run this%s: %s",
        relation->schema, relation->name, outside, b->partitioned ? ", and the same for each partition" : "",
        sql);
}

walsift_status walsift_report_omitted_key(const binding *b, notice_queue *notices, walsift_error *error)
{
    if (!b->omitted_key || !(b->actions & OLD_ROW_ACTIONS))
        return WALSIFT_OK;
    return walsift_notices_add(
        notices, error,
        "table \"%s.%s\": the column list leaves out \"%s\", which is part of the key, so an "
        "update or a delete will stop the stream. Add it, or end the spec with WITH (publish = 'insert')",
        b->input->schema, b->input->name, b->omitted_key);
}
