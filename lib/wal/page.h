/* WAL page headers, and the versions that their magic numbers stand for. */
#ifndef WALSIFT_WAL_PAGE_H
#define WALSIFT_WAL_PAGE_H

#include <walsift/wal.h>

enum {
    SHORT_PAGE_HEADER = 24,
    LONG_PAGE_HEADER = WALSIFT_WAL_HEADER_SIZE /* On the first page of a segment. */
};

enum {
    PAGE_CONTINUES_RECORD = 1,
    PAGE_HAS_LONG_HEADER = 2
};

/* The highest flag. It says that a crash cut off the record that was to continue on the page. */
static inline unsigned page_abandons_flag(const walsift_wal_segment *layout)
{
    return layout->major_version < 19 ? 8 : 4;
}

/* Reading starts before this position, 64 PiB from the last one, so that no sum of positions wraps. */
#define WAL_START_LIMIT (UINT64_C(0xFF) << 56)

typedef struct {
    uint16_t magic;
    uint16_t flags;
    uint32_t timeline;
    walsift_lsn address;
    uint32_t
        remaining; /* Bytes of the continued record that are still to come, on this page and later ones. */
} page_header;

page_header walsift_page_header(const uint8_t *bytes);

/* Fails unless the version is known and a server can have these sizes. */
walsift_status walsift_page_check_layout(const walsift_wal_segment *layout, walsift_error *error);

/* Why a header does not fit the cluster, or NULL. `bytes` holds a long one if its address asks for that. */
const char *walsift_page_flaw(const walsift_wal_segment *layout, const uint8_t *bytes);

static inline uint32_t page_header_size(const walsift_wal_segment *layout, walsift_lsn page)
{
    return page & (layout->segment_size - 1) ? SHORT_PAGE_HEADER : LONG_PAGE_HEADER;
}

/* `unit` is a power of two. */
static inline walsift_lsn round_down(walsift_lsn lsn, uint32_t unit)
{
    return lsn & ~((walsift_lsn)unit - 1);
}

static inline walsift_lsn round_up(walsift_lsn lsn, uint32_t unit)
{
    return round_down(lsn + unit - 1, unit);
}

#endif
