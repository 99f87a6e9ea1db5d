#include "output/schema_change.h"

#include "base/catalog.h"
#include "base/error.h"
#include "output/keys.h"
#include "output/type_name.h"
#include "types/scan.h"

#include <inttypes.h>

#define WHAT "a name or a value in a change of schema"

static walsift_status add_string(walsift_json *json, const char *key, const char *text, walsift_error *error)
{
    return text ? walsift_json_add_text(json, key, bytes_of(text), WHAT, error) : WALSIFT_OK;
}

static walsift_status add_column(walsift_json *json, const walsift_column *column, walsift_error *error)
{
    TRY(add_string(json, "{\"name\":", column->name, error));
    buffer name = { .allocator = &json->allocator };
    column_type type = walsift_json_column_type(column, json->catalog);
    walsift_json_add_type_name(&name, column, &type);
    walsift_status status =
        name.failed ? FAIL_NOMEM(error) : add_string(json, ",\"type\":", buffer_text(&name), error);
    walsift_buffer_free(&name);
    if (column->number)
        walsift_buffer_format(&json->line, ",\"number\":%" PRIu32, column->number);
    buffer_add_text(&json->line, column->flags & WALSIFT_COLUMN_IDENTITY ? ",\"identity\":true" : "");
    return status;
}

/* A column that is new since `before` also says what the rows from then read as. */
static walsift_status add_columns(walsift_json *json, const char *key, const walsift_relation *table,
                                  const walsift_relation *before, walsift_error *error)
{
    uint32_t newest = before && before->column_count ? before->columns[before->column_count - 1]->number : 0;
    buffer_add_text(&json->line, key);
    for (uint32_t i = 0; i < table->column_count; i++) {
        const walsift_column *column = table->columns[i];
        const walsift_column_facts *added =
            before && column->number > newest
                ? walsift_catalog_column_by_number(json->catalog, table->oid, column->number)
                : NULL;
        buffer_add_text(&json->line, i ? "," : "");
        TRY(add_column(json, column, error));
        TRY(add_string(json, ",\"existing_value\":", added ? added->missing_value : NULL, error));
        buffer_add_text(&json->line, "}");
    }
    buffer_add_text(&json->line, "]");
    return WALSIFT_OK;
}

static const char *name_change(const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_PARTITION_CHANGE)
        return event->changes == WALSIFT_PARTITION_ADDED     ? "partition_added"
               : event->changes == WALSIFT_PARTITION_REMOVED ? "partition_removed"
                                                             : "partition_rewritten";
    return !event->relation                           ? "gone"
           : !event->previous_relation                ? "new"
           : event->changes == WALSIFT_CHANGE_RENAMED ? "renamed"
                                                      : "altered";
}

walsift_status walsift_json_add_schema_change(walsift_json *json, const walsift_event *event,
                                              walsift_error *error)
{
    const walsift_relation *before = event->previous_relation,
                           *table = event->relation ? event->relation : before;
    TRY(add_string(json, ",\"change\":", name_change(event), error));
    TRY(add_string(json, ",\"schema\":", table->schema, error));
    TRY(add_string(json, ",\"table\":", table->name, error));
    walsift_buffer_format(&json->line, ",\"oid\":%" PRIu32, table->oid);
    if (event->kind == WALSIFT_EVENT_PARTITION_CHANGE) {
        TRY(add_string(json, ",\"partition_schema\":", event->schema, error));
        TRY(add_string(json, ",\"partition\":", event->name, error));
        return event->content.size ? walsift_json_add_text(json, ",\"bounds\":", event->content, WHAT, error)
                                   : WALSIFT_OK;
    }
    if (before && (event->changes & WALSIFT_CHANGE_RENAMED)) {
        TRY(add_string(json, ",\"old_schema\":", before->schema, error));
        TRY(add_string(json, ",\"old_table\":", before->name, error));
    }
    if (event->relation)
        TRY(add_columns(json, ",\"columns\":[", table, before, error));
    return before ? add_columns(json, ",\"old_columns\":[", before, NULL, error) : WALSIFT_OK;
}
