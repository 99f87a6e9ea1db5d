/* A row in wal2json's format version 1: a list for each thing that is said of the columns, and their values.
 */
#include "output/column.h"
#include "output/put.h"
#include "output/text_row.h"
#include "output/wal2json_1.h"

#include <inttypes.h>

enum {
    LIST_NAMES,
    LIST_TYPES,
    LIST_TYPE_OIDS,
    LIST_POSITIONS,
    LIST_OPTIONALS,
    LIST_DEFAULTS,
    LIST_COUNT
};

typedef enum {
    NEW_ROW,
    OLD_ROW,
    KEY_IN_NEW_ROW,
    PRIMARY_KEY
} row_part;

typedef struct {
    fragment openings[3]; /* For each kind of change: {"kind":"insert","schema":"public","table":"orders" */
    fragment lists[2];    /* All before the values, for a new and for an old row that lack nothing. */
    fragment primary_key;
    fragment columns[][LIST_COUNT]; /* Each column's item of each list. */
} change_details;

/* `values` is NULL for a row that lacks nothing. The plugin leaves NULLs out of an old row. */
static inline bool is_listed(const walsift_json *json, const json_table *table, row_part part,
                             const walsift_value *values, size_t i)
{
    if (part == PRIMARY_KEY)
        return is_in_primary_key(json, table->relation->columns[i]);
    if (!values)
        return part == NEW_ROW || !table->has_key || table->relation->identity == WALSIFT_IDENTITY_FULL ||
               table->columns[i].in_key;
    if (part == KEY_IN_NEW_ROW && !table->columns[i].in_key)
        return false;
    return values[i].kind == WALSIFT_VALUE_TEXT || (part == NEW_ROW && values[i].kind == WALSIFT_VALUE_NULL);
}

static void add_list(const walsift_json *json, buffer *out, const json_table *table, row_part part,
                     const walsift_value *values, int list)
{
    const change_details *details = table->details;
    buffer_add_text(out, "[");
    for (size_t i = 0, separator = 0; i < table->column_count; i++) {
        fragment item = details->columns[i][list];
        if (item.size == 0 || !is_listed(json, table, part, values, i))
            continue;
        buffer_add(out, ", ", separator);
        buffer_add(out, item.data, item.size);
        separator = is_pretty(json) ? 2 : 1;
    }
    buffer_add_text(out, "]");
}

/* Ends with the bracket that opens the values. */
static void add_lists(const walsift_json *json, buffer *out, const json_table *table, row_part part,
                      const walsift_value *values)
{
    static const struct {
        uint32_t flag;
        const char *name, *old_name;
    } lists[LIST_COUNT] = {
        { WALSIFT_JSON_WAL2JSON, "columnnames", "keynames" },
        { WALSIFT_JSON_NO_TYPES, "columntypes", "keytypes" },
        { WALSIFT_JSON_TYPE_OIDS, "columntypeoids", "keytypeoids" },
        { WALSIFT_JSON_POSITIONS, "columnpositions", NULL },
        { WALSIFT_JSON_NOT_NULL, "columnoptionals", NULL },
        { WALSIFT_JSON_DEFAULTS, "columndefaults", NULL },
    };
    bool is_old = part != NEW_ROW;
    size_t depth = is_old ? 4 : 3;
    if (is_old)
        add_member(json, out, ',', 3, "oldkeys");
    for (int list = 0; list < LIST_COUNT; list++) {
        const char *name = is_old ? lists[list].old_name : lists[list].name;
        if (name && ((json->flags ^ WALSIFT_JSON_NO_TYPES) & lists[list].flag)) {
            add_member(json, out, is_old && list == LIST_NAMES ? '{' : ',', depth, name);
            add_list(json, out, table, part, values, list);
        }
    }
    add_member(json, out, ',', depth, is_old ? "keyvalues" : "columnvalues");
    buffer_add_text(out, "[");
}

static void add_primary_key(table_builder *b)
{
    const walsift_json *json = b->json;
    bool has_key = false;
    for (uint32_t i = 0; i < b->relation->column_count; i++)
        has_key |= is_in_primary_key(json, b->relation->columns[i]);
    bool is_wanted =
        (json->flags & WALSIFT_JSON_EVERY_PRIMARY_KEY) ||
        ((json->flags & WALSIFT_JSON_PRIMARY_KEY) && b->relation->identity == WALSIFT_IDENTITY_DEFAULT);
    if (!has_key || !is_wanted)
        return;
    add_member(json, &b->text, ',', 3, "pk");
    add_member(json, &b->text, '{', 4, "pknames");
    add_list(json, &b->text, b->table, PRIMARY_KEY, NULL, LIST_NAMES);
    add_member(json, &b->text, ',', 4, "pktypes");
    add_list(json, &b->text, b->table, PRIMARY_KEY, NULL, LIST_TYPES);
    add_break(json, &b->text, 3);
    buffer_add_text(&b->text, "}");
}

/* Without types the plugin also says nothing of NULL, and does not look through a domain. */
static void describe_column(table_builder *b, uint32_t index, fragment items[LIST_COUNT])
{
    const walsift_column *column = b->relation->columns[index];
    uint32_t flags = b->json->flags, oid = column->type_oid;
    bool has_types = !(flags & WALSIFT_JSON_NO_TYPES);
    walsift_builder_add_string(b, "", bytes_of(column->name));
    walsift_builder_end_fragment(b, &items[LIST_NAMES]);
    if (has_types)
        oid = walsift_builder_add_type(b, "", column);
    walsift_builder_end_fragment(b, &items[LIST_TYPES]);
    b->table->columns[index].style = (uint8_t)walsift_json_style_of(b->json, oid);
    if (flags & WALSIFT_JSON_TYPE_OIDS)
        walsift_buffer_format(&b->text, "%" PRIu32, oid);
    walsift_builder_end_fragment(b, &items[LIST_TYPE_OIDS]);
    if (flags & WALSIFT_JSON_POSITIONS)
        walsift_builder_add_position(b, "", column);
    walsift_builder_end_fragment(b, &items[LIST_POSITIONS]);
    if ((flags & WALSIFT_JSON_NOT_NULL) && has_types)
        walsift_builder_add_optional(b, "", column);
    walsift_builder_end_fragment(b, &items[LIST_OPTIONALS]);
    if (flags & WALSIFT_JSON_DEFAULTS)
        walsift_builder_add_default(b, "", column);
    walsift_builder_end_fragment(b, &items[LIST_DEFAULTS]);
}

void walsift_json_describe_for_wal2json_1(table_builder *b)
{
    static const char *const kinds[] = { "\"insert\"", "\"update\"", "\"delete\"" };
    const walsift_json *json = b->json;
    uint32_t count = b->relation->column_count;
    change_details *details =
        walsift_builder_make_details(b, sizeof *details + count * sizeof details->columns[0]);
    if (!details)
        return;
    if (!(json->flags & WALSIFT_JSON_NO_SCHEMA_NAMES)) {
        add_member(json, &b->text, ',', 3, "schema");
        walsift_builder_add_string(b, "", bytes_of(b->relation->schema));
    }
    add_member(json, &b->text, ',', 3, "table");
    walsift_builder_add_string(b, "", bytes_of(b->relation->name));
    walsift_builder_end_fragment(b, &b->table->names);
    for (uint32_t i = 0; i < count; i++)
        describe_column(b, i, details->columns[i]);
    if (!walsift_builder_seal(b))
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        add_member(json, &b->text, '{', 3, "kind");
        buffer_add_text(&b->text, kinds[i]);
        buffer_add(&b->text, b->table->names.data, b->table->names.size);
        walsift_builder_end_fragment(b, &details->openings[i]);
    }
    add_lists(json, &b->text, b->table, NEW_ROW, NULL);
    walsift_builder_end_fragment(b, &details->lists[0]);
    add_lists(json, &b->text, b->table, OLD_ROW, NULL);
    walsift_builder_end_fragment(b, &details->lists[1]);
    add_primary_key(b);
    walsift_builder_end_fragment(b, &details->primary_key);
}

static inline bool lacks_nothing(const walsift_json *json, const json_table *table, row_part part,
                                 const text_row *row)
{
    if (part == NEW_ROW)
        return !row->lacks_values;
    for (size_t i = 0; i < table->column_count; i++) {
        if (is_listed(json, table, part, row->values, i) != is_listed(json, table, part, NULL, i))
            return false;
    }
    return true;
}

/* `before` is written first. A row's `room` covers every fragment of its table. */
ALWAYS_INLINE static inline walsift_status add_row(walsift_json *json, const json_table *table, row_part part,
                                                   const text_row *row, fragment before, walsift_error *error)
{
    const change_details *details = table->details;
    buffer *line = &json->line;
    char *at = reserve_room(line, row->room);
    if (!at)
        return FAIL_NOMEM(error);
    at = put_fragment(at, before);
    if (LIKELY(lacks_nothing(json, table, part, row))) {
        at = put_fragment(at, details->lists[part != NEW_ROW]);
    } else {
        line->size = (size_t)(at - line->data);
        add_lists(json, line, table, part, row->values);
        if ((at = reserve_room(line, row->room)) == NULL)
            return FAIL_NOMEM(error);
    }
    const walsift_value *values = row->values;
    const char *first = at;
    size_t count = table->column_count, separator = is_pretty(json) ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        if (!is_listed(json, table, part, values, i))
            continue;
        at = values[i].kind == WALSIFT_VALUE_TEXT ? put_value(at, &values[i], table->columns[i].style, json)
                                                  : PUT_LITERAL(at, "null");
        if (UNLIKELY(!at))
            return walsift_json_refuse_value(error, table, i);
        at = PUT_LITERAL(at, ", ") - 2 + separator;
    }
    at -= at == first ? 0 : separator;
    *at++ = ']';
    if (part != NEW_ROW)
        at = is_pretty(json) ? PUT_LITERAL(at, "\n\t\t\t}") : PUT_LITERAL(at, "}");
    line->size = (size_t)(at - line->data);
    return WALSIFT_OK;
}

walsift_status walsift_json_add_change(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    text_change change;
    TRY(read_change(json, event, &change, error));
    const json_table *table = change.table;
    const change_details *details = table->details;
    fragment opening = details->openings[event->kind - WALSIFT_EVENT_INSERT];
    if (change.new_row.values)
        TRY(add_row(json, table, NEW_ROW, &change.new_row, opening, error));
    else
        buffer_add(&json->line, opening.data, opening.size);
    bool key_from_new = has_key_in_new_row(&change, event);
    if (key_from_new || (change.old_row.values && event->kind != WALSIFT_EVENT_INSERT))
        return add_row(json, table, key_from_new ? KEY_IN_NEW_ROW : OLD_ROW,
                       key_from_new ? &change.new_row : &change.old_row, details->primary_key, error);
    if (details->primary_key.size)
        buffer_add(&json->line, details->primary_key.data, details->primary_key.size);
    return WALSIFT_OK;
}
