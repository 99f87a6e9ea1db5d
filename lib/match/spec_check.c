/* Tries a route's specs on the tables as the catalog has them, before any change comes. */
#include "base/catalog.h"
#include "match/identity_advice.h"
#include "match/matcher.h"

walsift_status walsift_matcher_tie(route_matcher *m, const route_specs *route, table_matcher *t,
                                   walsift_error *error)
{
    const walsift_table_facts *named = walsift_table_matcher_named_table(t, m->options.catalog);
    matched_table *table = named ? walsift_matcher_table(m, named->oid) : NULL;
    if (named && (!table || !walsift_table_add_name(m, table, named->schema, named->name)))
        return FAIL_NOMEM(error);
    m->options.named_at = route->named_at;
    return walsift_table_matcher_resolve(t, route->matchers, route->count, &m->options, error);
}

walsift_status walsift_relation_of_facts(const walsift_table_facts *table,
                                         const walsift_program_options *options, const walsift_relation **out,
                                         walsift_error *error)
{
    size_t most = walsift_map_count(&catalog_entry(options->catalog, table->oid)->columns);
    walsift_column *columns =
        walsift_alloc_zeroed(options->allocator, most, sizeof *columns + sizeof(void *));
    if (!columns)
        return FAIL_NOMEM(error);
    const walsift_column **list = (const walsift_column **)(void *)(columns + most);
    uint32_t count = 0;
    for (const walsift_column_facts *facts = NULL;
         (facts = walsift_catalog_next_column(options->catalog, table->oid, facts)) != NULL;) {
        columns[count] = walsift_catalog_stream_column(options->catalog, facts);
        list[count] = &columns[count];
        count += !(facts->flags & WALSIFT_COLUMN_UNPUBLISHED);
    }
    walsift_relation_options relation = { sizeof relation, table->oid,  options->allocator,
                                          table->schema,   table->name, table->identity,
                                          count,           list,        options->catalog };
    walsift_status status = walsift_relation_new(&relation, out, error);
    walsift_dealloc(options->allocator, columns);
    return status;
}

/* `*is_done` says that the entry's other tables would tell nothing new. */
static walsift_status try_on_table(route_matcher *m, const route_specs *route, table_matcher *t,
                                   const walsift_table_facts *table, bool *is_done, walsift_error *error)
{
    const walsift_relation *relation;
    binding b;
    size_t waiting = notices_waiting(&m->notices);
    TRY(walsift_relation_of_facts(table, &m->options, &relation, error));
    walsift_status status = walsift_binding_init(&b, relation, &t, 1, &m->options, &m->failed_spec, error);
    bool is_exact = status == WALSIFT_OK &&
                    (policy_of(route) != WALSIFT_POLICY_FAIL || walsift_matcher_would_remember(m, route, &b));
    if (status == WALSIFT_OK && !is_exact && !t->checked)
        status = walsift_report_identity(&b, &m->notices, error);
    if (status == WALSIFT_OK && !t->checked)
        status = walsift_report_omitted_key(&b, &m->notices, error);
    *is_done =
        t->checked || notices_waiting(&m->notices) != waiting || (is_exact && table->ancestor_count > 0);
    walsift_binding_free(&b, m->options.allocator);
    walsift_relation_release(relation);
    return status;
}

static walsift_status try_entry(route_matcher *m, const route_specs *route, table_matcher *t,
                                walsift_error *error)
{
    bool is_done =
        !t->entry->where &&
        t->entry->column_count + t->entry->except_column_count + t->entry->update_column_count == 0;
    m->notices.route = route->owner;
    m->options.named_at = route->named_at;
    for (const walsift_table_facts *table = NULL;
         !is_done && (table = walsift_table_matcher_next_published(t, &m->options, table)) != NULL;)
        TRY(try_on_table(m, route, t, table, &is_done, error));
    t->checked = true;
    return WALSIFT_OK;
}

static walsift_status report_doubt(route_matcher *m, const route_specs *route, table_matcher *t,
                                   const walsift_error *cause, walsift_error *error)
{
    m->notices.route = route->owner;
    if (!t->doubt_reported)
        TRY(walsift_notices_add(&m->notices, error, "for now, %s", cause->message));
    t->doubt_reported = true;
    m->failed_spec = NULL;
    return WALSIFT_OK;
}

static walsift_status check_entry(route_matcher *m, route_specs *route, table_matcher *t, check_mode mode,
                                  unsigned *doubts, walsift_error *error)
{
    walsift_error cause;
    walsift_status status = walsift_matcher_tie(m, route, t, &cause);
    bool lacks_table = status != WALSIFT_OK;
    if (!lacks_table && (mode != CHECK_QUIETLY || !t->checked))
        status = try_entry(m, route, t, &cause);
    if (status == WALSIFT_OK || status == WALSIFT_ERR_NOMEM)
        return status == WALSIFT_OK ? status : FAIL_NOMEM(error);
    /* The spec may be right for the changes that wait, which can have older definitions. */
    if (mode == CHECK_QUIETLY || (mode == CHECK_NAMES && !lacks_table)) {
        m->failed_spec = NULL;
        return WALSIFT_OK;
    }
    bool may_wait = mode == CHECK_BEFORE_BACKLOG && status == WALSIFT_ERR_BIND && !t->cannot_match &&
                    (route->is_known || (m->only && !m->has_checkpoints));
    if (!may_wait && !(lacks_table && route->is_known))
        return walsift_matcher_fail_route(m, route, &cause, error);
    if (m->only && !(lacks_table && route->is_known))
        *doubts |= lacks_table ? DOUBTS_TABLE : DOUBTS_COLUMNS;
    return report_doubt(m, route, t, &cause, error);
}

/* No backlog can bear out an exception, and to go on with a wrong one would deliver what it was to keep out.
 */
walsift_status walsift_matcher_check_exceptions(route_matcher *m, route_specs *route, bool judges_names,
                                                walsift_error *error)
{
    m->options.named_at = route->named_at;
    for (size_t i = 0; i < route->count && !route->failure; i++) {
        walsift_error cause;
        if (walsift_table_matcher_check_exceptions(&route->matchers[i], &m->options, judges_names, &cause) !=
            WALSIFT_OK)
            TRY(walsift_matcher_fail_route(m, route, &cause, error));
    }
    return WALSIFT_OK;
}

uint32_t walsift_route_settled_names(const route_specs *route)
{
    for (size_t i = 0; i < route->count; i++) {
        if (route->matchers[i].entry->except_table_count && !route->matchers[i].exceptions_exist)
            return 0;
    }
    return route->named_at;
}

static void name_now(route_matcher *m, route_specs *route)
{
    if (!route->named_at)
        route->named_at = walsift_catalog_generation(m->options.catalog);
}

walsift_status walsift_matcher_check_route(route_matcher *m, route_specs *route, check_mode mode,
                                           unsigned *doubts, walsift_error *error)
{
    name_now(m, route);
    unsigned own = 0;
    if (mode != CHECK_QUIETLY)
        TRY(walsift_matcher_check_exceptions(m, route, true, error));
    for (size_t i = 0; i < route->count && !route->failure; i++)
        TRY(check_entry(m, route, &route->matchers[i], mode, &own, error));
    route->is_known |= !own && mode >= CHECK_BEFORE_BACKLOG;
    *doubts |= own;
    return WALSIFT_OK;
}

walsift_status walsift_matcher_find_problem(route_matcher *m, route_specs *route, size_t entry,
                                            walsift_error *problem)
{
    table_matcher *t = &route->matchers[entry];
    size_t waiting = notices_waiting(&m->notices);
    name_now(m, route);
    t->checked = false;
    m->options.named_at = route->named_at;
    walsift_status status = walsift_table_matcher_check_exceptions(t, &m->options, true, problem);
    if (status == WALSIFT_OK)
        status = walsift_matcher_tie(m, route, t, problem);
    if (status == WALSIFT_OK)
        status = try_entry(m, route, t, problem);
    if (status == WALSIFT_OK && notices_waiting(&m->notices) != waiting)
        status =
            FAIL_SQL(problem, WALSIFT_ERR_NOT_SENT, "42P10", "%s", notices_text_after(&m->notices, waiting));
    notices_withdraw(&m->notices, waiting);
    t->checked = false;
    m->failed_spec = NULL;
    return status;
}

walsift_status walsift_matcher_check_new_route(route_matcher *m, route_specs *route, walsift_error *error)
{
    name_now(m, route);
    /* One that awaits a copy gets nothing before its round, which reads facts that are newer than the route.
     */
    TRY(walsift_matcher_check_exceptions(
        m, route, route->cohort == MAIN_COHORT || route->cohort == UNCOPIED_COHORT, error));
    for (size_t i = 0; i < route->count && !route->failure; i++) {
        table_matcher *t = &route->matchers[i];
        walsift_error cause;
        walsift_status status = t->matched ? WALSIFT_OK : walsift_matcher_tie(m, route, t, &cause);
        if (status == WALSIFT_ERR_NOMEM || (!t->checked && try_entry(m, route, t, NULL) == WALSIFT_ERR_NOMEM))
            return FAIL_NOMEM(error);
        m->failed_spec = NULL;
        if (status != WALSIFT_OK)
            TRY(report_doubt(m, route, t, &cause, error));
    }
    return WALSIFT_OK;
}
