/* Lists the published tables as the stream would describe them, with all that can change their rows unseen.
 */
#ifndef WALSIFT_PQ_POLL_PUBLISHED_TABLES_H
#define WALSIFT_PQ_POLL_PUBLISHED_TABLES_H

#include "base/arena.h"
#include "pq/catalog/known_objects.h"

#define EMPTY_HASH UINT64_C(0xCBF29CE484222325)

/* FNV-1a over a text and its terminator. NULL counts as empty. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    const char *at = text ? text : "";
    do
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001B3);
    while (*at++);
    return hash;
}

/* Never 0. */
static inline uint32_t fold_hash(uint64_t hash)
{
    return (uint32_t)(hash ^ hash >> 32) | 1;
}

/* What the relation does not say of one of its columns. */
typedef struct {
    uint32_t xmin;
    uint32_t collation;
    const char *money_form; /* How 1 prints, if it holds money that is not printed as under C; else NULL. */
    const char *fields;     /* Those of the composite types in it; NULL without any. */
    const char *labels; /* The OID and the xmin of each enum label in it, with spaces; NULL without any. */
    bool is_filled;     /* It was added with a value for the existing rows. */
    bool is_generated;
    bool has_binary;
} published_column;

/* A partition that holds rows of a published root. */
typedef struct {
    uint32_t oid;
    uint32_t file;
    uint32_t ties; /* Changes when it, or a partition above it, is detached and attached again. */
    bool is_logged;
    bool was_born; /* It was created as a partition, so all its rows were published. */
    const char *schema, *name;
    const char *bounds; /* As a row filter; empty if they are none that a consumer could test. */
} published_partition;

typedef struct {
    const walsift_relation *relation;
    published_column *columns;
    uint32_t *key; /* The indexes of the columns that find a row, in the order of their index. */
    uint32_t key_count;
    uint32_t highest_number;         /* Of any column, also a dropped one. */
    published_partition *partitions; /* By OID. */
    uint32_t partition_count;
    uint64_t membership; /* Changes if changes may have gone unpublished. */
    uint64_t specs;      /* From walsift_sync_select(); 0 if the stream drops the table. */
    uint32_t file, toast;
    uint32_t label;      /* Changes when its name or its keys may have. */
    const char *filters; /* The OIDs of its row filters in pg_publication_rel, with commas; NULL if all rows
                            are sent. */
    const char *publishers; /* The transactions that published it, with spaces. */
    bool is_partitioned;
    bool is_hashed;              /* At some level. */
    bool may_have_been_unlogged; /* If its file is another, nothing tells that from VACUUM FULL. */
} published_table;

/* It starts as zero but for the allocator of `memory`, which holds all but the relations. */
typedef struct {
    arena memory;
    published_table *tables; /* By OID. */
    size_t count;
    char signature[64]; /* Of the catalogs; empty before the first list. */
} published_tables;

/* What the statements of walsift_published_add_look() give. */
typedef struct {
    const char *snapshot; /* These last until the session's next command. */
    const char *signature;
    const char *publishers;
    walsift_lsn position; /* All that the snapshot sees committed before this. */
} catalog_look;

/* The transactions that have made the publications what they are, with a space around each. */
void walsift_published_add_publishers(buffer *command, const session *s);

/* Cheap statements for the start of a transaction with one snapshot. They tell whether a list still holds. */
void walsift_published_add_look(buffer *command, const session *s, const char *publications);
walsift_status walsift_published_read_look(catalog_look *out, const session *s, walsift_error *error);

/* Adds the statements for a list, with those for the facts. They lock no table. */
void walsift_published_add_queries(buffer *command, const session *s, const char *publications);

/* Takes their results, and stores the facts. Free the list even after a failure. */
walsift_status walsift_published_read(published_tables *out, const client_context *context, const session *s,
                                      facts_read *read, walsift_error *error);

published_table *walsift_published_find(const published_tables *found, uint32_t oid);
const published_partition *walsift_published_find_partition(const published_table *table, uint32_t oid);

/* Sets `specs`. The sync must be ready. */
walsift_status walsift_published_select(published_table *table, const client_context *context,
                                        walsift_error *error);

void walsift_published_free(published_tables *found);

#endif
