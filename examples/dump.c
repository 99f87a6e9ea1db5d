/* walsift-dump: a capture as JSON lines. */
#include "common/offline.h"

const cli_program program = {
    .name = "walsift-dump",
    .synopsis = "[OPTION]... [FILE]",
    .about = "Prints a saved pgoutput stream as JSON lines." OFFLINE_ABOUT,
    .options = { format_options, json_options, spill_options },
};

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    const char *path = offline_read_arguments(argc, argv, &settings);
    return offline_print(offline_stream(&settings), path, &settings, false);
}
