/* A row's key as bytes, in the format that walsift/field.h states. */
#include "fields/fields.h"

#include "base/cursor.h"
#include "types/type.h"

#include <utlist.h>

enum {
    KEY_FORMAT_VERSION = 1,
    LENGTH_BYTES = 4
};

/* One column of a key. It lives in the arena of results. */
typedef struct key_part {
    struct key_part *next;
    const char *name;
    walsift_bytes text; /* `data` is NULL exactly for SQL NULL. */
} key_part;

static int compare_names(const key_part *a, const key_part *b)
{
    return strcmp(a->name, b->name);
}

/* A capture may come from a session with other settings, under which these types print differently. */
static bool text_follows_settings(const sql_type *type)
{
    uint32_t oid = (type->element ? type->element : type)->oid;
    return oid == OID_TIMESTAMPTZ || oid == OID_BYTEA || oid == OID_INTERVAL || oid == OID_DATE ||
           oid == OID_TIMESTAMP;
}

static walsift_status print_stably(walsift_fields *fields, const walsift_column *column,
                                   const walsift_value *value, walsift_bytes *out, walsift_error *error)
{
    const sql_type *type = walsift_type_of_column(column, fields->catalog);
    if (value->kind != WALSIFT_VALUE_TEXT || !type || !text_follows_settings(type))
        return walsift_value_text(fields->reader, column, value, out, error);
    const walsift_database_facts *database = walsift_catalog_get_database(fields->catalog);
    type_context context = { .arena = &fields->results,
                             .error = error,
                             .server_version = database ? database->server_version : 0 };
    datum read;
    walsift_status status = type_read_value(type, value, &read, &context);
    if (status == WALSIFT_OK)
        return type->print(&read, out, &context);
    walsift_error_prefix(error, "column \"%s\": ", column->name);
    return status;
}

static walsift_status add_part(walsift_row *row, uint32_t index, key_part **parts, walsift_error *error)
{
    const walsift_relation *table = row->fields->table;
    const walsift_column *column = table->columns[index];
    key_part *part = arena_alloc(&row->fields->results, sizeof *part);
    if (!part)
        return FAIL_NOMEM(error);
    *part = (key_part){ .name = column->name };
    LL_PREPEND(*parts, part);
    walsift_status status =
        print_stably(row->fields, column, walsift_row_value(row, index), &part->text, error);
    if (status == WALSIFT_IS_UNCHANGED || status == WALSIFT_IS_NOT_SENT)
        return FAIL(error, WALSIFT_ERR_NOT_SENT,
                    "this %s of table \"%s.%s\" lacks the %s value of key column \"%s\"",
                    walsift_event_kind_name(row->fields->event->kind), table->schema, table->name,
                    row == &row->fields->old_row ? "old" : "new", column->name);
    return status == WALSIFT_IS_NULL ? WALSIFT_OK : status;
}

static walsift_status fail_without_key(const walsift_relation *table, uint32_t key, walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_BIND, "table \"%s.%s\" has no %s", table->schema, table->name,
                key == WALSIFT_KEY_PRIMARY ? "primary key that is known, sent in full and not deferrable"
                : key == WALSIFT_KEY_ANY_PRIMARY ? "primary key that is known and sent in full"
                                                 : "replica identity that the stream sends in full");
}

static walsift_status gather_parts(walsift_row *row, uint32_t key, key_part **parts, walsift_error *error)
{
    TRY(walsift_fields_check_event(row->fields, error));
    if (key < WALSIFT_KEY_IDENTITY || key > WALSIFT_KEY_ANY_PRIMARY)
        return FAIL(error, WALSIFT_ERR_USAGE, "the key must be a WALSIFT_KEY_* value");
    const walsift_relation *table = row->fields->table;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (walsift_column_is_key(table->columns[i], key))
            TRY(add_part(row, i, parts, error));
        /* The rest of the identity could be the same for several rows. */
        else if (key == WALSIFT_KEY_IDENTITY && (table->columns[i]->flags & WALSIFT_COLUMN_IDENTITY))
            return fail_without_key(table, key, error);
    }
    return *parts ? WALSIFT_OK : fail_without_key(table, key, error);
}

walsift_status walsift_row_key(walsift_row *row, uint32_t key, walsift_bytes *out, walsift_error *error)
{
    key_part *parts = NULL;
    *out = (walsift_bytes){ 0 };
    TRY(gather_parts(row, key, &parts, error));
    LL_SORT(parts, compare_names);

    size_t size = 1;
    for (const key_part *part = parts; part; part = part->next)
        size += LENGTH_BYTES + part->text.size;
    char *at = arena_alloc(&row->fields->results, size);
    if (!at)
        return FAIL_NOMEM(error);
    *out = (walsift_bytes){ at, size };
    *at++ = KEY_FORMAT_VERSION;
    for (const key_part *part = parts; part; part = part->next) {
        store_u32(at, part->text.data ? (uint32_t)part->text.size : UINT32_MAX);
        if (part->text.data)
            memcpy(at + LENGTH_BYTES, part->text.data, part->text.size);
        at += LENGTH_BYTES + part->text.size;
    }
    return WALSIFT_OK;
}

walsift_status walsift_row_key_hash(walsift_row *row, uint32_t key, uint64_t *out, walsift_error *error)
{
    walsift_bytes bytes;
    *out = 0;
    TRY(walsift_row_key(row, key, &bytes, error));
    /* The low bits of FNV-1a are weak, and they are the ones that a remainder takes. */
    uint64_t hash = hash_bytes(bytes);
    hash = (hash ^ hash >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94D049BB133111EB);
    *out = hash ^ hash >> 31;
    return WALSIFT_OK;
}
