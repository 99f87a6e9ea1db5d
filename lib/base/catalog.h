/* The catalog's layout, and what the library asks of its history. */
#ifndef WALSIFT_BASE_CATALOG_H
#define WALSIFT_BASE_CATALOG_H

#include "base/buffer.h"
#include "base/map.h"

#include <walsift/catalog.h>

enum {
    /* Two names, far above the server's 63 bytes each. */
    NAME_KEY_BYTES = 1024
};

/* Its facts held from generation `since`, and up to but not at `until`. Both are 0 where that is unknown. */
typedef struct {
    walsift_column_facts facts;
    uint32_t since, until;
} column_entry;

typedef struct {
    uint32_t until;
    char key[]; /* The schema and the name, each terminated. */
} former_name;

/* What a table's facts were before. */
typedef struct {
    map columns;         /* Of column_entry, by number, type, collation, `since` and name. */
    map names;           /* Of former_name, by its key. */
    uint32_t *ancestors; /* Those from before it was last detached, or NULL. */
    uint32_t ancestor_count;
    uint32_t ancestors_until;
    uint32_t replaced_at; /* The generation that the facts being set get, if they differ. */
    uint32_t oid;         /* Its table's. */
} table_history;

typedef struct {
    walsift_table_facts facts;
    map columns;            /* Of column_entry, by name. */
    table_history *history; /* NULL until its facts are first replaced. */
    bool seen_alone;        /* Earlier facts, or the checkpoint, showed it published and without ancestors. */
    uint32_t left_at;       /* The generation at which it left; 0 once that is passed. */
} table_entry;

typedef struct {
    uint32_t label_oid;
    uint32_t type_oid; /* With the label, the key. */
    char label[];
} former_label;

struct walsift_catalog {
    walsift_allocator allocator;
    walsift_database_facts *database;
    map types;
    map collations;
    map tables;
    map table_names;    /* To the entries of `tables` that have not left. */
    map renamed_tables; /* From an OID to each history that has former names. It borrows them. */
    map former_labels;
    uint32_t label_renames; /* Counts those that it has seen. */
    uint32_t generation;
    uint64_t version; /* Grows with every call that may change what walsift_catalog_save() writes. */
};

/* `catalog` may be NULL, here and in every lookup below. */
static inline table_entry *catalog_entry(const walsift_catalog *catalog, uint32_t oid)
{
    return catalog ? walsift_map_get(&catalog->tables, &oid, sizeof oid) : NULL;
}

/* Whether a change by `xid` may have been made before one by `other`. Either is 0 if it is unknown. */
static inline bool xid_may_be_earlier(uint32_t xid, uint32_t other)
{
    return !xid || !other || (int32_t)(xid - other) <= 0;
}

/* catalog.c */

/* Returns the key's size, or 0 if the names are too long. */
size_t walsift_name_key(char key[NAME_KEY_BYTES], const char *schema, const char *name);

/* NULL when out of memory. */
column_entry *walsift_column_entry_new(walsift_catalog *catalog, const walsift_column_facts *facts);

/* catalog_history.c. Those that give a truth or a pointer give false or NULL when out of memory. */

/* Each is called before new facts replace the old. */
bool walsift_history_replace_table(walsift_catalog *catalog, table_entry *old,
                                   const walsift_table_facts *facts);
bool walsift_history_replace_type(walsift_catalog *catalog, const walsift_type_facts *facts);
column_entry *walsift_history_new_column(walsift_catalog *catalog, table_entry *table,
                                         const walsift_column_facts *facts);

bool walsift_history_add_column(walsift_catalog *catalog, table_entry *table, const column_entry *column);
bool walsift_history_add_name(walsift_catalog *catalog, table_entry *table, const char *schema,
                              const char *name, uint32_t until);
bool walsift_history_set_ancestors(walsift_catalog *catalog, table_entry *table, const uint32_t *oids,
                                   uint32_t count, uint32_t until);
bool walsift_history_add_label(walsift_catalog *catalog, uint32_t type_oid, const char *label,
                               uint32_t label_oid);

void walsift_history_forget_type(walsift_catalog *catalog, uint32_t oid);
/* Accepts NULL. */
void walsift_table_history_free(walsift_catalog *catalog, table_history *history);

/* catalog_names.c */

const walsift_column_facts *walsift_catalog_column_by_number(const walsift_catalog *catalog,
                                                             uint32_t table_oid, uint32_t number);

/* The facts that fit a column of the stream best: those of its number and type, or else of its number. */
const walsift_column_facts *walsift_catalog_describe_column(const walsift_catalog *catalog,
                                                            uint32_t table_oid, const walsift_column *column);

/* The collation of a column of the stream, or 0 if it is unknown. */
uint32_t walsift_catalog_column_collation(const walsift_catalog *catalog, const walsift_relation *relation,
                                          const walsift_column *column);

/*
 * The index of the column that a spec means by a name, which it chose at generation `named_at`. If it gives
 * -1,
 * `*added` is the column if that was added after this definition, and otherwise NULL.
 */
int32_t walsift_catalog_resolve_column(const walsift_catalog *catalog, const walsift_relation *relation,
                                       const char *name, uint32_t named_at,
                                       const walsift_column_facts **added);

/* Whether a column that the table or an ancestor has lost once had this name. */
bool walsift_catalog_name_was_dropped(const walsift_catalog *catalog, uint32_t table_oid, const char *name);

/* The type itself, or what a domain comes to; NULL for a built-in one. */
const walsift_type_facts *walsift_catalog_base_type(const walsift_catalog *catalog, uint32_t oid);

/* A column as the stream would describe it. It borrows from the catalog. */
walsift_column walsift_catalog_stream_column(const walsift_catalog *catalog,
                                             const walsift_column_facts *facts);

/* Whether a spec means the table by this name. A NULL `name` stands for any in the schema. */
bool walsift_catalog_table_has_name(const walsift_catalog *catalog, uint32_t oid, const char *schema,
                                    const char *name, uint32_t named_at);

/* The ancestors that the table had when transaction `xid` wrote to it. An `xid` of 0 means now. */
const uint32_t *walsift_catalog_ancestors(const walsift_catalog *catalog, uint32_t oid, uint32_t xid,
                                          uint32_t *count);

/* What an enum's label is called now, or NULL if it has never had that one. */
const char *walsift_catalog_current_label(const walsift_catalog *catalog, const walsift_type_facts *type,
                                          walsift_bytes label);

/* The highest OID among the enum's labels that have had another name, or 0. */
uint32_t walsift_catalog_last_renamed_label(const walsift_catalog *catalog, uint32_t type_oid);

/* catalog_saved.c */

typedef bool table_selector(void *context, const table_entry *table);

/* Writes the selected tables, with their history and their types. */
void walsift_catalog_save(const walsift_catalog *catalog, table_selector *selects, void *context,
                          buffer *out);

/* Damage sets `body->failed`. */
walsift_status walsift_catalog_restore(walsift_catalog *catalog, cursor *body, walsift_error *error);

#endif
