#include "output/row.h"

#include "output/column.h"
#include "output/nested.h"
#include "output/put.h"
#include "output/text_row.h"
#include "output/type_name.h"
#include "pgoutput/event.h"
#include "pgoutput/relation.h"

#include <inttypes.h>

enum {
    KEYS_SIZE = 64, /* For the keys of the lists, and their brackets. */
    CLOSING_FLAGS = WALSIFT_JSON_NOT_NULL | WALSIFT_JSON_POSITIONS | WALSIFT_JSON_DEFAULTS,
    DETAIL_FLAGS =
        CLOSING_FLAGS | WALSIFT_JSON_PRIMARY_KEY | WALSIFT_JSON_NESTED_VALUES | WALSIFT_JSON_CHANGED_ONLY
};

#define NAME_KEY "{\"name\":"

/* A table has these if the writer has one of DETAIL_FLAGS. */
typedef struct {
    fragment primary_key; /* ,"pk":[{"name":"id","type":"integer"}] */
    bool has_nested;
    struct {
        fragment closing; /* What follows its value in a new row: ,"optional":false}, */
        nested_type nested;
    } columns[];
} line_details;

/* Returns the size of the name. */
static size_t add_name_and_type(table_builder *b, const walsift_column *column)
{
    size_t size = walsift_builder_add_string(b, NAME_KEY, bytes_of(column->name));
    if (!(b->json->flags & WALSIFT_JSON_NO_TYPES))
        walsift_builder_add_type(b, ",\"type\":", column);
    if (b->json->flags & WALSIFT_JSON_TYPE_OIDS)
        walsift_buffer_format(&b->text, ",\"typeoid\":%" PRIu32, column->type_oid);
    return size;
}

/* Under another replica identity only the facts know the key, so it is null where they do not. */
static void add_primary_key(table_builder *b)
{
    const walsift_relation *relation = b->relation;
    const char *separator = ",\"pk\":[";
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (is_in_primary_key(b->json, relation->columns[i])) {
            buffer_add_text(&b->text, separator);
            add_name_and_type(b, relation->columns[i]);
            separator = "},";
        }
    }
    bool is_known = relation->identity == WALSIFT_IDENTITY_DEFAULT ||
                    (walsift_catalog_get_table(b->json->catalog, relation->oid) &&
                     (!relation_key_known_from(relation) || imitates_wal2json(b->json)));
    buffer_add_text(&b->text, separator[0] == '}' ? "}]" : is_known ? ",\"pk\":[]" : ",\"pk\":null");
}

static void describe_details(table_builder *b)
{
    uint32_t flags = b->json->flags, count = b->relation->column_count;
    line_details *details =
        walsift_builder_make_details(b, sizeof *details + count * sizeof details->columns[0]);
    if (!details)
        return;
    if (flags & WALSIFT_JSON_PRIMARY_KEY)
        add_primary_key(b);
    walsift_builder_end_fragment(b, &details->primary_key);
    for (uint32_t i = 0; i < count; i++) {
        const walsift_column *column = b->relation->columns[i];
        if (flags & WALSIFT_JSON_NOT_NULL)
            walsift_builder_add_optional(b, ",\"optional\":", column);
        if (flags & WALSIFT_JSON_POSITIONS)
            walsift_builder_add_position(b, ",\"position\":", column);
        if (flags & WALSIFT_JSON_DEFAULTS)
            walsift_builder_add_default(b, ",\"default\":", column);
        buffer_add_text(&b->text, "},");
        walsift_builder_end_fragment(b, &details->columns[i].closing);
        if ((flags & WALSIFT_JSON_NESTED_VALUES) &&
            walsift_json_nested_type(b->json, column, &details->columns[i].nested)) {
            b->table->columns[i].style = STYLE_NESTED;
            details->has_nested = true;
        }
    }
}

void walsift_json_describe_for_lines(table_builder *b)
{
    const walsift_json *json = b->json;
    if (!(json->flags & WALSIFT_JSON_NO_SCHEMA_NAMES))
        walsift_builder_add_string(b, ",\"schema\":", bytes_of(b->relation->schema));
    walsift_builder_add_string(b, ",\"table\":", bytes_of(b->relation->name));
    walsift_builder_end_fragment(b, &b->table->names);
    for (uint32_t i = 0; i < b->relation->column_count; i++) {
        const walsift_column *column = b->relation->columns[i];
        json_column *c = &b->table->columns[i];
        column_type type = walsift_json_column_type(column, json->catalog);
        /* wal2json does not look through a domain, and so prints its values as strings. */
        bool is_opaque = type.is_array || (column->type_name && imitates_wal2json(json));
        c->style = (uint8_t)walsift_json_style_of(json, is_opaque ? 0 : type.builtin_oid);
        c->name_size = (uint32_t)add_name_and_type(b, column);
        buffer_add_text(&b->text, ",\"value\":");
        walsift_builder_end_fragment(b, &c->opening);
    }
    if (json->flags & DETAIL_FLAGS)
        describe_details(b);
}

/* Leaves out the values that the server did not send. NULL after a failure. */
ALWAYS_INLINE static inline char *put_list(char *at, const walsift_json *json, const json_table *table,
                                           const walsift_value *values, bool only_key,
                                           const line_details *closings, walsift_error *error)
{
    const char *start = at;
    size_t count = table->column_count;
    for (size_t i = 0; i < count; i++) {
        const json_column *column = &table->columns[i];
        if (only_key && !column->in_key)
            continue;
        if (LIKELY(values[i].kind == WALSIFT_VALUE_TEXT)) {
            at = put_value(put_fragment(at, column->opening), &values[i], column->style, json);
            if (UNLIKELY(!at)) {
                walsift_json_refuse_value(error, table, i);
                return NULL;
            }
        } else if (values[i].kind == WALSIFT_VALUE_NULL) {
            at = PUT_LITERAL(put_fragment(at, column->opening), "null");
        } else {
            continue;
        }
        at = closings ? put_fragment(at, closings->columns[i].closing) : PUT_LITERAL(at, "},");
    }
    /* Reading the last comma back, as close_list() does, would wait for its store. */
    return PUT_LITERAL(at - (at != start), "]");
}

static char *put_columns(char *at, const walsift_json *json, const json_table *table,
                         const walsift_value *values, bool only_key, walsift_error *error)
{
    return put_list(at, json, table, values, only_key, NULL, error);
}

NOINLINE static char *put_described_columns(char *at, const walsift_json *json, const json_table *table,
                                            const walsift_value *values, walsift_error *error)
{
    return put_list(at, json, table, values, false, table->details, error);
}

static char *put_unchanged_names(char *at, const json_table *table, const walsift_value *values)
{
    at = PUT_LITERAL(at, ",\"unchanged\":[");
    for (size_t i = 0; i < table->column_count; i++) {
        const json_column *column = &table->columns[i];
        if (values[i].kind == WALSIFT_VALUE_UNCHANGED) {
            at = put_bytes(at, (walsift_bytes){ column->opening.data + strlen(NAME_KEY), column->name_size });
            *at++ = ',';
        }
    }
    return close_list(at, ']');
}

static walsift_status nest_row(walsift_json *json, const json_table *table, text_row *row,
                               walsift_error *error)
{
    const line_details *details = table->details;
    if (!row->values || !details->has_nested)
        return WALSIFT_OK;
    walsift_value *values = walsift_json_copy_row(json, table, row);
    if (!values)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].style != STYLE_NESTED || values[i].kind != WALSIFT_VALUE_TEXT)
            continue;
        walsift_status status = walsift_json_nest_value(json, details->columns[i].nested, &values[i], error);
        if (status != WALSIFT_OK) {
            walsift_json_name_column(error, table->relation, i);
            return status;
        }
    }
    walsift_json_measure_row(table, row);
    return WALSIFT_OK;
}

/* An update that may have to be inserted keeps its whole row. */
static walsift_status drop_unchanged(walsift_json *json, const walsift_event *event,
                                     const text_change *change, text_row *shown, walsift_error *error)
{
    if (event->kind != WALSIFT_EVENT_UPDATE || (event->flags & WALSIFT_FLAG_UNCERTAIN))
        return WALSIFT_OK;
    const json_table *table = change->table;
    const walsift_value *old = change->old_row.values;
    walsift_value *values = walsift_json_copy_row(json, table, shown);
    if (!values)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < table->column_count; i++) {
        if (old ? same_value(&old[i], &values[i]) : table->columns[i].in_key)
            values[i].kind = WALSIFT_VALUE_NOT_SENT;
    }
    shown->has_unchanged = false;
    return WALSIFT_OK;
}

NOINLINE static walsift_status apply_details(walsift_json *json, const walsift_event *event,
                                             text_change *change, text_row *shown, walsift_error *error)
{
    TRY(nest_row(json, change->table, &change->new_row, error));
    TRY(nest_row(json, change->table, &change->old_row, error));
    *shown = change->new_row;
    return json->flags & WALSIFT_JSON_CHANGED_ONLY ? drop_unchanged(json, event, change, shown, error)
                                                   : WALSIFT_OK;
}

walsift_status walsift_json_add_row(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    text_change change;
    TRY(read_change(json, event, &change, error));
    const json_table *table = change.table;
    const line_details *details = table->details;
    text_row altered;
    if (details)
        TRY(apply_details(json, event, &change, &altered, error));
    const text_row *shown = details ? &altered : &change.new_row;
    bool key_from_new = has_key_in_new_row(&change, event);
    const text_row *identity = key_from_new ? &change.new_row : &change.old_row;

    /* An unchanged value's name takes less room than the column that it leaves out. */
    char *at = reserve_room(&json->line, shown->room + identity->room + KEYS_SIZE);
    if (!at)
        return FAIL_NOMEM(error);
    at = put_fragment(at, table->names);
    if (shown->values) {
        at = PUT_LITERAL(at, ",\"columns\":[");
        at = details ? put_described_columns(at, json, table, shown->values, error)
                     : put_columns(at, json, table, shown->values, false, error);
    }
    if (at && identity->values)
        at = put_columns(PUT_LITERAL(at, ",\"identity\":["), json, table, identity->values, key_from_new,
                         error);
    if (!at)
        return WALSIFT_ERR_VALUE;
    if (details)
        at = put_fragment(at, details->primary_key);
    if (shown->values && shown->has_unchanged && !imitates_wal2json(json))
        at = put_unchanged_names(at, table, shown->values);
    json->line.size = (size_t)(at - json->line.data);
    return WALSIFT_OK;
}
