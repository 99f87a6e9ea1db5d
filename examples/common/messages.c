/* What a program says on standard error. */
#include "cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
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

char *cli_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = check_alloc(malloc(size));
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

int cli_report(const walsift_error *error, const char *text)
{
    char rendered[WALSIFT_ERROR_TEXT_SIZE];
    cli_status(NULL);
    fprintf(stderr, "%s: %s\n", program.name, walsift_error_render(error, text, rendered));
    return EXIT_FAILURE;
}

void cli_check(walsift_status status, const walsift_error *error)
{
    if (status < 0)
        exit(cli_report(error, NULL));
}
