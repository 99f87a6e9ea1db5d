/* A queue of events that wait in a pager's pages, each with the relation that it was decoded against. */
#ifndef WALSIFT_ASSEMBLE_SPOOL_H
#define WALSIFT_ASSEMBLE_SPOOL_H

#include "assemble/pager.h"
#include "base/buffer.h"
#include "base/oid_map.h"

typedef struct {
    pager *pager;
    uint64_t size; /* In bytes. Its value between two events marks a place to cut back to. */
    page **pages;
    size_t page_count;
    size_t page_capacity;
    const walsift_relation **relations; /* Retained; records name them by index. */
    size_t relation_count;
    size_t relation_capacity;
    oid_map indexes; /* OID to the index of its latest relation. */
} spool;

/* It must not move afterwards. */
void walsift_spool_init(spool *s, pager *pages);
void walsift_spool_free(spool *s);

/* Takes any event but a Relation or a Type. A failure changes nothing. `scratch` can serve many spools. */
walsift_status walsift_spool_append(spool *s, const walsift_event *event, buffer *scratch,
                                    walsift_error *error);

void walsift_spool_cut(spool *s, uint64_t size);

/* It starts as zero but for the allocator of `record`, and can read one spool after another. */
typedef struct {
    spool *source;
    uint64_t offset;
    walsift_event row; /* A stored row keeps only its kind, flags, sequence, subxid and frame. */
    walsift_event other;
    char *page_bytes; /* A copy, so that appending elsewhere cannot spill it from under an event. */
    size_t page_index;
    uint64_t page_valid_up_to;
    buffer record;
    walsift_value *values;
    size_t value_capacity;
    const walsift_relation **relations;
    size_t relation_capacity;
} spool_reader;

void walsift_spool_reader_start(spool_reader *r, spool *source);
void walsift_spool_reader_free(spool_reader *r);

/* `offset` is where another reader of the same spool stands. */
static inline void spool_reader_seek(spool_reader *r, uint64_t offset)
{
    r->offset = offset;
}

/* The rows that follow belong to this transaction. */
static inline void spool_reader_set_transaction(spool_reader *r, const walsift_event *begin)
{
    r->row.xid = begin->xid;
    r->row.commit_lsn = begin->commit_lsn;
    r->row.commit_time = begin->commit_time;
}

/* WALSIFT_END after the last event. A failure changes nothing. The caller may alter the event. */
walsift_status walsift_spool_reader_next(spool_reader *r, walsift_event **out, walsift_error *error);

#endif
