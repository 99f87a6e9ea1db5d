#include "assemble/spool.h"

#include "pgoutput/encode.h"
#include "pgoutput/row.h"
#include "pgoutput/stage.h"

/*
 * A record never leaves the process, so it is in the machine's own byte order. After the header a row has its
 * tuples as on the wire. Any other event has its struct, its relations' indexes, its name and its content.
 */
typedef struct {
    uint32_t body_size;
    uint16_t kind;
    uint16_t flags;
    uint32_t relation;
    uint32_t sequence;
    uint32_t subxid;
    uint32_t padding;
    walsift_lsn lsn;
    walsift_time send_time;
} record_header;

enum {
    KEPT_SCRATCH_BYTES = 1 << 20
};

void walsift_spool_init(spool *s, pager *pages)
{
    *s = (spool){ .pager = pages };
    walsift_oid_map_init(&s->indexes, pages->allocator);
}

void walsift_spool_cut(spool *s, uint64_t size)
{
    s->size = size;
    while (s->page_count > (size + PAGE_BYTES - 1) / PAGE_BYTES)
        walsift_pager_put(s->pager, s->pages[--s->page_count]);
}

void walsift_spool_free(spool *s)
{
    const walsift_allocator *allocator = s->pager->allocator;
    walsift_spool_cut(s, 0);
    for (size_t i = 0; i < s->relation_count; i++)
        walsift_relation_release(s->relations[i]);
    uint32_t *index;
    MAP_FOREACH(index, &s->indexes.entries)
        walsift_dealloc(allocator, index);
    walsift_oid_map_clear(&s->indexes);
    walsift_dealloc(allocator, s->relations);
    walsift_dealloc(allocator, s->pages);
}

static bool index_of(spool *s, const walsift_relation *relation, uint32_t *out)
{
    const walsift_allocator *allocator = s->pager->allocator;
    uint32_t *index = oid_map_get(&s->indexes, relation->oid);
    if (UNLIKELY(!index || s->relations[*index] != relation)) {
        const walsift_relation **relations =
            walsift_grow(allocator, s->relations, &s->relation_capacity, s->relation_count + 1,
                         sizeof(const walsift_relation *));
        if (!relations)
            return false;
        s->relations = relations;
        if (!index) {
            index = walsift_alloc(allocator, sizeof *index);
            if (!index || !walsift_oid_map_put(&s->indexes, relation->oid, index)) {
                walsift_dealloc(allocator, index);
                return false;
            }
        }
        *index = (uint32_t)s->relation_count;
        relations[s->relation_count++] = walsift_relation_retain(relation);
    }
    *out = *index;
    return true;
}

static walsift_status writable_tail(spool *s, char **memory, walsift_error *error)
{
    size_t index = (size_t)(s->size / PAGE_BYTES);
    if (index == s->page_count) {
        page **pages =
            walsift_grow(s->pager->allocator, s->pages, &s->page_capacity, index + 1, sizeof(page *));
        if (!pages)
            return FAIL_NOMEM(error);
        s->pages = pages;
        TRY(walsift_pager_get(s->pager, &pages[index], error));
        s->page_count++;
    } else if (!s->pages[index]->memory) {
        TRY(walsift_pager_load(s->pager, s->pages[index], error));
    }
    *memory = s->pages[index]->memory;
    return WALSIFT_OK;
}

static walsift_status append_bytes(spool *s, const char *data, size_t size, walsift_error *error)
{
    while (size > 0) {
        char *memory;
        TRY(writable_tail(s, &memory, error));
        size_t used = (size_t)(s->size % PAGE_BYTES);
        size_t piece = size < PAGE_BYTES - used ? size : PAGE_BYTES - used;
        memcpy(memory + used, data, piece);
        s->size += piece;
        data += piece;
        size -= piece;
    }
    return WALSIFT_OK;
}

static bool write_other(spool *s, const walsift_event *event, buffer *out)
{
    buffer_add(out, event, sizeof *event);
    for (uint32_t i = 0; i < event->relation_count; i++) {
        uint32_t index;
        if (!index_of(s, event->relations[i], &index))
            return false;
        buffer_add_u32(out, index);
    }
    uint32_t previous = 0;
    if (event->previous_relation && !index_of(s, event->previous_relation, &previous))
        return false;
    buffer_add_u32(out, previous);
    buffer_add_string(out, event->schema ? event->schema : "");
    buffer_add_string(out, event->name ? event->name : "");
    buffer_add(out, event->content.data, event->content.size);
    return true;
}

walsift_status walsift_spool_append(spool *s, const walsift_event *event, buffer *scratch,
                                    walsift_error *error)
{
    record_header header = { .kind = (uint16_t)event->kind,
                             .flags = (uint16_t)event->flags,
                             .sequence = (uint32_t)event->sequence,
                             .subxid = event->subxid,
                             .lsn = event->lsn,
                             .send_time = event->send_time };
    buffer_clear(scratch);
    buffer_add(scratch, &header, sizeof header);
    bool written = !event->relation || index_of(s, event->relation, &header.relation);
    if (event_is_row(event))
        walsift_encode_row(scratch, event);
    else
        written = written && write_other(s, event, scratch);
    if (!written || scratch->failed)
        return FAIL_NOMEM(error);
    if (scratch->size > UINT32_MAX)
        return FAIL(error, WALSIFT_ERR_LIMIT, "an event of %zu bytes is too large to hold back",
                    scratch->size);
    header.body_size = (uint32_t)(scratch->size - sizeof header);
    memcpy(scratch->data, &header, sizeof header);

    uint64_t before = s->size;
    walsift_status status = append_bytes(s, scratch->data, scratch->size, error);
    if (status != WALSIFT_OK)
        walsift_spool_cut(s, before);
    if (scratch->capacity > KEPT_SCRATCH_BYTES)
        walsift_buffer_free(scratch);
    return status;
}

void walsift_spool_reader_start(spool_reader *r, spool *source)
{
    r->source = source;
    r->offset = r->page_valid_up_to = 0;
    r->row = event_beside(NULL, WALSIFT_EVENT_INSERT);
}

void walsift_spool_reader_free(spool_reader *r)
{
    walsift_dealloc(r->record.allocator, r->page_bytes);
    walsift_dealloc(r->record.allocator, r->values);
    walsift_dealloc(r->record.allocator, r->relations);
    walsift_buffer_free(&r->record);
}

/* Points `*out` at the bytes from `offset` to the end of their page, or `size` of them if that is less. */
static walsift_status view_page(spool_reader *r, uint64_t offset, size_t size, walsift_bytes *out,
                                walsift_error *error)
{
    size_t index = (size_t)(offset / PAGE_BYTES);
    size_t skipped = (size_t)(offset % PAGE_BYTES);
    out->size = size < PAGE_BYTES - skipped ? size : PAGE_BYTES - skipped;
    if (index != r->page_index || offset + out->size > r->page_valid_up_to) {
        if (!r->page_bytes && !(r->page_bytes = walsift_alloc(r->record.allocator, PAGE_BYTES)))
            return FAIL_NOMEM(error);
        r->page_valid_up_to = 0;
        uint64_t used = r->source->size - (uint64_t)index * PAGE_BYTES;
        TRY(walsift_pager_copy(r->source->pager, r->source->pages[index], r->page_bytes,
                               used < PAGE_BYTES ? (size_t)used : PAGE_BYTES, error));
        r->page_index = index;
        r->page_valid_up_to = r->source->size;
    }
    out->data = r->page_bytes + skipped;
    return WALSIFT_OK;
}

static walsift_status damaged(walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_CORRUPT, "the spill store gave back other bytes than it was given");
}

/* The bytes last until the next call. `size` is not 0. */
static walsift_status view(spool_reader *r, uint64_t offset, size_t size, const char **out,
                           walsift_error *error)
{
    if (size == 0 || size > r->source->size - offset)
        return damaged(error);
    walsift_bytes piece;
    TRY(view_page(r, offset, size, &piece, error));
    *out = piece.data;
    if (LIKELY(piece.size == size))
        return WALSIFT_OK;

    buffer_clear(&r->record);
    if (!buffer_reserve(&r->record, size))
        return FAIL_NOMEM(error);
    while (r->record.size < size) {
        TRY(view_page(r, offset + r->record.size, size - r->record.size, &piece, error));
        buffer_add(&r->record, piece.data, piece.size);
    }
    *out = r->record.data;
    return WALSIFT_OK;
}

static const walsift_relation *relation_at(const spool_reader *r, uint32_t index)
{
    return index < r->source->relation_count ? r->source->relations[index] : NULL;
}

static walsift_status read_row(spool_reader *r, const record_header *header, cursor body,
                               walsift_error *error)
{
    const walsift_relation *relation = relation_at(r, header->relation);
    if (!relation)
        return damaged(error);
    uint32_t count = relation->column_count;
    if (UNLIKELY(!r->values || r->value_capacity < (size_t)count * 2)) {
        walsift_value *values = walsift_grow(r->record.allocator, r->values, &r->value_capacity,
                                             (size_t)count * 2, sizeof *values);
        if (!values)
            return FAIL_NOMEM(error);
        r->values = values;
    }
    if (!decode_row(&r->row, header->kind, relation, count, r->values, body.at, body.end))
        return damaged(error);
    r->row.flags = header->flags;
    r->row.sequence = header->sequence;
    r->row.subxid = header->subxid;
    r->row.lsn = r->row.wal_end = header->lsn;
    r->row.send_time = header->send_time;
    return WALSIFT_OK;
}

static walsift_status read_other(spool_reader *r, const record_header *header, cursor body,
                                 walsift_error *error)
{
    walsift_event *event = &r->other;
    const uint8_t *fields = cursor_take(&body, sizeof *event);
    if (!fields)
        return damaged(error);
    memcpy(event, fields, sizeof *event);
    if (event->kind != header->kind || event->relation_count > cursor_left(&body) / sizeof(uint32_t))
        return damaged(error);
    const walsift_relation **relations =
        walsift_grow(r->record.allocator, r->relations, &r->relation_capacity, event->relation_count,
                     sizeof(const walsift_relation *));
    if (!relations)
        return FAIL_NOMEM(error);
    r->relations = relations;
    for (uint32_t i = 0; i < event->relation_count; i++) {
        relations[i] = relation_at(r, cursor_u32(&body));
        body.failed |= !relations[i];
    }
    uint32_t previous = cursor_u32(&body);
    const char *schema = cursor_string(&body), *name = cursor_string(&body);
    const uint8_t *content = cursor_take(&body, event->content.size);
    event->relation = event->relation ? relation_at(r, header->relation) : NULL;
    event->relations = event->relations ? relations : NULL;
    event->previous_relation = event->previous_relation ? relation_at(r, previous) : NULL;
    event->schema = event->schema ? schema : NULL;
    event->name = event->name ? name : NULL;
    event->content.data = event->content.data ? (const char *)content : NULL;
    return body.failed ? damaged(error) : WALSIFT_OK;
}

walsift_status walsift_spool_reader_next(spool_reader *r, walsift_event **out, walsift_error *error)
{
    if (UNLIKELY(r->record.capacity > KEPT_SCRATCH_BYTES))
        walsift_buffer_free(&r->record);
    if (r->offset >= r->source->size)
        return WALSIFT_END;
    record_header header;
    const char *bytes;
    TRY(view(r, r->offset, sizeof header, &bytes, error));
    memcpy(&header, bytes, sizeof header);
    TRY(view(r, r->offset + sizeof header, header.body_size, &bytes, error));

    cursor body = cursor_over(bytes, header.body_size);
    bool row = header.kind >= WALSIFT_EVENT_INSERT && header.kind <= WALSIFT_EVENT_DELETE;
    TRY(row ? read_row(r, &header, body, error) : read_other(r, &header, body, error));
    r->offset += sizeof header + header.body_size;
    *out = row ? &r->row : &r->other;
    return WALSIFT_OK;
}
