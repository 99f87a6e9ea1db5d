#include "pgoutput/message_length.h"

#include "pgoutput/row.h"
#include "pgoutput/wire.h"

enum {
    /* Bounds the search for a terminator, which starts again whenever more input comes. */
    LONGEST_STRING = 1 << 20
};

/* The fixed part of each message: a digit is that many bytes, 's' a string, and 'v' bytes with a length. */
static const char *const layouts[] = {
    [WALSIFT_EVENT_BEGIN] = "884",
    [WALSIFT_EVENT_COMMIT] = "1888",
    [WALSIFT_EVENT_INSERT] = "4",
    [WALSIFT_EVENT_UPDATE] = "4",
    [WALSIFT_EVENT_DELETE] = "4",
    [WALSIFT_EVENT_TRUNCATE] = "",
    [WALSIFT_EVENT_MESSAGE] = "18sv",
    [WALSIFT_EVENT_RELATION] = "4ss1",
    [WALSIFT_EVENT_TYPE] = "4ss",
    [WALSIFT_EVENT_ORIGIN] = "8s",
    [WALSIFT_EVENT_STREAM_START] = "41",
    [WALSIFT_EVENT_STREAM_STOP] = "",
    [WALSIFT_EVENT_STREAM_COMMIT] = "41888",
    [WALSIFT_EVENT_STREAM_ABORT] = "44",
    [WALSIFT_EVENT_STREAM_PREPARE] = "18884s",
    [WALSIFT_EVENT_BEGIN_PREPARE] = "8884s",
    [WALSIFT_EVENT_PREPARE] = "18884s",
    [WALSIFT_EVENT_COMMIT_PREPARED] = "18884s",
    [WALSIFT_EVENT_ROLLBACK_PREPARED] = "188884s",
};

/* False at a fault, or when more bytes are needed. */
static bool skip_fields(cursor *c, const char *layout)
{
    for (; *layout && !c->failed; layout++) {
        if (*layout == 's' && cursor_left(c) > LONGEST_STRING && !memchr(c->at, 0, LONGEST_STRING))
            return false;
        if (*layout == 's')
            cursor_string(c);
        else
            cursor_take(c, *layout == 'v' ? cursor_u32(c) : (size_t)(*layout - '0'));
    }
    return !c->failed;
}

/* Gives the tuple's tag, or 0 if it is faulty. */
static uint8_t skip_tuple(cursor *c)
{
    uint8_t tag = cursor_u8(c);
    uint16_t count = cursor_u16(c);
    if (tag != 'N' && tag != 'K' && tag != 'O')
        return 0;
    for (; count > 0; count--) {
        uint8_t kind = cursor_u8(c);
        if (kind == WALSIFT_VALUE_TEXT || kind == WALSIFT_VALUE_BINARY)
            cursor_take(c, cursor_u32(c));
        else if (kind != WALSIFT_VALUE_NULL && kind != WALSIFT_VALUE_UNCHANGED)
            return 0;
    }
    return tag;
}

void walsift_skip_message(cursor *c, bool in_block)
{
    uint32_t kind = walsift_wire_kind(cursor_u8(c));
    if (in_block && wire_has_xid_prefix(kind))
        cursor_u32(c);
    if (kind == 0 || !skip_fields(c, layouts[kind]))
        return;
    if (kind >= WALSIFT_EVENT_INSERT && kind <= WALSIFT_EVENT_DELETE) {
        uint8_t tag = skip_tuple(c);
        if (kind == WALSIFT_EVENT_UPDATE && (tag == 'K' || tag == 'O'))
            skip_tuple(c);
    } else if (kind == WALSIFT_EVENT_RELATION) {
        for (uint16_t count = cursor_u16(c); count > 0 && skip_fields(c, "1s44");)
            count--;
    } else if (kind == WALSIFT_EVENT_TRUNCATE) {
        uint64_t size = 1 + (uint64_t)cursor_u32(c) * sizeof(uint32_t);
        cursor_take(c, size < SIZE_MAX ? (size_t)size : SIZE_MAX);
    } else if (kind == WALSIFT_EVENT_STREAM_ABORT && (cursor_left(c) == 0 || *c->at != '\n')) {
        /* An LSN would start with the byte of a newline only after 640 PiB of WAL. */
        skip_fields(c, "88");
    }
}
