/* The rows that have to be looked up on the server, from when they are wanted until a lookup has brought
 * them. */
#include "match/subquery_parts.h"

static const walsift_bytes nothing = { "", 0 };

static bool is_first_copy(const wanted_item *item)
{
    return item->key[ITEM_KIND_AT] == WANTS_INNER_ROWS || item->key[ITEM_KIND_AT] == WANTS_ALL_ROWS;
}

static bool is_for_route(const wanted_item *item)
{
    return item->key[ITEM_KIND_AT] == WANTS_ROW || item->key[ITEM_KIND_AT] == WANTS_ALL_ROWS;
}

/* One whose route or subquery is gone is due too, so that the next lookup removes it. */
static bool is_due(subqueries *q, const wanted_item *item)
{
    if (q->is_winding_up && !is_first_copy(item))
        return false;
    if (is_for_route(item)) {
        const route_specs *route = oid_map_get(&matcher_of(q)->numbered, item_number(item));
        return !route || route->failure || walsift_route_is_ready(q, route);
    }
    const subquery *s = oid_map_get(&q->numbered, item_number(item));
    return !s || (item->key[ITEM_KIND_AT] == WANTS_INNER_ROWS ? !s->failure : s->is_ready);
}

static void review_item(subqueries *q, wanted_table *table, const wanted_item *item)
{
    table->has_due = table->has_due || is_due(q, item);
    const route_specs *route = item->key[ITEM_KIND_AT] == WANTS_ALL_ROWS
                                   ? oid_map_get(&matcher_of(q)->numbered, item_number(item))
                                   : NULL;
    if (route && !route->failure)
        q->copying |= COHORT_BIT(route->cohort);
}

void walsift_wanted_review(subqueries *q)
{
    wanted_table *table;
    q->copying = 0;
    MAP_FOREACH(table, &q->wanted.entries) {
        const wanted_item *item;
        table->has_due = false;
        MAP_FOREACH(item, &table->items)
            review_item(q, table, item);
    }
}

void walsift_wanted_wind_up(subqueries *q)
{
    q->is_winding_up = true;
    walsift_wanted_review(q);
}

static wanted_table *get_table(subqueries *q, uint32_t oid)
{
    wanted_table *table = oid_map_get(&q->wanted, oid);
    if (table)
        return table;
    table = walsift_alloc(allocator_of(q), sizeof *table);
    if (!table || !walsift_oid_map_put(&q->wanted, oid, table)) {
        walsift_dealloc(allocator_of(q), table);
        return NULL;
    }
    *table = (wanted_table){ .oid = oid, .items.allocator = allocator_of(q) };
    return table;
}

static walsift_status add_item(void *context, walsift_bytes key, walsift_bytes unused, walsift_error *error)
{
    subqueries *q = context;
    (void)unused;
    if (key.size < ITEM_DETAIL_AT)
        return WALSIFT_OK;
    wanted_table *table = get_table(q, load_u32(key.data));
    wanted_item *item = table ? walsift_map_get(&table->items, key.data, key.size) : NULL;
    if (!item) {
        item = table ? walsift_alloc_zeroed(allocator_of(q), 1, sizeof *item + key.size) : NULL;
        if (!item || !walsift_map_put(&table->items, key.data, key.size, item)) {
            walsift_dealloc(allocator_of(q), item);
            return FAIL_NOMEM(error);
        }
        memcpy(item->key, key.data, item->size = (uint32_t)key.size);
    }
    item->is_taken = false;
    review_item(q, table, item);
    return WALSIFT_OK;
}

walsift_status walsift_wanted_restore(subqueries *q, walsift_error *error)
{
    return walsift_memory_scan(q->memory, WANTED_SPACE, add_item, q, error);
}

static void start_key(buffer *key, uint32_t oid, wanted_kind kind, uint32_t number)
{
    buffer_clear(key);
    buffer_add_u32(key, oid);
    buffer_add_u8(key, (uint8_t)kind);
    buffer_add_u32(key, number);
}

static walsift_status want_item(subqueries *q, walsift_error *error)
{
    if (q->item.failed)
        return FAIL_NOMEM(error);
    TRY(walsift_subqueries_begin_writing(q, error));
    TRY(walsift_memory_put(q->memory, WANTED_SPACE, buffer_bytes(&q->item), (walsift_bytes){ "\1", 1 },
                           error));
    return add_item(q, buffer_bytes(&q->item), nothing, error);
}

walsift_status walsift_want(subqueries *q, uint32_t oid, wanted_kind kind, uint32_t number,
                            walsift_bytes detail, walsift_error *error)
{
    start_key(&q->item, oid, kind, number);
    buffer_add(&q->item, detail.data, detail.size);
    return want_item(q, error);
}

static const wanted_item *find_item(subqueries *q, uint32_t oid, wanted_kind kind, uint32_t number)
{
    const wanted_table *table = oid_map_get(&q->wanted, oid);
    char key[ITEM_DETAIL_AT] = { [ITEM_KIND_AT] = (char)kind };
    store_u32(key, oid);
    store_u32(key + ITEM_NUMBER_AT, number);
    return table ? walsift_map_get(&table->items, key, sizeof key) : NULL;
}

bool walsift_is_wanted(subqueries *q, uint32_t oid, wanted_kind kind, uint32_t number)
{
    return find_item(q, oid, kind, number) != NULL;
}

walsift_status walsift_want_all_rows(subqueries *q, const route_specs *route, uint32_t oid,
                                     walsift_error *error)
{
    return walsift_want(q, oid, WANTS_ALL_ROWS, route->number, nothing, error);
}

walsift_status walsift_want_row(subqueries *q, const route_binding *b, walsift_bytes key, bool is_held,
                                walsift_error *error)
{
    const wanted_item *all = is_held ? NULL : find_item(q, b->table->oid, WANTS_ALL_ROWS, b->route->number);
    if (all && !all->is_taken)
        return WALSIFT_OK;
    start_key(&q->item, b->table->oid, WANTS_ROW, b->route->number);
    buffer_add_u32(&q->item, b->table->signature);
    buffer_add(&q->item, key.data, key.size);
    return want_item(q, error);
}

uint32_t walsift_wanted_next_table(subqueries *q, uint32_t oid)
{
    map_entry *at = oid ? walsift_map_after(&q->wanted.entries, &oid, sizeof oid) : q->wanted.entries.first;
    for (const wanted_table *table; q->is_restored && (table = walsift_map_step(&at)) != NULL;) {
        if (table->has_due)
            return table->oid;
    }
    return 0;
}

void walsift_wanted_take(subqueries *q, uint32_t oid)
{
    wanted_table *table = oid_map_get(&q->wanted, oid);
    if (!table)
        return;
    table->takes_inner_rows = table->takes_outer_rows = false;
    wanted_item *item;
    MAP_FOREACH(item, &table->items) {
        item->is_taken = is_due(q, item);
        *(item->key[ITEM_KIND_AT] == WANTS_INNER_ROWS ? &table->takes_inner_rows
                                                      : &table->takes_outer_rows) |= item->is_taken;
    }
    inner_table *inner = oid_map_get(&q->tables, oid);
    if (!inner)
        return;
    buffer_clear(&inner->reading);
    buffer_add(&inner->reading, inner->uses.data,
               inner->keeps_all && table->takes_inner_rows ? inner->uses.size : 0);
}

walsift_status walsift_wanted_take_row(subqueries *q, const walsift_event *row, bool *is_for_routes,
                                       walsift_error *error)
{
    const wanted_table *table = oid_map_get(&q->wanted, row->relation->oid);
    *is_for_routes = table && table->takes_outer_rows;
    if (!table || !table->takes_inner_rows)
        return WALSIFT_OK;
    TRY(walsift_subqueries_apply(q, row, error));
    return walsift_subqueries_settle(q, error);
}

static void free_table(subqueries *q, wanted_table *table)
{
    walsift_map_free_values(&table->items);
    walsift_dealloc(allocator_of(q), walsift_oid_map_remove(&q->wanted, table->oid));
}

static walsift_status remove_item(subqueries *q, wanted_table *table, wanted_item *item, walsift_error *error)
{
    TRY(walsift_memory_put(q->memory, WANTED_SPACE, (walsift_bytes){ item->key, item->size }, nothing,
                           error));
    inner_source *source =
        item->key[ITEM_KIND_AT] == WANTS_INNER_ROWS
            ? walsift_inner_find_source(oid_map_get(&q->numbered, item_number(item)), table->oid)
            : NULL;
    if (source) {
        source->is_loading = false;
        q->readiness_is_old = true;
    }
    walsift_dealloc(allocator_of(q), walsift_map_remove(&table->items, item->key, item->size));
    return WALSIFT_OK;
}

static walsift_status finish(subqueries *q, wanted_table *table, bool has_left, walsift_error *error)
{
    inner_table *inner = oid_map_get(&q->tables, table->oid);
    TRY(walsift_subqueries_begin_writing(q, error));
    wanted_item *item;
    MAP_FOREACH(item, &table->items) {
        if (has_left ? !inner || item->key[ITEM_KIND_AT] != WANTS_INNER_ROWS : item->is_taken)
            TRY(remove_item(q, table, item, error));
    }
    if (!table->items.first)
        free_table(q, table);
    walsift_wanted_review(q);
    if (has_left || !inner || inner->reading.size == 0)
        return WALSIFT_OK;
    buffer whole = inner->whole;
    inner->whole = inner->reading;
    inner->reading = whole;
    inner->reading.size = 0;
    return walsift_inner_save(q, inner, error);
}

walsift_status walsift_wanted_finish(subqueries *q, uint32_t oid, bool has_left, walsift_error *error)
{
    wanted_table *table = oid_map_get(&q->wanted, oid);
    if (!table)
        return WALSIFT_OK;
    TRY(walsift_subqueries_note_outcome(q, finish(q, table, has_left, error)));
    return walsift_subqueries_settle(q, error);
}

void walsift_wanted_free(subqueries *q)
{
    wanted_table *table;
    MAP_FOREACH(table, &q->wanted.entries)
        free_table(q, table);
    walsift_oid_map_clear(&q->wanted);
}
