/* The parts of a table's lines that are the same in every row, prepared once for each definition. */
#ifndef WALSIFT_OUTPUT_TABLE_H
#define WALSIFT_OUTPUT_TABLE_H

#include "base/error.h"
#include "output/writer.h"

typedef enum {
    STYLE_STRING,
    STYLE_NUMBER,
    STYLE_BOOLEAN,
    STYLE_BYTEA
} value_style;

/* WRITE_SLACK bytes can be read from `data`, whatever the size. */
typedef walsift_bytes fragment;

typedef struct {
    fragment opening;   /* {"name":"id","type":"integer","value": */
    uint32_t name_size; /* Of the name in there, with its quotes. */
    uint8_t style;
    bool in_key;         /* An update without an old row did not change it, and it identifies the row. */
    bool binary_is_text; /* Its binary form is its text. */
} json_column;

#define NAME_KEY "{\"name\":"

typedef struct {
    const walsift_relation *relation; /* Retained, so that no other definition can take its address. */
    fragment names;                   /* ,"schema":"public","table":"orders" */
    size_t fixed_size;                /* The most that one row of it takes, besides its values' bytes. */
    size_t size;                      /* Of its allocation. */
    bool has_key;
    json_column columns[];
} json_table;

walsift_status walsift_json_prepare_table(walsift_json *json, const walsift_relation *relation,
                                          const json_table **out, walsift_error *error);
void walsift_json_forget_tables(walsift_json *json);

/* The result lasts until the next call. */
static inline walsift_status json_find_table(walsift_json *json, const walsift_relation *relation,
                                             const json_table **out, walsift_error *error)
{
    *out = oid_map_get(&json->tables, relation->oid);
    if (LIKELY(*out && (*out)->relation == relation))
        return WALSIFT_OK;
    return walsift_json_prepare_table(json, relation, out, error);
}

#endif
