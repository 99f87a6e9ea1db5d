#include "pgoutput/event.h"

#include "base/error.h"
#include "base/options.h"
#include "base/pack.h"

#include <inttypes.h>

typedef struct {
    walsift_event event;
    walsift_allocator allocator;
} owned_event;

enum {
    NEEDS_RELATION = 1,
    NEEDS_OLD = 2,
    NEEDS_NEW = 4,
    NEEDS_NAME = 8,
    NEEDS_SCHEMA = 16
};

static const struct {
    const char *name;
    unsigned needs;
} kinds[] = {
    [WALSIFT_EVENT_BEGIN] = { "Begin", 0 },
    [WALSIFT_EVENT_COMMIT] = { "Commit", 0 },
    [WALSIFT_EVENT_INSERT] = { "Insert", NEEDS_RELATION | NEEDS_NEW },
    [WALSIFT_EVENT_UPDATE] = { "Update", NEEDS_RELATION | NEEDS_NEW },
    [WALSIFT_EVENT_DELETE] = { "Delete", NEEDS_RELATION | NEEDS_OLD },
    [WALSIFT_EVENT_TRUNCATE] = { "Truncate", 0 },
    [WALSIFT_EVENT_MESSAGE] = { "Message", NEEDS_NAME },
    [WALSIFT_EVENT_RELATION] = { "Relation", NEEDS_RELATION },
    [WALSIFT_EVENT_TYPE] = { "Type", NEEDS_SCHEMA | NEEDS_NAME },
    [WALSIFT_EVENT_ORIGIN] = { "Origin", NEEDS_NAME },
    [WALSIFT_EVENT_KEEPALIVE] = { "Keepalive", 0 },
    [WALSIFT_EVENT_STREAM_START] = { "Stream Start", 0 },
    [WALSIFT_EVENT_STREAM_STOP] = { "Stream Stop", 0 },
    [WALSIFT_EVENT_STREAM_COMMIT] = { "Stream Commit", 0 },
    [WALSIFT_EVENT_STREAM_ABORT] = { "Stream Abort", 0 },
    [WALSIFT_EVENT_STREAM_PREPARE] = { "Stream Prepare", NEEDS_NAME },
    [WALSIFT_EVENT_BEGIN_PREPARE] = { "Begin Prepare", NEEDS_NAME },
    [WALSIFT_EVENT_PREPARE] = { "Prepare", NEEDS_NAME },
    [WALSIFT_EVENT_COMMIT_PREPARED] = { "Commit Prepared", NEEDS_NAME },
    [WALSIFT_EVENT_ROLLBACK_PREPARED] = { "Rollback Prepared", NEEDS_NAME },
    [WALSIFT_EVENT_POSITION] = { "Position", 0 },
    [WALSIFT_EVENT_DISCARD] = { "Discard", 0 },
    [WALSIFT_EVENT_NOTICE] = { "Notice", NEEDS_NAME },
    [WALSIFT_EVENT_RESET] = { "Reset", NEEDS_RELATION },
    [WALSIFT_EVENT_COPY_START] = { "Copy Start", NEEDS_RELATION },
    [WALSIFT_EVENT_COPY_END] = { "Copy End", NEEDS_RELATION },
    [WALSIFT_EVENT_HANDOVER] = { "Handover", NEEDS_RELATION },
    [WALSIFT_EVENT_TABLE_CHANGED] = { "Table Changed", NEEDS_RELATION },
    [WALSIFT_EVENT_TABLE_LEFT] = { "Table Left", NEEDS_RELATION },
    [WALSIFT_EVENT_SYNCED] = { "Synced", 0 },
    [WALSIFT_EVENT_ROUTE_FAILED] = { "Route Failed", NEEDS_NAME },
    [WALSIFT_EVENT_ROUTE_REMOVED] = { "Route Removed", 0 },
    [WALSIFT_EVENT_RESET_RANGE] = { "Reset Range", NEEDS_RELATION },
    [WALSIFT_EVENT_SCHEMA_CHANGE] = { "Schema Change", 0 },
    [WALSIFT_EVENT_PARTITION_CHANGE] = { "Partition Change", NEEDS_RELATION },
};

static bool known_kind(uint32_t kind)
{
    return kind < COUNT_OF(kinds) && kinds[kind].name;
}

const char *walsift_event_kind_name(uint32_t kind)
{
    return known_kind(kind) ? kinds[kind].name : "unknown event";
}

bool walsift_value_is_present(const walsift_value *value)
{
    return value_is_present(value);
}

uint32_t walsift_event_fill_row(const walsift_event *event, walsift_value *out)
{
    uint32_t gaps = 0;
    for (uint32_t i = 0; event->new_values && i < event->relation->column_count; i++) {
        out[i] = event->new_values[i];
        if (out[i].kind == WALSIFT_VALUE_UNCHANGED && event->old_values &&
            value_is_present(&event->old_values[i]))
            out[i] = event->old_values[i];
        gaps += out[i].kind == WALSIFT_VALUE_UNCHANGED;
    }
    return gaps;
}

static bool valid_row(const walsift_event *event, const walsift_value *values)
{
    for (uint32_t i = 0; values && i < event->relation->column_count; i++) {
        uint32_t kind = values[i].kind;
        if (value_is_present(&values[i]) ? values[i].size && !values[i].data
                                         : kind != WALSIFT_VALUE_NULL && kind != WALSIFT_VALUE_UNCHANGED &&
                                               kind != WALSIFT_VALUE_NOT_SENT)
            return false;
    }
    return true;
}

/* The first field that is missing or invalid, or NULL. */
static const char *bad_field(const walsift_event *event)
{
    unsigned needs = kinds[event->kind].needs;
    if (!event->relation && ((needs & NEEDS_RELATION) || event->old_values || event->new_values))
        return "relation";
    if (((needs & NEEDS_OLD) && !event->old_values) || !valid_row(event, event->old_values))
        return "old_values";
    if (((needs & NEEDS_NEW) && !event->new_values) || !valid_row(event, event->new_values))
        return "new_values";
    if ((needs & NEEDS_NAME) && !event->name)
        return "name";
    if ((needs & NEEDS_SCHEMA) && !event->schema)
        return "schema";
    if (event->content.size && !event->content.data)
        return "content";
    for (uint32_t i = 0; i < event->relation_count; i++) {
        if (!event->relations || !event->relations[i])
            return "relations";
    }
    return NULL;
}

static const walsift_value *pack_row(pack *p, const walsift_event *event, const walsift_value *values)
{
    if (!values)
        return NULL;
    walsift_value *copies = pack_add(p, NULL, event->relation->column_count * sizeof *copies);
    for (uint32_t i = 0; i < event->relation->column_count; i++) {
        walsift_value copy = { .kind = values[i].kind };
        if (value_is_present(&copy)) {
            copy.size = values[i].size;
            copy.data = pack_add(p, values[i].data, copy.size);
        }
        if (copies)
            copies[i] = copy;
    }
    return copies;
}

static void pack_event(pack *p, const walsift_event *event)
{
    owned_event *owned = pack_add(p, NULL, sizeof *owned);
    walsift_event copy = *event;
    copy.routes = NULL;
    copy.route_count = 0;
    copy.old_values = pack_row(p, event, event->old_values);
    copy.new_values = pack_row(p, event, event->new_values);
    if (event->relations)
        copy.relations =
            pack_add(p, event->relations, event->relation_count * sizeof(const walsift_relation *));
    copy.schema = pack_string(p, event->schema);
    copy.name = pack_string(p, event->name);
    if (event->content.data)
        copy.content.data = pack_add(p, event->content.data, event->content.size);
    if (owned)
        owned->event = copy;
}

walsift_status walsift_event_copy(const walsift_event *event, const walsift_allocator *allocator,
                                  const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    walsift_event given;
    TRY(walsift_options_load(&given, sizeof given, event, error));
    TRY(walsift_options_check_flags(given.reserved, 0, error));
    if (!known_kind(given.kind))
        return FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a kind of event", given.kind);
    const char *field = bad_field(&given);
    if (field)
        return FAIL(error, WALSIFT_ERR_USAGE, "the field %s of this %s event is missing or invalid", field,
                    kinds[given.kind].name);

    walsift_allocator chosen = allocator_or_default(allocator);
    pack p = { 0 };
    pack_event(&p, &given);
    if (!pack_allocate(&p, &chosen))
        return FAIL_NOMEM(error);
    pack_event(&p, &given);
    owned_event *owned = (void *)p.block;
    owned->allocator = chosen;
    walsift_relation_retain(given.relation);
    walsift_relation_retain(given.previous_relation);
    for (uint32_t i = 0; i < given.relation_count; i++)
        walsift_relation_retain(given.relations[i]);
    *out = &owned->event;
    return WALSIFT_OK;
}

void walsift_event_free(const walsift_event *event)
{
    if (!event)
        return;
    walsift_relation_release(event->relation);
    walsift_relation_release(event->previous_relation);
    for (uint32_t i = 0; i < event->relation_count; i++)
        walsift_relation_release(event->relations[i]);
    walsift_dealloc(&((const owned_event *)event)->allocator, event);
}
