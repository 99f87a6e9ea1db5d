/* Connections that share one snapshot and copy table after table, taking turns on the caller's thread. */
#ifndef WALSIFT_PQ_COPY_WORKERS_H
#define WALSIFT_PQ_COPY_WORKERS_H

#include "pq/copy/published_tables.h"

enum {
    MOST_WORKERS = 64
};

/* How far a table's jobs have come. */
typedef struct {
    uint32_t jobs_left;
    bool failed;
} copy_progress;

/* A table, or a range of its blocks. */
typedef struct {
    const published_table *table;
    copy_progress *progress;
    uint64_t first_block;
    uint64_t end_block; /* 0 for no limit. */
} copy_job;

typedef enum {
    WORKER_OFF,
    WORKER_CONNECTING,
    WORKER_IMPORTING,
    WORKER_READY,
    WORKER_STARTING,
    WORKER_COPYING,
    WORKER_FINISHING
} worker_state;

typedef struct {
    session session;
    worker_state state;
    const copy_job *job;
    unsigned reads; /* In this turn. */
} worker;

/* It starts as zero but for the context. jobs_done <= jobs_started <= job_count. */
typedef struct {
    const client_context *context;
    worker workers[MOST_WORKERS]; /* The first also lists the tables. */
    uint32_t turn;
    bool progressed; /* In this pass over the workers. */
    buffer import;   /* The statements that take the snapshot. */
    char *payload;   /* From libpq; the sync borrows it. */

    copy_progress *tables; /* One for each published table. */
    copy_job *jobs;        /* The largest first. */
    size_t job_count;
    size_t jobs_started;
    size_t jobs_done;
    const published_table *given_up; /* The table that the last step had to leave for another snapshot. */
} copy_workers;

/* Connects the first worker, whose session then lists the tables after the statements in `import`. */
walsift_status walsift_workers_open(copy_workers *p, const char *snapshot, walsift_error *error);

/* Makes jobs for the tables that the sync has a plan for, and opens as many workers as those can use. */
walsift_status walsift_workers_start(copy_workers *p, const published_tables *found, walsift_sync *sync,
                                     walsift_error *error);

/*
 * Works until it has handed something to the sync, which must be ready, or has given up a table. Otherwise
 * WALSIFT_AGAIN after a pass over the workers, with `*more` set if another pass is worth it at once.
 */
walsift_status walsift_workers_step(copy_workers *p, walsift_sync *sync, bool *more, walsift_error *error);

/* Whether no worker needs the exported snapshot any more. */
bool walsift_workers_has_imported(const copy_workers *p);

void walsift_workers_watch(const copy_workers *p, wait_list *list);

/* Closes the workers and forgets the jobs. The payload stays, for an event that may borrow it. */
void walsift_workers_stop(copy_workers *p);

#endif
