#include "memory/row_memory.h"

#include "base/error.h"

#include <stdlib.h>

#define SIGNATURES (UINT64_C(1) << 32)
#define PREPARED (UINT64_C(2) << 32)

enum {
    KEYS_BETWEEN_BEATS = 4096
};

typedef struct {
    walsift_lsn position;
    journal_mark mark;
} checkpoint_mark;

static const walsift_bytes nothing = { "", 0 };

walsift_status walsift_memory_init(row_memory *r, const walsift_row_store *store,
                                   const walsift_allocator *allocator, walsift_heartbeat heartbeat,
                                   walsift_error *error)
{
    *r = (row_memory){ .heartbeat = heartbeat };
    r->checkpoints = r->old = r->new = r->changes = r->sorted = r->key = r->next_key = r->prepared_key =
        (buffer){ .allocator = allocator };
    return walsift_journal_init(&r->journal, store, allocator, error);
}

void walsift_memory_free(row_memory *r)
{
    buffer *buffers[] = { &r->checkpoints, &r->old, &r->new,      &r->changes,
                          &r->sorted,      &r->key, &r->next_key, &r->prepared_key };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        walsift_buffer_free(buffers[i]);
    walsift_journal_free(&r->journal);
}

walsift_status walsift_memory_settle(row_memory *r, walsift_error *error)
{
    if (UNLIKELY(!r->is_open))
        TRY(walsift_journal_open(&r->journal, r->restored, error));
    r->is_open = true;
    if (UNLIKELY(r->undo_due))
        TRY(walsift_journal_undo(&r->journal, r->transaction_start, error));
    r->undo_due = false;
    return WALSIFT_OK;
}

void walsift_memory_begin(row_memory *r, uint32_t prepared_xid)
{
    if (!r->in_transaction)
        r->transaction_start = r->journal.end;
    r->in_transaction = true;
    r->prepared_xid = prepared_xid;
}

void walsift_memory_end(row_memory *r, bool discarded)
{
    r->undo_due |= discarded && r->in_transaction;
    r->undos += r->undo_due;
    r->in_transaction = false;
    r->prepared_xid = 0;
}

static walsift_status read_into(row_memory *r, uint64_t space, walsift_bytes key, buffer *out,
                                walsift_error *error)
{
    walsift_bytes value;
    TRY(journal_get(&r->journal, space, key, &value, error));
    buffer_clear(out);
    buffer_add(out, value.data, value.size - (space < FIRST_FREE_SPACE ? value.size % sizeof(uint32_t) : 0));
    return out->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

/* `old` has the key's present value. */
static walsift_status write_if_changed(row_memory *r, uint64_t space, walsift_bytes key, walsift_bytes value,
                                       walsift_error *error)
{
    walsift_bytes old = buffer_bytes(&r->old);
    if (old.size == value.size && memcmp(old.data, value.data, old.size) == 0)
        return WALSIFT_OK;
    return walsift_journal_put(&r->journal, space, key, old, value, error);
}

static walsift_status set_number(row_memory *r, uint64_t space, uint32_t key, uint32_t value,
                                 walsift_error *error)
{
    char bytes[2 * sizeof(uint32_t)];
    store_u32(bytes, key);
    store_u32(bytes + sizeof key, value);
    TRY(read_into(r, space, (walsift_bytes){ bytes, sizeof key }, &r->old, error));
    return write_if_changed(r, space, (walsift_bytes){ bytes, sizeof key },
                            (walsift_bytes){ bytes + sizeof key, value ? sizeof value : 0 }, error);
}

static walsift_status get_number(row_memory *r, uint64_t space, uint32_t key, uint32_t *out,
                                 walsift_error *error)
{
    char bytes[sizeof key];
    store_u32(bytes, key);
    TRY(read_into(r, space, (walsift_bytes){ bytes, sizeof bytes }, &r->old, error));
    *out = r->old.size ? load_u32(r->old.data) : 0;
    return WALSIFT_OK;
}

walsift_status walsift_memory_get_signature(row_memory *r, uint32_t oid, uint32_t *out, walsift_error *error)
{
    return get_number(r, SIGNATURES, oid, out, error);
}

walsift_status walsift_memory_set_signature(row_memory *r, uint32_t oid, uint32_t signature,
                                            walsift_error *error)
{
    return set_number(r, SIGNATURES, oid, signature, error);
}

walsift_status walsift_memory_get(row_memory *r, uint32_t oid, walsift_bytes key, buffer *out,
                                  walsift_error *error)
{
    return read_into(r, oid, key, out, error);
}

static uint32_t holder_at(const buffer *list, size_t at)
{
    return at < list->size ? load_u32(list->data + at) : UINT32_MAX;
}

/* Joins two sorted lists into `out`. For a route that both have, `first` counts. */
static void merge(const buffer *first, const buffer *second, bool keeps_empty, buffer *out)
{
    buffer_clear(out);
    for (size_t i = 0, k = 0; i < first->size || k < second->size;) {
        uint32_t a = holder_at(first, i), b = holder_at(second, k);
        uint32_t taken = a >> HOLDS_BITS <= b >> HOLDS_BITS ? a : b;
        i += a >> HOLDS_BITS == taken >> HOLDS_BITS ? sizeof a : 0;
        k += b >> HOLDS_BITS == taken >> HOLDS_BITS ? sizeof b : 0;
        if (keeps_empty || (taken & HOLDS_ALL))
            buffer_add_u32(out, taken);
    }
}

static uint64_t prepared_space(uint32_t xid)
{
    return PREPARED + xid;
}

/* Notes how the routes in `sorted` hold the row now, unless this transaction has noted that before. */
static walsift_status note_for_rollback(row_memory *r, uint32_t oid, walsift_bytes key, walsift_error *error)
{
    TRY(set_number(r, PREPARED, r->prepared_xid, 1, error));
    TRY(read_into(r, oid, key, &r->old, error));
    buffer_clear(&r->changes);
    for (size_t i = 0, k = 0; i < r->sorted.size; i += sizeof(uint32_t)) {
        uint32_t number = holder_at(&r->sorted, i) >> HOLDS_BITS;
        while (holder_at(&r->old, k) >> HOLDS_BITS < number)
            k += sizeof(uint32_t);
        uint32_t present = holder_at(&r->old, k);
        buffer_add_u32(&r->changes, present >> HOLDS_BITS == number ? present : holder_of(number, 0));
    }
    buffer_clear(&r->prepared_key);
    buffer_add_u32(&r->prepared_key, oid);
    buffer_add(&r->prepared_key, key.data, key.size);
    TRY(read_into(r, prepared_space(r->prepared_xid), buffer_bytes(&r->prepared_key), &r->old, error));
    merge(&r->old, &r->changes, true, &r->new);
    if (r->changes.failed || r->prepared_key.failed || r->new.failed)
        return FAIL_NOMEM(error);
    return write_if_changed(r, prepared_space(r->prepared_xid), buffer_bytes(&r->prepared_key),
                            buffer_bytes(&r->new), error);
}

/* Applies the holders in `sorted`. */
static walsift_status apply_changes(row_memory *r, uint32_t oid, walsift_bytes key, walsift_error *error)
{
    if (r->sorted.failed)
        return FAIL_NOMEM(error);
    if (r->prepared_xid)
        TRY(note_for_rollback(r, oid, key, error));
    TRY(read_into(r, oid, key, &r->old, error));
    merge(&r->sorted, &r->old, false, &r->new);
    return r->new.failed ? FAIL_NOMEM(error) : write_if_changed(r, oid, key, buffer_bytes(&r->new), error);
}

static int compare_holders(const void *a, const void *b)
{
    return THREE_WAY(*(const uint32_t *)a, *(const uint32_t *)b);
}

walsift_status walsift_memory_change(row_memory *r, uint32_t oid, walsift_bytes key, uint32_t *changes,
                                     size_t count, walsift_error *error)
{
    if (count == 0)
        return WALSIFT_OK;
    qsort(changes, count, sizeof *changes, compare_holders);
    buffer_clear(&r->sorted);
    for (size_t i = 0; i < count; i++)
        buffer_add_u32(&r->sorted, changes[i]);
    return apply_changes(r, oid, key, error);
}

void walsift_memory_count_work(row_memory *r)
{
    if (++r->work % KEYS_BETWEEN_BEATS == 0 && r->heartbeat.beat)
        r->heartbeat.beat(r->heartbeat.context);
}

/* Moves `key` to the next key of a space, which was found before the visit could remove this one. */
static walsift_status step_scan(row_memory *r, uint64_t space, size_t *visited, walsift_error *error)
{
    walsift_bytes found = buffer_bytes(&r->next_key);
    if (*visited == 0)
        TRY(journal_next(&r->journal, space, nothing, &found, error));
    if (found.size == 0)
        return WALSIFT_END;
    buffer_clear(&r->key);
    buffer_add(&r->key, found.data, found.size);
    buffer_clear(&r->next_key);
    walsift_status status = r->key.failed
                                ? FAIL_NOMEM(error)
                                : journal_next(&r->journal, space, buffer_bytes(&r->key), &found, error);
    if (status == WALSIFT_OK)
        buffer_add(&r->next_key, found.data, found.size);
    ++*visited;
    walsift_memory_count_work(r);
    return status < 0 ? status : r->next_key.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_memory_put(row_memory *r, uint64_t space, walsift_bytes key, walsift_bytes value,
                                  walsift_error *error)
{
    TRY(read_into(r, space, key, &r->old, error));
    return write_if_changed(r, space, key, value, error);
}

walsift_status walsift_memory_scan(row_memory *r, uint64_t space, key_visitor *visit, void *context,
                                   walsift_error *error)
{
    walsift_status status;
    for (size_t visited = 0; (status = step_scan(r, space, &visited, error)) == WALSIFT_OK;) {
        TRY(read_into(r, space, buffer_bytes(&r->key), &r->new, error));
        TRY(visit(context, buffer_bytes(&r->key), buffer_bytes(&r->new), error));
    }
    return status == WALSIFT_END ? WALSIFT_OK : status;
}

static walsift_status conclude_row(row_memory *r, uint64_t space, bool rolled_back, walsift_error *error)
{
    walsift_bytes key = buffer_bytes(&r->key);
    if (rolled_back && key.size > sizeof(uint32_t)) {
        TRY(read_into(r, space, key, &r->sorted, error));
        TRY(apply_changes(r, load_u32(key.data),
                          (walsift_bytes){ key.data + sizeof(uint32_t), key.size - sizeof(uint32_t) },
                          error));
    }
    TRY(read_into(r, space, key, &r->old, error));
    return write_if_changed(r, space, key, nothing, error);
}

walsift_status walsift_memory_conclude(row_memory *r, uint32_t xid, bool rolled_back, walsift_error *error)
{
    walsift_status status;
    for (size_t visited = 0; (status = step_scan(r, prepared_space(xid), &visited, error)) == WALSIFT_OK;)
        TRY(conclude_row(r, prepared_space(xid), rolled_back, error));
    return status == WALSIFT_END ? set_number(r, PREPARED, xid, 0, error) : status;
}

/* Splits the holders in `old` into those that stay, in `new`, and the selected ones without bits, in
 * `sorted`. */
static void select_holders(row_memory *r, route_selector *selects, void *context)
{
    buffer_clear(&r->sorted);
    buffer_clear(&r->new);
    for (size_t i = 0; i < r->old.size; i += sizeof(uint32_t)) {
        uint32_t holder = holder_at(&r->old, i);
        if (selects(context, holder >> HOLDS_BITS))
            buffer_add_u32(&r->sorted, holder_of(holder >> HOLDS_BITS, 0));
        else
            buffer_add_u32(&r->new, holder);
    }
}

static walsift_status forget_in_prepared(row_memory *r, uint32_t xid, uint32_t oid, route_selector *selects,
                                         void *context, walsift_error *error)
{
    walsift_status status;
    for (size_t visited = 0; (status = step_scan(r, prepared_space(xid), &visited, error)) == WALSIFT_OK;) {
        if (r->key.size < sizeof oid || load_u32(r->key.data) != oid)
            continue;
        TRY(read_into(r, prepared_space(xid), buffer_bytes(&r->key), &r->old, error));
        select_holders(r, selects, context);
        TRY(r->new.failed ? FAIL_NOMEM(error)
                          : write_if_changed(r, prepared_space(xid), buffer_bytes(&r->key),
                                             buffer_bytes(&r->new), error));
    }
    return status == WALSIFT_END ? WALSIFT_OK : status;
}

walsift_status walsift_memory_forget(row_memory *r, uint32_t oid, route_selector *selects, void *context,
                                     walsift_error *error)
{
    walsift_status status;
    for (size_t visited = 0; (status = step_scan(r, oid, &visited, error)) == WALSIFT_OK;) {
        TRY(read_into(r, oid, buffer_bytes(&r->key), &r->old, error));
        select_holders(r, selects, context);
        if (r->sorted.size > 0 || r->sorted.failed)
            TRY(apply_changes(r, oid, buffer_bytes(&r->key), error));
    }
    char xid[sizeof(uint32_t)];
    walsift_bytes found = nothing;
    while (status >= 0 && !r->in_transaction &&
           (status = journal_next(&r->journal, PREPARED, (walsift_bytes){ xid, found.size }, &found,
                                  error)) == WALSIFT_OK &&
           found.size == sizeof xid) {
        memcpy(xid, found.data, sizeof xid);
        status = forget_in_prepared(r, load_u32(xid), oid, selects, context, error);
    }
    return status < 0 ? status : WALSIFT_OK;
}

/* The caller may still bring any checkpoint from the first at the acknowledged position on. */
static bool note_checkpoint(row_memory *r, checkpoint_mark added, walsift_lsn acknowledged)
{
    checkpoint_mark *all = (void *)r->checkpoints.data;
    size_t count = r->checkpoints.size / sizeof added;
    size_t outdated = 0;
    while (outdated + 1 < count && all[outdated].position < acknowledged)
        outdated++;
    bool repeats = count > 0 && all[count - 1].position == added.position;
    if (outdated > 0)
        memmove(all, all + outdated, r->checkpoints.size -= outdated * sizeof added);
    r->checkpoints.failed = false;
    if (!repeats)
        buffer_add(&r->checkpoints, &added, sizeof added);
    return !r->checkpoints.failed;
}

walsift_status walsift_memory_save(row_memory *r, walsift_lsn position, walsift_lsn acknowledged, buffer *out,
                                   walsift_error *error)
{
    journal_mark mark = { 0 };
    if (r) {
        TRY(walsift_memory_settle(r, error));
        mark = r->in_transaction ? r->transaction_start : r->journal.end;
        if ((r->checkpoints.size == 0 && !note_checkpoint(r, (checkpoint_mark){ 0, r->restored }, 0)) ||
            !note_checkpoint(r, (checkpoint_mark){ position, mark }, acknowledged))
            return FAIL_NOMEM(error);
        TRY(walsift_journal_flush(&r->journal, ((const checkpoint_mark *)(void *)r->checkpoints.data)->mark,
                                  error));
    }
    buffer_add_u64(out, mark.block);
    buffer_add_u32(out, mark.offset);
    buffer_add_u32(out, mark.checksum);
    return WALSIFT_OK;
}

void walsift_memory_restore(row_memory *r, cursor *body)
{
    journal_mark mark = { .block = cursor_u64(body) };
    mark.offset = cursor_u32(body);
    mark.checksum = cursor_u32(body);
    if (r)
        r->restored = mark;
}
