/* Connections that share one snapshot and copy table after table, taking turns on the caller's thread. */
#ifndef WALSIFT_PQ_COPY_WORKERS_H
#define WALSIFT_PQ_COPY_WORKERS_H

#include "pq/copy/copy_query.h"

enum {
    MOST_WORKERS = 64
};

typedef enum {
    WORKER_OFF,
    WORKER_CONNECTING,
    WORKER_IMPORTING,
    WORKER_READY,
    WORKER_ASSIGNED, /* Its job's next query is not sent yet. */
    WORKER_FINDING_BODY,
    WORKER_QUERYING,
    WORKER_COPYING
} worker_state;

typedef struct {
    session session;
    worker_state state;
    copy_job *job;
    uint64_t rows, bytes; /* Of its query. */
} worker;

/* It starts as zero but for the context and the allocator of `import`. jobs_done <= jobs_started <=
 * job_count. */
typedef struct {
    const client_context *context;
    worker workers[MOST_WORKERS]; /* The first also takes the snapshot. */
    uint32_t turn;
    bool progressed; /* In this pass over the workers. */
    buffer import;   /* The statements that take the snapshot. */
    char *payload;   /* From libpq; the sync borrows it. */

    copy_job *jobs; /* Those in order come last, and among each kind the largest first. */
    size_t job_count;
    size_t jobs_started;
    size_t jobs_done;
    size_t unordered_left;
    instant yield_at; /* From then on, copies in order leave their rest to the next round. */
    bool has_ended_chunk;
    bool has_copied; /* A table is finished, or has come further. */

    copied_table *given_up; /* The table that the last step had to leave. */
    walsift_error refusal;  /* Why; its status is 0 if DDL has overtaken the snapshot. */
} copy_workers;

/* Has the workers take the snapshot that a session has exported under this name. */
void walsift_workers_set_snapshot(copy_workers *p, const char *name);

/* Makes jobs for the tables that have not failed, and opens as many workers as those can use. */
walsift_status walsift_workers_start(copy_workers *p, copied_table *tables, size_t count, instant yield_at,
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
