/* What a program says on standard error. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* Bytes of a long line that are shown on either side of the caret. */
    CARET_CONTEXT = 60,
    LONGEST_LINE = 8192,
    /* So many bytes fit an error's message even if each is escaped. */
    PIECE_BYTES = 100
};

static bool status_shown;

void cli_status(const char *line)
{
    struct winsize terminal = { 0 };
    int width =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 1 ? terminal.ws_col - 1 : 79;
    if (line || status_shown)
        fprintf(stderr, "\r%.*s\033[K", width, line ? line : "");
    status_shown = line != NULL;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* The library escapes the control characters of an error's message, so the text goes through one in pieces.
 */
static void put_escaped(const char *text)
{
    while (*text) {
        size_t size = strnlen(text, PIECE_BYTES);
        size += continues_character(text[size]);
        char piece[PIECE_BYTES + 2];
        snprintf(piece, size + 1, "%s", text);
        walsift_error escaped;
        walsift_error_set(&escaped, WALSIFT_ERR_USAGE, piece);
        fputs(escaped.message, stderr);
        text += size;
    }
}

static __attribute__((format(printf, 1, 0))) void say(const char *format, va_list arguments)
{
    char line[LONGEST_LINE];
    vsnprintf(line, sizeof line, format, arguments);
    cli_status(NULL);
    fprintf(stderr, "%s: ", program.name);
    put_escaped(line);
    fputc('\n', stderr);
}

void cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Usage: %s %s\nTry '%s --help'.\n", program.name, program.synopsis, program.name);
    exit(EXIT_USAGE);
}

void cli_exit_errno(const char *verb, const char *path)
{
    cli_say("cannot %s %s: %s", verb, path, strerror(errno));
    exit(EXIT_FAILURE);
}

/* The C1 controls, U+0080 to U+009F, take two bytes in UTF-8. */
static size_t control_size(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    return *at < 0x20 || *at == 0x7F ? 1 : *at == 0xC2 && (at[1] & 0xE0) == 0x80 ? 2 : 0;
}

static void show_caret(const char *text, size_t offset)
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
    for (start = cut_before ? offset - CARET_CONTEXT : start;
         start < offset && continues_character(text[start]);)
        start++;
    for (end = cut_after ? offset + CARET_CONTEXT : end; continues_character(text[end]);)
        end++;

    int indent = fprintf(stderr, "LINE %zu: %s", line, cut_before ? "..." : "");
    for (size_t i = start; i < end; i++) {
        /* A space takes a control character's place, which keeps the caret in its column. */
        size_t control = control_size(text + i);
        fputc(control ? ' ' : text[i], stderr);
        indent += i < offset && !continues_character(text[i]);
        i += control == 2;
    }
    fprintf(stderr, "%s\n%*s^\n", cut_after ? "..." : "", indent, "");
}

int cli_report(const walsift_error *error, const char *text)
{
    char place[48] = "";
    if (!text && error->offset != WALSIFT_NO_OFFSET)
        snprintf(place, sizeof place, " (at byte offset %" PRIu64 ")", error->offset);
    cli_say("%s%s%s%s%s", error->message, place, *error->sqlstate ? " (SQLSTATE " : "", error->sqlstate,
            *error->sqlstate ? ")" : "");
    if (text && error->offset <= strlen(text))
        show_caret(text, (size_t)error->offset);
    return EXIT_FAILURE;
}

void cli_check(walsift_status status, const walsift_error *error)
{
    if (status < 0)
        exit(cli_report(error, NULL));
}
