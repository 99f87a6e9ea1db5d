/* walsift-filter: the part of a capture that table specs select. */
#include "common/offline.h"
#include "common/output.h"

const cli_program program = {
    .name = "walsift-filter",
    .synopsis = "--table SPEC... [--collation NAME] [FILE]",
    .about =
        "Filters a capture as a publication would, and writes a capture. Emptied transactions stay in it;\n"
        "walsift-suppress removes them." OFFLINE_ABOUT,
    .options = { spec_options, filter_options, spill_options },
};

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    const char *path = offline_read_arguments(argc, argv, &settings);
    if (settings.spec_count == 0)
        cli_usage_error("--table SPEC is required");
    walsift_stream *stream = offline_stream(&settings);
    output_open(true, NULL);

    walsift_encoder *encoder;
    walsift_error error;
    cli_check(walsift_encoder_new(NULL, &encoder, &error), &error);
    int code = offline_run(stream, path, write_capture, encoder);
    walsift_encoder_free(encoder);
    return code;
}
