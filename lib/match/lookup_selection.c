/* What a lookup has to read of a table: which columns, and which rows at most. */
#include "match/subquery_parts.h"

#include "expr/pushdown.h"
#include "pgoutput/relation.h"

typedef struct {
    subqueries *owner;
    matched_table *table;
    cohort_set audience;
    pushdown pushdown;
    bool among_many;
    uint32_t key_count;
    uint32_t key_columns[MOST_KEY_VALUES]; /* The server allows an index no more. */
} selector;

void walsift_subqueries_add_uses(subqueries *q, const walsift_relation *relation, uint8_t *uses)
{
    const inner_table *table = oid_map_get(&q->tables, relation->oid);
    for (uint32_t i = 0; table && i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        bool is_used = column_finds_row(relation, column);
        for (uint32_t k = 0; !is_used && k < table->uses.size; k++) {
            const walsift_column *kept = table->uses.data[k] ? table->relation->columns[k] : NULL;
            is_used = kept && ((kept->number && kept->number == column->number) ||
                               strcmp(kept->name, column->name) == 0);
        }
        uses[i] |= is_used ? COLUMN_READ : 0;
    }
}

static const route_binding *find_binding(const selector *s, uint32_t route_number)
{
    const route_binding *b = oid_map_get(&s->table->holders, route_number);
    return b && b->binding.has_subqueries && binding_is_addressed(b, s->audience) ? b : NULL;
}

/* Without the results, the condition also holds for the rows that the route had under earlier ones. */
static walsift_status add_binding(selector *s, const route_binding *b, bool uses_results,
                                  walsift_error *error)
{
    walsift_program_options options = matcher_of(s->owner)->options;
    options.named_at = b->route->named_at;
    s->pushdown.uses_results = uses_results;
    for (uint32_t i = 0; i < b->binding.condition_count; i++)
        TRY(walsift_pushdown_add(&s->pushdown, b->binding.conditions[i].where, b->binding.input, &options,
                                 s->among_many, error));
    return WALSIFT_OK;
}

static bool have_same_operands(const subquery_site *a, const subquery_site *b)
{
    return a && !a->fixed.data && !b->fixed.data && a->sees_nulls == b->sees_nulls && sites_read_alike(a, b);
}

/* Returns whether some change may concern rows that no list of values names. */
static bool add_changes_at(selector *s, const subquery *changed, const subquery_site *site)
{
    LIST_FOREACH(const wanted_item, item, changed->changes, in_changes) {
        if (!walsift_pushdown_add_member(&s->pushdown, site, item_detail(item), s->table->relation,
                                         matcher_of(s->owner)->options.catalog))
            return true;
    }
    return false;
}

/* The routes that share a subquery mostly compare it with the same columns, so those are listed once. */
static walsift_status add_changes(selector *s, const subquery *changed, walsift_error *error)
{
    const subquery_site *last = NULL, *site;
    bool is_wide = false;
    LIST_FOREACH(const subquery_use, use, changed->uses, link) {
        const route_binding *b = use->user->route ? find_binding(s, use->user->route->number) : NULL;
        for (uint32_t i = 0; b && i < b->binding.condition_count; i++) {
            for (uint32_t at = 0;
                 (site = walsift_program_next_site(b->binding.conditions[i].program, &at));) {
                if (site->set != &changed->set)
                    continue;
                is_wide = have_same_operands(last, site) ? is_wide : add_changes_at(s, changed, site);
                last = site;
                if (is_wide)
                    TRY(add_binding(s, b, false, error));
            }
        }
    }
    return WALSIFT_OK;
}

static walsift_status add_item(selector *s, wanted_item *item, walsift_error *error)
{
    subqueries *q = s->owner;
    subquery *changed = oid_map_get(&q->numbered, item_number(item));
    const route_binding *b = find_binding(s, item_number(item));
    walsift_bytes detail = item_detail(item);
    const inner_source *source;
    switch ((wanted_kind)item->key[ITEM_KIND_AT]) {
    case WANTS_MEMBER:
        if (changed)
            walsift_list_append(&changed->changes, &item->in_changes);
        break;
    case WANTS_ALL_ROWS:
        return b ? add_binding(s, b, true, error) : WALSIFT_OK;
    case WANTS_ROW:
        /* A table whose keys have another form by now is copied again. */
        if (b && detail.size > sizeof(uint32_t) && load_u32(detail.data) == s->table->signature)
            walsift_pushdown_add_row(&s->pushdown, (walsift_bytes){ detail.data + 4, detail.size - 4 },
                                     (uint8_t)s->table->signature, s->key_columns, s->key_count,
                                     s->table->relation, matcher_of(q)->options.catalog);
        break;
    case WANTS_INNER_ROWS:
        source = walsift_inner_find_source(changed, s->table->oid);
        if (!source || !source->program)
            break;
        s->pushdown.keeps_all |= source->table->keeps_all;
        walsift_program_options options = walsift_subquery_options(q, changed);
        return walsift_pushdown_add(&s->pushdown, &changed->select->expr, source->table->relation, &options,
                                    s->among_many, error);
    }
    return WALSIFT_OK;
}

static walsift_status add_items(selector *s, const wanted_table *wanted, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    wanted_item *item;
    MAP_FOREACH(item, &wanted->items) {
        if (status == WALSIFT_OK && item->is_taken)
            status = add_item(s, item, error);
    }
    MAP_FOREACH(item, &wanted->items) {
        subquery *changed =
            item->in_changes.prev ? oid_map_get(&s->owner->numbered, item_number(item)) : NULL;
        if (changed && changed->changes && status == WALSIFT_OK)
            status = add_changes(s, changed, error);
        if (changed)
            changed->changes = NULL;
        item->in_changes = (list_link){ 0 };
    }
    return status;
}

/* Without row memory nobody can tell which rows a route has, so the table is copied again instead. */
static walsift_status add_outer_uses(selector *s, uint8_t *uses, walsift_error *error)
{
    route_matcher *m = matcher_of(s->owner);
    const matched_table *table = s->table;
    if (!table->holders.entries.first)
        return WALSIFT_OK;
    TRY(walsift_holders_check_table(m, s->table, error));
    m->outdated = table->signature ? m->outdated : table->oid;
    for (uint32_t i = 0; i < table->relation->column_count; i++)
        uses[i] |= table->column_uses[i];
    return WALSIFT_OK;
}

walsift_status walsift_wanted_select(subqueries *q, matched_table *table, cohort_set audience, uint8_t *uses,
                                     buffer *sql, walsift_error *error)
{
    const wanted_table *wanted = oid_map_get(&q->wanted, table->oid);
    inner_table *inner = oid_map_get(&q->tables, table->oid);
    selector s = { q,
                   table,
                   audience,
                   { .terms.allocator = allocator_of(q), .lists.allocator = allocator_of(q) },
                   .among_many = wanted && walsift_map_count(&wanted->items) > FEW_ROUTES };
    if (wanted && wanted->takes_inner_rows && inner) {
        TRY(walsift_subqueries_begin_writing(q, error));
        TRY(walsift_subqueries_note_outcome(q, walsift_inner_define(q, inner, table->relation, true, error)));
        TRY(walsift_subqueries_settle(q, error));
        walsift_subqueries_add_uses(q, table->relation, uses);
        s.pushdown.keeps_all = inner->reading.size > 0;
    }
    if (wanted && wanted->takes_outer_rows)
        TRY(add_outer_uses(&s, uses, error));
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        if (!column_finds_row(table->relation, table->relation->columns[i]))
            continue;
        uses[i] |= COLUMN_READ;
        if (s.key_count < MOST_KEY_VALUES)
            s.key_columns[s.key_count++] = i;
    }
    walsift_status status = wanted ? add_items(&s, wanted, error) : WALSIFT_OK;
    walsift_pushdown_finish(&s.pushdown, sql);
    return status;
}
