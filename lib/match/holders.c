/* The matcher's use of row memory: who held a row before a change, and who holds it afterwards. */
#include "base/crc32c.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"

enum {
    /* The last byte of a signature is the kind of the keys' values, or 0 before the first. */
    KIND_MASK = 0xFF,
    LEAST_REMOVED = 16
};

bool walsift_matcher_would_remember(const route_matcher *m, const route_specs *route, const binding *b)
{
    return m->memory && route->cohort != UNCOPIED_COHORT && b->reads_outside_identity &&
           walsift_relation_has_unique_key(b->input);
}

/* It changes with the key, and with the columns that decide which routes need memory. */
static uint32_t signature_of(const walsift_relation *relation)
{
    uint32_t checksum = walsift_crc32c(0, &(char){ (char)relation->identity }, 1);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        char numbers[2 * sizeof(uint32_t)];
        store_u32(numbers, column->number ? column->number : i + 1);
        store_u32(numbers + sizeof(uint32_t), column->type_oid);
        if (column_finds_row(relation, column) || (column->flags & WALSIFT_COLUMN_PARTITION_OMITS))
            checksum = walsift_crc32c(checksum, numbers, sizeof numbers);
    }
    return (checksum & ~(uint32_t)KIND_MASK) | (KIND_MASK + 1);
}

static walsift_status read_signature(route_matcher *m, matched_table *table, walsift_error *error)
{
    TRY(walsift_memory_settle(m->memory, error));
    if (table->signature_read_at != m->memory->undos + 1)
        TRY(walsift_memory_get_signature(m->memory, table->oid, &table->signature, error));
    table->signature_read_at = m->memory->undos + 1;
    return WALSIFT_OK;
}

static walsift_status write_signature(route_matcher *m, matched_table *table, uint32_t signature,
                                      walsift_error *error)
{
    if (table->signature != signature)
        TRY(walsift_memory_set_signature(m->memory, table->oid, signature, error));
    table->signature = signature;
    return WALSIFT_OK;
}

static void begin_writing(route_matcher *m)
{
    if (m->in_transaction)
        walsift_memory_begin(m->memory, m->prepared_xid);
}

walsift_status walsift_holders_check_table(route_matcher *m, matched_table *table, walsift_error *error)
{
    TRY(read_signature(m, table, error));
    if ((table->signature & ~(uint32_t)KIND_MASK) == signature_of(table->relation))
        return WALSIFT_OK;
    begin_writing(m);
    return write_signature(m, table, 0, error);
}

static bool some_route_remembers(const matched_table *table, cohort_set cohorts)
{
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        if (b->remembers && binding_is_addressed(b, cohorts))
            return true;
    }
    return false;
}

/* `*known` becomes false if memory cannot tell. The routes that need it then get a new copy instead. */
static walsift_status check_key_kind(route_matcher *m, matched_table *table, uint32_t kind,
                                     cohort_set audience, bool *known, walsift_error *error)
{
    if (UNLIKELY(table->signature_relation != table->relation ||
                 table->signature_read_at != m->memory->undos + 1))
        TRY(walsift_holders_check_table(m, table, error));
    table->signature_relation = table->relation;
    uint32_t stored = table->signature & KIND_MASK;
    *known = table->signature && kind && (!stored || stored == kind);
    if (!*known && some_route_remembers(table, audience))
        m->outdated = table->oid;
    return write_signature(m, table, *known ? table->signature | kind : 0, error);
}

walsift_status walsift_holders_find(route_matcher *m, matched_table *table, const walsift_event *row,
                                    cohort_set audience, bool *known, walsift_error *error)
{
    TRY(walsift_memory_settle(m->memory, error));
    begin_writing(m);
    buffer_clear(&m->old_key);
    buffer_clear(&m->new_key);
    uint32_t kind = walsift_add_row_key(&m->old_key, row->relation,
                                        row->old_values ? row->old_values : row->new_values, NULL);
    if (row->new_values && !walsift_add_row_key(&m->new_key, row->relation, row->new_values, row->old_values))
        kind = 0;
    if (m->old_key.failed || m->new_key.failed)
        return FAIL_NOMEM(error);
    TRY(check_key_kind(m, table, kind, audience, known, error));
    if (!*known || (row->kind == WALSIFT_EVENT_INSERT && !(audience & AS_DIFFERENCE)))
        return WALSIFT_OK;
    TRY(walsift_memory_get(m->memory, table->oid, buffer_bytes(&m->old_key), &m->scratch, error));
    for (size_t at = 0; at < m->scratch.size; at += sizeof(uint32_t)) {
        uint32_t holder = load_u32(m->scratch.data + at);
        route_binding *b = oid_map_get(&table->holders, holder >> HOLDS_BITS);
        if (!b)
            continue;
        b->held = holder & HOLDS_ALL;
        b->held_in = m->search.serial;
        if (!table->only)
            index_search_add(&m->search, &b->item);
    }
    return WALSIFT_OK;
}

/* Sets under `key` what the routes hold after the change, or with `clears` that they hold nothing there. */
static walsift_status write_holders(route_matcher *m, const matched_table *table, const buffer *key,
                                    bool is_old_key, bool clears, walsift_error *error)
{
    buffer_clear(&m->scratch);
    for (size_t i = 0; i < m->search.count; i++) {
        route_binding *b = OWNER_OF(m->search.found[i], route_binding, item);
        if (b->decided_in != m->search.serial)
            continue;
        uint8_t before = is_old_key ? binding_held(m, b) : 0, after = clears ? 0 : b->holds;
        if (before == after)
            continue;
        buffer_add(&m->scratch, &(uint32_t){ holder_of(b->route->number, after) }, sizeof(uint32_t));
        b->route->remembered_in = m->transactions;
    }
    if (m->scratch.failed)
        return FAIL_NOMEM(error);
    return walsift_memory_change(m->memory, table->oid, buffer_bytes(key), (void *)m->scratch.data,
                                 m->scratch.size / sizeof(uint32_t), error);
}

walsift_status walsift_holders_update(route_matcher *m, const matched_table *table, const walsift_event *row,
                                      walsift_error *error)
{
    bool moves = row->old_values && (m->old_key.size != m->new_key.size ||
                                     memcmp(m->old_key.data, m->new_key.data, m->old_key.size) != 0);
    for (size_t i = 0; m->subqueries.count && i < m->search.count; i++) {
        const route_binding *b = OWNER_OF(m->search.found[i], route_binding, item);
        if (b->decided_in == m->search.serial && b->defers)
            TRY(walsift_want_row(&m->subqueries, b, buffer_bytes(&m->new_key), b->holds != 0, error));
    }
    /* The old key comes last, so that a second attempt after a failure still finds its holders. */
    if (row->new_values)
        TRY(write_holders(m, table, &m->new_key, !moves, false, error));
    return moves ? write_holders(m, table, &m->old_key, true, true, error) : WALSIFT_OK;
}

typedef struct {
    route_matcher *matcher;
    cohort_set audience;
} selection;

static bool is_addressed_or_removed(void *context, uint32_t number)
{
    const selection *s = context;
    route_specs *route = oid_map_get(&s->matcher->numbered, number);
    bool addressed = route && route->running && (s->audience >> route->cohort & 1);
    if (addressed)
        route->remembered_in = s->matcher->transactions;
    return addressed || !route;
}

walsift_status walsift_holders_forget(route_matcher *m, uint32_t oid, cohort_set audience,
                                      walsift_error *error)
{
    TRY(walsift_memory_settle(m->memory, error));
    begin_writing(m);
    return walsift_memory_forget(m->memory, oid, is_addressed_or_removed, &(selection){ m, audience }, error);
}

static bool is_any_route(void *context, uint32_t number)
{
    (void)context;
    (void)number;
    return true;
}

walsift_status walsift_holders_forget_table(route_matcher *m, uint32_t oid, walsift_error *error)
{
    matched_table *table = oid_map_get(&m->tables, oid);
    TRY(walsift_memory_settle(m->memory, error));
    TRY(walsift_memory_set_signature(m->memory, oid, 0, error));
    if (table)
        table->signature = 0;
    return walsift_memory_forget(m->memory, oid, is_any_route, NULL, error);
}

walsift_status walsift_holders_start_copy(route_matcher *m, matched_table *table, cohort_set audience,
                                          walsift_error *error)
{
    if (!some_route_remembers(table, audience))
        return WALSIFT_OK;
    TRY(walsift_holders_check_table(m, table, error));
    /* The rows of removed routes are swept so seldom that the cost is constant for each route. */
    if (table->signature &&
        table->removed_holders > walsift_map_count(&table->holders.entries) + LEAST_REMOVED) {
        TRY(walsift_holders_forget(m, table->oid, 0, error));
        table->removed_holders = 0;
    }
    if (table->signature)
        return WALSIFT_OK;
    if (some_route_remembers(table, COPIED_COHORTS & ~audience))
        m->outdated = table->oid;
    m->memory_resets++;
    TRY(walsift_holders_forget_table(m, table->oid, error));
    return write_signature(m, table, signature_of(table->relation), error);
}
