/* A route with a column list learns nothing of the other columns from a Schema Change. */
#include "base/catalog.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"

/* A listed column that the table lacks at that point is left out. */
static walsift_status keep_listed(const route_matcher *m, const walsift_spec_table *entry,
                                  const walsift_relation *table, const walsift_relation **out,
                                  walsift_error *error)
{
    const walsift_allocator *allocator = m->options.allocator;
    if (!table)
        return WALSIFT_OK;
    const walsift_column **columns =
        walsift_alloc_zeroed(allocator, table->column_count, sizeof(const walsift_column *));
    if (!columns)
        return FAIL_NOMEM(error);
    for (uint32_t i = 0; entry->except_column_count && i < table->column_count; i++)
        columns[i] = walsift_entry_leaves_out(entry, table, i, &m->options) ? NULL : table->columns[i];
    for (uint32_t i = 0; i < entry->column_count; i++) {
        const walsift_column_facts *added;
        int32_t index = walsift_catalog_resolve_column(m->options.catalog, table, entry->columns[i],
                                                       m->options.named_at, &added);
        if (index >= 0)
            columns[index] = table->columns[index];
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (columns[i])
            columns[count++] = columns[i];
    }
    walsift_status status = walsift_relation_with_columns(table, columns, count, allocator, out, error);
    walsift_dealloc(allocator, columns);
    return status;
}

void walsift_listed_change_clear(route_matcher *m)
{
    walsift_relation_release(m->listed_change.relation);
    walsift_relation_release(m->listed_change.previous_relation);
    m->listed_change.relation = m->listed_change.previous_relation = NULL;
}

walsift_status walsift_listed_change(route_matcher *m, route_specs *route, const walsift_event *change,
                                     const walsift_event **out, walsift_error *error)
{
    bool covers;
    *out = change;
    TRY(walsift_matcher_covers(m, route, change->relation ? change->relation : change->previous_relation,
                               &covers, error));
    if (!covers || route->count == 0 ||
        m->covering[0]->entry->column_count + m->covering[0]->entry->except_column_count == 0)
        return WALSIFT_OK;
    walsift_listed_change_clear(m);
    walsift_event *made = &m->listed_change;
    *made = *change;
    made->relation = made->previous_relation = NULL;
    TRY(keep_listed(m, m->covering[0]->entry, change->relation, &made->relation, error));
    TRY(keep_listed(m, m->covering[0]->entry, change->previous_relation, &made->previous_relation, error));
    made->changes = made->relation ? walsift_relation_changes(made->previous_relation, made->relation) : 0;
    bool has_both = made->relation && made->previous_relation;
    *out = has_both && !walsift_relation_was_altered(made->previous_relation, made->relation) ? NULL : made;
    return WALSIFT_OK;
}
