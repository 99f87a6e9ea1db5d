#include "pq/copy/workers.h"

#include "pq/connection/failure.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* More parts than workers, so that one slow part does not leave the others idle. */
    PARTS_PER_WORKER = 4,
    FIRST_WITH_TID_RANGES = 14,
    FIRST_USER_TYPE = 10000
};

/* What a job's statements give before its COPY. */
enum {
    RESULT_SHAPE,
    RESULT_UNCHANGED,
    CHECK_RESULTS
};

static uint64_t part_count(const copy_workers *p, const published_table *table)
{
    const walsift_client_options *options = &p->context->options;
    if (options->copy_workers == 1 || !table->splittable || table->bytes <= options->copy_split_bytes ||
        session_major_version(&p->workers[0].session) < FIRST_WITH_TID_RANGES)
        return 1;
    uint64_t parts = table->bytes / options->copy_split_bytes + 1;
    uint64_t most = (uint64_t)options->copy_workers * PARTS_PER_WORKER;
    most = most < table->blocks ? most : table->blocks;
    return parts < most ? parts : most;
}

static int largest_first(const void *left, const void *right)
{
    const copy_job *a = left;
    const copy_job *b = right;
    if (a->table->bytes != b->table->bytes)
        return a->table->bytes > b->table->bytes ? -1 : 1;
    if (a->table != b->table)
        return a->table < b->table ? -1 : 1;
    return (a->first_block > b->first_block) - (a->first_block < b->first_block);
}

walsift_status walsift_workers_open(copy_workers *p, const char *snapshot, walsift_error *error)
{
    p->import = session_new_command(p->context->replication);
    buffer_add_text(&p->import, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT ");
    buffer_add_literal(&p->import, snapshot);
    buffer_add_text(&p->import, "; SAVEPOINT job;");
    if (p->import.failed)
        return FAIL_NOMEM(error);
    return walsift_session_open_beside(&p->workers[0].session, p->context->replication, false, error);
}

walsift_status walsift_workers_start(copy_workers *p, const published_tables *found, walsift_sync *sync,
                                     walsift_error *error)
{
    size_t capacity = 0;
    p->tables = walsift_alloc_zeroed(p->import.allocator, found->count, sizeof *p->tables);
    if (!p->tables)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < found->count; i++) {
        const published_table *table = &found->tables[i];
        const walsift_sync_table *known = walsift_sync_get_table(sync, table->relation->oid);
        uint64_t parts = known && known->phase == WALSIFT_SYNC_COPYING ? part_count(p, table) : 0;
        copy_job *jobs =
            walsift_grow(p->import.allocator, p->jobs, &capacity, p->job_count + parts, sizeof *jobs);
        if (!jobs)
            return FAIL_NOMEM(error);
        p->jobs = jobs;
        p->tables[i].jobs_left = (uint32_t)parts;
        for (uint64_t part = 0; part < parts; part++)
            jobs[p->job_count++] = (copy_job){ table, &p->tables[i], table->blocks * part / parts,
                                               part + 1 < parts ? table->blocks * (part + 1) / parts : 0 };
    }
    if (p->job_count > 0)
        qsort(p->jobs, p->job_count, sizeof *p->jobs, largest_first);

    p->workers[0].state = WORKER_READY;
    for (size_t i = 1; i < p->context->options.copy_workers && i < p->job_count; i++) {
        if (walsift_session_open_beside(&p->workers[i].session, p->context->replication, false, NULL) ==
            WALSIFT_OK)
            p->workers[i].state = WORKER_CONNECTING;
    }
    return WALSIFT_OK;
}

static void add_copy(buffer *command, const copy_job *job)
{
    const published_table *table = job->table;
    bool plain = !table->needs_select && !table->partitioned && table->columns.size > 0 &&
                 table->condition.size == 0 && job->first_block == 0 && job->end_block == 0;
    if (plain) {
        walsift_buffer_format(command, "COPY %s (%s)", buffer_text(&table->source),
                              buffer_text(&table->columns));
        return;
    }
    walsift_buffer_format(command, "COPY (SELECT %s FROM %s%s WHERE %s", buffer_text(&table->columns),
                          table->partitioned ? "" : "ONLY ", buffer_text(&table->source),
                          table->condition.size ? buffer_text(&table->condition) : "true");
    if (job->first_block)
        walsift_buffer_format(command, " AND ctid >= '(%" PRIu64 ",0)'::tid", job->first_block);
    if (job->end_block)
        walsift_buffer_format(command, " AND ctid < '(%" PRIu64 ",0)'::tid", job->end_block);
    buffer_add_text(command, ")");
}

/*
 * One round trip a job. The rollback releases the last table's locks, and the first SELECT takes this one's,
 * so that what the checks find stays true.
 */
static walsift_status start_job(copy_workers *p, worker *w, walsift_error *error)
{
    w->job = &p->jobs[p->jobs_started++];
    const published_table *table = w->job->table;
    if (w->job->progress->failed) {
        p->jobs_done++;
        return WALSIFT_OK;
    }
    buffer command = { .allocator = p->import.allocator };
    walsift_buffer_format(&command, "ROLLBACK TO SAVEPOINT job; SELECT %s FROM %s%s LIMIT 0; SELECT %s; ",
                          buffer_text(&table->names), table->partitioned ? "" : "ONLY ",
                          buffer_text(&table->source), buffer_text(&table->unchanged));
    add_copy(&command, w->job);
    buffer_add_text(&command, p->context->options.flags & WALSIFT_CLIENT_BINARY ? " TO STDOUT (FORMAT binary)"
                                                                                : " TO STDOUT");
    w->state = WORKER_STARTING;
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
        status = walsift_session_send_format(&w->session, NULL, "%s", buffer_text(&p->import));
    if (status < 0 || p->jobs_started == p->job_count) {
        retire(w);
        return WALSIFT_AGAIN;
    }
    if (status == WALSIFT_OK)
        w->state = w->state == WORKER_CONNECTING ? WORKER_IMPORTING : WORKER_READY;
    return status;
}

/* What DDL since the snapshot can cause: a table, schema or column is gone, or has another kind. */
static bool is_overtaken(const walsift_error *cause)
{
    static const char *const codes[] = { "42P01", "3F000", "42703", "42809" };
    for (size_t i = 0; i < sizeof codes / sizeof codes[0]; i++) {
        if (strcmp(cause->sqlstate, codes[i]) == 0)
            return true;
    }
    return false;
}

/*
 * A name may have passed to another column, and some changes of type need no rewrite. The server describes a
 * domain by its base type, so only built-in types can be compared.
 */
static bool has_changed(const published_table *table, const session *s)
{
    if (s->result_count < CHECK_RESULTS)
        return false;
    const PGresult *shape = s->results[RESULT_SHAPE];
    for (int i = 0; i < (int)table->relation->column_count; i++) {
        uint32_t type = table->relation->columns[i]->type_oid;
        if (PQftablecol(shape, i) != table->numbers[i] ||
            (type < FIRST_USER_TYPE && PQftype(shape, i) != type))
            return true;
    }
    return !row_bool(session_row(s, RESULT_UNCHANGED), NULL);
}

static walsift_status await_job(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    const published_table *table = w->job->table;
    copy_progress *progress = w->job->progress;
    const walsift_relation *relation = table->relation;
    walsift_error cause;
    walsift_status status = walsift_session_step(&w->session, &cause);
    if (status == WALSIFT_AGAIN)
        return status;
    bool overtaken = has_changed(table, &w->session) || (status < 0 && is_overtaken(&cause));
    if (status < 0 && (w->session.state != SESSION_IDLE || !overtaken))
        return FAIL_SQL(error, status, cause.sqlstate, "cannot copy table \"%s.%s\": %s%s", relation->schema,
                        relation->name, cause.message,
                        strcmp(cause.sqlstate, "42501") == 0
                            ? "; the user needs SELECT on it, and BYPASSRLS if it has row-level security"
                            : "");
    if (overtaken && !progress->failed)
        p->given_up = table;
    progress->failed |= overtaken;
    if (!overtaken)
        TRY(walsift_session_expect(&w->session, CHECK_RESULTS, error));
    if (w->session.state == SESSION_COPYING) {
        w->state = WORKER_COPYING;
        return WALSIFT_OK;
    }
    w->state = WORKER_READY;
    p->jobs_done++;
    return --progress->jobs_left == 0 && !progress->failed ? walsift_sync_finish(sync, relation->oid, error)
                                                           : WALSIFT_OK;
}

static walsift_status take_row(copy_workers *p, worker *w, walsift_sync *sync, walsift_error *error)
{
    for (;;) {
        PQfreemem(p->payload);
        int size = PQgetCopyData(w->session.connection, &p->payload, 1);
        if (size > 0 && w->job->progress->failed)
            continue;
        if (size > 0)
            return walsift_sync_feed(sync, w->job->table->relation->oid, p->payload, (size_t)size, error);
        if (size == -1) {
            walsift_session_end_copy(&w->session, NEVER);
            w->state = WORKER_FINISHING;
            return WALSIFT_OK;
        }
        /* Encryption can hold back bytes where poll() does not see them; a second read gets those. */
        if (size == 0 && w->reads++ > (unsigned)session_is_encrypted(&w->session))
            return WALSIFT_AGAIN;
        if (size == -2 || !walsift_session_receive(&w->session))
            return walsift_failure_of_result(w->session.connection, NULL, error);
    }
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
        if (p->jobs_started < p->job_count)
            return start_job(p, w, error);
        retire(w);
        return WALSIFT_AGAIN;
    case WORKER_STARTING:
    case WORKER_FINISHING:
        return await_job(p, w, sync, error);
    default:
        return WALSIFT_AGAIN;
    }
}

walsift_status walsift_workers_step(copy_workers *p, walsift_sync *sync, bool *more, walsift_error *error)
{
    p->given_up = NULL;
    for (; p->turn < p->context->options.copy_workers; p->turn++) {
        worker *w = &p->workers[p->turn];
        walsift_status status = step_worker(p, w, sync, error);
        if (status != WALSIFT_AGAIN) {
            p->progressed = true;
            return status;
        }
        w->reads = 0;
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
    }
}

void walsift_workers_stop(copy_workers *p)
{
    for (uint32_t i = 0; i < p->context->options.copy_workers; i++)
        retire(&p->workers[i]);
    walsift_buffer_free(&p->import);
    walsift_dealloc(p->import.allocator, p->jobs);
    walsift_dealloc(p->import.allocator, p->tables);
    *p = (copy_workers){ .context = p->context, .payload = p->payload };
}
