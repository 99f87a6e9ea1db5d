/* The parts of a table's output that are the same in every row, prepared once for each definition. */
#ifndef WALSIFT_OUTPUT_TABLE_H
#define WALSIFT_OUTPUT_TABLE_H

#include "base/error.h"
#include "output/writer.h"

typedef enum {
    STYLE_STRING,
    STYLE_NUMBER,
    STYLE_BOOLEAN,
    STYLE_BYTEA,
    STYLE_NESTED, /* Its text has been turned into JSON before the row is written. */
    /* These are Debezium's. */
    STYLE_FLOAT,
    STYLE_DECIMAL,
    STYLE_ZONED_TIMESTAMP,
    STYLE_CONVERTED
} value_style;

/* WRITE_SLACK bytes can be read from `data`, whatever the size. */
typedef walsift_bytes fragment;

typedef struct {
    fragment opening;   /* What stands before its value: {"name":"id","type":"integer","value": */
    uint32_t name_size; /* Of the name in there, with its quotes. */
    uint8_t style;
    uint8_t scale;       /* The digits after the point, for the two styles that have them. */
    bool in_key;         /* An update without an old row did not change it, and it identifies the row. */
    bool binary_is_text; /* Its binary form is its text. */
} json_column;

typedef struct {
    const walsift_relation *relation; /* Retained, so that no other definition can take its address. */
    uint64_t facts_version;
    fragment names;    /* ,"schema":"public","table":"orders" */
    size_t fixed_size; /* The most that one row of it takes, besides its values' bytes. */
    void *details;     /* The format's own; NULL for lines that need none. */
    size_t size;       /* Of its allocations. */
    char *texts[2];    /* Those that its fragments lie in. */
    bool has_key;
    json_column columns[];
} json_table;

/* Gathers a table's fragments in `text`, one after the other. */
typedef struct {
    walsift_json *json;
    const walsift_relation *relation;
    json_table *table;
    buffer text;
    buffer fragments; /* Pointers to those in `text`, which have only their sizes so far. */
    size_t start;     /* Of the fragment that is being added. */
    bool not_utf8;
} table_builder;

/* Each format describes a table with the calls below. The columns have their `in_key` and `binary_is_text`.
 */
void walsift_json_describe_for_lines(table_builder *b);
void walsift_json_describe_for_wal2json_1(table_builder *b);
void walsift_json_describe_for_debezium(table_builder *b);

/* Zeroed memory for the table's `details`, or NULL. */
void *walsift_builder_make_details(table_builder *b, size_t size);
/* Adds `key` as it is, and `value` as a string. Returns the size of that string. */
size_t walsift_builder_add_string(table_builder *b, const char *key, walsift_bytes value);
/* All since the last fragment is `out`, which must not move. */
void walsift_builder_end_fragment(table_builder *b, fragment *out);
/* Makes the fragments so far readable. A format may call it once. False when out of memory. */
bool walsift_builder_seal(table_builder *b);

walsift_status walsift_json_prepare_table(walsift_json *json, const walsift_relation *relation,
                                          const json_table **out, walsift_error *error);
void walsift_json_forget_tables(walsift_json *json);

/* The result lasts until the next event. */
static inline walsift_status json_find_table(walsift_json *json, const walsift_relation *relation,
                                             const json_table **out, walsift_error *error)
{
    *out = oid_map_get(&json->tables, relation->oid);
    if (LIKELY(*out && (*out)->relation == relation && (*out)->facts_version == *json->facts_version))
        return WALSIFT_OK;
    return walsift_json_prepare_table(json, relation, out, error);
}

#endif
