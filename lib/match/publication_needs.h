/* What specs need from a publication, and the SQL that gives it to them. docs/publications.md has the rules.
 */
#ifndef WALSIFT_MATCH_PUBLICATION_NEEDS_H
#define WALSIFT_MATCH_PUBLICATION_NEEDS_H

#include "base/buffer.h"
#include "base/map.h"
#include "match/binding.h"

/* One entry's row filter. */
typedef struct {
    const walsift_spec_table *entry;
    uint32_t named_at;
} needed_rows;

/* What is kept about a table until the catalog changes, and what the specs need of it. */
typedef struct {
    const walsift_table_facts *table;
    const walsift_relation *relation; /* Owned, and so is the next. Each is NULL until it is needed. */
    struct server_filter *sent;
    buffer descendants;   /* Their OIDs. */
    uint64_t excepted_by; /* The number of the last entry that was found to leave out one of those. */

    bool is_needed;   /* It is in `needed`. */
    bool lacks_entry; /* It has to be added to the publication, or added again with a wider filter. */
    bool needs_all_rows;
    buffer rows; /* Of needed_rows. */
} table_needs;

/* The first thing that a derived publication was found to lack. */
typedef struct {
    const walsift_table_facts *table; /* NULL if there is none. */
    const char *what;                 /* Such as "all rows of table". */
} shortfall;

/* It starts as zero. */
typedef struct {
    walsift_program_options options;
    uint64_t catalog_version;
    map tables;            /* Of table_needs, by OID. */
    buffer needed;         /* Of pointers to those. */
    uint64_t entry_number; /* Of the one that is being added, from 1. */
    uint32_t actions;
    bool widens; /* It takes only what the derived publications of the facts do not send yet. */
} publication_needs;

/* Forgets what was needed. It borrows what `options` points to, and the catalog must stay as it is. */
walsift_status walsift_needs_begin(publication_needs *n, const walsift_program_options *options, bool widens,
                                   walsift_error *error);
void walsift_needs_free(publication_needs *n);

/* Adds the entry's tables, and borrows it. An `entry` of NULL stands for all of every table. */
walsift_status walsift_needs_add(publication_needs *n, const walsift_spec_table *entry, uint32_t named_at,
                                 shortfall *found, walsift_error *error);

/* Adds the tables that the entry's subqueries read. */
walsift_status walsift_needs_add_subqueries(publication_needs *n, const walsift_spec_table *entry,
                                            shortfall *found, walsift_error *error);

/* Has the table added again without a row filter. When out of memory, `needed` has failed. */
void walsift_needs_remove_filter(publication_needs *n, table_needs *t);

walsift_status walsift_needs_relation(publication_needs *n, table_needs *t, walsift_error *error);

/*
 * The server turns an update that crosses its row filter into an insert or a delete. That is what our filter
 * would make of it too, but an entry that passes only some of these actions would then judge it as another.
 */
static inline bool entry_allows_server_filter(const walsift_spec_table *entry, uint32_t published_actions)
{
    return (entry->actions & ROW_ACTIONS) == ROW_ACTIONS || !(published_actions & WALSIFT_ACTION_UPDATE);
}

/* publication_sql.c. These fail as walsift_stream_publication_sql() does, with `out` empty for NULL. */

walsift_status walsift_needs_write_create(publication_needs *n, const char *name, buffer *out,
                                          walsift_error *error);

/* Without `with_filters` the tables get no row filter, which is shorter. */
walsift_status walsift_needs_write_widening(publication_needs *n, bool with_filters, buffer *out,
                                            walsift_error *error);

#endif
