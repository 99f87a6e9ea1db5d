/* A pgbench load on the table "written", and the audit of a consumer that follows it through JSON lines. */
#ifndef TESTS_PQ_ROW_AUDIT_H
#define TESTS_PQ_ROW_AUDIT_H

#include "support/support.h"

typedef struct {
    blob seen;     /* A byte for each id. */
    blob prepared; /* Lines of a GID and its ids. */
    size_t transactions;
    size_t prepares;
    size_t discards;
    size_t repeats; /* Rows that came twice within one run. */
    size_t runs;
} row_audit;

typedef struct {
    size_t rows;     /* In the table. */
    size_t lost;     /* In the table only. */
    size_t invented; /* In the audit only. */
} audit_result;

/* Makes the table, and the publication "p" of it. */
void audit_create(test_server *s);

/* Small, large, prepared and rolled-back transactions, until the server stops or audit_stop_load(). */
test_process *audit_start_load(test_server *s, uint64_t seed);

/* Also commits the prepared transactions that it left. The server must be running. */
void audit_stop_load(test_server *s, test_process *load);

/* Records what one run of the consumer wrote, which may be cut off anywhere. */
void audit_read_output(row_audit *audit, const char *path);

/* Compares the audit with the table, and frees them. */
audit_result audit_finish(row_audit *audit, test_server *s);

#endif
