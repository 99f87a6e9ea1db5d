/* The statements that read one part of a table. */
#ifndef WALSIFT_PQ_COPY_COPY_QUERY_H
#define WALSIFT_PQ_COPY_COPY_QUERY_H

#include "pq/poll/published_tables.h"

enum {
    /* A query locks each partition that it may read, with its indexes, and the server has room for some
     * thousand. */
    MOST_LOCKED_PARTITIONS = 200
};

/* A table of a round, with what the server said of it then. */
typedef struct {
    const published_table *table;
    const char *row_filter; /* The publications'; NULL without one. */
    uint64_t rows, bytes;
    uint64_t blocks;       /* Of its largest partition. */
    bool is_granted_whole; /* So its system columns can be read. */
    bool has_granted_partitions;
    bool is_in_order;
    bool is_lookup;    /* Its rows wait for the stream, and are usually few, so it is not split. */
    bool needs_repeat; /* The walsender may miss changes that follow this copy. */
    uint32_t jobs_left;
    bool has_failed;
} copied_table;

/* A whole table, a range of its blocks, or some of its partitions. */
typedef struct {
    copied_table *copied;
    uint64_t first_block;
    uint64_t end_block; /* 0 for no limit. */
    uint32_t first_partition;
    uint32_t end_partition; /* 0 for all. */
    uint64_t row_limit;     /* For a copy in order, of its next query. */
} copy_job;

/* What a job's statements give before its COPY. */
enum {
    COPY_CHECK_RESULTS = 3
};

/* For some partitions, adds a statement whose value is the `body` of walsift_copy_add_statements(). */
void walsift_copy_add_body_query(buffer *command, const session *s, const client_context *context,
                                 const copy_job *job, const walsift_sync_selection *selection);

/* Adds the checks and the COPY. `body` is NULL unless the job is for some partitions. */
void walsift_copy_add_statements(buffer *command, const session *s, const client_context *context,
                                 const copy_job *job, const walsift_sync_selection *selection,
                                 const char *body);

/* Whether the checks have found another table than the snapshot shows. */
bool walsift_copy_is_overtaken(const published_table *table, const session *s);

#endif
