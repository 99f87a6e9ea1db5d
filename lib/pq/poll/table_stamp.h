/*
 * What a table looked like when it was copied, boiled down so that a later look can tell whether the copy and
 * the stream still add up to its contents. The sync keeps it, in checkpoints too, so the layout is fixed.
 * Big-endian:
 *
 * - Version 2: a u8 version, a u64 for the membership and the specs, and a u32 each for the file, the TOAST
 * table, the label, the newest enum label and the count of column numbers. Each number has a u32 each for its
 * name, its type, its xmin and its collation, all 0 if no column is sent. Partitions fill the rest, by OID: a
 * u32 each for the OID, the file and the ties, and the bounds with a terminator.
 * - Version 1: the same version and u64, a u32 each for the files, the columns' xmins and the label, and then
 * a u32 for each column number.
 */
#ifndef WALSIFT_PQ_POLL_TABLE_STAMP_H
#define WALSIFT_PQ_POLL_TABLE_STAMP_H

#include "pq/poll/published_tables.h"

/* `flags` are the stream's. */
void walsift_stamp_write(const published_table *table, uint32_t flags, buffer *out);

/* After this it is the same as no other. */
void walsift_stamp_clear_label(buffer *stamp);

/* Marks a stamp that was just written as that of a copy which has to be repeated. It then fits no table. */
void walsift_stamp_mark_for_repeat(buffer *stamp);
bool walsift_stamp_is_for_repeat(walsift_bytes stamp, const published_table *table);

/* Whether it is from when the table was published as it is now. */
bool walsift_stamp_has_membership(walsift_bytes stamp, const published_table *table);

/*
 * Why the rows that were delivered may be wrong by now, leaving the partitions aside; or NULL.
 * `uses` has the WALSIFT_USE_* bits of the relation's columns, and is NULL if all are used.
 */
const char *walsift_stamp_find_damage(walsift_bytes old, const published_table *table, const uint8_t *uses,
                                      uint32_t flags);

/* Whether the selection's history shows a change to what was delivered that the two stamps alone do not. */
bool walsift_stamp_misses_history(walsift_bytes old, const published_table *table,
                                  const walsift_sync_selection *selection);

/* Whether some column has another name, so that the stamp's bounds may name the wrong one. */
bool walsift_stamp_has_renames(walsift_bytes old, const published_table *table);

/* A cursor over the partitions, and the next of them. That has no names, and an OID of 0 after the last. */
cursor walsift_stamp_partitions(walsift_bytes stamp);
published_partition walsift_stamp_next_partition(cursor *partitions);

/*
 * Whether the stamp is from before an upgrade, which wrote the catalogs anew, and the table has stayed as it
 * was. `upgrade_xid` is the first transaction after that, or 0 without an upgrade.
 */
bool walsift_stamp_is_from_before_upgrade(walsift_bytes old, const published_table *table, uint32_t flags,
                                          uint32_t upgrade_xid);

#endif
