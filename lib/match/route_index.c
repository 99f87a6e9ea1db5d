#include "match/route_index.h"

#include "match/range_tree.h"
#include "match/row_filter.h"
#include "pgoutput/event.h"

enum {
    FIRST_BUCKETS = 4,
    HINTED_BYTES = 120, /* As far as a match reads of a route binding, or of a simple program. */
    HINTED_ROUTE_BYTES = 64,
    HINTED_OPERAND_BYTES = 48,
    FEW_POSTINGS = 256, /* So few stay in the cache. */
    LONGEST_PROBE = 10,
    /* What a kind of key is expected to cost, counted in routes that share it. */
    POINT_COST = 1,
    RANGE_COST = 4,
    OPEN_RANGE_COST = 16,
    /* Counting the routes that share a key stops here. */
    MOST_COUNTED = 256
};

/* Postings share a column index if a row is looked up for them in the same way. */
typedef struct {
    const sql_type *stored; /* NULL for postings without a key, which every row finds. */
    const sql_type *type;
    const subquery_site *site; /* For postings that the members of a subquery find; else NULL. */
    key_path path;
    uint32_t column;
    uint32_t actions;
    bool drops_unknown;
    bool remembers;
} lookup;

typedef struct {
    list_link link;
    lookup how;
    bool stable; /* As walsift_column_is_stable(). */
    size_t count;
    size_t hashed;
    size_t bucket_count; /* 0, or a power of two. */
    list_link **buckets; /* Points, if their type has a hash. Equal ones may be many, hence the lists. */
    range_tree ranges;   /* All other keys. */
    list_link *keyless;  /* With a site, all postings. A copy of the site or the field follows the struct. */
} column_index;

/*
 * One key of one item. What the bounds of a range point to follows it; of a hashed point only the hash stays.
 */
typedef struct posting {
    list_link link;
    uint64_t hash;
    index_item *item;
    index_hints hints;
    range_place leaf;
    column_index *index;
    struct posting *next; /* Of the item. */
} posting;

/* It is in its subquery's list too, so that a change of the result changes no index. */
typedef struct {
    posting posting;
    list_link in_set;
    subquery_set *set;
} set_posting;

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

static list_link **bucket_of(const column_index *c, uint64_t hash)
{
    return &c->buckets[hash & (c->bucket_count - 1)];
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

static inline ALWAYS_INLINE void load_hinted(const posting *p)
{
    prefetch_bytes(p->item, HINTED_BYTES);
    prefetch_bytes(p->hints.route, HINTED_ROUTE_BYTES);
    PREFETCH(p->hints.conditions);
    prefetch_bytes(p->hints.program, HINTED_BYTES);
    if (p->hints.operands)
        prefetch_bytes(p->hints.operands, HINTED_OPERAND_BYTES);
}

static inline void note(index_search *search, const posting *p)
{
    index_search_add(search, p->item);
}

static inline void note_hit(index_search *search, const posting *p)
{
    load_hinted(p);
    note(search, p);
}

static bool note_range(void *context, range_place *item)
{
    const posting *p = OWNER_OF(item, posting, leaf);
    note_hit(context, p);
    return true;
}

static void note_list(index_search *search, list_link *link)
{
    for (; link; link = link->next)
        note(search, OWNER_OF(link, posting, link));
}

static void note_everything(const column_index *c, index_search *search)
{
    for (size_t i = 0; i < c->bucket_count; i++)
        note_list(search, c->buckets[i]);
    walsift_ranges_search(&c->ranges, NULL, note_range, search);
}

static inline ALWAYS_INLINE void look_up_point(const column_index *c, const key_bound *point,
                                               index_search *search)
{
    if (c->hashed > 0) {
        uint64_t hash = c->how.type->hash(&point->value);
        for (list_link *link = *bucket_of(c, hash); link; link = link->next) {
            const posting *p = OWNER_OF(link, posting, link);
            if (p->hash == hash)
                note_hit(search, p);
        }
    }
    walsift_ranges_search(&c->ranges, point, note_range, search);
}

static NOINLINE void look_up_by_path(const column_index *c, datum value, index_search *search)
{
    for (uint32_t i = 0; c->how.path.in_array && i < value.array->count; i++) {
        if (!value.array->nulls[i])
            look_up_point(c, &(key_bound){ value.array->items[i], AT_VALUE }, search);
    }
    walsift_status status = c->how.path.getter
                                ? walsift_key_get_field(&c->how.path, c->how.stored, &value,
                                                        &(type_context){ .arena = &search->memory })
                                : WALSIFT_END;
    if (status == WALSIFT_OK)
        look_up_point(c, &(key_bound){ value, AT_VALUE }, search);
    else if (status != WALSIFT_END)
        note_everything(c, search);
}

static void look_up(const column_index *c, const walsift_value *value, index_search *search)
{
    if (!value_is_present(value)) {
        if (value->kind != WALSIFT_VALUE_NULL && !c->how.drops_unknown)
            note_everything(c, search);
        return;
    }
    key_bound point = { .edge = AT_VALUE };
    if (UNLIKELY(type_read_value(c->how.stored, value, &point.value,
                                 &(type_context){ .arena = &search->memory }) != WALSIFT_OK)) {
        /* Evaluation then fails in the same way, for the routes that come to the value. */
        note_everything(c, search);
        return;
    }
    if (UNLIKELY(c->how.path.in_array || c->how.path.getter))
        look_up_by_path(c, point.value, search);
    else
        look_up_point(c, &point, search);
}

static NOINLINE void look_up_in_sets(const column_index *c, const walsift_value *values, index_search *search)
{
    const subquery_site *site = c->how.site;
    subquery_results *results = OWNER_OF(c->keyless, set_posting, posting.link)->set->results;
    type_context context = { .arena = &search->memory };
    buffer *key = &results->sought;
    buffer_clear(key);
    for (const site_operand *operand = site->operands; operand < site->operands + site->width; operand++) {
        const walsift_value *value = &values[operand->column];
        datum read;
        if (value->kind == WALSIFT_VALUE_NULL)
            return;
        if (value_is_present(value) && type_read_value(operand->stored, value, &read, &context) == WALSIFT_OK)
            walsift_key_add(key, operand->type, &read, &context);
        else
            key->failed = true;
    }
    if (UNLIKELY(key->failed)) {
        note_list(search, c->keyless);
        return;
    }
    const shared_key *shared = walsift_map_get(&results->keys, key->data, key->size);
    LIST_FOREACH(const set_member, member, shared ? shared->members : NULL, in_key) {
        results->recent = member;
        LIST_FOREACH(const set_posting, found, member->is_visible ? member->set->postings : NULL, in_set) {
            if (found->posting.index == c)
                note_hit(search, &found->posting);
        }
    }
}

static void look_up_update(const column_index *c, const walsift_event *row, index_search *search)
{
    static const walsift_value unknown = { .kind = WALSIFT_VALUE_NOT_SENT };
    const walsift_value *new = &row->new_values[c->how.column];
    const walsift_value *old = row->old_values ? &row->old_values[c->how.column] : c->stable ? new : &unknown;
    look_up(c, old, search);
    bool kept = new->kind == WALSIFT_VALUE_UNCHANGED ? value_is_present(old) : same_value(old, new);
    if (!kept)
        look_up(c, new, search);
}

void walsift_index_search(const route_index *index, const walsift_event *row, index_search *search)
{
    search->serial++;
    search->count = 0;
    walsift_arena_reset(&search->memory);
    const walsift_value *values = row->kind == WALSIFT_EVENT_DELETE ? row->old_values : row->new_values;
    for (list_link *link = index->columns; link; link = link->next) {
        const column_index *c = OWNER_OF(link, column_index, link);
        if (!(c->how.actions & action_of(row)))
            continue;
        if (!c->how.stored)
            note_list(search, c->keyless);
        else if (UNLIKELY(c->how.site))
            look_up_in_sets(c, values, search);
        else if (row->kind == WALSIFT_EVENT_UPDATE && !c->how.remembers)
            look_up_update(c, row, search);
        else
            look_up(c, &values[c->how.column], search);
    }
}

static void add_probes(const column_index *c, const walsift_value *value, index_search *search,
                       index_probes *f)
{
    key_bound point = { .edge = AT_VALUE };
    if (f->count + 2 > MOST_PROBES || !value_is_present(value) ||
        type_read_value(c->how.stored, value, &point.value, &(type_context){ .arena = &search->memory }) !=
            WALSIFT_OK)
        return;
    if (c->hashed > 0) {
        uint64_t hash = c->how.type->hash(&point.value);
        f->probes[f->count++] = (index_probe){ .bucket = bucket_of(c, hash), .hash = hash };
        PREFETCH(bucket_of(c, hash));
    }
    if (c->ranges.root)
        f->probes[f->count++] =
            (index_probe){ .node = c->ranges.root, .rank = walsift_bound_rank(c->how.type, &point) };
}

void walsift_index_add_probes(const route_index *index, const walsift_event *row, index_search *search,
                              index_probes *f)
{
    for (list_link *link = index->columns; link; link = link->next) {
        const column_index *c = OWNER_OF(link, column_index, link);
        if (c->count < FEW_POSTINGS || !c->how.stored || c->how.site || c->how.path.in_array ||
            c->how.path.getter)
            continue;
        const walsift_value *old = row->old_values ? &row->old_values[c->how.column] : NULL;
        const walsift_value *new = row->new_values ? &row->new_values[c->how.column] : NULL;
        if (old)
            add_probes(c, old, search, f);
        if (new && !(old && same_value(old, new)))
            add_probes(c, new, search, f);
    }
}

/* Reads what the last step loaded, and starts loading the next. False once the probe is over. */
static bool advance_probe(index_probe *probe)
{
    const posting *p = probe->posting;
    list_link *link = NULL;
    range_place *item = NULL;
    if (probe->bucket)
        link = *probe->bucket;
    else if (probe->node)
        item = walsift_ranges_approach(&probe->node, probe->rank);
    else if (p->leaf || p->hash == probe->hash)
        load_hinted(p);
    /* The rest of the bucket is read too. */
    if (p)
        link = p->link.next;
    probe->bucket = NULL;
    probe->posting = link ? OWNER_OF(link, posting, link) : item ? OWNER_OF(item, posting, leaf) : NULL;
    if (probe->posting)
        prefetch_bytes(probe->posting, offsetof(posting, index));
    return probe->posting || probe->node;
}

void walsift_index_run_probes(index_probes *f)
{
    for (int step = 0; step < LONGEST_PROBE && f->count > 0; step++) {
        size_t left = 0;
        for (size_t i = 0; i < f->count; i++) {
            if (advance_probe(&f->probes[i]))
                f->probes[left++] = f->probes[i];
        }
        f->count = left;
    }
}
