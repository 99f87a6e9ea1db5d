/*
 * A consumer of table sync that forgives nothing: a row that comes twice, a change to a row that is missing
 * or different, and an event out of order all fail the test. Each table's first column is a small number, its
 * key.
 */
#ifndef TESTS_SYNC_SYNC_REPLICA_H
#define TESTS_SYNC_SYNC_REPLICA_H

#include "pgoutput/script.h"

typedef struct replica_table replica_table;

/* It starts as zero. */
typedef struct {
    blob journal;  /* Pointers to owned events. */
    size_t stored; /* Its size at the last checkpoint. */
    size_t begun;  /* And at the last Begin. */
    bool in_transaction;
    blob checkpoint;
    replica_table *tables;
    blob log; /* See replica_describe(). */
} replica;

/* As script_describe(), with +a(1,x) for a copied row, and words such as Start(a) and Handover(a)=50. */
void replica_describe(blob *words, const walsift_event *event);

void replica_take(replica *r, const walsift_event *event);

/* Stores the stream's checkpoint together with all that was taken. */
walsift_status replica_store(replica *r, walsift_stream *stream);

/* Forgets all that was not stored. */
void replica_crash(replica *r);

/* A line for each row in the order of the keys, as server_rows() gives them; NULL without such a table. */
const char *replica_rows(const replica *r, const char *name);

void replica_free(replica *r);

#endif
