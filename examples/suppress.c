/* walsift-suppress: a capture without its empty transactions. It shows how to drive one stage by hand. */
#include "common/offline.h"
#include "common/output.h"

#include <inttypes.h>
#include <stdlib.h>

const cli_program program = {
    .name = "walsift-suppress",
    .synopsis = "[FILE]",
    .about =
        "Writes a capture without the transactions that hold no change, and says on standard error what\n"
        "that saved." OFFLINE_ABOUT,
    .options = { spill_options },
};

typedef struct {
    walsift_suppressor *suppressor;
    walsift_encoder *encoder;
} pipeline;

static walsift_status suppress(void *context, const walsift_event *event, walsift_error *error)
{
    const pipeline *stages = context;
    walsift_status status = walsift_suppressor_push(stages->suppressor, event, error);
    while (status == WALSIFT_OK) {
        status = walsift_suppressor_next(stages->suppressor, &event, error);
        if (status == WALSIFT_OK)
            status = write_capture(stages->encoder, event, error);
    }
    return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
}

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    const char *path = offline_read_arguments(argc, argv, &settings);
    output_open(OUTPUT_CAPTURE, NULL);

    pipeline stages;
    walsift_error error;
    cli_check(walsift_suppressor_new(NULL, &stages.suppressor, &error), &error);
    cli_check(walsift_encoder_new(NULL, &stages.encoder, &error), &error);
    int code = offline_run(offline_stream(&settings), path, suppress, &stages);

    const walsift_suppressor_counters *saved = walsift_suppressor_get_counters(stages.suppressor);
    if (code == EXIT_SUCCESS)
        cli_say("dropped %" PRIu64 " of %" PRIu64 " transactions, and saved %" PRIu64 " bytes",
                saved->transactions_dropped, saved->transactions_dropped + saved->transactions_kept,
                saved->bytes_saved);
    walsift_encoder_free(stages.encoder);
    walsift_suppressor_free(stages.suppressor);
    return code;
}
