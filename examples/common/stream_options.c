#include "stream_options.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPTION_TABLE = INT16_MAX - 100,
    OPTION_PARAMETER,
    OPTION_COLLATION,
    OPTION_POLICY,
    OPTION_ON_ERROR,
    OPTION_KEYS_IN_ERRORS,
    OPTION_EXPLAIN,
    OPTION_TIME_ZONE,
    OPTION_MEMORY_BUDGET,
    OPTION_SPILL_DIRECTORY
};

const cli_option spec_options[] = {
    { OPTION_TABLE, "table", "SPEC", "keep what this selects: 'orders (id, total) WHERE (total > 100)'" },
    { OPTION_PARAMETER, "parameter", "TEXT", "the value of $1 in the specs; given again, of $2, and so on" },
    { 0 },
};

#define SHARED_FILTER_OPTIONS                                                                                \
    { OPTION_COLLATION, "collation", "NAME",                                                                 \
      "orders and folds text whose collation is unknown, such as C" },                                       \
        { OPTION_ON_ERROR, "on-error", "stop|skip|pass",                                                     \
          "what to do with a row that a filter fails on (default stop)" },                                   \
        { OPTION_KEYS_IN_ERRORS, "keys-in-errors", NULL, "name the key of such a row" },                     \
    {                                                                                                        \
        OPTION_EXPLAIN, "explain", NULL, "say for each row which spec or term kept or dropped it"            \
    }

const cli_option filter_options[] = {
    SHARED_FILTER_OPTIONS,
    { OPTION_POLICY, "policy", "POLICY",
      "when a filter needs an unsent value: fail (default), drop, converge" },
    { 0 },
};

const cli_option converging_filter_options[] = {
    SHARED_FILTER_OPTIONS,
    { OPTION_POLICY, "policy", "POLICY",
      "when a filter needs an unsent value: converge (default), drop, fail" },
    { 0 },
};

const cli_option database_options[] = {
    { OPTION_TIME_ZONE, "time-zone", "ZONE", "the database's TimeZone, for filters that depend on it" },
    { 0 },
};

const cli_option spill_options[] = {
    { OPTION_MEMORY_BUDGET, "memory-budget", "SIZE", "memory for streamed transactions (default 64MB)" },
    { OPTION_SPILL_DIRECTORY, "spill-directory", "DIR",
      "where the rest of them goes (default $TMPDIR, or /var/tmp)" },
    { 0 },
};

void append_value(const char ***list, size_t *count, const char *value)
{
    const char **longer = check_alloc(realloc(*list, (*count + 1) * sizeof *longer));
    longer[(*count)++] = value;
    *list = longer;
}

bool stream_take_option(stream_settings *settings, int id, const char *value)
{
    static const char *const policies[] = { "converge", "drop", "fail", NULL };
    static const char *const reactions[] = { "stop", "pass", "skip", NULL };
    if (id == OPTION_TABLE)
        append_value(&settings->specs, &settings->spec_count, value);
    else if (id == OPTION_PARAMETER)
        append_value(&settings->parameters, &settings->parameter_count, value);
    else if (id == OPTION_COLLATION)
        settings->stream.collation = value;
    else if (id == OPTION_POLICY)
        settings->stream.policy = WALSIFT_POLICY_CONVERGE + cli_choice("--policy", value, policies);
    else if (id == OPTION_ON_ERROR)
        settings->stream.on_error = cli_choice("--on-error", value, reactions);
    else if (id == OPTION_KEYS_IN_ERRORS || id == OPTION_EXPLAIN)
        settings->stream.flags |=
            id == OPTION_EXPLAIN ? WALSIFT_STREAM_EXPLAIN : WALSIFT_STREAM_KEYS_IN_ERRORS;
    else if (id == OPTION_TIME_ZONE)
        settings->time_zone = value;
    else if (id == OPTION_MEMORY_BUDGET)
        settings->stream.memory_budget = cli_bytes("--memory-budget", value);
    else if (id == OPTION_SPILL_DIRECTORY)
        settings->stream.spill_directory = value;
    else if (id == OPTION_UNCERTAIN_MESSAGES)
        settings->stream.flags |= WALSIFT_STREAM_UNCERTAIN_MESSAGES;
    else
        return format_take_option(&settings->json, id, value);
    return true;
}

output_form stream_output_form(const stream_settings *settings, bool capture)
{
    return capture ? OUTPUT_CAPTURE : format_output_form(&settings->json);
}

/* This is no refusal, since the stream may never hold a change that needs a flag. */
void stream_check_format(stream_settings *settings, bool capture)
{
    format_finish_options(&settings->json, settings->stream.flags & WALSIFT_STREAM_OFFLINE);
    output_form form = stream_output_form(settings, capture);
    uint32_t policy = settings->stream.policy;
    const char *option = policy == WALSIFT_POLICY_CONVERGE                            ? "--policy converge"
                         : policy == WALSIFT_POLICY_DROP                              ? "--policy drop"
                         : settings->stream.on_error == WALSIFT_DECISION_PASS         ? "--on-error pass"
                         : settings->stream.flags & WALSIFT_STREAM_UNCERTAIN_MESSAGES ? "--uncertain-messages"
                                                                                      : NULL;
    if (option && form != OUTPUT_EVENT_LINES)
        cli_say("%s flags some changes, and %s has no flags, so such a change can stop the program; plain "
                "JSON lines carry them",
                option,
                capture                  ? "a capture"
                : form == OUTPUT_RECORDS ? "Debezium's format"
                                         : "wal2json's format");
}

void stream_add_specs(stream_settings *settings, walsift_filter *filter)
{
    walsift_expr_options options = WALSIFT_INIT(walsift_expr_options);
    options.parameters = settings->parameters;
    options.parameter_count = (uint32_t)settings->parameter_count;
    for (size_t i = 0; i < settings->spec_count; i++) {
        const walsift_spec *spec;
        walsift_error error;
        walsift_status status = walsift_spec_new(settings->specs[i], &options, &spec, &error);
        if (status != WALSIFT_OK) {
            cli_report(&error, settings->specs[i]);
            exit(status == WALSIFT_ERR_NOMEM ? EXIT_FAILURE : EXIT_USAGE);
        }
        cli_check(walsift_filter_add_spec(filter, spec, &error), &error);
        walsift_spec_release(spec);
    }
    free(settings->specs);
    free(settings->parameters);
    settings->specs = settings->parameters = NULL;
}

int stream_report(walsift_stream *stream, const walsift_error *error)
{
    const walsift_spec *spec = walsift_filter_failed_spec(walsift_stream_filter(stream));
    int code = cli_report(error, spec ? walsift_spec_text(spec) : NULL);
    if (spec && error->status != WALSIFT_ERR_NOT_SENT &&
        walsift_filter_failed_row(walsift_stream_filter(stream)))
        cli_say("to get past this row, mend the filter, or give --on-error skip or pass%s",
                strstr(error->message, "; the row has (") ? "" : "; --keys-in-errors names its key");
    else if (error->status == WALSIFT_ERR_VALUE && strstr(error->message, "a message's") == error->message)
        cli_say(
            "to get past this message, name its prefix in -o filter-msg-prefixes (for Debezium's format, -o "
            "message.prefix.exclude.list), or give --on-error skip");
    else if (error->status == WALSIFT_ERR_UNSUPPORTED && strcmp(error->sqlstate, "22000") == 0)
        cli_say("to drop this row instead, give --on-error skip");
    else if (error->status == WALSIFT_ERR_VALUE && strcmp(error->sqlstate, "22021") == 0)
        cli_say(
            "to get past this row, leave the column or the row out with --table, or give --on-error skip");
    return code;
}
