#include "hardening/thread_group.h"

static void *run_member(void *argument)
{
    group_member *member = argument;
    member->succeeded = member->job(member->shared, member->number);
    return NULL;
}

void thread_group_start(thread_group *group, thread_job *job, void *shared)
{
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        group->members[i] = (group_member){ .job = job, .shared = shared, .number = i };
        cr_assert_eq(pthread_create(&group->members[i].thread, NULL, run_member, &group->members[i]), 0);
    }
}

void thread_group_join(thread_group *group)
{
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        cr_assert_eq(pthread_join(group->members[i].thread, NULL), 0);
        cr_expect(group->members[i].succeeded, "thread %zu failed", i);
    }
}

void await_count(const atomic_size_t *count, size_t index)
{
    while (atomic_load_explicit(count, memory_order_acquire) <= index)
        sleep_seconds(0.0001);
}
