#include "support/support.h"

#include <walsift/progress.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    STEPS = 600,
    WORKERS = 4
};

/* Everything that was ever delivered or skipped, in order. What is skipped is done from the start. */
typedef struct {
    struct {
        walsift_lsn position;
        bool delivered;
        bool done;
    } entries[STEPS];
    size_t count;
} model;

static walsift_lsn model_position(const model *m)
{
    size_t done = 0;
    while (done < m->count && m->entries[done].done)
        done++;
    return done ? m->entries[done - 1].position : 0;
}

static walsift_status model_finish(model *m, walsift_lsn position, bool cumulative)
{
    for (size_t i = 0; i < m->count; i++) {
        if (!m->entries[i].delivered || m->entries[i].position != position)
            continue;
        for (size_t k = cumulative ? 0 : i; k <= i; k++)
            m->entries[k].done = true;
        return WALSIFT_OK;
    }
    return position <= model_position(m) ? WALSIFT_OK : WALSIFT_ERR_USAGE;
}

static void take_step(test_random *r, model *m, walsift_progress *progress, size_t ack_rarity)
{
    walsift_lsn last = m->count ? m->entries[m->count - 1].position : 0;
    if (m->count == 0 || random_one_in(r, 2)) {
        walsift_lsn position = m->entries[m->count].position = last + 1 + random_below(r, 3);
        bool delivered = m->entries[m->count].delivered = !random_one_in(r, 3);
        m->entries[m->count++].done = !delivered;
        if (!delivered)
            walsift_progress_skip(progress, position);
        else if (walsift_progress_deliver(progress, position, NULL) != WALSIFT_OK)
            fail_test("a delivery fails");
        walsift_progress_skip(progress, random_below(r, position));
        return;
    }
    walsift_lsn safe = model_position(m);
    walsift_lsn position = random_one_in(r, 2) ? safe + random_below(r, 5) : random_below(r, last + 3);
    bool cumulative = random_one_in(r, ack_rarity);
    walsift_status status =
        (cumulative ? walsift_progress_ack : walsift_progress_complete)(progress, position, NULL);
    if (status != model_finish(m, position, cumulative))
        fail_test("finishing %llu gives %d", (unsigned long long)position, status);
}

Test(progress, agrees_with_a_simple_model)
{
    test_random r = random_start();
    for (size_t round = 0; round < test_size(60); round++) {
        model m = { 0 };
        walsift_progress *progress;
        cr_assert_eq(walsift_progress_new(NULL, &progress, NULL), WALSIFT_OK);
        for (size_t step = 0; step < STEPS; step++) {
            take_step(&r, &m, progress, round % 2 ? 4 : 500);
            if (walsift_progress_position(progress) != model_position(&m))
                fail_test("seed %llu, round %zu, step %zu", (unsigned long long)r.seed, round, step);
        }
        walsift_progress_free(progress);
    }
}

Test(progress, work_that_shares_a_position_completes_one_by_one)
{
    walsift_progress *progress;
    cr_assert_eq(walsift_progress_new(NULL, &progress, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_progress_deliver(progress, 10, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_progress_deliver(progress, 10, NULL), WALSIFT_OK);
    walsift_progress_skip(progress, 20);
    cr_expect_eq(walsift_progress_deliver(progress, 15, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_progress_complete(progress, 10, NULL), WALSIFT_OK);
    cr_expect_lt(walsift_progress_position(progress), 20);
    cr_expect_eq(walsift_progress_complete(progress, 10, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_progress_position(progress), 20);
    walsift_progress_free(progress);
}

/* Unit `n`, from 1, ends at 2n, and 2n + 1 is skipped. */
typedef struct {
    walsift_progress *progress;
    size_t total;
    atomic_size_t delivered;
    atomic_size_t taken;
    atomic_size_t faults;
} pool;

static void *work(void *context)
{
    pool *p = context;
    walsift_lsn seen = 0;
    for (size_t unit; (unit = atomic_fetch_add(&p->taken, 1) + 1) <= p->total;) {
        while (atomic_load(&p->delivered) < unit)
            sched_yield();
        walsift_lsn now = walsift_progress_position(p->progress);
        if (now < seen || now >= 2 * unit ||
            walsift_progress_complete(p->progress, 2 * unit, NULL) != WALSIFT_OK)
            atomic_fetch_add(&p->faults, 1);
        seen = now;
    }
    return NULL;
}

Test(progress, never_passes_work_that_a_thread_still_holds)
{
    pool p = { .total = test_size(50000) };
    cr_assert_eq(walsift_progress_new(NULL, &p.progress, NULL), WALSIFT_OK);
    pthread_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        cr_assert_eq(pthread_create(&workers[i], NULL, work, &p), 0);
    for (size_t unit = 1; unit <= p.total; unit++) {
        atomic_fetch_add(&p.faults, walsift_progress_deliver(p.progress, 2 * unit, NULL) != WALSIFT_OK);
        atomic_store(&p.delivered, unit);
        walsift_progress_skip(p.progress, 2 * unit + 1);
    }
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    cr_expect_eq(atomic_load(&p.faults), 0);
    cr_expect_eq(walsift_progress_position(p.progress), 2 * p.total + 1);
    walsift_progress_free(p.progress);
}
