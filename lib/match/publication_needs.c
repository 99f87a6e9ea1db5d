#include "match/publication_needs.h"

#include "base/catalog.h"
#include "base/error.h"
#include "expr/implication.h"

/* An entry, while its tables are being added. */
typedef struct {
    table_matcher matcher; /* Without an entry it covers every table. */
    const walsift_expr *where;
    uint32_t actions;
    uint32_t named_at;
    shortfall *found;
} request;

static table_needs *find_table(const publication_needs *n, uint32_t oid)
{
    return walsift_map_get(&n->tables, &oid, sizeof oid);
}

void walsift_needs_free(publication_needs *n)
{
    table_needs *t;
    MAP_FOREACH(t, &n->tables) {
        walsift_server_filter_free(t->sent);
        walsift_relation_release(t->relation);
        walsift_buffer_free(&t->descendants);
        walsift_buffer_free(&t->rows);
    }
    walsift_map_free_values(&n->tables);
    walsift_buffer_free(&n->needed);
}

static bool list_tables(publication_needs *n)
{
    const walsift_allocator *allocator = n->options.allocator;
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(n->options.catalog, table)) != NULL;) {
        if (table->flags & WALSIFT_TABLE_LEFT)
            continue;
        table_needs *t = walsift_alloc(allocator, sizeof *t);
        if (!t || !walsift_map_put(&n->tables, &table->oid, sizeof table->oid, t)) {
            walsift_dealloc(allocator, t);
            return false;
        }
        *t = (table_needs){ .table = table, .descendants.allocator = allocator, .rows.allocator = allocator };
    }
    const table_needs *t;
    MAP_FOREACH(t, &n->tables) {
        for (uint32_t i = 0; i < t->table->ancestor_count; i++) {
            table_needs *ancestor = find_table(n, t->table->ancestor_oids[i]);
            if (ancestor)
                buffer_add(&ancestor->descendants, &t->table->oid, sizeof t->table->oid);
            if (ancestor && ancestor->descendants.failed)
                return false;
        }
    }
    return true;
}

walsift_status walsift_needs_begin(publication_needs *n, const walsift_program_options *options, bool widens,
                                   walsift_error *error)
{
    for (size_t at = 0; at < n->needed.size; at += sizeof(table_needs *)) {
        table_needs *t = *(table_needs **)(void *)(n->needed.data + at);
        t->is_needed = t->lacks_entry = t->needs_all_rows = false;
        buffer_clear(&t->rows);
    }
    buffer_clear(&n->needed);
    n->options = *options;
    n->tables.allocator = n->needed.allocator = options->allocator;
    n->actions = 0;
    n->widens = widens;
    if (n->tables.first && n->catalog_version == options->catalog->version)
        return WALSIFT_OK;
    walsift_needs_free(n);
    n->catalog_version = options->catalog->version;
    if (list_tables(n))
        return WALSIFT_OK;
    walsift_needs_free(n);
    return FAIL_NOMEM(error);
}

walsift_status walsift_needs_relation(publication_needs *n, table_needs *t, walsift_error *error)
{
    return t->relation ? WALSIFT_OK : walsift_relation_of_facts(t->table, &n->options, &t->relation, error);
}

static bool covers(const publication_needs *n, const request *r, const walsift_table_facts *table)
{
    return !r->matcher.entry || walsift_table_matcher_covers_facts(&r->matcher, table, &n->options);
}

/* Whether changes come, or would come, under this table's own OID. */
static bool carries_changes(const publication_needs *n, const walsift_table_facts *table)
{
    uint32_t published_root = WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED;
    if (table->flags & published_root)
        return table->flags & WALSIFT_TABLE_PUBLISHED;
    for (uint32_t i = 0; i < table->ancestor_count; i++) {
        const table_needs *ancestor = find_table(n, table->ancestor_oids[i]);
        if (ancestor && (ancestor->table->flags & published_root) == published_root)
            return false;
    }
    return n->widens;
}

static void mark(publication_needs *n, table_needs *t, bool lacks_entry)
{
    if (!t->is_needed)
        buffer_add(&n->needed, (const void *)&t, sizeof(table_needs *));
    t->is_needed = !n->needed.failed;
    t->lacks_entry |= lacks_entry && t->is_needed;
}

void walsift_needs_remove_filter(publication_needs *n, table_needs *t)
{
    mark(n, t, true);
    t->needs_all_rows = t->is_needed;
}

/* Listing the root would publish such a partition too, and its updates might fail then. */
static bool leaves_out_partition(const publication_needs *n, const request *r, table_needs *root)
{
    const uint32_t *descendants = (const void *)root->descendants.data;
    size_t count = r->matcher.entry && r->matcher.entry->except_table_count
                       ? root->descendants.size / sizeof *descendants
                       : 0;
    for (size_t i = 0; i < count && root->excepted_by != n->entry_number; i++) {
        if (!covers(n, r, find_table(n, descendants[i])->table))
            root->excepted_by = n->entry_number;
    }
    return root->excepted_by == n->entry_number;
}

/* A root brings in its later partitions. Had it been listed before, this partition would be published. */
static void mark_roots(publication_needs *n, const request *r, const walsift_table_facts *table)
{
    for (uint32_t i = 0; i < table->ancestor_count; i++) {
        table_needs *root = find_table(n, table->ancestor_oids[i]);
        if (root && !root->lacks_entry && (root->table->flags & WALSIFT_TABLE_PARTITIONED) &&
            !(root->table->flags & WALSIFT_TABLE_UNLOGGED_ROOT) && covers(n, r, root->table) &&
            !leaves_out_partition(n, r, root))
            mark(n, root, true);
    }
}

/* A filter that does not bind passes no row. The check of the specs says what is wrong with it. */
static walsift_status prove_rows_are_sent(publication_needs *n, table_needs *t, const request *r,
                                          proof_outcome *out, walsift_error *error)
{
    *out = t->table->derived_filter && (r->actions & ROW_ACTIONS) ? PROOF_GIVEN_UP : PROOF_HOLDS;
    if (*out == PROOF_HOLDS || !r->where ||
        !entry_allows_server_filter(r->matcher.entry, t->table->derived_actions))
        return WALSIFT_OK;
    TRY(walsift_needs_relation(n, t, error));
    t->sent =
        t->sent ? t->sent : walsift_server_filter_new(t->table->derived_filter, t->relation, &n->options);
    walsift_program_options options = n->options;
    options.named_at = r->named_at;
    walsift_status status =
        t->sent ? walsift_server_filter_passes(t->sent, r->where, &options, out, NULL) : WALSIFT_ERR_NOMEM;
    *out = status == WALSIFT_OK ? *out : PROOF_HOLDS;
    return status == WALSIFT_ERR_NOMEM ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static const char *name_missing_action(uint32_t actions)
{
    return actions & WALSIFT_ACTION_INSERT   ? "the inserts of table"
           : actions & WALSIFT_ACTION_UPDATE ? "the updates of table"
           : actions & WALSIFT_ACTION_DELETE ? "the deletes of table"
                                             : "the truncates of table";
}

static walsift_status add_table(publication_needs *n, table_needs *t, const request *r, walsift_error *error)
{
    const walsift_table_facts *table = t->table;
    if ((n->widens && !table->derived_publication) || !carries_changes(n, table) || !covers(n, r, table))
        return WALSIFT_OK;
    bool is_absent = !n->widens || !(table->flags & WALSIFT_TABLE_PUBLISHED);
    uint32_t missing_actions = r->actions & ~(n->widens ? table->derived_actions : 0U);
    proof_outcome rows = PROOF_FAILS;
    if (!is_absent)
        TRY(prove_rows_are_sent(n, t, r, &rows, error));
    if (rows == PROOF_HOLDS && !missing_actions)
        return WALSIFT_OK;
    if (!r->found->table)
        *r->found = (shortfall){ table, is_absent         ? "table"
                                        : missing_actions ? name_missing_action(missing_actions)
                                                          : "all the wanted rows of table" };
    n->actions |= missing_actions;
    mark(n, t, rows != PROOF_HOLDS);
    if (is_absent)
        mark_roots(n, r, table);
    if (n->needed.failed)
        return FAIL_NOMEM(error);
    if (rows == PROOF_HOLDS || !(r->actions & ROW_ACTIONS))
        return WALSIFT_OK;
    t->needs_all_rows |= !r->where || rows == PROOF_GIVEN_UP;
    if (!t->needs_all_rows)
        buffer_add(&t->rows, &(needed_rows){ r->matcher.entry, r->named_at }, sizeof(needed_rows));
    return t->rows.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

/* An entry with a name costs no pass over the catalog, since there can be very many. */
static walsift_status add_tables(publication_needs *n, const request *r, walsift_error *error)
{
    table_needs *t;
    n->entry_number++;
    if (!r->matcher.entry || !r->matcher.entry->name) {
        MAP_FOREACH(t, &n->tables)
            TRY(add_table(n, t, r, error));
        return WALSIFT_OK;
    }
    const walsift_table_facts *named = walsift_table_matcher_named_table(&r->matcher, n->options.catalog);
    t = named ? find_table(n, named->oid) : NULL;
    if (!t)
        return WALSIFT_OK;
    TRY(add_table(n, t, r, error));
    const uint32_t *descendants = (const void *)t->descendants.data;
    for (size_t i = 0; i < t->descendants.size / sizeof *descendants; i++)
        TRY(add_table(n, find_table(n, descendants[i]), r, error));
    return WALSIFT_OK;
}

walsift_status walsift_needs_add(publication_needs *n, const walsift_spec_table *entry, uint32_t named_at,
                                 shortfall *found, walsift_error *error)
{
    request r = { .matcher.entry = entry,
                  .where = entry && entry->subquery_count == 0 ? entry->where : NULL,
                  .actions = entry ? entry->actions : EVERY_ACTION,
                  .named_at = named_at,
                  .found = found };
    return add_tables(n, &r, error);
}

walsift_status walsift_needs_add_subqueries(publication_needs *n, const walsift_spec_table *entry,
                                            shortfall *found, walsift_error *error)
{
    for (uint32_t i = 0; i < entry->subquery_count; i++) {
        request r = { .matcher.entry = entry->subquery_tables[i], .actions = EVERY_ACTION, .found = found };
        TRY(add_tables(n, &r, error));
    }
    return WALSIFT_OK;
}
