/* Which subqueries there are, who uses them, and what their tables' names mean. */
#include "match/subquery_parts.h"

#include "pgoutput/relation.h"

void walsift_subqueries_init(subqueries *q, const walsift_allocator *allocator)
{
    buffer empty = { .allocator = allocator };
    map none = { .allocator = allocator };
    *q = (subqueries){ .all = none,
                       .names = none,
                       .results = { none, none, NULL, empty, empty, NULL },
                       .search.memory.allocator = allocator };
    q->values = q->members = q->record = q->key = q->old_key = q->item = empty;
    walsift_oid_map_init(&q->numbered, allocator);
    walsift_oid_map_init(&q->tables, allocator);
    walsift_oid_map_init(&q->wanted, allocator);
}

void walsift_subqueries_configure(subqueries *q, row_memory *memory, const route_specs *front,
                                  bool is_two_phase)
{
    q->memory = memory;
    q->front = front;
    q->is_two_phase = is_two_phase;
    /* Even without subqueries, what the store has of earlier ones must go before it is outdated. */
    q->has_news = memory != NULL;
}

void walsift_subqueries_free(subqueries *q)
{
    inner_table *table;
    MAP_FOREACH(table, &q->tables.entries)
        walsift_inner_free(q, table);
    walsift_results_clear(&q->results);
    walsift_wanted_free(q);
    while (q->count > 0) {
        subquery *s;
        MAP_FOREACH(s, &q->all) {
            if (!s->uses)
                walsift_subquery_free(q, s);
        }
    }
    walsift_oid_map_clear(&q->numbered);
    walsift_oid_map_clear(&q->tables);
    buffer *buffers[] = { &q->values, &q->members, &q->record, &q->key, &q->old_key, &q->item };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        walsift_buffer_free(buffers[i]);
    walsift_evaluator_free(q->evaluator);
    walsift_arena_free(&q->search.memory);
    walsift_dealloc(allocator_of(q), (void *)q->search.found);
}

static inner_name *get_name(subqueries *q, const walsift_spec_table *table)
{
    buffer *key = &q->record;
    buffer_clear(key);
    buffer_add_u8(key, (uint8_t)table->only);
    buffer_add_string(key, table->schema);
    buffer_add_string(key, table->name);
    inner_name *name = key->failed ? NULL : walsift_map_get(&q->names, key->data, key->size);
    if (!name) {
        name = key->failed ? NULL : walsift_alloc_zeroed(allocator_of(q), 1, sizeof *name + key->size);
        if (!name || !walsift_map_put(&q->names, key->data, key->size, name)) {
            walsift_dealloc(allocator_of(q), name);
            return NULL;
        }
        name->oids.allocator = allocator_of(q);
        memcpy(name->key, key->data, name->key_size = key->size);
    }
    name->references++;
    return name;
}

void walsift_subquery_free(subqueries *q, subquery *s)
{
    inner_name *name = s->from;
    if (name && --name->references == 0) {
        walsift_relation_release(name->relation);
        walsift_buffer_free(&name->oids);
        walsift_dealloc(allocator_of(q), walsift_map_remove(&q->names, name->key, name->key_size));
    }
    walsift_subqueries_release(s->select);
    walsift_map_remove(&q->all, s->identity, s->identity_size);
    walsift_oid_map_remove(&q->numbered, s->number);
    walsift_relation_release(s->set.relation);
    walsift_spec_release(s->spec);
    walsift_buffer_free(&s->outer_oids);
    walsift_dealloc(allocator_of(q), s->failure);
    walsift_dealloc(allocator_of(q), s);
    q->count--;
}

void walsift_subqueries_release(scoped_expr *scoped)
{
    if (!scoped)
        return;
    for (subquery_use *use = scoped->uses; use < scoped->uses + scoped->scope.count; use++) {
        walsift_list_remove(&use->used->uses, &use->link);
        use->used->knows_outer_oids = false;
    }
    scoped->owner->has_news = true;
    walsift_dealloc(allocator_of(scoped->owner), scoped);
}

static const spec_subquery *subquery_at(const walsift_spec_table *entry, uint32_t index)
{
    return (const spec_subquery *)entry->subquery_tables[index];
}

// NOLINTBEGIN(misc-no-recursion): the parser bounds the nesting.

static walsift_status get_subquery(subqueries *q, const walsift_spec *spec, const walsift_spec_table *entry,
                                   uint32_t index, subquery **out, walsift_error *error);

/* For the entry's subqueries from `first` on that start before `end`. */
static walsift_status make_scope(subqueries *q, const walsift_spec *spec, const walsift_spec_table *entry,
                                 uint32_t first, uint32_t end, scoped_expr **out, walsift_error *error)
{
    uint32_t count = 0;
    while (first + count < entry->subquery_count && subquery_at(entry, first + count)->start < end)
        count++;
    scoped_expr *scoped = walsift_alloc_zeroed(
        allocator_of(q), 1, sizeof *scoped + count * (sizeof(subquery_use) + sizeof(struct scoped_set)));
    if (!scoped)
        return FAIL_NOMEM(error);
    *scoped = (scoped_expr){ *entry->where, { .sets = (void *)(scoped->uses + count) }, q, .spec = spec };
    scoped->expr.scope = &scoped->scope;
    for (uint32_t i = 0, nested_until = 0; i < count; i++) {
        const spec_subquery *described = subquery_at(entry, first + i);
        subquery_use *use = &scoped->uses[i];
        walsift_status status = get_subquery(q, spec, entry, first + i, &use->used, error);
        if (status != WALSIFT_OK) {
            walsift_subqueries_release(scoped);
            return status;
        }
        use->user = scoped;
        use->is_direct = described->start >= nested_until;
        nested_until = use->is_direct ? described->end : nested_until;
        use->used->knows_outer_oids = false;
        walsift_list_append(&use->used->uses, &use->link);
        scoped->scope.sets[scoped->scope.count++] = (struct scoped_set){ described->start, &use->used->set };
    }
    *out = scoped;
    return WALSIFT_OK;
}

static walsift_status get_subquery(subqueries *q, const walsift_spec *spec, const walsift_spec_table *entry,
                                   uint32_t index, subquery **out, walsift_error *error)
{
    const spec_subquery *described = subquery_at(entry, index);
    buffer *identity = &q->record;
    buffer_clear(identity);
    TRY(walsift_subquery_identify(entry->where, described, identity, error));
    subquery *s = *out = walsift_map_get(&q->all, identity->data, identity->size);
    if (s)
        return WALSIFT_OK;
    s = walsift_alloc(allocator_of(q), sizeof *s + identity->size);
    if (!s || !walsift_map_put(&q->all, identity->data, identity->size, s)) {
        walsift_dealloc(allocator_of(q), s);
        return FAIL_NOMEM(error);
    }
    *s = (subquery){ .set.results = &q->results,
                     .spec = walsift_spec_retain(spec),
                     .outer_oids.allocator = allocator_of(q),
                     .identity_size = identity->size };
    memcpy(s->identity, identity->data, identity->size);
    q->count++;
    q->unready++;
    walsift_status status = (s->from = get_name(q, &described->table)) != NULL
                                ? make_scope(q, spec, entry, index + 1, described->end, &s->select, error)
                                : FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        walsift_subquery_free(q, s);
        return status;
    }
    for (uint32_t i = 0; i < s->select->scope.count; i++)
        s->select->uses[i].used->has_parents = true;
    s->select->parent = *out = s;
    s->select->expr.start = described->start;
    s->select->scope.result = &s->set;
    s->select->scope.is_for_exists = described->is_for_exists;
    return WALSIFT_OK;
}

// NOLINTEND(misc-no-recursion)

static const walsift_spec_table *first_with_subqueries(const walsift_spec *spec)
{
    const walsift_spec_table *entry;
    for (uint32_t i = 0; (entry = walsift_spec_table_at(spec, i)) != NULL && !entry->subquery_count;)
        i++;
    return entry;
}

bool walsift_spec_has_subqueries(const walsift_spec *spec)
{
    return first_with_subqueries(spec) != NULL;
}

walsift_status walsift_subqueries_admit(const subqueries *q, const walsift_spec *spec, bool takes_copies,
                                        walsift_error *error)
{
    const char *refusal =
        !q->memory        ? SUBQUERIES_NEED_STATE
        : !takes_copies   ? "a subquery needs a route that starts with a copy; add it under a new name"
        : q->is_two_phase ? "a subquery is not supported under two-phase; use a slot without it"
                          : NULL;
    const walsift_spec_table *entry = refusal ? first_with_subqueries(spec) : NULL;
    return entry
               ? FAIL_AT(error, WALSIFT_ERR_UNSUPPORTED, "0A000", subquery_at(entry, 0)->start, "%s", refusal)
               : WALSIFT_OK;
}

walsift_status walsift_subqueries_use(subqueries *q, route_specs *route, const walsift_spec *spec,
                                      const walsift_spec_table *entry, scoped_expr **out,
                                      walsift_error *error)
{
    TRY(walsift_subqueries_admit(q, spec, route->cohort != UNCOPIED_COHORT, error));
    q->has_news = true;
    TRY(make_scope(q, spec, entry, 0, UINT32_MAX, out, error));
    (*out)->route = route;
    return WALSIFT_OK;
}

static bool has_flags(const walsift_table_facts *table, uint32_t flags)
{
    return table && (table->flags & flags) == flags;
}

static bool is_below(const walsift_catalog *catalog, const walsift_table_facts *table, uint32_t root,
                     bool *comes_under_ancestor)
{
    bool found = false;
    for (uint32_t i = 0; i < table->ancestor_count; i++) {
        found |= table->ancestor_oids[i] == root;
        *comes_under_ancestor |= has_flags(walsift_catalog_get_table(catalog, table->ancestor_oids[i]),
                                           WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED);
    }
    return found;
}

static walsift_status refuse_table(const char *schema, const char *name, const char *problem,
                                   walsift_error *error)
{
    return FAIL_SQL(
        error, WALSIFT_ERR_BIND, "55000",
        "a subquery reads table \"%s.%s\", which %s; it must be published with all actions and no "
        "row filter",
        schema, name, problem);
}

static walsift_status list_tables(const walsift_catalog *catalog, inner_name *name,
                                  const walsift_table_facts *root)
{
    bool is_alone = name->key[0] || has_flags(root, WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED);
    if (name->key[0] && (root->flags & WALSIFT_TABLE_PARTITIONED))
        return refuse_table(root->schema, root->name, "has no rows under ONLY", &name->refusal);
    for (const walsift_table_facts *table = is_alone ? root : walsift_catalog_next_table(catalog, NULL);
         table; table = is_alone ? NULL : walsift_catalog_next_table(catalog, table)) {
        bool is_covered = table->flags & WALSIFT_TABLE_PARTITIONED;
        if ((table->flags & WALSIFT_TABLE_LEFT) ||
            (table != root && !is_below(catalog, table, root->oid, &is_covered)))
            continue;
        bool is_published = table->flags & WALSIFT_TABLE_PUBLISHED;
        if (table->flags & (WALSIFT_TABLE_OMITS_REMOVALS | WALSIFT_TABLE_OMITS_ROWS))
            return refuse_table(table->schema, table->name, "the publications have only in part",
                                &name->refusal);
        if (!is_published && !is_covered)
            return refuse_table(table->schema, table->name, "is not published under that name",
                                &name->refusal);
        if (is_published)
            buffer_add_u32(&name->oids, table->oid);
    }
    if (name->oids.failed)
        return FAIL_NOMEM(&name->refusal);
    return name->oids.size || (root->flags & WALSIFT_TABLE_PARTITIONED)
               ? WALSIFT_OK
               : refuse_table(root->schema, root->name, "is not published", &name->refusal);
}

/* Unlike a spec, it means one table: the one with the name, or else the one that was renamed. */
static walsift_status resolve_name(const subqueries *q, inner_name *name)
{
    const walsift_program_options *options = &matcher_of(q)->options;
    const walsift_catalog *catalog = options->catalog;
    const char *schema = name->key + 1, *own = schema + strlen(schema) + 1;
    const walsift_table_facts *root = walsift_catalog_find_table(catalog, schema, own);
    for (const walsift_table_facts *table = NULL;
         !root && (table = walsift_catalog_next_table(catalog, table)) != NULL;) {
        if (!(table->flags & WALSIFT_TABLE_LEFT) &&
            walsift_catalog_table_has_name(catalog, table->oid, schema, own, name->named_at))
            root = table;
    }
    if (!root)
        return refuse_table(schema, own, "does not exist or is not published", &name->refusal);
    name->root = root->oid;
    TRY(list_tables(catalog, name, root));
    return walsift_relation_of_facts(root, options, &name->relation, &name->refusal);
}

walsift_status walsift_subquery_resolve(subqueries *q, subquery *s, walsift_error *error)
{
    const walsift_catalog *catalog = matcher_of(q)->options.catalog;
    inner_name *name = s->from;
    LIST_FOREACH(const subquery_use, use, s->set.named_at ? NULL : s->uses, link)
        s->set.named_at = s->set.named_at || !use->user->route ? s->set.named_at : use->user->route->named_at;
    if (name->resolved_at == (catalog ? catalog->version : 0) + 1 && (name->named_at || !s->set.named_at))
        return WALSIFT_OK;
    name->named_at = name->named_at ? name->named_at : s->set.named_at;
    walsift_relation_release(name->relation);
    name->relation = NULL;
    name->resolved_at = name->root = 0;
    buffer_clear(&name->oids);
    walsift_status status = resolve_name(q, name);
    if (status == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    name->oids.size = status == WALSIFT_OK ? name->oids.size : 0;
    name->resolved_at = (catalog ? catalog->version : 0) + 1;
    return WALSIFT_OK;
}

bool walsift_subqueries_read_table(subqueries *q, uint32_t oid)
{
    subquery *s;
    /* Without the memory for this, upkeep fails too. */
    if (subqueries_need_upkeep(q, matcher_of(q)->options.catalog)) {
        MAP_FOREACH(s, &q->all)
            walsift_subquery_resolve(q, s, NULL);
    }
    const inner_name *name;
    MAP_FOREACH(name, &q->names) {
        if (name->root == oid || has_oid(buffer_bytes(&name->oids), oid))
            return true;
    }
    return false;
}

walsift_program_options walsift_subquery_options(const subqueries *q, const subquery *s)
{
    walsift_program_options options = matcher_of(q)->options;
    options.named_at = s->set.named_at;
    return options;
}

/* Those that are nested in it must have been checked. */
static walsift_status check_subquery(subqueries *q, subquery *s, walsift_error *error)
{
    TRY(walsift_subquery_resolve(q, s, error));
    const walsift_relation *relation = s->from->relation, *before = s->set.relation;
    if (!relation)
        return repeat_failure(error, &s->from->refusal);
    walsift_program_options options = walsift_subquery_options(q, s);
    bool is_same = before && before->oid == relation->oid &&
                   s->checked_at == walsift_catalog_generation(options.catalog);
    s->set.relation = walsift_relation_retain(relation);
    walsift_relation_release(before);
    if (is_same)
        return WALSIFT_OK;
    if (has_oid(buffer_bytes(&s->from->oids), relation->oid) && !walsift_relation_has_unique_key(relation))
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P10", INNER_TABLE_NEEDS_KEY, relation->schema,
                        relation->name);
    walsift_program *program;
    TRY(walsift_program_new(&s->select->expr, relation, &options, &program, error));
    s->set.form = walsift_program_result_form(program);
    s->checked_at = walsift_catalog_generation(options.catalog);
    walsift_program_free(program);
    return WALSIFT_OK;
}

walsift_status walsift_subqueries_prepare(scoped_expr *scoped, walsift_error *error)
{
    subqueries *q = scoped->owner;
    if (q->front && q->front->count > 0)
        return FAIL_SQL(error, WALSIFT_ERR_UNSUPPORTED, "0A000",
                        "a route with a subquery is not supported behind specs of the stream itself; put "
                        "those into the routes");
    for (uint32_t i = scoped->scope.count; i > 0; i--) {
        subquery *s = scoped->uses[i - 1].used;
        walsift_status status =
            s->failure && scoped->route ? repeat_failure(error, s->failure) : check_subquery(q, s, error);
        if (status == WALSIFT_OK)
            continue;
        if (error && status != WALSIFT_ERR_NOMEM &&
            (s->spec != scoped->spec || error->offset == WALSIFT_NO_OFFSET))
            error->offset = scoped->scope.sets[i - 1].start;
        return status;
    }
    return WALSIFT_OK;
}

walsift_status walsift_subquery_prepare(subqueries *q, subquery *s, walsift_error *error)
{
    TRY(walsift_subqueries_prepare(s->select, error));
    return check_subquery(q, s, error);
}

walsift_status walsift_subquery_fail(subqueries *q, subquery *s, const walsift_error *cause,
                                     walsift_error *error)
{
    if (s->failure)
        return WALSIFT_OK;
    if ((s->failure = walsift_alloc(allocator_of(q), sizeof *cause)) == NULL)
        return FAIL_NOMEM(error);
    *s->failure = *cause;
    q->has_news = q->readiness_is_old = true;
    return WALSIFT_OK;
}

void walsift_subqueries_note_route(subqueries *q, const route_specs *route, bool starts)
{
    for (const table_matcher *t = route->matchers; t && t < route->matchers + route->count; t++) {
        for (uint32_t i = 0; t->scoped && i < t->scoped->scope.count; i++) {
            subquery *s = t->scoped->uses[i].used;
            q->has_news = true;
            if (starts) {
                walsift_dealloc(allocator_of(q), s->failure);
                s->failure = NULL;
            }
        }
    }
}

bool walsift_route_has_subqueries(const route_specs *route)
{
    for (size_t i = 0; i < route->count; i++) {
        if (route->matchers[i].scoped)
            return true;
    }
    return false;
}

static bool all_can_answer(const route_specs *route, bool needs_tables)
{
    for (size_t k = 0; k < route->count; k++) {
        const scoped_expr *scoped = route->matchers[k].scoped;
        for (uint32_t i = 0; scoped && i < scoped->scope.count; i++) {
            const subquery *s = scoped->uses[i].used;
            if (!s->is_ready || (needs_tables && !s->sources))
                return false;
        }
    }
    return true;
}

bool walsift_route_is_ready(const subqueries *q, const route_specs *route)
{
    return !q->unready || all_can_answer(route, false);
}

bool walsift_route_needs_lookups(const subqueries *q, const route_specs *route)
{
    return q->tableless && !all_can_answer(route, true);
}
