/* The public accessors, without a server. */
#include "support/support.h"
#include "types/scan.h"
#include "types/type.h"

#include <locale.h>
#include <stdlib.h>
#include <walsift/value.h>

#define COLUMN(oid)                                                                                          \
    (&(walsift_column){ .struct_size = sizeof(walsift_column), .name = "c", .type_oid = (oid), .typmod = -1 })
#define TEXT(text) (&(walsift_value){ text, (uint32_t)strlen(text), WALSIFT_VALUE_TEXT })
#define BINARY(literal) (&(walsift_value){ literal, sizeof(literal) - 1, WALSIFT_VALUE_BINARY })

enum {
    OID_INT4_ARRAY = 1007,
    OID_REGCLASS = 2205
};

static walsift_value_reader *reader;
static walsift_error error;

static void start(void)
{
    cr_assert_eq(walsift_value_reader_new(NULL, &reader, NULL), WALSIFT_OK);
}

static void finish(void)
{
    walsift_value_reader_free(reader);
}

TestSuite(types_value, .init = start, .fini = finish);

Test(types_value, tells_the_three_kinds_of_absence_apart)
{
    static const struct {
        uint32_t kind;
        const char *status;
    } rows[] = { { WALSIFT_VALUE_NULL, "WALSIFT_IS_NULL" },
                 { WALSIFT_VALUE_UNCHANGED, "WALSIFT_IS_UNCHANGED" },
                 { WALSIFT_VALUE_NOT_SENT, "WALSIFT_IS_NOT_SENT" },
                 { 'x', "WALSIFT_ERR_USAGE" } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_value value = { .kind = rows[i].kind };
        int64_t number = 7;
        walsift_bytes text;
        const walsift_array *items;
        walsift_status statuses[] = { walsift_value_int64(reader, COLUMN(OID_INT4), &value, &number, NULL),
                                      walsift_value_text(reader, COLUMN(OID_REGCLASS), &value, &text, NULL),
                                      walsift_value_array(reader, COLUMN(OID_INT4_ARRAY), &value, &items,
                                                          NULL) };
        for (size_t k = 0; k < COUNT_OF(statuses); k++)
            cr_expect_str_eq(walsift_status_name(statuses[k]), rows[i].status);
        cr_expect_eq(number, 7, "%s: the result is left alone", rows[i].status);
    }
}

Test(types_value, names_the_column_and_the_cause_but_not_the_value)
{
    int64_t number;
    walsift_bytes text;
    walsift_date date;
    cr_expect_eq(walsift_value_int64(reader, COLUMN(OID_TEXT), TEXT("1"), &number, &error),
                 WALSIFT_ERR_USAGE);
    cr_expect_str_eq(error.message, "column \"c\": this accessor does not take type text");
    cr_expect_eq(walsift_value_int64(reader, COLUMN(OID_INT4), TEXT("secret"), &number, &error),
                 WALSIFT_ERR_VALUE);
    cr_expect_str_eq(error.message, "column \"c\": invalid input syntax for type integer");
    cr_expect_eq(walsift_value_text(reader, COLUMN(OID_REGCLASS), BINARY("x"), &text, &error),
                 WALSIFT_ERR_UNSUPPORTED);
    cr_expect(strstr(error.message, "type regclass"));
    static const char *const guesses[] = { "01/02/2024",
                                           "01.02.2024",
                                           "24-01-02",
                                           "today",
                                           "now",
                                           "2024-01-02 12:00 CET",
                                           "2024-01-02 12:00 EST",
                                           "2024-01-02 12:00 UTC+3" };
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        cr_expect_eq(walsift_value_date(reader, COLUMN(OID_DATE), TEXT(guesses[i]), &date, NULL),
                     WALSIFT_ERR_UNSUPPORTED, "%s", guesses[i]);
}

Test(types_value, keeps_a_name_that_has_outgrown_63_bytes_in_utf8)
{
    const char *name = "éééééééééééééééééééééééééééééééééééééééé";
    walsift_bytes bytes;
    cr_assert_eq(walsift_value_bytes(reader, COLUMN(OID_NAME), TEXT(name), &bytes, NULL), WALSIFT_OK);
    cr_expect_eq(bytes.size, strlen(name));
}

Test(types_value, takes_json_of_any_depth)
{
    enum {
        DEPTH = 200000
    };
    char *nested = test_memory(2 * DEPTH + 1);
    memset(nested, '[', DEPTH);
    memset(nested + DEPTH, ']', DEPTH);
    for (int i = 0; i < 2; i++) {
        walsift_bytes text;
        cr_assert_eq(walsift_value_json(reader, COLUMN(i ? OID_JSONB : OID_JSON), TEXT(nested), &text, NULL),
                     WALSIFT_OK);
        cr_expect(text.size == 2 * DEPTH && memcmp(text.data, nested, text.size) == 0);
    }
    nested[DEPTH] = '}';
    cr_expect_eq(walsift_value_json(reader, COLUMN(OID_JSON), TEXT(nested), &(walsift_bytes){ 0 }, NULL),
                 WALSIFT_ERR_VALUE);
}

Test(types_value, follows_domains_and_arrays_through_the_facts)
{
    static const struct {
        const char *name;
        uint32_t oid, kind, base_oid, resolved;
    } rows[] = { { "score", 20001, WALSIFT_TYPE_DOMAIN, OID_INT4, OID_INT4 },
                 { "high_score", 20002, WALSIFT_TYPE_DOMAIN, 20001, OID_INT4 },
                 { "_high_score", 20003, WALSIFT_TYPE_ARRAY, 20002, OID_INT4_ARRAY },
                 { "mood", 20004, WALSIFT_TYPE_ENUM, 0, OID_ANYENUM },
                 { "_mood", 20005, WALSIFT_TYPE_ARRAY, 20004, 2277 },
                 { "composite", 20006, WALSIFT_TYPE_OTHER, 0, 0 },
                 { "circle", 20007, WALSIFT_TYPE_DOMAIN, 20007, 0 },
                 { "array_of_arrays", 20008, WALSIFT_TYPE_ARRAY, 20003, 0 } };
    walsift_catalog *catalog;
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    walsift_value_reader_options options = { .struct_size = sizeof options, .catalog = catalog };
    walsift_value_reader *informed;
    cr_assert_eq(walsift_value_reader_new(&options, &informed, NULL), WALSIFT_OK);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_type_facts facts = { .struct_size = sizeof facts,
                                     .oid = rows[i].oid,
                                     .schema = "public",
                                     .name = rows[i].name,
                                     .kind = rows[i].kind,
                                     .base_oid = rows[i].base_oid };
        cr_assert_eq(walsift_catalog_set_type(catalog, &facts, NULL), WALSIFT_OK);
        cr_expect_eq(walsift_value_type(informed, COLUMN(rows[i].oid)), rows[i].resolved, "%s", rows[i].name);
        cr_expect_eq(walsift_value_type(reader, COLUMN(rows[i].oid)), 0, "%s without facts", rows[i].name);
    }
    const walsift_array *moods;
    walsift_bytes label;
    cr_assert_eq(walsift_value_array(informed, COLUMN(20005), TEXT("{sad,ok}"), &moods, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_value_bytes(informed, moods->element, &moods->values[1], &label, NULL), WALSIFT_OK);
    cr_expect_eq(bytes_compare(label, bytes_of("ok")), 0);
    walsift_value_reader_free(informed);
    walsift_catalog_free(catalog);
}

/* Reads a row of values that each need memory. */
static walsift_status read_row(walsift_value_reader *with)
{
    walsift_bytes text;
    const walsift_array *items;
    double real;
    const char *digits = format_text("%0900d.5", 1);
    walsift_value_reader_reset(with);
    TRY(walsift_value_json(with, COLUMN(OID_JSONB), TEXT("{\"b\":[1e900,\"\\u00e9\"],\"a\":{}}"), &text,
                           &error));
    TRY(walsift_value_numeric(with, COLUMN(OID_NUMERIC), TEXT("1e5000"), &text, &error));
    TRY(walsift_value_double(with, COLUMN(OID_NUMERIC), TEXT(digits), &real, &error));
    TRY(walsift_value_bytes(with, COLUMN(OID_BYTEA), TEXT(digits), &text, &error));
    TRY(walsift_value_array(with, COLUMN(OID_TEXT_ARRAY), TEXT("{\"a\\\\b\",NULL,c}"), &items, &error));
    return walsift_value_text(with, COLUMN(OID_NUMERIC), BINARY("\0\1\x20\0\0\0\0\0\0\1"), &text, &error);
}

static walsift_status open_reader(const walsift_allocator *allocator, walsift_value_reader **out)
{
    walsift_value_reader_options options = { .struct_size = sizeof options, .allocator = allocator };
    return walsift_value_reader_new(&options, out, &error);
}

Test(types_value, survives_each_failed_allocation)
{
    test_allocator a = { .refused = 1 };
    for (size_t n = 1; a.refused; n++) {
        walsift_value_reader *fragile;
        walsift_status status = open_reader(test_allocator_init(&a, n, FAIL_ONCE), &fragile);
        if (status == WALSIFT_OK) {
            status = read_row(fragile);
            cr_expect(!a.refused || read_row(fragile) == WALSIFT_OK, "it works again after failure %zu", n);
        }
        walsift_value_reader_free(fragile);
        cr_assert_eq(a.live, 0);
        cr_assert_eq(status, a.refused ? WALSIFT_ERR_NOMEM : WALSIFT_OK);
    }
    cr_expect_gt(a.calls, 3);
}

Test(types_value, allocates_nothing_once_warm)
{
    test_allocator a;
    walsift_value_reader *counted;
    cr_assert_eq(open_reader(test_allocator_init(&a, 0, FAIL_NEVER), &counted), WALSIFT_OK);
    size_t warm = 0;
    for (int row = 0; row < 20; row++) {
        cr_assert_eq(read_row(counted), WALSIFT_OK);
        warm = row < 3 ? a.calls : warm;
    }
    cr_expect_eq(a.calls, warm);
    walsift_value_reader_free(counted);
}

/* In Turkish the decimal point is a comma, and the lower case of I is not i. */
Test(types_value, ignores_the_hosts_locale)
{
    process_output(ARGS("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", scratch_path("comma")), NO_INPUT);
    cr_assert_eq(setenv("LOCPATH", scratch_path(""), 1), 0);
    cr_assert(setlocale(LC_ALL, "comma"));
    cr_assert_str_eq(localeconv()->decimal_point, ",");
    double real;
    walsift_bytes text;
    walsift_interval span;
    cr_assert_eq(walsift_value_double(reader, COLUMN(OID_FLOAT8), TEXT("0.30000000000000004"), &real, NULL),
                 WALSIFT_OK);
    cr_expect_eq(real, 0.30000000000000004);
    cr_expect_eq(walsift_value_double(reader, COLUMN(OID_FLOAT8), TEXT("INFINITY"), &real, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_value_double(reader, COLUMN(OID_FLOAT8), TEXT("1,5"), &real, NULL),
                 WALSIFT_ERR_VALUE);
    cr_assert_eq(walsift_value_text(reader, COLUMN(OID_FLOAT4), BINARY("\x3F\xC0\0\0"), &text, NULL),
                 WALSIFT_OK);
    cr_expect_eq(bytes_compare(text, bytes_of("1.5")), 0);
    cr_assert_eq(walsift_value_interval(reader, COLUMN(OID_INTERVAL), TEXT("1.5 MINUTES"), &span, NULL),
                 WALSIFT_OK);
    cr_expect_eq(span.microseconds, 90000000);
    cr_assert(setlocale(LC_ALL, "C"));
}
