/*
 * A client for tests, which gives what it reads as a transcript: "B 1..3 7 C". A row is its first column,
 * with "U" or "D" before it for an update or delete, and consecutive inserts make a range. "X" is a Discard,
 * "@" a Position, "M" a message, and "P", "K" and "R" are Prepare, Commit Prepared and Rollback Prepared.
 */
#ifndef TESTS_PQ_READER_H
#define TESTS_PQ_READER_H

#include "support/support.h"

#include <walsift/pq.h>

/* Far longer than any test waits, for a timer that must not be what makes the test pass. */
#define NEVER_MS (24U * 3600 * 1000)

/* Zero means the server's conninfo, slot "s", publication "p", and a status report every 20 ms. */
typedef struct {
    walsift_client_options client;
    walsift_stream_options stream;
    const char *publication;
    const char *spec;
} reader_options;

typedef struct {
    test_server *server;
    walsift_client *client;
    walsift_lsn position; /* The last one given. */
    blob notices;         /* A line for each, with its SQLSTATE first. */
    blob transcript;
    long range_first;
    long range_last;
    walsift_error error;
} reader;

#define READER(server, ...) reader_new(server, (reader_options){ __VA_ARGS__ })

/* A server with the tables t (id, v) and other (n), and the publication "p" of t. `settings` may be NULL. */
test_server *source_without_slot(const char *settings);
/* The same with the slot "s". */
test_server *source_new(const char *settings);
void source_add_tables(test_server *s);
void source_add_slot(test_server *s);

/* One transaction. */
void source_insert(test_server *s, int first_id, int last_id);
/* The same with rows of a kilobyte. */
void source_insert_wide(test_server *s, int first_id, int last_id);

walsift_lsn source_confirmed(test_server *s);
/* A query for whether slot "s" has reached a position. */
const char *slot_reaches(walsift_lsn position);
const char *slot_names(test_server *s);
const char *lsn_text(walsift_lsn lsn);
void source_promote(test_server *standby);

reader *reader_new(test_server *s, reader_options options);
void reader_free(reader *r);

/* Adds an event to the transcript or the notices. True if it has a position, or is a Discard. */
bool reader_note(reader *r, const walsift_event *event);
/* Gives the transcript so far, and starts a new one. */
const char *reader_transcript(reader *r);

/* One call of walsift_client_wait(), whose event is noted. */
walsift_status reader_step(reader *r, int32_t timeout_ms);

/* Reads until `count` events have had a position or been a Discard. */
const char *reader_take(reader *r, size_t count);
#define EXPECT_TAKES(r, count, want)                                                                         \
    do {                                                                                                     \
        const char *taken = reader_take(r, count);                                                           \
        cr_expect_str_eq(taken, want, "took \"%s\", not \"%s\"", taken, want);                               \
    } while (0)

/* Acknowledges the last position. */
void reader_ack(reader *r);
walsift_bytes reader_checkpoint(reader *r);

/* These keep the client going until something holds, and fail the test if it gives more than notices. */
void reader_await(reader *r, const char *query);
void reader_await_notice(reader *r, const char *words);
void reader_connect(reader *r);
/* Until the server has had a report from after the client read all of its WAL. */
void reader_catch_up(reader *r);

/* Reads until the client fails, and checks how. `words` must be in the message. */
void reader_expect_failure(reader *r, walsift_status status, const char *sqlstate, const char *words);
/* The same for a new reader, which must also give no change. It is freed. */
void expect_refusal(reader *r, walsift_status status, const char *sqlstate, const char *words);

/* On a server before `major`, expects the reader to be refused for `feature`, and skips the test. */
#define SKIP_BEFORE(r, major, feature)                                                                       \
    do {                                                                                                     \
        if ((r)->server->version < (major)) {                                                                \
            expect_refusal(r, WALSIFT_ERR_UNSUPPORTED, "0A000", feature " needs PostgreSQL " #major);        \
            cr_skip_test(feature " needs PostgreSQL " #major);                                               \
        }                                                                                                    \
    } while (0)

uint64_t reader_reconnects(reader *r);
const walsift_stream_counters *reader_count(reader *r);

#endif
