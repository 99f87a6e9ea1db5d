/* The order of nested jsonb, where a container's length counts before its parts do. */
#include "samples.h"
#include "types/json_types.h"

static void add_document(test_random *r, int depth, blob *out)
{
    static const char *const scalars[] = { "1", "2", "null", "\"]\"", "\"\\\"}\"", "true" };
    size_t kind = depth == 0 ? 0 : random_below(r, 5);
    if (kind == 0) {
        blob_printf(out, "%s", RANDOM_PICK(r, scalars));
        return;
    }
    blob_printf(out, "%c", kind == 1 ? '{' : '[');
    for (size_t count = random_below(r, 3); count > 0; count--) {
        if (kind == 1)
            blob_printf(out, "\"%c\": ", (char)random_between(r, 'a', 'b'));
        add_document(r, depth - 1, out);
        blob_printf(out, "%s", count > 1 ? ", " : "");
    }
    blob_printf(out, "%c", kind == 1 ? '}' : ']');
}

Test(types_jsonb, orders_nested_documents_as_the_server_does)
{
    enum {
        COUNT = 150
    };
    server_comparison c;
    comparison_start(&c);
    datum documents[COUNT];
    blob list = { 0 }, ours = { 0 };
    for (size_t i = 0; i < COUNT; i++) {
        blob text = { 0 };
        add_document(&c.random, 4, &text);
        text = blob_keep(text);
        cr_assert_eq(type_read_text(&walsift_type_jsonb, (walsift_bytes){ text.data, text.size },
                                    &documents[i], &c.context),
                     WALSIFT_OK);
        blob_printf(&list, "%s(%zu, '%s'::jsonb)", i ? ", " : "", i, text.data);
    }
    for (size_t a = 0; a < COUNT; a++) {
        for (size_t b = 0; b < COUNT; b++) {
            int order = walsift_jsonb_compare(&documents[a], &documents[b]);
            blob_printf(&ours, "%zu|%zu|%d\n", a, b, THREE_WAY(order, 0));
        }
    }
    expect_same_lines("order", blob_keep(ours).data,
                      server_rows(c.server,
                                  "WITH d(i, j) AS (VALUES %s) SELECT a.i, b.i, sign(jsonb_cmp(a.j, b.j)) "
                                  "FROM d a, d b ORDER BY 1, 2",
                                  blob_keep(list).data));
    comparison_finish(&c);
}

static const char *nested(const char *core, size_t depth)
{
    blob text = { 0 };
    for (size_t i = 0; i < depth; i++)
        blob_printf(&text, "%s", i % 2 ? "{\"b\":0,\"a\":" : "[");
    blob_printf(&text, "%s", core);
    while (depth--)
        blob_printf(&text, "%s", depth % 2 ? "}" : ",1]");
    return blob_keep(text).data;
}

Test(types_jsonb, works_at_a_depth_of_thousands)
{
    static const char *const cores[] = { "[1,2]", "[2]", "[2,1,[]]" };
    server_comparison c;
    comparison_start(&c);
    for (size_t i = 0; i < COUNT_OF(cores) * COUNT_OF(cores); i++) {
        const char *texts[] = { nested(cores[i / COUNT_OF(cores)], 2000),
                                nested(cores[i % COUNT_OF(cores)], 2000) };
        datum pair[2];
        bool contains;
        for (int k = 0; k < 2; k++)
            cr_assert_eq(type_read_text(&walsift_type_jsonb, bytes_of(texts[k]), &pair[k], &c.context),
                         WALSIFT_OK);
        walsift_status status = walsift_jsonb_contains(pair[0].bytes, pair[1].bytes, &contains, &c.context);
        const char *ours = format_text("%d %d %.*s", contains, walsift_jsonb_compare(&pair[0], &pair[1]) < 0,
                                       (int)pair[0].bytes.size, pair[0].bytes.data);
        comparison_expect_same(
            &c, format_text("pair %zu", i), status, bytes_of(ours),
            PQexecParams(c.server->connection,
                         "SELECT concat_ws(' ', ($1::jsonb @> $2)::int, ($1 < $2)::int, $1)", 2, NULL, texts,
                         NULL, NULL, 0));
    }
    comparison_finish(&c);
}
