/* Threads that run one job side by side. Criterion's checks and the test support stay on the main thread. */
#ifndef TESTS_HARDENING_THREAD_GROUP_H
#define TESTS_HARDENING_THREAD_GROUP_H

#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    THREAD_COUNT = 4
};

/* `number` counts the threads from 0. False fails the test. */
typedef bool thread_job(void *shared, size_t number);

typedef struct {
    pthread_t thread;
    thread_job *job;
    void *shared;
    size_t number;
    bool succeeded;
} group_member;

/* It must not move until it is joined. */
typedef struct {
    group_member members[THREAD_COUNT];
} thread_group;

void thread_group_start(thread_group *group, thread_job *job, void *shared);
void thread_group_join(thread_group *group);

/* Waits until `count` is above `index`. Nothing is ordered the other way, where it would hide a race. */
void await_count(const atomic_size_t *count, size_t index);

#endif
