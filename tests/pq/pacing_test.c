#include "pq/client/pacing.h"
#include "support/support.h"

enum {
    ROW_BYTES = 64,
    /* How many of those a Unix socket holds. */
    SOCKET_ROWS = 278,
    SECOND_US = 1000 * 1000
};

typedef struct {
    uint32_t us_per_message;
    uint32_t transaction_messages; /* 0 for one that never ends. */
    int64_t lag_us;
    bool synchronous;
} traffic;

/* A server that sends steadily. Gives the longest pause, and counts those that left the server stalled. */
static uint32_t follow(pacing *p, traffic t, unsigned *stalls)
{
    uint32_t longest = 0;
    uint64_t sent = 0;
    *stalls = 0;
    for (int round = 0; round < 2000; round++) {
        uint32_t arrived = 1 + p->pause_us / t.us_per_message;
        if (p->pause_us)
            pacing_note_sleep(p);
        *stalls += arrived > SOCKET_ROWS;
        for (uint32_t i = 0; i < arrived; i++)
            pacing_note_message(p, ROW_BYTES, t.transaction_messages && ++sent % t.transaction_messages == 0);
        walsift_pacing_note_dry(p, t.lag_us, t.synchronous);
        longest = p->pause_us > longest ? p->pause_us : longest;
    }
    return longest;
}

Test(pacing, a_quiet_stream_never_pauses)
{
    unsigned stalls;
    cr_expect_eq(follow(&(pacing){ 0 }, (traffic){ 10000, 3, 0, false }, &stalls), 0);
}

Test(pacing, a_synchronous_standby_pauses_only_inside_a_large_transaction)
{
    unsigned stalls;
    cr_expect_eq(follow(&(pacing){ 0 }, (traffic){ 1, 100, SECOND_US, true }, &stalls), 0);
    pacing p = { 0 };
    cr_expect_eq(follow(&p, (traffic){ 5, 0, 0, true }, &stalls), 200);
    pacing_note_message(&p, ROW_BYTES, true);
    walsift_pacing_note_dry(&p, 0, true);
    cr_expect_eq(p.pause_us, 0);
}

Test(pacing, a_busy_stream_that_keeps_up_is_delayed_little)
{
    pacing p = { 0 };
    for (int i = 0; i < 1000; i++)
        pacing_note_message(&p, ROW_BYTES, true);
    walsift_pacing_note_dry(&p, 0, false);
    unsigned stalls;
    cr_expect_eq(follow(&p, (traffic){ 10, 6, 0, false }, &stalls), 200);
    cr_expect_eq(p.pause_us, 200);
}

Test(pacing, a_backlog_fills_the_socket_without_stalling_the_server)
{
    for (uint32_t us = 1; us <= 8; us++) {
        for (uint32_t length = 0; length <= 6; length += 6) {
            pacing p = { 0 };
            unsigned stalls;
            follow(&p, (traffic){ us, length, length ? SECOND_US : 0, false }, &stalls);
            cr_expect_eq(stalls, 0, "at %u µs a message", us);
            cr_expect_gt(p.pause_us / us, SOCKET_ROWS / 2, "at %u µs a message", us);
        }
    }
}

Test(pacing, a_look_without_a_sleep_does_not_lengthen_the_pause)
{
    pacing p = { 0 };
    unsigned stalls;
    follow(&p, (traffic){ 2, 6, SECOND_US, false }, &stalls);
    uint32_t settled = p.pause_us;
    pacing_note_message(&p, ROW_BYTES, true);
    walsift_pacing_note_dry(&p, SECOND_US, false);
    cr_expect_eq(p.pause_us, settled);
}

Test(pacing, silence_ends_the_pauses)
{
    pacing p = { 0 };
    unsigned stalls;
    cr_assert_eq(follow(&p, (traffic){ 100, 0, SECOND_US, false }, &stalls), 2000);
    walsift_pacing_note_dry(&p, SECOND_US, false);
    cr_expect_eq(p.pause_us, 0);
}
