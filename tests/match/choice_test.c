/* Patterns, EXCEPT and UPDATE OF, on made-up events. */
#include "deliver/router_fixture.h"

#include <string.h>

/* What a route gets of one change, without the transaction around it. */
static const char *outcome(const char *spec, uint32_t policy, const char *table, const char *columns,
                           const char *old, const char *new)
{
    const walsift_relation *relation = routing_relation(1, table, columns);
    routing r = routing_open(&(walsift_router_options){ sizeof(walsift_router_options), .policy = policy });
    routing_route *route = routing_add(&r, spec, NULL);
    routing_begin(&r, 100);
    routing_change(&r, relation, old, new);
    const char *log = routing_take(route), *last = strrchr(log, ' ');
    const walsift_error *failure = walsift_route_get_state(route->route)->failure;
    const char *result = format_text("%s", failure ? failure->message : last ? last + 1 : "");
    routing_close(&r);
    walsift_relation_release(relation);
    return result;
}

Test(choice, patterns_and_exceptions_choose_tables_and_columns)
{
    static const char *const rows[][3] = {
        { "TABLES LIKE 'log\\_%'", "log_1", "Insert(1|a|b)" },
        { "TABLES LIKE 'log\\_%'", "logs1", "" },
        { "TABLES LIKE 'log\\_%'", "other.log_1", "" },
        { "TABLES LIKE 'shop_.%s' (id, b) WHERE (a = 'a')", "shop1.orders", "Insert(1|b)" },
        { "TABLES LIKE '%' WHERE (a = 'b')", "t", "" },
        { "ALL TABLES EXCEPT (TABLE t)", "t", "" },
        { "ALL TABLES EXCEPT (TABLE t)", "other.t", "Insert(1|a|b)" },
        { "ALL TABLES EXCEPT (TABLES IN SCHEMA other)", "other.t", "" },
        { "TABLES IN SCHEMA other EXCEPT (TABLES LIKE '%.tmp%')", "other.tmp1", "" },
        { "ALL TABLES EXCEPT (TABLE t), TABLE t (id)", "t", "Insert(1)" },
        { "t EXCEPT (a)", "t", "Insert(1|b)" },
        { "t EXCEPT (a) WHERE (a = 'a')", "t", "Insert(1|b)" },
        { "ALL TABLES EXCEPT COLUMNS (b, password)", "t", "Insert(1|a)" },
        { "t EXCEPT (pasword)", "t", "\"pasword\" after EXCEPT does not exist" },
        { "t EXCEPT (a), t", "t", "column lists" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *got = outcome(rows[i][0], 0, rows[i][1], "id:int4* a:text b:text", NULL, "1|a|b");
        cr_expect(*rows[i][2] ? strstr(got, rows[i][2]) != NULL : !*got, "%s on %s: %s", rows[i][0],
                  rows[i][1], got);
    }
}

Test(choice, update_of_passes_the_updates_that_a_consumer_needs)
{
    static const char whole[] = "id:int4 a:text b:text", keyed[] = "id:int4* a:text b:text";
    static const struct {
        const char *rest, *columns, *old, *new, *want;
        uint32_t policy;
    } rows[] = {
        { "", whole, "1|a|b", "1|x|b", "Update", WALSIFT_POLICY_FAIL },
        { "", whole, "1|a|b", "1|a|x", "", WALSIFT_POLICY_FAIL },
        { "", whole, "1|_|b", "1||b", "Update", WALSIFT_POLICY_FAIL },
        { "", whole, "1|_|b", "1|_|x", "", WALSIFT_POLICY_FAIL },
        { "", whole, "1|a|b", "1|~|x", "", WALSIFT_POLICY_FAIL },
        { "", whole, NULL, "1|a|b", "Insert", WALSIFT_POLICY_FAIL },
        { "", whole, "1|a|b", NULL, "Delete", WALSIFT_POLICY_FAIL },
        { "WHERE (b = 'x')", whole, "1|a|b", "1|a|x", "Insert", WALSIFT_POLICY_FAIL },
        { "WHERE (b = 'b')", whole, "1|a|b", "1|a|x", "Delete", WALSIFT_POLICY_FAIL },
        { "", keyed, "1|?|?", "2|~|b", "Update", WALSIFT_POLICY_FAIL },
        { "", keyed, "", "1|~|b", "", WALSIFT_POLICY_FAIL },
        { "", keyed, "", "1|a|b", "REPLICA IDENTITY FULL", WALSIFT_POLICY_FAIL },
        { "", keyed, "", "1|a|b", "Update", WALSIFT_POLICY_CONVERGE },
        { "", keyed, "", "1|a|b", "", WALSIFT_POLICY_DROP },
        { ", t UPDATE OF (b)", whole, NULL, "1|a|b", "different lists after UPDATE OF", WALSIFT_POLICY_FAIL },
        { "", "id:int4", NULL, "1", "\"a\" after UPDATE OF does not exist", WALSIFT_POLICY_FAIL },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *got = outcome(format_text("t UPDATE OF (a) %s", rows[i].rest), rows[i].policy, "t",
                                  rows[i].columns, rows[i].old, rows[i].new);
        cr_expect(*rows[i].want ? strstr(got, rows[i].want) != NULL : !*got, "row %zu: %s", i, got);
    }
}
