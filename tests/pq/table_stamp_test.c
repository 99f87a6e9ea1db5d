#include "pq/poll/table_stamp.h"
#include "support/support.h"

static published_table sample(void)
{
    static published_column column = { .xmin = 9, .collation = 100, .labels = "20 7 22 8" };
    const walsift_column *columns[] = { NEW_COLUMN(.name = "v", .type_oid = WALSIFT_OID_TEXT, .typmod = -1,
                                                   .number = 2) };
    walsift_relation_options options = { sizeof options, 1, .name = "t", .column_count = 1,
                                         .columns = columns };
    published_table table = { .columns = &column,
                              .highest_number = 2,
                              .membership = 6,
                              .specs = 3,
                              .file = 16400,
                              .toast = 4,
                              .label = 7 };
    cr_assert_eq(walsift_relation_new(&options, &table.relation, NULL), WALSIFT_OK);
    return table;
}

/* Checkpoints hold stamps, so a change here would have every table copied again. */
Test(table_stamp, is_the_frozen_one)
{
    published_table table = sample();
    table.partitions = &(published_partition){ .oid = 30, .file = 31, .ties = 33, .bounds = "v IN (1)" };
    table.partition_count = 1;
    buffer stamp = { .allocator = &(walsift_allocator){ 0 } };
    walsift_stamp_write(&table, WALSIFT_STREAM_RANGE_RESETS, &stamp);
    cr_expect(blob_equal((blob){ stamp.data, stamp.size, 0 },
                         frozen_fixture("tests/pq/fixtures/version-2.stamp", stamp.data, stamp.size)));
    cursor partitions = walsift_stamp_partitions(buffer_bytes(&stamp));
    cr_expect_str_eq(walsift_stamp_next_partition(&partitions).bounds, "v IN (1)");
    cr_expect_eq(walsift_stamp_next_partition(&partitions).oid, 0);
    walsift_buffer_free(&stamp);
    walsift_relation_release(table.relation);
}

Test(table_stamp, version_1_holds_until_the_table_changes)
{
    published_table table = sample();
    char old[] = "\1\0\0\0\0\0\0\0\5"
                 "ffff\0\0\0\5\0\0\0\7"
                 "\0\0\0\0cccc";
    store_u32(old + 9, fold_hash(hash_text(EMPTY_HASH, "16400")));
    store_u32(old + 25, fold_hash(hash_text(hash_text(hash_text(EMPTY_HASH, "v"), "25"), "-1")));
    cr_expect_eq(hash_text(EMPTY_HASH, ""), UINT64_C(0xaf63bd4c8601b7df));
    walsift_bytes stamp = { old, sizeof old - 1 };
    cr_expect_null(walsift_stamp_find_damage(stamp, &table, NULL, 0));
    table.file++;
    cr_expect_not_null(walsift_stamp_find_damage(stamp, &table, NULL, 0));
    walsift_relation_release(table.relation);
}
