/*
 * SQLite passes over its whole schema for each table or index that it creates or drops. So a batch that does
 * much of that takes the tables it is not working on out of sqlite_master, and puts them back before it
 * commits. No other connection sees that, and a crash undoes it with the batch.
 */
#ifndef WALSIFT_MIRROR_HIDDEN_TABLES_H
#define WALSIFT_MIRROR_HIDDEN_TABLES_H

#include <stdbool.h>

/* Counts a step that changes the schema, and may hide every table. No statement may be kept past it. */
void hidden_count_step(void);

/* Makes a table usable, with its indexes. It accepts NULL, and a name that is not hidden. */
void hidden_show_table(const char *name);

/* Whether a hidden table or index has this name, in any case. */
bool hidden_has_name(const char *name);

void hidden_before_commit(void);
void hidden_after_rollback(void);

#endif
