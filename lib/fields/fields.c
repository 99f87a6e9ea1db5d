/* The current event's two rows, and finding their columns by name. */
#include "fields/fields.h"

#include "base/options.h"
#include "pgoutput/relation.h"

walsift_status walsift_fields_new(const walsift_fields_options *options, walsift_fields **out,
                                  walsift_error *error)
{
    walsift_fields_options given;
    *out = NULL;
    TRY(walsift_options_load(&given, sizeof given, options, error));
    TRY(walsift_options_check_flags(given.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(given.allocator);
    walsift_fields *fields = walsift_alloc_zeroed(&allocator, 1, sizeof *fields);
    if (!fields)
        return FAIL_NOMEM(error);
    fields->allocator = allocator;
    fields->catalog = given.catalog;
    fields->results.allocator = &fields->allocator;
    fields->new_row.fields = fields->old_row.fields = fields;

    walsift_value_reader_options reading = { sizeof reading, .allocator = given.allocator,
                                             .catalog = given.catalog };
    walsift_status status = walsift_value_reader_new(&reading, &fields->reader, error);
    if (status == WALSIFT_OK)
        *out = fields;
    else
        walsift_fields_free(fields);
    return status;
}

void walsift_fields_free(walsift_fields *fields)
{
    if (!fields)
        return;
    walsift_value_reader_free(fields->reader);
    walsift_arena_free(&fields->results);
    walsift_dealloc(&fields->allocator, fields);
}

walsift_row *walsift_fields_row(walsift_fields *fields, const walsift_event *event)
{
    walsift_value_reader_reset(fields->reader);
    if (fields->results.newest)
        walsift_arena_reset(&fields->results);
    bool is_row = event && event_is_row(event);
    fields->event = event;
    fields->table = is_row ? event->relation : NULL;
    fields->new_row.values = is_row ? event->new_values : NULL;
    fields->old_row.values = is_row ? event->old_values : NULL;
    return event && event->kind == WALSIFT_EVENT_DELETE ? &fields->old_row : &fields->new_row;
}

walsift_row *walsift_row_old(walsift_row *row)
{
    return &row->fields->old_row;
}

const walsift_event *walsift_row_event(const walsift_row *row)
{
    return row->fields->event;
}

walsift_value_reader *walsift_row_reader(walsift_row *row)
{
    return row->fields->reader;
}

walsift_status walsift_fields_check_event(const walsift_fields *fields, walsift_error *error)
{
    const walsift_event *event = fields->event;
    if (LIKELY(fields->table))
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_USAGE, "only an Insert, an Update or a Delete has a row, and this is %s",
                event ? walsift_event_kind_name(event->kind) : "no event");
}

static const walsift_value not_sent = { .kind = WALSIFT_VALUE_NOT_SENT };

/*
 * The server leaves the old row out only if the replica identity did not change. Under FULL it never does,
 * so there the row comes from a partition with another identity, and nothing follows.
 */
static bool identity_vouches_for(const walsift_event *event, uint32_t index)
{
    return event->kind == WALSIFT_EVENT_UPDATE && !event->old_values &&
           event->relation->identity != WALSIFT_IDENTITY_FULL &&
           column_is_in_old_rows(event->relation->columns[index]);
}

static const walsift_value *old_value(const walsift_event *event, uint32_t index)
{
    if (event->old_values)
        return &event->old_values[index];
    return identity_vouches_for(event, index) ? &event->new_values[index] : &not_sent;
}

const walsift_value *walsift_row_value(const walsift_row *row, uint32_t index)
{
    const walsift_event *event = row->fields->event;
    if (row == &row->fields->old_row || UNLIKELY(!event->new_values))
        return old_value(event, index);
    const walsift_value *value = &event->new_values[index];
    if (UNLIKELY(value->kind == WALSIFT_VALUE_UNCHANGED) && value_is_present(old_value(event, index)))
        return old_value(event, index);
    return value;
}

static walsift_status search_by_name(walsift_fields *fields, const char *name, uint16_t *out,
                                     walsift_error *error)
{
    const walsift_relation *table = fields->table;
    /* The multiplication carries every bit into the top ones, which pick the set. */
    uint64_t hash =
        (hash_bytes((walsift_bytes){ name, strlen(name) }) ^ table->oid) * UINT64_C(0x9E3779B97F4A7C15);
    uint16_t *hints = fields->hints_by_name[hash >> (64 - HINT_SET_BITS)];
    for (size_t i = 0; i < HINTS_A_SET; i++) {
        *out = hints[i];
        if (LIKELY(column_has_name(table, *out, name)))
            return WALSIFT_OK;
    }

    int32_t found = walsift_relation_find_column(table, name);
    if (found < 0)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42703",
                        "the stream has no column \"%s\" in table \"%s.%s\"", name, table->schema,
                        table->name);
    memmove(hints + 1, hints, (HINTS_A_SET - 1) * sizeof *hints);
    *out = hints[0] = (uint16_t)found;
    return WALSIFT_OK;
}

static walsift_status find_index(walsift_fields *fields, const char *name, uint32_t *out,
                                 walsift_error *error)
{
    TRY(walsift_fields_check_event(fields, error));
    uint16_t *hint = hint_for_address(fields, name);
    if (!column_has_name(fields->table, *hint, name))
        TRY(search_by_name(fields, name, hint, error));
    *out = *hint;
    return WALSIFT_OK;
}

walsift_status walsift_field_find(walsift_row *row, const char *name, const walsift_column **column,
                                  const walsift_value **value, walsift_error *error)
{
    uint32_t index;
    *column = NULL;
    *value = NULL;
    TRY(find_index(row->fields, name, &index, error));
    *column = row->fields->table->columns[index];
    *value = walsift_row_value(row, index);
    return WALSIFT_OK;
}

static bool value_is_known(const walsift_value *value)
{
    return value_is_present(value) || value->kind == WALSIFT_VALUE_NULL;
}

/* One side can be text and the other binary, as when a value was fetched with a query. */
static walsift_status print_in_place(walsift_fields *fields, const walsift_column *column,
                                     walsift_value *value, walsift_error *error)
{
    walsift_bytes text;
    TRY(walsift_value_text(fields->reader, column, value, &text, error));
    *value = (walsift_value){ text.data, (uint32_t)text.size, WALSIFT_VALUE_TEXT };
    return WALSIFT_OK;
}

walsift_status walsift_field_changed(walsift_row *row, const char *name, uint32_t *out, walsift_error *error)
{
    walsift_fields *fields = row->fields;
    uint32_t index;
    *out = WALSIFT_CHANGED_UNKNOWN;
    TRY(find_index(fields, name, &index, error));
    const walsift_event *event = fields->event;
    if (event->kind != WALSIFT_EVENT_UPDATE) {
        *out = WALSIFT_CHANGED_YES;
        return WALSIFT_OK;
    }

    walsift_value before = *old_value(event, index);
    walsift_value after = event->new_values[index];
    if (value_is_present(&before) && value_is_present(&after) && before.kind != after.kind) {
        TRY(print_in_place(fields, event->relation->columns[index], &before, error));
        TRY(print_in_place(fields, event->relation->columns[index], &after, error));
    }
    if (after.kind == WALSIFT_VALUE_UNCHANGED)
        *out = WALSIFT_CHANGED_NO;
    else if (value_is_known(&before) && value_is_known(&after))
        *out = same_value(&before, &after) ? WALSIFT_CHANGED_NO : WALSIFT_CHANGED_YES;
    return WALSIFT_OK;
}
