/* Reads ahead in the input, so that the cache misses of several rows in a large index overlap. */
#include "match/matcher.h"
#include "match/range_tree.h"
#include "pgoutput/parser.h"

enum {
    PREFETCHED_FRAMES = 24,
    PREFETCHED_BYTES = 8192
};

static void add_probes(route_matcher *m, const uint8_t *message, const uint8_t *end, index_probes *probes)
{
    uint32_t kind = *message == 'I'   ? WALSIFT_EVENT_INSERT
                    : *message == 'U' ? WALSIFT_EVENT_UPDATE
                    : *message == 'D' ? WALSIFT_EVENT_DELETE
                                      : 0;
    const matched_table *table = kind ? oid_map_cached(&m->tables, load_u32(message + 1)) : NULL;
    /* A table with an index is bound, so the idle row filter has room for its rows. */
    walsift_event row;
    if (table && table->index.columns &&
        decode_row(&row, kind, table->relation, table->relation->column_count, m->filter.values,
                   message + ROW_HEAD_BYTES, end))
        walsift_index_add_probes(&table->index, &row, &m->search, probes);
}

size_t walsift_matcher_prefetch(route_matcher *m, const uint8_t *start, const uint8_t *end)
{
    index_probes probes;
    probes.count = 0;
    walsift_arena_reset(&m->search.memory);
    const uint8_t *at = start;
    for (int frames = 0; frames < PREFETCHED_FRAMES && end - at >= HEADERS_BYTES + ROW_HEAD_BYTES; frames++) {
        size_t length = load_u32(at + 1);
        if (length >= (size_t)(end - at))
            break;
        if (length >= HEADERS_BYTES + ROW_HEAD_BYTES && at[FRAME_HEADER_BYTES] == 'w')
            add_probes(m, at + HEADERS_BYTES, at + length + 1, &probes);
        at += length + 1;
    }
    walsift_index_run_probes(&probes);
    /* Each frame's place follows from the last, so waiting for them would be another chain of misses. */
    prefetch_bytes(at, at - start < PREFETCHED_BYTES ? (size_t)(at - start) : PREFETCHED_BYTES);
    return (size_t)(at - start);
}
