/* Derives a publication from a stream's specs, and refuses later specs that need more than it sends. */
#include "base/catalog.h"
#include "base/crc32c.h"
#include "base/options.h"
#include "match/publication_needs.h"
#include "stream/stream.h"

#include <walsift/publication.h>

enum {
    KNOWN_FLAGS = WALSIFT_PUBLICATION_ALL_TABLES | WALSIFT_PUBLICATION_FRESH_FACTS,
    /* A message has this much room for its statements, unless its names are very long. */
    LONGEST_INLINE_SQL = 330
};

typedef struct {
    walsift_route *route;
    shortfall lacks;
} starved_route;

typedef struct derived_publication {
    publication_needs needs;
    buffer starved; /* Of starved_route. */
    buffer sql;
    bool is_checked; /* There has been a check with fresh facts. */
    uint64_t catalog_version;
    uint32_t checksum; /* Of what that check went by; 0 if no publication is derived. */
} derived_publication;

void walsift_stream_free_publication(walsift_stream *stream)
{
    derived_publication *p = stream->publication;
    if (!p)
        return;
    walsift_needs_free(&p->needs);
    walsift_buffer_free(&p->starved);
    walsift_buffer_free(&p->sql);
    walsift_dealloc(&stream->allocator, p);
}

static walsift_status prepare(walsift_stream *stream, uint32_t flags, walsift_error *error)
{
    TRY(walsift_options_check_flags(flags, KNOWN_FLAGS, error));
    if (!stream->catalog)
        return FAIL(error, WALSIFT_ERR_USAGE, "deriving a publication needs a stream with a catalog");
    if (stream->publication)
        return WALSIFT_OK;
    stream->publication = walsift_alloc_zeroed(&stream->allocator, 1, sizeof *stream->publication);
    if (!stream->publication)
        return FAIL_NOMEM(error);
    stream->publication->starved.allocator = stream->publication->sql.allocator = &stream->allocator;
    return WALSIFT_OK;
}

static walsift_status begin(walsift_stream *stream, bool widens, walsift_error *error)
{
    walsift_program_options options = stream->router->matcher.options;
    options.named_at = 0;
    buffer_clear(&stream->publication->starved);
    return walsift_needs_begin(&stream->publication->needs, &options, widens, error);
}

/* Behind a filter with specs, a route gets no more than that filter needs. */
static walsift_status add_entry(walsift_stream *stream, const walsift_route *route,
                                const walsift_spec_table *entry, shortfall *lacks, walsift_error *error)
{
    publication_needs *needs = &stream->publication->needs;
    if (route->router == stream->filter || !stream_separate_filter(stream))
        TRY(walsift_needs_add(needs, entry, route->specs.named_at, lacks, error));
    return walsift_needs_add_subqueries(needs, entry, lacks, error);
}

static walsift_status add_route(walsift_stream *stream, walsift_route *route, uint32_t flags,
                                walsift_error *error)
{
    derived_publication *p = stream->publication;
    starved_route found = { .route = route };
    if (route->removed)
        return WALSIFT_OK;
    if (route->specs.count == 0 && stream->router == stream->filter &&
        (flags & WALSIFT_PUBLICATION_ALL_TABLES))
        TRY(walsift_needs_add(&p->needs, NULL, 0, &found.lacks, error));
    for (size_t i = 0; i < route->specs.count; i++)
        TRY(add_entry(stream, route, route->specs.matchers[i].entry, &found.lacks, error));
    const walsift_spec_table *entry;
    for (uint32_t i = 0; route->next_spec && (entry = walsift_spec_table_at(route->next_spec, i)) != NULL;
         i++)
        TRY(add_entry(stream, route, entry, &found.lacks, error));
    if (found.lacks.table)
        buffer_add(&p->starved, &found, sizeof found);
    return p->starved.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status add_all_routes(walsift_stream *stream, uint32_t flags, walsift_error *error)
{
    walsift_stream_identify_filter(stream);
    TRY(add_route(stream, stream->filter->only, flags, error));
    LIST_FOREACH(walsift_route, route, stream->router->only ? NULL : stream->router->routes, in_router)
        TRY(add_route(stream, route, flags, error));
    return WALSIFT_OK;
}

walsift_status walsift_stream_publication_sql(walsift_stream *stream, const char *name, uint32_t flags,
                                              const char **sql, walsift_error *error)
{
    *sql = NULL;
    TRY(prepare(stream, flags, error));
    derived_publication *p = stream->publication;
    TRY(begin(stream, !name, error));
    TRY(add_all_routes(stream, flags, error));
    walsift_status status = name ? walsift_needs_write_create(&p->needs, name, &p->sql, error)
                                 : walsift_needs_write_widening(&p->needs, true, &p->sql, error);
    *sql = status == WALSIFT_OK || (status == WALSIFT_ERR_BIND && p->sql.size) ? buffer_text(&p->sql) : NULL;
    return status;
}

static uint32_t add_text(uint32_t checksum, const char *text)
{
    return text ? walsift_crc32c(checksum, text, strlen(text) + 1) : checksum;
}

static uint32_t checksum_of_facts(const walsift_catalog *catalog)
{
    uint32_t checksum = 0;
    bool has_any = false;
    for (const walsift_table_facts *t = NULL; (t = walsift_catalog_next_table(catalog, t)) != NULL;) {
        if (!t->derived_publication || (t->flags & WALSIFT_TABLE_LEFT))
            continue;
        uint32_t numbers[] = { t->oid, t->flags, t->derived_actions, t->ancestor_count };
        checksum = walsift_crc32c(checksum, numbers, sizeof numbers);
        if (t->column_xid_count)
            checksum = walsift_crc32c(checksum, t->column_xids, t->column_xid_count * sizeof *t->column_xids);
        checksum = add_text(add_text(add_text(checksum, t->schema), t->name), t->derived_filter);
        has_any = true;
    }
    return checksum ? checksum : has_any;
}

/* A repaired route cannot fail before its replay has begun. */
static bool can_be_judged(const walsift_route *route)
{
    return route->phase != WALSIFT_ROUTE_REPAIRED;
}

static void settle_unchecked(walsift_router *router, bool only_doubted)
{
    LIST_FOREACH(walsift_route, route, router->unchecked, in_unchecked) {
        if (can_be_judged(route) && (route->is_doubted || !only_doubted))
            walsift_list_remove(&router->unchecked, &route->in_unchecked);
    }
}

static walsift_status try_new_routes(walsift_stream *stream, uint32_t flags, walsift_error *error)
{
    derived_publication *p = stream->publication;
    walsift_router *router = stream->router;
    if (!p->checksum || !router->unchecked)
        return WALSIFT_OK;
    TRY(begin(stream, true, error));
    LIST_FOREACH(walsift_route, route, router->unchecked, in_unchecked) {
        size_t before = p->starved.size;
        if (!can_be_judged(route))
            continue;
        TRY(route->specs.failure ? WALSIFT_OK : add_route(stream, route, flags, error));
        route->is_doubted = p->starved.size > before;
        if (!route->is_doubted)
            walsift_list_remove(&router->unchecked, &route->in_unchecked);
    }
    return p->starved.size ? WALSIFT_NEED_FACTS : WALSIFT_OK;
}

/* The same statements mend all routes, since those for one would undo those for another. */
static walsift_status describe_mend(derived_publication *p, walsift_error *mend)
{
    walsift_status status = walsift_needs_write_widening(&p->needs, true, &p->sql, mend);
    bool is_long = p->sql.size > LONGEST_INLINE_SQL;
    if (is_long && status != WALSIFT_ERR_NOMEM)
        status = walsift_needs_write_widening(&p->needs, false, &p->sql, mend);
    if (status == WALSIFT_ERR_NOMEM || p->sql.size == 0)
        return status;
    if (p->sql.size > LONGEST_INLINE_SQL)
        return FAIL(mend, WALSIFT_ERR_BIND, "--check shows the SQL that has it sent from then on");
    return FAIL(mend, WALSIFT_ERR_BIND, "%s run %s", is_long ? "see --check, or" : "for later changes,",
                buffer_text(&p->sql));
}

static walsift_status refuse_starved(walsift_stream *stream, walsift_error *error)
{
    derived_publication *p = stream->publication;
    walsift_error mend, cause;
    if (p->starved.size && describe_mend(p, &mend) == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    const starved_route *all = (const void *)p->starved.data;
    for (size_t i = 0; i < p->starved.size / sizeof *all; i++) {
        walsift_route *route = all[i].route;
        const walsift_table_facts *table = all[i].lacks.table;
        /* These facts may be older than a route that was not yet tried. */
        bool is_too_new = p->is_checked && route->in_unchecked.prev && !route->is_doubted;
        if (route->specs.failure || !can_be_judged(route) || is_too_new)
            continue;
        (void)FAIL_SQL(&cause, WALSIFT_ERR_BIND, "55000", "publication \"%s\" does not send %s \"%s.%s\"; %s",
                       table->derived_publication, all[i].lacks.what, table->schema, table->name,
                       mend.message);
        if (strlen(cause.message) + strlen("...") >= sizeof cause.message - 1)
            (void)FAIL_SQL(&cause, WALSIFT_ERR_BIND, "55000", "the publication sends too little; %s",
                           mend.message);
        stream->clear = false;
        TRY(walsift_router_after_matcher(
            route->router,
            walsift_matcher_fail_route(&route->router->matcher, &route->specs, &cause, error)));
    }
    return WALSIFT_OK;
}

static bool has_doubted_route(const walsift_router *router)
{
    LIST_FOREACH(const walsift_route, route, router->unchecked, in_unchecked) {
        if (route->is_doubted)
            return true;
    }
    return false;
}

walsift_status walsift_stream_check_publication(walsift_stream *stream, uint32_t flags, walsift_error *error)
{
    TRY(prepare(stream, flags, error));
    derived_publication *p = stream->publication;
    if (!(flags & WALSIFT_PUBLICATION_FRESH_FACTS))
        return try_new_routes(stream, flags, error);
    bool is_same = p->is_checked && p->catalog_version == stream->catalog->version;
    uint32_t checksum = is_same ? p->checksum : checksum_of_facts(stream->catalog);
    if (checksum && (checksum != p->checksum || has_doubted_route(stream->router))) {
        TRY(begin(stream, true, error));
        TRY(add_all_routes(stream, flags, error));
        TRY(refuse_starved(stream, error));
        settle_unchecked(stream->router, p->is_checked);
    }
    p->is_checked = true;
    p->catalog_version = stream->catalog->version;
    p->checksum = checksum;
    return WALSIFT_OK;
}
