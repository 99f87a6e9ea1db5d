/* A server with the real wal2json plugin, and tables and changes that are hard to print. */
#ifndef TESTS_OUTPUT_PLUGIN_FIXTURE_H
#define TESTS_OUTPUT_PLUGIN_FIXTURE_H

#include "support/support.h"

/* Debian's server, because that is where the plugin is installed. */
test_server *server_with_plugin(void);

/* "ours" for pgoutput, and "theirs" for the plugin. */
void create_slots(test_server *s);

/* The table of tests/filter-cases and two more, in the publication "everything". */
void create_awkward_table(test_server *s);

/* Each transaction has a published change, since wal2json prints empty ones and pgoutput need not. */
void change_awkward_table(test_server *s);

/* A column of each type that the server allows in one, with each kind of modifier, and arrays of all. */
void create_table_of_all_types(test_server *s);

/* What walsift-tail prints from a copy of the slot "ours", for that publication. `options` are for the shell.
 */
const char *replayed_slot(test_server *s, const char *options);

/* The output of formats.py for this input. It fails the test if a record does not fit its schema. */
const char *as_own_lines(const char *format, const char *input);

#endif
