#include "pq/check/problems.h"

#include "base/crc32c.h"

enum {
    MOST_NOTICES = 10
};

void walsift_problems_clear(problem_list *list)
{
    walsift_arena_free(&list->memory);
    walsift_buffer_free(&list->all);
}

static PRINTF_LIKE(2, 0) const char *keep_formatted(problem_list *list, const char *format, va_list arguments)
{
    char text[LONGEST_MESSAGE];
    walsift_message_format(text, sizeof text, format, arguments);
    const char *kept = walsift_arena_copy(&list->memory, text, strlen(text));
    list->all.failed |= !kept;
    return kept ? kept : "";
}

static PRINTF_LIKE(2, 3) const char *keep(problem_list *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *kept = keep_formatted(list, format, arguments);
    va_end(arguments);
    return kept;
}

/* SQL that was cut short would be of no use. That of a publication can be long, and is escaped already. */
static const char *keep_sql(problem_list *list, const char *sql)
{
    size_t size = strlen(sql);
    const char *kept =
        size < LONGEST_MESSAGE / 2 ? keep(list, "%s", sql) : walsift_arena_copy(&list->memory, sql, size);
    list->all.failed |= !kept;
    return kept;
}

void walsift_problems_add(problem_list *list, problem_kind kind, const char *sqlstate, const char *sql,
                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    problem added = { { .struct_size = sizeof(walsift_problem),
                        .severity = kind <= PROBLEM_FAULT ? WALSIFT_SEVERITY_ERROR : WALSIFT_SEVERITY_WARNING,
                        .sqlstate = keep(list, "%s", sqlstate),
                        .message = keep_formatted(list, format, arguments),
                        .sql = sql ? keep_sql(list, sql) : NULL },
                      kind,
                      WALSIFT_ERR_SERVER };
    va_end(arguments);
    buffer_add(&list->all, &added, sizeof added);
}

void walsift_problems_add_failure(problem_list *list, const walsift_error *failure, const char *sql)
{
    walsift_problems_add(list, PROBLEM_REFUSED, failure->sqlstate, sql, "%s", failure->message);
    if (!list->all.failed)
        problems_at(list, problems_count(list) - 1)->status = failure->status;
}

walsift_status walsift_problems_refuse(const problem_list *list, walsift_error *error)
{
    if (list->all.failed)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < problems_count(list); i++) {
        const problem *p = problems_at(list, i);
        if (p->kind == PROBLEM_REFUSED)
            return FAIL_SQL(error, p->status, p->public.sqlstate, "%s%s%s", p->public.message,
                            p->public.sql ? "; run " : "", p->public.sql ? p->public.sql : "");
    }
    return WALSIFT_OK;
}

void walsift_problems_notify(problem_list *list, notice_queue *notices)
{
    uint32_t checksum = 0;
    for (size_t i = 0; i < problems_count(list); i++) {
        const problem *p = problems_at(list, i);
        if (p->kind != PROBLEM_ASIDE)
            checksum = walsift_crc32c(checksum, p->public.message, strlen(p->public.message));
    }
    size_t count = 0;
    for (size_t i = 0; checksum != list->told && i < problems_count(list); i++) {
        const problem *p = problems_at(list, i);
        if (p->kind != PROBLEM_ASIDE && count++ < MOST_NOTICES)
            walsift_notify(notices, "", "%s%s%s", p->public.message, p->public.sql ? "; run " : "",
                           p->public.sql ? p->public.sql : "");
    }
    if (count > MOST_NOTICES)
        walsift_notify(notices, "", "there are %zu more such problems, which --check lists",
                       count - MOST_NOTICES);
    list->told = checksum;
}
