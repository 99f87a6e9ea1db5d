/* Finds the routes that a row may match. */
#include "match/index_postings.h"
#include "match/row_filter.h"
#include "pgoutput/event.h"

enum {
    HINTED_BYTES = 120, /* As far as a match reads of a route binding, or of a simple program. */
    HINTED_ROUTE_BYTES = 64,
    HINTED_OPERAND_BYTES = 48,
    FEW_POSTINGS = 256, /* So few stay in the cache. */
    LONGEST_PROBE = 10
};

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
