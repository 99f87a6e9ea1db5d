/* Reading, printing and ordering, compared with a server. */
#include "samples.h"
#include "types/scan.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TEXT_RESULT,
    BINARY_RESULT
};

static PGresult *echo(server_comparison *c, uint32_t oid, const char *text, int format)
{
    return PQexecParams(c->server->connection, "SELECT $1", 1, &oid, &text, NULL, NULL, format);
}

static void check_binary(server_comparison *c, uint32_t oid, const char *text, const char *what)
{
    PGresult *result = echo(c, oid, text, BINARY_RESULT);
    cr_assert_eq(PQntuples(result), 1, "%s: %s", what, PQresultErrorMessage(result));
    walsift_bytes binary = { PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0) }, ours = { 0 };
    walsift_status status =
        walsift_binary_to_text(&(walsift_column){ .type_oid = oid }, NULL, binary, &ours, &c->context);
    comparison_expect_same(c, what, status, ours, echo(c, oid, text, TEXT_RESULT));
    comparison_survive_damage(c, oid, binary);
    PQclear(result);
}

static walsift_status reprint(server_comparison *c, const sql_type *type, walsift_bytes text,
                              walsift_bytes *out)
{
    datum value;
    /* A stream's intervals are read whole. Before version 15, the largest are refused as a user's literals.
     */
    type_context reading = c->context;
    reading.session = scalar_of(type)->oid == OID_INTERVAL ? NULL : reading.session;
    TRY(type_read_text(type, text, &value, &reading));
    return type->print(&value, out, &c->context);
}

static void check_text(server_comparison *c, const sql_type *type, const char *text, bool mangled)
{
    char what[2 * SAMPLE_BYTES], *copy = exact_copy(text, strlen(text));
    (void)snprintf(what, sizeof what, "'%s'::%s", text, type->name);
    walsift_bytes ours = { 0 }, again = { 0 };
    size_t before = c->disagreements;
    walsift_status status = reprint(c, type, (walsift_bytes){ copy, strlen(text) }, &ours);
    PGresult *theirs = echo(c, type->oid, text, TEXT_RESULT);
    /* Mangled text may be unsupported, or have two faults of which the server names the other. */
    if (mangled && (status == WALSIFT_ERR_UNSUPPORTED || (status == WALSIFT_ERR_VALUE && !PQntuples(theirs))))
        PQclear(theirs);
    else
        comparison_expect_same(c, what, status, ours, theirs);
    if (status == WALSIFT_OK && c->disagreements == before) {
        cr_expect(reprint(c, type, ours, &again) == WALSIFT_OK && bytes_compare(ours, again) == 0,
                  "%s: its printed form does not read back", what);
        check_binary(c, type->oid, text, what);
    }
    free(copy);
    walsift_arena_reset(&c->memory);
}

/* Drops one ASCII character, or replaces it with another of the same text. */
static void mangle(test_random *r, char *text)
{
    size_t size = strlen(text), at = random_below(r, size + 1);
    char other = text[random_below(r, size + 1)];
    if (at == size || (text[at] & 0x80) || (other & 0x80))
        return;
    if (other && random_one_in(r, 2))
        text[at] = other;
    else
        memmove(text + at, text + at + 1, size - at);
}

Test(types_io, reads_and_prints_as_the_server_does)
{
    server_comparison c;
    comparison_start(&c);
    char text[SAMPLE_BYTES];
    for (const type_samples *samples = all_samples; samples->type_name; samples++) {
        const sql_type *type = walsift_type_by_name(samples->type_name);
        for (const char *rest = samples->spellings; rest;) {
            rest = next_in_list(rest, text);
            check_text(&c, type, text, false);
        }
        for (size_t i = 0; i < test_size(150); i++) {
            random_sample(&c.random, type, text);
            check_text(&c, type, text, false);
            /* Before version 17, the server takes some arrays whose braces make no sense. */
            if (type->element && c.server->version < 17)
                continue;
            mangle(&c.random, text);
            check_text(&c, type, text, true);
        }
    }
    comparison_finish(&c);
}

static void check_order(server_comparison *c, const sql_type *type)
{
    datum a, b;
    const char *texts[] = { comparison_valid_sample(c, type, &a), comparison_valid_sample(c, type, &b) };
    char what[3 * SAMPLE_BYTES];
    (void)snprintf(what, sizeof what, "order of '%s' and '%s' as %s", texts[0], texts[1], type->name);
    int order = type->compare(&a, &b);
    comparison_expect_same(c, what, WALSIFT_OK,
                           bytes_of(order < 0 ? "-1"
                                    : order   ? "1"
                                              : "0"),
                           PQexecParams(c->server->connection, "SELECT ($1 > $2)::int - ($1 < $2)::int", 2,
                                        (Oid[]){ type->oid, type->oid }, texts, NULL, NULL, TEXT_RESULT));
    cr_expect(order || !type->hash || type->hash(&a) == type->hash(&b), "%s: the hashes differ", what);
    walsift_arena_reset(&c->memory);
}

Test(types_io, has_the_servers_order_and_catalog_rows)
{
    server_comparison c;
    comparison_start(&c);
    for (const type_samples *samples = all_samples; samples->type_name; samples++) {
        const sql_type *type = walsift_type_by_name(samples->type_name);
        for (size_t i = 0; type->compare && i < test_size(200); i++)
            check_order(&c, type);
        const sql_type *pair[] = { type, type->element ? type->element : walsift_type_array_of(type) };
        for (size_t i = 0; i < COUNT_OF(pair); i++)
            cr_expect_str_eq(
                server_value(c.server,
                             "SELECT typname = '%s' AND format_type(oid, NULL) = '%s' AND "
                             "(typcategory = '%c' OR typname = 'char') AND typispreferred::int = %d AND "
                             "(typcollation <> 0)::int = %d FROM pg_type WHERE oid = %u",
                             pair[i]->name, pair[i]->display_name, pair[i]->category, pair[i]->preferred,
                             pair[i]->collatable, pair[i]->oid),
                "t", "%s", pair[i]->name);
    }
    comparison_finish(&c);
}

static void check_modifier(server_comparison *c, const sql_type *type, const char *modified)
{
    const char *query = format_text("SELECT $1::%s", modified);
    PGresult *described = PQexecParams(c->server->connection, query, 1, &type->oid, (const char *[]){ NULL },
                                       NULL, NULL, TEXT_RESULT);
    int32_t typmod = PQfmod(described, 0);
    PQclear(described);
    for (size_t i = 0; i < test_size(30); i++) {
        datum value;
        const char *text = comparison_valid_sample(c, type, &value);
        walsift_bytes ours = { 0 };
        walsift_status status = walsift_type_apply_typmod(type, &value, typmod, &c->context);
        if (status == WALSIFT_OK)
            status = type->print(&value, &ours, &c->context);
        comparison_expect_same(
            c, format_text("'%s'::%s", text, modified), status, ours,
            PQexecParams(c->server->connection, query, 1, &type->oid, &text, NULL, NULL, TEXT_RESULT));
    }
}

Test(types_io, applies_modifiers_as_a_cast_does)
{
    static const struct {
        const char *type_name, *modified;
        int since;
    } rows[] = {
        { "numeric", "numeric(12,1)|numeric(3)|numeric(2,2)", 0 },
        { "numeric", "numeric(4,-2)|numeric(2,5)", 15 },
        { "_numeric", "numeric(30,3)[]", 0 },
        { "varchar", "varchar(3)", 0 },
        { "bpchar", "char(4)|char", 0 },
        { "time", "time(0)", 0 },
        { "timetz", "timetz(1)", 0 },
        { "bit", "bit(5)|bit", 0 },
        { "varbit", "varbit(3)", 0 },
        { "timestamp", "timestamp(2)", 0 },
        { "timestamptz", "timestamptz(0)", 0 },
        { "interval",
          "interval(1)|interval year|interval month|interval year to month|interval day|interval hour|"
          "interval day to minute|interval second|interval hour to second(2)",
          0 },
    };
    server_comparison c;
    comparison_start(&c);
    char modified[SAMPLE_BYTES];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        for (const char *rest = rows[i].modified; rest && c.server->version >= rows[i].since;) {
            rest = next_in_list(rest, modified);
            check_modifier(&c, walsift_type_by_name(rows[i].type_name), modified);
        }
    comparison_finish(&c);
}
