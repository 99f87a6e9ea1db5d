#include "base/buffer.h"
#include "base/error.h"
#include "base/lsn.h"
#include "base/options.h"
#include "wal/native.h"
#include "wal/probe.h"
#include "wal/record.h"

struct walsift_wal_reader {
    wal_window window;
    walsift_wal_segment layout;
    walsift_wal_record record;
    walsift_wal_reader_state progress;
    walsift_lsn start;
    walsift_lsn last_record; /* 0 while looking for the first. */
    walsift_lsn settled;     /* All before it is read for good; reading restarts here after a flaw. */
    uint32_t timeline;       /* Of the latest page that a valid record lay in. */
    uint32_t page_timeline;  /* Of the latest page entered. */
    uint32_t sure_timeline;  /* The latest that two pages agree on; no checksum covers a page header. */
    bool written_in_order;

    buffer pieces; /* A record that crosses a page or a feed. */
    walsift_lsn pieces_lsn;

    const char *flaw; /* Why reading stopped; set while the probe runs. */
    wal_probe probe;
    walsift_lsn proven;    /* The page in which the probe found WAL beyond `settled`, or 0. */
    const char *passed_by; /* A flaw at the very start that was taken for the padding after a switch. */

    walsift_error failure;
    walsift_allocator allocator;
};

typedef enum {
    STEP_MORE,
    STEP_RECORD,
    STEP_NEEDS_BYTES,
    STEP_END,
    STEP_NO_MEMORY,
    STEP_DAMAGE
} step;

static walsift_lsn page_of(const walsift_wal_reader *r, walsift_lsn lsn)
{
    return round_down(lsn, r->layout.page_size);
}

/* Notes that no unread record starts before `lsn`. None starts in a page header either. */
static void pass(walsift_wal_reader *r, walsift_lsn lsn)
{
    if (UNLIKELY(!r->last_record && r->passed_by))
        return; /* Not known until the first record shows that only padding was skipped. */
    if (lsn == page_of(r, lsn))
        lsn += page_header_size(&r->layout, lsn);
    if (lsn > r->progress.next_record)
        r->progress.next_record = lsn;
}

static void settle(walsift_wal_reader *r, walsift_lsn lsn)
{
    r->settled = lsn;
    r->proven = 0;
    r->timeline = r->page_timeline;
    buffer_clear(&r->pieces);
    window_skip_to(&r->window, lsn);
    pass(r, lsn);
}

static void read_again(walsift_wal_reader *r)
{
    r->flaw = NULL;
    r->page_timeline = r->timeline;
    buffer_clear(&r->pieces);
    window_restart_at(&r->window, r->settled);
}

static COLD step report_damage(walsift_wal_reader *r, walsift_lsn lsn, const char *flaw)
{
    walsift_error_format(&r->failure, WALSIFT_ERR_CORRUPT, NULL, lsn, "the WAL is damaged at %s: %s",
                         LSN_TEXT(lsn), flaw);
    return STEP_DAMAGE;
}

/* A start in the unused rest of a switched segment looks like a hole. The next record's link will tell. */
static bool may_be_padding(const walsift_wal_reader *r)
{
    return !r->last_record && !r->passed_by && r->proven % r->layout.segment_size == 0;
}

/* Reading cannot go on in `page`. For `tail`, see walsift_probe_start(). */
static COLD step stumble(walsift_wal_reader *r, const char *flaw, walsift_lsn page, walsift_lsn tail)
{
    /* Proof counts only if it was there before these bytes were read, and lies beyond them. */
    if (r->proven && (r->proven > page || (r->proven == page && tail))) {
        if (!may_be_padding(r))
            return report_damage(r, r->progress.next_record, flaw);
        r->passed_by = flaw;
        settle(r, r->proven);
        read_again(r); /* That page may be this one, whose start is no longer among the bytes fed. */
        return STEP_MORE;
    }
    r->flaw = flaw;
    r->probe = (wal_probe){ .origin = page, .timeline = r->timeline };
    walsift_probe_start(&r->probe, &r->window, &r->layout, tail);
    return STEP_MORE;
}

/* A writer that goes in order leaves `last_byte` and all after it zero until the flawed part is whole. */
static step stumble_in_record(walsift_wal_reader *r, const char *flaw, walsift_lsn last_byte, bool torn)
{
    r->progress.torn = torn;
    return stumble(r, flaw, page_of(r, last_byte), r->written_in_order ? last_byte : 0);
}

static step stumble_at_page(walsift_wal_reader *r, const char *flaw, walsift_lsn page, walsift_lsn tail)
{
    r->progress.torn = r->pieces.size > 0;
    return stumble(r, flaw, page, tail);
}

static step run_probe(walsift_wal_reader *r)
{
    probe_result result = walsift_probe_run(&r->probe, &r->window, &r->layout);
    if (result == PROBE_NEEDS_BYTES)
        return STEP_NEEDS_BYTES;
    r->proven = result == PROBE_FOUND_WAL ? r->probe.page : 0;
    read_again(r);
    return r->proven ? STEP_NEEDS_BYTES : STEP_END;
}

/* The window stands just past the record's last byte. */
static inline step finish_record(walsift_wal_reader *r, walsift_lsn lsn, const uint8_t *bytes, uint32_t size)
{
    walsift_wal_record *record = &r->record;
    if (UNLIKELY(!walsift_record_checksum_matches(bytes, size)))
        return stumble_in_record(r, "a record's checksum is wrong", r->window.at - 1, true);
    if (UNLIKELY(!walsift_record_decode(record, bytes, size)))
        return report_damage(r, lsn, "a record's parts do not add up to its length");
    if (UNLIKELY(r->last_record ? record->previous_lsn != r->last_record : record->previous_lsn >= lsn))
        return stumble_in_record(r, "a record does not link to the one before it", r->window.at - 1, false);
    if (UNLIKELY(!r->last_record && r->passed_by && record->previous_lsn >= r->start))
        return report_damage(r, r->start, r->passed_by);

    bool switches = kind_of_record(record) == RECORD_SWITCH;
    record->lsn = lsn;
    record->end_lsn = round_up(r->window.at, switches ? r->layout.segment_size : RECORD_ALIGNMENT);
    r->last_record = lsn;
    settle(r, record->end_lsn);
    return lsn >= r->start ? STEP_RECORD : STEP_MORE;
}

/* The first page may begin with the rest of a record that started earlier. */
static step skip_continuation(walsift_wal_reader *r, walsift_lsn page, uint32_t remaining)
{
    walsift_lsn page_end = page + r->layout.page_size;
    walsift_lsn end = round_up(r->window.at + remaining, RECORD_ALIGNMENT);
    if (end >= page_end) {
        settle(r, page_end);
    } else {
        window_skip_to(&r->window, end);
        pass(r, end);
    }
    return STEP_MORE;
}

static step enter_page(walsift_wal_reader *r, walsift_lsn page)
{
    page_header header = walsift_page_header(r->window.header);
    if (header.address != page)
        return stumble_at_page(r, header.address ? "a page belongs to another position" : "a page is blank",
                               page, 0);
    if (header.timeline < r->sure_timeline)
        return stumble_at_page(r, "a page belongs to an earlier timeline", page, 0);
    walsift_lsn tail = header.timeline >= r->timeline ? r->window.at : 0;
    const char *flaw = walsift_page_flaw(&r->layout, r->window.header);
    if (flaw)
        return stumble_at_page(r, flaw, page, tail);

    r->page_timeline = header.timeline;
    if (header.timeline == r->timeline)
        r->sure_timeline = header.timeline;
    if (r->pieces.size && (header.flags & page_abandons_flag(&r->layout))) {
        walsift_lsn body = r->window.at;
        settle(r, page);
        window_skip_to(&r->window, body);
        return STEP_MORE;
    }
    bool continues = header.flags & PAGE_CONTINUES_RECORD;
    if (continues && !r->pieces.size && !r->last_record)
        return skip_continuation(r, page, header.remaining);
    size_t missing = r->pieces.size ? native_u32(r->pieces.data) - r->pieces.size : 0;
    if (continues != (missing > 0) || (continues && header.remaining != missing))
        return stumble_at_page(r, "a page does not continue the one before it", page, tail);
    return STEP_MORE;
}

static bool is_possible_length(uint32_t length)
{
    return length >= RECORD_HEADER_SIZE && length <= LARGEST_RECORD;
}

/* Collects a record: first its length, which no page boundary cuts, and then the rest. */
static step gather_record(walsift_wal_reader *r, size_t available)
{
    buffer *pieces = &r->pieces;
    if (pieces->size == 0)
        r->pieces_lsn = r->window.at;
    size_t goal = pieces->size < sizeof(uint32_t) ? sizeof(uint32_t) : native_u32(pieces->data);
    size_t size = available < goal - pieces->size ? available : goal - pieces->size;
    buffer_add(pieces, window_bytes(&r->window), size);
    if (pieces->failed) {
        pieces->failed = false;
        return STEP_NO_MEMORY;
    }
    r->window.at += size;
    if (pieces->size < goal)
        return STEP_MORE;
    uint32_t length = native_u32(pieces->data);
    if (!is_possible_length(length))
        return stumble_in_record(r, "a record's length is invalid", r->window.at, length != 0);
    return pieces->size < length ? STEP_MORE
                                 : finish_record(r, r->pieces_lsn, (const uint8_t *)pieces->data, length);
}

static inline step take_step(walsift_wal_reader *r)
{
    wal_window *window = &r->window;
    if (UNLIKELY(r->flaw))
        return run_probe(r);
    walsift_lsn lsn = window->at;
    walsift_lsn page = page_of(r, lsn);
    size_t available = window_available(window, page + r->layout.page_size);
    if (UNLIKELY(available == 0))
        return window->absent ? stumble_at_page(r, "a segment is missing or cut short", page, 0)
                              : STEP_NEEDS_BYTES;
    if (UNLIKELY(lsn - page < page_header_size(&r->layout, page)))
        return window_gather_header(window, &r->layout, page) ? enter_page(r, page) : STEP_MORE;

    const uint8_t *bytes = window_bytes(window);
    uint32_t length = available >= RECORD_HEADER_SIZE ? native_u32(bytes) : 0;
    if (UNLIKELY(r->pieces.size || length < RECORD_HEADER_SIZE || length > available))
        return gather_record(r, available);
    window->at += length;
    return finish_record(r, lsn, bytes, length);
}

walsift_status walsift_wal_reader_next(walsift_wal_reader *reader, const walsift_wal_record **out,
                                       walsift_error *error)
{
    step result = reader->failure.status ? STEP_DAMAGE : STEP_MORE;
    while (result == STEP_MORE)
        result = take_step(reader);
    reader->progress.wanted = reader->window.at;
    *out = result == STEP_RECORD ? &reader->record : NULL;
    if (LIKELY(result == STEP_RECORD))
        return WALSIFT_OK;
    if (result == STEP_NO_MEMORY)
        return FAIL_NOMEM(error);
    if (result == STEP_DAMAGE)
        return repeat_failure(error, &reader->failure);
    return result == STEP_END ? WALSIFT_END : WALSIFT_AGAIN;
}

walsift_status walsift_wal_reader_feed(walsift_wal_reader *reader, walsift_lsn lsn, const void *data,
                                       size_t size, walsift_error *error)
{
    wal_window *window = &reader->window;
    if (lsn > window->at)
        return FAIL(error, WALSIFT_ERR_USAGE, "WAL was fed from %s, but the reader wants %s", LSN_TEXT(lsn),
                    LSN_TEXT(window->at));
    window->data = data;
    window->start = lsn;
    window->end = lsn + size;
    window->absent = size == 0;
    return WALSIFT_OK;
}

const walsift_wal_reader_state *walsift_wal_reader_get_state(const walsift_wal_reader *reader)
{
    return &reader->progress;
}

walsift_status walsift_wal_reader_new(const walsift_wal_segment *segment,
                                      const walsift_wal_reader_options *options, walsift_wal_reader **out,
                                      walsift_error *error)
{
    *out = NULL;
    walsift_wal_reader_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, WALSIFT_WAL_WRITTEN_IN_ORDER, error));
    walsift_wal_segment layout;
    TRY(walsift_options_load(&layout, sizeof layout, segment, error));
    TRY(walsift_options_check_flags(layout.flags, 0, error));
    TRY(walsift_page_check_layout(&layout, error));
    walsift_lsn start = chosen.start_lsn ? chosen.start_lsn : layout.lsn;
    if (start >= WAL_START_LIMIT)
        return FAIL(error, WALSIFT_ERR_USAGE, "no server's WAL reaches %s", LSN_TEXT(start));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_wal_reader *r = walsift_alloc(&allocator, sizeof *r);
    if (!r)
        return FAIL_NOMEM(error);

    *r = (walsift_wal_reader){
        .layout = layout,
        .record = { .struct_size = sizeof r->record,
                    .system_id = layout.system_id,
                    .major_version = (uint16_t)layout.major_version },
        .progress = { .struct_size = sizeof r->progress, .next_record = start },
        .start = start,
        .written_in_order = chosen.flags & WALSIFT_WAL_WRITTEN_IN_ORDER,
        .pieces = { .allocator = &r->allocator },
        .allocator = allocator,
    };
    settle(r, page_of(r, start));
    r->progress.wanted = r->settled;
    *out = r;
    return WALSIFT_OK;
}

void walsift_wal_reader_free(walsift_wal_reader *reader)
{
    if (!reader)
        return;
    walsift_buffer_free(&reader->pieces);
    walsift_dealloc(&reader->allocator, reader);
}
