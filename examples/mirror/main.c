/* walsift-mirror: a SQLite copy of the published tables, kept current exactly once. */
#include "../common/live.h"
#include "mirror.h"
#include "sql.h"
#include "store.h"

#include <string.h>
#include <unistd.h>

const cli_program program = {
    .name = "walsift-mirror",
    .synopsis = LIVE_SYNOPSIS " [OPTION]... FILE.db",
    .about = "Copies the published tables into a SQLite database, and keeps them current.",
    .options = { connection_options, live_options, spec_options, converging_filter_options, spill_options,
                 recvlogical_options },
};

/* The checkpoint goes into the same SQLite transaction as the data, and only then is the server told. */
static walsift_status take(walsift_consumer *consumer, mirror *tables, const walsift_step *step,
                           walsift_error *error)
{
    store_begin_batch();
    if (step->kind == WALSIFT_STEP_COMMIT) {
        store_commit_batch(
            step->checkpoint,
            walsift_stream_get_counters(walsift_client_stream(walsift_consumer_client(consumer)))->delivered);
        return walsift_consumer_commit(consumer, error);
    }
    mirror_apply(tables, step);
    if (step->kind == WALSIFT_STEP_ROLL_BACK)
        store_undo_batch();
    return WALSIFT_OK;
}

static void check_slot(walsift_client *client, const char *slot)
{
    const walsift_source *followed = walsift_stream_get_source(walsift_client_stream(client));
    if (followed && strcmp(followed->slot, slot) != 0)
        sql_refuse("it mirrors the slot \"%s\", not \"%s\"; name that slot, or a new file", followed->slot,
                   slot);
}

/* A spec that does not compile is reported later. */
static bool has_subqueries(const stream_settings *settings)
{
    walsift_expr_options options = WALSIFT_INIT(walsift_expr_options);
    options.parameters = settings->parameters;
    options.parameter_count = (uint32_t)settings->parameter_count;
    uint32_t count = 0;
    for (size_t i = 0; i < settings->spec_count; i++) {
        const walsift_spec *spec;
        if (walsift_spec_new(settings->specs[i], &options, &spec, NULL) != WALSIFT_OK)
            return false;
        for (uint32_t k = 0; walsift_spec_table_at(spec, k); k++)
            count += walsift_spec_table_at(spec, k)->subquery_count;
        walsift_spec_release(spec);
    }
    return count > 0;
}

/* Row memory has its own undo log, so it needs no common transaction with the checkpoint. */
static const walsift_row_store *open_row_memory(bool only_checks, const char *path, walsift_state **state)
{
    static walsift_row_store *for_checks;
    walsift_error error;
    if (only_checks) {
        cli_check(walsift_memory_store_new(NULL, &for_checks, &error), &error);
        return for_checks;
    }
    char *folder = sql_format("%s-rows", path);
    cli_check(walsift_state_new(folder, NULL, state, &error), &error);
    sqlite3_free(folder);
    return walsift_state_row_store(*state);
}

int main(int argc, char **argv)
{
    /* Static, so that an early exit leaks nothing. */
    static live_settings settings = LIVE_SETTINGS_INIT;
    static mirror *tables;
    static walsift_state *row_memory;
    /* The mirror knows which rows it holds, so it can apply uncertain changes exactly, and needs row
     * memory only for subqueries. */
    settings.shared.stream.policy = WALSIFT_POLICY_CONVERGE;
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;)
        live_take_option(&settings, id, value);
    const char *path = cli_operand(argc, argv, "FILE.db");
    live_finish_options(&settings);
    if (!path && !settings.checks)
        cli_usage_error("FILE.db is required");
    if (settings.consumer.state)
        cli_say("--state has no effect, since the mirror keeps its state in FILE.db");
    settings.consumer.state = NULL;
    settings.consumer.flags = WALSIFT_CONSUMER_KEEP_KEY_CHANGES | WALSIFT_CONSUMER_KEEP_UNCHANGED;
    settings.shared.stream.flags |= WALSIFT_STREAM_CHEAP_MIGRATIONS | WALSIFT_STREAM_RANGE_RESETS;

    /* Wrong usage should leave no file behind. */
    bool exists = !settings.checks && access(path, F_OK) == 0;
    if (exists) {
        store_open(path);
        settings.consumer.checkpoint = store_checkpoint();
    }
    if (has_subqueries(&settings.shared))
        settings.shared.stream.row_store = open_row_memory(settings.checks, path, &row_memory);
    walsift_consumer *consumer = live_open(&settings);
    if (!exists)
        store_open(path);
    check_slot(walsift_consumer_client(consumer), settings.client.slot);
    sql_wait_for_writers();
    tables = mirror_new(walsift_consumer_client(consumer));

    walsift_error error;
    walsift_status status;
    do {
        const walsift_step *step;
        status = live_next(-1, &step, &error);
        if (status == WALSIFT_OK)
            status = take(consumer, tables, step, &error);
    } while (status == WALSIFT_OK || status == WALSIFT_AGAIN);
    mirror_free(tables);
    store_close();
    int code = live_close(status, &error);
    walsift_consumer_free(consumer);
    walsift_state_free(row_memory);
    return code;
}
