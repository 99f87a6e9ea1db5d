#include "pq/copy/workers.h"

#include "pq/connection/failure.h"

#include <stdlib.h>

enum {
    /* More parts than workers, so that one slow part does not leave the others idle. */
    PARTS_PER_WORKER = 4,
    /* The server tests each partition of a query against the bounds of all, so its planning is quadratic. */
    PARTITIONS_PER_PART = 20,
    FIRST_WITH_TID_RANGES = 14,
    FIRST_CHUNK_ROWS = 10000,
    LEAST_CHUNK_ROWS = 100,
    CHUNKS_PER_SPLIT = 4
};

static bool goes_by_partitions(const copied_table *copied)
{
    return copied->table->partition_count > MOST_LOCKED_PARTITIONS &&
           (!copied->table->is_hashed || copied->has_granted_partitions);
}

static uint64_t part_count(const copy_workers *p, const copied_table *copied)
{
    const walsift_client_options *options = &p->context->options;
    if (goes_by_partitions(copied))
        return (copied->table->partition_count - 1) / PARTITIONS_PER_PART + 1;
    if (options->copy_workers == 1 || copied->is_in_order || copied->is_lookup || !copied->is_granted_whole ||
        copied->bytes <= options->copy_split_bytes ||
        session_major_version(&p->workers[0].session) < FIRST_WITH_TID_RANGES)
        return 1;
    uint64_t parts = copied->bytes / options->copy_split_bytes + 1;
    uint64_t most = (uint64_t)options->copy_workers * PARTS_PER_WORKER;
    most = most < copied->blocks ? most : copied->blocks;
    return parts < most ? parts : most;
}

static uint64_t chunk_rows(const copy_workers *p, uint64_t rows, uint64_t bytes)
{
    uint64_t fitting = p->context->options.copy_split_bytes / CHUNKS_PER_SPLIT / (bytes / rows + 1);
    return fitting > LEAST_CHUNK_ROWS ? fitting : LEAST_CHUNK_ROWS;
}

static copy_job make_job(const copy_workers *p, copied_table *copied, uint64_t part, uint64_t parts)
{
    copy_job job = { .copied = copied };
    if (goes_by_partitions(copied)) {
        job.first_partition = (uint32_t)(copied->table->partition_count * part / parts);
        job.end_partition = (uint32_t)(copied->table->partition_count * (part + 1) / parts);
    } else if (copied->is_in_order) {
        job.row_limit = (uint64_t)earlier(FIRST_CHUNK_ROWS, (instant)chunk_rows(p, 1, 0));
    } else {
        job.first_block = copied->blocks * part / parts;
        job.end_block = part + 1 < parts ? copied->blocks * (part + 1) / parts : 0;
    }
    return job;
}

static int compare_jobs(const void *left, const void *right)
{
    const copy_job *a = left;
    const copy_job *b = right;
    if (a->copied->is_in_order != b->copied->is_in_order)
        return a->copied->is_in_order ? 1 : -1;
    if (a->copied->bytes != b->copied->bytes)
        return a->copied->bytes > b->copied->bytes ? -1 : 1;
    if (a->copied != b->copied)
        return a->copied < b->copied ? -1 : 1;
    return a->first_block + a->first_partition < b->first_block + b->first_partition ? -1 : 1;
}

void walsift_workers_set_snapshot(copy_workers *p, const char *name)
{
    buffer_add_text(&p->import, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT ");
    buffer_add_literal(&p->import, name);
    buffer_add_text(&p->import, ";");
}

walsift_status walsift_workers_start(copy_workers *p, copied_table *tables, size_t count, instant yield_at,
                                     walsift_error *error)
{
    size_t capacity = 0;
    for (copied_table *copied = tables; count > 0 && copied < tables + count; copied++) {
        uint64_t parts = copied->has_failed ? 0 : part_count(p, copied);
        copy_job *jobs =
            walsift_grow(p->import.allocator, p->jobs, &capacity, p->job_count + parts, sizeof *jobs);
        p->jobs = jobs ? jobs : p->jobs;
        if (!jobs || p->import.failed)
            return FAIL_NOMEM(error);
        copied->jobs_left = (uint32_t)parts;
        p->unordered_left += copied->is_in_order ? 0 : parts;
        for (uint64_t part = 0; part < parts; part++)
            jobs[p->job_count++] = make_job(p, copied, part, parts);
    }
    if (p->job_count > 0)
        qsort(p->jobs, p->job_count, sizeof *p->jobs, compare_jobs);

    p->yield_at = yield_at;
    p->workers[0].state = WORKER_READY;
    for (size_t i = 1; i < p->context->options.copy_workers && i < p->job_count; i++) {
        if (walsift_session_open_beside(&p->workers[i].session, p->context->replication, false, NULL) ==
            WALSIFT_OK)
            p->workers[i].state = WORKER_CONNECTING;
    }
    return WALSIFT_OK;
}

static void end_job(copy_workers *p, worker *w)
{
    w->state = WORKER_READY;
    p->jobs_done++;
    p->unordered_left -= !w->job->copied->is_in_order;
}

/* A snapshot that other jobs still need is held anyway. */
static bool should_yield(const copy_workers *p, walsift_sync *sync)
{
    return p->unordered_left == 0 && p->has_ended_chunk &&
           (clock_now() >= p->yield_at || walsift_sync_get_counters(sync)->routes_waiting > 0);
}

/* The rollback releases the last query's locks. */
static walsift_status send_query(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    const copied_table *copied = w->job->copied;
    if (copied->has_failed || (copied->is_in_order && should_yield(p, sync))) {
        end_job(p, w);
        return copied->has_failed ? WALSIFT_OK
                                  : walsift_sync_suspend(sync, copied->table->relation->oid, true, error);
    }
    const walsift_sync_selection *selection;
    TRY(walsift_sync_get_selection(sync, copied->table->relation, &selection, error));
    buffer command = session_new_command(&w->session);
    const char *body = w->state == WORKER_FINDING_BODY ? row_text(session_row(&w->session, 0), NULL) : NULL;
    buffer_add_text(&command, w->state == WORKER_FINDING_BODY ? "" : "ROLLBACK TO SAVEPOINT job;");
    w->state =
        w->job->end_partition && w->state != WORKER_FINDING_BODY ? WORKER_FINDING_BODY : WORKER_QUERYING;
    if (w->state == WORKER_FINDING_BODY)
        walsift_copy_add_body_query(&command, &w->session, p->context, w->job, selection);
    else
        walsift_copy_add_statements(&command, &w->session, p->context, w->job, selection, body);
    w->rows = w->bytes = 0;
    return walsift_session_send(&w->session, &command, error);
}

static void retire(worker *w)
{
    walsift_session_close(&w->session);
    *w = (worker){ 0 };
}

/* The first worker has the snapshot, so the copy can do without one that cannot connect. */
static walsift_status join(const copy_workers *p, worker *w)
{
    walsift_status status = walsift_session_step(&w->session, NULL);
    if (status == WALSIFT_OK && w->state == WORKER_CONNECTING)
        status = walsift_session_send_format(&w->session, NULL, "%s SAVEPOINT job", buffer_text(&p->import));
    if (status < 0 || p->jobs_started == p->job_count) {
        retire(w);
        return WALSIFT_AGAIN;
    }
    if (status == WALSIFT_OK)
        w->state = w->state == WORKER_CONNECTING ? WORKER_IMPORTING : WORKER_READY;
    return status;
}

static walsift_status finish_query(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    copied_table *copied = w->job->copied;
    p->has_copied |= !copied->has_failed;
    if (copied->is_in_order && w->rows == w->job->row_limit) {
        w->job->row_limit = chunk_rows(p, w->rows, w->bytes);
        w->state = WORKER_ASSIGNED;
        p->has_ended_chunk = true;
        return WALSIFT_OK;
    }
    end_job(p, w);
    return --copied->jobs_left == 0 && !copied->has_failed
               ? walsift_sync_finish(sync, copied->table->relation->oid, error)
               : WALSIFT_OK;
}

static walsift_status await_query(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    copied_table *copied = w->job->copied;
    const walsift_relation *relation = copied->table->relation;
    walsift_error failure, cause = { 0 };
    walsift_status status = walsift_session_step(&w->session, &failure);
    if (status == WALSIFT_AGAIN)
        return status;
    bool overtaken = walsift_copy_is_overtaken(copied->table, &w->session) ||
                     (status < 0 && walsift_failure_is_from_ddl(&failure));
    if (status < 0)
        (void)FAIL_SQL(&cause, status, failure.sqlstate, "cannot copy table \"%s.%s\": %s%s",
                       relation->schema, relation->name, failure.message,
                       strcmp(failure.sqlstate, "42501") == 0
                           ? "; the user needs SELECT on it, and BYPASSRLS if it has row-level security"
                           : "");
    if (status < 0 && (w->session.state != SESSION_IDLE || (status != WALSIFT_ERR_SERVER && !overtaken)))
        return repeat_failure(error, &cause);
    if ((overtaken || status < 0) && !copied->has_failed) {
        p->given_up = copied;
        p->refusal = overtaken ? (walsift_error){ 0 } : cause;
        copied->has_failed = true;
    }
    if (w->state == WORKER_FINDING_BODY &&
        (copied->has_failed || row_text(session_row(&w->session, 0), NULL)))
        return send_query(p, w, sync, error);
    if (!copied->has_failed && w->state != WORKER_FINDING_BODY)
        TRY(walsift_session_expect(&w->session, COPY_CHECK_RESULTS, error));
    if (w->session.state != SESSION_COPYING)
        return finish_query(p, w, sync, error);
    w->state = WORKER_COPYING;
    return WALSIFT_OK;
}

static walsift_status take_row(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    size_t size;
    do {
        PQfreemem(p->payload);
        TRY(walsift_session_next_row(&w->session, &p->payload, &size, error));
    } while (p->payload && w->job->copied->has_failed);
    if (!p->payload) {
        w->state = WORKER_QUERYING;
        return WALSIFT_OK;
    }
    w->bytes += size;
    /* The binary format's trailer of two bytes is no row. */
    w->rows += !(p->context->options.flags & WALSIFT_CLIENT_BINARY) || size > 2;
    return walsift_sync_feed(sync, w->job->copied->table->relation->oid, p->payload, size, error);
}

static walsift_status step_worker(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    switch (w->state) {
    case WORKER_COPYING:
        return take_row(p, w, sync, error);
    case WORKER_CONNECTING:
    case WORKER_IMPORTING:
        return join(p, w);
    case WORKER_READY:
        if (p->jobs_started == p->job_count) {
            retire(w);
            return WALSIFT_AGAIN;
        }
        w->job = &p->jobs[p->jobs_started++];
        w->state = WORKER_ASSIGNED;
        return send_query(p, w, sync, error);
    case WORKER_ASSIGNED:
        return send_query(p, w, sync, error);
    case WORKER_FINDING_BODY:
    case WORKER_QUERYING:
        return await_query(p, w, sync, error);
    default:
        return WALSIFT_AGAIN;
    }
}

walsift_status walsift_workers_step(copy_workers *p, walsift_sync *sync, bool *more, walsift_error *error)
{
    p->given_up = NULL;
    for (; p->turn < p->context->options.copy_workers; p->turn++) {
        walsift_status status = step_worker(p, &p->workers[p->turn], sync, error);
        if (status != WALSIFT_AGAIN) {
            p->progressed = true;
            return status;
        }
    }
    *more |= p->progressed;
    p->progressed = false;
    p->turn = 0;
    return WALSIFT_AGAIN;
}

bool walsift_workers_has_imported(const copy_workers *p)
{
    for (uint32_t i = 0; i < p->context->options.copy_workers; i++) {
        if (p->workers[i].state == WORKER_CONNECTING || p->workers[i].state == WORKER_IMPORTING)
            return false;
    }
    return true;
}

void walsift_workers_watch(const copy_workers *p, wait_list *list)
{
    for (const worker *w = p->workers; w < p->workers + p->context->options.copy_workers; w++) {
        if (session_is_working(&w->session) || w->session.state == SESSION_COPYING)
            walsift_session_watch(&w->session, list);
        /* No socket tells that the stream has reached the cut that a job waits for. */
        else if (w->state == WORKER_ASSIGNED &&
                 !walsift_sync_get_counters(walsift_stream_sync(p->context->stream))->awaits_stream)
            list->deadline = 0;
    }
}

void walsift_workers_stop(copy_workers *p)
{
    for (uint32_t i = 0; i < p->context->options.copy_workers; i++)
        retire(&p->workers[i]);
    walsift_buffer_free(&p->import);
    walsift_dealloc(p->import.allocator, p->jobs);
    *p = (copy_workers){ .context = p->context, .import = p->import, .payload = p->payload };
}
