/* A change's rows as text, with the room that they need. */
#ifndef WALSIFT_OUTPUT_TEXT_ROW_H
#define WALSIFT_OUTPUT_TEXT_ROW_H

#include "output/table.h"

enum {
    /* Up to this many bytes of values, reserving for the worst case is cheaper than counting escapes. */
    SMALL_ROW = 1 << 16
};

/* An old or a new row, without binary values. */
typedef struct {
    const walsift_value *values;
    uint64_t room; /* The most that it can take as JSON. */
    bool has_unchanged;
    bool lacks_values; /* Some are unchanged, or were not sent. */
} text_row;

/* Gives the row values of its own, which the caller may alter. NULL when out of memory. */
walsift_value *walsift_json_copy_row(walsift_json *json, const json_table *table, text_row *row);

walsift_status walsift_json_convert_binary(walsift_json *json, const json_table *table, text_row *row,
                                           walsift_error *error);

/* Sets the row's `room` by counting. */
void walsift_json_measure_row(const json_table *table, text_row *row);

/* Puts the names of a column and its table before an error's message. */
COLD void walsift_json_name_column(walsift_error *error, const walsift_relation *relation, size_t index);

/* Gives WALSIFT_ERR_VALUE, for a value that does not fit its column's style. */
COLD walsift_status walsift_json_refuse_value(walsift_error *error, const json_table *table, size_t index);

static inline walsift_status read_row(walsift_json *json, const json_table *table,
                                      const walsift_value *values, text_row *row, walsift_error *error)
{
    *row = (text_row){ .values = values };
    if (!values)
        return WALSIFT_OK;

    /* The low five bits tell the kinds apart. */
    size_t count = table->column_count;
    uint64_t size = 0;
    uint32_t kinds = 0;
    for (size_t i = 0; i < count; i++) {
        size += values[i].size;
        kinds |= 1U << (values[i].kind & 31);
    }
    row->has_unchanged = kinds >> (WALSIFT_VALUE_UNCHANGED & 31) & 1;
    row->lacks_values = row->has_unchanged || (kinds >> (WALSIFT_VALUE_NOT_SENT & 31) & 1);
    row->room = size * ESCAPE_GROWTH + table->fixed_size;
    bool has_binary = kinds >> (WALSIFT_VALUE_BINARY & 31) & 1;
    if (has_binary)
        TRY(walsift_json_convert_binary(json, table, row, error));
    if (has_binary || size > SMALL_ROW)
        walsift_json_measure_row(table, row);
    return WALSIFT_OK;
}

typedef struct {
    const json_table *table;
    text_row new_row, old_row;
} text_change;

static inline walsift_status read_change(walsift_json *json, const walsift_event *event, text_change *out,
                                         walsift_error *error)
{
    TRY(json_find_table(json, event->relation, &out->table, error));
    TRY(read_row(json, out->table, event->new_values, &out->new_row, error));
    TRY(read_row(json, out->table, event->old_values, &out->old_row, error));

    /* In those formats a column that an insert leaves out would be read as NULL. An outdated row goes again.
     */
    if (UNLIKELY(out->new_row.has_unchanged) && event->kind == WALSIFT_EVENT_INSERT &&
        imitates_wal2json(json) && !(event->flags & WALSIFT_FLAG_OUTDATED))
        return FAIL_SQL(
            error, WALSIFT_ERR_UNSUPPORTED, "22000",
            "wal2json's format cannot say that an insert of %s.%s lacks a TOAST value which the server "
            "left out; fetch it (--fetch-unchanged), or write plain JSON lines, which name the column. For "
            "later changes, REPLICA IDENTITY FULL avoids it",
            event->relation->schema, event->relation->name);
    return WALSIFT_OK;
}

/* Without an old row an update did not change the key, so the new row has it. */
static inline bool has_key_in_new_row(const text_change *change, const walsift_event *event)
{
    return event->kind == WALSIFT_EVENT_UPDATE && !change->old_row.values && change->table->has_key;
}

#endif
