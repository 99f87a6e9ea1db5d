/* The options that shape a stream, offline or live. */
#ifndef WALSIFT_EXAMPLES_STREAM_OPTIONS_H
#define WALSIFT_EXAMPLES_STREAM_OPTIONS_H

#include "formats.h"

extern const cli_option spec_options[];
extern const cli_option filter_options[];
/* In place of `filter_options`, for a program that sets WALSIFT_POLICY_CONVERGE as its default. */
extern const cli_option converging_filter_options[];
/* For a program that filters a capture, which lacks what a live client reads from the server. */
extern const cli_option database_options[];
extern const cli_option spill_options[];

typedef struct {
    walsift_stream_options stream;
    walsift_json_options json;
    const char *time_zone;
    const char **specs;
    size_t spec_count;
    const char **parameters;
    size_t parameter_count;
} stream_settings;

#define STREAM_SETTINGS_INIT                                                                                 \
    {                                                                                                        \
        .stream = WALSIFT_INIT(walsift_stream_options), .json = WALSIFT_INIT(walsift_json_options)           \
    }

/* False if the option is in none of these tables. */
bool stream_take_option(stream_settings *settings, int id, const char *value);

/* Finishes the format's options, and says at the start if others ask for flags that it cannot carry. */
void stream_check_format(stream_settings *settings, bool capture);

/* The form in which events are written under these options. */
output_form stream_output_form(const stream_settings *settings, bool capture);

/* Appends to a list of option values, which the caller frees. */
void append_value(const char ***list, size_t *count, const char *value);

/* Compiles the specs into a filter and frees their lists. A wrong spec ends the program with EXIT_USAGE. */
void stream_add_specs(stream_settings *settings, walsift_filter *filter);

/* As cli_report(), with the caret in the spec at fault if there is one. */
int stream_report(walsift_stream *stream, const walsift_error *error);

#endif
