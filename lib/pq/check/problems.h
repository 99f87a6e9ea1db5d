/* What the checks have found. A connect refuses some of it and gives notices for some, and a check lists it
 * all. */
#ifndef WALSIFT_PQ_CHECK_PROBLEMS_H
#define WALSIFT_PQ_CHECK_PROBLEMS_H

#include "base/arena.h"
#include "pq/connection/notices.h"

typedef enum {
    PROBLEM_REFUSED, /* Nothing can work. */
    PROBLEM_FAULT,   /* Something will fail, though the stream can start. */
    PROBLEM_RISK,    /* To the client's own tables or slot. */
    PROBLEM_ASIDE    /* A risk to others, which only a check mentions. */
} problem_kind;

typedef struct {
    walsift_problem public;
    problem_kind kind;
    walsift_status status;
} problem;

/* It starts as zero but for the allocators. */
typedef struct {
    arena memory;
    buffer all;    /* Of problems. It fails when anything runs out of memory. */
    uint32_t told; /* A checksum of those that the last connect gave notices for. */
} problem_list;

void walsift_problems_clear(problem_list *list);

static inline size_t problems_count(const problem_list *list)
{
    return list->all.size / sizeof(problem);
}

static inline problem *problems_at(const problem_list *list, size_t index)
{
    return (problem *)(void *)list->all.data + index;
}

/* `sql` is the mend, or NULL. A refusal has WALSIFT_ERR_SERVER. */
void walsift_problems_add(problem_list *list, problem_kind kind, const char *sqlstate, const char *sql,
                          const char *format, ...) PRINTF_LIKE(5, 6);

/* A refusal with the failure's own status. */
void walsift_problems_add_failure(problem_list *list, const walsift_error *failure, const char *sql);

/* Fails with the first refusal, if there is one. */
walsift_status walsift_problems_refuse(const problem_list *list, walsift_error *error);

/* Gives notices for the faults and the risks, unless the last connect gave the same. */
void walsift_problems_notify(problem_list *list, notice_queue *notices);

#endif
