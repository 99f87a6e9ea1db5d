#include "wal/page.h"

#include "base/error.h"
#include "base/options.h"
#include "wal/native.h"

#include <inttypes.h>

enum {
    OLDEST_VERSION = 13,
    NEWEST_VERSION = 19,
    MAGIC_FAMILY = 0xD /* The top four bits of every version's magic number. */
};

/* The older ones are here only to be refused by name. The source of 19 has had both of its numbers. */
static const struct {
    uint16_t magic;
    uint16_t version;
} versions[] = {
    { 0xD097, 10 }, { 0xD098, 11 }, { 0xD101, 12 }, { 0xD106, 13 }, { 0xD10D, 14 }, { 0xD110, 15 },
    { 0xD113, 16 }, { 0xD116, 17 }, { 0xD118, 18 }, { 0xD120, 19 }, { 0xD121, 19 },
};

/* 0 if unknown. */
static uint32_t version_of(uint16_t magic)
{
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (versions[i].magic == magic)
            return versions[i].version;
    }
    return 0;
}

page_header walsift_page_header(const uint8_t *bytes)
{
    return (page_header){
        .magic = native_u16(bytes),
        .flags = native_u16(bytes + 2),
        .timeline = native_u32(bytes + 4),
        .address = native_u64(bytes + 8),
        .remaining = native_u32(bytes + 16),
    };
}

static walsift_wal_segment read_long_header(const uint8_t *bytes)
{
    page_header header = walsift_page_header(bytes);
    return (walsift_wal_segment){
        .system_id = native_u64(bytes + SHORT_PAGE_HEADER),
        .lsn = header.address,
        .major_version = version_of(header.magic),
        .segment_size = native_u32(bytes + SHORT_PAGE_HEADER + 8),
        .page_size = native_u32(bytes + SHORT_PAGE_HEADER + 12),
        .timeline = header.timeline,
    };
}

static bool is_power_of_two_between(uint32_t size, uint32_t least, uint32_t most)
{
    return (size & (size - 1)) == 0 && size >= least && size <= most;
}

static bool has_possible_sizes(const walsift_wal_segment *layout)
{
    return is_power_of_two_between(layout->segment_size, 1U << 20, 1U << 30) &&
           is_power_of_two_between(layout->page_size, 1U << 10, 1U << 16);
}

walsift_status walsift_page_check_layout(const walsift_wal_segment *layout, walsift_error *error)
{
    if (layout->major_version < OLDEST_VERSION || layout->major_version > NEWEST_VERSION)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "this is WAL of PostgreSQL %" PRIu32 "; walsift reads %d to %d", layout->major_version,
                    OLDEST_VERSION, NEWEST_VERSION);
    if (!has_possible_sizes(layout))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "no server has WAL segments of %" PRIu32 " bytes with pages of %" PRIu32,
                    layout->segment_size, layout->page_size);
    return WALSIFT_OK;
}

const char *walsift_page_flaw(const walsift_wal_segment *layout, const uint8_t *bytes)
{
    page_header header = walsift_page_header(bytes);
    bool starts_segment = page_header_size(layout, header.address) == LONG_PAGE_HEADER;
    if (version_of(header.magic) != layout->major_version)
        return "a page has the wrong magic number";
    if ((header.flags >= 2 * page_abandons_flag(layout)) ||
        starts_segment != ((header.flags & PAGE_HAS_LONG_HEADER) != 0))
        return "a page has invalid flags";
    if (!starts_segment)
        return NULL;
    walsift_wal_segment found = read_long_header(bytes);
    if (found.system_id != layout->system_id)
        return "a segment belongs to another cluster";
    if (found.segment_size != layout->segment_size || found.page_size != layout->page_size)
        return "a segment states other sizes";
    return NULL;
}

static walsift_status refuse_magic(uint16_t magic, walsift_error *error)
{
    uint16_t newest = versions[COUNT_OF(versions) - 1].magic;
    return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                "this is WAL of %s PostgreSQL %d, with the magic number 0x%04X; walsift reads %d to %d",
                magic > newest ? "a version after" : "an unknown version before", NEWEST_VERSION,
                (unsigned)magic, OLDEST_VERSION, NEWEST_VERSION);
}

walsift_status walsift_wal_identify(const void *data, size_t size, walsift_wal_segment *out,
                                    walsift_error *error)
{
    static const uint8_t unwritten[LONG_PAGE_HEADER] = { 0 };
    TRY(walsift_options_store(out, &(walsift_wal_segment){ 0 }, sizeof *out, error));
    if (size < LONG_PAGE_HEADER || memcmp(data, unwritten, sizeof unwritten) == 0)
        return WALSIFT_END;

    page_header header = walsift_page_header(data);
    walsift_wal_segment found = read_long_header(data);
    if (!found.major_version && version_of((uint16_t)(header.magic << 8 | header.magic >> 8)))
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED, "this is WAL of a machine with the other byte order");
    if (header.magic >> 12 != MAGIC_FAMILY || !(header.flags & PAGE_HAS_LONG_HEADER))
        return FAIL(error, WALSIFT_ERR_CORRUPT, "this is not the start of a WAL segment");
    if (!found.major_version)
        return refuse_magic(header.magic, error);
    if (!has_possible_sizes(&found) || found.lsn % found.segment_size != 0 || found.lsn >= WAL_START_LIMIT)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "the header of this WAL segment is damaged");
    TRY(walsift_page_check_layout(&found, error));
    return walsift_options_store(out, &found, sizeof found, error);
}
