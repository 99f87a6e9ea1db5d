/*
 * No column can hold a separator or a quote, so one splitter serves every layout, and each field is known by
 * its own shape.
 */
#include "pgoutput/psql_text.h"

#include "base/error.h"
#include "pgoutput/detect.h"

enum {
    LONGEST_REMARK = 80
};

/* Bytes past ASCII are a byte-order mark, or the lines of psql's Unicode style. */
static bool is_separator(uint8_t byte)
{
    return byte >= 0x80 || (byte != 0 && strchr(" \t\r|,;\"()+-", byte));
}

static void skip_separators(cursor *c)
{
    while (cursor_left(c) > 0 && is_separator(*c->at))
        c->at++;
}

static walsift_bytes take_field(cursor *c)
{
    const uint8_t *start = c->at;
    while (cursor_left(c) > 0 && !is_separator(*c->at))
        c->at++;
    return (walsift_bytes){ (const char *)start, (size_t)(c->at - start) };
}

/* Above 15 for a byte that is no hex digit. */
static unsigned hex_value(uint8_t byte)
{
    unsigned digit = byte - (unsigned)'0';
    unsigned letter = (byte | 0x20U) - 'a';
    return digit < 10 ? digit : letter < 6 ? letter + 10 : UINT8_MAX;
}

/* COPY's text format doubles the backslash. */
static bool take_hex_prefix(cursor *c)
{
    const uint8_t *at = c->at;
    while (at < c->end && *at == '\\')
        at++;
    if (at == c->at || at == c->end || *at != 'x')
        return false;
    c->at = at + 1;
    return true;
}

static walsift_status read_hex(cursor *c, buffer *message, walsift_error *error)
{
    buffer_clear(message);
    char *out = buffer_reserve(message, cursor_left(c) / 2);
    if (!out)
        return FAIL_NOMEM(error);
    const uint8_t *at = c->at;
    for (; c->end - at >= 2; at += 2) {
        unsigned high = hex_value(at[0]);
        unsigned low = hex_value(at[1]);
        if ((high | low) > 0xF)
            break;
        *out++ = (char)(high << 4 | low);
    }
    message->size = (size_t)(at - c->at) / 2;
    c->at = at;
    if (memchr(at, '.', cursor_left(c) < 2 ? cursor_left(c) : 2))
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "psql has wrapped the data; run the query with -A");
    if (cursor_left(c) > 0 && *at != 0 && !is_separator(*at))
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "the data is not pairs of hex digits");
    return WALSIFT_OK;
}

static bool is_column_name(walsift_bytes field)
{
    static const char *const names[] = { "lsn", "xid", "data", "pg_logical_slot_peek_binary_changes",
                                         "pg_logical_slot_get_binary_changes" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t same = 0;
        while (same < field.size && names[i][same] && (field.data[same] | 0x20) == (names[i][same] | 0x20))
            same++;
        if (same == field.size && !names[i][same])
            return true;
    }
    return false;
}

static bool read_number(walsift_bytes field, uint64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < field.size; i++) {
        if (field.data[i] < '0' || field.data[i] > '9')
            return false;
        *out = *out * 10 + (uint64_t)(field.data[i] - '0');
    }
    return field.size > 0;
}

static bool read_lsn(walsift_bytes field, walsift_lsn *out)
{
    char text[WALSIFT_LSN_TEXT_SIZE] = "";
    return field.size < sizeof text && memchr(field.data, '/', field.size) &&
           walsift_lsn_parse(memcpy(text, field.data, field.size), out, NULL) == WALSIFT_OK;
}

/* "(3 rows)", in any language. */
static bool read_footer(cursor c, uint64_t *row_count)
{
    if (cursor_u8(&c) != '(' || memchr(c.at, '\\', cursor_left(&c)) || !memchr(c.at, ')', cursor_left(&c)))
        return false;
    return read_number(take_field(&c), row_count);
}

/* What psql prints around a result for the usual lines of a .psqlrc, or for a SET before the query. */
static bool is_remark(walsift_bytes text)
{
    static const char *const starts[] = {
        "Timing is ",           "Time: ",   "Null display is ",  "Pager ",          "Border style is ",
        "Line style is ",       "Unicode ", "Output format is ", "Tuples only is ", "Field separator is ",
        "Expanded display is ", "SET"
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t size = strlen(starts[i]);
        if (text.size >= size && memcmp(text.data, starts[i], size) == 0)
            return text.size < LONGEST_REMARK && !memchr(text.data, '\\', text.size);
    }
    return false;
}

static walsift_status foreign_line(walsift_bytes text, walsift_error *error)
{
    const char *meaning = walsift_detect_name_text(text);
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "%s",
                meaning ? meaning
                        : "this is text, but not a row of pg_logical_slot_peek_binary_changes(): expected "
                          "an LSN, an xid and data that starts with \\x, or only that data");
}

walsift_status walsift_psql_text_read(walsift_bytes text, psql_line *out, buffer *message,
                                      walsift_error *error)
{
    cursor c = cursor_over(text.data, text.size);
    *out = (psql_line){ .kind = LINE_FOOTER };
    if (read_footer(c, &out->row_count))
        return WALSIFT_OK;
    out->kind = LINE_BLANK;
    if (is_remark(text))
        return WALSIFT_OK;
    size_t names = 0;
    size_t places = 0;
    size_t messages = 0;
    for (skip_separators(&c); cursor_left(&c) > 0; skip_separators(&c)) {
        if (take_hex_prefix(&c)) {
            TRY(read_hex(&c, message, error));
            messages++;
            continue;
        }
        walsift_bytes field = take_field(&c);
        uint64_t xid;
        if (read_number(field, &xid) || read_lsn(field, &out->lsn))
            places++;
        else if (is_column_name(field))
            names++;
        else
            return foreign_line(text, error);
    }
    out->kind = messages ? LINE_MESSAGE : names ? LINE_HEADER : LINE_BLANK;
    bool fits = messages ? messages == 1 && names == 0 && places <= 2 : places == 0;
    return fits ? WALSIFT_OK : foreign_line(text, error);
}
