/* Finds by a table's names which entries of a route to ask, so that many of both stay linear. */
#include "match/matcher.h"

#include <stdlib.h>

/* Schemas and patterns come first, and are asked about every table. */
static uintptr_t sort_key(const table_matcher *t)
{
    return t->entry->name ? (uintptr_t)t->name : 0;
}

static int compare_names(const void *a, const void *b)
{
    return THREE_WAY(sort_key(*(table_matcher *const *)a), sort_key(*(table_matcher *const *)b));
}

static int compare_places(const void *a, const void *b)
{
    return THREE_WAY(*(table_matcher *const *)a, *(table_matcher *const *)b);
}

static size_t list_all(const route_specs *route, table_matcher **out)
{
    for (size_t i = 0; i < route->count; i++)
        out[i] = &route->matchers[i];
    return route->count;
}

static size_t list_with_key(const route_specs *route, uintptr_t key, table_matcher **out)
{
    size_t low = 0, count = 0;
    for (size_t high = route->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sort_key(route->by_name[middle]) < key)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < route->count && sort_key(route->by_name[low]) == key)
        out[count++] = route->by_name[low++];
    return count;
}

bool walsift_route_list_candidates(route_matcher *m, route_specs *route, const walsift_relation *relation,
                                   table_matcher **out, size_t *count)
{
    if (route->count <= 1) {
        *count = list_all(route, out);
        return true;
    }
    if (!route->by_name) {
        if (!(route->by_name = walsift_alloc(m->options.allocator, route->count * sizeof(table_matcher *))))
            return false;
        qsort((void *)route->by_name, list_all(route, route->by_name), sizeof(table_matcher *),
              compare_names);
    }
    /* A table that is only asked about may be dropped already, and then nothing would forget it again. */
    matched_table unknown = { .oid = relation->oid }, *table = oid_map_get(&m->tables, relation->oid);
    table = table ? table : &unknown;
    bool has_names = walsift_table_learn_names(m, table, relation);
    *count = list_with_key(route, 0, out);
    for (size_t i = 0; i < table->name_count; i++)
        *count += list_with_key(route, (uintptr_t)table->names[i], out + *count);
    qsort((void *)out, *count, sizeof(table_matcher *), compare_places);
    walsift_table_release_names(m, &unknown);
    return has_names;
}
