/* The inside of a JSON string, with the escapes that the server's own JSON output uses. */
#ifndef WALSIFT_OUTPUT_ESCAPE_H
#define WALSIFT_OUTPUT_ESCAPE_H

#include "base/buffer.h"

enum {
    ESCAPE_GROWTH = 6, /* The most bytes that one byte can become. */
    WRITE_SLACK = 64   /* Writers copy whole blocks, so they need this much room past their last byte. */
};

/* Returns the end of what it wrote, or NULL if the text is not UTF-8. It reads nothing outside the text. */
typedef char *text_escaper(char *at, const char *text, size_t size);

text_escaper walsift_json_escape_portable;

/* The one with vector instructions, or NULL if this processor lacks them. */
text_escaper *walsift_json_vector_escaper(void);

/* At least the size after escaping, and close to it for a large text. */
uint64_t walsift_json_escaped_bound(const char *text, size_t size);

bool walsift_json_is_utf8(const char *text, size_t size);

/* Adds a string with its quotes. False if the text is not UTF-8; running out of memory sticks in `out`. */
bool walsift_json_add_string(buffer *out, text_escaper *escape, walsift_bytes text);

/* Writes the escape of a quote, a backslash or a control character. */
char *walsift_json_put_escape(char *at, uint8_t byte);

/* As buffer_reserve(), with the slack, for a size that may not fit a 32-bit machine. */
static inline char *reserve_room(buffer *out, uint64_t size)
{
    return buffer_reserve(out, size < SIZE_MAX / 2 ? (size_t)size + WRITE_SLACK : SIZE_MAX);
}

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Not zero if a byte of the word needs an escape or is outside ASCII. */
static inline uint64_t word_needs_care(uint64_t word)
{
    uint64_t control = word - EACH_BYTE(' ');
    uint64_t quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
    uint64_t backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return (word | control | quote | backslash) & EACH_BYTE(0x80);
}

#endif
