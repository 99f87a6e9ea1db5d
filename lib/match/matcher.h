/*
 * The matcher works out which routes want a change, and in what form. It binds a route to a table at that
 * table's next event, which may bring the definition that the route is for.
 */
#ifndef WALSIFT_MATCH_MATCHER_H
#define WALSIFT_MATCH_MATCHER_H

#include "assemble/sent_relations.h"
#include "base/error.h"
#include "match/fetched_rows.h"
#include "match/plain_rule.h"
#include "match/route_index.h"
#include "match/row_filter.h"
#include "match/subqueries.h"
#include "pgoutput/stage.h"

/* A name that a spec or a table has, so that a table finds its routes without asking every one. */
typedef struct table_name {
    list_link *entries; /* Of running routes, the latest to start first. */
    size_t references;
    size_t key_size;
    char key[]; /* The schema and, unless it stands for all of that, the table. */
} table_name;

/* The schema under which entries with a pattern stand. Every table has it. */
#define ANY_SCHEMA ""

/* An entry of a route's spec, under its name. */
typedef struct {
    list_link link;
    struct route_specs *route;
} named_entry;

/* The matcher's part of a route. It starts as zero but for `policy`, `cohort` and `owner`. */
typedef struct route_specs {
    uint8_t policy; /* As the caller gave it, so perhaps WALSIFT_POLICY_DEFAULT. */
    uint8_t cohort;
    bool running;    /* It is started, and neither stopped nor failed since. */
    bool is_known;   /* Its specs have fitted before, in this run or by the checkpoint. */
    uint32_t number; /* Row memory knows it by this, once walsift_matcher_number_route() has set it. */
    void *owner;
    const walsift_spec *old_spec; /* While its spec changes, the one before, whose entries come last. */
    walsift_error *failure;       /* Owned. */
    struct route_specs *next_failed;
    list_link *bindings;
    table_matcher *matchers; /* One for each entry of its specs. */
    named_entry *names;      /* Likewise, but NULL for the only route. */
    table_matcher **by_name; /* Owned. Its entries, sorted; NULL until it has several and a table asks. */
    size_t count;
    uint32_t named_at;      /* The catalog's generation when its names were first tied; 0 before that. */
    uint64_t remembered_in; /* The matcher's `transactions` when row memory last changed for it. */
    uint64_t started;       /* The matcher's `starts` once it was running. */
    uint64_t visit;         /* The last pass over routes that came to it. */
    size_t group;           /* Its own, in such a pass for a Truncate. */
} route_specs;

/* What a column list leaves of a table. Routes with equal lists share it, and so share their events. */
typedef struct {
    const walsift_relation *relation; /* The bindings that share it retain it. */
    size_t references;
    uint64_t search; /* The last that gave it a group. */
    size_t newest_group;
} projection;

/* A route, bound to one table. What each match reads comes first. */
typedef struct route_binding {
    index_item item;
    route_specs *route;
    projection *projection; /* NULL while it covers nothing, and for the only route. */
    struct route_binding *next_in_group;
    sent_relation sent;
    struct matched_table *table;
    binding binding;
    list_link in_table;
    list_link in_route;
    uint64_t held_in;    /* The search for whose row `held` holds. */
    uint64_t decided_in; /* Likewise for `holds`. */
    uint8_t held, holds;
    bool remembers;
    bool defers;   /* With `holds`: the row has to be looked up for it. */
    bool scanned;  /* Every row has to be tried on its row filter. */
    bool reported; /* The notices about what binding assumed are given only once. */
    bool reported_moved_name;
} route_binding;

/* What the fast path reads comes first. */
typedef struct matched_table {
    /* `relation` while `rule` holds for its rows, and delivery has sent or holds the definition; else NULL.
     */
    const walsift_relation *ready_for;
    plain_rule rule;
    bool uses_labels;
    bool keeps_labels; /* It has a kept column of an enum, and a new copy could mend a label that is outdated.
                        */
    route_binding *only;              /* That of the only route. */
    const walsift_relation *relation; /* Retained; NULL until it comes in the stream. */
    uint32_t oid;
    uint64_t generation;  /* Grows whenever every route has to get the definition again. */
    uint64_t starts_seen; /* It has looked at the routes started up to this. */
    bool stale;           /* The next event binds every route again. */
    route_index index;
    list_link *bindings;
    map projections;    /* By their lists of columns. */
    table_name **names; /* All that it, or a table above it, has had. */
    size_t name_count;
    size_t name_capacity;
    buffer facts;         /* What its routes were bound with. */
    uint8_t *column_uses; /* The COLUMN_* bits of all bindings since it was last bound as a whole. */
    bool has_unbound;     /* Some route outside `bound_for` does not fit `relation`. */
    cohort_set bound_for;
    uint32_t virtual_columns; /* Their checksum then. */
    uint32_t ancestors;       /* Likewise. */
    uint32_t label_renames;   /* The catalog's, when it was last bound as a whole. */

    oid_map holders; /* The bindings that remember, by their route's number. */
    size_t removed_holders;
    uint32_t signature; /* That in row memory, as it was read when its `undos` was one less than the next. */
    uint64_t signature_read_at;
    const walsift_relation
        *signature_relation; /* The last that it was checked against. It is only compared. */
} matched_table;

/* Routes that get the same event. For a Truncate it is one route, with a binding for each of its tables. */
typedef struct {
    route_binding *first;
    const walsift_event *event; /* NULL if it has to be made from the first binding. */
    uint32_t kind;
    uint32_t flags;
    size_t earlier; /* One more than the index of another group of the same projection, or 0. */
} route_group;

typedef enum {
    FROM_STREAM_OR_COPY,
    FROM_REPLAY, /* The change waited for a copy, so the results of subqueries are past it. */
    FROM_LOOKUP
} row_origin;

enum {
    /* Up to so many routes, each one's whole filter goes into a copy's query. */
    FEW_ROUTES = 16
};

/*
 * Only the functions below change it. With `only` set it serves that one route, which needs no names and no
 * index, covers every table until it has a spec, and has its failures returned. Among many, a route that
 * fails stops running and waits in `failed`.
 */
typedef struct route_matcher {
    oid_map tables;
    route_specs *only;
    /* The fast path may give any row without finding its table. Once this is false, it stays so. */
    bool passes_all;
    uint64_t rows_kept, rows_dropped, rows_skipped, evaluations, matches;
    uint64_t withdrawn_rules; /* Grows when a table stops being ready, which voids the copies of rules. */
    row_filter filter;

    /* The result of the last match. `groups` and the search have room for every route. */
    route_group *groups;
    size_t group_count;
    index_search search;
    const walsift_spec *failed_spec; /* For the only route. */
    bool row_failed;                 /* Likewise. */
    bool asked_for_facts;            /* For the row that the last match failed on. */
    bool has_ranges;                 /* Some table has had a rule with a range. */

    const walsift_event *row;        /* What was matched: the event, or its form with present labels. */
    cohort_set audience;             /* Of the event being bound or matched. */
    row_circumstances circumstances; /* Those that all routes share for that row. */

    row_origin origin; /* Of the rows that it is given. */
    subqueries subqueries;
    fetch_mode fetching;
    fetched_rows fetched;
    fetched_row supplied; /* For the next row, from the filter before this router. */
    row_memory *memory;   /* NULL without a row store. */
    oid_map numbered;     /* With one, every route by its number. */
    buffer old_key, new_key;
    bool in_transaction;
    uint32_t prepared_xid;  /* Of that transaction, if it is being prepared. */
    uint64_t transactions;  /* Grows at the start of each. */
    uint64_t memory_resets; /* Grows whenever a table's rows are forgotten for routes that have failed too. */
    bool can_copy;
    bool follows_renames; /* The consumer does, so a renamed column needs no copy. */
    bool has_checkpoints;
    bool explains, names_keys;
    uint32_t on_error;            /* A WALSIFT_DECISION_* value, or 0. */
    walsift_evaluator *explainer; /* NULL until it is needed. */
    uint32_t
        outdated; /* A table that has to be copied again, because a change could not be judged; else 0. */
    walsift_event relabelled;
    buffer relabelled_values;

    route_specs *failed;
    notice_queue notices;
    bool resolved;
    bool has_patterns;   /* Some spec has had one. */
    bool has_exceptions; /* Some entry has had tables after EXCEPT. */
    uint64_t starts;
    uint64_t visits;
    map names;
    size_t only_capacity; /* Of the only route's `matchers`. */
    table_matcher **covering;
    size_t covering_capacity;
    buffer scratch;
    const walsift_relation **truncated;
    size_t truncated_capacity;
    walsift_event made;
    walsift_event listed_change;     /* It retains its two relations. */
    walsift_program_options options; /* It owns the collation. */
} route_matcher;

static inline uint32_t policy_of(const route_specs *route)
{
    return route->policy ? route->policy : WALSIFT_POLICY_FAIL;
}

static inline bool binding_is_addressed(const route_binding *b, cohort_set audience)
{
    return b->route->running && (audience >> b->route->cohort & 1);
}

/* The HOLDS_* bits that the binding had on the row of the last search. */
static inline uint8_t binding_held(const route_matcher *m, const route_binding *b)
{
    return b->held_in == m->search.serial ? b->held : 0;
}

static inline uint32_t matcher_take_outdated(route_matcher *m)
{
    uint32_t oid = m->outdated;
    m->outdated = 0;
    return oid;
}

static inline void matcher_set_on_error(route_matcher *m, uint32_t decision)
{
    m->on_error = decision;
}

static inline void matcher_set_origin(route_matcher *m, row_origin origin)
{
    m->origin = origin;
}

/* For the next row only. */
static inline void matcher_supply(route_matcher *m, fetched_row supplied)
{
    m->supplied = supplied;
}

static inline void matcher_begin_transaction(route_matcher *m, uint32_t prepared_xid)
{
    m->in_transaction = true;
    m->prepared_xid = prepared_xid;
    m->transactions++;
}

static inline void matcher_end_transaction(route_matcher *m, bool discarded)
{
    m->in_transaction = false;
    m->prepared_xid = 0;
    if (UNLIKELY(m->memory))
        walsift_memory_end(m->memory, discarded);
}

static inline void matcher_count_rows(route_matcher *m, uint64_t kept, uint64_t dropped)
{
    m->rows_kept += kept;
    m->rows_dropped += dropped;
}

/* matcher.c */

/* It must not move afterwards. Free it even after a failure, and after its routes. */
walsift_status walsift_matcher_init(route_matcher *m, route_specs *only,
                                    const walsift_program_options *options, walsift_heartbeat heartbeat,
                                    walsift_error *error);
void walsift_matcher_free(route_matcher *m);

/* For a stream, by its flags. `memory` may be NULL, and must not change once there are routes. */
void walsift_matcher_configure(route_matcher *m, fetch_mode fetching, row_memory *memory,
                               uint32_t stream_flags);

/* Gives a stopped route what a checkpoint keeps for it. False when out of memory. */
bool walsift_matcher_identify_route(route_matcher *m, route_specs *route, uint32_t number, uint32_t named_at,
                                    bool is_known);

static inline void matcher_set_cohort(route_specs *route, uint8_t cohort)
{
    route->cohort = cohort;
}

/* Makes room to match so many routes. False when out of memory. */
bool walsift_matcher_reserve(route_matcher *m, size_t routes);

/* Gives the only route one more spec, or another route that is stopped its one. A failure changes nothing. */
walsift_status walsift_matcher_add_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                        walsift_error *error);

/* Gives a stopped route among many a spec, and keeps `old` beside it unless that is NULL. It keeps its names.
 */
walsift_status walsift_matcher_change_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                           const walsift_spec *old, walsift_error *error);

/* Whether one of the specs has a name of the table, or of a table above it. */
bool walsift_matcher_names_table(route_matcher *m, uint32_t oid);

/* Sets the policy of a stopped route, and forgets its failure. */
void walsift_matcher_repair_route(route_matcher *m, route_specs *route, uint32_t policy);

/* From here on, routes are tied to their tables as they are added. */
void walsift_matcher_set_resolved(route_matcher *m);

walsift_status walsift_matcher_start_route(route_matcher *m, route_specs *route, walsift_error *error);
void walsift_matcher_stop_route(route_matcher *m, route_specs *route);
void walsift_matcher_free_route(route_matcher *m, route_specs *route);

/* Returns the failure for the only route. For another it fails only for lack of memory. */
walsift_status walsift_matcher_fail_route(route_matcher *m, route_specs *route, const walsift_error *cause,
                                          walsift_error *error);

/* The route that failed last, each once, or NULL. */
route_specs *walsift_matcher_take_failed(route_matcher *m);

static inline walsift_status matcher_notify(route_matcher *m, const route_specs *route, const char *text,
                                            walsift_error *error)
{
    m->notices.route = route->owner;
    return walsift_notices_add(&m->notices, error, "%s", text);
}

/* Adds a notice for each of the route's entries that has covered no table. */
walsift_status walsift_matcher_report_unmatched(route_matcher *m, route_specs *route, walsift_error *error);

/* spec_check.c */

typedef enum {
    CHECK_QUIETLY,        /* Nothing fails the route. */
    CHECK_NAMES,          /* An entry that covers no published table does. */
    CHECK_BEFORE_BACKLOG, /* So does one that does not fit, unless older changes may still bear it out. */
    CHECK_ALL
} check_mode;

enum {
    DOUBTS_TABLE = 1,
    DOUBTS_COLUMNS = 2
};

/* Ties an entry to the table that has its name now. Not covering a published one is WALSIFT_ERR_BIND. */
walsift_status walsift_matcher_tie(route_matcher *m, const route_specs *route, table_matcher *t,
                                   walsift_error *error);

/* Ties a route's entries, and tries them on today's tables. `*doubts` gets what the backlog has to decide. */
walsift_status walsift_matcher_check_route(route_matcher *m, route_specs *route, check_mode mode,
                                           unsigned *doubts, walsift_error *error);

/* The same for a route that starts. It may know better than the catalog, so only its exceptions can fail it.
 */
walsift_status walsift_matcher_check_new_route(route_matcher *m, route_specs *route, walsift_error *error);

/* Fails the route if walsift_table_matcher_check_exceptions() refuses one of its entries. */
walsift_status walsift_matcher_check_exceptions(route_matcher *m, route_specs *route, bool judges_names,
                                                walsift_error *error);

/* The `named_at` for a checkpoint. It is 0 until the route's exceptions are found, so a restart judges them.
 */
uint32_t walsift_route_settled_names(const route_specs *route);

/* What is wrong with one entry of the route's specs. It fails no route, and adds no notice. */
walsift_status walsift_matcher_find_problem(route_matcher *m, route_specs *route, size_t entry,
                                            walsift_error *problem);

/* explain.c */

/* Adds the term and the columns that a row filter failed on and, if that is asked for, the row's key. */
walsift_status walsift_explain_failure(route_matcher *m, const route_binding *b, const walsift_event *row,
                                       walsift_error *failure);

/* Adds a notice for each route, on what the last match made of the row. */
walsift_status walsift_explain_row(route_matcher *m, const matched_table *table, const walsift_event *row,
                                   walsift_error *error);

/* holders.c. All but the first need row memory. */

bool walsift_matcher_would_remember(const route_matcher *m, const route_specs *route, const binding *b);

/* Forgets that the table's rows are known, if its definition shows another key. */
walsift_status walsift_holders_check_table(route_matcher *m, matched_table *table, walsift_error *error);

/* Adds the routes that hold the row to the search. `*known` becomes false if nobody can tell which do. */
walsift_status walsift_holders_find(route_matcher *m, matched_table *table, const walsift_event *row,
                                    cohort_set audience, bool *known, walsift_error *error);

/* Stores what the bindings that were decided in this search hold now. */
walsift_status walsift_holders_update(route_matcher *m, const matched_table *table, const walsift_event *row,
                                      walsift_error *error);

walsift_status walsift_holders_forget(route_matcher *m, uint32_t oid, cohort_set audience,
                                      walsift_error *error);
walsift_status walsift_holders_forget_table(route_matcher *m, uint32_t oid, walsift_error *error);
walsift_status walsift_holders_start_copy(route_matcher *m, matched_table *table, cohort_set audience,
                                          walsift_error *error);

/* labels.c */

/* Sets `keeps_labels`. */
void walsift_labels_watch(const route_matcher *m, matched_table *table);

/* Whether its filters were bound before a label was renamed. */
bool walsift_labels_were_renamed(const route_matcher *m, const matched_table *table);

/* Whether each label is the present one, in the columns that have one of these COLUMN_* bits. */
bool walsift_labels_are_current(const route_matcher *m, const matched_table *table, const walsift_event *row,
                                uint8_t uses);

/* `*row` may become one that lasts until the next call. An unknown label is WALSIFT_ERR_STALE_FACTS. */
walsift_status walsift_labels_update(route_matcher *m, const matched_table *table, const walsift_event **row,
                                     walsift_error *error);

/* listed_change.c */

/* What a route gets of a Schema Change: the event itself, NULL, or one that lasts until the next call. */
walsift_status walsift_listed_change(route_matcher *m, route_specs *route, const walsift_event *change,
                                     const walsift_event **out, walsift_error *error);
void walsift_listed_change_clear(route_matcher *m);

/* selection.c */

/* Adds the COLUMN_* bits of a binding to `uses`. */
void walsift_binding_add_uses(const binding *b, bool remembers, uint8_t *uses);

/*
 * The same for all of an audience. `*flags` gains WALSIFT_SELECTION_* bits. Unless `sql` is NULL, it gets a
 * condition that their rows meet.
 */
walsift_status walsift_matcher_select(route_matcher *m, const matched_table *table, cohort_set audience,
                                      uint8_t *uses, uint32_t *flags, buffer *sql, walsift_error *error);

/* fingerprint.c. Checkpoints store these numbers, so they must not change. */

/* Changes with the specs' text and parameters, and with the policy. */
uint32_t walsift_route_fingerprint(const route_specs *route);

/* As walsift_sync_select(), for a bound table. Among many routes it is 1 if one that takes copies covers it.
 */
uint64_t walsift_table_fingerprint(const route_matcher *m, const matched_table *table);

/* Changes with the expressions of the table's virtual generated columns; 0 if it has none. */
uint32_t walsift_virtual_columns_checksum(const walsift_catalog *catalog, uint32_t oid);

/* table_names.c */

/* Counts a reference. NULL when out of memory. */
table_name *walsift_name_get(route_matcher *m, const char *schema, const char *name);
void walsift_name_release(route_matcher *m, table_name *name);

bool walsift_table_add_name(route_matcher *m, matched_table *table, const char *schema, const char *name);

/* Adds every name under which a spec may cover the table. False when out of memory. */
bool walsift_table_learn_names(route_matcher *m, matched_table *table, const walsift_relation *relation);
void walsift_table_release_names(route_matcher *m, const matched_table *table);

/* entry_search.c */

/* Lists, in their order, the route's entries that may cover a table. `out` needs room for all. */
bool walsift_route_list_candidates(route_matcher *m, route_specs *route, const walsift_relation *relation,
                                   table_matcher **out, size_t *count);

/* binding_facts.c */

/* Writes out all that binding to the relation can learn from the catalog, to be compared later. */
void walsift_describe_facts(buffer *out, const walsift_catalog *catalog, const walsift_relation *relation);

/* route_binding.c */

/* Makes it if need be. NULL when out of memory. */
matched_table *walsift_matcher_table(route_matcher *m, uint32_t oid);
void walsift_matcher_forget_table(route_matcher *m, uint32_t oid);
void walsift_route_binding_free(route_matcher *m, route_binding *b);

/* Finds a table, with every running route of the audience bound to this definition of it or failed. */
walsift_status walsift_matcher_bind(route_matcher *m, const walsift_relation *relation, cohort_set audience,
                                    matched_table **out, walsift_error *error);

/* The same for a Relation event, after which every route has to get the definition again. */
walsift_status walsift_matcher_define(route_matcher *m, const walsift_relation *relation, cohort_set audience,
                                      matched_table **out, walsift_error *error);

/* A definition shows neither a new parent nor a virtual column's new expression, so this looks for those. */
void walsift_matcher_review_table(route_matcher *m, uint32_t oid);

/* Every route has to get every definition again. */
void walsift_matcher_forget_sent(route_matcher *m);

/* Whether fresher catalog facts could change this binding of the only route. */
bool walsift_binding_needs_fresh_facts(const route_matcher *m, const binding *b);

/* Whether they could change what it does with this table. */
bool walsift_matcher_wants_facts(route_matcher *m, const walsift_relation *relation);

/* Whether the route's specs cover a table, of which only the names and the OID have to be known. */
walsift_status walsift_matcher_covers(route_matcher *m, route_specs *route, const walsift_relation *relation,
                                      bool *out, walsift_error *error);

/* Lets the fast path use the table's rule, or stops it. */
static inline void matched_table_set_ready(route_matcher *m, matched_table *table, bool ready)
{
    const walsift_relation *was = table->ready_for;
    table->ready_for = ready && !table->stale && !table->holders.entries.first ? table->relation : NULL;
    m->withdrawn_rules += was && was != table->ready_for;
}

/* match_event.c */

/* Fills the groups for a row, a Truncate, or an event of table sync that has a relation. Or
 * WALSIFT_NEED_VALUES. */
walsift_status walsift_matcher_match(route_matcher *m, const walsift_event *event, cohort_set audience,
                                     walsift_error *error);

/* Whether matching a row that is still to come would ask for fetched values, as things stand now. */
bool walsift_matcher_would_fetch(route_matcher *m, const walsift_event *row);

/* Fills the groups for the row that the only route failed on, by a WALSIFT_DECISION_* value. */
walsift_status walsift_matcher_decide(route_matcher *m, const walsift_event *row, uint32_t decision,
                                      walsift_error *error);

/* Forgets the groups and the failure of the last match. */
void walsift_matcher_clear(route_matcher *m);

/* What a group gets of `event`. It lasts until the next call. */
walsift_status walsift_group_event(route_matcher *m, const route_group *group, const walsift_event *event,
                                   const walsift_event **out, walsift_error *error);

/* index_prefetch.c */

/* Loads what the index will read for the frames from `at` on. Returns how many bytes it looked at. */
size_t walsift_matcher_prefetch(route_matcher *m, const uint8_t *start, const uint8_t *end);

#endif
