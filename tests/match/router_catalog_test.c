/* Routes and catalog facts: partitions, renames, and facts that change. */
#include "deliver/router_fixture.h"

static walsift_catalog *catalog;
static const walsift_relation *table;
static routing r;

static void open_router(void)
{
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    r = routing_open(&(walsift_router_options){ sizeof(walsift_router_options), .catalog = catalog });
}

static void close_router(void)
{
    routing_close(&r);
    walsift_relation_release(table);
    walsift_catalog_free(catalog);
}

TestSuite(router_catalog, .init = open_router, .fini = close_router);

static void know_table(uint32_t oid, const char *name, uint32_t flags, uint32_t parent)
{
    walsift_table_facts facts = { .struct_size = sizeof facts,
                                  .oid = oid,
                                  .schema = "public",
                                  .name = name,
                                  .flags = flags,
                                  .ancestor_count = parent != 0,
                                  .ancestor_oids = &parent };
    walsift_column_facts column = { sizeof column, oid, "id", .type_oid = 23 };
    cr_assert_eq(walsift_catalog_set_table(catalog, &facts, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_catalog_set_column(catalog, &column, NULL), WALSIFT_OK);
}

static void know_labels(uint32_t count)
{
    static const char *const labels[] = { "sad", "ok", "glad" };
    walsift_type_facts facts = { sizeof facts,      table->columns[0]->type_oid, "public",        "mood",
                                 WALSIFT_TYPE_ENUM, .label_count = count,        .labels = labels };
    cr_assert_eq(walsift_catalog_set_type(catalog, &facts, NULL), WALSIFT_OK);
}

static const char one_row[] = "Begin Relation:id Insert(1) Commit@110";

Test(router_catalog, a_route_covers_partitions_also_after_their_parent_is_renamed)
{
    table = routing_relation(11, "other.leaf", "id:int4");
    know_table(10, "parent", WALSIFT_TABLE_PARTITIONED, 0);
    know_table(11, "leaf", WALSIFT_TABLE_PUBLISHED, 10);
    routing_route *whole = routing_add(&r, "parent", NULL);
    routing_route *schema = routing_add(&r, "TABLES IN SCHEMA public", NULL);
    routing_route *only = routing_add(&r, "ONLY parent", NULL);
    cr_assert_eq(walsift_router_resolve(r.router, NULL), WALSIFT_OK);
    know_table(10, "renamed", WALSIFT_TABLE_PARTITIONED, 0);
    routing_insert(&r, 100, table, "1");
    cr_expect_str_eq(routing_take(whole), one_row);
    cr_expect_str_eq(routing_take(schema), one_row);
    cr_expect_str_eq(routing_take(only), "Route Failed:42P01");
}

Test(router_catalog, a_route_follows_a_rename_and_a_later_one_for_the_old_name_does_not)
{
    table = routing_relation(11, "after", "id:int4");
    know_table(11, "before", WALSIFT_TABLE_PUBLISHED, 0);
    cr_assert_eq(walsift_router_resolve(r.router, NULL), WALSIFT_OK);
    routing_route *early = routing_add(&r, "before", NULL);
    know_table(11, "after", WALSIFT_TABLE_PUBLISHED, 0);
    routing_route *late = routing_add(&r, "before", NULL);
    routing_insert(&r, 100, table, "1");
    cr_expect_str_eq(routing_take(early), one_row);
    cr_expect_str_eq(routing_take(late), "Notice");
}

Test(router_catalog, a_table_that_the_catalog_lacks_is_presumed_a_partition_until_it_knows_better)
{
    table = routing_relation(11, "leaf", "id:int4");
    know_table(10, "parent", WALSIFT_TABLE_PARTITIONED, 0);
    routing_route *route = routing_add(&r, "parent", NULL);
    routing_insert(&r, 100, table, "1");
    cr_expect_str_eq(routing_take(route), format_text("Notice %s", one_row));
    for (uint32_t parent = 0; parent <= 10; parent += 10) {
        know_table(11, "leaf", WALSIFT_TABLE_PUBLISHED, parent);
        routing_define(&r, table);
        routing_insert(&r, 200 + parent, table, "2");
        cr_expect_str_eq(routing_take(route), parent ? "Begin Relation:id Insert(2) Commit@220" : "");
    }
}

Test(router_catalog, stale_facts_are_asked_for_once_before_a_route_fails)
{
    table = routing_relation(11, "t", "e:enum");
    know_labels(2);
    routing_route *ordering = routing_add(&r, "t WHERE (e > 'sad')", NULL);
    routing_route *plain = routing_add(&r, "t", NULL);
    routing_begin(&r, 100);
    static const char *const labels[] = { "glad", "unheard of" };
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        walsift_event row = routing_row(&r, table, NULL, labels[i]);
        cr_assert_eq(walsift_router_push(r.router, &row, NULL), WALSIFT_OK);
        cr_assert_eq(routing_drain(&r), WALSIFT_ERR_STALE_FACTS);
        know_labels(3);
        cr_assert_eq(routing_drain(&r), WALSIFT_AGAIN);
    }
    cr_expect_str_eq(routing_take(ordering), "Begin Type:mood Relation:e Insert(glad) Discard Route Failed");
    cr_expect_str_eq(routing_take(plain), "Begin Type:mood Relation:e Insert(glad) Insert(unheard of)");
}
