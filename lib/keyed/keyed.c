#include "base/error.h"
#include "base/map.h"
#include "base/options.h"
#include "keyed/net_effect.h"
#include "pgoutput/event.h"

#include <walsift/keyed.h>

#include <inttypes.h>

enum {
    DEFAULT_MAX_HELD_BYTES = 1 << 30
};

struct walsift_keyed {
    const walsift_event *pushed; /* NULL once it is used up. */
    bool delete_given;           /* The pushed event changes a key, and only its Insert is still to come. */
    map tables;                  /* From an OID to the net_effect of the open transaction. */
    uint64_t held_bytes;         /* The sum of the tables' `bytes`; never above the limit. */
    uint64_t max_held_bytes;
    walsift_event made;
    buffer values; /* Room for two rows of any table that is held, and of the pushed event's. */
    walsift_allocator allocator;
};

walsift_status walsift_keyed_new(const walsift_keyed_options *options, walsift_keyed **out,
                                 walsift_error *error)
{
    *out = NULL;
    walsift_keyed_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_keyed *keyed = walsift_alloc_zeroed(&allocator, 1, sizeof *keyed);
    if (!keyed)
        return FAIL_NOMEM(error);
    keyed->allocator = allocator;
    keyed->tables.allocator = keyed->values.allocator = &keyed->allocator;
    keyed->max_held_bytes = chosen.max_held_bytes ? chosen.max_held_bytes : DEFAULT_MAX_HELD_BYTES;
    *out = keyed;
    return WALSIFT_OK;
}

static net_effect *find_table(const walsift_keyed *keyed, const walsift_relation *relation)
{
    return walsift_map_get(&keyed->tables, &relation->oid, sizeof relation->oid);
}

static net_effect *first_table(const walsift_keyed *keyed)
{
    map_entry *position = keyed->tables.first;
    return walsift_map_step(&position);
}

static void forget_table(walsift_keyed *keyed, net_effect *table)
{
    if (!table)
        return;
    walsift_map_remove(&keyed->tables, &table->relation->oid, sizeof table->relation->oid);
    keyed->held_bytes -= table->bytes;
    walsift_net_effect_clear(table);
    walsift_dealloc(&keyed->allocator, table);
}

static void forget_all_tables(walsift_keyed *keyed)
{
    while (keyed->tables.first)
        forget_table(keyed, first_table(keyed));
}

void walsift_keyed_reset(walsift_keyed *keyed)
{
    forget_all_tables(keyed);
    keyed->pushed = NULL;
    keyed->delete_given = false;
}

void walsift_keyed_free(walsift_keyed *keyed)
{
    if (!keyed)
        return;
    forget_all_tables(keyed);
    walsift_buffer_free(&keyed->values);
    walsift_dealloc(&keyed->allocator, keyed);
}

/* Only whole old rows tell apart the rows that share a key. Under NOTHING the server sends only inserts. */
static bool has_deferrable_key(const walsift_relation *relation)
{
    if (relation->identity != WALSIFT_IDENTITY_FULL && relation->identity != WALSIFT_IDENTITY_NOTHING)
        return false;
    uint32_t flags = 0;
    for (uint32_t i = 0; i < relation->column_count; i++)
        flags |= relation->columns[i]->flags;
    return (flags & WALSIFT_COLUMN_DEFERRABLE_KEY) && !(flags & WALSIFT_COLUMN_PARTITION_OMITS);
}

bool walsift_keyed_has_key(const walsift_relation *relation)
{
    return walsift_relation_sends_primary_key(relation) || has_deferrable_key(relation);
}

walsift_status walsift_keyed_push(walsift_keyed *keyed, const walsift_event *event, walsift_error *error)
{
    if (keyed->pushed)
        return FAIL(error, WALSIFT_ERR_USAGE, "take events until WALSIFT_AGAIN before you push the next");
    if (event_is_unassembled(event) || (event->flags & WALSIFT_FLAG_STREAMED))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a streamed transaction must be assembled before it is taken by key");
    keyed->pushed = event;
    return WALSIFT_OK;
}

/*
 * A table whose net effect must come before this event, or NULL. The server refuses to add, drop or retype a
 * column while a check of the key is pending, so the key is unique at that point too.
 */
static net_effect *due_table(const walsift_keyed *keyed, const walsift_event *event)
{
    if (!keyed->tables.first)
        return NULL;
    if (event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_PREPARE ||
        event->kind == WALSIFT_EVENT_HANDOVER)
        return first_table(keyed);
    net_effect *table = event_is_row(event) || event->kind == WALSIFT_EVENT_RELATION
                            ? find_table(keyed, event->relation)
                            : NULL;
    if (!table || table->relation == event->relation)
        return NULL;
    bool same_columns =
        !(walsift_relation_changes(table->relation, event->relation) & ~(uint32_t)WALSIFT_CHANGE_RENAMED);
    if (!same_columns)
        return table;
    walsift_relation_release(table->relation);
    table->relation = walsift_relation_retain(event->relation);
    return NULL;
}

/* The change's new row with each unchanged value that its old row holds. NULL when out of memory. */
static walsift_value *fill_new_row(walsift_keyed *keyed, const walsift_event *change, uint32_t *gaps)
{
    buffer_clear(&keyed->values);
    walsift_value *row =
        (void *)buffer_reserve(&keyed->values, sizeof *row * 2 * change->relation->column_count);
    *gaps = row ? walsift_event_fill_row(change, row) : 0;
    return row;
}

static net_effect *add_table(walsift_keyed *keyed, const walsift_relation *relation)
{
    net_effect *table = walsift_alloc_zeroed(&keyed->allocator, 1, sizeof *table);
    if (!table)
        return NULL;
    if (!walsift_map_put(&keyed->tables, &relation->oid, sizeof relation->oid, table)) {
        walsift_dealloc(&keyed->allocator, table);
        return NULL;
    }
    table->relation = walsift_relation_retain(relation);
    table->storage.allocator = table->rows.allocator = &keyed->allocator;
    return table;
}

static walsift_status hold(walsift_keyed *keyed, const walsift_event *change, walsift_error *error)
{
    uint32_t gaps;
    const walsift_value *filled = fill_new_row(keyed, change, &gaps);
    if (!filled)
        return FAIL_NOMEM(error);
    const walsift_value *new_row = change->new_values ? filled : NULL;
    uint64_t cost = walsift_net_effect_cost(change, new_row);
    if (cost > keyed->max_held_bytes - keyed->held_bytes)
        return FAIL(
            error, WALSIFT_ERR_LIMIT,
            "table \"%s.%s\" has a deferrable primary key, so its changes are held until their commit, and "
            "transaction %" PRIu32 " needs more than the limit of %" PRIu64 " bytes for that",
            change->relation->schema, change->relation->name, change->xid, keyed->max_held_bytes);
    net_effect *table = find_table(keyed, change->relation);
    if (!table)
        table = add_table(keyed, change->relation);
    if (!table || !walsift_net_effect_add(table, change, new_row))
        return FAIL_NOMEM(error);
    keyed->held_bytes += cost;
    return WALSIFT_OK;
}

/* Makes the Delete of a key change, and at the next call its Insert. */
static walsift_status split(walsift_keyed *keyed, const walsift_event *update, walsift_error *error)
{
    walsift_event *made = &keyed->made;
    *made = *update;
    if (keyed->delete_given) {
        uint32_t gaps;
        made->kind = WALSIFT_EVENT_INSERT;
        made->new_values = fill_new_row(keyed, update, &gaps);
        if (!made->new_values)
            return FAIL_NOMEM(error);
        if (gaps == 0) {
            made->old_values = NULL;
            made->flags &= ~(uint32_t)WALSIFT_FLAG_OLD_KEY;
        }
    } else {
        made->kind = WALSIFT_EVENT_DELETE;
        made->new_values = NULL;
        if (update->flags & WALSIFT_FLAG_UPDATE_ONLY)
            made->flags = (update->flags & ~(uint32_t)WALSIFT_FLAG_UPDATE_ONLY) | WALSIFT_FLAG_UNCERTAIN;
    }
    keyed->delete_given = !keyed->delete_given;
    return WALSIFT_OK;
}

/* What is held for a table has no effect once the table is emptied. */
static void forget_overtaken(walsift_keyed *keyed, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_DISCARD)
        forget_all_tables(keyed);
    else if (event->kind == WALSIFT_EVENT_RESET || event->kind == WALSIFT_EVENT_TABLE_LEFT)
        forget_table(keyed, find_table(keyed, event->relation));
    for (uint32_t i = 0; i < event->relation_count; i++)
        forget_table(keyed, find_table(keyed, event->relations[i]));
}

/* A copy shows committed rows, whose keys are unique. */
static bool must_hold(const walsift_event *event)
{
    return event_is_row(event) && event->relation->identity == WALSIFT_IDENTITY_FULL &&
           !(event->flags & WALSIFT_FLAG_COPIED) && has_deferrable_key(event->relation);
}

walsift_status walsift_keyed_next(walsift_keyed *keyed, const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    const walsift_event *event = keyed->pushed;
    if (!event)
        return WALSIFT_AGAIN;
    for (net_effect *table; (table = due_table(keyed, event)) != NULL; forget_table(keyed, table)) {
        keyed->made = event_beside(event, WALSIFT_EVENT_UPDATE);
        if (walsift_net_effect_next(table, &keyed->made, (void *)keyed->values.data)) {
            *out = &keyed->made;
            return WALSIFT_OK;
        }
    }

    if (must_hold(event)) {
        TRY(hold(keyed, event, error));
    } else if (walsift_event_changes_key(event, WALSIFT_KEY_PRIMARY) &&
               walsift_relation_sends_primary_key(event->relation)) {
        TRY(split(keyed, event, error));
        *out = &keyed->made;
    } else {
        forget_overtaken(keyed, event);
        *out = event;
    }
    if (!keyed->delete_given)
        keyed->pushed = NULL;
    return *out ? WALSIFT_OK : WALSIFT_AGAIN;
}
