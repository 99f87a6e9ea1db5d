#include "man_page.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A dot or an apostrophe that starts a line would be a request, and the others would be typeset. */
static void put_text(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '.' && (i == 0 || text[i - 1] == '\n'))
            fputs("\\&", stdout);
        if (text[i] == '-' || text[i] == '\'' || text[i] == '\\')
            fputs(text[i] == '-' ? "\\-" : text[i] == '\'' ? "\\(aq" : "\\e", stdout);
        else
            fputs(text[i] == '\n' && text[i + 1] == '\n' ? "\n.PP" : (char[]){ text[i], '\0' }, stdout);
    }
}

static void put(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    put_text(text, strlen(text));
    fputs(after, stdout);
}

static void put_summary(void)
{
    const char *about = program.about;
    size_t size = strcspn(about, ".\n");
    put(".SH NAME\n", program.name, " \\- ");
    putchar(*about | ('a' ^ 'A'));
    put_text(about + 1, size - 1);
    putchar('\n');
}

int man_page_print(const cli_option *const *options, size_t count)
{
    put(".TH ", program.name, " 1 \"\" ");
    printf("\"walsift %s\"\n.nh\n.ad l\n", walsift_version());
    put_summary();
    put(".SH SYNOPSIS\n\\fB", program.name, "\\fR ");
    put("", program.synopsis, "\n");
    put(".SH DESCRIPTION\n", program.about, "\n.SH OPTIONS\n");
    for (size_t i = 0; i < count; i++) {
        fputs(".TP\n", stdout);
        if (options[i]->id < FIRST_LONG_OPTION)
            printf("\\fB\\-%c\\fR, ", options[i]->id);
        put("\\fB\\-\\-", options[i]->name, "\\fR");
        if (options[i]->value)
            put(" \\fI", options[i]->value, "\\fR");
        put("\n", options[i]->help, "\n");
    }
    put(".SH EXIT STATUS\n", EXIT_CODES_HELP, "\n");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
