/*
 * Writing values where room has been reserved. Each function returns the end of what it wrote, or NULL if the
 * text does not fit it.
 */
#ifndef WALSIFT_OUTPUT_PUT_H
#define WALSIFT_OUTPUT_PUT_H

#include "base/words.h"
#include "output/table.h"
#include "types/scan.h"

bool walsift_json_is_number(walsift_bytes text);

/* NaN and the infinities are null for wal2json, strings in our own lines, and no numbers for Debezium. */
char *walsift_json_put_any_number(char *at, walsift_bytes text, const walsift_json *json);

#define PUT_LITERAL(at, text) ((char *)memcpy(at, text, sizeof(text) - 1) + (sizeof(text) - 1))

static inline char *put_fragment(char *at, fragment piece)
{
    memcpy(at, piece.data, WRITE_SLACK);
    if (UNLIKELY(piece.size > WRITE_SLACK))
        memcpy(at, piece.data, piece.size);
    return at + piece.size;
}

static inline char *put_string(char *at, const char *text, size_t size, text_escaper *escape)
{
    *at++ = '"';
    if (size > 0) {
        word_pair words = size <= 16 ? copy_short(at, text, size) : (word_pair){ 0, 0 };
        bool plain = !(word_needs_care(words.first) | word_needs_care(words.last));
        at = plain ? at + size : escape(at, text, size);
        if (UNLIKELY(!at))
            return NULL;
    }
    *at++ = '"';
    return at;
}

static inline uint64_t word_has_non_digit(uint64_t word)
{
    return ((word - EACH_BYTE('0')) | (word + EACH_BYTE(0x7F - '9'))) & EACH_BYTE(0x80);
}

static inline char *put_number(char *at, const char *text, size_t size, const walsift_json *json)
{
    if (UNLIKELY(size == 0))
        return NULL;
    if (size <= 16) {
        word_pair words = copy_short(at, text, size);
        if (!(word_has_non_digit(words.first) | word_has_non_digit(words.last)) &&
            (text[0] != '0' || size == 1))
            return at + size;
    }
    return walsift_json_put_any_number(at, (walsift_bytes){ text, size }, json);
}

static inline char *put_boolean(char *at, const char *text, size_t size)
{
    if (UNLIKELY(size != 1 || (text[0] != 't') == (text[0] != 'f')))
        return NULL;
    static const char words[2][8] = { "false", "true" };
    bool is_true = text[0] == 't';
    memcpy(at, words[is_true], sizeof words[0]);
    return at + 5 - is_true;
}

static inline char *put_value(char *at, const walsift_value *value, uint8_t style, const walsift_json *json)
{
    const char *text = value->data;
    size_t size = value->size;
    if (style == STYLE_NUMBER)
        return put_number(at, text, size, json);
    if (style == STYLE_BOOLEAN)
        return put_boolean(at, text, size);
    if (UNLIKELY(style != STYLE_STRING)) {
        if (style == STYLE_NESTED)
            return put_bytes(at, (walsift_bytes){ text, size });
        if (size < 2 || text[0] != '\\' || text[1] != 'x')
            return NULL;
        text += 2;
        size -= 2;
    }
    return put_string(at, text, size, json->escape);
}

/* Each item of a list ends with a comma, and the last one gives way to the bracket. */
static inline char *close_list(char *at, char bracket)
{
    at -= at[-1] == ',';
    *at++ = bracket;
    return at;
}

#endif
