/* The public spool: one spool with a pager of its own. */
#include "assemble/spool.h"
#include "base/options.h"
#include "pgoutput/stage.h"

#include <walsift/spool.h>

enum {
    /* It keeps the definitions that it has met, so that a small transaction allocates nothing. */
    MOST_KEPT_RELATIONS = 1024
};

struct walsift_event_spool {
    pager pages;
    spool events;
    spool_reader reader;
    buffer scratch;
    walsift_lsn commit_lsn, end_lsn; /* Of the last Commit that was added. */
    walsift_allocator allocator;
};

walsift_status walsift_event_spool_new(const walsift_assembler_options *options, walsift_event_spool **out,
                                       walsift_error *error)
{
    *out = NULL;
    walsift_assembler_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_event_spool *s = walsift_alloc_zeroed(&allocator, 1, sizeof *s);
    if (!s)
        return FAIL_NOMEM(error);
    s->allocator = allocator;
    s->scratch.allocator = s->reader.record.allocator = &s->allocator;
    walsift_status status = walsift_pager_init(&s->pages, &s->allocator, chosen.memory_budget,
                                               chosen.spill_directory, chosen.spill_store, error);
    walsift_spool_init(&s->events, &s->pages);
    walsift_spool_reader_start(&s->reader, &s->events);
    if (status == WALSIFT_OK)
        *out = s;
    else
        walsift_event_spool_free(s);
    return status;
}

void walsift_event_spool_free(walsift_event_spool *s)
{
    if (!s)
        return;
    walsift_spool_reader_free(&s->reader);
    walsift_spool_free(&s->events);
    walsift_pager_free(&s->pages);
    walsift_buffer_free(&s->scratch);
    walsift_dealloc(&s->allocator, s);
}

walsift_status walsift_event_spool_add(walsift_event_spool *s, const walsift_event *event,
                                       walsift_error *error)
{
    if (event->kind == WALSIFT_EVENT_RELATION || event->kind == WALSIFT_EVENT_TYPE)
        return WALSIFT_OK;
    if (event_is_row(event))
        return walsift_spool_append(&s->events, event, &s->scratch, error);
    if (event->kind == WALSIFT_EVENT_COMMIT) {
        s->commit_lsn = event->commit_lsn;
        s->end_lsn = event->end_lsn;
    }
    walsift_event kept = *event;
    kept.routes = NULL;
    kept.route_count = 0;
    return walsift_spool_append(&s->events, &kept, &s->scratch, error);
}

walsift_status walsift_event_spool_next(walsift_event_spool *s, const walsift_event **out,
                                        walsift_error *error)
{
    walsift_event *event = NULL;
    walsift_status status = walsift_spool_reader_next(&s->reader, &event, error);
    *out = event;
    if (status == WALSIFT_OK && event_begins(event))
        spool_reader_set_transaction(&s->reader, event);
    if (status == WALSIFT_OK && event->kind == WALSIFT_EVENT_BEGIN && event->commit_lsn == s->commit_lsn)
        event->end_lsn = s->end_lsn;
    if (status == WALSIFT_END)
        walsift_event_spool_clear(s);
    return status == WALSIFT_END ? WALSIFT_AGAIN : status;
}

void walsift_event_spool_clear(walsift_event_spool *s)
{
    walsift_spool_cut(&s->events, 0);
    if (s->events.relation_count > MOST_KEPT_RELATIONS) {
        walsift_spool_free(&s->events);
        walsift_spool_init(&s->events, &s->pages);
    }
    walsift_spool_reader_start(&s->reader, &s->events);
}

uint64_t walsift_event_spool_size(const walsift_event_spool *s)
{
    return s->events.size;
}
