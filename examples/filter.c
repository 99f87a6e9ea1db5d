/* walsift-filter: the part of a capture that table specs select. */
#include "common/offline.h"

enum {
    OPTION_FORMAT = FIRST_LONG_OPTION
};

static const cli_option own_options[] = {
    { OPTION_FORMAT, "format", "FORMAT", "what to write: capture (default), json, " FORMAT_NAMES },
    { 0 },
};

const cli_program program = {
    .name = "walsift-filter",
    .synopsis = "--table SPEC... [OPTION]... [FILE]",
    .about =
        "Filters a capture as a publication would, and writes a capture. Emptied transactions stay in it;\n"
        "walsift-suppress removes them." OFFLINE_ABOUT,
    .options = { spec_options, own_options, filter_options, database_options, json_options, spill_options },
};

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    bool capture = true;
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_FORMAT)
            capture = format_is_capture(&settings.json, value);
        else
            stream_take_option(&settings, id, value);
    }
    const char *path = cli_operand(argc, argv, "FILE");
    if (settings.spec_count == 0)
        cli_usage_error("--table SPEC is required");
    return offline_print(offline_stream(&settings), path, &settings, capture);
}
