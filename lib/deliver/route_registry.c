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
    route->claimed = true;
    r->unclaimed--;
    *out = route;
    return WALSIFT_OK;
}

void walsift_registry_update(route_registry *r, registered_route *route, uint32_t fingerprint,
                             uint8_t audience)
{
    r->version += route->fingerprint != fingerprint;
    route->fingerprint = fingerprint;
    route->audience = audience;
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
    buffer_add_u32(out, (uint32_t)walsift_map_count(&r->routes));
    MAP_FOREACH(route, &r->routes) {
        buffer_add_string(out, route->id);
        buffer_add_u32(out, route->fingerprint);
        buffer_add_u8(out, route->audience);
    }
}

walsift_status walsift_registry_restore(route_registry *r, cursor *body, walsift_error *error)
{
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--) {
        const char *id = cursor_string(body);
        uint32_t fingerprint = cursor_u32(body);
        uint8_t audience = cursor_u8(body);
        body->failed =
            body->failed || (audience != FOR_COPIED_ROUTES && audience != FOR_LATE_ROUTES) || find(r, id);
        if (body->failed)
            break;
        registered_route *route = add(r, id);
        if (!route)
            return FAIL_NOMEM(error);
        walsift_registry_update(r, route, fingerprint, audience);
    }
    r->searched = r->routes.first;
    return WALSIFT_OK;
}

void walsift_registry_save_position(buffer *out, const registered_route *route, walsift_lsn position,
                                    bool needs_copy)
{
    buffer_add_u8(out, route ? 1 + needs_copy : 0);
    if (route) {
        buffer_add_string(out, route->id);
        buffer_add_u64(out, position);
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
        route->needs_copy = tag == 2;
        route->position = cursor_u64(body);
        position = route->position < position ? route->position : position;
    }
    return position;
}
