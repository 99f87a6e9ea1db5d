/* The limits of docs/limits.md, and lengths that lie, with an allocator that has only a mebibyte to give. */
#include "expr/fixture.h"
#include "stream/scripted_stream.h"
#include "wal/sample.h"

#include "base/crc32c.h"
#include "base/cursor.h"
#include "pgoutput/wire.h"

enum {
    CAP_BYTES = 1 << 20,
    FAR_TOO_DEEP = 100000
};

static const uint32_t lies[] = { 0x00FFFFFF, 0x07FFFFFF, 0x3FFFFFF0, 0x7FFFFFFF, 0xFFFFFFFF };

static test_allocator capped;

static void start(void)
{
    test_allocator_init(&capped, 0, FAIL_NEVER);
    capped.cap_bytes = CAP_BYTES;
}

static void finish(void)
{
    cr_expect(capped.calls > 0 && capped.refused == 0 && capped.live == 0,
              "%zu calls, %zu refused, %zu leaks", capped.calls, capped.refused, capped.live);
}

TestSuite(limits, .init = start);

static const char *repeated(const char *text, size_t count)
{
    blob all = { 0 };
    for (size_t i = 0; i < count; i++)
        blob_add(&all, text, strlen(text));
    return blob_keep(all).data;
}

static scripted_result run_capped(blob input, uint64_t max_message_bytes)
{
    return scripted_run(&(stream_setup){ .stream = { .allocator = &capped.allocator,
                                                     .max_message_bytes = max_message_bytes } },
                        input);
}

Test(limits, a_message_is_refused_by_its_header_and_gets_memory_only_as_it_arrives)
{
    char frame[FRAME_HEADER_BYTES + 1000] = "d";
    store_u32(frame + 1, INT32_MAX);
    cr_expect_eq(run_capped((blob){ frame, FRAME_HEADER_BYTES, 0 }, 1 << 30).status, WALSIFT_ERR_LIMIT);
    cr_expect_eq(run_capped((blob){ frame, sizeof frame, 0 }, 0).status, WALSIFT_ERR_TRUNCATED);
    finish();
}

Test(limits, a_table_has_up_to_1664_columns)
{
    const char *columns = repeated(",v", 1663);
    cr_expect_eq(run_capped(script_capture(format_text("B1 Ra(id%s) Ia(1%s) C", columns, columns)), 0).status,
                 WALSIFT_END);
    scripted_result result = run_capped(script_capture(format_text("B1 Ra(id,w%s) C", columns)), 0);
    cr_expect(result.status == WALSIFT_ERR_LIMIT && strstr(result.error.message, "the limit is 1664"));
    result = run_capped(script_capture(format_text("B1 %s", repeated("Y ", FAR_TOO_DEEP))), 0);
    cr_expect(result.status == WALSIFT_ERR_PROTOCOL && strstr(result.error.message, "more Type messages"));
    finish();
}

Test(limits, the_facts_refuse_names_of_over_a_kibibyte)
{
    walsift_catalog *catalog;
    walsift_catalog_options options = { sizeof options, 0, &capped.allocator };
    walsift_table_facts table = { .struct_size = sizeof table, .schema = "s", .name = repeated("n", 1021) };
    cr_assert_eq(walsift_catalog_new(&options, &catalog, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_catalog_set_table(catalog, &table, NULL), WALSIFT_OK);
    table.name = repeated("n", (size_t)2 * CAP_BYTES);
    cr_expect_eq(walsift_catalog_set_table(catalog, &table, NULL), WALSIFT_ERR_LIMIT);
    walsift_catalog_free(catalog);
    finish();
}

Test(limits, a_filter_that_is_too_long_or_too_deep_is_refused_before_it_takes_memory)
{
    const char *filters[] = {
        repeated("b OR ", 4 << 20),
        format_text("%sb", repeated("(", FAR_TOO_DEEP)),
        format_text("%sb", repeated("NOT ", FAR_TOO_DEEP)),
        format_text("n%s", repeated(" + 1", FAR_TOO_DEEP)),
    };
    filter_setup t = { .allocator = &capped.allocator };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        cr_expect_eq(fixture_run(&t, filters[i]), WALSIFT_ERR_LIMIT, "filter %zu: %s", i, t.error.message);
    finish();
}

/* Tries each lie at each offset, and returns how many were refused. */
static size_t tell_lies(blob input, walsift_status (*take)(blob input))
{
    cr_assert_geq(take(input), 0);
    blob changed = { test_memory(input.size), input.size, 0 };
    size_t refused = 0;
    for (size_t at = 0; at + 4 <= input.size; at++) {
        for (size_t i = 0; i < COUNT_OF(lies); i++) {
            store_u32((char *)memcpy(changed.data, input.data, input.size) + at, lies[i]);
            refused += take(changed) < 0;
            if (capped.refused)
                fail_test("0x%08X at byte %zu takes more than the cap", lies[i], at);
        }
    }
    return refused;
}

#define BYTES(literal) ((blob){ (char[]){ literal }, sizeof(literal) - 1, 0 })

static walsift_status take_saved(blob input)
{
    return scripted_run(&(stream_setup){ .stream = { .allocator = &capped.allocator,
                                                     .framing = WALSIFT_FRAMING_DETECT } },
                        input)
        .status;
}

Test(limits, no_length_in_a_stream_takes_much_memory)
{
    blob capture = script_capture("B1 Y Ra Ia(1,x) Ta Mx C S2 Ra UaK(1,-)(2,x) E c2");
    cr_expect_gt(tell_lies(capture, take_saved), 100);
    cr_expect_gt(tell_lies(capture_messages(capture, NULL), take_saved), 100);
    finish();
}

static walsift_status take_copy_row(blob input)
{
    walsift_copy_reader_options options = { sizeof options, 0, &capped.allocator, fixture_relation(),
                                            "bbbbbbbb" };
    walsift_copy_reader *reader;
    const walsift_event *row;
    cr_assert_eq(walsift_copy_reader_new(&options, &reader, NULL), WALSIFT_OK);
    walsift_status status = walsift_copy_reader_read(reader, input.data, input.size, &row, NULL);
    walsift_copy_reader_free(reader);
    walsift_relation_release(options.relation);
    return status;
}

Test(limits, no_length_in_a_copied_row_takes_much_memory)
{
    blob row = { 0 };
    blob_add(&row, "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0\0\10", 21);
    for (int i = 0; i < FIXTURE_COLUMNS; i++)
        blob_add(&row, "\0\0\0\1x", 5);
    cr_expect_gt(tell_lies(blob_keep(row), take_copy_row), 100);
    finish();
}

/* Its first four bytes are the type. */
static walsift_status take_value(blob input)
{
    walsift_value_reader_options options = { sizeof options, 0, &capped.allocator, NULL };
    walsift_column column = {
        .struct_size = sizeof column, .name = "c", .type_oid = load_u32(input.data), .typmod = -1
    };
    walsift_value value = { input.data + 4, (uint32_t)input.size - 4, WALSIFT_VALUE_BINARY };
    walsift_value_reader *reader;
    walsift_bytes text;
    cr_assert_eq(walsift_value_reader_new(&options, &reader, NULL), WALSIFT_OK);
    walsift_status status = walsift_value_text(reader, &column, &value, &text, NULL);
    walsift_value_reader_free(reader);
    return status;
}

Test(limits, no_length_in_a_binary_value_takes_much_memory)
{
    const blob values[] = {
        /* text[] of 1 by 1, numeric and varbit. */
        BYTES("\0\0\3\361\0\0\0\2\0\0\0\0\0\0\0\31\0\0\0\1\0\0\0\1\0\0\0\1\0\0\0\1\0\0\0\1x"),
        BYTES("\0\0\6\244\0\1\0\0\0\0\0\0\0\7"),
        BYTES("\0\0\6\32\0\0\0\10\377"),
    };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        cr_expect_gt(tell_lies(values[i], take_value), 20, "value %zu", i);
    finish();
}

/* The checksum is made right, or it would refuse every lie. */
static walsift_bytes sealed_again(blob input)
{
    store_u32(input.data + input.size - 4, walsift_crc32c(0, input.data, input.size - 4));
    return (walsift_bytes){ input.data, input.size };
}

static walsift_status take_checkpoint(blob input)
{
    walsift_stream_options options = { .struct_size = sizeof options,
                                       .flags = WALSIFT_STREAM_SYNC,
                                       .allocator = &capped.allocator,
                                       .checkpoint = sealed_again(input) };
    walsift_stream *stream;
    walsift_status status = walsift_stream_new(&options, &stream, NULL);
    walsift_stream_free(stream);
    return status;
}

static walsift_status take_xid_set(blob input)
{
    walsift_xid_set_options options = { sizeof options, 0, &capped.allocator };
    walsift_xid_set *set;
    cr_assert_eq(walsift_xid_set_new(&options, &set, NULL), WALSIFT_OK);
    walsift_status status = walsift_xid_set_load(set, sealed_again(input).data, input.size, NULL);
    walsift_xid_set_free(set);
    return status;
}

Test(limits, no_length_in_saved_state_takes_much_memory)
{
    cr_expect_gt(
        tell_lies(file_read(SOURCE_ROOT "/tests/stream/fixtures/sync-1.checkpoint"), take_checkpoint), 50);
    walsift_xid_set *set;
    walsift_bytes saved;
    cr_assert(!walsift_xid_set_new(NULL, &set, NULL) && !walsift_xid_set_add(set, 700, NULL) &&
              !walsift_xid_set_save(set, &saved, NULL));
    blob copy = { 0 };
    blob_add(&copy, saved.data, saved.size);
    walsift_xid_set_free(set);
    cr_expect_gt(tell_lies(blob_keep(copy), take_xid_set), 20);
    finish();
}

Test(limits, no_length_of_a_wal_record_takes_much_memory)
{
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        blob wal = sample_wal();
        memcpy(wal.data + SAMPLE_LAST_RECORD - SAMPLE_START, &lies[i], sizeof lies[i]);
        memory_wal m = memory_wal_open(wal, (walsift_wal_reader_options){ .allocator = &capped.allocator });
        const walsift_wal_record *record;
        size_t records = 0;
        while (memory_wal_next(&m, &record) == WALSIFT_OK)
            records++;
        cr_expect_eq(records, SAMPLE_RECORDS - 1);
        walsift_wal_reader_free(m.reader);
    }
    finish();
}

static void encode(void *encoder, const walsift_event *event)
{
    walsift_bytes bytes;
    cr_assert_eq(walsift_encoder_write(encoder, event, &bytes, NULL), WALSIFT_OK);
}

Test(limits, the_memory_of_a_huge_row_is_given_back)
{
    enum {
        HUGE_BYTES = 17 << 20
    };
    test_allocator a;
    walsift_encoder_options options = { .struct_size = sizeof options,
                                        .allocator = test_allocator_init(&a, 0, FAIL_NEVER) };
    walsift_encoder *encoder;
    cr_assert_eq(walsift_encoder_new(&options, &encoder, NULL), WALSIFT_OK);
    stream_setup r = {
        .stream = { .flags = WALSIFT_STREAM_OFFLINE, .allocator = &a.allocator, .memory_budget = 1 << 16 },
        .specs = "a WHERE (v || 'x' <> '')",
        .watch = encode,
        .context = encoder
    };
    walsift_stream *stream = scripted_stream_new(&r);
    blob capture = script_capture(format_text("S1 Ra!(id,v) Ia(1,%0*d) Ia(2,x) E c1", HUGE_BYTES, 0));
    scripted_feed(&r, stream, (blob){ capture.data, HUGE_BYTES / 2, 0 });
    blob rest = { capture.data + HUGE_BYTES / 2, capture.size - HUGE_BYTES / 2, 0 };
    cr_expect_eq(scripted_feed(&r, stream, rest).counters.rows_kept, 2);
    cr_expect(a.peak_bytes > 3 * (size_t)HUGE_BYTES && a.live_bytes < CAP_BYTES, "%zu bytes, after %zu",
              a.live_bytes, a.peak_bytes);
    walsift_stream_free(stream);
    walsift_encoder_free(encoder);
}
