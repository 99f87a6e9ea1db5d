/* Questions about an event's kind that several stages ask. */
#ifndef WALSIFT_PGOUTPUT_EVENT_H
#define WALSIFT_PGOUTPUT_EVENT_H

#include <walsift/event.h>

#include <string.h>

static inline bool event_is_row(const walsift_event *event)
{
    return event->kind - WALSIFT_EVENT_INSERT <= WALSIFT_EVENT_DELETE - WALSIFT_EVENT_INSERT;
}

static inline bool event_begins(const walsift_event *event)
{
    return event->kind == WALSIFT_EVENT_BEGIN || event->kind == WALSIFT_EVENT_BEGIN_PREPARE;
}

/* Whether only an assembler can take it. */
static inline bool event_is_unassembled(const walsift_event *event)
{
    return event->kind >= WALSIFT_EVENT_STREAM_START && event->kind <= WALSIFT_EVENT_STREAM_PREPARE;
}

static inline bool value_is_present(const walsift_value *value)
{
    return value->kind == WALSIFT_VALUE_TEXT || value->kind == WALSIFT_VALUE_BINARY;
}

static inline bool same_value(const walsift_value *a, const walsift_value *b)
{
    return a->kind == b->kind && a->size == b->size &&
           (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

/* Whether a row change lacks a TOAST value that its old row does not hold either. */
static inline bool row_has_gaps(const walsift_event *row)
{
    for (uint32_t i = 0; row->new_values && i < row->relation->column_count; i++) {
        if (row->new_values[i].kind == WALSIFT_VALUE_UNCHANGED &&
            !(row->old_values && value_is_present(&row->old_values[i])))
            return true;
    }
    return false;
}

/* An event of this kind in the same transaction as `neighbour`, which may be NULL. */
static inline walsift_event event_beside(const walsift_event *neighbour, uint32_t kind)
{
    walsift_event event = { .struct_size = sizeof event, .kind = kind };
    if (neighbour) {
        event.xid = neighbour->xid;
        event.commit_lsn = neighbour->commit_lsn;
        event.commit_time = neighbour->commit_time;
        event.send_time = neighbour->send_time;
    }
    return event;
}

#endif
