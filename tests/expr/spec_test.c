#include "fixture.h"

#include <string.h>
#include <walsift/spec.h>

static const char *describe(const walsift_spec *spec)
{
    blob text = { 0 };
    const walsift_spec_table *table;
    for (uint32_t i = 0; (table = walsift_spec_table_at(spec, i)); i++) {
        blob_printf(&text, "%s[%s|%s", table->only ? "only" : "", table->schema,
                    table->name ? table->name : "*");
        for (uint32_t column = 0; column < table->column_count; column++)
            blob_printf(&text, " %s", table->columns[column]);
        if (table->name_pattern)
            blob_printf(&text, " like %s", table->name_pattern);
        for (uint32_t k = 0; k < table->except_table_count; k++) {
            const walsift_spec_table *left = table->except_tables[k];
            blob_printf(&text, " -%s|%s", left->schema,
                        left->name           ? left->name
                        : left->name_pattern ? left->name_pattern
                                             : "*");
        }
        for (uint32_t k = 0; k < table->except_column_count; k++)
            blob_printf(&text, " -%s", table->columns[k]);
        for (uint32_t k = 0; k < table->update_column_count; k++)
            blob_printf(&text, " of %s", table->update_columns[k]);
        for (uint32_t k = 0; k < table->subquery_count; k++)
            blob_printf(&text, " from %s|%s", table->subquery_tables[k]->schema,
                        table->subquery_tables[k]->name);
        blob_printf(&text, "%s]%u", table->where ? " ?" : "", table->actions);
    }
    return blob_keep(text).data;
}

Test(spec, reads_what_a_publication_takes)
{
    static const char *const rows[][2] = {
        { "Orders", "[public|orders]15" },
        { "sales.\"Orders\" (id, Total) WHERE (total > 100);", "[sales|Orders id total ?]15" },
        { "\"a.b\".\"Order \"\"x\"\"\" (\"select\")", "[a.b|Order \"x\" select]15" },
        { "TABLES LIKE 'log\\_%', TABLES LIKE 's\\._.%' WHERE (x)",
          "[public|* like log\\_%]15[s\\._|* like % ?]15" },
        { "ALL TABLES EXCEPT (TABLE a, s.b, TABLES IN SCHEMA r, q, TABLES LIKE '%.x%') EXCEPT COLUMNS (c)",
          "[%|* like % -public|a -s|b -r|* -q|* -%|x% -c]15" },
        { "TABLES IN SCHEMA s EXCEPT TABLE (s.a), r", "[s|* -s|a]15[r|*]15" },
        { "a EXCEPT (x, Y) UPDATE OF (z) WHERE (w)", "[public|a -x -y of z ?]15" },
        { "a WHERE (x IN (SELECT x FROM s.b WHERE EXISTS (SELECT FROM c)))",
          "[public|a from s|b from public|c ?]15" },
        { "s.select", "[s|select]15" },
        { "ONLY a, ONLY (b), c *", "only[public|a]15only[public|b]15[public|c]15" },
        { "a WHERE x IN (1, 2), b WHERE y WITH (publish = 'Insert , delete')", "[public|a ?]5[public|b ?]5" },
        { "FOR TABLES IN SCHEMA s, r, TABLE a, b", "[s|*]15[r|*]15[public|a]15[public|b]15" },
        { "tables WITH (publish = '')", "[public|tables]0" },
        { "/* a /* nested */ comment */ U&\"\\0061\" -- and another", "[public|a]15" },
        { "a1234567890123456789012345678901234567890123456789012345678901é",
          "[public|a1234567890123456789012345678901234567890123456789012345678901]15" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_spec *spec;
        walsift_error error;
        cr_assert_eq(walsift_spec_new(rows[i][0], NULL, &spec, &error), WALSIFT_OK, "%s: %s", rows[i][0],
                     error.message);
        cr_expect_str_eq(describe(spec), rows[i][1]);
        cr_expect_str_eq(walsift_spec_text(spec), rows[i][0]);
        walsift_spec_release(spec);
    }
}

Test(spec, refuses_with_the_place)
{
    static const struct {
        const char *text;
        walsift_status status;
        uint64_t offset;
    } rows[] = {
        { "", WALSIFT_ERR_SYNTAX, 0 },
        { "order", WALSIFT_ERR_SYNTAX, 0 },
        { "a,", WALSIFT_ERR_SYNTAX, 2 },
        { "a; b", WALSIFT_ERR_SYNTAX, 3 },
        { "a ()", WALSIFT_ERR_SYNTAX, 3 },
        { "a (x, X)", WALSIFT_ERR_SYNTAX, 6 },
        { "a WHERE (x >)", WALSIFT_ERR_SYNTAX, 12 },
        { "TABLES IN SCHEMA s WHERE (x)", WALSIFT_ERR_SYNTAX, 19 },
        { "a WITH (publish = 'insert,')", WALSIFT_ERR_SYNTAX, 18 },
        { "a WITH (publish_via_partition_root)", WALSIFT_ERR_UNSUPPORTED, 8 },
        { "TABLES LIKE a", WALSIFT_ERR_SYNTAX, 12 },
        { "TABLES LIKE 'a\\'", WALSIFT_ERR_SYNTAX, 12 },
        { "ALL TABLES EXCEPT (a)", WALSIFT_ERR_SYNTAX, 19 },
        { "a EXCEPT (x) (y)", WALSIFT_ERR_SYNTAX, 13 },
        { "a UPDATE OF x", WALSIFT_ERR_SYNTAX, 12 },
        { "a WHERE (x IN (SELECT x FROM b, c))", WALSIFT_ERR_UNSUPPORTED, 30 },
        { "a WHERE (x IN (SELECT x FROM b JOIN c USING (x)))", WALSIFT_ERR_UNSUPPORTED, 31 },
        { "a WHERE (x IN (SELECT x FROM b GROUP BY x))", WALSIFT_ERR_UNSUPPORTED, 31 },
        { "a WHERE (x IN (SELECT x FROM b LIMIT 1))", WALSIFT_ERR_UNSUPPORTED, 31 },
        { "a WHERE (x IN (SELECT x FROM b UNION SELECT 1))", WALSIFT_ERR_UNSUPPORTED, 31 },
        { "db.s.a", WALSIFT_ERR_UNSUPPORTED, 0 },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_spec *spec;
        walsift_error error;
        cr_expect_eq(walsift_spec_new(rows[i].text, NULL, &spec, &error), rows[i].status, "%s", rows[i].text);
        cr_expect(!spec && error.offset == rows[i].offset, "%s: %s", rows[i].text, error.message);
    }
}

Test(spec, each_filter_binds_with_its_own_copy_of_the_parameters)
{
    char parameter[] = "7";
    walsift_expr_options options = { sizeof options, 1, NULL, ARGS(parameter) };
    const walsift_spec *spec;
    cr_assert_eq(walsift_spec_new("a WHERE key = $1, b WHERE (nosuch)", &options, &spec, NULL), WALSIFT_OK);
    memset(parameter, 'x', 1);
    walsift_spec_release(walsift_spec_retain(spec));
    const walsift_relation *relation = fixture_relation();
    walsift_program *program;
    walsift_error error;
    cr_expect_eq(walsift_program_new(walsift_spec_table_at(spec, 0)->where, relation, NULL, &program, NULL),
                 WALSIFT_OK);
    walsift_program_free(program);
    cr_expect_eq(walsift_program_new(walsift_spec_table_at(spec, 1)->where, relation, NULL, &program, &error),
                 WALSIFT_ERR_BIND);
    cr_expect_eq(error.offset, 27);
    walsift_relation_release(relation);
    walsift_spec_release(spec);
}

Test(spec, is_one_small_block_and_survives_each_allocation_failing)
{
    for (size_t n = 1;; n++) {
        test_allocator a;
        walsift_expr_options options = { .struct_size = sizeof options,
                                         .allocator = test_allocator_init(&a, n, FAIL_ONCE) };
        const walsift_spec *spec;
        walsift_status status =
            walsift_spec_new("orders (id, total) WHERE (tenant = 42)", &options, &spec, NULL);
        cr_assert_eq(status, a.refused ? WALSIFT_ERR_NOMEM : WALSIFT_OK);
        cr_assert(a.live == !a.refused && a.live_bytes <= 256, "%zu bytes", a.live_bytes);
        walsift_spec_release(spec);
        if (!a.refused)
            break;
    }
}
