#include "fixture.h"

#include "expr/checksum.h"

Test(expr_time_zone, a_program_names_the_zone_only_if_it_depends_on_it)
{
    static const char local[] = "to_timestamp(n) > '2024-03-01'";
    static const struct {
        const char *zone, *filter, *wanted;
    } rows[] = {
        { NULL, local, "" },
        { "UTC", local, "UTC" },
        { "Etc/Greenwich", local, "UTC" },
        { "GMT+0", local, "UTC" },
        { "9", local, "+09" },
        { "Etc/GMT-9", local, "+09" },
        { "<-0330>+03:30", local, "-03:30" },
        { "UTC", "to_timestamp(n)::date = '2024-03-01'", "UTC" },
        { "UTC", "to_timestamp(0)::date = '1970-01-01'", "UTC" },
        { "Asia/Tokyo", "s::timestamptz IS NULL", "Asia/Tokyo" },
        { "Asia/Tokyo", "to_timestamp(n) > '2024-03-01 00:00+09'", "(none)" },
        { "9", "to_timestamp(n) + '1 hour' > 'epoch'", "(none)" },
        { "9", "s::timestamp::date = '2024-03-01'", "(none)" },
        { NULL, "key = 1", "(none)" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_catalog *catalog;
        walsift_database_facts facts = { .struct_size = sizeof facts, .time_zone = rows[i].zone };
        cr_assert(!walsift_catalog_new(NULL, &catalog, NULL) &&
                  !walsift_catalog_set_database(catalog, &facts, NULL));
        walsift_program *program;
        filter_setup t = { .catalog = catalog };
        cr_assert_eq(fixture_compile(&t, rows[i].filter, &program), WALSIFT_OK, "%s", t.error.message);
        walsift_catalog_free(catalog);
        const char *zone = walsift_program_time_zone(program);
        cr_expect_str_eq(zone ? zone : "(none)", rows[i].wanted, "row %zu, %s: %s", i, rows[i].filter, zone);
        walsift_program_free(program);
    }
}
