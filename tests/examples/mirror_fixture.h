/* The servers and helpers that test walsift-mirror: the slot is "s", the publication "p", and the file
 * mirror_path(). */
#ifndef TESTS_EXAMPLES_MIRROR_FIXTURE_H
#define TESTS_EXAMPLES_MIRROR_FIXTURE_H

#include "support/support.h"

#include <sqlite3.h>

#define PUBLISH_ALL "CREATE PUBLICATION p FOR ALL TABLES;"

/* A column whose values are stored out of line, once they are as long as BIG makes them. */
#define EXTERNAL(table, column) "ALTER TABLE " table " ALTER " column " SET STORAGE EXTERNAL;"
#define BIG(text) "repeat(" text ", 3000)"

test_server *mirror_server(const char *setup);
const char *mirror_path(void);

/* `more` is for the shell, and overrides earlier options. */
const char *mirror_command(const test_server *s, const char *more);
test_process *mirror_start(const test_server *s, const char *more);

/* Runs to the end of the WAL. The second requires success, and returns the standard error. */
process_result mirror_try(test_server *s, const char *more);
const char *mirror_run(test_server *s, const char *more);

/* Ends it with SIGTERM, requires success, and returns the standard error. */
const char *mirror_stop(test_process *p);

/* Requires the exit status, and a message that holds `part`. */
void expect_mirror_exit(process_result result, int status, const char *part);

/* Drops the slot and the file, so that the next run is a first one. */
void mirror_erase(test_server *s);

/* A connection to the file, which waits for locks. Close it with sqlite3_close(). */
sqlite3 *mirror_connect(void);

/* As server_rows(), on the mirror; any statements. A failure gives SQLite's message. */
const char *mirror_rows(const char *sql);
void mirror_await(test_process *p, const char *sql, const char *rows);
void expect_mirror_rows(const char *sql, const char *rows);

/* The names of the mirrored tables, in order, each with a newline. */
#define MIRRORED_NAMES                                                                                       \
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('_walsift_columns', "              \
    "'_walsift_mirror', '_walsift_tables') ORDER BY 1"

/* Compares column names, rows and storage classes with a query's on the source. */
void expect_mirrored_as(test_server *s, const char *table, const char *query);

/* The same with all of each table, for names with spaces between them. */
void expect_mirrored(test_server *s, const char *tables);

#endif
