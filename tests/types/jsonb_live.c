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
