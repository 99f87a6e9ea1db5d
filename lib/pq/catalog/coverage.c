#include "pq/catalog/coverage.h"

typedef struct {
    uint32_t oid;
    bool was_published;
} unpublished_table;

static bool is_published(const walsift_table_facts *table)
{
    return table && (table->flags & WALSIFT_TABLE_PUBLISHED);
}

void walsift_coverage_note_unpublished(const client_context *context, uint32_t oid, buffer *unpublished)
{
    const walsift_table_facts *before = walsift_catalog_get_table(context->catalog, oid);
    const known_object *object = walsift_objects_find(context->objects, oid);
    if (!before || is_published(before) || !object || !object->stored_by)
        buffer_add(unpublished, &(unpublished_table){ oid, is_published(before) }, sizeof(unpublished_table));
}

/* Only a stream without specs covers a table that has no name. */
bool walsift_coverage_has_specs(const client_context *context)
{
    return !walsift_stream_covers(
        context->stream, &(walsift_table_facts){ sizeof(walsift_table_facts), .schema = "", .name = "" });
}

static bool comes_under_root(const walsift_catalog *catalog, const walsift_table_facts *table)
{
    for (uint32_t i = 0; i < table->ancestor_count; i++) {
        const walsift_table_facts *ancestor = walsift_catalog_get_table(catalog, table->ancestor_oids[i]);
        if (is_published(ancestor) && (ancestor->flags & WALSIFT_TABLE_PARTITIONED))
            return true;
    }
    return false;
}

static void report_left(const client_context *context, const walsift_table_facts *table)
{
    const walsift_table_facts *successor =
        walsift_catalog_find_table(context->catalog, table->schema, table->name);
    walsift_notify(context->notices, "", "table \"%s.%s\" was dropped, or has left the publications; %s",
                   table->schema, table->name,
                   is_published(successor) ? "another one has its name now, and its spec"
                   : table->ancestor_count > 0
                       ? "it was a part of a table that a spec names"
                       : "no change under that name comes until ALTER PUBLICATION ... ADD TABLE");
}

static void report_unpublished(const client_context *context, unpublished_table noted)
{
    const walsift_table_facts *table = walsift_catalog_get_table(context->catalog, noted.oid);
    if ((table->flags & WALSIFT_TABLE_PARTITIONED) && !noted.was_published)
        return;
    if (comes_under_root(context->catalog, table) || !walsift_stream_covers(context->stream, table))
        return;
    if (noted.was_published)
        report_left(context, table);
    else if (table->ancestor_count > 0 && !table->derived_publication)
        walsift_notify(context->notices, "",
                       "table \"%s.%s\" is a child of one that a spec names, but is not in the publications, "
                       "so its rows do "
                       "not come; add it with ALTER PUBLICATION ... ADD TABLE, or put ONLY in the spec",
                       table->schema, table->name);
}

walsift_status walsift_coverage_report(const client_context *context, facts_read *read,
                                       const buffer *unpublished, walsift_error *error)
{
    bool reports = walsift_coverage_has_specs(context);
    for (size_t at = 0; reports && at < unpublished->size; at += sizeof(unpublished_table))
        report_unpublished(context, *(const unpublished_table *)(const void *)(unpublished->data + at));
    for (const walsift_table_facts *table = NULL;
         read->is_whole && (table = walsift_catalog_next_table(context->catalog, table)) != NULL;) {
        const known_object *object = walsift_objects_find(context->objects, table->oid);
        if (object && object->stored_by > read->taken_after) {
            read->was_overtaken |= object->stored_by != context->objects->stores;
            continue;
        }
        /* One from the checkpoint has to be forgotten some day too. */
        if (!object && !walsift_objects_note_shown(context->objects, table->oid, 0))
            return FAIL_NOMEM(error);
        bool is_named = reports && is_published(table) && walsift_stream_covers(context->stream, table);
        walsift_catalog_leave_table(context->catalog, table->oid);
        if (is_named)
            report_left(context, table);
    }
    return unpublished->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}
