/* The parts of a table's output that are the same in every row, prepared once for each definition. */
#ifndef WALSIFT_OUTPUT_TABLE_H
#define WALSIFT_OUTPUT_TABLE_H

#include "base/error.h"
#include "output/writer.h"

enum {
    LEAST_RELATION_BYTES = 128,
    /* A row of few columns reads so much of its columns and their text, and is done too soon to hide one miss
     * after another. */
    NARROW_TABLE_BYTES = 256
};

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

/* What each row reads comes last, next to the columns. */
typedef struct {
    size_t size;       /* Of its allocations. */
    char *sealed_text; /* That of walsift_builder_seal(). The other fragments follow the columns. */
    const walsift_relation *relation; /* Retained, so that no other definition can take its address. */
    uint64_t facts_version;
    fragment names;        /* ,"schema":"public","table":"orders" */
    size_t fixed_size;     /* The most that one row of it takes, besides its values' bytes. */
    void *details;         /* The format's own; NULL for lines that need none. */
    uint32_t column_count; /* The relation's, here to spare each row a cache miss. */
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

walsift_status walsift_json_search_table(walsift_json *json, const walsift_relation *relation,
                                         const json_table **out, walsift_error *error);
void walsift_json_forget_tables(walsift_json *json);

/*
 * Stands for the relation's OID in the cache, since reading that would be a cache miss among many tables. An
 * allocator hands out addresses roughly in sequence too.
 */
static inline uint32_t relation_place(const walsift_relation *relation)
{
    return (uint32_t)((uintptr_t)relation / LEAST_RELATION_BYTES);
}

/* The result lasts until the next event. */
static inline walsift_status json_find_table(walsift_json *json, const walsift_relation *relation,
                                             const json_table **out, walsift_error *error)
{
    const oid_slot *slot = oid_cache_slot(&json->recent_tables, relation_place(relation));
    if (UNLIKELY(slot->key != (uintptr_t)relation))
        return walsift_json_search_table(json, relation, out, error);
    const json_table *table = *out = slot->value;
    prefetch_bytes(table->columns, NARROW_TABLE_BYTES);
    return LIKELY(table->facts_version == *json->facts_version)
               ? WALSIFT_OK
               : walsift_json_search_table(json, relation, out, error);
}

#endif
