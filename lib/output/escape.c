#include "output/escape.h"

#include "types/scan.h"

static bool needs_escape(uint8_t byte)
{
    return byte < ' ' || byte == '"' || byte == '\\';
}

char *walsift_json_put_escape(char *at, uint8_t byte)
{
    static const char letters[' '] = { ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f', ['\r'] = 'r' };
    at[0] = '\\';
    at[1] = (char)(byte < ' ' ? letters[byte] : (char)byte);
    if (at[1])
        return at + 2;
    return put_hex_byte(put_bytes(at + 1, bytes_of("u00")), byte);
}

/* The length of the character that starts with a byte outside ASCII; 0 if it is malformed. */
static size_t character_size(const uint8_t *p, size_t left)
{
    size_t size = p[0] >= 0xF0 ? 4 : p[0] >= 0xE0 ? 3 : 2;
    if (p[0] < 0xC2 || p[0] > 0xF4 || size > left)
        return 0;

    /* The second byte rules out overlong forms, surrogates, and what lies above U+10FFFF. */
    unsigned lowest = p[0] == 0xE0 ? 0xA0 : p[0] == 0xF0 ? 0x90 : 0x80;
    unsigned highest = p[0] == 0xED ? 0x9F : p[0] == 0xF4 ? 0x8F : 0xBF;
    if (p[1] < lowest || p[1] > highest)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((p[i] & 0xC0) != 0x80)
            return 0;
    return size;
}

bool walsift_json_is_utf8(const char *text, size_t size)
{
    const uint8_t *p = (const uint8_t *)text;
    for (size_t i = 0, step; i < size; i += step) {
        step = p[i] < 0x80 ? 1 : character_size(p + i, size - i);
        if (step == 0)
            return false;
    }
    return true;
}

char *walsift_json_escape_portable(char *at, const char *text, size_t size)
{
    const uint8_t *p = (const uint8_t *)text;
    uint8_t all_bits = 0;
    for (size_t i = 0; i < size;) {
        size_t stop = size;
        if (size - i >= 8) {
            uint64_t word;
            memcpy(&word, p + i, 8);
            stop = i + 8;
            if (!word_needs_care(word)) {
                memcpy(at, &word, 8);
                at += 8;
                i = stop;
            }
        }
        for (; i < stop; i++) {
            all_bits |= p[i];
            if (needs_escape(p[i]))
                at = walsift_json_put_escape(at, p[i]);
            else
                *at++ = text[i];
        }
    }
    return all_bits < 0x80 || walsift_json_is_utf8(text, size) ? at : NULL;
}

uint64_t walsift_json_escaped_bound(const char *text, size_t size)
{
    enum {
        BLOCK = 128
    };
    uint64_t escapes = size % BLOCK;
    for (size_t start = 0; size - start >= BLOCK; start += BLOCK) {
        /* A count that fits a byte, over a fixed length, is what compilers turn into vector code. */
        uint8_t count = 0;
        for (size_t i = 0; i < BLOCK; i++) {
            uint8_t byte = (uint8_t)text[start + i];
            count = (uint8_t)(count + ((byte < ' ') | (byte == '"') | (byte == '\\')));
        }
        escapes += count;
    }
    return size + escapes * (ESCAPE_GROWTH - 1);
}

bool walsift_json_add_string(buffer *out, text_escaper *escape, walsift_bytes text)
{
    char *at = reserve_room(out, walsift_json_escaped_bound(text.data, text.size) + 2);
    if (!at)
        return true;
    *at++ = '"';
    at = escape(at, text.data ? text.data : "", text.size);
    if (!at)
        return false;
    *at++ = '"';
    out->size = (size_t)(at - out->data);
    return true;
}
