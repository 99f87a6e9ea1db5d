#include "pq/consumer/steps.h"

walsift_status walsift_steps_init(step_maker *m, uint32_t flags, const walsift_keyed_options *keyed,
                                  const walsift_catalog *catalog, walsift_error *error)
{
    m->flags = flags;
    walsift_oid_map_init(&m->defined, keyed->allocator);
    if (!(flags & WALSIFT_CONSUMER_KEEP_KEY_CHANGES))
        TRY(walsift_keyed_new(keyed, &m->keyed, error));
    return walsift_fields_new(
        &(walsift_fields_options){ sizeof(walsift_fields_options), 0, keyed->allocator, catalog }, &m->fields,
        error);
}

void walsift_steps_reset(step_maker *m)
{
    const walsift_relation *relation;
    MAP_FOREACH(relation, &m->defined.entries)
        walsift_relation_release(relation);
    if (m->defined.cache.slots)
        walsift_oid_map_clear(&m->defined);
    if (m->keyed)
        walsift_keyed_reset(m->keyed);
    m->event = NULL;
    m->has_pushed = false;
}

void walsift_steps_free(step_maker *m)
{
    walsift_steps_reset(m);
    walsift_relation_release(m->last_table);
    walsift_keyed_free(m->keyed);
    walsift_fields_free(m->fields);
}

static void take_in_hand(step_maker *m, const walsift_event *event)
{
    m->event = event;
    m->given = 0;
    m->has_defined = false;
}

void walsift_steps_push(step_maker *m, const walsift_event *event)
{
    m->has_pushed = m->keyed && walsift_keyed_push(m->keyed, event, NULL) == WALSIFT_OK;
    if (!m->has_pushed)
        take_in_hand(m, event);
}

static walsift_status fill(step_maker *m, uint32_t kind, const walsift_relation *table,
                           const walsift_event *event)
{
    walsift_row *row = kind != WALSIFT_STEP_DEFINE && (event->new_values || event->old_values)
                           ? walsift_fields_row(m->fields, event)
                           : NULL;
    if (table && table != m->last_table) {
        walsift_relation_release(m->last_table);
        m->last_table = walsift_relation_retain(table);
        m->last_key = walsift_keyed_has_key(table) ? WALSIFT_KEY_ANY_PRIMARY : WALSIFT_KEY_IDENTITY;
    }
    uint32_t key = table ? m->last_key : 0;
    m->step = (walsift_step){
        .struct_size = sizeof m->step, .kind = kind, .table = table, .row = row, .event = event, .key = key
    };
    return WALSIFT_OK;
}

static walsift_status define(step_maker *m, const walsift_relation *table, walsift_error *error)
{
    const walsift_relation *before = oid_map_get(&m->defined, table->oid);
    if (!walsift_oid_map_put(&m->defined, table->oid, (void *)table))
        return FAIL_NOMEM(error);
    walsift_relation_retain(table);
    walsift_relation_release(before);
    m->has_defined = true;
    return fill(m, WALSIFT_STEP_DEFINE, table, m->event);
}

/* Gives the next of the event's `count` steps, unless its table's definition has to go first. */
static walsift_status give(step_maker *m, uint32_t kind, const walsift_relation *table,
                           const walsift_event *event, uint32_t count, walsift_error *error)
{
    if (UNLIKELY(oid_map_get(&m->defined, table->oid) != table))
        return define(m, table, error);
    m->event = ++m->given < count ? m->event : NULL;
    return fill(m, kind, table, event);
}

static const walsift_event *half_of(step_maker *m, uint32_t kind)
{
    const walsift_event *change = m->event;
    m->made = *change;
    m->made.kind = kind;
    /* An Insert keeps the old row, which may hold its unchanged values. */
    m->made.old_values =
        change->old_values && change->kind == WALSIFT_EVENT_UPDATE ? change->old_values : change->new_values;
    m->made.new_values = kind == WALSIFT_EVENT_INSERT ? change->new_values : NULL;
    return &m->made;
}

static walsift_status give_put(step_maker *m, walsift_error *error)
{
    const walsift_event *row = m->event;
    /* Its values cannot be had, and the change that takes it away is on its way. */
    if (UNLIKELY(row->flags & WALSIFT_FLAG_OUTDATED))
        return give(m, WALSIFT_STEP_DELETE, row->relation, half_of(m, WALSIFT_EVENT_DELETE), 1, error);
    /* The keyed stage splits only changes of a primary key. */
    if (row->old_values && m->keyed && !walsift_keyed_has_key(row->relation) &&
        walsift_event_changes_key(row, WALSIFT_KEY_IDENTITY))
        return give(m, m->given ? WALSIFT_STEP_PUT : WALSIFT_STEP_DELETE, row->relation,
                    half_of(m, m->given ? WALSIFT_EVENT_INSERT : WALSIFT_EVENT_DELETE), 2, error);
    return give(m, WALSIFT_STEP_PUT, row->relation, row, 1, error);
}

static walsift_status give_as_it_is(step_maker *m)
{
    const walsift_event *event = m->event;
    m->event = NULL;
    return fill(m, WALSIFT_STEP_EVENT, event->relation, event);
}

static walsift_status give_nothing(step_maker *m)
{
    m->event = NULL;
    return WALSIFT_AGAIN;
}

/* Only its names may be known, so it is not defined. */
static walsift_status give_removal(step_maker *m)
{
    const walsift_event *event = m->event;
    walsift_relation_release(walsift_oid_map_remove(&m->defined, event->relation->oid));
    m->event = m->given++ ? NULL : event;
    return fill(m, m->event ? WALSIFT_STEP_EMPTY : WALSIFT_STEP_REMOVE, event->relation, event);
}

/* A Reset needs no step, since a Copy Start that is not partial follows it. */
static walsift_status translate(step_maker *m, walsift_error *error)
{
    const walsift_event *event = m->event;
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
        return give_put(m, error);
    case WALSIFT_EVENT_DELETE:
        return give(m, WALSIFT_STEP_DELETE, event->relation, event, 1, error);
    case WALSIFT_EVENT_TRUNCATE:
        return event->relation_count ? give(m, WALSIFT_STEP_EMPTY, event->relations[m->given], event,
                                            event->relation_count, error)
                                     : give_nothing(m);
    case WALSIFT_EVENT_COPY_START:
        return event->flags & WALSIFT_FLAG_PARTIAL
                   ? give_nothing(m)
                   : give(m, WALSIFT_STEP_EMPTY, event->relation, event, 1, error);
    case WALSIFT_EVENT_HANDOVER:
        return give(m, WALSIFT_STEP_READY, event->relation, event, 1, error);
    case WALSIFT_EVENT_TABLE_CHANGED:
        return m->has_defined ? give_nothing(m) : define(m, event->relation, error);
    case WALSIFT_EVENT_TABLE_LEFT:
        return give_removal(m);
    case WALSIFT_EVENT_RESET_RANGE:
        return give(m, WALSIFT_STEP_EVENT, event->relation, event, 1, error);
    case WALSIFT_EVENT_MESSAGE:
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return give_as_it_is(m);
    default:
        return give_nothing(m);
    }
}

walsift_status walsift_steps_next(step_maker *m, walsift_error *error)
{
    for (;;) {
        walsift_status status = !m->event                            ? WALSIFT_AGAIN
                                : m->flags & WALSIFT_CONSUMER_EVENTS ? give_as_it_is(m)
                                                                     : translate(m, error);
        if (status != WALSIFT_AGAIN || !m->has_pushed)
            return status;
        const walsift_event *event;
        status = walsift_keyed_next(m->keyed, &event, error);
        m->has_pushed = status != WALSIFT_AGAIN;
        TRY(status);
        take_in_hand(m, event);
    }
}
