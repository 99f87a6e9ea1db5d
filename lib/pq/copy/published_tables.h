/*
 * Lists the published tables as the stream would describe them, with what it takes to copy each. It reads
 * plain catalogs, because pg_publication_tables answers as of now and not as of the transaction's snapshot.
 */
#ifndef WALSIFT_PQ_COPY_PUBLISHED_TABLES_H
#define WALSIFT_PQ_COPY_PUBLISHED_TABLES_H

#include "pq/context.h"
#include "pq/copy/table_fingerprint.h"

typedef struct {
    const walsift_relation *relation;
    buffer binary_kinds;
    buffer columns;   /* For a SELECT list. */
    buffer names;     /* The same, always bare. */
    int *numbers;     /* The server's, for each of the relation's columns. */
    buffer source;    /* The table's quoted name. */
    buffer condition; /* The publications' row filter; may be empty. */
    buffer unchanged; /* True while the table is still what the snapshot shows. */
    bool partitioned;
    bool needs_select; /* COPY cannot name its columns. */
    bool splittable;
    /*
     * It was published after the slot began to wait for writers, so one of them may have unpublished changes
     * that the snapshot does not show either.
     */
    bool unsettled;
    uint64_t rows;
    uint64_t bytes;
    uint64_t blocks; /* Of its largest partition. */

    fingerprint_head head;
    char *fingerprint;
    size_t fingerprint_size;
    uint32_t last_filled;

    bool selected; /* The stream's filter or router keeps it. */
} published_table;

/* It starts as zero. */
typedef struct {
    published_table *tables; /* By OID. */
    size_t count;
    walsift_lsn position; /* All that it shows committed before this. */
    const char *snapshot; /* Of its transaction, as text. It lasts until the session's next command. */
} published_tables;

/* Two cheap statements: a value that changes whenever the list may, and the missing publications. */
void walsift_published_add_signature(buffer *command, const session *s, const char *publications);

/* A statement whose one value lists the transactions that have made the publications what they are. */
void walsift_published_add_settled(buffer *command, const session *s);

/*
 * Adds the statements, with those for the facts, for a transaction with one snapshot. `to_copy` is an SQL
 * condition on `oid` that selects the tables about to be copied. Only those are locked, for a moment.
 * `settled` is that list, from before the snapshot's slot was asked for.
 */
void walsift_published_add_queries(buffer *command, const session *s, const char *publications,
                                   const char *to_copy, const char *settled);

/* Takes their results, and stores the facts. Free the list even after a failure. */
walsift_status walsift_published_read(published_tables *out, const client_context *context, const session *s,
                                      walsift_error *error);

/* Tells the sync that the tables which are not selected leave at `position`. It may not be ready afterwards.
 */
void walsift_published_remove_others(const published_tables *found, walsift_sync *sync, bool only_held,
                                     walsift_lsn position);

void walsift_published_free(published_tables *found, const walsift_allocator *allocator);

#endif
