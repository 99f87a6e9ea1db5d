#include "pq/connection/notices.h"

#include <string.h>
#include <utlist.h>

enum {
    LONGEST_NOTICE = 1024,
    MOST_NOTICES = 1000
};

typedef struct notice_node {
    struct notice_node *prev, *next;
    const walsift_event *event;
} notice_node;

void walsift_notify(notice_queue *q, const char *sqlstate, const char *format, ...)
{
    char words[LONGEST_NOTICE];
    va_list arguments;
    va_start(arguments, format);
    walsift_message_format(words, sizeof words, format, arguments);
    va_end(arguments);

    walsift_event event = { .struct_size = sizeof event,
                            .kind = WALSIFT_EVENT_NOTICE,
                            .name = sqlstate ? sqlstate : "",
                            .content = { words, strlen(words) } };
    notice_node *node = q->count < MOST_NOTICES ? walsift_alloc(q->allocator, sizeof *node) : NULL;
    if (!node || walsift_event_copy(&event, q->allocator, &node->event, NULL) != WALSIFT_OK) {
        walsift_dealloc(q->allocator, node);
        q->dropped++;
        return;
    }
    DL_APPEND(q->list, node);
    q->count++;
}

void walsift_notice_queue_receive(void *context, const PGresult *notice)
{
    notice_queue *q = context;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    /* One without a SQLSTATE is libpq's remark on its own state. */
    if (!sqlstate || !severity || !message)
        return;
    /* From 18 on the server only warns, and goes on without the publication's changes. */
    if ((function && strcmp(function, "LoadPublications") == 0) ||
        strstr(message, "skipped loading publication"))
        (void)FAIL_SQL(&q->skipped_publication, WALSIFT_ERR_SERVER, "42704", "%s", message);
    else
        walsift_notify(q, sqlstate, "%s: %s", severity, message);
}

const walsift_event *walsift_notice_queue_next(notice_queue *q)
{
    if (q->first_is_given) {
        notice_node *given = q->list;
        DL_DELETE(q->list, given);
        q->count--;
        walsift_event_free(given->event);
        walsift_dealloc(q->allocator, given);
    }
    size_t dropped = q->list ? 0 : q->dropped;
    q->dropped -= dropped;
    if (dropped > 0)
        walsift_notify(q, "", "%zu more notices came at once, and are left out", dropped);
    q->first_is_given = q->list != NULL;
    return q->list ? q->list->event : NULL;
}
