/* A filter compares an enum's labels by their text, so a row from before a rename takes the present ones
 * first. */
#include "base/catalog.h"
#include "match/matcher.h"

/* The enum that a column has, if the catalog follows the renames of its labels; else NULL. */
static const walsift_type_facts *enum_of(const walsift_catalog *catalog, const walsift_column *column)
{
    const walsift_type_facts *type =
        column->type_name ? walsift_catalog_base_type(catalog, column->type_oid) : NULL;
    return type && type->kind == WALSIFT_TYPE_ENUM && type->label_oids ? type : NULL;
}

void walsift_labels_watch(const route_matcher *m, matched_table *table)
{
    table->keeps_labels = false;
    for (uint32_t i = 0; m->can_copy && i < table->relation->column_count; i++)
        table->keeps_labels |=
            (table->column_uses[i] & COLUMN_KEPT) && enum_of(m->options.catalog, table->relation->columns[i]);
}

bool walsift_labels_were_renamed(const route_matcher *m, const matched_table *table)
{
    return table->uses_labels && m->options.catalog &&
           table->label_renames != m->options.catalog->label_renames;
}

/* With `out` NULL it only checks. Returns WALSIFT_AGAIN if a label is not the present one. */
static walsift_status relabel_values(const route_matcher *m, const matched_table *table, uint8_t uses,
                                     const walsift_value *values, walsift_value *out, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    for (uint32_t i = 0; values && i < table->relation->column_count; i++) {
        if (out)
            out[i] = values[i];
        const walsift_type_facts *type = (table->column_uses[i] & uses) && value_is_present(&values[i])
                                             ? enum_of(m->options.catalog, table->relation->columns[i])
                                             : NULL;
        if (!type)
            continue;
        walsift_bytes sent = { values[i].size ? values[i].data : "", values[i].size };
        const char *label = walsift_catalog_current_label(m->options.catalog, type, sent);
        if (!label)
            return FAIL_SQL(
                error, WALSIFT_ERR_STALE_FACTS, "22P02",
                "table \"%s.%s\": column \"%s\" holds a label that the enum %s does not have, so it was "
                "renamed; to pass this change, cast the column to text in the filter, and name both labels",
                table->relation->schema, table->relation->name, table->relation->columns[i]->name,
                type->name);
        if (strlen(label) == sent.size && memcmp(label, sent.data, sent.size) == 0)
            continue;
        status = WALSIFT_AGAIN;
        if (out)
            out[i] = (walsift_value){ label, (uint32_t)strlen(label), values[i].kind };
    }
    return status;
}

bool walsift_labels_are_current(const route_matcher *m, const matched_table *table, const walsift_event *row,
                                uint8_t uses)
{
    return relabel_values(m, table, uses, row->new_values, NULL, NULL) == WALSIFT_OK &&
           relabel_values(m, table, uses, row->old_values, NULL, NULL) == WALSIFT_OK;
}

walsift_status walsift_labels_update(route_matcher *m, const matched_table *table, const walsift_event **row,
                                     walsift_error *error)
{
    if (walsift_labels_are_current(m, table, *row, COLUMN_LABELS))
        return WALSIFT_OK;
    uint32_t count = table->relation->column_count;
    buffer_clear(&m->relabelled_values);
    walsift_value *values = (void *)buffer_reserve(&m->relabelled_values, 2 * count * sizeof *values);
    if (!values)
        return FAIL_NOMEM(error);
    walsift_status status = relabel_values(m, table, COLUMN_LABELS, (*row)->new_values, values, error);
    if (status >= 0)
        status = relabel_values(m, table, COLUMN_LABELS, (*row)->old_values, values + count, error);
    if (status < 0)
        return status;
    m->relabelled = **row;
    m->relabelled.new_values = (*row)->new_values ? values : NULL;
    m->relabelled.old_values = (*row)->old_values ? values + count : NULL;
    *row = &m->relabelled;
    return WALSIFT_OK;
}
