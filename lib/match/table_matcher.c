#include "match/table_matcher.h"

#include "base/catalog.h"
#include "base/error.h"
#include "expr/pattern.h"
#include "match/subqueries.h"
#include "pgoutput/relation.h"

#include <string.h>

typedef enum {
    COVERAGE_NONE,
    COVERAGE_CERTAIN,
    /* The catalog does not show whose partition it was, but it has the columns of one. */
    COVERAGE_PRESUMED,
    /* The same where the publications may also have had it for its own sake. */
    COVERAGE_UNKNOWN
} coverage;

void walsift_table_matcher_free(table_matcher *t, const walsift_allocator *allocator)
{
    walsift_subqueries_release(t->scoped);
    walsift_spec_release(t->spec);
    walsift_dealloc(allocator, t->oids);
}

/* Where the OID is, or belongs. */
static size_t place_of(const table_matcher *t, uint32_t oid)
{
    size_t low = 0;
    size_t high = t->oid_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (t->oids[middle] < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_oid(const table_matcher *t, uint32_t oid)
{
    size_t place = place_of(t, oid);
    return place < t->oid_count && t->oids[place] == oid;
}

static bool remember(table_matcher *t, uint32_t oid, const walsift_allocator *allocator)
{
    if (has_oid(t, oid))
        return true;
    uint32_t *oids = walsift_realloc(allocator, t->oids, (t->oid_count + 1) * sizeof *oids);
    if (!oids)
        return false;
    t->oids = oids;
    size_t place = place_of(t, oid);
    memmove(oids + place + 1, oids + place, (t->oid_count++ - place) * sizeof *oids);
    oids[place] = oid;
    return true;
}

void walsift_table_matcher_forget(table_matcher *t, uint32_t oid)
{
    if (!has_oid(t, oid))
        return;
    size_t place = place_of(t, oid);
    memmove(t->oids + place, t->oids + place + 1, (--t->oid_count - place) * sizeof *t->oids);
}

static bool is_like(const char *name, const char *pattern)
{
    return walsift_like((walsift_bytes){ name, strlen(name) }, (walsift_bytes){ pattern, strlen(pattern) },
                        true, NULL) == LIKE_TRUE;
}

bool walsift_entry_has_name(const walsift_spec_table *entry, const char *schema, const char *name)
{
    if (entry->name_pattern)
        return is_like(schema, entry->schema) && is_like(name, entry->name_pattern);
    return (!entry->name || strcmp(entry->name, name) == 0) && strcmp(entry->schema, schema) == 0;
}

static bool has_name(const table_matcher *t, const char *schema, const char *name)
{
    return walsift_entry_has_name(t->entry, schema, name);
}

const walsift_table_facts *walsift_table_matcher_named_table(const table_matcher *t,
                                                             const walsift_catalog *catalog)
{
    return t->entry->name ? walsift_catalog_find_table(catalog, t->entry->schema, t->entry->name) : NULL;
}

static bool entry_names(const walsift_spec_table *entry, uint32_t oid, const walsift_program_options *options)
{
    if (!entry->name_pattern)
        return walsift_catalog_table_has_name(options->catalog, oid, entry->schema, entry->name,
                                              options->named_at);
    const walsift_table_facts *table = walsift_catalog_get_table(options->catalog, oid);
    return table && walsift_entry_has_name(entry, table->schema, table->name);
}

static bool names_table(const table_matcher *t, uint32_t oid, const walsift_program_options *options)
{
    return (t->entry->name && has_oid(t, oid)) || entry_names(t->entry, oid, options);
}

/* Whether an exception names the table, or one above it. */
static bool is_left_out(const table_matcher *t, uint32_t oid, uint32_t xid,
                        const walsift_program_options *options)
{
    uint32_t count = 0;
    const uint32_t *ancestors =
        t->entry->except_table_count ? walsift_catalog_ancestors(options->catalog, oid, xid, &count) : NULL;
    bool found = t->entry->except_table_count && has_oid(t, oid);
    for (uint32_t k = 0; !found && k < t->entry->except_table_count; k++) {
        const walsift_spec_table *excepted = t->entry->except_tables[k];
        found = entry_names(excepted, oid, options);
        for (uint32_t i = 0; !found && !excepted->only && i < count; i++)
            found = entry_names(excepted, ancestors[i], options);
    }
    return found;
}

/* One more than the depth of the ancestor that the entry covers, or 0. */
static uint32_t covered_ancestor(const table_matcher *t, uint32_t oid, uint32_t xid,
                                 const walsift_program_options *options)
{
    uint32_t count;
    const uint32_t *ancestors = walsift_catalog_ancestors(options->catalog, oid, xid, &count);
    for (uint32_t i = 0; i < count && !t->entry->only; i++) {
        const walsift_table_facts *ancestor = walsift_catalog_get_table(options->catalog, ancestors[i]);
        /* As on the server, a schema takes in the partitions of its tables, but not their children. */
        if ((t->entry->name || (ancestor && (ancestor->flags & WALSIFT_TABLE_PARTITIONED))) &&
            names_table(t, ancestors[i], options))
            return ancestor ? ancestor->ancestor_count + 1 : 1;
    }
    return 0;
}

bool walsift_lineage_is_unknown(const walsift_catalog *catalog, uint32_t oid, uint32_t xid)
{
    const table_entry *table = catalog_entry(catalog, oid);
    uint32_t count;
    walsift_catalog_ancestors(catalog, oid, xid, &count);
    if (!table || count > 0 || table->seen_alone)
        return !table;
    return !(table->facts.flags & WALSIFT_TABLE_PUBLISHED) ||
           (xid && table->facts.detach_xid && xid_may_be_earlier(xid, table->facts.detach_xid));
}

/* Its columns may since have been renamed or retyped with those of the parent. */
static bool fits_as_partition(const walsift_relation *relation, const walsift_table_facts *parent,
                              const walsift_catalog *catalog)
{
    if (!parent || !(parent->flags & WALSIFT_TABLE_PARTITIONED) || (parent->flags & WALSIFT_TABLE_PUBLISHED))
        return false;
    bool by_name = true, by_type = parent->column_xid_count == relation->column_count;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const walsift_column_facts *named = walsift_catalog_find_column(catalog, parent->oid, column->name);
        const walsift_column_facts *placed = walsift_catalog_column_by_number(catalog, parent->oid, i + 1);
        bool altered = i < parent->column_xid_count &&
                       xid_may_be_earlier(relation_xid(relation), parent->column_xids[i]);
        by_name &= named && (named->type_oid == column->type_oid || altered);
        by_type &= (placed && placed == named) || altered;
    }
    return relation->column_count > 0 && (by_name || by_type);
}

/* A table that `entry` names or has named, and that the relation fits as a partition; else NULL. */
static const walsift_table_facts *find_parent(const table_matcher *t, const walsift_spec_table *entry,
                                              const walsift_relation *relation,
                                              const walsift_program_options *options)
{
    const walsift_catalog *catalog = options->catalog;
    if (!catalog || !entry->name ||
        !walsift_lineage_is_unknown(catalog, relation->oid, relation_xid(relation)))
        return NULL;
    const walsift_table_facts *parent = walsift_catalog_find_table(catalog, entry->schema, entry->name);
    if (fits_as_partition(relation, parent, catalog))
        return parent;
    const table_history *renamed;
    MAP_FOREACH(renamed, &catalog->renamed_tables) {
        parent = walsift_catalog_get_table(catalog, renamed->oid);
        if (fits_as_partition(relation, parent, catalog) &&
            (has_oid(t, renamed->oid) || entry_names(entry, renamed->oid, options)))
            return parent;
    }
    return NULL;
}

/* A table that may have been a partition of one that is left out is left out too. */
static walsift_status leaves_out(table_matcher *t, const walsift_relation *relation,
                                 const walsift_program_options *options, bool *out, walsift_error *error)
{
    *out = is_left_out(t, relation->oid, relation_xid(relation), options);
    for (uint32_t k = 0; k < t->entry->except_table_count; k++) {
        const walsift_spec_table *excepted = t->entry->except_tables[k];
        bool by_name = walsift_entry_has_name(excepted, relation->schema, relation->name);
        if (by_name && excepted->name && !remember(t, relation->oid, options->allocator))
            return FAIL_NOMEM(error);
        *out |= by_name || find_parent(t, excepted, relation, options);
    }
    return WALSIFT_OK;
}

static walsift_status covers(table_matcher *t, const walsift_relation *relation,
                             const walsift_program_options *options, coverage *out, walsift_error *error)
{
    const walsift_catalog *catalog = options->catalog;
    bool is_excepted;
    *out = COVERAGE_NONE;
    TRY(leaves_out(t, relation, options, &is_excepted, error));
    if (is_excepted)
        return WALSIFT_OK;
    const walsift_table_facts *named = walsift_table_matcher_named_table(t, catalog);
    bool by_name = has_name(t, relation->schema, relation->name);
    if ((named && !remember(t, named->oid, options->allocator)) ||
        (by_name && t->entry->name && !remember(t, relation->oid, options->allocator)))
        return FAIL_NOMEM(error);

    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    uint32_t xid = relation_xid(relation);
    uint32_t ancestor = covered_ancestor(t, relation->oid, xid, options);
    bool itself = by_name || (t->entry->name && names_table(t, relation->oid, options));
    t->depth = itself     ? (table && table->ancestor_count ? table->ancestor_count : 1)
               : ancestor ? ancestor - 1
                          : 0;
    bool may_guess = !itself && !ancestor && (!table || t->resolved) && !t->entry->only;
    const walsift_table_facts *parent = may_guess ? find_parent(t, t->entry, relation, options) : NULL;
    if (itself || ancestor)
        *out = COVERAGE_CERTAIN;
    else if (parent)
        *out = parent->column_xid_count && !(parent->flags & WALSIFT_TABLE_NAMED_ALONE) ? COVERAGE_UNKNOWN
                                                                                        : COVERAGE_PRESUMED;
    t->matched |= *out != COVERAGE_NONE;
    return WALSIFT_OK;
}

/*
 * One spec means what it means as a publication. A partition's own entry replaces its ancestor's, and changes
 * that come under a partitioned table follow the topmost entry. A whole schema adds to either.
 */
static size_t add_covering(table_matcher **covering, size_t count, table_matcher *added, bool topmost)
{
    for (size_t i = count; added->entry->name && i > 0 && covering[i - 1]->spec == added->spec; i--) {
        const table_matcher *other = covering[i - 1];
        if (!other->entry->name || other->depth == added->depth)
            continue;
        if ((other->depth < added->depth) == topmost)
            return count;
        covering[i - 1] = covering[--count];
    }
    covering[count] = added;
    return count + 1;
}

walsift_status walsift_table_matchers_find(const walsift_relation *relation,
                                           const walsift_program_options *options, notice_queue *notices,
                                           table_matcher **covering, size_t *count, walsift_error *error)
{
    const walsift_table_facts *table = walsift_catalog_get_table(options->catalog, relation->oid);
    const walsift_spec_table *doubtful = NULL;
    size_t candidates = *count;
    *count = 0;
    for (size_t i = 0; i < candidates; i++) {
        table_matcher *t = covering[i];
        coverage found;
        TRY(covers(t, relation, options, &found, error));
        if (found == COVERAGE_UNKNOWN)
            doubtful = t->entry;
        else if (found != COVERAGE_NONE)
            *count = add_covering(covering, *count, t, table && (table->flags & WALSIFT_TABLE_PARTITIONED));
        if (found == COVERAGE_PRESUMED && notices)
            TRY(walsift_notices_add(
                notices, error,
                "table \"%s.%s\" is dropped, detached or not visible yet; it has the columns of \"%s.%s\", "
                "so it is taken for one of its partitions",
                relation->schema, relation->name, t->entry->schema, t->entry->name));
    }
    if (!doubtful || *count > 0 || !notices || !relation_xid(relation))
        return WALSIFT_OK;
    return FAIL_SQL(
        error, WALSIFT_ERR_BIND, "55000",
        "table \"%s.%s\" has been dropped or altered since this change, and nothing tells whether it was a "
        "partition of \"%s.%s\"; give it a spec of its own to take its changes, or one with WHERE (false) "
        "to leave them out. With checkpoints (--state) the stream remembers partitions",
        relation->schema, relation->name, doubtful->schema, doubtful->name);
}

bool walsift_table_matcher_covers_facts(const table_matcher *t, const walsift_table_facts *table,
                                        const walsift_program_options *options)
{
    return (names_table(t, table->oid, options) || covered_ancestor(t, table->oid, 0, options)) &&
           !is_left_out(t, table->oid, 0, options);
}

const walsift_table_facts *walsift_table_matcher_next_published(const table_matcher *t,
                                                                const walsift_program_options *options,
                                                                const walsift_table_facts *previous)
{
    /* The common case must not cost a pass over the catalog for each of many routes. */
    const walsift_table_facts *table = walsift_table_matcher_named_table(t, options->catalog);
    if (table && (table->flags & WALSIFT_TABLE_PUBLISHED))
        return previous ? NULL : table;
    for (table = previous; (table = walsift_catalog_next_table(options->catalog, table)) != NULL;) {
        if ((table->flags & WALSIFT_TABLE_PUBLISHED) && walsift_table_matcher_covers_facts(t, table, options))
            return table;
    }
    return NULL;
}

/* The partitioned table under which the changes of `table` are published, or NULL. */
static const walsift_table_facts *published_root(const walsift_table_facts *table,
                                                 const walsift_catalog *catalog)
{
    uint32_t wanted = WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED;
    for (uint32_t i = 0; table && i < table->ancestor_count; i++) {
        const walsift_table_facts *ancestor = walsift_catalog_get_table(catalog, table->ancestor_oids[i]);
        if (ancestor && (ancestor->flags & wanted) == wanted)
            return ancestor;
    }
    return NULL;
}

/* A pattern may be meant for tables that are still to come, so only a schema that it spells out must be
 * there. */
static bool exception_exists(const walsift_spec_table *excepted, const walsift_program_options *options)
{
    if (excepted->name_pattern ? strchr(excepted->schema, '%') || strcmp(excepted->schema, "public") == 0
                               : excepted->name && walsift_catalog_find_table(
                                                       options->catalog, excepted->schema, excepted->name))
        return true;
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(options->catalog, table)) != NULL;) {
        if (excepted->name_pattern ? is_like(table->schema, excepted->schema)
                                   : entry_names(excepted, table->oid, options))
            return true;
    }
    return false;
}

static walsift_status refuse_exception(const walsift_spec_table *excepted, walsift_error *error)
{
    static const char advice[] = "check the spelling, put names with capitals in double quotes, and after a "
                                 "rename give the new name";
    if (excepted->name)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01",
                        "EXCEPT names table \"%s.%s\", but the publications have none of that name; %s",
                        excepted->schema, excepted->name, advice);
    return FAIL_SQL(
        error, WALSIFT_ERR_BIND, "3F000",
        "EXCEPT names schema \"%s\", but the publications have no table in a schema of that name; %s",
        excepted->schema, advice);
}

walsift_status walsift_table_matcher_check_exceptions(table_matcher *t,
                                                      const walsift_program_options *options,
                                                      bool judges_names, walsift_error *error)
{
    if (t->entry->except_table_count == 0)
        return WALSIFT_OK;
    for (uint32_t i = 0; judges_names && !t->exceptions_exist && i < t->entry->except_table_count; i++) {
        if (!exception_exists(t->entry->except_tables[i], options))
            return refuse_exception(t->entry->except_tables[i], error);
    }
    t->exceptions_exist |= judges_names;
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(options->catalog, table)) != NULL;) {
        const walsift_table_facts *root =
            table->flags & WALSIFT_TABLE_LEFT ? NULL : published_root(table, options->catalog);
        if (root && is_left_out(t, table->oid, 0, options) &&
            walsift_table_matcher_covers_facts(t, root, options))
            return FAIL_SQL(error, WALSIFT_ERR_BIND, "0A000",
                            "table \"%s.%s\" cannot be left out, since its changes are published under its "
                            "partitioned root \"%s.%s\"; leave the root out, or give it a row filter",
                            table->schema, table->name, root->schema, root->name);
    }
    return WALSIFT_OK;
}

/* Whether the entry would cover a published table if it had no exceptions. */
static bool names_published_table(const table_matcher *t, const walsift_program_options *options)
{
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(options->catalog, table)) != NULL;) {
        if ((table->flags & WALSIFT_TABLE_PUBLISHED) &&
            (names_table(t, table->oid, options) || covered_ancestor(t, table->oid, 0, options)))
            return true;
    }
    return false;
}

walsift_status walsift_table_matcher_resolve(table_matcher *t, const table_matcher *matchers,
                                             size_t matcher_count, const walsift_program_options *options,
                                             walsift_error *error)
{
    const walsift_catalog *catalog = options->catalog;
    const walsift_spec_table *entry = t->entry;
    const walsift_table_facts *named = walsift_table_matcher_named_table(t, catalog);
    if (named && !remember(t, named->oid, options->allocator))
        return FAIL_NOMEM(error);
    for (uint32_t i = 0; i < entry->except_table_count; i++) {
        const walsift_spec_table *excepted = entry->except_tables[i];
        const walsift_table_facts *table =
            excepted->name ? walsift_catalog_find_table(catalog, excepted->schema, excepted->name) : NULL;
        if (table && !remember(t, table->oid, options->allocator))
            return FAIL_NOMEM(error);
    }
    t->resolved = true;
    t->matched = t->matched || walsift_table_matcher_next_published(t, options, NULL);
    /* As in a publication, a partition may be listed beside the root that stands for it. */
    const walsift_table_facts *root = t->matched ? NULL : published_root(named, catalog);
    for (const table_matcher *other = matchers; root && other < matchers + matcher_count; other++)
        t->matched |= other->spec == t->spec && has_name(other, root->schema, root->name);
    if (t->matched)
        return WALSIFT_OK;

    if (entry->except_table_count && names_published_table(t, options))
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01",
                        "EXCEPT leaves out every published table of its entry");
    if (entry->name_pattern && strcmp(entry->schema, "%") == 0 && strcmp(entry->name_pattern, "%") == 0)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01", "no table is published");
    if (entry->name_pattern)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01", "no published table is like '%s.%s'", entry->schema,
                        entry->name_pattern);
    if (!entry->name)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01", "no table of schema \"%s\" is published",
                        entry->schema);
    const char *hint =
        "check the spelling, put names with capitals in double quotes, and add the table to the "
        "publication";
    const char *usual = hint;
    if (root)
        hint = "its changes are published under its partitioned root, so name that";
    if (named && entry->only && (named->flags & WALSIFT_TABLE_PARTITIONED))
        hint = "its changes are published under its partitions, so leave ONLY out";
    t->cannot_match = hint != usual;
    return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01",
                    "the spec for table \"%s.%s\" matches no published table; %s", entry->schema, entry->name,
                    hint);
}
