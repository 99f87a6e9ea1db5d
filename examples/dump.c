/* walsift-dump: a capture as JSON lines. */
#include "common/offline.h"
#include "common/output.h"

const cli_program program = {
    .name = "walsift-dump",
    .synopsis = "[--wal2json] [FILE]",
    .about = "Prints a saved pgoutput stream as JSON lines." OFFLINE_ABOUT,
    .options = { json_options, spill_options },
};

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    const char *path = offline_read_arguments(argc, argv, &settings);
    stream_check_format(&settings, false);
    output_open(stream_output_form(&settings, false), NULL);

    walsift_json *json;
    walsift_error error;
    cli_check(walsift_json_new(&settings.json, &json, &error), &error);
    int code = offline_run(offline_stream(&settings), path, write_json, json);
    walsift_json_free(json);
    return code;
}
