/* A made-up server with a random WAL over the tables a and b, each (id, n) under REPLICA IDENTITY FULL. */
#ifndef TESTS_STREAM_MODEL_SERVER_H
#define TESTS_STREAM_MODEL_SERVER_H

#include "pgoutput/script.h"

enum {
    MODEL_TABLES = 2,
    MODEL_IDS = 12,
    MODEL_VALUES = 10,
    MODEL_RECORDS = 60,
    MODEL_CHANGES = 4,
    ABSENT = -1,
    EVERY_ID = -1
};

/* The value of n for each id, or ABSENT. */
typedef struct {
    int8_t n[MODEL_TABLES][MODEL_IDS];
} model_tables;

/* A truncate has EVERY_ID. */
typedef struct {
    int8_t table, id, before, after;
} model_change;

/* Record i lies at LSN i * 100, and that is also the xid of a transaction. */
typedef struct {
    char kind;        /* C or P for a transaction, and K or r for the outcome of one. */
    uint32_t partner; /* The outcome of a P, and the other way round. */
    size_t count;
    model_change changes[MODEL_CHANGES];
} model_record;

typedef struct {
    model_tables initial;
    model_record records[MODEL_RECORDS + 1]; /* From 1. */
} model_server;

void model_generate(model_server *s, test_random *r, bool with_rows, bool two_phase);

/* Where the record starts. */
walsift_lsn model_lsn(const model_server *s, uint32_t index);

/* The tables at `lsn`. With `counts_prepared`, a transaction that commits later counts from its PREPARE on.
 */
model_tables model_tables_at(const model_server *s, walsift_lsn lsn, bool counts_prepared);

/* What pg_current_snapshot() gives just before a record. */
const char *model_snapshot(const model_server *s, uint32_t index);

/* The script of a record, perhaps in stream blocks with a savepoint that is rolled back. */
const char *model_script(const model_server *s, uint32_t index, bool streamed);

#endif
