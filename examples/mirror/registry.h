/* The list of mirrored tables, `_walsift_tables`: what each is called, and how far it has come. */
#ifndef WALSIFT_MIRROR_REGISTRY_H
#define WALSIFT_MIRROR_REGISTRY_H

#include <walsift/walsift.h>

/* Makes an empty table for a copy. If there are older rows, readers keep those until the copy is finished. */
void registry_start_copy(const walsift_relation *relation, const char *column_definitions);
void registry_finish_copy(uint32_t oid);

/* Gives a table the relation's name, now or as soon as that is free. */
void registry_rename(const walsift_relation *relation);
void registry_remove(uint32_t oid);

/* The SQLite table that takes its changes, for sqlite3_free(); NULL while it waits for a copy. */
char *registry_target(uint32_t oid);
void registry_set_stale(uint32_t oid);

/* Keeps the one index on these columns; none if the list is empty. */
void registry_set_index(uint32_t oid, const char *target, const char *columns);

/*
 * ALTER TABLE parses all of its table's schema again, which is quadratic for the partitions of one table. So
 * a small table among many moves to the temporary schema meanwhile, and loses its index. False if it stays,
 * as one with a reader's index or trigger does.
 */
bool registry_make_temporary(uint32_t oid, const char *target);
void registry_make_permanent(uint32_t oid, const char *target);

#endif
