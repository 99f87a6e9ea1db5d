#include "pgoutput/decoder.h"

#include "base/catalog.h"
#include "base/error.h"
#include "pgoutput/event.h"
#include "pgoutput/wire.h"

#include <inttypes.h>

enum {
    INSIDE = IN_TRANSACTION | IN_PREPARED | IN_BLOCK,
    ANYWHERE = INSIDE | BETWEEN_TRANSACTIONS,
    SMALLEST_COLUMN_BYTES = 10,
    /* The server's names have 63 bytes unless it is built otherwise, and at most four times that in UTF-8. */
    LONGEST_NAME_BYTES = 1024
};

void walsift_decoder_init(decoder *d, const walsift_allocator *allocator, const walsift_catalog *catalog)
{
    *d = (decoder){
        .row = event_beside(NULL, WALSIFT_EVENT_INSERT),
        .begin = event_beside(NULL, WALSIFT_EVENT_BEGIN),
        .commit = event_beside(NULL, WALSIFT_EVENT_COMMIT),
        .place = BETWEEN_TRANSACTIONS,
        .allocator = allocator,
        .catalog = catalog,
    };
    walsift_definitions_init(&d->definitions, allocator);
}

void walsift_decoder_free(decoder *d)
{
    walsift_definitions_free(&d->definitions);
    walsift_dealloc(d->allocator, d->values);
    walsift_dealloc(d->allocator, d->truncated);
}

void walsift_decoder_reset(decoder *d)
{
    walsift_definitions_drop_streams(&d->definitions);
    d->place = BETWEEN_TRANSACTIONS;
}

walsift_status walsift_decoder_check_end(const decoder *d, walsift_error *error)
{
    if (d->place == BETWEEN_TRANSACTIONS)
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_TRUNCATED, "it ends in the middle of transaction %" PRIu32, d->row.xid);
}

/* Every reader calls this before it changes any state. */
static walsift_status check_whole(const cursor *c, walsift_error *error)
{
    if (c->failed)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "it is cut off");
    if (cursor_left(c) > 0)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "%zu bytes follow its end", cursor_left(c));
    return WALSIFT_OK;
}

static walsift_status read_flags(cursor *c, unsigned known, uint8_t *flags, walsift_error *error)
{
    *flags = cursor_u8(c);
    if ((*flags & ~known) == 0)
        return WALSIFT_OK;
    c->at--;
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "it has the unknown flags 0x%02X", *flags);
}

static const char *read_schema(cursor *c)
{
    const char *schema = cursor_string(c);
    return *schema ? schema : "pg_catalog";
}

/* Four bytes of a later message can stand for these names, so long ones would multiply the memory needed. */
static walsift_status check_names(const char *schema, const char *name, walsift_error *error)
{
    if (strlen(schema) <= LONGEST_NAME_BYTES && strlen(name) <= LONGEST_NAME_BYTES)
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_LIMIT, "the name of a schema, a table or a type has more than %d bytes",
                LONGEST_NAME_BYTES);
}

static walsift_status read_table(decoder *d, cursor *c, const walsift_relation **out, walsift_error *error)
{
    uint32_t oid = cursor_u32(c);
    if (c->failed)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "it is cut off");
    const definition *known = walsift_definitions_find(&d->definitions, oid);
    if (!known) {
        c->at -= sizeof oid;
        return FAIL(
            error, WALSIFT_ERR_PROTOCOL,
            "no Relation message has described table %" PRIu32 "; does the input start in mid-stream?", oid);
    }
    *out = known->relation;
    return WALSIFT_OK;
}

/* The place of a change among those of its transaction. In a block only the assembler can know it. */
static uint64_t count_change(decoder *d)
{
    return d->place == IN_BLOCK ? 0 : ++d->row.sequence;
}

static walsift_status read_row(decoder *d, uint32_t kind, cursor *c, walsift_error *error)
{
    const walsift_relation *relation;
    uint32_t subxid = d->place == IN_BLOCK ? cursor_u32(c) : 0;
    TRY(read_table(d, c, &relation, error));
    if (!decode_row(&d->row, kind, relation, relation->column_count, d->values, c->at, c->end))
        return walsift_row_explain(kind, relation, c, error);
    d->row.subxid = subxid;
    d->row.flags |= d->place == IN_BLOCK ? WALSIFT_FLAG_STREAMED : 0;
    count_change(d);
    return WALSIFT_OK;
}

static walsift_status read_truncate(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    uint32_t count = cursor_u32(c);
    uint8_t options;
    TRY(read_flags(c, TRUNCATE_CASCADE | TRUNCATE_RESTART_IDENTITY, &options, error));
    if (count > cursor_left(c) / sizeof(uint32_t))
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "it claims %" PRIu32 " tables, but %zu bytes are left",
                    count, cursor_left(c));
    const walsift_relation **relations = walsift_grow(d->allocator, d->truncated, &d->truncated_capacity,
                                                      count, sizeof(const walsift_relation *));
    if (!relations)
        return FAIL_NOMEM(error);
    d->truncated = relations;
    for (uint32_t i = 0; i < count; i++)
        TRY(read_table(d, c, &relations[i], error));
    TRY(check_whole(c, error));
    event->flags |= (options & TRUNCATE_CASCADE ? WALSIFT_FLAG_CASCADE : 0U) |
                    (options & TRUNCATE_RESTART_IDENTITY ? WALSIFT_FLAG_RESTART_IDENTITY : 0U);
    event->relations = relations;
    event->relation_count = count;
    event->sequence = count_change(d);
    return WALSIFT_OK;
}

static walsift_status read_message(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    uint8_t transactional;
    TRY(read_flags(c, 1, &transactional, error));
    event->end_lsn = cursor_u64(c);
    event->name = cursor_string(c);
    event->content.size = cursor_u32(c);
    event->content.data = (const char *)cursor_take(c, event->content.size);
    TRY(check_whole(c, error));
    if (transactional == (d->place == BETWEEN_TRANSACTIONS))
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "%s",
                    transactional ? "it is outside its transaction; does the input start in mid-stream?"
                                  : "it is not transactional, but inside a transaction");
    if (transactional) {
        event->flags |= WALSIFT_FLAG_TRANSACTIONAL;
        event->sequence = count_change(d);
    } else {
        event->position = event->end_lsn;
    }
    return WALSIFT_OK;
}

static walsift_status read_columns(decoder *d, cursor *c, walsift_column *columns,
                                   const walsift_column **listed, uint32_t count, walsift_error *error)
{
    for (uint32_t i = 0; i < count; i++) {
        uint8_t flags;
        TRY(read_flags(c, WALSIFT_COLUMN_IDENTITY, &flags, error));
        listed[i] = &columns[i];
        columns[i] = (walsift_column){ .struct_size = sizeof *columns, .flags = flags };
        columns[i].name = cursor_string(c);
        columns[i].type_oid = cursor_u32(c);
        columns[i].typmod = (int32_t)cursor_u32(c);
        const type_name *type = oid_map_get(&d->definitions.types, columns[i].type_oid);
        if (type) {
            columns[i].type_schema = type->schema;
            columns[i].type_name = type->name;
        }
    }
    return check_whole(c, error);
}

static walsift_status read_relation_head(cursor *c, walsift_relation_options *table, walsift_error *error)
{
    table->oid = cursor_u32(c);
    table->schema = read_schema(c);
    table->name = cursor_string(c);
    table->identity = cursor_u8(c);
    table->column_count = cursor_u16(c);
    if (c->failed)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "it is cut off");
    if (table->identity == 0 || !strchr("dinf", (int)table->identity))
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "0x%02" PRIX32 " is not a replica identity",
                    table->identity);
    if (table->column_count > cursor_left(c) / SMALLEST_COLUMN_BYTES)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "it claims %" PRIu32 " columns, but %zu bytes are left",
                    table->column_count, cursor_left(c));
    return check_names(table->schema, table->name, error);
}

static walsift_status read_relation(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    walsift_relation_options table = { .struct_size = sizeof table,
                                       .allocator = d->allocator,
                                       .catalog = d->catalog };
    TRY(read_relation_head(c, &table, error));
    walsift_value *values = walsift_grow(d->allocator, d->values, &d->value_capacity,
                                         (size_t)table.column_count * 2, sizeof *values);
    if (!values)
        return FAIL_NOMEM(error);
    d->values = values;
    walsift_column *columns =
        walsift_alloc_zeroed(d->allocator, table.column_count, sizeof *columns + sizeof(walsift_column *));
    if (!columns)
        return FAIL_NOMEM(error);
    const walsift_column **listed = (void *)(columns + table.column_count);
    table.columns = listed;
    walsift_status status = read_columns(d, c, columns, listed, table.column_count, error);
    if (status == WALSIFT_OK)
        status = walsift_relation_new(&table, &event->relation, error);
    walsift_dealloc(d->allocator, columns);
    TRY(status);
    if (!walsift_definitions_add(&d->definitions, &event->relation, &event->previous_relation))
        return FAIL_NOMEM(error);
    event->changes = walsift_relation_changes(event->previous_relation, event->relation);
    return WALSIFT_OK;
}

void walsift_decoder_await_key(decoder *d, const walsift_relation *relation)
{
    uint32_t xid = relation_key_known_from(relation);
    if (xid && (!d->keys_known_from || xid_may_be_earlier(xid, d->keys_known_from)))
        d->keys_known_from = xid;
}

/* Without the memory the definition stays, and the next transaction tries again. */
static void renew_key(decoder *d, const walsift_relation *old, uint32_t xid)
{
    walsift_relation_options options = { sizeof options,    old->oid,     d->allocator,
                                         old->schema,       old->name,    old->identity,
                                         old->column_count, old->columns, d->catalog };
    walsift_event event = { .xid = xid };
    if (walsift_relation_new(&options, &event.relation, NULL) != WALSIFT_OK)
        return;
    walsift_relation_settle_facts(&event, d->catalog);
    walsift_definitions_replace(&d->definitions, event.relation);
    walsift_relation_release(event.relation);
}

void walsift_decoder_renew_keys(decoder *d, uint32_t xid)
{
    if (!xid_may_be_earlier(d->keys_known_from, xid))
        return;
    d->keys_known_from = 0;
    const definition *known;
    MAP_FOREACH(known, &d->definitions.committed.entries) {
        uint32_t from = relation_key_known_from(known->relation);
        if (from && xid_may_be_earlier(from, xid))
            renew_key(d, known->relation, xid);
        walsift_decoder_await_key(d, known->relation);
    }
}

static walsift_status read_type(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    event->type_oid = cursor_u32(c);
    event->schema = read_schema(c);
    event->name = cursor_string(c);
    TRY(check_whole(c, error));
    TRY(check_names(event->schema, event->name, error));
    if (!walsift_definitions_add_type(&d->definitions, event->type_oid, event->schema, event->name))
        return FAIL_NOMEM(error);
    return WALSIFT_OK;
}

static walsift_status read_origin(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    (void)d;
    event->origin_lsn = cursor_u64(c);
    event->name = cursor_string(c);
    return check_whole(c, error);
}

static walsift_status unknown_stream(uint32_t xid, walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_PROTOCOL,
                "the first block of transaction %" PRIu32 " is missing; does the input start in mid-stream?",
                xid);
}

static walsift_status read_stream_start(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    uint8_t first;
    event->xid = cursor_u32(c);
    TRY(read_flags(c, 1, &first, error));
    TRY(check_whole(c, error));
    if (!first && !walsift_definitions_has_stream(&d->definitions, event->xid))
        return unknown_stream(event->xid, error);
    if (!walsift_definitions_enter_block(&d->definitions, event->xid, first))
        return FAIL_NOMEM(error);
    event->flags = first ? WALSIFT_FLAG_FIRST_BLOCK : 0;
    decoder_open(d, IN_BLOCK, event);
    return WALSIFT_OK;
}

static walsift_status read_stream_stop(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    TRY(check_whole(c, error));
    event->flags = 0;
    d->definitions.block = NULL;
    d->place = BETWEEN_TRANSACTIONS;
    return WALSIFT_OK;
}

static walsift_status read_stream_abort(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    event->xid = cursor_u32(c);
    event->subxid = cursor_u32(c);
    if (cursor_left(c) > 0) {
        event->flags = WALSIFT_FLAG_ABORT_DETAILS;
        event->end_lsn = cursor_u64(c);
        event->commit_time = (walsift_time)cursor_u64(c);
    }
    TRY(check_whole(c, error));
    walsift_definitions_abort_stream(&d->definitions, event->xid, event->xid == event->subxid);
    return WALSIFT_OK;
}

static void read_commit_fields(cursor *c, walsift_event *event)
{
    event->commit_lsn = cursor_u64(c);
    event->end_lsn = cursor_u64(c);
    event->commit_time = (walsift_time)cursor_u64(c);
}

static walsift_status read_xid_and_gid(cursor *c, walsift_event *event, walsift_error *error)
{
    event->xid = cursor_u32(c);
    event->name = cursor_string(c);
    return check_whole(c, error);
}

static walsift_status finish_stream(decoder *d, walsift_event *event, walsift_error *error)
{
    if (!walsift_definitions_has_stream(&d->definitions, event->xid))
        return unknown_stream(event->xid, error);
    event->position = event->end_lsn;
    return walsift_definitions_commit_stream(&d->definitions, event->xid) ? WALSIFT_OK : FAIL_NOMEM(error);
}

static walsift_status read_stream_commit(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    uint8_t unused;
    event->xid = cursor_u32(c);
    TRY(read_flags(c, 0, &unused, error));
    read_commit_fields(c, event);
    TRY(check_whole(c, error));
    return finish_stream(d, event, error);
}

static walsift_status read_begin_prepare(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    read_commit_fields(c, event);
    TRY(read_xid_and_gid(c, event, error));
    decoder_open(d, IN_PREPARED, event);
    return WALSIFT_OK;
}

/* Prepare, Stream Prepare and Commit Prepared share a layout. */
static walsift_status read_prepared(decoder *d, cursor *c, walsift_event *event, walsift_error *error)
{
    uint8_t unused;
    TRY(read_flags(c, 0, &unused, error));
    read_commit_fields(c, event);
    TRY(read_xid_and_gid(c, event, error));
    if (event->kind == WALSIFT_EVENT_STREAM_PREPARE)
        return finish_stream(d, event, error);
    event->position = event->end_lsn;
    d->place = BETWEEN_TRANSACTIONS;
    return WALSIFT_OK;
}

static walsift_status read_rollback_prepared(decoder *d, cursor *c, walsift_event *event,
                                             walsift_error *error)
{
    (void)d;
    uint8_t unused;
    TRY(read_flags(c, 0, &unused, error));
    event->prepare_end_lsn = cursor_u64(c);
    event->position = event->end_lsn = cursor_u64(c);
    event->prepare_time = (walsift_time)cursor_u64(c);
    event->commit_time = (walsift_time)cursor_u64(c);
    return read_xid_and_gid(c, event, error);
}

/* Where each kind may stand, and its reader unless it has an event of its own. */
static const struct {
    unsigned places;
    walsift_status (*read)(decoder *d, cursor *c, walsift_event *event, walsift_error *error);
} grammar[] = {
    [WALSIFT_EVENT_BEGIN] = { BETWEEN_TRANSACTIONS, NULL },
    [WALSIFT_EVENT_COMMIT] = { IN_TRANSACTION, NULL },
    [WALSIFT_EVENT_INSERT] = { INSIDE, NULL },
    [WALSIFT_EVENT_UPDATE] = { INSIDE, NULL },
    [WALSIFT_EVENT_DELETE] = { INSIDE, NULL },
    [WALSIFT_EVENT_TRUNCATE] = { INSIDE, read_truncate },
    [WALSIFT_EVENT_MESSAGE] = { ANYWHERE, read_message },
    [WALSIFT_EVENT_RELATION] = { ANYWHERE, read_relation },
    [WALSIFT_EVENT_TYPE] = { ANYWHERE, read_type },
    [WALSIFT_EVENT_ORIGIN] = { INSIDE, read_origin },
    [WALSIFT_EVENT_STREAM_START] = { BETWEEN_TRANSACTIONS, read_stream_start },
    [WALSIFT_EVENT_STREAM_STOP] = { IN_BLOCK, read_stream_stop },
    [WALSIFT_EVENT_STREAM_COMMIT] = { BETWEEN_TRANSACTIONS, read_stream_commit },
    [WALSIFT_EVENT_STREAM_ABORT] = { BETWEEN_TRANSACTIONS, read_stream_abort },
    [WALSIFT_EVENT_STREAM_PREPARE] = { BETWEEN_TRANSACTIONS, read_prepared },
    [WALSIFT_EVENT_BEGIN_PREPARE] = { BETWEEN_TRANSACTIONS, read_begin_prepare },
    [WALSIFT_EVENT_PREPARE] = { IN_PREPARED, read_prepared },
    [WALSIFT_EVENT_COMMIT_PREPARED] = { BETWEEN_TRANSACTIONS, read_prepared },
    [WALSIFT_EVENT_ROLLBACK_PREPARED] = { BETWEEN_TRANSACTIONS, read_rollback_prepared },
};

/* After a reconnect the server starts again with the transaction that was cut off, or with an earlier one. */
static bool restarts(const decoder *d, uint32_t kind, cursor c)
{
    bool begins = kind == WALSIFT_EVENT_BEGIN || kind == WALSIFT_EVENT_BEGIN_PREPARE;
    walsift_lsn commit_lsn = cursor_u64(&c);
    return begins && (d->place & (IN_TRANSACTION | IN_PREPARED)) && !c.failed &&
           commit_lsn <= d->row.commit_lsn;
}

static walsift_status misplaced(const decoder *d, walsift_error *error)
{
    if (d->place == BETWEEN_TRANSACTIONS)
        return FAIL(error, WALSIFT_ERR_PROTOCOL,
                    "it is outside a transaction; does the input start in mid-stream?");
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "it does not belong in the unfinished %s %" PRIu32,
                d->place == IN_BLOCK ? "stream block of transaction" : "transaction", d->row.xid);
}

static walsift_status read_body(decoder *d, uint32_t kind, cursor *c, walsift_event **out,
                                walsift_error *error)
{
    const uint8_t *message = c->at - 1;
    uint8_t unused;
    switch (kind) {
    case WALSIFT_EVENT_BEGIN:
        cursor_take(c, BEGIN_BYTES - 1);
        TRY(check_whole(c, error));
        *out = decode_begin(d, message);
        return WALSIFT_OK;
    case WALSIFT_EVENT_COMMIT:
        TRY(read_flags(c, 0, &unused, error));
        cursor_take(c, COMMIT_BYTES - 2);
        TRY(check_whole(c, error));
        *out = decode_commit(d, message);
        return WALSIFT_OK;
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        *out = &d->row;
        return read_row(d, kind, c, error);
    default:
        *out = &d->other;
        d->other = event_beside(d->place == BETWEEN_TRANSACTIONS ? NULL : &d->row, kind);
        if (d->place == IN_BLOCK) {
            d->other.flags = WALSIFT_FLAG_STREAMED;
            d->other.subxid = wire_has_xid_prefix(kind) ? cursor_u32(c) : 0;
        }
        return grammar[kind].read(d, c, &d->other, error);
    }
}

walsift_status walsift_decoder_read(decoder *d, cursor *c, walsift_event **out, walsift_error *error)
{
    const uint8_t *start = c->at;
    uint8_t tag = cursor_u8(c);
    uint32_t kind = walsift_wire_kind(tag);
    if (kind == 0) {
        c->at = start;
        return c->failed ? FAIL(error, WALSIFT_ERR_PROTOCOL, "a message is empty")
                         : FAIL(error, WALSIFT_ERR_PROTOCOL, "0x%02X is not a type of pgoutput message", tag);
    }

    walsift_status status;
    if (LIKELY(grammar[kind].places & d->place)) {
        status = read_body(d, kind, c, out, error);
    } else if (restarts(d, kind, *c)) {
        d->other = event_beside(&d->row, WALSIFT_EVENT_DISCARD);
        d->place = BETWEEN_TRANSACTIONS;
        *out = &d->other;
        status = WALSIFT_OK;
    } else {
        c->at = start;
        status = misplaced(d, error);
    }
    if (status == WALSIFT_ERR_PROTOCOL)
        walsift_error_prefix(error, "bad %s message: ", walsift_event_kind_name(kind));
    return status;
}
