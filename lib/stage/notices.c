#include "stage/notices.h"

#include "base/error.h"
#include "pgoutput/event.h"

bool walsift_notices_add(notices *n, const char *format, ...)
{
    if (n->given == n->texts.size)
        n->given = n->texts.size = 0;
    n->texts.failed = false;
    char *text = buffer_reserve(&n->texts, LONGEST_MESSAGE);
    if (!text)
        return false;
    va_list arguments;
    va_start(arguments, format);
    walsift_message_format(text, LONGEST_MESSAGE, format, arguments);
    va_end(arguments);
    n->texts.size += strlen(text) + 1;
    return true;
}

size_t walsift_notices_waiting(const notices *n)
{
    return n->texts.size - n->given;
}

void walsift_notices_withdraw(notices *n, size_t waiting)
{
    n->texts.size = n->given + waiting;
}

const walsift_event *walsift_notices_next(notices *n)
{
    if (n->given == n->texts.size)
        return NULL;
    const char *text = n->texts.data + n->given;
    n->event = event_beside(NULL, WALSIFT_EVENT_NOTICE);
    n->event.name = "";
    n->event.content = (walsift_bytes){ text, strlen(text) };
    n->given += n->event.content.size + 1;
    return &n->event;
}
