/*
 * Usage: assembler ROWS TRANSACTIONS SUBTRANSACTIONS
 * Passes large streamed transactions through a whole stream with the default budget, and prints the bytes
 * that went in and that were spilled. The input is made on the fly. It spills to $TMPDIR or /var/tmp.
 */
#include "support.h"

#include <walsift/walsift.h>

enum {
    VALUE_BYTES = 153,
    /* About what a server sends at a time with logical_decoding_work_mem at its least. */
    BLOCK_ROWS = 250,
    FIRST_XID = 1000
};

typedef struct {
    uint32_t rows;
    uint32_t transactions;    /* All open at once. */
    uint32_t subtransactions; /* Of the one transaction. Every tenth is rolled back. */
} bench_case;

typedef struct {
    walsift_encoder *encoder;
    walsift_stream *stream;
    const walsift_relation *table;
    uint64_t bytes;
    uint64_t rows_delivered;
} bench;

static walsift_error error;

static void send_copies(bench *b, walsift_event event, uint32_t count)
{
    const walsift_event *made;
    walsift_bytes frame;
    event.struct_size = sizeof event;
    bench_check(walsift_event_copy(&event, NULL, &made, &error), &error);
    bench_check(walsift_encoder_write(b->encoder, made, &frame, &error), &error);
    walsift_event_free(made);
    for (; count > 0; count--) {
        bench_check(walsift_stream_feed(b->stream, frame.data, frame.size, &error), &error);
        b->bytes += frame.size;
        walsift_status status;
        while ((status = walsift_stream_next(b->stream, &made, &error)) == WALSIFT_OK)
            b->rows_delivered += made->kind == WALSIFT_EVENT_INSERT;
        bench_check(status, &error);
    }
}

static void send_block(bench *b, uint32_t xid, uint32_t subxid, bool first, uint32_t rows)
{
    static const char text[VALUE_BYTES];
    static const walsift_value value = { text, sizeof text, WALSIFT_VALUE_TEXT };
    walsift_event change = {
        .flags = WALSIFT_FLAG_STREAMED, .subxid = subxid, .relation = b->table, .new_values = &value
    };
    send_copies(b,
                (walsift_event){ .kind = WALSIFT_EVENT_STREAM_START,
                                 .xid = xid,
                                 .flags = first ? WALSIFT_FLAG_FIRST_BLOCK : 0 },
                1);
    change.kind = WALSIFT_EVENT_RELATION;
    send_copies(b, change, first);
    change.kind = WALSIFT_EVENT_INSERT;
    send_copies(b, change, rows);
    send_copies(b, (walsift_event){ .kind = WALSIFT_EVENT_STREAM_STOP }, 1);
}

/* Gives the number of rows that commit. */
static uint64_t send_case(bench *b, const bench_case *c)
{
    uint32_t blocks = c->subtransactions ? c->subtransactions : c->rows / BLOCK_ROWS;
    uint64_t committed = 0;
    for (uint32_t i = 0; i < blocks; i++) {
        uint32_t xid = FIRST_XID + i % c->transactions;
        uint32_t subxid = c->subtransactions ? xid + 1 + i : xid;
        send_block(b, xid, subxid, i < c->transactions, c->rows / blocks);
        if (c->subtransactions && i % 10 == 9)
            send_copies(
                b, (walsift_event){ .kind = WALSIFT_EVENT_STREAM_ABORT, .xid = xid, .subxid = subxid }, 1);
        else
            committed += c->rows / blocks;
    }
    for (uint32_t xid = FIRST_XID; xid < FIRST_XID + c->transactions; xid++)
        send_copies(
            b,
            (walsift_event){
                .kind = WALSIFT_EVENT_STREAM_COMMIT, .xid = xid, .commit_lsn = xid, .end_lsn = xid + 1 },
            1);
    return committed;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        bench_fail("usage: assembler ROWS TRANSACTIONS SUBTRANSACTIONS");
    bench_case c = { (uint32_t)bench_number(argv[1]), (uint32_t)bench_number(argv[2]),
                     (uint32_t)bench_number(argv[3]) };
    if (c.transactions == 0)
        bench_fail("there must be a transaction");
    const walsift_column *column =
        &(walsift_column){ sizeof *column, .name = "v", .type_oid = 25, .typmod = -1 };
    walsift_relation_options table = {
        .struct_size = sizeof table, .oid = 16384, .name = "t", .column_count = 1, .columns = &column
    };
    bench b = { 0 };
    bench_check(walsift_relation_new(&table, &b.table, &error), &error);
    bench_check(walsift_encoder_new(NULL, &b.encoder, &error), &error);
    bench_check(walsift_stream_new(NULL, &b.stream, &error), &error);
    uint64_t committed = send_case(&b, &c);
    uint64_t spilled = walsift_stream_get_counters(b.stream)->spilled_bytes;
    walsift_stream_free(b.stream);
    walsift_encoder_free(b.encoder);
    walsift_relation_release(b.table);

    if (b.rows_delivered != committed)
        bench_fail("the rows delivered are not those committed");
    bench_report((double)b.bytes, "input");
    bench_report((double)spilled, "spilled");
    return EXIT_SUCCESS;
}
