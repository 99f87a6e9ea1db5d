#include "stream/scripted_stream.h"

static void note(void *context, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_NOTICE)
        blob_printf(context, "%.*s\n", (int)event->content.size, event->content.data);
}

Test(explain, names_the_spec_or_the_term_that_decided)
{
    static const struct {
        const char *specs, *row, *words;
    } rows[] = {
        { "b", "Ia(1,x)",
          "Insert on table \"public.a\" at LSN 0/0 with (id)=(1): dropped, since no spec names its table" },
        { "a", "Ia(1,x)", "kept, by a spec without a row filter" },
        { "a WITH (publish = 'insert')", "DaK(1,-)",
          "dropped, since no spec for its table takes such a change" },
        { "a WHERE (id > 5)", "Ia(1,x)", "dropped: id > 5 is false" },
        { "a WHERE (id BETWEEN 0 AND 5 AND v = 'y') -- why", "Ia(1,x)", "dropped: v = 'y' is false" },
        { "a WHERE id > 0 AND ((v <> 'a' AND v <> 'b')), b", "Ia(1,-)", "dropped: v <> 'a' is null" },
        { "a WHERE (id = 9 OR (v = 'or' OR v = 'x') OR true)", "Ia(1,x)", "kept: v = 'x' is true" },
        { "a WHERE (id = 9 OR v = 'y')", "Ia(1,x)", "dropped: (id = 9 OR v = 'y') is false" },
        { "a WHERE (CASE WHEN id = 1 AND true THEN false END AND id = 2)", "Ia(1,x)",
          ": CASE WHEN id = 1 AND true THEN false END is false" },
        { "a WHERE (id = 2);a WHERE (id = 1)", "Ia(1,x)", "kept: id = 1 is true" },
        { "a WHERE (id = 2);a WHERE (id = 3)", "Ia(1,x)", "dropped: id = 2 is false, and id = 3 is false" },
        { "a WHERE (id < 5)", "UaK(1,-)(7,x)",
          "kept as Delete: id < 5 is false; before the update, id < 5 is true" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        blob said = { 0 };
        blob_add(&said, "", 0);
        stream_setup setup = {
            .stream.flags = WALSIFT_STREAM_EXPLAIN, .specs = rows[i].specs, .watch = note, .context = &said
        };
        scripted_run(&setup, script_capture(format_text("B1 Ra Rb %s %s C", rows[i].row, rows[i].row)));
        cr_expect_eq(count_matches(said.data, format_text("%s\n", rows[i].words)), 2, "%s: %s", rows[i].specs,
                     said.data);
        blob_free(&said);
    }
}

Test(explain, a_failure_names_its_term_its_column_and_on_request_the_key)
{
    const char *script = "B1 Ra(id*,n) Ia(1,1) Ia(7,0) Ia(3,1) C";
    stream_setup setup = { .specs = "a WHERE (id > 0 AND 1 / n = 1)" };
    const char *message = format_text("%s", scripted_run(&setup, script_capture(script)).error.message);
    cr_expect(strstr(message, "division by zero, in 1 / n = 1, on column \"n\"") && !strstr(message, "7"),
              "%s", message);
    setup.stream.flags = WALSIFT_STREAM_KEYS_IN_ERRORS;
    cr_expect(strstr(scripted_run(&setup, script_capture(script)).error.message, "; the row has (id)=(7)"));

    setup.stream.on_error = WALSIFT_DECISION_SKIP;
    scripted_result skipped = scripted_run(&setup, script_capture(script));
    cr_expect_str_eq(skipped.words, "B1 Ra(id*,n) Ia(1,1) ! Ia(3,1) C");
    cr_expect(skipped.counters.rows_skipped == 1 && skipped.counters.rows_dropped == 0);
    setup.stream.on_error = WALSIFT_DECISION_PASS;
    cr_expect_str_eq(scripted_run(&setup, script_capture(script)).words,
                     "B1 Ra(id*,n) Ia(1,1) ! Ia(7,0)? Ia(3,1) C");
}

Test(explain, each_route_has_its_own_decision_and_explanation)
{
    static const char routes[] = "bad: a (id) WHERE (1 / id = 1)\ngood: a\nother: a WHERE (id = 5)\n";
    const char *path = scratch_path("routes");
    file_write(path, routes, sizeof routes - 1);
    static const struct {
        const char *decision, *counts;
        int status;
    } rows[] = { { "stop", "bad\t0\ngood\t2\nother\t0\n", 1 },
                 { "skip", "bad\t1\ngood\t2\nother\t0\n", 0 },
                 { "pass", "bad\t2\ngood\t2\nother\t0\n", 0 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result run =
            process_run(ARGS("walsift-route", "--routes", path, "--explain", "--on-error", rows[i].decision),
                        script_capture("B1 Ra Rb Ia(0,x) Ia(1,x) Ib(1,x) C"));
        cr_expect_str_eq(run.out.data, rows[i].counts);
        cr_expect_eq(run.status, rows[i].status);
        cr_expect_eq(count_matches(run.err.data, "dropped: id = 5 is false"), 2, "%s", run.err.data);
        cr_expect_eq(count_matches(run.err.data, "no spec names its table"), 1, "%s", run.err.data);
    }
}
