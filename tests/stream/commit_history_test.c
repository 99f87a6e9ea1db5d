#include "stream/scripted_stream.h"

static walsift_lsn attach(walsift_stream *stream, walsift_lsn slot_position, const char *options)
{
    walsift_source source = { sizeof source,
                              .system_id = 42,
                              .wal_end = 100000,
                              .timeline = 1,
                              .slot = "s",
                              .slot_position = slot_position,
                              .plugin_options = options };
    walsift_lsn start;
    cr_assert_eq(walsift_stream_attach(stream, &source, &start, NULL), WALSIFT_OK);
    return start;
}

/* A stream that resumes from the checkpoint of one that has had the script. */
static walsift_stream *resumed(const char *script, walsift_lsn end_lsn)
{
    stream_setup r = { .stream.flags = WALSIFT_STREAM_STRICT | WALSIFT_STREAM_TWO_PHASE, .specs = "a" };
    walsift_stream *first = scripted_stream_new(&r);
    attach(first, 50, "p");
    scripted_feed(&r, first, script_capture(script));
    walsift_stream_flush_idle(first);
    scripted_feed(&r, first, NO_INPUT);
    cr_assert_eq(walsift_stream_checkpoint(first, &r.stream.checkpoint, NULL), WALSIFT_OK);
    r.stream.end_lsn = end_lsn;
    walsift_stream *stream = scripted_stream_new(&r);
    walsift_stream_free(first);
    return stream;
}

Test(commit_history, a_slot_that_is_behind_must_send_the_last_commit_again)
{
    static const struct {
        const char *name;
        const char *before;
        walsift_lsn slot;
        const char *options;
        walsift_lsn start;
        const char *after;
        const char *words; /* NULL if a resync is needed. */
    } rows[] = {
        { "it comes", "B1 Mx C B2 Mx C k500", 50, "p", 200, "B2 Mx C B6 Mx C", "B6 Mx C" },
        { "it comes streamed", "B2 Mx C k500", 50, "p", 200, "S2 Mx E c2 B6 Mx C", "B6 Mx C" },
        { "the filter had dropped it", "B1 Mx C B2 Rb Ib(1,x) C", 50, "p", 200, "B2 Rb Ib(1,x) C B6 Mx C",
          "B6 Mx C" },
        { "it is prepared", "b2 Mx P", 50, "p", 200, "b2 Mx P K2", "K2" },
        { "it is a commit of one prepared long ago", "k300 b1 Mx P K1.3", 50, "p", 350,
          "b1 Mx P K1.3 B6 Mx C", "B6 Mx C" },
        { "empty transactions do not count", "B2 Mx C B3 C k500", 50, "p", 200, "B2 Mx C B4 C B6 Mx C",
          "B6 Mx C" },
        { "the slot is past it", "B2 Mx C k500", 300, "p", 300, "k400 B6 Mx C", "B6 Mx C" },
        { "the slot is not behind", "B2 Mx C k500", 500, "p", 500, "B6 Mx C", "B6 Mx C" },
        { "other options send other transactions", "B2 Mx C k500", 50, "q", 500, "B6 Mx C", "B6 Mx C" },
        { "a later one comes instead", "B2 Mx C k500", 50, "p", 200, "B6 Mx C", NULL },
        { "nothing comes", "B2 Mx C k500", 50, "p", 200, "k700", NULL },
        { "another has its LSN", "B2 Mx C k500", 50, "p", 200, "B9.2 Mx C.2", NULL },
        { "another follows it", "B2 Mx C k500", 50, "p", 200, "B2 Mx C B3 Mx C", NULL },
        { "another lies after the slot", "B2 Mx C k500", 300, "p", 300, "b4 Mx P", NULL },
        { "there was none, and now there is", "k500", 50, "p", 50, "B1 Mx C", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_stream *stream = resumed(rows[i].before, 0);
        cr_expect_eq(attach(stream, rows[i].slot, rows[i].options), rows[i].start, "%s", rows[i].name);
        scripted_result result = scripted_feed(&(stream_setup){ 0 }, stream, script_capture(rows[i].after));
        cr_expect_eq(result.status, rows[i].words ? WALSIFT_AGAIN : WALSIFT_ERR_RESYNC, "%s", rows[i].name);
        cr_expect_str_eq(result.words, rows[i].words ? rows[i].words : "", "%s: %s", rows[i].name,
                         result.words);
        cr_expect(rows[i].words ? result.counters.acknowledged > 200
                                : result.counters.acknowledged == rows[i].slot,
                  "%s", rows[i].name);
        walsift_stream_free(stream);
    }
}

Test(commit_history, the_end_waits_for_the_check)
{
    walsift_stream *stream = resumed("B2 Mx C k500", 300);
    attach(stream, 50, "p");
    const stream_setup plain = { 0 };
    cr_expect_eq(scripted_feed(&plain, stream, script_capture("B2 Mx C k400")).status, WALSIFT_AGAIN);
    cr_expect_eq(scripted_feed(&plain, stream, script_capture("k500")).status, WALSIFT_END);
    walsift_stream_free(stream);
}
