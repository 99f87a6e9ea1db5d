/* Checks a publication that is missing, which the client may be about to derive, or one that was derived. */
#include "pq/check/inspection.h"

#include <stdio.h>

enum {
    MEND_BYTES = 400
};

static bool creates(const client_context *context)
{
    return (context->options.flags & WALSIFT_CLIENT_CREATE_PUBLICATION) != 0;
}

const char *walsift_planned_publication(const session *s, const client_context *context)
{
    const char *found = NULL;
    for (result_row row = session_row(s, INSPECTED_PUBLICATIONS); row_text(row, NULL); row.index++) {
        if (row_bool(row, "missing") && found && strcmp(found, row_string(row, NULL)) != 0)
            return NULL;
        found = row_bool(row, "missing") ? row_string(row, NULL) : found;
    }
    return creates(context) ? found : NULL;
}

/* The server looks a publication up as of each change, so a slot that is older stops, or skips changes. */
static void check_order(const session *s, const client_context *context, const char *name, problem_list *out)
{
    if (row_text(session_row(s, INSPECTED_SLOT), NULL))
        walsift_problems_add(out, PROBLEM_REFUSED, "42704", NULL,
                             "publication \"%s\" does not exist, and is not created for slot \"%s\", which "
                             "does: the server would look for it in the slot's earlier changes; check the "
                             "name, use a new slot, or drop this one if nothing needs its changes",
                             name, context->options.slot);
    else if (!(context->options.flags & WALSIFT_CLIENT_CREATE_SLOT))
        walsift_problems_add(out, PROBLEM_REFUSED, "42704", NULL,
                             "publication \"%s\" does not exist, and is only created together with a new "
                             "slot; add --create-slot",
                             name);
    if (row_bool(session_row(s, INSPECTED_SETTINGS), "standby"))
        walsift_problems_add(out, PROBLEM_REFUSED, "25006", NULL,
                             "publication \"%s\" does not exist, and a standby cannot create it; run the SQL "
                             "that --check shows on the primary",
                             name);
}

void walsift_check_right_to_publish(const session *s, const client_context *context, problem_list *out)
{
    const char *name = walsift_planned_publication(s, context);
    if (name && !row_bool(session_row(s, INSPECTED_SETTINGS), "may_create"))
        walsift_problems_add(out, PROBLEM_REFUSED, "42501", NULL,
                             "the user cannot create publication \"%s\" without CREATE on database \"%s\"; "
                             "grant that, or have the tables' owner run the SQL that --check shows",
                             name, PQdb(s->connection));
    for (result_row row = session_row(s, INSPECTED_TABLES); name && row_text(row, NULL); row.index++) {
        const walsift_table_facts *table = walsift_catalog_get_table(context->catalog, row_u32(row, NULL));
        if (row_bool(row, "may_not_publish") && table && (table->flags & WALSIFT_TABLE_PUBLISHED) &&
            walsift_stream_covers(context->stream, table)) {
            walsift_problems_add(out, PROBLEM_REFUSED, "42501", NULL,
                                 "the user cannot create publication \"%s\" without owning table %s; have "
                                 "its owner run the SQL that --check shows",
                                 name, row_string(row, "name"));
            return;
        }
    }
}

void walsift_check_missing_publications(const session *s, const client_context *context, problem_list *out)
{
    const char *planned = walsift_planned_publication(s, context);
    if (planned)
        check_order(s, context, planned, out);
    for (result_row row = session_row(s, INSPECTED_PUBLICATIONS); !planned && row_text(row, NULL);
         row.index++) {
        char mend[MEND_BYTES];
        snprintf(mend, sizeof mend, "CREATE PUBLICATION %s FOR ALL TABLES;", row_string(row, "quoted"));
        if (row_bool(row, "missing"))
            walsift_problems_add(
                out, PROBLEM_REFUSED, "42704", mend,
                "publication \"%s\" does not exist in database \"%s\"%s; check the name, "
                "whose case counts, or create it before the slot, for all tables or for some%s",
                row_string(row, NULL), PQdb(s->connection),
                creates(context) ? ", and only one can be derived" : "",
                PQntuples(s->results[INSPECTED_SLOT]) > 0
                    ? "; this slot cannot pass what was written without it, so make that again too"
                    : "");
    }
}

walsift_status walsift_inspection_publication_sql(const session *s, const client_context *context,
                                                  const char **sql, walsift_error *error)
{
    return walsift_stream_publication_sql(context->stream, walsift_planned_publication(s, context),
                                          context_publication_flags(context), sql, error);
}

void walsift_check_derived_publication(const session *s, const client_context *context, problem_list *out)
{
    const char *planned = walsift_planned_publication(s, context), *sql;
    walsift_error failure;
    walsift_status status = walsift_inspection_publication_sql(s, context, &sql, &failure);
    out->all.failed |= status == WALSIFT_ERR_NOMEM;
    if (status != WALSIFT_OK)
        walsift_problems_add(out, PROBLEM_REFUSED, failure.sqlstate, sql, "%s", failure.message);
    else if (planned)
        walsift_problems_add(out, PROBLEM_ASIDE, "42704", sql,
                             "publication \"%s\" does not exist yet, and will be created as follows",
                             planned);
    else if (*sql)
        walsift_problems_add(out, PROBLEM_REFUSED, "55000", sql,
                             "the derived publication does not send all that the specs need; widening it "
                             "helps the changes that are made afterwards");
}
