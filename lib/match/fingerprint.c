#include "base/catalog.h"
#include "base/crc32c.h"
#include "expr/checksum.h"
#include "match/matcher.h"

uint32_t walsift_route_fingerprint(const route_specs *route)
{
    uint32_t checksum = policy_of(route);
    for (size_t i = 0; i < route->count; i++) {
        const walsift_spec *spec = route->matchers[i].spec;
        if (spec != route->old_spec && (i == 0 || spec != route->matchers[i - 1].spec))
            checksum = walsift_spec_checksum(checksum, spec);
    }
    return checksum;
}

static uint32_t mix_text(uint32_t checksum, const char *text)
{
    return walsift_crc32c(checksum, text, strlen(text) + 1);
}

static bool may_name(const route_binding *b, const char *column)
{
    for (uint32_t i = 0; b->binding.uses_facts && i < b->binding.condition_count; i++) {
        if (walsift_expr_has_name(b->binding.conditions[i].where, column, b->table->index.allocator))
            return true;
    }
    return false;
}

/* With a table, it counts only the columns that a row filter there may name. */
static uint32_t mix_virtual_columns(const walsift_catalog *catalog, uint32_t oid, const matched_table *table)
{
    uint32_t checksum = 0;
    for (const walsift_column_facts *column = NULL;
         (column = walsift_catalog_next_column(catalog, oid, column)) != NULL;) {
        if (!(column->flags & WALSIFT_COLUMN_VIRTUAL) || !column->default_expression)
            continue;
        bool counts = !table;
        LIST_FOREACH(const route_binding, b, table ? table->bindings : NULL, in_table)
            counts = counts || may_name(b, column->name);
        checksum = counts ? mix_text(checksum, column->default_expression) : checksum;
    }
    return checksum;
}

uint32_t walsift_virtual_columns_checksum(const walsift_catalog *catalog, uint32_t oid)
{
    return mix_virtual_columns(catalog, oid, NULL);
}

/* The list's own name for a column, which stays when the column is renamed. */
static const char *listed_name(const binding *b, uint32_t index, const walsift_program_options *options)
{
    const walsift_column_facts *added;
    for (uint32_t i = 0; i < b->listed->column_count; i++) {
        if (walsift_catalog_resolve_column(options->catalog, b->output, b->listed->columns[i],
                                           options->named_at, &added) == (int32_t)index)
            return b->listed->columns[i];
    }
    return b->output->columns[index]->name;
}

static uint64_t binding_fingerprint(const binding *b, uint8_t policy, const walsift_program_options *options)
{
    const char *collation = options->collation;
    uint32_t checksum = 0;
    for (uint32_t i = 0; i < b->condition_count; i++) {
        checksum = walsift_spec_checksum(checksum, b->conditions[i].spec);
        const char *zone = walsift_program_time_zone(b->conditions[i].program);
        if (zone && *zone && strcmp(zone, "UTC") != 0)
            checksum = mix_text(checksum, zone);
    }
    /* These decide which rows pass, too. The default policy and converge both leave a replica right. */
    if (b->condition_count > 0 && policy > WALSIFT_POLICY_CONVERGE)
        checksum = walsift_crc32c(checksum, &policy, 1);
    if (b->condition_count > 0 && collation)
        checksum = mix_text(checksum, collation);
    for (uint32_t i = 0; binding_has_list(b) && i < b->output->column_count; i++)
        checksum = mix_text(checksum, listed_name(b, i, options));
    for (uint32_t i = 0; b->listed && i < b->listed->except_column_count; i++)
        checksum = ~mix_text(checksum, b->listed->columns[i]);
    for (uint32_t i = 0; b->watching && i < b->watching->update_column_count; i++)
        checksum = mix_text(~checksum, b->watching->update_columns[i]);
    if (checksum == 0 && b->unconditional == (WALSIFT_ACTION_TRUNCATE << 1) - 1)
        return 1;
    return b->actions ? (uint64_t)checksum << 32 | b->unconditional << 16 | b->actions << 8 : 0;
}

uint64_t walsift_table_fingerprint(const route_matcher *m, const matched_table *table)
{
    uint64_t computed = table->virtual_columns
                            ? (uint64_t)mix_virtual_columns(m->options.catalog, table->oid, table) << 32
                            : 0;
    if (m->only)
        return binding_fingerprint(&table->only->binding, m->only->policy, &m->options) ^ computed;
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        if (b->binding.actions && binding_is_addressed(b, ~COHORT_BIT(UNCOPIED_COHORT)))
            return computed | 1;
    }
    return 0;
}
