/* The routes that a checkpoint knows, by their ids. stream/checkpoint.c describes the saved form. */
#ifndef WALSIFT_DELIVER_ROUTE_REGISTRY_H
#define WALSIFT_DELIVER_ROUTE_REGISTRY_H

#include "base/buffer.h"
#include "base/map.h"

#include <walsift/spec.h>

typedef struct {
    walsift_lsn position; /* As it was restored. */
    uint32_t fingerprint;
    uint32_t number; /* No other route of the checkpoint's line has had it. */
    uint32_t named_at;
    bool takes_no_copy;
    uint8_t cohort; /* As it was restored, like the next. */
    bool is_lost;
    bool claimed; /* The caller has added its route. */
    char id[];
} registered_route;

/* It starts as zero but for the allocator of `routes`. */
typedef struct {
    map routes;
    size_t unclaimed;
    uint32_t last_number;
    map_entry *searched; /* While some are unclaimed, none before this entry is. */
    uint64_t version;    /* Grows whenever walsift_registry_save() would write something else. */
} route_registry;

void walsift_registry_free(route_registry *r);

/* Finds a restored route, or enters a new one. Without an id, the spec stands for it. */
walsift_status walsift_registry_claim(route_registry *r, const char *id, const walsift_spec *spec,
                                      registered_route **out, bool *known, walsift_error *error);

void walsift_registry_update(route_registry *r, registered_route *route, uint32_t fingerprint,
                             uint32_t named_at, bool takes_no_copy);

/* Takes a claim back. */
void walsift_registry_release(route_registry *r, registered_route *route, bool known);

/* Accepts NULL. */
void walsift_registry_remove(route_registry *r, const registered_route *route);

/* As walsift_router_forget_route() and walsift_router_missing_route(). */
walsift_status walsift_registry_forget(route_registry *r, const char *id, walsift_error *error);
const char *walsift_registry_unclaimed(route_registry *r);

void walsift_registry_save(const route_registry *r, buffer *out);
walsift_status walsift_registry_restore(route_registry *r, cursor *body, walsift_error *error);

/* Writes an entry of the list of routes that are not at the stream's position. NULL ends the list. */
void walsift_registry_save_position(buffer *out, const registered_route *route, walsift_lsn position,
                                    uint8_t cohort, bool is_lost);

/* Reads that list. All other routes are at `position`. Returns the earliest position of all. */
walsift_lsn walsift_registry_restore_positions(route_registry *r, cursor *body, walsift_lsn position);

#endif
