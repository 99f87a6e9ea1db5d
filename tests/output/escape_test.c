#include "output/escape.h"
#include "support/support.h"

#include <stdlib.h>

/* Decodes each character, which the code under test does not. */
static bool model_is_utf8(const uint8_t *p, size_t size)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    for (size_t i = 0; i < size;) {
        unsigned length = 0;
        while (p[i] << length & 0x80)
            length++;
        if (length == 1 || length > 4 || length > size - i)
            return false;
        uint32_t code = p[i++] & (0x7FU >> length);
        for (unsigned k = 1; k < length; k++) {
            if (p[i] >> 6 != 2)
                return false;
            code = code << 6 | (p[i++] & 0x3FU);
        }
        if (code < smallest[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            return false;
    }
    return true;
}

static void model_escape(blob *out, const char *text, size_t size)
{
    static const char plain[] = "\"\\\b\f\n\r\t";
    blob_clear(out);
    for (size_t i = 0; i < size; i++) {
        const char *found = text[i] ? strchr(plain, text[i]) : NULL;
        if (found)
            blob_printf(out, "\\%c", "\"\\bfnrt"[found - plain]);
        else if ((uint8_t)text[i] < 0x20)
            blob_printf(out, "\\u%04x", (unsigned)text[i]);
        else
            blob_add(out, text + i, 1);
    }
}

/* The input and the output have their exact sizes, so that the sanitizer sees any step outside them. */
static bool agrees_with_model(const char *text, size_t size, blob *want)
{
    bool valid = model_is_utf8((const uint8_t *)text, size);
    model_escape(want, text, size);
    char *input = malloc(size ? size : 1);
    char *output = malloc(want->size + WRITE_SLACK);
    if (!input || !output)
        abort();
    memcpy(input, text, size);

    bool agrees = walsift_json_escaped_bound(input, size) >= want->size;
    text_escaper *escapers[] = { walsift_json_escape_portable, walsift_json_vector_escaper() };
    for (size_t i = 0; i < COUNT_OF(escapers) && escapers[i]; i++) {
        const char *end = escapers[i](output, input, size);
        agrees &= valid ? end && blob_equal(*want, (blob){ output, (size_t)(end - output), 0 }) : !end;
    }
    free(input);
    free(output);
    return agrees;
}

Test(json_escape, every_byte_at_every_place)
{
    static const size_t sizes[] = { 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 97, 130 };
    blob want = { 0 };
    char text[130];
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        for (size_t i = 0; i < sizes[s] * 256; i++) {
            memset(text, 'a', sizeof text);
            text[i / 256] = (char)i;
            if (!agrees_with_model(text, sizes[s], &want))
                fail_test("byte %zu at %zu of %zu", i % 256, i / 256, sizes[s]);
        }
    }
    blob_free(&want);
}

Test(json_escape, the_edges_of_utf8_across_block_boundaries)
{
    static const uint8_t edges[] = { 'a',  0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1,
                                     0xC2, 0xDF, 0xE0, 0xE1, 0xED, 0xF0, 0xF3, 0xF4, 0xF5 };
    static const size_t starts[] = { 0, 13, 14, 15, 28, 29, 30, 31 };
    const size_t n = COUNT_OF(edges);
    blob want = { 0 };
    char text[35];
    test_random r = random_start();
    for (size_t i = 0; i < n * n * n * n; i++) {
        size_t start = RANDOM_PICK(&r, starts);
        memset(text, 'a', sizeof text);
        for (size_t k = 0, rest = i; k < 4; k++, rest /= n)
            text[start + k] = (char)edges[rest % n];
        if (!agrees_with_model(text, start + 4, &want))
            fail_test("sequence %zu at %zu", i, start);
    }
    blob_free(&want);
}

Test(json_escape, random_texts)
{
    static const char *const pieces[] = {
        "a", "plain words here", "\"", "\\", "\n", "\x01", "\x7f", "é", "日", "😀", "\xef\xbf\xbf"
    };
    test_random r = random_start();
    blob text = { 0 };
    blob want = { 0 };
    for (size_t round = 0; round < test_size(10000); round++) {
        blob_clear(&text);
        for (size_t count = random_below(&r, 80); count > 0; count--)
            blob_printf(&text, "%s", RANDOM_PICK(&r, pieces));
        if (text.size && random_one_in(&r, 3))
            random_bytes(&r, text.data + random_below(&r, text.size), 1);
        if (!agrees_with_model(text.data, text.size, &want))
            fail_test("round %zu of seed %llu", round, (unsigned long long)r.seed);
    }
    blob_free(&text);
    blob_free(&want);
}
