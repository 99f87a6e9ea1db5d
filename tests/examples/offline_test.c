#include "pgoutput/captures.h"

static const char *const programs[] = { "walsift-dump", "walsift-filter --table a", "walsift-suppress" };

static const char *saved(const char *name, blob bytes)
{
    const char *path = scratch_path(name);
    file_write(path, bytes.data, bytes.size);
    return path;
}

Test(offline, usage_and_failures_have_their_exit_codes)
{
    static const struct {
        const char *command; /* With the input on standard input. */
        int status;
        const char *said;
    } rows[] = {
        { "walsift-dump --nonsense", 2, "unknown option --nonsense" },
        { "walsift-dump -h", 2, "unknown option -h" },
        { "walsift-dump '-?' >&2", 0, "  -?, --help" },
        { "walsift-dump one two", 2, "it takes one FILE" },
        { "walsift-dump --memory-budget lots", 2, "takes a size" },
        { "walsift-dump /nonexistent/file", 1, "cannot read /nonexistent/file: No such file" },
        { "walsift-dump /", 1, "Is a directory" },
        { "walsift-dump >/dev/full", 1, "cannot write the output: No space left" },
        { "walsift-suppress >/dev/ptmx", 2, "not written to a terminal" },
        { "gzip | walsift-suppress", 1, "this is gzip" },
        { "walsift-dump | walsift-filter --table a", 1, "walsift-dump's own" },
        { "walsift-filter", 2, "--table SPEC is required" },
        { "walsift-filter --table", 2, "--table needs a value" },
        { "walsift-filter --table a --policy guess", 2, "takes converge, drop or fail" },
        { "walsift-filter --table 'a WHERE (id > > 1)'", 2,
          "(SQLSTATE 42601)\nLINE 1: a WHERE (id > > 1)\n                      ^\n" },
        { "walsift-filter --table 'a WHERE (id > 0\nAND nope)'", 1,
          "(SQLSTATE 42703)\nLINE 2: AND nope)\n            ^\n" },
        { "walsift-filter --table 'a WHERE (1 / (id - 1) = 1)'", 1, "Insert on table \"public.a\" at LSN" },
        { "walsift-filter --table \"a WHERE (v < 'y')\"", 1, "collation" },
        { "walsift-filter --table \"a WHERE (v < 'y')\" --collation C --policy fail", 1,
          "REPLICA IDENTITY FULL" },
        { "walsift-filter --table \"a WHERE (v = 'x')\" --policy converge", 1, "update-only" },
        { "walsift-filter --table typo", 0, "the spec for \"public.typo\" matched no table" },
        { "walsift-suppress -", 0, "dropped 1 of 2 transactions, and saved 107 bytes" },
    };
    const char *input = saved("input", script_capture("B1 Ra Ia(1,x) Ua(1,~) C B2 C"));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result result = shell_run("exec <%s; %s", input, rows[i].command);
        cr_expect(result.status == rows[i].status && strstr(result.err.data, rows[i].said), "%s: %d: %s",
                  rows[i].command, result.status, result.err.data);
    }
}

Test(offline, a_flagged_row_is_written_with_its_flag_or_not_at_all)
{
    static const struct {
        const char *change, *options;
        int status;
        const char *said, *written;
    } rows[] = {
        { "Ua(1,x)", "--policy converge", 1, "a capture cannot mark an update of public.a as uncertain", "" },
        { "Ua(1,x)", "--policy drop", 1, "--policy drop flags some changes", "" },
        { "DaK(1,-)", "--policy converge", 1, "a delete of public.a as uncertain", "" },
        { "Ua(1,x)", "--policy converge --format json --wal2json", 1, "wal2json's format cannot mark", "" },
        { "Ua(1,x)", "--policy converge --format json", 0, "", "\"uncertain\":true" },
        { "Ua(1,~)", "--policy converge --format json", 0, "", "\"update_only\":true" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *input = saved("input", script_capture(format_text("B1 Ra %s C", rows[i].change)));
        process_result result =
            shell_run("walsift-filter --table \"a WHERE (v = 'x')\" %s %s", rows[i].options, input);
        cr_expect(result.status == rows[i].status && strstr(result.err.data, rows[i].said) &&
                      strstr(result.out.data, rows[i].written),
                  "%s %s: %d: %s", rows[i].change, rows[i].options, result.status, result.err.data);
    }
}

Test(offline, control_characters_never_reach_standard_error)
{
    const char *odd = "\033[2J\a\xC2\x9B\x7F";
    const struct {
        const char *name, *arguments[3], *said;
    } rows[] = {
        { "file",
          { "walsift-dump", format_text("%s\nforged", odd) },
          "\\x1b[2J\\x07\\xc2\\x9b\\x7f\\x0aforged" },
        { "option", { "walsift-dump", format_text("--%s", odd) }, "unknown option --\\x1b[2J" },
        { "long value",
          { "walsift-dump", "--memory-budget", format_text("%0148d%s", 0, odd) },
          "0\\x1b[2J\\x07\\xc2\\x9b" },
        { "routes file", { "walsift-route", "--routes", odd }, "cannot read \\x1b[2J" },
        { "caret line",
          { "walsift-filter", "--table", format_text("a WHERE ('%s' > >)", odd) },
          "LINE 1: a WHERE (' [2J   ' > >)\n                             ^\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *const *given = rows[i].arguments;
        const char *said = process_run(ARGS(given[0], given[1], given[2]), NO_INPUT).err.data;
        cr_expect(strstr(said, rows[i].said) && !strpbrk(said, "\033\a\x9B\x7F"), "%s: %s", rows[i].name,
                  said);
    }
}

Test(offline, a_filter_follows_the_stated_time_zone)
{
    static const struct {
        const char *zone;
        size_t rows;
    } rows[] = { { "UTC", 0 }, { "<+09>-09", 1 } };
    static const char spec[] = "a WHERE (timestamptz '2026-01-01 09:00' = timestamptz '2026-01-01 00:00+00')";
    blob input = script_capture("B1 Ra Ia(1,x) C");
    const char *routes = saved("routes", blob_of(spec));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        blob lines = process_output(
            ARGS("walsift-filter", "--format=json", "--time-zone", rows[i].zone, "--table", spec), input);
        cr_expect_eq(count_matches(lines.data, "\"columns\""), rows[i].rows, "%s", rows[i].zone);
        blob counts =
            process_output(ARGS("walsift-route", "--time-zone", rows[i].zone, "--routes", routes), input);
        cr_expect_str_eq(counts.data, format_text("1\t%zu\n", rows[i].rows), "%s", rows[i].zone);
    }
}

Test(offline, each_has_help_and_takes_empty_input)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        process_result help = shell_run("%s --help", programs[i]);
        cr_expect(help.status == 0 && help.err.size == 0 && strstr(help.out.data, "--memory-budget SIZE"),
                  "%s", programs[i]);
        process_result empty = shell_run("%s", programs[i]);
        cr_expect(empty.status == 0 && empty.out.size == 0, "%s: %s", programs[i], empty.err.data);
    }
}

Test(offline, they_compose_through_pipes_from_any_form)
{
    blob capture = script_capture("B1 Ra Ia(1,x) C S3 Ra Ia(7,y) E B2 Rb Ib(9,x) C c3");
    const blob inputs[] = { capture, capture_messages(capture, NULL) };
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        process_result result = shell_run("walsift-filter --table 'a (id) WHERE (id > $1)' --parameter 5 %s "
                                          "| walsift-suppress | walsift-dump",
                                          saved("input", inputs[i]));
        expect_same_lines(
            "pipe", result.out.data,
            "{\"action\":\"B\"}\n"
            "{\"action\":\"I\",\"schema\":\"public\",\"table\":\"a\",\"columns\":[{\"name\":\"id\","
            "\"type\":\"integer\",\"value\":7}]}\n"
            "{\"action\":\"C\"}\n");
    }
}

Test(offline, input_that_is_cut_gives_what_was_whole_and_says_so)
{
    blob whole = script_capture("B1 Ra Ia(1,x) C");
    blob longer = script_capture("B1 Ra Ia(1,x) C B2 Ia(2,x)");
    const struct {
        blob input;
        const char *said;
    } rows[] = {
        { { longer.data, whole.size + 10, 0 }, "cut off: it ends inside the frame" },
        { longer, "cut off: it ends in the middle of transaction 2" },
        { script_capture("B1 Ra Ia(1,x) C S2 E"),
          "cut off: it ends in the middle of 1 streamed transaction" },
        { script_capture("B1 Ra Ia(1,x) C Ia(2,x)"), "mid-stream" },
    };
    for (size_t p = 0; p < COUNT_OF(programs); p++) {
        blob want =
            process_require_success(programs[p], shell_run("%s %s", programs[p], saved("whole", whole)));
        for (size_t i = 0; i < COUNT_OF(rows); i++) {
            process_result result = shell_run("%s %s", programs[p], saved("cut", rows[i].input));
            cr_expect(result.status == 1 && strstr(result.err.data, rows[i].said), "%s: %s", programs[p],
                      result.err.data);
            cr_expect(result.out.size >= want.size && memcmp(result.out.data, want.data, want.size) == 0,
                      "%s, row %zu", programs[p], i);
        }
    }
}

Test(offline, a_reader_that_has_seen_enough_gets_no_complaint)
{
    blob script = { 0 };
    for (int i = 0; i < 5000; i++)
        blob_printf(&script, "B1 Ra Ia(1,x) C ");
    process_result result =
        shell_run("walsift-dump %s | head -n 1", saved("input", script_capture(blob_keep(script).data)));
    cr_expect_str_eq(result.out.data, "{\"action\":\"B\"}\n");
    cr_expect_str_empty(result.err.data);
}
