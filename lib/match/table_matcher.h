/* Which tables one entry of a spec covers. */
#ifndef WALSIFT_MATCH_TABLE_MATCHER_H
#define WALSIFT_MATCH_TABLE_MATCHER_H

#include "match/notices.h"

#include <walsift/spec.h>

/* It starts as zero but for `spec`, `entry` and `name`. */
typedef struct {
    const walsift_spec *spec; /* Retained. */
    const walsift_spec_table *entry;
    struct scoped_expr *scoped; /* Owned. NULL unless its row filter has subqueries. */
    struct table_name *name;    /* It counts as a reference. */
    /*
     * Every table that has had the entry's name, sorted. A spec still applies to its table after a rename,
     * and applies to the next table that gets the name. Without a name, these are the tables that it has left
     * out, which a rename must not bring in.
     */
    uint32_t *oids;
    size_t oid_count;
    uint32_t depth; /* How many ancestors the table has through which it last covered one. */
    bool matched;
    bool resolved;         /* So the catalog says which tables are published. */
    bool checked;          /* It was tried on the tables that it covers, and has had its notices. */
    bool exceptions_exist; /* They all did once, in this run or by the checkpoint. */
    bool doubt_reported;
    bool cannot_match; /* Its table is there, but its changes come under another name. */
    bool unmatched_reported;
} table_matcher;

/* Whether an entry, or an exception of one, has or matches this name. */
bool walsift_entry_has_name(const walsift_spec_table *entry, const char *schema, const char *name);

/* A scoped_expr starts with its expression. */
static inline const walsift_expr *table_matcher_where(const table_matcher *t)
{
    return t->scoped ? (const walsift_expr *)t->scoped : t->entry->where;
}

/* Whether a table that transaction `xid` wrote to may have been a partition then, though the catalog does not
 * say of what. */
bool walsift_lineage_is_unknown(const walsift_catalog *catalog, uint32_t oid, uint32_t xid);

/* The table that has the entry's name now; NULL without one, and for a whole schema. */
const walsift_table_facts *walsift_table_matcher_named_table(const table_matcher *t,
                                                             const walsift_catalog *catalog);

void walsift_table_matcher_free(table_matcher *t, const walsift_allocator *allocator);

void walsift_table_matcher_forget(table_matcher *t, uint32_t oid);

/*
 * Keeps, of the `*count` entries in `covering`, those that apply to the table. It adds a notice for each that
 * is only presumed to. Where nobody can tell, it fails with WALSIFT_ERR_BIND. With `notices` NULL it does
 * neither.
 */
walsift_status walsift_table_matchers_find(const walsift_relation *relation,
                                           const walsift_program_options *options, notice_queue *notices,
                                           table_matcher **covering, size_t *count, walsift_error *error);

/* Whether the entry covers a table of the catalog as it is now. */
bool walsift_table_matcher_covers_facts(const table_matcher *t, const walsift_table_facts *table,
                                        const walsift_program_options *options);

/* The published table after `previous`, or the first one, among those that a resolved entry covers. */
const walsift_table_facts *walsift_table_matcher_next_published(const table_matcher *t,
                                                                const walsift_program_options *options,
                                                                const walsift_table_facts *previous);

/*
 * Fails if an exception would not keep its rows out: it is a partition whose changes come under a root that
 * the entry covers or, with `judges_names`, it names what the catalog has never had.
 */
walsift_status walsift_table_matcher_check_exceptions(table_matcher *t,
                                                      const walsift_program_options *options,
                                                      bool judges_names, walsift_error *error);

/*
 * Ties `t`, which is among `matchers`, to the table that has its name. Fails unless it covers a published
 * table of the catalog, or has covered one before.
 */
walsift_status walsift_table_matcher_resolve(table_matcher *t, const table_matcher *matchers,
                                             size_t matcher_count, const walsift_program_options *options,
                                             walsift_error *error);

#endif
