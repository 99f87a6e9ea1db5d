#include "pq/copy/table_fingerprint.h"
#include "support/support.h"

/* Checkpoints hold fingerprints, so a change here would have every table copied again. */
Test(sync, the_table_fingerprint_is_frozen)
{
    static const char frozen[] = "\1"
                                 "\xaf\x63\xbd\x4c\x86\x01\xb7\xdf"
                                 "\0\0\0\3"
                                 "\0\0\0\5"
                                 "\0\0\0\7"
                                 "\0\0\0\0"
                                 "\0\0\0\x09";
    char fingerprint[sizeof frozen - 1] = { 0 };
    cr_assert_eq(walsift_fingerprint_size(2), sizeof fingerprint);
    walsift_fingerprint_set_head(fingerprint, &(fingerprint_head){ walsift_fingerprint_hash(EMPTY_HASH, ""),
                                                                   2, 4, UINT64_C(6) << 32 });
    walsift_fingerprint_set_column(fingerprint, 2, 8);
    walsift_bytes old = { frozen, sizeof fingerprint };
    cr_expect_eq(walsift_fingerprint_compare(old, (walsift_bytes){ fingerprint, sizeof fingerprint }, 0),
                 FINGERPRINT_SAME);
    fingerprint[0]++;
    cr_expect_eq(walsift_fingerprint_compare(old, (walsift_bytes){ fingerprint, sizeof fingerprint }, 0),
                 FINGERPRINT_OUTDATED);
}
