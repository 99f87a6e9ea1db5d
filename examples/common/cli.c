/* Reading the command line. */
#include "cli.h"

#include "man_page.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MOST_OPTIONS = 128,
    HELP_COLUMN = 30,
    /* What getopt_long() returns for --help, since '?' is its word for a mistake. */
    LONG_HELP = INT16_MAX,
    MAN_PAGE = INT16_MAX - 1
};

static const cli_option standard_options[] = {
    { '?', "help", NULL, "show this help" },
    { 'V', "version", NULL, "show the version" },
    { MAN_PAGE, "man-page", NULL, "print the source of the manual page" },
    { 0 },
};

static size_t list_options(const cli_option *all[MOST_OPTIONS])
{
    size_t count = 0;
    size_t tables = sizeof program.options / sizeof program.options[0];
    for (size_t t = 0; t <= tables; t++) {
        const cli_option *option = t < tables ? program.options[t] : standard_options;
        for (; option && option->id && count < MOST_OPTIONS; option++) {
            /* Two tables can share an option, which the first then describes. */
            size_t same = 0;
            while (same < count && all[same]->id != option->id)
                same++;
            if (same == count)
                all[count++] = option;
        }
    }
    return count;
}

static _Noreturn void show_help(const cli_option *const *all, size_t count)
{
    printf("Usage: %s %s\n\n%s\n\nOptions:\n", program.name, program.synopsis, program.about);
    for (size_t i = 0; i < count; i++) {
        int width = all[i]->id < FIRST_LONG_OPTION ? printf("  -%c, ", all[i]->id) : printf("      ");
        width += printf("--%s %s", all[i]->name, all[i]->value ? all[i]->value : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", all[i]->help);
    }
    puts("\n" EXIT_CODES_HELP);
    exit(EXIT_SUCCESS);
}

/*
 * A standard descriptor that is closed would go to the next socket or file, and take our output there. One
 * that is open the wrong way round keeps the place, and still fails.
 */
static void reserve_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 &&
            open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            cli_exit_errno("open", "/dev/null");
    }
}

int cli_next_option(int argc, char **argv, const char **value)
{
    reserve_standard_descriptors();
    const cli_option *all[MOST_OPTIONS];
    size_t count = list_options(all);
    struct option long_forms[MOST_OPTIONS + 1] = { 0 };
    char short_forms[2 * MOST_OPTIONS + 2] = ":";
    for (size_t i = 0, size = 1; i < count; i++) {
        long_forms[i] = (struct option){ all[i]->name, all[i]->value ? required_argument : no_argument, NULL,
                                         all[i]->id == '?' ? LONG_HELP : all[i]->id };
        if (all[i]->id < FIRST_LONG_OPTION && all[i]->id != '?')
            short_forms[size++] = (char)all[i]->id;
        if (all[i]->id < FIRST_LONG_OPTION && all[i]->value)
            short_forms[size++] = ':';
    }

    int id = getopt_long(argc, argv, short_forms, long_forms, NULL);
    *value = optarg;
    if (id == LONG_HELP || (id == '?' && optopt == '?'))
        show_help(all, count);
    if (id == MAN_PAGE)
        exit(man_page_print(all, count));
    if (id == 'V') {
        printf("%s %s\n", program.name, walsift_version());
        exit(EXIT_SUCCESS);
    }
    if (id == ':')
        cli_usage_error("%s needs a value", argv[optind - 1]);
    if (id == '?' && optopt > 0 && optopt < FIRST_LONG_OPTION && !strchr(short_forms + 1, optopt))
        cli_usage_error("unknown option -%c", optopt);
    /* What follows '=' could be a password. */
    if (id == '?')
        cli_usage_error(optopt ? "%.*s takes no value" : "unknown option %.*s",
                        (int)strcspn(argv[optind - 1], "="), argv[optind - 1]);
    return id < 0 ? 0 : id;
}

const char *cli_operand(int argc, char **argv, const char *name)
{
    if (!name && optind < argc)
        cli_usage_error("it takes options only; quote a value that holds spaces");
    if (argc - optind > 1)
        cli_usage_error("it takes one %s, and got %d; quote a value that holds spaces", name, argc - optind);
    return optind < argc ? argv[optind] : NULL;
}

walsift_lsn cli_lsn(const char *option, const char *value)
{
    walsift_lsn lsn;
    walsift_error error;
    if (walsift_lsn_parse(value, &lsn, &error) != WALSIFT_OK)
        cli_usage_error("%s: %s", option, error.message);
    return lsn;
}

static bool read_digits(const char *value, uint64_t *number, const char **rest)
{
    char *end;
    errno = 0;
    *number = strtoull(value, &end, 10);
    *rest = end;
    return *value >= '0' && *value <= '9' && errno == 0;
}

uint64_t cli_number(const char *option, const char *value, uint64_t least, uint64_t most)
{
    uint64_t number;
    const char *rest;
    if (!read_digits(value, &number, &rest) || *rest || number < least || number > most)
        cli_usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option, least,
                        most, value);
    return number;
}

uint64_t cli_bytes(const char *option, const char *value)
{
    static const char *const units[][3] = {
        { "", "B", "bytes" }, { "k", "kB", "KiB" }, { "M", "MB", "MiB" }, { "G", "GB", "GiB" }
    };
    uint64_t number;
    const char *rest;
    bool readable = read_digits(value, &number, &rest) && number > 0;
    rest += *rest == ' ';
    for (unsigned i = 0; readable && i < sizeof units / sizeof units[0][0]; i++) {
        unsigned shift = i / 3 * 10;
        if (strcasecmp(rest, units[i / 3][i % 3]) == 0 && number <= UINT64_MAX >> shift)
            return number << shift;
    }
    cli_usage_error("%s takes a size such as 512kB or 64MB, not \"%s\"", option, value);
}

uint32_t cli_choice(const char *option, const char *value, const char *const *choices)
{
    char listed[128] = "";
    for (uint32_t i = 0; choices[i]; i++) {
        if (strcasecmp(value, choices[i]) == 0)
            return i;
        size_t size = strlen(listed);
        snprintf(listed + size, sizeof listed - size, "%s%s",
                 i == 0           ? ""
                 : choices[i + 1] ? ", "
                                  : " or ",
                 choices[i]);
    }
    cli_usage_error("%s takes %s, not \"%s\"", option, listed, value);
}
