#include "pq/catch_up/range_reader.h"

#include "pq/connection/frames.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    COPY_HEADER_BYTES = 19,
    COPY_TRAILER_BYTES = 2,
    /* A count of fields, and the length and bytes of the LSN, come before the length and bytes of the
     * message. */
    ROW_LSN_OFFSET = 6,
    ROW_MESSAGE_OFFSET = 18,
    BEGIN_PAYLOAD_BYTES = PAYLOAD_TAG_OFFSET + 21,
    FIRST_WITH_SETTING_GRANTS = 15
};

#define POSITIONS_SQL                                                                                        \
    "SELECT confirmed_flush_lsn, restart_lsn FROM pg_replication_slots WHERE slot_name = '%s'"

/* A lower limit stays, and so does any that the user may not set. */
#define LIMIT_FILES_SQL                                                                                      \
    "SELECT set_config(name, least(nullif(setting::int, -1), %" PRIu64                                       \
    "::bigint * 1024, 2147483647)::text, false)"                                                             \
    " FROM pg_settings WHERE name = 'temp_file_limit' AND %s;"

/* From 18 on the server only warns when it leaves out a publication. The walsender deals with any warning. */
static void note_warning(void *context, const PGresult *notice)
{
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    range_reader *r = context;
    r->has_warning |= r->state >= READER_DECODING && severity && strcmp(severity, "WARNING") == 0;
}

walsift_status walsift_reader_open(range_reader *r, const client_context *context, walsift_error *error)
{
    TRY(walsift_session_open_beside(&r->session, context->replication, true, error));
    PQsetNoticeReceiver(r->session.connection, note_warning, r);
    r->state = READER_CONNECTING;
    return WALSIFT_OK;
}

void walsift_reader_close(range_reader *r)
{
    if (r->state >= READER_FREE && r->session.state == SESSION_IDLE)
        walsift_slot_abandon(&r->session, r->slot);
    else if (r->state >= READER_FREE && r->session.state == SESSION_BUSY)
        walsift_session_cancel(&r->session);
    walsift_session_close(&r->session);
    *r = (range_reader){ 0 };
}

/* The last range may have ended inside a record, which leaves the slot a little past the start. */
static walsift_status advance_slot(range_reader *r, walsift_error *error)
{
    char to[WALSIFT_LSN_TEXT_SIZE];
    r->state = READER_ADVANCING;
    r->advances++;
    return walsift_session_send_format(
        &r->session, error, "SELECT pg_replication_slot_advance('%s', '%s');" POSITIONS_SQL, r->slot,
        walsift_lsn_format(r->start > r->confirmed ? r->start : r->confirmed, to), r->slot);
}

static uint64_t reread_bytes(const range_reader *r)
{
    return r->start > r->restart ? r->start - r->restart : 0;
}

static walsift_status decode(range_reader *r, const client_context *context, walsift_error *error)
{
    if (reread_bytes(r) / MOST_REREAD_RANGES > context->options.catch_up_range_bytes)
        return FAIL(error, WALSIFT_ERR_LIMIT,
                    "the server would read %" PRIu64
                    " MB again for each range, as it does past a long transaction",
                    megabytes(reread_bytes(r)));
    char end[WALSIFT_LSN_TEXT_SIZE];
    r->state = READER_DECODING;
    return walsift_session_send_format(
        &r->session, error,
        "COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes('%s', '%s', NULL, 'proto_version', "
        "'1', %s%s))"
        " TO STDOUT (FORMAT binary);" POSITIONS_SQL,
        r->slot, walsift_lsn_format(r->end, end), context->function_options,
        context->options.flags & WALSIFT_CLIENT_BINARY ? ", 'binary', 'true'" : "", r->slot);
}

walsift_status walsift_reader_assign(range_reader *r, const client_context *context, walsift_lsn start,
                                     walsift_lsn end, walsift_error *error)
{
    r->start = start;
    r->end = end;
    r->bytes = r->advances = 0;
    return r->confirmed < start || reread_bytes(r) > catch_up_least_range(context)
               ? advance_slot(r, error)
               : decode(r, context, error);
}

static walsift_status take_positions(range_reader *r, size_t results, walsift_error *error)
{
    TRY(walsift_session_expect(&r->session, results, error));
    r->confirmed = row_lsn(session_row(&r->session, results - 1), "confirmed_flush_lsn");
    r->restart = row_lsn(session_row(&r->session, results - 1), "restart_lsn");
    return WALSIFT_OK;
}

/*
 * Decoding starts at the slot's restart point. One move takes that only to the first possible point past the
 * old position, and a second one to the last.
 */
static walsift_status take_advance(range_reader *r, const client_context *context, walsift_error *error)
{
    walsift_lsn confirmed = r->confirmed, restart = r->restart;
    TRY(take_positions(r, 2, error));
    if (r->advances == 1 && r->confirmed > confirmed && r->restart > restart &&
        reread_bytes(r) > catch_up_least_range(context))
        return advance_slot(r, error);
    return decode(r, context, error);
}

static walsift_status take_answer(range_reader *r, const client_context *context, walsift_error *error)
{
    switch (r->state) {
    case READER_CONNECTING:
        snprintf(r->slot, sizeof r->slot, "walsift_catch_up_%" PRIu32, r->session.backend);
        r->state = READER_COPYING_SLOT;
        return walsift_session_send_format(
            &r->session, error,
            LIMIT_FILES_SQL "SELECT pg_copy_logical_replication_slot('%s', '%s', true);" POSITIONS_SQL,
            megabytes(context->options.catch_up_range_bytes) * MOST_RESULT_RANGES,
            session_major_version(&r->session) >= FIRST_WITH_SETTING_GRANTS
                ? "has_parameter_privilege(name, 'SET')"
                : "current_setting('is_superuser')::bool",
            context->options.slot, r->slot, r->slot);
    case READER_COPYING_SLOT:
        r->state = READER_FREE;
        return take_positions(r, 3, error);
    case READER_ADVANCING:
        return take_advance(r, context, error);
    default:
        r->state = READER_SENDING;
        return r->session.state == SESSION_COPYING
                   ? WALSIFT_OK
                   : FAIL(error, WALSIFT_ERR_PROTOCOL, "the server did not send a range");
    }
}

walsift_status walsift_reader_step(range_reader *r, const client_context *context, walsift_error *error)
{
    while (r->state != READER_FREE && r->state < READER_SENDING) {
        TRY(walsift_session_step(&r->session, error));
        TRY(take_answer(r, context, error));
    }
    return WALSIFT_OK;
}

/* The walsender gives a definition no LSN, nor a Begin that an Origin follows. */
static void add_message(buffer *frames, walsift_lsn lsn, walsift_time now, const char *message, size_t size)
{
    if (*message == 'O' && frames->size >= BEGIN_PAYLOAD_BYTES)
        memset(frames->data + frames->size - BEGIN_PAYLOAD_BYTES + 1, 0, 2 * sizeof lsn);
    char *payload = frames_add(frames, PAYLOAD_TAG_OFFSET + size);
    if (!payload)
        return;
    lsn = *message == 'R' || *message == 'Y' ? 0 : lsn;
    *payload = 'w';
    store_u64(payload + 1, lsn);
    store_u64(payload + 9, lsn);
    store_u64(payload + 17, (uint64_t)now);
    memcpy(payload + PAYLOAD_TAG_OFFSET, message, size);
}

/* `*tag` becomes that of the row's message, if it has one. */
static walsift_status take_row(range_reader *r, walsift_time now, buffer *frames, char *tag,
                               walsift_error *error)
{
    char *row;
    size_t size;
    TRY(walsift_session_next_row(&r->session, &row, &size, error));
    size_t at = r->bytes == 0 ? COPY_HEADER_BYTES : 0;
    bool has_message = row && size > at + ROW_MESSAGE_OFFSET;
    if (has_message && !r->has_warning) {
        *tag = row[at + ROW_MESSAGE_OFFSET];
        add_message(frames, load_u64(row + at + ROW_LSN_OFFSET), now, row + at + ROW_MESSAGE_OFFSET,
                    size - at - ROW_MESSAGE_OFFSET);
        r->bytes += size;
    }
    r->state = row ? READER_SENDING : READER_FINISHING;
    PQfreemem(row);
    if (r->has_warning)
        return FAIL(error, WALSIFT_ERR_SERVER, "the server gave a warning while it decoded");
    if (row && !has_message && size != at + COPY_TRAILER_BYTES)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "a row of a range has %zu bytes", size);
    return frames->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_reader_take(range_reader *r, walsift_time now, buffer *frames, walsift_error *error)
{
    for (char tag = 0; r->state == READER_SENDING && (frames->size < ENOUGH_FRAME_BYTES || tag == 'B');)
        TRY(take_row(r, now, frames, &tag, error));
    if (r->state == READER_SENDING)
        return WALSIFT_OK;
    TRY(walsift_session_step(&r->session, error));
    TRY(take_positions(r, 1, error));
    r->state = READER_FREE;
    return WALSIFT_END;
}
