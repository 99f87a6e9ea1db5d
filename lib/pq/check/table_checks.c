/* Checks what the publications send, the rights on their tables, and the specs. */
#include "pq/catalog/coverage.h"
#include "pq/check/inspection.h"

#include <stdio.h>

enum {
    MEND_BYTES = 700
};

static bool is_published(const walsift_table_facts *table)
{
    return table && (table->flags & WALSIFT_TABLE_PUBLISHED);
}

/* The table under whose name the changes of this one come, or NULL. */
static const walsift_table_facts *find_published(const walsift_catalog *catalog, uint32_t oid)
{
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, oid);
    for (uint32_t i = 0; table && !(table->flags & WALSIFT_TABLE_LEFT) && i < table->ancestor_count; i++) {
        const walsift_table_facts *root = walsift_catalog_get_table(catalog, table->ancestor_oids[i]);
        if (is_published(root) && (root->flags & WALSIFT_TABLE_PARTITIONED))
            return root;
    }
    return is_published(table) ? table : NULL;
}

static bool publishes_old_rows(const session *s)
{
    for (result_row row = session_row(s, INSPECTED_PUBLICATIONS); row_text(row, NULL); row.index++) {
        if (row_bool(row, "has_old_rows"))
            return true;
    }
    return false;
}

static bool publishes_some_table(const walsift_catalog *catalog)
{
    const walsift_table_facts *table = NULL;
    while ((table = walsift_catalog_next_table(catalog, table)) != NULL && !is_published(table)) {
    }
    return table != NULL;
}

/* Whether publishing its updates and deletes could make them fail. */
static bool may_lack_identity(const session *s, result_row publication)
{
    for (result_row row = session_row(s, INSPECTED_TABLES); row_text(row, NULL); row.index++) {
        if ((row_bool(row, "keyless") || row_bool(row, "generated_key")) &&
            list_has_number(row_text(row, "publications"), row_u32(publication, "oid")))
            return true;
    }
    return row_bool(publication, "has_rules");
}

static void check_publication(const session *s, const client_context *context, result_row row,
                              problem_list *out)
{
    const char *name = row_string(row, NULL), *quoted = row_string(row, "quoted");
    char mend[MEND_BYTES];
    snprintf(mend, sizeof mend, "ALTER PUBLICATION %s ADD TABLE your_table;", quoted);
    if (!row_bool(row, "is_open") && !row_bool(row, "names_tables"))
        walsift_problems_add(out, PROBLEM_FAULT, "55000", mend,
                             "publication \"%s\" is empty, so it sends no change", name);
    else if (!publishes_some_table(context->catalog))
        walsift_problems_add(out, PROBLEM_ASIDE, "55000", NULL,
                             "publication \"%s\" is empty so far, in this database", name);
    snprintf(mend, sizeof mend, "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');",
             quoted);
    bool is_safe = row_bool(row, "has_old_rows") || !may_lack_identity(s, row);
    if (*row_string(row, "omitted"))
        walsift_problems_add(
            out, PROBLEM_RISK, "55000", is_safe ? mend : NULL,
            "publication \"%s\" leaves out %s, so a copy of its tables can differ from them%s", name,
            row_string(row, "omitted"),
            is_safe ? "" : "; before you add those, give each table a replica identity that fits it");
}

static void check_rights(const client_context *context, result_row row, const char *role, problem_list *out)
{
    const char *name = row_string(row, "name");
    char mend[MEND_BYTES];
    snprintf(mend, sizeof mend, "GRANT USAGE ON SCHEMA %s TO %s;", row_string(row, "schema"), role);
    if (row_bool(row, "hidden"))
        walsift_problems_add(out, PROBLEM_FAULT, "42501", mend,
                             "the user cannot read table %s without USAGE on its schema", name);
    snprintf(mend, sizeof mend, "GRANT SELECT ON %s TO %s;", name, role);
    if (row_bool(row, "unreadable"))
        walsift_problems_add(out, PROBLEM_FAULT, "42501", mend,
                             "the user lacks SELECT on table %s, which copying and fetching need", name);
    else if (row_text(row, "denied"))
        walsift_problems_add(
            out, walsift_coverage_has_specs(context) ? PROBLEM_ASIDE : PROBLEM_FAULT, "42501", mend,
            "the user lacks SELECT on %s of table %s, which a copy reads unless the specs leave that out",
            row_string(row, "denied"), name);
    snprintf(mend, sizeof mend, "ALTER ROLE %s BYPASSRLS;", role);
    if (row_bool(row, "secured"))
        walsift_problems_add(out, PROBLEM_FAULT, "42501", mend,
                             "table %s has row-level security, so the user cannot copy or fetch all its "
                             "rows, unless it owns it",
                             name);
}

static void check_rule(result_row row, problem_kind kind, problem_list *out)
{
    const char *name = row_string(row, "name");
    char mend[MEND_BYTES];
    snprintf(mend, sizeof mend, "ALTER TABLE %s REPLICA IDENTITY FULL;", name);
    walsift_problems_add(
        out, kind, "42P10", row_bool(row, "by_list") ? row_text(row, "wider_list") : mend,
        "the application's updates and deletes on table %s fail, since publication \"%s\" %s", name,
        row_string(row, "pubname"),
        !row_bool(row, "by_list") ? "has a row filter that reads outside its replica identity"
        : row_text(row, "wider_list")
            ? "has a column list that lacks a part of its key, which the mend publishes"
            : "has a column list, and none fits REPLICA IDENTITY FULL");
}

void walsift_check_tables(const session *s, const client_context *context, problem_list *out)
{
    for (result_row row = session_row(s, INSPECTED_PUBLICATIONS); row_text(row, NULL); row.index++) {
        if (!row_bool(row, "missing") && !row_bool(row, "is_derived"))
            check_publication(s, context, row, out);
    }
    walsift_check_right_to_publish(s, context, out);
    bool reads = context->stream_flags & (WALSIFT_STREAM_SYNC | WALSIFT_STREAM_FETCH_UNCHANGED);
    for (result_row row = session_row(s, INSPECTED_TABLES); row_text(row, NULL); row.index++) {
        const walsift_table_facts *table = find_published(context->catalog, row_u32(row, NULL));
        bool is_own = table && walsift_stream_covers(context->stream, table);
        if (is_own && reads && table->oid == row_u32(row, NULL))
            check_rights(context, row, row_string(session_row(s, INSPECTED_SETTINGS), "role"), out);
        char mend[MEND_BYTES];
        snprintf(mend, sizeof mend, "ALTER TABLE %s REPLICA IDENTITY FULL;", row_string(row, "name"));
        if (table && row_bool(row, "has_old_rows") && row_bool(row, "keyless"))
            walsift_problems_add(
                out, is_own ? PROBLEM_RISK : PROBLEM_ASIDE, "55000", mend,
                "table %s is published without a key, so the application's updates and deletes on it fail; "
                "a primary key mends that too",
                row_string(row, "name"));
        if (table && row_bool(row, "has_old_rows") && row_bool(row, "virtual_key"))
            walsift_problems_add(
                out, is_own ? PROBLEM_RISK : PROBLEM_ASIDE, "42P10", NULL,
                "the application's updates and deletes on table %s fail, since its REPLICA IDENTITY FULL "
                "takes in a virtual column, which cannot be published; give it another identity",
                row_string(row, "name"));
        else if (table && row_bool(row, "generated_key") && row_bool(row, "omits_generated"))
            walsift_problems_add(
                out, is_own ? PROBLEM_RISK : PROBLEM_ASIDE, "42P10", NULL,
                "the application's updates and deletes on table %s fail, since its replica identity has a "
                "generated "
                "column that is not published; set publish_generated_columns = stored, or another identity",
                row_string(row, "name"));
    }
    for (result_row row = session_row(s, INSPECTED_RULES); row_text(row, NULL); row.index++) {
        const walsift_table_facts *table = find_published(context->catalog, row_u32(row, NULL));
        check_rule(row, table && walsift_stream_covers(context->stream, table) ? PROBLEM_RISK : PROBLEM_ASIDE,
                   out);
    }
}

void walsift_check_specs(const session *s, const client_context *context, problem_list *out)
{
    const walsift_spec *spec;
    walsift_error found;
    walsift_status status;
    for (uint64_t place = 0;
         (status = walsift_stream_next_spec_problem(context->stream, &place, &spec, &found)) == WALSIFT_OK;) {
        if (found.status == WALSIFT_ERR_NOT_SENT && !publishes_old_rows(s) &&
            !walsift_planned_publication(s, context))
            continue;
        /* The advice on a replica identity ends with its statements. */
        char *mend = strstr(found.message, ": CREATE UNIQUE INDEX ");
        char *other = mend ? strstr(mend, "; or ALTER TABLE ") : NULL;
        if (other)
            *mend = other[1] = '\0';
        walsift_problems_add(out, PROBLEM_REFUSED, found.sqlstate, other ? mend + 2 : NULL,
                             "spec \"%.200s\": %s%s", walsift_spec_text(spec), found.message,
                             other ? ", which also forbids NULL in those columns" : "");
    }
    out->all.failed |= status != WALSIFT_END;
}
