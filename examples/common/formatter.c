#include "formatter.h"

#include <stdlib.h>
#include <string.h>

#define uthash_fatal(message) check_alloc(NULL)
#include <uthash.h>

enum {
    /* Each route holds its own copy of a transaction. */
    BUDGET_FOR_A_ROUTE = 4 << 20
};

typedef struct held_transaction {
    void *destination;
    walsift_event_spool *events; /* Not yet written, since the Begin needs the Commit's LSN; or NULL. */
    walsift_event_spool *bytes;  /* Written, but a later event can still fail; NULL if `put` can cut. */
    UT_hash_handle hh;
} held_transaction;

void formatter_open(formatter *f, const stream_settings *settings, bool capture)
{
    walsift_error error;
    f->options = settings->json;
    f->options.catalog = f->catalog;
    cli_check(capture ? walsift_encoder_new(NULL, &f->encoder, &error)
                      : walsift_json_new(&f->options, &f->json, &error),
              &error);
    f->skips_errors = settings->stream.on_error == WALSIFT_DECISION_SKIP;
    f->holds = !capture && format_needs_whole_transactions(&f->options, f->can_cut);
    f->is_shared = capture || (!f->holds && !walsift_json_depends_on_destination(f->json));
    f->spilling = (walsift_assembler_options){
        .struct_size = sizeof f->spilling,
        .memory_budget = f->is_routed ? BUDGET_FOR_A_ROUTE : settings->stream.memory_budget,
        .spill_directory = settings->stream.spill_directory,
    };
}

static void free_held(held_transaction *held)
{
    walsift_event_spool_free(held->events);
    walsift_event_spool_free(held->bytes);
    free(held);
}

void formatter_close(formatter *f)
{
    held_transaction *next = f->held;
    HASH_CLEAR(hh, f->held);
    for (held_transaction *held; (held = next) != NULL; free_held(held))
        next = held->hh.next;
    walsift_json_free(f->json);
    walsift_encoder_free(f->encoder);
}

/* The format cannot hold one of the change's values, but the changes after it may do. */
static bool is_about_a_value(walsift_status status, const walsift_event *event, const walsift_error *error)
{
    return (status == WALSIFT_ERR_VALUE ||
            (status == WALSIFT_ERR_UNSUPPORTED && strcmp(error->sqlstate, "22000") == 0)) &&
           (event->new_values || event->old_values || event->kind == WALSIFT_EVENT_MESSAGE);
}

/* With `waiting`, the bytes go there as the content of a message, and not yet to the destination. */
static walsift_status write_now(formatter *f, void *destination, const walsift_event *event,
                                walsift_event_spool *waiting, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    if (f->formatted != event && f->json) {
        format_prepare_for(f->json, &f->options, event, f->catalog != NULL);
        status = walsift_json_write_for(f->json, f->is_routed ? destination : NULL, event, &f->bytes, error);
    } else if (f->formatted != event) {
        status = walsift_encoder_write(f->encoder, event, &f->bytes, error);
    }
    f->formatted = status == WALSIFT_OK && f->is_shared ? event : NULL;
    if (f->skips_errors && is_about_a_value(status, event, error)) {
        cli_say("skipped a %s: %s", event->kind == WALSIFT_EVENT_MESSAGE ? "message" : "row", error->message);
        return WALSIFT_OK;
    }
    if (status != WALSIFT_OK || !waiting)
        return status == WALSIFT_OK ? f->put(destination, event, f->bytes, error) : status;
    walsift_event piece = {
        .struct_size = sizeof piece, .kind = WALSIFT_EVENT_MESSAGE, .name = "", .content = f->bytes
    };
    return f->bytes.size > 0 ? walsift_event_spool_add(waiting, &piece, error) : WALSIFT_OK;
}

static walsift_status release(formatter *f, held_transaction *held, const walsift_event *commit,
                              walsift_error *error)
{
    const walsift_event *event;
    walsift_status status = WALSIFT_AGAIN;
    while (held->events && (status = walsift_event_spool_next(held->events, &event, error)) == WALSIFT_OK &&
           (status = write_now(f, held->destination, event, held->bytes, error)) == WALSIFT_OK)
        continue;
    if (status != WALSIFT_AGAIN)
        return status;
    while (held->bytes && (status = walsift_event_spool_next(held->bytes, &event, error)) == WALSIFT_OK &&
           (status = f->put(held->destination, commit, event->content, error)) == WALSIFT_OK)
        continue;
    return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
}

/* The writer must not end a line for a transaction that the destination never saw. */
static void abandon(formatter *f, const held_transaction *held)
{
    walsift_event discard = { .struct_size = sizeof discard, .kind = WALSIFT_EVENT_DISCARD };
    walsift_json_write_for(f->json, f->is_routed ? held->destination : NULL, &discard, &f->bytes, NULL);
}

walsift_status formatter_write(formatter *f, void *destination, const walsift_event *event,
                               walsift_error *error)
{
    held_transaction *held;
    HASH_FIND_PTR(f->held, &destination, held);
    /* The Begin around copied rows has no LSN, and no reason to wait. */
    if (!held && (!f->holds || event->kind != WALSIFT_EVENT_BEGIN || !event->commit_lsn))
        return write_now(f, destination, event, NULL, error);
    walsift_status status = WALSIFT_OK;
    if (!held) {
        held = check_alloc(calloc(1, sizeof *held));
        held->destination = destination;
        HASH_ADD_PTR(f->held, destination, held);
        if (format_needs_whole_transactions(&f->options, true))
            status = walsift_event_spool_new(&f->spilling, &held->events, error);
        if (status == WALSIFT_OK && !f->can_cut)
            status = walsift_event_spool_new(&f->spilling, &held->bytes, error);
    }
    bool is_discard = event->kind == WALSIFT_EVENT_DISCARD, is_commit = event->kind == WALSIFT_EVENT_COMMIT;
    if (status == WALSIFT_OK && !is_discard)
        status = held->events ? walsift_event_spool_add(held->events, event, error)
                              : write_now(f, destination, event, held->bytes, error);
    if (status == WALSIFT_OK && is_commit)
        status = release(f, held, event, error);
    if (status != WALSIFT_OK || is_discard)
        abandon(f, held);
    if (status != WALSIFT_OK || is_commit || is_discard) {
        HASH_DELETE(hh, f->held, held);
        free_held(held);
    }
    return status;
}
