/* An error as people read it, with a caret under the place in a filter or a spec. */
#include <walsift/base.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* Bytes of a long line that are shown on either side of the caret. */
    CARET_CONTEXT = 60,
    MOST_CONTINUATION_BYTES = 3
};

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static size_t next_boundary(const char *text, size_t at)
{
    for (int i = 0; i < MOST_CONTINUATION_BYTES && continues_character(text[at]); i++)
        at++;
    return at;
}

/* Control characters become one space each, so that they neither steer a terminal nor move the caret. */
static void copy_printable(char *out, const char *text, size_t size)
{
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool two_byte_control = byte == 0xC2 && i + 1 < size && ((unsigned char)text[i + 1] & 0xE0) == 0x80;
        out[length++] = (char)(byte < 0x20 || byte == 0x7F || two_byte_control ? ' ' : byte);
        i += two_byte_control;
    }
    out[length] = '\0';
}

static void write_caret_lines(char *out, size_t size, const char *text, size_t offset)
{
    size_t line = 1;
    size_t start = 0;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        start = text[i] == '\n' ? i + 1 : start;
    }
    size_t end = offset + strcspn(text + offset, "\r\n");
    bool cut_before = offset - start > CARET_CONTEXT;
    bool cut_after = end - offset > CARET_CONTEXT;
    start = cut_before ? next_boundary(text, offset - CARET_CONTEXT) : start;
    end = cut_after ? next_boundary(text, offset + CARET_CONTEXT) : end;

    char label[sizeof "LINE 18446744073709551615: ..."];
    char shown[2 * CARET_CONTEXT + MOST_CONTINUATION_BYTES + 1];
    int indent = snprintf(label, sizeof label, "LINE %zu: %s", line, cut_before ? "..." : "");
    for (size_t i = start; i < offset; i++)
        indent += !continues_character(text[i]);
    copy_printable(shown, text + start, end - start);
    snprintf(out, size, "\n%s%s%s\n%*s^", label, shown, cut_after ? "..." : "", indent, "");
}

const char *walsift_error_render(const walsift_error *error, const char *text, char *out)
{
    char place[sizeof " (at byte offset 18446744073709551615)"] = "";
    if (!text && error->offset != WALSIFT_NO_OFFSET)
        snprintf(place, sizeof place, " (at byte offset %" PRIu64 ")", error->offset);
    bool has_code = error->sqlstate[0] != '\0';
    size_t length = (size_t)snprintf(out, WALSIFT_ERROR_TEXT_SIZE, "%s%s%s%s%s", error->message, place,
                                     has_code ? " (SQLSTATE " : "", error->sqlstate, has_code ? ")" : "");
    if (text && error->offset <= strlen(text))
        write_caret_lines(out + length, WALSIFT_ERROR_TEXT_SIZE - length, text, (size_t)error->offset);
    return out;
}
