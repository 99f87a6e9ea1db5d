#include "formatter.h"

#include <stdlib.h>

#define uthash_fatal(message) check_alloc(NULL)
#include <uthash.h>

enum {
    /* Each route holds its own copy of a transaction. */
    BUDGET_FOR_A_ROUTE = 4 << 20
};

typedef struct held_transaction {
    void *destination;
    walsift_event_spool *events;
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

static walsift_status write_now(formatter *f, void *destination, const walsift_event *event,
                                walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    if (f->formatted != event && f->json) {
        format_prepare_for(f->json, &f->options, event, f->catalog != NULL);
        status = walsift_json_write_for(f->json, f->is_routed ? destination : NULL, event, &f->bytes, error);
    } else if (f->formatted != event) {
        status = walsift_encoder_write(f->encoder, event, &f->bytes, error);
    }
    if (status == WALSIFT_ERR_VALUE && f->skips_errors && (event->new_values || event->old_values)) {
        cli_say("skipped a row: %s", error->message);
        f->formatted = NULL;
        return WALSIFT_OK;
    }
    f->formatted = status == WALSIFT_OK && f->is_shared ? event : NULL;
    return status == WALSIFT_OK ? f->put(destination, event, f->bytes, error) : status;
}

static walsift_status release(formatter *f, held_transaction *held, walsift_error *error)
{
    const walsift_event *event;
    walsift_status status;
    while ((status = walsift_event_spool_next(held->events, &event, error)) == WALSIFT_OK &&
           (status = write_now(f, held->destination, event, error)) == WALSIFT_OK)
        continue;
    return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
}

walsift_status formatter_write(formatter *f, void *destination, const walsift_event *event,
                               walsift_error *error)
{
    held_transaction *held;
    HASH_FIND_PTR(f->held, &destination, held);
    /* The Begin around copied rows has no LSN, and no reason to wait. */
    if (!held && (!f->holds || event->kind != WALSIFT_EVENT_BEGIN || !event->commit_lsn))
        return write_now(f, destination, event, error);
    walsift_status status = WALSIFT_OK;
    if (!held) {
        held = check_alloc(calloc(1, sizeof *held));
        held->destination = destination;
        HASH_ADD_PTR(f->held, destination, held);
        status = walsift_event_spool_new(&f->spilling, &held->events, error);
    }
    if (status == WALSIFT_OK && event->kind != WALSIFT_EVENT_DISCARD)
        status = walsift_event_spool_add(held->events, event, error);
    if (status == WALSIFT_OK && event->kind == WALSIFT_EVENT_COMMIT)
        status = release(f, held, error);
    if (status != WALSIFT_OK || event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_DISCARD) {
        HASH_DELETE(hh, f->held, held);
        free_held(held);
    }
    return status;
}
