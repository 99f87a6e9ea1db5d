/* Puts routes into the index, and takes them out. */
#include "match/index_postings.h"
#include "match/row_filter.h"
#include "pgoutput/event.h"

enum {
    FIRST_BUCKETS = 4,
    /* What a kind of key is expected to cost, counted in routes that share it. */
    POINT_COST = 1,
    RANGE_COST = 4,
    OPEN_RANGE_COST = 16,
    /* Counting the routes that share a key stops here. */
    MOST_COUNTED = 256
};

typedef struct {
    route_index *index;
    index_item *item;
    const index_request *request;
} addition;

static lookup lookup_for(const addition *a, const row_key *key)
{
    const index_request *request = a->request;
    uint32_t actions =
        request->remembers ? WALSIFT_ACTION_INSERT | WALSIFT_ACTION_UPDATE : request->entry->actions;
    if (request->remembers && !request->where)
        actions |= request->entry->actions;
    if (key && key->site)
        return (lookup){ key->site->operands->stored, .site = key->site, .actions = actions,
                         .remembers = true };
    return key ? (lookup){ key->stored,
                           key->type,
                           NULL,
                           key->path,
                           key->column,
                           actions,
                           request->drops_unknown,
                           request->remembers }
               : (lookup){ .actions = actions };
}

static bool same_path(const key_path *a, const key_path *b)
{
    return a->in_array == b->in_array && a->getter == b->getter && a->field.size == b->field.size &&
           (!a->getter || memcmp(a->field.data, b->field.data, a->field.size) == 0);
}

static column_index *find_column(const route_index *index, lookup how)
{
    for (list_link *link = index->columns; link; link = link->next) {
        column_index *c = OWNER_OF(link, column_index, link);
        if (c->how.stored == how.stored && c->how.type == how.type && c->how.column == how.column &&
            c->how.actions == how.actions && c->how.drops_unknown == how.drops_unknown &&
            c->how.remembers == how.remembers && same_path(&c->how.path, &how.path) &&
            (!how.site || sites_read_alike(c->how.site, how.site)))
            return c;
    }
    return NULL;
}

static bool resize_buckets(column_index *c, size_t count)
{
    list_link **buckets = walsift_alloc_zeroed(c->ranges.allocator, count, sizeof(list_link *));
    if (!buckets)
        return false;
    list_link **old = c->buckets;
    size_t old_count = c->bucket_count;
    c->buckets = buckets;
    c->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (list_link *link = old[i], *next; link; link = next) {
            next = link->next;
            walsift_list_prepend(bucket_of(c, OWNER_OF(link, posting, link)->hash), link);
        }
    }
    walsift_dealloc(c->ranges.allocator, old);
    return true;
}

static bool is_hashed(const row_key *key)
{
    return key->kind == KEY_POINT && key->type->hash;
}

static bool place(column_index *c, posting *p, const row_key *key)
{
    if (key && key->site) {
        set_posting *whole = OWNER_OF(p, set_posting, posting);
        *whole = (set_posting){ *p, .set = key->site->set };
        walsift_list_prepend(&whole->set->postings, &whole->in_set);
    }
    if (!key || key->site) {
        walsift_list_prepend(&c->keyless, &p->link);
        return true;
    }
    if (!is_hashed(key))
        return walsift_ranges_add(&c->ranges, &p->leaf, &key->low, &key->high);
    /* Half empty, because each posting that a lookup passes is a cache miss. */
    if (2 * c->hashed >= c->bucket_count &&
        !resize_buckets(c, c->bucket_count ? 2 * c->bucket_count : FIRST_BUCKETS))
        return false;
    p->hash = key->type->hash(&key->low.value);
    walsift_list_prepend(bucket_of(c, p->hash), &p->link);
    c->hashed++;
    return true;
}

/* Fills `kept` with the key as the pack holds it. */
static posting *pack_posting(pack *p, const row_key *key, row_key *kept)
{
    posting *made = pack_add(p, NULL, key && key->site ? sizeof(set_posting) : sizeof *made);
    if (key)
        *kept = *key;
    if (key && !key->site && !is_hashed(key)) {
        kept->low = walsift_bound_pack(p, key->type, key->low);
        kept->high = key->kind == KEY_POINT ? kept->low : walsift_bound_pack(p, key->type, key->high);
    }
    return made;
}

static column_index *new_column(const addition *a, lookup how)
{
    column_index *c = walsift_alloc(a->index->allocator,
                                    sizeof *c + (how.site ? site_size(how.site) : how.path.field.size));
    if (!c)
        return NULL;
    how.path.field.data = how.path.getter ? memcpy(c + 1, how.path.field.data, how.path.field.size) : NULL;
    how.site = how.site ? memcpy(c + 1, how.site, site_size(how.site)) : NULL;
    *c = (column_index){ .how = how,
                         .stable = how.stored && walsift_column_is_stable(a->request->relation, how.column),
                         .ranges = { NULL, how.type, a->index->allocator } };
    walsift_list_prepend(&a->index->columns, &c->link);
    return c;
}

/* `key` is a point, a range, a set, or NULL for every row. */
static bool post(const addition *a, const row_key *key)
{
    row_key kept;
    pack p = { 0 };
    pack_posting(&p, key, &kept);
    if (!pack_allocate(&p, a->index->allocator))
        return false;
    posting *made = pack_posting(&p, key, &kept);
    column_index *c = find_column(a->index, lookup_for(a, key));
    if (!c && (c = new_column(a, lookup_for(a, key))) == NULL) {
        walsift_dealloc(a->index->allocator, made);
        return false;
    }
    *made = (posting){ .item = a->item, .hints = a->request->hints, .index = c, .next = a->item->postings };
    a->item->postings = made;
    c->count++;
    return place(c, made, key ? &kept : NULL);
}

static bool count_range(void *context, range_place *item)
{
    (void)item;
    return ++*(size_t *)context < MOST_COUNTED;
}

/* How many routes a row with this key finds already. A value that many routes share is seldom selective. */
static size_t routes_at(const addition *a, const row_key *key)
{
    const column_index *c = find_column(a->index, lookup_for(a, key));
    size_t count = 0;
    if (c && !is_hashed(key)) {
        walsift_ranges_search(&c->ranges, bound_is_infinite(&key->low) ? &key->high : &key->low, count_range,
                              &count);
    } else if (c && c->hashed > 0) {
        uint64_t hash = key->type->hash(&key->low.value);
        for (list_link *link = *bucket_of(c, hash); link && count < MOST_COUNTED; link = link->next)
            count += OWNER_OF(link, posting, link)->hash == hash;
    }
    return count;
}

// NOLINTBEGIN(misc-no-recursion): keys are no deeper than their expression.

/*
 * Leaves each KEY_ALL_OF with its most selective part alone, and returns what the rest is expected to cost.
 */
static size_t choose(const addition *a, row_key *key)
{
    if (key->kind == KEY_IN_SET) {
        size_t count = 0;
        for (const list_link *link = key->site->set->postings; link && count < MOST_COUNTED;
             link = link->next)
            count++;
        return count + POINT_COST;
    }
    if (key->kind == KEY_POINT)
        return routes_at(a, key) + (key->type->oid == OID_BOOL ? OPEN_RANGE_COST : POINT_COST);
    if (key->kind == KEY_RANGE)
        return routes_at(a, key) +
               (bound_is_infinite(&key->low) || bound_is_infinite(&key->high) ? OPEN_RANGE_COST : RANGE_COST);
    size_t sum = 0;
    size_t least = SIZE_MAX;
    row_key *best = NULL;
    for (row_key *part = key->parts; part; part = part->next) {
        size_t cost = choose(a, part);
        sum += cost;
        best = cost < least ? part : best;
        least = cost < least ? cost : least;
    }
    if (key->kind == KEY_ANY_OF || !best)
        return sum;
    key->parts = best;
    best->next = NULL;
    return least;
}

static bool post_all(const addition *a, row_key *key, bool chosen)
{
    if (key->kind != KEY_ALL_OF && key->kind != KEY_ANY_OF)
        return post(a, key);
    if (key->kind == KEY_ALL_OF && !chosen)
        choose(a, key);
    for (row_key *part = key->parts; part; part = part->next) {
        if (!post_all(a, part, chosen || key->kind == KEY_ALL_OF))
            return false;
    }
    return true;
}

// NOLINTEND(misc-no-recursion)

walsift_status walsift_index_add(route_index *index, index_item *item, const index_request *request,
                                 index_search *search, bool *scanned, walsift_error *error)
{
    addition a = { index, item, request };
    row_key *key = NULL;
    if (request->where) {
        walsift_arena_reset(&search->memory);
        TRY(walsift_keys_extract(request->where, request->relation, request->options, &search->memory, &key,
                                 error));
        *scanned |= !key;
    }
    return (key ? post_all(&a, key, false) : post(&a, NULL)) ? WALSIFT_OK : FAIL_NOMEM(error);
}

void walsift_index_remove(route_index *index, index_item *item)
{
    for (posting *p; (p = item->postings) != NULL;) {
        item->postings = p->next;
        column_index *c = p->index;
        if (p->leaf)
            walsift_ranges_remove(&c->ranges, &p->leaf);
        if (c->how.site) {
            set_posting *whole = OWNER_OF(p, set_posting, posting);
            walsift_list_remove(&whole->set->postings, &whole->in_set);
        }
        if (p->link.prev) {
            bool is_in_bucket = c->how.stored && !c->how.site;
            c->hashed -= is_in_bucket;
            walsift_list_remove(is_in_bucket ? bucket_of(c, p->hash) : &c->keyless, &p->link);
        }
        walsift_dealloc(index->allocator, p);
        if (--c->count == 0) {
            walsift_list_remove(&index->columns, &c->link);
            walsift_dealloc(index->allocator, c->buckets);
            walsift_dealloc(index->allocator, c);
        }
    }
}
