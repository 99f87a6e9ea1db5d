#include "support/blob.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What the test keeps stays reachable from here, so the leak checker passes over it. */
static _Atomic(struct kept *) all_kept;

struct kept {
    struct kept *older;
    void *memory;
};

void fail_test(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = format_text_v(format, arguments);
    va_end(arguments);
    cr_assert_fail("%s", message);
    abort();
}

static void *must_have(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

static void *keep(void *memory)
{
    struct kept *entry = must_have(malloc(sizeof *entry));
    entry->memory = memory;
    entry->older = atomic_exchange(&all_kept, entry);
    return memory;
}

void *test_memory(size_t size)
{
    return keep(must_have(calloc(1, size + 1)));
}

static char *reserve(blob *b, size_t extra)
{
    if (!b->data || b->size + extra >= b->capacity) {
        b->capacity = (b->size + extra) * 2 + 1;
        b->data = must_have(realloc(b->data, b->capacity));
    }
    return b->data + b->size;
}

void blob_add(blob *b, const void *data, size_t size)
{
    char *room = reserve(b, size);
    if (size)
        memcpy(room, data, size);
    room[size] = '\0';
    b->size += size;
}

void blob_vprintf(blob *b, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    vsnprintf(reserve(b, size), size + 1, format, arguments);
    b->size += size;
}

void blob_printf(blob *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    blob_vprintf(b, format, arguments);
    va_end(arguments);
}

void blob_clear(blob *b)
{
    b->size = 0;
    blob_add(b, "", 0);
}

void blob_free(blob *b)
{
    free(b->data);
    *b = (blob){ 0 };
}

bool blob_equal(blob a, blob b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

blob blob_keep(blob b)
{
    blob_add(&b, "", 0);
    keep(b.data);
    return b;
}

blob blob_of(const char *text)
{
    return (blob){ .data = (char *)text, .size = strlen(text) };
}

const char *format_text_v(const char *format, va_list arguments)
{
    blob text = { 0 };
    blob_vprintf(&text, format, arguments);
    return blob_keep(text).data;
}

const char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text_v(format, arguments);
    va_end(arguments);
    return text;
}

size_t count_matches(const char *text, const char *part)
{
    size_t count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + strlen(part), part))
        count++;
    return count;
}

/* The part of a line around `at`, since lines can be very long. */
static const char *excerpt(const char *line, size_t at)
{
    const char *start = line + (at > 200 ? at - 200 : 0);
    size_t size = strcspn(start, "\n");
    return *start ? format_text("%.*s", (int)(size < 400 ? size : 400), start) : "(the end)";
}

void expect_same_lines(const char *name, const char *got, const char *want)
{
    size_t at = 0;
    size_t line = 1;
    size_t line_start = 0;
    for (; got[at] && got[at] == want[at]; at++) {
        if (got[at] == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    size_t column = at - line_start;
    cr_expect(got[at] == want[at], "%s: line %zu differs at byte %zu\n got: %s\nwant: %s", name, line, column,
              excerpt(got + line_start, column), excerpt(want + line_start, column));
}

blob file_read(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        fail_test("cannot open %s: %s", path, strerror(errno));
    blob content = { 0 };
    char chunk[1 << 14];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file)) > 0;)
        blob_add(&content, chunk, size);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        fail_test("cannot read %s", path);
    return blob_keep(content);
}

void file_write(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wbe");
    if (!file)
        fail_test("cannot create %s: %s", path, strerror(errno));
    bool failed = size && fwrite(data, 1, size, file) != size;
    if (fclose(file) != 0 || failed)
        fail_test("cannot write %s: %s", path, strerror(errno));
}

const char *text_tail(blob text)
{
    const size_t most = 3000;
    return text.data + (text.size > most ? text.size - most : 0);
}

const char *file_tail(const char *path)
{
    return text_tail(file_read(path));
}

blob frozen_fixture(const char *path, const void *data, size_t size)
{
    const char *whole = format_text("%s/%s", SOURCE_ROOT, path);
    if (getenv("WALSIFT_FREEZE") && access(whole, F_OK) != 0)
        file_write(whole, data, size);
    return file_read(whole);
}
