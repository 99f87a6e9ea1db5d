/* The output formats: their options, and what each needs from a program. */
#ifndef WALSIFT_EXAMPLES_FORMATS_H
#define WALSIFT_EXAMPLES_FORMATS_H

#include "cli.h"
#include "output.h"

/* For --help: the formats besides json and capture. */
#define FORMAT_NAMES "debezium, wal2json-1, wal2json-2"

/* It is in `json_options`, but sets a flag of the stream. */
enum {
    OPTION_UNCERTAIN_MESSAGES = INT16_MAX - 401
};

extern const cli_option json_options[];
/* --format, for a program that writes no captures. The others have their own, and call format_is_capture().
 */
extern const cli_option format_options[];

/* False if the option is in neither table. */
bool format_take_option(walsift_json_options *json, int id, const char *value);

/* Whether a value of -o is for the program's format, and not for pgoutput. */
bool format_has_option(const char *option);

/* Takes the value of --format. */
bool format_is_capture(walsift_json_options *json, const char *value);

/* Call it after the last option. It exits with EXIT_USAGE if one does not fit the format or the input. */
void format_finish_options(walsift_json_options *json, bool is_offline);

output_form format_output_form(const walsift_json_options *json);

/* Whether a transaction should wait for its Commit. `can_cut` means that a part of one can be taken back. */
bool format_needs_whole_transactions(const walsift_json_options *json, bool can_cut);

/* Whether a store by key reads it. If so, `json` is told that the events pass through walsift/keyed.h. */
bool format_use_keyed(walsift_json_options *json);

/* Call it before the writer gets an event. It sets the clock, and says once that a truncate is left out. */
void format_prepare_for(walsift_json *writer, const walsift_json_options *json, const walsift_event *event,
                        bool is_live);

#endif
