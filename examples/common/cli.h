/* Options, messages and exit codes, the same in every program. */
#ifndef WALSIFT_EXAMPLES_CLI_H
#define WALSIFT_EXAMPLES_CLI_H

#include "failure.h"

enum {
    EXIT_USAGE = 2,
    /* The ids of options without a short form start here; shared tables count down from INT16_MAX. */
    FIRST_LONG_OPTION = 256
};

#define EXIT_CODES_HELP "It exits with 0, with 1 on a failure, or with 2 on wrong usage."

/* A table of options ends with a zeroed one. */
typedef struct {
    int id; /* The letter of its short form, if it has one. */
    const char *name;
    const char *value; /* What --help calls its value; NULL if it takes none. */
    const char *help;
} cli_option;

typedef struct {
    const char *name;
    const char *synopsis;
    const char *about;
    const cli_option *options[12];
} cli_program;

/* Each program defines this. */
extern const cli_program program;

/* The id of the next option, or 0 after the last. It handles --help, --version and unknown options itself. */
int cli_next_option(int argc, char **argv, const char **value);

/* After the options: the one operand allowed, or NULL. With a NULL `name`, none is allowed. */
const char *cli_operand(int argc, char **argv, const char *name);

/* Each prints a line on standard error, after the program's name, with control characters escaped. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void cli_usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Formatted text, for free(). It exits without the memory. */
char *cli_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says that it cannot `verb` a file, by errno, and exits with EXIT_FAILURE. */
_Noreturn void cli_exit_errno(const char *verb, const char *path);

/*
 * Prints an error, and returns EXIT_FAILURE. If its offset lies in `text`, it shows that line with a caret.
 */
int cli_report(const walsift_error *error, const char *text);

/* Exits with EXIT_FAILURE if `status` is a failure. */
void cli_check(walsift_status status, const walsift_error *error);

/* These read an option's value, and exit with EXIT_USAGE if it is wrong. */
walsift_lsn cli_lsn(const char *option, const char *value);
uint64_t cli_number(const char *option, const char *value, uint64_t least, uint64_t most);
uint64_t cli_bytes(const char *option, const char *value);
/* The index of `value` in `choices`, which ends with NULL. */
uint32_t cli_choice(const char *option, const char *value, const char *const *choices);

/* A line on the terminal that each call replaces, and that other messages erase. NULL erases it. */
void cli_status(const char *line);

#endif
