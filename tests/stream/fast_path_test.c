/*
 * The stream's hot path against its stages. Fed byte by byte, no frame is ever read in place, so none takes
 * it.
 */
#include "stream/scripted_stream.h"

#include <inttypes.h>

static void add_row(blob *script, test_random *r)
{
    static const char *const numbers[] = { "0",        "7",         "49", "50", "51", "12345678",
                                           "99999999", "123456789", "-3", "-",  "~" };
    char table = RANDOM_PICK(r, ((const char[]){ 'a', 'a', 'a', 'b', 'c' }));
    size_t usual = random_one_in(r, 8) ? COUNT_OF(numbers) : 7;
    const char *id = numbers[random_below(r, 7)];
    const char *n = numbers[random_below(r, usual)];
    size_t kind = random_below(r, 12);
    if (kind < 7)
        blob_printf(script, " I%c(%s,%s)", table, id, *n == '~' ? "-" : n);
    else if (kind < 10)
        blob_printf(script, " U%c(%s,%s)", table, id, n);
    else if (kind == 10)
        blob_printf(script, " U%cK(%s,-)(%s,%s)", table, numbers[random_below(r, 7)], id, n);
    else
        blob_printf(script, " D%cK(%s,-)", table, id);
}

static blob random_capture(test_random *r)
{
    blob script = { 0 };
    blob_printf(&script, "B1 Ra(id*,n) Rb(id*,n) Rc(id*,n) C");
    for (unsigned xid = 2; xid < 14; xid++) {
        bool streamed = xid > 10 && random_one_in(r, 3);
        blob_printf(&script, streamed ? " S%u Ra(n,id*)" : " B%u", xid);
        if (!streamed && random_one_in(r, 6))
            blob_printf(&script, " Oeu");
        for (size_t rows = random_below(r, random_one_in(r, 5) ? 400 : 5); rows > 0; rows--) {
            if (random_one_in(r, 60))
                blob_printf(&script, " %s",
                            RANDOM_PICK(r, ((const char *[]){ "Ra(id*,n)", "Rb(n,id*)", "Rb(id*,n)", "Mx",
                                                              "Ta", "k1" })));
            add_row(&script, r);
        }
        blob_printf(&script, streamed ? " E c%u" : " C", xid);
    }
    blob capture = script_capture(script.data);
    blob_free(&script);
    return capture;
}

static walsift_status describe_events(walsift_stream *stream, blob *lines, walsift_error *error)
{
    const walsift_event *event;
    walsift_status status;
    while ((status = walsift_stream_next(stream, &event, error)) == WALSIFT_OK) {
        const walsift_stream_counters *counters = walsift_stream_get_counters(stream);
        script_describe(lines, event);
        blob_printf(lines,
                    " xid %" PRIu32 " #%" PRIu64 " lsn %" PRIu64 " %" PRIu64 " %" PRIu64 " rows %" PRIu64
                    "/%" PRIu64 " transactions %" PRIu64 "/%" PRIu64 " saved %" PRIu64 " at %" PRIu64 "\n",
                    event->xid, event->sequence, event->lsn, event->commit_lsn, event->position,
                    counters->rows_kept, counters->rows_dropped, counters->transactions_kept,
                    counters->transactions_dropped, counters->bytes_saved, counters->delivered);
    }
    return status;
}

static const char *run(const stream_setup *r, blob capture, size_t chunk)
{
    walsift_stream *stream = scripted_stream_new(r);
    walsift_error error = { 0 };
    blob lines = { 0 };
    walsift_status status = WALSIFT_AGAIN;
    for (size_t at = 0; at < capture.size && status == WALSIFT_AGAIN; at += chunk) {
        cr_assert_eq(walsift_stream_feed(stream, capture.data + at,
                                         capture.size - at < chunk ? capture.size - at : chunk, NULL),
                     WALSIFT_OK);
        status = describe_events(stream, &lines, &error);
    }
    blob_printf(&lines, "%d at %" PRIu64 ": %s\n", status, error.offset, error.message);
    walsift_stream_free(stream);
    return blob_keep(lines).data;
}

Test(fast_path, gives_what_the_stages_give)
{
    static const char *const specs[] = {
        "a WHERE (id < 50)",
        "a WHERE (id < -1), b WHERE (id > 99999999), c WHERE (id < 123456789)",
        "a WHERE (n >= 50), b WHERE (id <> 7)",
        "a WHERE (id BETWEEN 7 AND 12345678), b, c (id)",
        "a WHERE (id > -5 AND n < 51); a WHERE (id = 51)",
        "a WHERE (id + 1 > 50), b WHERE (id > 49) WITH (publish = 'update')",
        NULL,
    };
    test_random r = random_start();
    for (size_t round = 0; round < test_size(42); round++) {
        stream_setup setup = { .specs = specs[round % COUNT_OF(specs)] };
        setup.stream.flags =
            RANDOM_PICK(&r, ((const uint32_t[]){ 0, 0, WALSIFT_STREAM_OFFLINE, WALSIFT_STREAM_KEEP_EMPTY }));
        setup.stream.end_lsn = random_one_in(&r, 4) ? (walsift_lsn)random_between(&r, 700, 1300) : 0;
        blob capture = random_capture(&r);
        if (random_one_in(&r, 3))
            capture.data[capture.size - 1 - random_below(&r, capture.size / 2)] ^=
                (char)(1 << random_below(&r, 8));

        const char *name = format_text("seed %" PRIu64 ", round %zu", r.seed, round);
        const char *want = run(&setup, capture, 1);
        expect_same_lines(name, run(&setup, capture, capture.size), want);
        expect_same_lines(name, run(&setup, capture, (size_t)random_between(&r, 40, 3000)), want);
    }
}
