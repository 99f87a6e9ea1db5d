#include "match/notices.h"

#include "base/error.h"
#include "pgoutput/event.h"

walsift_status walsift_notices_add(notice_queue *n, walsift_error *error, const char *format, ...)
{
    if (n->given == n->records.size)
        n->given = n->records.size = 0;
    n->records.failed = false;
    char *record = buffer_reserve(&n->records, sizeof n->route + LONGEST_MESSAGE);
    if (!record)
        return FAIL_NOMEM(error);
    char *text = (char *)memcpy(record, (const void *)&n->route, sizeof n->route) + sizeof n->route;
    va_list arguments;
    va_start(arguments, format);
    walsift_message_format(text, LONGEST_MESSAGE, format, arguments);
    va_end(arguments);
    n->records.size += sizeof n->route + strlen(text) + 1;
    return WALSIFT_OK;
}

const walsift_event *walsift_notices_next(notice_queue *n, void **route)
{
    memcpy((void *)route, n->records.data + n->given, sizeof *route);
    const char *text = n->records.data + n->given + sizeof *route;
    n->event = event_beside(NULL, WALSIFT_EVENT_NOTICE);
    n->event.name = "";
    n->event.content = (walsift_bytes){ text, strlen(text) };
    n->given += sizeof *route + n->event.content.size + 1;
    return &n->event;
}
