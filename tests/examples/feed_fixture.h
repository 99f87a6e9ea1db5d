/* Programs that are killed and started again, and whose JSON lines must add up to the server's rows. */
#ifndef TESTS_EXAMPLES_FEED_FIXTURE_H
#define TESTS_EXAMPLES_FEED_FIXTURE_H

#include "support/support.h"

typedef struct {
    test_server *server;
    const char *slot;
    const char *command;
    test_process *process; /* NULL while it is stopped. */
} feed;

/* `arguments` are for the shell, and start with the program. The publication is "p". */
feed feed_new(test_server *s, const char *slot, const char *arguments);
void feed_start(feed *f);

/* Fails the test if it had ended by itself. One that is stopped stays so. */
void feed_kill(feed *f);

/* Kills it, runs it to the end of the WAL, and gives its standard error. */
const char *feed_finish(feed *f);

/* What replay.py makes of a file, and the same form of a table's rows that meet a condition. */
const char *replayed_rows(const char *path, bool strict);

/* The same for the bodies of NATS messages, among which a change of schema may come twice. */
const char *replayed_messages(const char *path);
const char *source_rows(test_server *s, const char *table, const char *condition);

#endif
