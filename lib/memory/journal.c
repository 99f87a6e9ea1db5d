#include "memory/journal.h"

#include "base/crc32c.h"
#include "base/error.h"
#include "base/options.h"

enum {
    OWN_SPACE = 0,
    VERSION = 1,
    HEAD_BYTES = 22,
    /* A B-tree copies a larger entry out of its overflow pages each time that a search passes it. */
    BLOCK_BYTES = 160
};

static const walsift_bytes head_key = { "H", 1 };

walsift_status walsift_journal_init(journal *j, const walsift_row_store *store,
                                    const walsift_allocator *allocator, walsift_error *error)
{
    *j = (journal){ .records.allocator = allocator,
                    .block.allocator = allocator,
                    .offsets.allocator = allocator };
    TRY(walsift_options_load(&j->store, sizeof j->store, store, error));
    TRY(walsift_options_check_flags(j->store.reserved, 0, error));
    if (!j->store.get || !j->store.put || !j->store.next || !j->store.clear || !j->store.flush)
        return FAIL(error, WALSIFT_ERR_USAGE, "a row store needs all of its functions");
    return WALSIFT_OK;
}

void walsift_journal_free(journal *j)
{
    walsift_buffer_free(&j->records);
    walsift_buffer_free(&j->block);
    walsift_buffer_free(&j->offsets);
}

static walsift_status write_head(journal *j, bool unflushed, walsift_error *error)
{
    char head[HEAD_BYTES] = { VERSION, (char)unflushed };
    store_u64(head + 2, j->first_block);
    store_u64(head + 10, j->end.block);
    store_u32(head + 18, j->end.checksum);
    return j->store.put(j->store.context, OWN_SPACE, head_key, (walsift_bytes){ head, sizeof head }, error);
}

/* A store that cannot roll back shows by this that it is ahead of its log. */
static walsift_status begin_writing(journal *j, walsift_error *error)
{
    if (!j->unflushed)
        TRY(write_head(j, true, error));
    j->unflushed = true;
    return WALSIFT_OK;
}

static walsift_status write_block(journal *j, uint64_t number, walsift_bytes value, walsift_error *error)
{
    char key[sizeof number];
    store_u64(key, number);
    return j->store.put(j->store.context, OWN_SPACE, (walsift_bytes){ key, sizeof key }, value, error);
}

static walsift_status read_block(journal *j, uint64_t number, cursor *out, walsift_error *error)
{
    char key[sizeof number];
    store_u64(key, number);
    walsift_bytes value;
    TRY(journal_get(j, OWN_SPACE, (walsift_bytes){ key, sizeof key }, &value, error));
    *out = cursor_over(value.data, value.size);
    return WALSIFT_OK;
}

static walsift_status close_block(journal *j, walsift_error *error)
{
    buffer_clear(&j->block);
    buffer_add_u32(&j->block, j->checksum_before_block);
    buffer_add(&j->block, j->records.data, j->records.size);
    TRY(j->block.failed ? FAIL_NOMEM(error) : write_block(j, j->end.block, buffer_bytes(&j->block), error));
    buffer_clear(&j->records);
    j->end = (journal_mark){ j->end.block + 1, 0, j->end.checksum };
    j->checksum_before_block = j->end.checksum;
    return WALSIFT_OK;
}

walsift_status walsift_journal_put(journal *j, uint64_t space, walsift_bytes key, walsift_bytes old,
                                   walsift_bytes value, walsift_error *error)
{
    TRY(begin_writing(j, error));
    if (j->records.size >= BLOCK_BYTES)
        TRY(close_block(j, error));
    buffer *records = &j->records;
    buffer_add_u64(records, space);
    buffer_add_u32(records, (uint32_t)key.size);
    buffer_add(records, key.data, key.size);
    buffer_add_u32(records, (uint32_t)old.size);
    buffer_add(records, old.data, old.size);
    if (records->failed) {
        records->failed = false;
        records->size = j->end.offset;
        return FAIL_NOMEM(error);
    }
    j->end.checksum =
        walsift_crc32c(j->end.checksum, records->data + j->end.offset, records->size - j->end.offset);
    j->end.offset = (uint32_t)records->size;
    return j->store.put(j->store.context, space, key, value, error);
}

static walsift_bytes read_sized(cursor *c)
{
    walsift_bytes bytes = { .size = cursor_u32(c) };
    bytes.data = (const char *)cursor_take(c, bytes.size);
    return bytes;
}

static walsift_status damaged(walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_CORRUPT,
                "the row store's undo log is damaged; delete the store to copy its tables again");
}

/* Undoes the open block's records from `offset` on, the last first. */
static walsift_status undo_records(journal *j, uint32_t offset, walsift_error *error)
{
    walsift_bytes records = buffer_bytes(&j->records);
    cursor c = cursor_over(records.data, records.size);
    cursor_take(&c, offset);
    buffer_clear(&j->offsets);
    while (!c.failed && cursor_left(&c) > 0) {
        buffer_add_u32(&j->offsets, (uint32_t)(records.size - cursor_left(&c)));
        cursor_u64(&c);
        read_sized(&c);
        read_sized(&c);
    }
    if (c.failed || j->offsets.failed)
        return c.failed ? damaged(error) : FAIL_NOMEM(error);
    for (; j->offsets.size > 0; j->offsets.size -= sizeof(uint32_t)) {
        uint32_t at = load_u32(j->offsets.data + j->offsets.size - sizeof(uint32_t));
        c = cursor_over(records.data + at, records.size - at);
        uint64_t space = cursor_u64(&c);
        walsift_bytes key = read_sized(&c);
        TRY(j->store.put(j->store.context, space, key, read_sized(&c), error));
    }
    j->records.size = j->end.offset = offset;
    return WALSIFT_OK;
}

static walsift_status reopen_last_block(journal *j, walsift_error *error)
{
    cursor c;
    TRY(read_block(j, j->end.block - 1, &c, error));
    uint32_t checksum = cursor_u32(&c);
    if (c.failed)
        return damaged(error);
    buffer_clear(&j->records);
    buffer_add(&j->records, c.at, cursor_left(&c));
    walsift_status status = j->records.failed
                                ? FAIL_NOMEM(error)
                                : write_block(j, j->end.block - 1, (walsift_bytes){ "", 0 }, error);
    if (status != WALSIFT_OK) {
        buffer_clear(&j->records);
        return status;
    }
    j->end.block--;
    j->end.offset = (uint32_t)j->records.size;
    j->checksum_before_block = checksum;
    return WALSIFT_OK;
}

walsift_status walsift_journal_undo(journal *j, journal_mark mark, walsift_error *error)
{
    if (j->end.block == mark.block && j->end.offset == mark.offset)
        return WALSIFT_OK;
    TRY(begin_writing(j, error));
    while (j->end.block > mark.block) {
        TRY(undo_records(j, 0, error));
        TRY(reopen_last_block(j, error));
    }
    TRY(undo_records(j, mark.offset, error));
    j->end = mark;
    return WALSIFT_OK;
}

static walsift_status leads_to(journal *j, journal_mark mark, bool *out, walsift_error *error)
{
    *out = mark.block == j->end.block && mark.offset == 0 && mark.checksum == j->end.checksum;
    if (mark.block < j->first_block || mark.block >= j->end.block)
        return WALSIFT_OK;
    cursor c;
    TRY(read_block(j, mark.block, &c, error));
    uint32_t before = cursor_u32(&c);
    const uint8_t *records = cursor_take(&c, mark.offset);
    *out = !c.failed && walsift_crc32c(before, records, mark.offset) == mark.checksum;
    return WALSIFT_OK;
}

walsift_status walsift_journal_open(journal *j, journal_mark mark, walsift_error *error)
{
    walsift_bytes head;
    TRY(journal_get(j, OWN_SPACE, head_key, &head, error));
    if (head.size > 0 && *head.data != VERSION)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "the row store has version %d, and this build reads version %d", *head.data, VERSION);
    bool whole = head.size == HEAD_BYTES && !head.data[1];
    if (whole) {
        j->first_block = load_u64(head.data + 2);
        j->end = (journal_mark){ load_u64(head.data + 10), 0, load_u32(head.data + 18) };
        j->checksum_before_block = j->end.checksum;
        TRY(leads_to(j, mark, &whole, error));
    }
    if (whole)
        return walsift_journal_undo(j, mark, error);
    if (head.size > 0)
        TRY(j->store.clear(j->store.context, error));
    /* No mark from before may pass for one of this log. */
    j->first_block = mark.block + 1;
    j->end = (journal_mark){ .block = j->first_block };
    j->checksum_before_block = 0;
    return head.size > 0 ? begin_writing(j, error) : WALSIFT_OK;
}

walsift_status walsift_journal_flush(journal *j, journal_mark oldest, walsift_error *error)
{
    if (!j->unflushed)
        return WALSIFT_OK;
    if (j->records.size > 0)
        TRY(close_block(j, error));
    for (; j->first_block < oldest.block; j->first_block++)
        TRY(write_block(j, j->first_block, (walsift_bytes){ "", 0 }, error));
    TRY(write_head(j, false, error));
    TRY(j->store.flush(j->store.context, error));
    j->unflushed = false;
    return WALSIFT_OK;
}
