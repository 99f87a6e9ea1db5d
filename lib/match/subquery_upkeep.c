/* Keeps subqueries in step with the routes, the catalog and the store, and passes their changes on. */
#include "match/subquery_parts.h"

enum {
    WAS_READY_AT = sizeof(uint32_t),
    OIDS_AT = WAS_READY_AT + 1
};

static const walsift_bytes nothing = { "", 0 };

walsift_status walsift_subqueries_begin_writing(subqueries *q, walsift_error *error)
{
    TRY(walsift_memory_settle(q->memory, error));
    if (matcher_of(q)->in_transaction)
        walsift_memory_begin(q->memory, 0);
    return WALSIFT_OK;
}

walsift_status walsift_subqueries_note_outcome(subqueries *q, walsift_status status)
{
    if (UNLIKELY(status < 0)) {
        q->was_damaged = q->has_news = true;
        q->is_restored = false;
    }
    return status;
}

static walsift_status save_subquery(subqueries *q, const subquery *s, walsift_error *error)
{
    buffer_clear(&q->record);
    buffer_add_u32(&q->record, s->number);
    buffer_add_u8(&q->record, s->was_ready);
    LIST_FOREACH(const inner_source, source, s->sources, in_subquery)
        buffer_add_u32(&q->record, source->table->oid);
    return q->record.failed ? FAIL_NOMEM(error)
                            : walsift_memory_put(q->memory, SUBQUERY_SPACE,
                                                 (walsift_bytes){ s->identity, s->identity_size },
                                                 buffer_bytes(&q->record), error);
}

/* Adds the published tables that a route's row filter is for. */
static void add_outer_oids(const subqueries *q, const scoped_expr *user, buffer *oids)
{
    walsift_program_options options = matcher_of(q)->options;
    const table_matcher *t = user->route->matchers;
    while (t->scoped != user)
        t++;
    options.named_at = user->route->named_at;
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(options.catalog, table)) != NULL;) {
        if ((table->flags & WALSIFT_TABLE_PUBLISHED) &&
            walsift_table_matcher_covers_facts(t, table, &options) &&
            !has_oid(buffer_bytes(oids), table->oid))
            buffer_add_u32(oids, table->oid);
    }
}

/* Wants the outer rows that a key may decide. An empty key stands for any. */
static walsift_status want_members(subqueries *q, subquery *s, walsift_bytes key, walsift_error *error)
{
    if (!s->knows_outer_oids)
        buffer_clear(&s->outer_oids);
    LIST_FOREACH(const subquery_use, use, s->knows_outer_oids ? NULL : s->uses, link) {
        if (use->is_direct && use->user->route)
            add_outer_oids(q, use->user, &s->outer_oids);
    }
    if (!(s->knows_outer_oids = !s->outer_oids.failed))
        return FAIL_NOMEM(error);
    for (size_t at = 0; at < s->outer_oids.size; at += sizeof(uint32_t))
        TRY(walsift_want(q, load_u32(s->outer_oids.data + at), WANTS_MEMBER, s->number, key, error));
    return WALSIFT_OK;
}

/* For a subquery whose earlier results are not known, and so for those around it. */
static walsift_status want_everything(subqueries *q, subquery *s, walsift_error *error)
{
    LIST_FOREACH(const subquery_use, use, s->uses, link) {
        if (use->user->parent && use->user->parent->was_ready)
            TRY(want_members(q, use->user->parent, nothing, error));
    }
    return s->was_ready ? want_members(q, s, nothing, error) : WALSIFT_OK;
}

static walsift_status judge_for_site(subqueries *q, inner_source *source, const subquery_site *site,
                                     walsift_bytes key, walsift_error *error)
{
    if (site->fixed.data && !walsift_key_may_match(site, site->fixed, key))
        return WALSIFT_OK;
    for (uint32_t i = 0; i < (site->sees_nulls ? site->correlated : site->width); i++) {
        if (site->operands[i].column != NO_COLUMN)
            return walsift_rows_judge_some(q, source, &site->operands[i], walsift_key_part(key, i), error);
    }
    source->is_due = source->table->has_work = true;
    return WALSIFT_OK;
}

static walsift_status judge_for_member(subqueries *q, const subquery *parent, const set_member *member,
                                       walsift_error *error)
{
    LIST_FOREACH(inner_source, source, parent->sources, in_subquery) {
        const subquery_site *site;
        for (uint32_t at = 0; source->program && (site = walsift_program_next_site(source->program, &at));) {
            if (site->set == member->set)
                TRY(judge_for_site(q, source, site, member_key(member), error));
        }
    }
    return WALSIFT_OK;
}

/* NULL IN (SELECT ...) is NULL unless there are no rows, so the first and the last count as a NULL would. */
static bool is_first_or_last(const set_member *member)
{
    const list_link *one = member->set->members, *other = member->set->null_members;
    return member->is_visible ? !(one && other) && member->in_set.prev == &member->in_set : !one && !other;
}

static walsift_status pass_on(subqueries *q, const set_member *member, walsift_error *error)
{
    static const walsift_bytes null_key = { "\0\0\0\0", 5 };
    subquery *s = OWNER_OF(member->set, subquery, set);
    LIST_FOREACH(const subquery_use, use, s->has_parents ? s->uses : NULL, link) {
        if (use->is_direct && use->user->parent)
            TRY(judge_for_member(q, use->user->parent, member, error));
    }
    if (q->is_restoring || !s->was_ready)
        return WALSIFT_OK;
    walsift_bytes key = member_key(member);
    if (key.size > 0 && walsift_key_part(key, 0).size == key.size && is_first_or_last(member))
        TRY(want_members(q, s, null_key, error));
    return want_members(q, s, key, error);
}

/* A subquery's changes can give work to the tables of those around it, but not in a circle. */
static walsift_status pass_changes_on(subqueries *q, walsift_error *error)
{
    for (bool has_worked = true; has_worked;) {
        for (set_member *member; (member = walsift_set_next_change(&q->results)) != NULL;) {
            TRY(pass_on(q, member, error));
            walsift_set_finish_change(member);
        }
        has_worked = false;
        inner_table *table;
        MAP_FOREACH(table, &q->tables.entries) {
            has_worked |= table->has_work;
            if (table->has_work)
                TRY(walsift_inner_refresh(q, table, error));
        }
    }
    return WALSIFT_OK;
}

static walsift_status review_readiness(subqueries *q, walsift_error *error)
{
    subquery *s;
    MAP_FOREACH(s, &q->all) {
        s->has_rows = (s->sources || (s->from->relation && s->from->oids.size == 0)) && !s->failure;
        LIST_FOREACH(const inner_source, source, s->sources, in_subquery)
            s->has_rows &= !source->is_loading;
    }
    q->unready = q->tableless = 0;
    MAP_FOREACH(s, &q->all) {
        s->is_ready = s->has_rows;
        for (uint32_t i = 0; i < s->select->scope.count; i++)
            s->is_ready &= s->select->uses[i].used->has_rows;
        q->unready += !s->is_ready;
        q->tableless += !s->sources;
        if (s->is_ready && !s->was_ready) {
            s->was_ready = true;
            TRY(save_subquery(q, s, error));
        }
    }
    walsift_wanted_review(q);
    q->readiness_is_old = false;
    return WALSIFT_OK;
}

static walsift_status settle(subqueries *q, walsift_error *error)
{
    TRY(walsift_subqueries_begin_writing(q, error));
    TRY(pass_changes_on(q, error));
    return q->readiness_is_old ? review_readiness(q, error) : WALSIFT_OK;
}

walsift_status walsift_subqueries_settle(subqueries *q, walsift_error *error)
{
    if (!q->results.changed && !q->readiness_is_old)
        return WALSIFT_OK;
    return walsift_subqueries_note_outcome(q, settle(q, error));
}

static walsift_status apply_to_table(subqueries *q, inner_table *table, const walsift_event *change,
                                     walsift_error *error)
{
    TRY(walsift_subqueries_begin_writing(q, error));
    if (!event_is_row(change))
        return walsift_rows_remove_all(q, table, error);
    TRY(walsift_inner_define(q, table, change->relation, false, error));
    return walsift_rows_apply(q, table, change, error);
}

walsift_status walsift_subqueries_apply(subqueries *q, const walsift_event *change, walsift_error *error)
{
    const walsift_relation *const *changed;
    for (uint32_t i = 0, count = changed_tables(change, &changed); i < count; i++) {
        inner_table *table = oid_map_get(&q->tables, changed[i]->oid);
        if (table)
            TRY(walsift_subqueries_note_outcome(q, apply_to_table(q, table, change, error)));
    }
    return WALSIFT_OK;
}

void walsift_subqueries_distrust_table(subqueries *q, uint32_t oid)
{
    inner_table *table = oid_map_get(&q->tables, oid);
    if (table)
        table->is_distrusted = table->has_work = q->has_news = true;
}

bool walsift_subqueries_table_is_new(subqueries *q, uint32_t oid)
{
    const inner_table *table = oid_map_get(&q->tables, oid);
    return table && table->is_new;
}

static walsift_status give_number(subqueries *q, subquery *s, uint32_t number, walsift_error *error)
{
    q->last_number = number > q->last_number ? number : q->last_number;
    s->number = number;
    return walsift_oid_map_put(&q->numbered, number, s) ? WALSIFT_OK : FAIL_NOMEM(error);
}

/* Gives it a source for each table that its name means now. */
static walsift_status follow_catalog(subqueries *q, subquery *s, walsift_error *error)
{
    TRY(walsift_subquery_resolve(q, s, error));
    walsift_bytes oids = s->uses ? buffer_bytes(&s->from->oids) : nothing;
    bool is_changed = !s->number, has_lost = false;
    s->knows_outer_oids = false;
    if (!s->number)
        TRY(give_number(q, s, q->last_number + 1, error));
    /* Both are in the catalog's order, which spares a search among many partitions. */
    size_t at = 0;
    LIST_FOREACH(inner_source, source, s->sources, in_subquery) {
        if (at < oids.size && load_u32(oids.data + at) == source->table->oid) {
            at += sizeof(uint32_t);
        } else if (!has_oid(oids, source->table->oid)) {
            walsift_inner_drop_source(source);
            has_lost = true;
        }
    }
    for (; at < oids.size; at += sizeof(uint32_t)) {
        if (walsift_inner_find_source(s, load_u32(oids.data + at)))
            continue;
        TRY(walsift_inner_add_source(q, s, load_u32(oids.data + at), true, error));
        is_changed = true;
    }
    /* The stream may be behind the catalog, so it must not go by the smaller result until it has caught up.
     */
    if (has_lost && s->sources)
        TRY(walsift_inner_reload(q, OWNER_OF(s->sources, inner_source, in_subquery), error));
    return is_changed || has_lost ? save_subquery(q, s, error) : WALSIFT_OK;
}

static walsift_status restore_subquery(void *context, walsift_bytes identity, walsift_bytes record,
                                       walsift_error *error)
{
    subqueries *q = context;
    subquery *s = walsift_map_get(&q->all, identity.data, identity.size);
    if (!s || record.size < OIDS_AT || !load_u32(record.data))
        return walsift_memory_put(q->memory, SUBQUERY_SPACE, identity, nothing, error);
    s->was_ready = record.data[WAS_READY_AT];
    buffer_clear(&s->outer_oids);
    buffer_add(&s->outer_oids, record.data + OIDS_AT, record.size - OIDS_AT);
    return s->outer_oids.failed ? FAIL_NOMEM(error) : give_number(q, s, load_u32(record.data), error);
}

/* Its tables of the last run are in `outer_oids`, since the store cannot be read in the middle of a scan. */
static walsift_status restore_sources(subqueries *q, subquery *s, walsift_error *error)
{
    TRY(walsift_subquery_resolve(q, s, error));
    s->is_in_doubt = q->was_damaged;
    for (size_t at = 0; s->number && at + sizeof(uint32_t) <= s->outer_oids.size; at += sizeof(uint32_t)) {
        uint32_t oid = load_u32(s->outer_oids.data + at);
        if (has_oid(buffer_bytes(&s->from->oids), oid))
            TRY(walsift_inner_add_source(q, s, oid, false, error));
        else
            s->is_in_doubt = true;
    }
    if (s->is_in_doubt && s->sources)
        TRY(walsift_inner_reload(q, OWNER_OF(s->sources, inner_source, in_subquery), error));
    return s->is_in_doubt && s->number ? save_subquery(q, s, error) : WALSIFT_OK;
}

/* A route that has had its copy, and whose subquery the store does not know, has lost its state. */
static walsift_status want_lost_rows(subqueries *q, const subquery *s, walsift_error *error)
{
    LIST_FOREACH(const subquery_use, use, s->uses, link) {
        const route_specs *route = use->user->route;
        if (!route || !(COPIED_COHORTS >> route->cohort & 1))
            continue;
        buffer_clear(&q->values);
        add_outer_oids(q, use->user, &q->values);
        TRY(q->values.failed ? FAIL_NOMEM(error) : WALSIFT_OK);
        for (size_t at = 0; at < q->values.size; at += sizeof(uint32_t))
            TRY(walsift_want_all_rows(q, route, load_u32(q->values.data + at), error));
    }
    return WALSIFT_OK;
}

static void forget_all(subqueries *q)
{
    inner_table *table;
    MAP_FOREACH(table, &q->tables.entries)
        walsift_inner_free(q, table);
    walsift_results_clear(&q->results);
    walsift_wanted_free(q);
    walsift_oid_map_clear(&q->numbered);
    subquery *s;
    MAP_FOREACH(s, &q->all) {
        s->number = 0;
        s->is_ready = s->was_ready = s->knows_outer_oids = false;
        s->due_in = NULL;
    }
    q->unready = q->count;
}

static walsift_status restore(subqueries *q, walsift_error *error)
{
    forget_all(q);
    q->is_restoring = true;
    TRY(walsift_wanted_restore(q, error));
    TRY(walsift_memory_scan(q->memory, SUBQUERY_SPACE, restore_subquery, q, error));
    subquery *s;
    MAP_FOREACH(s, &q->all) {
        TRY(restore_sources(q, s, error));
        if (!s->number)
            TRY(want_lost_rows(q, s, error));
    }
    TRY(walsift_inner_sweep(q, error));
    TRY(pass_changes_on(q, error));
    q->is_restoring = false;
    /* Where rows are missing, the results may be others than those that the routes went by. */
    MAP_FOREACH(s, &q->all) {
        LIST_FOREACH(const inner_source, source, s->sources, in_subquery)
            s->is_in_doubt |= source->is_loading;
        if (s->is_in_doubt)
            TRY(want_everything(q, s, error));
    }
    q->is_restored = true;
    q->was_damaged = false;
    return WALSIFT_OK;
}

static walsift_status follow_routes_and_catalog(subqueries *q, walsift_error *error)
{
    TRY(walsift_subqueries_begin_writing(q, error));
    if (!q->is_restored || q->undos != q->memory->undos)
        TRY(restore(q, error));
    uint32_t generation = walsift_catalog_generation(matcher_of(q)->options.catalog);
    inner_table *table;
    MAP_FOREACH(table, &q->tables.entries)
        table->has_work |= table->bound_at != generation;
    /* One that goes can leave those that are nested in it without a user. */
    for (bool has_freed = true; has_freed;) {
        subquery *s;
        MAP_FOREACH(s, &q->all)
            TRY(follow_catalog(q, s, error));
        TRY(pass_changes_on(q, error));
        has_freed = false;
        MAP_FOREACH(s, &q->all) {
            if (s->uses || s->sources)
                continue;
            TRY(walsift_memory_put(q->memory, SUBQUERY_SPACE,
                                   (walsift_bytes){ s->identity, s->identity_size }, nothing, error));
            has_freed |= s->select->scope.count > 0;
            walsift_subquery_free(q, s);
        }
    }
    return review_readiness(q, error);
}

/* A new route may know a table that the catalog does not have yet, so its first binding judges that. */
static walsift_status fail_users(subqueries *q, const subquery *s, walsift_error *error)
{
    bool is_refused = !s->from->relation && (s->checked_at || s->was_ready);
    LIST_FOREACH(const subquery_use, use, s->failure || is_refused ? s->uses : NULL, link) {
        route_specs *route = use->user->route;
        if (!route || !route->running || (WAITING_COHORTS >> route->cohort & 1))
            continue;
        walsift_error cause = s->failure ? *s->failure : s->from->refusal;
        if (s->spec != use->user->spec || cause.offset == WALSIFT_NO_OFFSET)
            cause.offset = use->user->scope.sets[use - use->user->uses].start;
        matcher_of(q)->failed_spec = use->user->spec;
        TRY(walsift_matcher_fail_route(matcher_of(q), route, &cause, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_subqueries_keep_up(subqueries *q, walsift_error *error)
{
    const walsift_catalog *catalog = matcher_of(q)->options.catalog;
    TRY(walsift_subqueries_note_outcome(q, follow_routes_and_catalog(q, error)));
    q->undos = q->memory->undos;
    q->catalog_version = catalog ? catalog->version : 0;
    q->has_news = true;
    const subquery *s;
    MAP_FOREACH(s, &q->all)
        TRY(fail_users(q, s, error));
    q->has_news = false;
    return WALSIFT_OK;
}
