#include "keyed/net_effect.h"

#include "pgoutput/row.h"

#include <walsift/keyed.h>

#include <stdlib.h>

enum {
    /* A row's header, its padding and the pointer to it. */
    ROW_OVERHEAD_BYTES = 56
};

/* `bytes` holds the key's values and then all values, each as a kind, a size and its data. */
typedef struct {
    uint64_t sequence;
    walsift_lsn lsn;
    size_t key_size;
    size_t size;
    uint32_t flags;
    bool added;
    char bytes[];
} held_row;

static uint64_t size_of_values(const walsift_relation *relation, const walsift_value *values, bool only_key)
{
    uint64_t size = 0;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (!only_key || walsift_column_is_key(relation->columns[i], WALSIFT_KEY_ANY_PRIMARY))
            size += (uint64_t)VALUE_HEADER_BYTES + values[i].size;
    }
    return size;
}

static uint64_t cost_of_row(const walsift_relation *relation, const walsift_value *values)
{
    return values ? ROW_OVERHEAD_BYTES + size_of_values(relation, values, true) +
                        size_of_values(relation, values, false)
                  : 0;
}

uint64_t walsift_net_effect_cost(const walsift_event *change, const walsift_value *new_row)
{
    return cost_of_row(change->relation, change->old_values) + cost_of_row(change->relation, new_row);
}

static size_t put_values(char *out, const walsift_relation *relation, const walsift_value *values,
                         bool only_key)
{
    size_t size = 0;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (only_key && !walsift_column_is_key(relation->columns[i], WALSIFT_KEY_ANY_PRIMARY))
            continue;
        out[size] = (char)values[i].kind;
        store_u32(out + size + 1, values[i].size);
        size += VALUE_HEADER_BYTES;
        if (values[i].size > 0)
            memcpy(out + size, values[i].data, values[i].size);
        size += values[i].size;
    }
    return size;
}

static const walsift_value *get_values(const held_row *row, walsift_value *values)
{
    if (!row)
        return NULL;
    const char *at = row->bytes + row->key_size;
    for (walsift_value *value = values; at < row->bytes + row->size; value++) {
        *value = (walsift_value){ at + VALUE_HEADER_BYTES, load_u32(at + 1), (uint8_t)*at };
        at = value->data + value->size;
    }
    return values;
}

static bool hold_row(net_effect *net, const walsift_event *change, const walsift_value *values, bool added)
{
    if (!values)
        return true;
    uint64_t size = sizeof(held_row) + cost_of_row(change->relation, values) - ROW_OVERHEAD_BYTES;
    held_row *row = size == (size_t)size ? arena_alloc(&net->storage, (size_t)size) : NULL;
    if (!row)
        return false;
    *row = (held_row){
        .sequence = change->sequence, .lsn = change->lsn, .flags = change->flags, .added = added
    };
    row->key_size = put_values(row->bytes, change->relation, values, true);
    row->size = row->key_size + put_values(row->bytes + row->key_size, change->relation, values, false);
    buffer_add(&net->rows, &row, sizeof(held_row *));
    return !net->rows.failed;
}

bool walsift_net_effect_add(net_effect *net, const walsift_event *change, const walsift_value *new_row)
{
    size_t before = net->rows.size;
    if (!hold_row(net, change, change->old_values, false) || !hold_row(net, change, new_row, true)) {
        buffer_clear(&net->rows);
        net->rows.size = before;
        return false;
    }
    net->bytes += walsift_net_effect_cost(change, new_row);
    return true;
}

/* Each value says its own size, so no row is the start of another, and rows with one key sort together. */
static int compare_bytes(const held_row *a, const held_row *b)
{
    return memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
}

static int compare_rows(const void *left, const void *right)
{
    const held_row *a = *(const held_row *const *)left;
    const held_row *b = *(const held_row *const *)right;
    int order = compare_bytes(a, b);
    return order ? order : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static bool same_key(const held_row *a, const held_row *b)
{
    return a->key_size == b->key_size && memcmp(a->bytes, b->bytes, a->key_size) == 0;
}

/* What is left for one key. */
typedef struct {
    const held_row *removal;
    const held_row *addition;
} key_effect;

/* Passes a run of equal rows, and notes what remains of it. */
static void take_equal_rows(net_effect *net, const held_row *const *rows, size_t count, key_effect *effect)
{
    const held_row *first = rows[net->taken];
    key_effect latest = { 0 };
    int64_t surplus = 0;
    for (; net->taken < count && compare_bytes(rows[net->taken], first) == 0; net->taken++) {
        const held_row *row = rows[net->taken];
        surplus += row->added ? 1 : -1;
        *(row->added ? &latest.addition : &latest.removal) = row;
    }
    if (surplus < 0)
        effect->removal = latest.removal;
    /* A publication without deletes can leave several additions, and then the last one stands. */
    if (surplus > 0 && latest.addition &&
        (!effect->addition || effect->addition->sequence < latest.addition->sequence))
        effect->addition = latest.addition;
}

bool walsift_net_effect_next(net_effect *net, walsift_event *event, walsift_value *values)
{
    const held_row **rows = (void *)net->rows.data;
    size_t count = net->rows.size / sizeof(held_row *);
    if (net->taken == 0 && count > 0)
        qsort(rows, count, sizeof(held_row *), compare_rows);
    while (net->taken < count) {
        key_effect effect = { 0 };
        for (const held_row *first = rows[net->taken];
             net->taken < count && same_key(rows[net->taken], first);)
            take_equal_rows(net, rows, count, &effect);
        const held_row *cause = effect.addition ? effect.addition : effect.removal;
        if (!cause)
            continue;
        event->kind = !effect.addition ? WALSIFT_EVENT_DELETE
                      : effect.removal ? WALSIFT_EVENT_UPDATE
                                       : WALSIFT_EVENT_INSERT;
        event->flags = cause->flags;
        event->relation = net->relation;
        event->old_values = get_values(effect.removal, values);
        event->new_values = get_values(effect.addition, values + net->relation->column_count);
        event->sequence = cause->sequence;
        event->lsn = event->wal_end = cause->lsn;
        return true;
    }
    return false;
}

void walsift_net_effect_clear(net_effect *net)
{
    walsift_relation_release(net->relation);
    walsift_arena_free(&net->storage);
    walsift_buffer_free(&net->rows);
}
