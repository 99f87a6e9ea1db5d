#include "expr/keys.h"
#include "oracle.h"

#include <string.h>

typedef void case_check(oracle *o, const char *expression, verdict wanted);

static bool is_too_new(const test_server *s, const char *line)
{
    return s->version < 14 && (strcmp(line, "n > 'Infinity'") == 0 || strncmp(line, "j[", 2) == 0);
}

static void check_file(const char *path, case_check *check)
{
    oracle o;
    oracle_open_cases(&o);
    verdict wanted = AGREED;
    size_t checked = 0;
    for (char *line, *rest = file_read(path).data; (line = strsep(&rest, "\n"));) {
        if (line[0] == '[') {
            wanted = strcmp(line, "[refused]") == 0         ? BOTH_REFUSED
                     : strcmp(line, "[not-supported]") == 0 ? WE_LACK_IT
                                                            : AGREED;
        } else if (line[0] && line[0] != '#') {
            check(&o, line, is_too_new(o.server, line) ? BOTH_REFUSED : wanted);
            checked++;
        }
    }
    cr_expect_gt(checked, 100);
    oracle_close(&o);
}

/* As the server prints it, plainly (which is how pg_publication_tables does) and prettily. */
static void expect_printed(oracle *o, const char *expression, verdict wanted)
{
    if (wanted != AGREED)
        return;
    server_sql(o->server, "ALTER TABLE t ADD CONSTRAINT printed CHECK (%s\n) NOT VALID", expression);
    for (int pretty = 0; pretty < 2; pretty++)
        oracle_expect(
            o,
            server_value(
                o->server,
                "SELECT pg_get_expr(conbin, conrelid, %d::bool) FROM pg_constraint WHERE conname = 'printed'",
                pretty),
            AGREED);
    server_sql(o->server, "ALTER TABLE t DROP CONSTRAINT printed");
}

Test(expr_cases, agree_on_every_row)
{
    check_file(SOURCE_ROOT "/tests/filter-cases/expressions.txt", oracle_expect);
}

Test(expr_cases, agree_as_the_server_prints_them)
{
    check_file(SOURCE_ROOT "/tests/filter-cases/expressions.txt", expect_printed);
}

Test(expr_cases, agree_in_the_corners)
{
    check_file(SOURCE_ROOT "/tests/expr/corners.txt", oracle_expect);
}

static void expect_as_written_and_printed(oracle *o, const char *expression, verdict wanted)
{
    oracle_expect(o, expression, wanted);
    /* The server prints the ranges of a multirange's constructor after VARIADIC. */
    if (!strstr(expression, "multirange(ri,"))
        expect_printed(o, expression, wanted);
}

Test(expr_cases, agree_on_the_further_types)
{
    if (server_new(NULL)->version < 14)
        cr_skip_test("multiranges came with PostgreSQL 14");
    check_file(SOURCE_ROOT "/tests/expr/types.txt", expect_as_written_and_printed);
}

Test(expr_cases, the_router_indexes_only_those_further_types_that_compare_by_their_bytes)
{
    static const struct {
        const char *filter;
        bool indexed;
    } rows[] = {
        { "path = 'a.b'", true },         { "bits = B'1010'", true }, { "paths @> '{a}'::ltree[]", true },
        { "paths @> 'a'::ltree", false }, { "mail = 'a'", false },    { "'a' = ANY (mails)", false },
        { "ri = '[1,5)'", false }
    };
    if (server_new(NULL)->version < 14)
        cr_skip_test("multiranges came with PostgreSQL 14");
    oracle o;
    oracle_open_cases(&o);
    walsift_program_options options = { .struct_size = sizeof options, .catalog = o.catalog };
    arena memory = { .allocator = &(walsift_allocator){ 0 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_expr *expr;
        row_key *key;
        cr_assert_eq(walsift_expr_new(rows[i].filter, NULL, &expr, NULL), WALSIFT_OK);
        cr_assert_eq(walsift_keys_extract(expr, o.rows[0][0]->relation, &options, &memory, &key, &o.error),
                     WALSIFT_OK, "%s: %s", rows[i].filter, o.error.message);
        cr_expect_eq(key != NULL, rows[i].indexed, "%s", rows[i].filter);
        walsift_expr_free(expr);
    }
    walsift_arena_free(&memory);
    oracle_close(&o);
}
