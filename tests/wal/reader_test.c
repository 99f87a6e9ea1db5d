#include "base/crc32c.h"
#include "wal/sample.h"

#include <string.h>

/* Counts records into `*count` until the reader stops, and says why it did. */
static walsift_status drain(memory_wal *m, size_t *count)
{
    const walsift_wal_record *record;
    walsift_status status;
    while ((status = memory_wal_next(m, &record)) == WALSIFT_OK)
        ++*count;
    return status;
}

static blob zeroed(size_t size)
{
    return (blob){ .data = test_memory(size), .size = size };
}

static blob padded_sample(void)
{
    blob sample = sample_wal();
    blob wal = zeroed((size_t)8 * SAMPLE_PAGE);
    memcpy(wal.data, sample.data, sample.size);
    return wal;
}

Test(wal_reader, names_what_it_cannot_read)
{
    static const struct {
        size_t offset;
        uint16_t value;
        walsift_status status;
        const char *message;
    } rows[] = {
        { 0, 0xD101, WALSIFT_ERR_UNSUPPORTED, "WAL of PostgreSQL 12; walsift reads 13 to 19" },
        { 0, 0xD130, WALSIFT_ERR_UNSUPPORTED, "after PostgreSQL 19, with the magic number 0xD130" },
        { 0, 0xD093, WALSIFT_ERR_UNSUPPORTED, "0xD093" },
        { 0, 0x10D1, WALSIFT_ERR_UNSUPPORTED, "other byte order" },
        { 0, 0x8B1F, WALSIFT_ERR_CORRUPT, "not the start of a WAL segment" },
        { 8, 8, WALSIFT_ERR_CORRUPT, "header of this WAL segment is damaged" },
        { 14, 0xFFFF, WALSIFT_ERR_CORRUPT, "header of this WAL segment is damaged" },
        { 34, 3, WALSIFT_ERR_CORRUPT, "header of this WAL segment is damaged" },
        { 36, 0, WALSIFT_ERR_CORRUPT, "header of this WAL segment is damaged" },
    };
    walsift_wal_segment segment = WALSIFT_INIT(walsift_wal_segment);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        blob wal = sample_wal();
        walsift_error error = { 0 };
        memcpy(wal.data + rows[i].offset, &rows[i].value, sizeof rows[i].value);
        cr_expect_eq(walsift_wal_identify(wal.data, wal.size, &segment, &error), rows[i].status, "row %zu",
                     i);
        cr_expect(strstr(error.message, rows[i].message), "%s", error.message);
    }
    cr_expect_eq(walsift_wal_identify(sample_wal().data, WALSIFT_WAL_HEADER_SIZE - 1, &segment, NULL),
                 WALSIFT_END);
    cr_expect_eq(walsift_wal_identify(zeroed(100).data, 100, &segment, NULL), WALSIFT_END);
    walsift_wal_reader *reader;
    segment.major_version = 15;
    cr_expect_eq(walsift_wal_reader_new(&segment, NULL, &reader, NULL), WALSIFT_ERR_USAGE);

    cr_assert_eq(walsift_wal_identify(sample_wal().data, SAMPLE_PAGE, &segment, NULL), WALSIFT_OK);
    walsift_wal_reader_options near_the_last_lsn = { .struct_size = sizeof near_the_last_lsn,
                                                     .start_lsn = UINT64_MAX - SAMPLE_PAGE };
    cr_expect_eq(walsift_wal_reader_new(&segment, &near_the_last_lsn, &reader, NULL), WALSIFT_ERR_USAGE);
}

Test(wal_reader, reads_the_same_however_the_bytes_are_cut)
{
    static const size_t chunks[] = { 1, 3, 23, 24, 1000, SAMPLE_PAGE, SIZE_MAX };
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        memory_wal m = memory_wal_open(padded_sample(), (walsift_wal_reader_options){ 0 });
        size_t count = 0;
        m.chunk = chunks[i];
        cr_expect_eq(walsift_wal_reader_feed(m.reader, SAMPLE_START + 1, "", 1, NULL), WALSIFT_ERR_USAGE);
        cr_expect_eq(drain(&m, &count), WALSIFT_END, "%s", m.error.message);
        cr_expect_eq(count, SAMPLE_RECORDS, "chunks of %zu", chunks[i]);
        cr_expect_eq(m.progress->next_record, SAMPLE_START + sample_wal().size);
        cr_expect_not(m.progress->torn);
        walsift_wal_reader_free(m.reader);
    }
}

Test(wal_reader, starts_at_the_first_record_from_any_position)
{
    memory_wal whole = memory_wal_open(sample_wal(), (walsift_wal_reader_options){ 0 });
    const walsift_wal_record *want;
    for (walsift_lsn start = SAMPLE_START; memory_wal_next(&whole, &want) == WALSIFT_OK;) {
        for (; start <= want->lsn; start += 12) {
            memory_wal m = memory_wal_open(whole.wal, (walsift_wal_reader_options){ .start_lsn = start });
            const walsift_wal_record *got;
            if (memory_wal_next(&m, &got) != WALSIFT_OK || got->lsn != want->lsn)
                fail_test("from %jx: %s", (uintmax_t)start, m.error.message);
            walsift_wal_reader_free(m.reader);
        }
    }
    cr_expect_gt(whole.progress->next_record, SAMPLE_LAST_RECORD);
    walsift_wal_reader_free(whole.reader);
}

typedef enum {
    FILE_ENDS,
    ZEROS_FOLLOW,
    OLD_PAGES_FOLLOW
} ending;

/* What a recycled segment holds: valid pages of an earlier position. */
static void age_pages(blob wal)
{
    for (size_t page = 0; page < wal.size; page += SAMPLE_PAGE) {
        walsift_lsn address = SAMPLE_START / 2 + page;
        memcpy(wal.data + page + 8, &address, sizeof address);
        for (size_t i = 24; i < SAMPLE_PAGE; i++)
            wal.data[page + i] ^= 0x5A;
    }
}

Test(wal_reader, takes_every_stage_of_a_growing_file_for_the_end_and_goes_on)
{
    blob sample = sample_wal();
    for (ending kind = FILE_ENDS; kind <= OLD_PAGES_FOLLOW; kind++) {
        uint32_t flags = kind == OLD_PAGES_FOLLOW ? 0 : WALSIFT_WAL_WRITTEN_IN_ORDER;
        memory_wal m = memory_wal_open(sample, (walsift_wal_reader_options){ .flags = flags });
        m.wal = kind == OLD_PAGES_FOLLOW ? padded_sample() : zeroed((size_t)8 * SAMPLE_PAGE);
        if (kind == OLD_PAGES_FOLLOW)
            age_pages(m.wal);
        size_t count = 0;
        /* A server never stops inside a page header, where old bytes would pass for a part of it. */
        for (size_t size = 1; size <= sample.size; size++) {
            m.wal.data[size - 1] = sample.data[size - 1];
            if (kind == FILE_ENDS)
                m.wal.size = size;
            if ((kind != OLD_PAGES_FOLLOW || size % SAMPLE_PAGE >= WALSIFT_WAL_HEADER_SIZE) &&
                drain(&m, &count) != WALSIFT_END)
                fail_test("ending %d, after %zu bytes: %s", (int)kind, size, m.error.message);
        }
        cr_expect_eq(count, SAMPLE_RECORDS, "ending %d", (int)kind);
        walsift_wal_reader_free(m.reader);
    }
}

/* The writer finishes a record, and goes on to the next page, between two reads. */
Test(wal_reader, reads_again_before_it_speaks_of_damage)
{
    memory_wal m = memory_wal_open(sample_wal(), (walsift_wal_reader_options){ 0 });
    blob stale = sample_wal();
    memset(stale.data + 4000, 0, SAMPLE_PAGE - 4000);
    size_t count = 0;
    cr_assert_eq(walsift_wal_reader_feed(m.reader, SAMPLE_START, stale.data, stale.size, NULL), WALSIFT_OK);
    cr_expect_eq(drain(&m, &count), WALSIFT_END, "%s", m.error.message);
    cr_expect_eq(count, SAMPLE_RECORDS);
    walsift_wal_reader_free(m.reader);
}

/* A changed byte either lies in padding and changes nothing, or stops the reader. */
static void change_each_byte(size_t from, size_t to, uint32_t flags, walsift_status want)
{
    blob wal = padded_sample();
    test_random random = random_start();
    size_t noticed = 0;
    size_t tried = 0;
    for (size_t at = from; at < to; at += at % SAMPLE_PAGE < 24 ? 1 : 1 + random_below(&random, 7), tried++) {
        memory_wal m = memory_wal_open(wal, (walsift_wal_reader_options){ .flags = flags });
        char kept = wal.data[at];
        size_t count = 0;
        wal.data[at] ^= (char)(1 << random_below(&random, 8));
        walsift_status status = drain(&m, &count);
        /* A length that grows beyond the last written byte is just what a half-written record has. */
        bool seems_torn = status == WALSIFT_END && m.progress->torn && at >= (size_t)4 * SAMPLE_PAGE &&
                          SAMPLE_START + at - m.progress->next_record < 4;
        if (!seems_torn && status != (count == SAMPLE_RECORDS ? WALSIFT_END : want))
            fail_test("byte %zu: status %d after %zu records; %s", at, status, count, m.error.message);
        if (status < 0 && (drain(&m, &count) != status || m.error.offset != m.progress->next_record))
            fail_test("byte %zu: the failure does not stick, or has the wrong offset", at);
        noticed += count < SAMPLE_RECORDS;
        wal.data[at] = kept;
        walsift_wal_reader_free(m.reader);
    }
    cr_expect_gt(noticed, tried * 8 / 10);
}

Test(wal_reader, a_changed_byte_before_the_last_page_is_damage)
{
    change_each_byte(0, (size_t)4 * SAMPLE_PAGE - 100, 0, WALSIFT_ERR_CORRUPT);
}

Test(wal_reader, a_changed_byte_in_the_last_page_is_damage_only_if_files_are_written_in_order)
{
    size_t from = (size_t)4 * SAMPLE_PAGE + 100;
    size_t to = SAMPLE_LAST_RECORD - SAMPLE_START;
    change_each_byte(from, to, 0, WALSIFT_END);
    change_each_byte(from, to, WALSIFT_WAL_WRITTEN_IN_ORDER, WALSIFT_ERR_CORRUPT);
}

/* After a promotion, files of the abandoned timeline are recycled, and their pages may have the right
 * address. */
Test(wal_reader, damage_in_the_first_page_is_the_same_however_the_bytes_are_cut)
{
    static const size_t chunks[] = { 1, 39, 64, SIZE_MAX };
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        blob wal = sample_wal();
        memory_wal m =
            memory_wal_open(wal, (walsift_wal_reader_options){ .flags = WALSIFT_WAL_WRITTEN_IN_ORDER });
        wal.data[0] ^= 1;
        const walsift_wal_record *record;
        walsift_status status;
        while ((status = walsift_wal_reader_next(m.reader, &record, &m.error)) == WALSIFT_AGAIN) {
            /* A block of its own, so that the sanitizer sees a read before its start. */
            size_t offset = (size_t)(m.progress->wanted - m.base);
            size_t size = offset < wal.size ? wal.size - offset : 0;
            size = size < chunks[i] ? size : chunks[i];
            const void *chunk = size ? memcpy(test_memory(size), wal.data + offset, size) : NULL;
            cr_assert_eq(walsift_wal_reader_feed(m.reader, m.progress->wanted, chunk, size, NULL),
                         WALSIFT_OK);
        }
        cr_expect_eq(status, WALSIFT_ERR_CORRUPT, "chunks of %zu", chunks[i]);
        cr_expect(strstr(m.error.message, "wrong magic number"), "chunks of %zu: %s", chunks[i],
                  m.error.message);
        walsift_wal_reader_free(m.reader);
    }
}

Test(wal_reader, pages_of_an_earlier_timeline_are_the_end)
{
    memory_wal m = memory_wal_open(padded_sample(), (walsift_wal_reader_options){ 0 });
    size_t count = 0;
    for (size_t page = 0; page < 2; page++)
        memcpy(m.wal.data + page * SAMPLE_PAGE + 4, &(uint32_t){ 2 }, sizeof(uint32_t));
    cr_expect_eq(drain(&m, &count), WALSIFT_END, "%s", m.error.message);
    cr_expect_eq(m.progress->next_record, SAMPLE_START + 0x26E0, "the record that runs into the third page");
    walsift_wal_reader_free(m.reader);
}

static void reseal(char *record)
{
    uint32_t size;
    memcpy(&size, record, sizeof size);
    uint32_t crc = walsift_crc32c(walsift_crc32c(0, record + 24, size - 24), record, 20);
    memcpy(record + 20, &crc, sizeof crc);
}

Test(wal_reader, checks_a_record_whose_checksum_is_right)
{
    static const struct {
        size_t offset;
        const char *message;
    } rows[] = { { 8, "does not link" }, { 24, "do not add up" }, { 25, "do not add up" } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        memory_wal m = memory_wal_open(sample_wal(), (walsift_wal_reader_options){ 0 });
        char *commit = m.wal.data + 0x26B0;
        size_t count = 0;
        commit[rows[i].offset] ^= 0x10;
        reseal(commit);
        cr_expect_eq(drain(&m, &count), WALSIFT_ERR_CORRUPT);
        cr_expect(strstr(m.error.message, rows[i].message), "%s", m.error.message);
        walsift_wal_reader_free(m.reader);
    }
}

/* Writes WAL in segments of a mebibyte. */
typedef struct {
    blob wal;
    size_t at;
    size_t page_size;
    walsift_lsn previous;
} wal_writer;

enum {
    MEBIBYTE = 1 << 20
};

static void start_page(wal_writer *w, uint32_t remaining)
{
    bool first = w->at % MEBIBYTE == 0;
    struct {
        uint16_t magic, flags;
        uint32_t timeline;
        uint64_t address, remaining, system_id;
        uint32_t segment_size, page_size;
    } header = { 0xD110,    (uint16_t)(2 * first + (remaining > 0)),
                 1,         SAMPLE_START + w->at,
                 remaining, 1,
                 MEBIBYTE,  (uint32_t)w->page_size };
    memcpy(w->wal.data + w->at, &header, first ? 40 : 24);
    w->at += first ? 40 : 24;
}

/* Writes a record of resource manager 0 with up to 255 bytes of main data, or none. */
static void write_record(wal_writer *w, uint8_t info, uint32_t size)
{
    char record[300] = { [16] = (char)info, [24] = (char)255, [25] = (char)(size - 26) };
    if (w->at % w->page_size == 0)
        start_page(w, 0);
    memcpy(record, &size, sizeof size);
    memcpy(record + 8, &w->previous, sizeof w->previous);
    reseal(record);
    w->previous = SAMPLE_START + w->at;
    for (uint32_t i = 0; i < size; i++) {
        if (w->at % w->page_size == 0)
            start_page(w, size - i);
        w->wal.data[w->at++] = record[i];
    }
    w->at = (w->at + 7) / 8 * 8;
}

/* Layouts that a server rarely makes, or makes only when it is built with another page size. */
Test(wal_reader, follows_a_switch_wherever_it_lies)
{
    static const size_t page_sizes[] = { 1024, 8192, 65536 };
    for (size_t i = 0; i < COUNT_OF(page_sizes) * 8; i++) {
        wal_writer w = { .wal = zeroed((size_t)3 * MEBIBYTE), .page_size = page_sizes[i / 8] };
        size_t place = (i % 8 < 4 ? w.page_size : MEBIBYTE) - (1 + i % 4) * 8;
        size_t written = 2;
        for (; w.at < place; written++)
            write_record(&w, 0x20, place - w.at > 280 ? 200 : (uint32_t)(place - w.at));
        write_record(&w, 0x40, 24);
        walsift_lsn after_switch = SAMPLE_START + w.at;
        w.at = (w.at + MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE;
        write_record(&w, 0x20, 100);

        memory_wal m = memory_wal_open(w.wal, (walsift_wal_reader_options){ 0 });
        memory_wal late = memory_wal_open(w.wal, (walsift_wal_reader_options){ .start_lsn = after_switch });
        size_t count = 0;
        cr_expect_eq(drain(&m, &count), WALSIFT_END, "case %zu: %s", i, m.error.message);
        cr_expect_eq(count, written, "case %zu", i);
        cr_expect_eq(drain(&late, &count), WALSIFT_END, "case %zu: %s", i, late.error.message);
        cr_expect_eq(count, written + 1, "case %zu", i);
        walsift_wal_reader_free(m.reader);
        walsift_wal_reader_free(late.reader);
    }
}

/* No server of this version has been tried, so the WAL is made by what its source says. */
Test(wal_reader, takes_the_page_flags_of_postgresql_19)
{
    enum {
        PAGE = 1024
    };
    static const struct {
        uint16_t magic, flag;
        size_t records;
    } rows[] = { { 0xD118, 8, 5 }, { 0xD120, 4, 5 }, { 0xD121, 4, 5 }, { 0xD120, 8, 4 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        wal_writer w = { .wal = zeroed((size_t)4 * PAGE), .page_size = PAGE };
        while (w.at < PAGE - 200)
            write_record(&w, 0x20, 200);
        walsift_lsn last_whole = w.previous;
        write_record(&w, 0x20, 200);
        w.at = PAGE;
        w.previous = last_whole;
        write_record(&w, 0x20, 100);
        memcpy(w.wal.data, &rows[i].magic, sizeof rows[i].magic);
        memcpy(w.wal.data + PAGE, (uint16_t[]){ rows[i].magic, rows[i].flag }, 4);
        memory_wal m = memory_wal_open(w.wal, (walsift_wal_reader_options){ 0 });
        size_t count = 0;
        walsift_status status = drain(&m, &count);
        cr_expect_eq(count, rows[i].records, "row %zu: %d, %s", i, status, m.error.message);
        walsift_wal_reader_free(m.reader);
    }
}
