#include "match/table_matcher.h"

#include "base/alloc.h"
#include "base/crc32c.h"
#include "base/error.h"

#include <string.h>

typedef enum {
    COVERAGE_NONE,
    COVERAGE_CERTAIN,
    /* The catalog no longer, or not yet, shows the table, but it has the columns of a partition. */
    COVERAGE_PRESUMED
} coverage;

void walsift_table_matcher_free(table_matcher *t, const walsift_allocator *allocator)
{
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
    oids[place] = t->latest_oid = oid;
    return true;
}

void walsift_table_matcher_forget(table_matcher *t, uint32_t oid)
{
    if (!has_oid(t, oid))
        return;
    size_t place = place_of(t, oid);
    memmove(t->oids + place, t->oids + place + 1, (--t->oid_count - place) * sizeof *t->oids);
    t->latest_oid = t->oid_count ? t->oids[0] : 0;
}

static bool has_name(const table_matcher *t, const char *schema, const char *name)
{
    return (!t->entry->name || strcmp(t->entry->name, name) == 0) && strcmp(t->entry->schema, schema) == 0;
}

const walsift_table_facts *walsift_table_matcher_named_table(const table_matcher *t,
                                                             const walsift_catalog *catalog)
{
    return t->entry->name ? walsift_catalog_find_table(catalog, t->entry->schema, t->entry->name) : NULL;
}

/* One more than the depth of the ancestor that the entry covers, or 0. */
static uint32_t covered_ancestor(const table_matcher *t, const walsift_table_facts *table,
                                 const walsift_catalog *catalog)
{
    for (uint32_t i = 0; table && i < table->ancestor_count && !t->entry->only; i++) {
        const walsift_table_facts *ancestor = walsift_catalog_get_table(catalog, table->ancestor_oids[i]);
        /* As on the server, a schema takes in the partitions of its tables, but not their children. */
        if (t->entry->name ? has_oid(t, table->ancestor_oids[i])
                           : ancestor && (ancestor->flags & WALSIFT_TABLE_PARTITIONED) &&
                                 has_name(t, ancestor->schema, ancestor->name))
            return ancestor ? ancestor->ancestor_count + 1 : 1;
    }
    return 0;
}

static bool fits_as_partition(const walsift_relation *relation, const walsift_table_facts *parent,
                              const walsift_catalog *catalog)
{
    if (!parent || !(parent->flags & WALSIFT_TABLE_PARTITIONED) || (parent->flags & WALSIFT_TABLE_PUBLISHED))
        return false;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column_facts *column =
            walsift_catalog_find_column(catalog, parent->oid, relation->columns[i]->name);
        if (!column || column->type_oid != relation->columns[i]->type_oid)
            return false;
    }
    return relation->column_count > 0;
}

static walsift_status covers(table_matcher *t, const walsift_relation *relation,
                             const walsift_catalog *catalog, const walsift_allocator *allocator,
                             coverage *out, walsift_error *error)
{
    const walsift_table_facts *named = walsift_table_matcher_named_table(t, catalog);
    bool by_name = has_name(t, relation->schema, relation->name);
    if ((named && !remember(t, named->oid, allocator)) ||
        (by_name && t->entry->name && !remember(t, relation->oid, allocator)))
        return FAIL_NOMEM(error);

    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    uint32_t ancestor = covered_ancestor(t, table, catalog);
    bool itself = by_name || has_oid(t, relation->oid);
    t->depth = itself     ? (table && table->ancestor_count ? table->ancestor_count : 1)
               : ancestor ? ancestor - 1
                          : 0;
    *out = COVERAGE_NONE;
    if (itself || ancestor)
        *out = COVERAGE_CERTAIN;
    else if ((!table || (t->resolved && lineage_is_unknown(table))) && !t->entry->only &&
             fits_as_partition(relation, named, catalog))
        *out = COVERAGE_PRESUMED;
    t->matched |= *out != COVERAGE_NONE;
    return WALSIFT_OK;
}

/* Never 0. */
static uint32_t hash_name(const char *name)
{
    return walsift_crc32c(0, name, strlen(name)) | 1;
}

/* A cheap test for a table that only its own names and OID can bring under a spec. */
static bool may_cover(table_matcher *t, uint32_t oid, const uint32_t name_hashes[2])
{
    if (UNLIKELY(t->name_hash == 0)) {
        if (!t->entry->name)
            return true;
        t->name_hash = hash_name(t->entry->name);
    }
    return t->name_hash == name_hashes[0] || t->name_hash == name_hashes[1] || t->latest_oid == oid ||
           t->oid_count > 1;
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

walsift_status walsift_table_matchers_find(table_matcher *matchers, size_t matcher_count,
                                           const walsift_relation *relation,
                                           const walsift_program_options *options, notice_queue *notices,
                                           table_matcher **covering, size_t *count, walsift_error *error)
{
    const walsift_table_facts *table = walsift_catalog_get_table(options->catalog, relation->oid);
    bool stands_alone =
        table ? table->ancestor_count == 0 && (table->flags & WALSIFT_TABLE_PUBLISHED) : !options->catalog;
    uint32_t name_hashes[2] = { hash_name(relation->name), table ? hash_name(table->name) : 0 };
    *count = 0;
    for (size_t i = 0; i < matcher_count; i++) {
        table_matcher *t = &matchers[i];
        if (stands_alone && !may_cover(t, relation->oid, name_hashes))
            continue;
        coverage found;
        TRY(covers(t, relation, options->catalog, options->allocator, &found, error));
        if (found != COVERAGE_NONE)
            *count = add_covering(covering, *count, t, table && (table->flags & WALSIFT_TABLE_PARTITIONED));
        if (found == COVERAGE_PRESUMED && notices)
            TRY(walsift_notices_add(
                notices, error,
                "table \"%s.%s\" is dropped, detached or not visible yet; it has the columns of \"%s.%s\", "
                "so it is taken for one of its partitions",
                relation->schema, relation->name, t->entry->schema, t->entry->name));
    }
    return WALSIFT_OK;
}

const walsift_table_facts *walsift_table_matcher_next_published(const table_matcher *t,
                                                                const walsift_catalog *catalog,
                                                                const walsift_table_facts *previous)
{
    /* The common case must not cost a pass over the catalog for each of many routes. */
    const walsift_table_facts *table = walsift_table_matcher_named_table(t, catalog);
    if (table && (table->flags & WALSIFT_TABLE_PUBLISHED))
        return previous ? NULL : table;
    for (table = previous; (table = walsift_catalog_next_table(catalog, table)) != NULL;) {
        if ((table->flags & WALSIFT_TABLE_PUBLISHED) &&
            (has_name(t, table->schema, table->name) || covered_ancestor(t, table, catalog)))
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

walsift_status walsift_table_matcher_resolve(table_matcher *t, const table_matcher *matchers,
                                             size_t matcher_count, const walsift_program_options *options,
                                             walsift_error *error)
{
    const walsift_catalog *catalog = options->catalog;
    const walsift_spec_table *entry = t->entry;
    const walsift_table_facts *named = walsift_table_matcher_named_table(t, catalog);
    if (named && !remember(t, named->oid, options->allocator))
        return FAIL_NOMEM(error);
    t->resolved = true;
    t->matched = t->matched || walsift_table_matcher_next_published(t, catalog, NULL);
    /* As in a publication, a partition may be listed beside the root that stands for it. */
    const walsift_table_facts *root = t->matched ? NULL : published_root(named, catalog);
    for (const table_matcher *other = matchers; root && other < matchers + matcher_count; other++)
        t->matched |= other->spec == t->spec && has_name(other, root->schema, root->name);
    if (t->matched)
        return WALSIFT_OK;

    if (!entry->name)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01", "no table of schema \"%s\" is published",
                        entry->schema);
    const char *hint =
        "check the spelling, put names with capitals in double quotes, and add the table to the "
        "publication";
    if (root)
        hint = "its changes are published under its partitioned root, so name that";
    if (named && entry->only && (named->flags & WALSIFT_TABLE_PARTITIONED))
        hint = "its changes are published under its partitions, so leave ONLY out";
    return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P01",
                    "the spec for table \"%s.%s\" matches no published table; %s", entry->schema, entry->name,
                    hint);
}
