/*
 * Keeps the results of a matcher's subqueries as they are at the stream's position, and knows which rows have
 * to be looked up on the server. docs/subqueries.md describes the method.
 *
 * Row memory has the truth, so that it goes back with a checkpoint: the inner rows that the results rest on,
 * and the rows that are wanted. The results and their indexes are worked out from that.
 */
#ifndef WALSIFT_MATCH_SUBQUERIES_H
#define WALSIFT_MATCH_SUBQUERIES_H

#include "base/catalog.h"
#include "base/oid_map.h"
#include "expr/subquery.h"
#include "match/route_index.h"
#include "memory/row_memory.h"
#include "pgoutput/stage.h"

struct route_specs;
struct route_binding;
struct matched_table;
struct scoped_expr;

/* It is part of a matcher. Without row memory it stays empty. */
typedef struct {
    size_t count;
    size_t unready;                  /* At least one unless every subquery can answer. */
    size_t tableless;                /* Those on a partitioned table that has no partitions. */
    bool has_news;                   /* Upkeep is due. */
    uint64_t catalog_version, undos; /* As upkeep last saw them. */
    row_memory *memory;
    const struct route_specs *front; /* The filter before a router, or NULL. */
    bool is_two_phase;

    bool is_restored;  /* What is in memory follows from the store. */
    bool is_restoring; /* So results change without wanting rows. */
    bool was_damaged;  /* A failure left a change half done, so nobody knows which rows it wanted. */
    bool readiness_is_old;
    bool is_winding_up; /* Only first copies are still looked up. */
    cohort_set copying; /* The cohorts with routes that await their first rows. */
    uint32_t last_number;
    map all; /* By what they say. */
    oid_map numbered;
    map names;
    oid_map tables; /* The inner ones. */
    oid_map wanted;
    subquery_results results;

    /* Working memory. */
    walsift_evaluator *evaluator;
    index_search search;
    size_t search_capacity;
    buffer values, members, record, key, old_key, item;
} subqueries;

static inline bool subqueries_need_upkeep(const subqueries *q, const walsift_catalog *catalog)
{
    return q->has_news || (q->count && (q->undos != q->memory->undos ||
                                        (catalog && q->catalog_version != catalog->version)));
}

/* subqueries.c */

void walsift_subqueries_init(subqueries *q, const walsift_allocator *allocator);
/* It comes after the routes are freed. */
void walsift_subqueries_free(subqueries *q);

/* `memory` may be NULL, and so may `front`. */
void walsift_subqueries_configure(subqueries *q, row_memory *memory, const struct route_specs *front,
                                  bool is_two_phase);

/* Fails if the route cannot have the spec's subqueries, whatever the tables are like. */
walsift_status walsift_subqueries_admit(const subqueries *q, const walsift_spec *spec, bool takes_copies,
                                        walsift_error *error);

/* Ties an entry's row filter to its subqueries, which it shares with all that have the same. */
walsift_status walsift_subqueries_use(subqueries *q, struct route_specs *route, const walsift_spec *spec,
                                      const walsift_spec_table *entry, struct scoped_expr **out,
                                      walsift_error *error);
/* Accepts NULL. */
void walsift_subqueries_release(struct scoped_expr *scoped);

/* Comes before the row filter is bound. It fails if a subquery does not fit the catalog, or has failed. */
walsift_status walsift_subqueries_prepare(struct scoped_expr *scoped, walsift_error *error);

/* For a route that starts or stops. One that starts gives its failed subqueries another try. */
void walsift_subqueries_note_route(subqueries *q, const struct route_specs *route, bool starts);

bool walsift_spec_has_subqueries(const walsift_spec *spec);
bool walsift_route_has_subqueries(const struct route_specs *route);
bool walsift_route_is_ready(const subqueries *q, const struct route_specs *route);

/* Without a table to read, nothing tells since when a result has been empty, so only a lookup can go by it.
 */
bool walsift_route_needs_lookups(const subqueries *q, const struct route_specs *route);

/* Whether a subquery reads the table, or names it. */
bool walsift_subqueries_read_table(subqueries *q, uint32_t oid);

/* subquery_upkeep.c */

/* Follows the routes, the catalog and the store. It fails the routes whose subqueries have failed. */
walsift_status walsift_subqueries_keep_up(subqueries *q, walsift_error *error);

/* Takes a change into the inner rows. The results stay as they are until the next call settles them. */
walsift_status walsift_subqueries_apply(subqueries *q, const walsift_event *change, walsift_error *error);
walsift_status walsift_subqueries_settle(subqueries *q, walsift_error *error);

/* Says that the table's rows may have changed without the stream showing it. */
void walsift_subqueries_distrust_table(subqueries *q, uint32_t oid);

/* Whether the table became an inner one in this run, and has not been distrusted since. */
bool walsift_subqueries_table_is_new(subqueries *q, uint32_t oid);

/* inner_versions.c */

/* The lowest OID above `oid` of a table after some subquery's FROM; else 0. */
uint32_t walsift_subqueries_next_root(const subqueries *q, uint32_t oid);

/* As walsift_sync_set_version(). The results stay as they are until they are settled. */
walsift_status walsift_subqueries_set_version(subqueries *q, uint32_t root, uint64_t version,
                                              walsift_error *error);

/* The stream has described one table right after another. A partition that came and went leaves no other
 * trace. */
void walsift_subqueries_see_partition(subqueries *q, uint32_t root, uint32_t oid);

/* wanted_rows.c */

/* Has every row of the binding looked up, or the one with this key in row memory. */
walsift_status walsift_want_all_rows(subqueries *q, const struct route_specs *route, uint32_t oid,
                                     walsift_error *error);
walsift_status walsift_want_row(subqueries *q, const struct route_binding *b, walsift_bytes key, bool is_held,
                                walsift_error *error);

/* The table after `oid`, or the first one after 0, for which a lookup can start; else 0. */
uint32_t walsift_wanted_next_table(subqueries *q, uint32_t oid);

/* Makes that lookup cover what is due now. What is wanted later needs another. */
void walsift_wanted_take(subqueries *q, uint32_t oid);

/* Takes a row of the lookup into the inner rows. `*is_for_routes` says whether those have to see it too. */
walsift_status walsift_wanted_take_row(subqueries *q, const walsift_event *row, bool *is_for_routes,
                                       walsift_error *error);

/* The lookup has brought all of its rows or, with `has_left`, the table is gone. */
walsift_status walsift_wanted_finish(subqueries *q, uint32_t oid, bool has_left, walsift_error *error);

void walsift_wanted_wind_up(subqueries *q);

/* lookup_selection.c */

/* Adds COLUMN_READ for the columns of the table that subqueries need. */
void walsift_subqueries_add_uses(subqueries *q, const walsift_relation *relation, uint8_t *uses);

/* As walsift_matcher_select(), for the lookup that was taken. */
walsift_status walsift_wanted_select(subqueries *q, struct matched_table *table, cohort_set audience,
                                     uint8_t *uses, buffer *sql, walsift_error *error);

#endif
