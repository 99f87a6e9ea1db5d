/* The stage that gives changes by key. Table a has an ordinary key, and the key of table d is deferrable. */
#include "pgoutput/script.h"

#include <string.h>

#define DEFERRED "B1 Rd!(id,v) "

static walsift_catalog *new_catalog(void)
{
    walsift_catalog *catalog;
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    const walsift_table_facts table = {
        .struct_size = sizeof table, .oid = SCRIPT_TABLE_OID('d'), .schema = "public", .name = "d"
    };
    const walsift_column_facts key = { .struct_size = sizeof key,
                                       .table_oid = table.oid,
                                       .name = "id",
                                       .flags = WALSIFT_COLUMN_DEFERRABLE_KEY };
    cr_assert_eq(walsift_catalog_set_table(catalog, &table, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_catalog_set_column(catalog, &key, NULL), WALSIFT_OK);
    return catalog;
}

typedef void event_visitor(void *context, const walsift_event *event);

/* A call that runs out of memory is repeated. Returns the message of any other failure, or "". */
static const char *run(const char *script, walsift_keyed_options options, event_visitor *visit, void *context)
{
    blob capture = script_capture(script);
    walsift_catalog *catalog = new_catalog();
    walsift_parser *parser;
    walsift_keyed *keyed;
    walsift_error error = { 0 };
    options.struct_size = sizeof options;
    cr_assert_eq(walsift_parser_new(&(walsift_parser_options){ .struct_size = sizeof(walsift_parser_options),
                                                               .catalog = catalog },
                                    &parser, NULL),
                 WALSIFT_OK);
    while (walsift_keyed_new(&options, &keyed, NULL) == WALSIFT_ERR_NOMEM)
        continue;
    walsift_parser_feed(parser, capture.data, capture.size, NULL);
    walsift_status status = WALSIFT_AGAIN;
    for (const walsift_event *event;
         status == WALSIFT_AGAIN && walsift_parser_next(parser, &event, NULL) == WALSIFT_OK;) {
        status = walsift_keyed_push(keyed, event, &error);
        while (status == WALSIFT_OK || status == WALSIFT_ERR_NOMEM) {
            status = walsift_keyed_next(keyed, &event, &error);
            if (status == WALSIFT_OK)
                visit(context, event);
        }
    }
    walsift_keyed_free(keyed);
    walsift_parser_free(parser);
    walsift_catalog_free(catalog);
    return format_text("%s", status < 0 ? error.message : "");
}

static void describe(void *words, const walsift_event *event)
{
    if (event->kind != WALSIFT_EVENT_BEGIN && event->kind != WALSIFT_EVENT_RELATION)
        script_describe(words, event);
}

static const struct {
    const char *name, *script, *want;
} cases[] = {
    { "same key", "B1 Ra Ia(1,x) Ua(1,~) DaK(1,-) C", "Ia(1,x) Ua(1,~) DaK(1,?) C" },
    { "key change", "B1 Ra UaK(1,-)(2,x) C", "DaK(1,?) Ia(2,x) C" },
    { "no key", "B1 Rb!(id,v) UbO(1,x)(2,x) C", "UbO(1,x)(2,x) C" },
    { "shift", DEFERRED "UdO(1,a)(2,a) UdO(2,b)(3,b) C", "DdO(1,a) UdO(2,b)(2,a) Id(3,b) C" },
    { "swap", DEFERRED "UdO(1,a)(2,~) UdO(2,b)(1,~) C", "UdO(1,a)(1,b) UdO(2,b)(2,a) C" },
    { "a visitor leaves", DEFERRED "Id(1,b) DdO(1,b) C", "C" },
    { "the owner leaves", DEFERRED "Id(1,b) DdO(1,a) C", "UdO(1,a)(1,b) C" },
    { "NULL is no empty text", DEFERRED "UdO(1,-)(1,) C", "UdO(1,-)(1,) C" },
    { "other tables do not wait", DEFERRED "Id(1,a) Ra Ia(1,x) C", "Ia(1,x) Id(1,a) C" },
    { "truncate", DEFERRED "Id(1,a) Td Id(2,b) C", "Td Id(2,b) C" },
    { "discard", DEFERRED "Id(1,a) B1 Id(2,b) C", "X Id(2,b) C" },
    { "definition repeated", DEFERRED "Id(1,b) Rd!(id,v) DdO(1,b) C", "C" },
    { "table renamed", DEFERRED "Id(1,b) Rde!(id,v) DdO(1,a) C", "UdeO(1,a)(1,b) C" },
    { "column added", DEFERRED "Id(1,a) Rd!(id,v,w) DdO(1,a,-) C", "Id(1,a) DdO(1,a,-) C" },
    { "prepared", "b1 Rd!(id,v) Id(1,a) P", "b1 Id(1,a) P" },
};

Test(keyed, each_change_concerns_one_key_whichever_allocation_fails)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_allocator a = { .refused = 1 };
        for (size_t n = 1; a.refused; n++) {
            blob words = { 0 };
            walsift_keyed_options options = { .allocator = test_allocator_init(&a, n, FAIL_ONCE) };
            cr_expect_str_empty(run(cases[i].script, options, describe, &words), "%s", cases[i].name);
            cr_expect_str_eq(words.data, cases[i].want, "%s, allocation %zu: %s", cases[i].name, n,
                             words.data);
            cr_expect_eq(a.live, 0, "%s", cases[i].name);
            blob_free(&words);
        }
    }
}

Test(keyed, the_limit_is_for_one_transaction)
{
    enum {
        ROW_BYTES = 56 + 3 * (5 + 1)
    };
    static const char script[] = DEFERRED "Id(1,a) Id(2,a) C B2 Id(3,a) Id(4,a) C";
    blob words = { 0 };
    walsift_keyed_options options = { .max_held_bytes = ROW_BYTES + ROW_BYTES };
    cr_expect_str_empty(run(script, options, describe, &words));
    options.max_held_bytes--;
    cr_expect(strstr(run(script, options, describe, &words), "\"public.d\" has a deferrable primary key"));
    blob_free(&words);
}

enum {
    KEYS = 6,
    MOST_ROWS = 32
};

/* A table's rows in mid-transaction. Keys and values have one character. */
typedef struct {
    char keys[MOST_ROWS];
    char values[MOST_ROWS];
    size_t count;
} table_model;

static void remove_row(table_model *t, size_t row, blob *script)
{
    blob_printf(script, "DdO(%c,%c) ", t->keys[row], t->values[row]);
    t->count--;
    t->keys[row] = t->keys[t->count];
    t->values[row] = t->values[t->count];
}

/* Random changes, and then deletes until the key is unique again. */
static void add_transaction(table_model *t, test_random *r, blob *script)
{
    for (size_t left = random_below(r, 12); left > 0; left--) {
        char key = (char)('0' + random_below(r, KEYS));
        char value = (char)('a' + random_below(r, 3));
        size_t row = random_below(r, t->count + 2);
        if (row >= t->count) {
            row = t->count++;
            blob_printf(script, "Id(%c,%c) ", key, value);
        } else if (random_one_in(r, 4)) {
            remove_row(t, row, script);
            continue;
        } else {
            blob_printf(script, "UdO(%c,%c)(%c,%c) ", t->keys[row], t->values[row], key, value);
        }
        t->keys[row] = key;
        t->values[row] = value;
    }
    for (size_t row = t->count; row-- > 0;) {
        if (memchr(t->keys, t->keys[row], row))
            remove_row(t, row, script);
    }
}

typedef struct {
    char values[KEYS];
    blob at_commits;
} key_store;

static void apply(void *context, const walsift_event *event)
{
    key_store *store = context;
    if (event->new_values)
        store->values[event->new_values[0].data[0] - '0'] = event->new_values[1].data[0];
    else if (event->old_values)
        store->values[event->old_values[0].data[0] - '0'] = '-';
    else if (event->kind == WALSIFT_EVENT_COMMIT)
        blob_printf(&store->at_commits, "%.*s\n", KEYS, store->values);
}

Test(keyed, a_store_by_key_equals_the_table_at_each_commit)
{
    test_random r = random_start();
    table_model table = { 0 };
    blob script = { 0 };
    blob want = { 0 };
    for (size_t xid = 1; xid <= test_size(2000); xid++) {
        blob_printf(&script, "B%zu Rd!(id,v) ", xid);
        add_transaction(&table, &r, &script);
        blob_printf(&script, "C ");
        char values[] = "------";
        for (size_t row = 0; row < table.count; row++)
            values[table.keys[row] - '0'] = table.values[row];
        blob_printf(&want, "%s\n", values);
    }
    key_store store = { 0 };
    memset(store.values, '-', KEYS);
    cr_expect_str_empty(run(blob_keep(script).data, (walsift_keyed_options){ 0 }, apply, &store));
    expect_same_lines(format_text("seed %ju", (uintmax_t)r.seed), blob_keep(store.at_commits).data,
                      blob_keep(want).data);
}
