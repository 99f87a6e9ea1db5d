#include "types/text_builder.h"

enum {
    FIRST_CAPACITY = 48
};

void walsift_text_add(text_builder *t, walsift_bytes text)
{
    if (t->status != WALSIFT_OK || !text.size)
        return;
    if (text.size > t->capacity - t->size) {
        if (t->size + text.size > MAX_VALUE_BYTES) {
            t->status = FAIL_VALUE(t->context, "54000", "a text would be longer than 1 GiB");
            return;
        }
        t->capacity = 2 * t->size + text.size + FIRST_CAPACITY;
        char *larger = arena_alloc(t->context->arena, t->capacity);
        if (!larger) {
            t->status = FAIL_NOMEM(t->context->error);
            return;
        }
        t->data = t->size ? memcpy(larger, t->data, t->size) : larger;
    }
    memcpy(t->data + t->size, text.data, text.size);
    t->size += text.size;
    count_work(t->context, text.size + STEP_WORK);
}

void walsift_text_add_number(text_builder *t, uint64_t number)
{
    char digits[sizeof "18446744073709551615"];
    walsift_text_add(t, bytes_between(digits, put_digits(digits, number, 1)));
}

static bool is_among(char c, const char *characters)
{
    return c && strchr(characters, c);
}

void walsift_text_add_quoted(text_builder *t, walsift_bytes text, char quote, const char *special,
                             char escape)
{
    text_add_char(t, quote);
    const char *start = text.data, *end = start + text.size;
    for (const char *at = start; at < end; at++) {
        if (!is_among(*at, special))
            continue;
        walsift_text_add(t, bytes_between(start, at));
        text_add_char(t, (char)(escape ? escape : *at));
        start = at;
    }
    walsift_text_add(t, bytes_between(start, end));
    text_add_char(t, quote);
}

void walsift_text_add_part(text_builder *t, walsift_bytes text, const char *marks)
{
    bool quoted = !text.size;
    for (size_t i = 0; i < text.size && !quoted; i++)
        quoted =
            ascii_is_space(text.data[i]) || is_among(text.data[i], "\"\\") || is_among(text.data[i], marks);
    if (quoted)
        walsift_text_add_quoted(t, text, '"', "\"\\", 0);
    else
        walsift_text_add(t, text);
}

/* Writes what the part stands for to `at`, unless that is NULL, and gives its size. */
static size_t decode_part(scanner *s, const char *ends, char *at)
{
    size_t size = 0;
    for (bool quoted = false; !scan_done(s) && (quoted || !is_among(*s->at, ends));) {
        char c = *s->at++;
        if (c == '\\' && !scan_done(s)) {
            c = *s->at++;
        } else if (c == '"' && !(quoted && scan_take(s, '"'))) {
            quoted = !quoted;
            continue;
        }
        if (at)
            at[size] = c;
        size++;
    }
    return size;
}

walsift_status walsift_scan_part(scanner *s, const char *ends, walsift_bytes *out, type_context *context)
{
    scanner again = *s;
    size_t size = decode_part(s, ends, NULL);
    count_work(context, size + STEP_WORK);
    *out = (walsift_bytes){ s->at == again.at ? NULL : again.at, size };
    if (size == (size_t)(s->at - again.at))
        return WALSIFT_OK;
    char *decoded;
    TRY_ALLOC(context, decoded, size);
    *out = (walsift_bytes){ decoded, decode_part(&again, ends, decoded) };
    return WALSIFT_OK;
}
