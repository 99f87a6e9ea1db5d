#include "deliver/route_registry.h"

#include "base/error.h"
#include "expr/checksum.h"
#include "pgoutput/stage.h"

#include <inttypes.h>
#include <stdio.h>

void walsift_registry_free(route_registry *r)
{
    const registered_route *route;
    MAP_FOREACH(route, &r->routes)
        walsift_dealloc(r->routes.allocator, route);
    walsift_map_clear(&r->routes);
}

static registered_route *find(const route_registry *r, const char *id)
{
    return walsift_map_get(&r->routes, id, strlen(id) + 1);
}

static registered_route *add(route_registry *r, const char *id)
{
    size_t size = strlen(id) + 1;
    registered_route *route = walsift_alloc_zeroed(r->routes.allocator, 1, sizeof *route + size);
    if (!route || !walsift_map_put(&r->routes, id, size, route)) {
        walsift_dealloc(r->routes.allocator, route);
        return NULL;
    }
    memcpy(route->id, id, size);
    r->unclaimed++;
    r->version++;
    return route;
}

walsift_status walsift_registry_claim(route_registry *r, const char *id, const walsift_spec *spec,
                                      registered_route **out, bool *known, walsift_error *error)
{
    char derived[96];
    if (!id) {
        (void)snprintf(derived, sizeof derived, "%08" PRIx32 " %s", walsift_spec_checksum(0, spec),
                       walsift_spec_text(spec));
        id = derived;
    }
    registered_route *route = find(r, id);
    *known = route != NULL;
    if (route && route->claimed)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "there is already a route with the id \"%s\"; give each its own", id);
    if (!route && (route = add(r, id)) == NULL)
        return FAIL_NOMEM(error);
    route->number = *known ? route->number : ++r->last_number;
    route->claimed = true;
    r->unclaimed--;
    *out = route;
    return WALSIFT_OK;
}

void walsift_registry_update(route_registry *r, registered_route *route, uint32_t fingerprint,
                             uint32_t named_at, bool takes_no_copy)
{
    r->version += route->fingerprint != fingerprint || route->named_at != named_at;
    route->fingerprint = fingerprint;
    route->named_at = named_at;
    route->takes_no_copy = takes_no_copy;
}

void walsift_registry_release(route_registry *r, registered_route *route, bool known)
{
    route->claimed = false;
    r->unclaimed++;
    r->searched = r->routes.first;
    if (!known)
        walsift_registry_remove(r, route);
}

void walsift_registry_remove(route_registry *r, const registered_route *route)
{
    if (!route)
        return;
    map_entry *next = r->searched;
    if (walsift_map_step(&next) == route)
        r->searched = next;
    r->unclaimed -= !route->claimed;
    r->version++;
    walsift_dealloc(r->routes.allocator, walsift_map_remove(&r->routes, route->id, strlen(route->id) + 1));
}

walsift_status walsift_registry_forget(route_registry *r, const char *id, walsift_error *error)
{
    const registered_route *route = find(r, id);
    if (route && route->claimed)
        return FAIL(error, WALSIFT_ERR_USAGE, "route \"%s\" has been added, so remove it instead", id);
    walsift_registry_remove(r, route);
    return WALSIFT_OK;
}

const char *walsift_registry_unclaimed(route_registry *r)
{
    /* Restored routes come first and never become unclaimed again, so the search goes on where it stopped. */
    while (r->unclaimed > 0) {
        map_entry *at = r->searched;
        const registered_route *route = walsift_map_step(&at);
        if (!route->claimed)
            return route->id;
        r->searched = at;
    }
    return NULL;
}

void walsift_registry_save(const route_registry *r, buffer *out)
{
    const registered_route *route;
    buffer_add_u32(out, r->last_number);
    buffer_add_u32(out, (uint32_t)walsift_map_count(&r->routes));
    MAP_FOREACH(route, &r->routes) {
        buffer_add_string(out, route->id);
        buffer_add_u32(out, route->fingerprint);
        buffer_add_u32(out, route->number);
        buffer_add_u32(out, route->named_at);
        buffer_add_u8(out, route->takes_no_copy);
    }
}

walsift_status walsift_registry_restore(route_registry *r, cursor *body, walsift_error *error)
{
    r->last_number = cursor_u32(body);
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--) {
        const char *id = cursor_string(body);
        uint32_t fingerprint = cursor_u32(body);
        uint32_t number = cursor_u32(body);
        uint32_t named_at = cursor_u32(body);
        uint8_t takes_no_copy = cursor_u8(body);
        body->failed = body->failed || takes_no_copy > 1 || number > r->last_number || find(r, id);
        if (body->failed)
            break;
        registered_route *route = add(r, id);
        if (!route)
            return FAIL_NOMEM(error);
        route->number = number;
        walsift_registry_update(r, route, fingerprint, named_at, takes_no_copy);
    }
    r->searched = r->routes.first;
    return WALSIFT_OK;
}

void walsift_registry_save_position(buffer *out, const registered_route *route, walsift_lsn position,
                                    uint8_t cohort, bool is_lost)
{
    buffer_add_u8(out, route ? 1 + is_lost : 0);
    if (route) {
        buffer_add_string(out, route->id);
        buffer_add_u64(out, position);
        buffer_add_u8(out, cohort);
    }
}

walsift_lsn walsift_registry_restore_positions(route_registry *r, cursor *body, walsift_lsn position)
{
    registered_route *route;
    MAP_FOREACH(route, &r->routes)
        route->position = position;
    for (uint8_t tag; (tag = cursor_u8(body)) != 0 && !body->failed;) {
        const char *id = cursor_string(body);
        route = body->failed ? NULL : find(r, id);
        body->failed = !route || tag > 2;
        if (body->failed)
            break;
        route->is_lost = tag == 2;
        route->position = cursor_u64(body);
        route->cohort = cursor_u8(body);
        body->failed |= route->cohort >= COHORT_COUNT;
        position = route->position < position ? route->position : position;
    }
    return position;
}
