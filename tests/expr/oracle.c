#include "oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <walsift/parser.h>

/*
 * For each row t, f, n or a SQLSTATE, and a space; or "refused" and a SQLSTATE, if no row is needed to fail.
 */
static const char answers_function[] =
    "CREATE FUNCTION answers(e text, low int, high int) RETURNS text LANGUAGE plpgsql AS $f$ DECLARE"
    "  q text := 'SELECT string_agg(coalesce(left(((' || e || E'\\n) AND true)::text, 1), ''n'') || '' '', "
    "'''''"
    "    || ' ORDER BY id) FROM t WHERE id BETWEEN $1 AND $2';"
    "  one text; every text := '';"
    "BEGIN"
    "  BEGIN EXECUTE q INTO one USING low, high; RETURN one; EXCEPTION WHEN OTHERS THEN END;"
    "  BEGIN EXECUTE q USING 0, 0; EXCEPTION WHEN OTHERS THEN RETURN 'refused ' || SQLSTATE; END;"
    "  FOR i IN low .. high LOOP"
    "    BEGIN EXECUTE q INTO one USING i, i; EXCEPTION WHEN OTHERS THEN one := SQLSTATE || ' '; END;"
    "    every := every || one;"
    "  END LOOP;"
    "  RETURN every;"
    "END $f$";

static const char collations_query[] =
    "SELECT 100::oid, 'default', coalesce(d->>'datlocprovider', 'c'), false,"
    "  coalesce(d->>'datlocale', d->>'daticulocale', d->>'datcollate'),"
    "  coalesce(d->>'datlocale', d->>'daticulocale', d->>'datctype'), d->>'datcollversion', d->>'daticurules'"
    "  FROM (SELECT to_jsonb(x) d FROM pg_database x WHERE datname = current_database()) x "
    "UNION ALL SELECT oid, collname, collprovider::text, NOT collisdeterministic,"
    "  coalesce(j->>'colllocale', j->>'colliculocale', collcollate),"
    "  coalesce(j->>'colllocale', j->>'colliculocale', collctype), collversion, j->>'collicurules'"
    "  FROM pg_collation c, to_jsonb(c) j WHERE oid <> 100 AND collencoding IN (-1, 6)";

static const char types_query[] =
    "SELECT t.oid, typname, CASE WHEN typtype <> 'b' THEN typtype::text WHEN typcategory = 'A' THEN 'a' ELSE "
    "'' END,"
    "  greatest(typbasetype, typelem, r.rngsubtype, m.rngtypid), typtypmod, typrelid,"
    "  (SELECT extname FROM pg_depend, pg_extension x WHERE objid = t.oid AND x.oid = refobjid AND deptype = "
    "'e')"
    "  FROM pg_type t LEFT JOIN pg_range r ON r.rngtypid = t.oid"
    "  LEFT JOIN pg_range m ON to_jsonb(m)->>'rngmultitypid' = t.oid::text WHERE typnamespace = "
    "'public'::regnamespace";

static PGresult *query(const oracle *o, const char *text)
{
    PGresult *result = PQexec(o->server->connection, text);
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        fail_test("%s: %s", text, PQresultErrorMessage(result));
    return result;
}

static const char *text_at(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

static uint32_t number_at(const PGresult *result, int row, int column)
{
    return (uint32_t)strtol(PQgetvalue(result, row, column), NULL, 10);
}

static void require_ok(const oracle *o, walsift_status status)
{
    if (status != WALSIFT_OK)
        fail_test("%s", o->error.message);
}

static void load_collations(oracle *o)
{
    PGresult *r = query(o, collations_query);
    for (int i = 0; i < PQntuples(r); i++) {
        walsift_collation_facts facts = { sizeof facts,
                                          number_at(r, i, 0),
                                          text_at(r, i, 1),
                                          (uint32_t)PQgetvalue(r, i, 2)[0],
                                          PQgetvalue(r, i, 3)[0] == 't',
                                          text_at(r, i, 4),
                                          text_at(r, i, 5),
                                          text_at(r, i, 6),
                                          text_at(r, i, 7) };
        require_ok(o, walsift_catalog_set_collation(o->catalog, &facts, &o->error));
    }
    PQclear(r);
}

static void load_types(oracle *o)
{
    PGresult *r = query(o, types_query);
    for (int i = 0; i < PQntuples(r); i++) {
        PGresult *rows = query(
            o, format_text("SELECT enumlabel, 0::oid, 0::oid, enumsortorder FROM pg_enum WHERE enumtypid = %u"
                           " UNION ALL SELECT attname, atttypid, attcollation, attnum FROM pg_attribute"
                           " WHERE attrelid = %u AND attnum > 0 ORDER BY 4",
                           number_at(r, i, 0), number_at(r, i, 5)));
        uint32_t count = (uint32_t)PQntuples(rows), *numbers = test_memory((2 * count + 1) * sizeof *numbers);
        const char **names = test_memory((count + 1) * sizeof *names);
        for (uint32_t part = 0; part < count; part++) {
            names[part] = text_at(rows, (int)part, 0);
            numbers[part] = number_at(rows, (int)part, 1);
            numbers[count + part] = number_at(rows, (int)part, 2);
        }
        bool composite = number_at(r, i, 5);
        walsift_type_facts facts = { .struct_size = sizeof facts,
                                     .oid = number_at(r, i, 0),
                                     .schema = "public",
                                     .name = text_at(r, i, 1),
                                     .kind = (uint32_t)PQgetvalue(r, i, 2)[0],
                                     .base_oid = number_at(r, i, 3),
                                     .base_typmod = (int32_t)number_at(r, i, 4),
                                     .label_count = composite ? 0 : count,
                                     .labels = names,
                                     .extension = text_at(r, i, 6),
                                     .field_count = composite ? count : 0,
                                     .field_types = composite ? numbers : NULL,
                                     .field_collations = numbers + count,
                                     .field_names = names };
        require_ok(o, walsift_catalog_set_type(o->catalog, &facts, &o->error));
        PQclear(rows);
    }
    PQclear(r);
}

static void load_table(oracle *o)
{
    PGresult *r = query(o, "SELECT attrelid, attname, attcollation FROM pg_attribute WHERE attrelid = "
                           "'t'::regclass AND attnum > 0");
    walsift_table_facts table = {
        .struct_size = sizeof table, .oid = number_at(r, 0, 0), .schema = "public", .name = "t"
    };
    require_ok(o, walsift_catalog_set_table(o->catalog, &table, &o->error));
    for (int i = 0; i < PQntuples(r); i++) {
        walsift_column_facts facts = { .struct_size = sizeof facts,
                                       .table_oid = table.oid,
                                       .name = text_at(r, i, 1),
                                       .collation_oid = number_at(r, i, 2) };
        require_ok(o, walsift_catalog_set_column(o->catalog, &facts, &o->error));
    }
    PQclear(r);
}

static void load_rows(oracle *o, bool binary)
{
    blob capture = server_capture(
        o->server, "oracle",
        format_text("proto_version '1', publication_names 'everything'%s", binary ? ", binary 'true'" : ""));
    walsift_parser *parser;
    require_ok(o, walsift_parser_new(NULL, &parser, &o->error));
    require_ok(o, walsift_parser_feed(parser, capture.data, capture.size, &o->error));
    o->row_count = 0;
    for (const walsift_event *event; walsift_parser_next(parser, &event, &o->error) == WALSIFT_OK;)
        if (event->kind == WALSIFT_EVENT_INSERT && o->row_count < ORACLE_MAX_ROWS)
            require_ok(o, walsift_event_copy(event, NULL, &o->rows[binary][o->row_count++], &o->error));
    walsift_parser_free(parser);
    cr_assert_str_eq(format_text("%zu", o->row_count), server_value(o->server, "SELECT count(*) FROM t"));
}

void oracle_set(oracle *o, const char *name, const char *value)
{
    server_sql(o->server, "SELECT set_config('%s', $v$%s$v$, false)", name, value);
    if (strcmp(name, "TimeZone") == 0)
        o->time_zone = value;
    walsift_database_facts database = { .struct_size = sizeof database,
                                        .server_version = (uint32_t)PQserverVersion(o->server->connection),
                                        .time_zone = o->time_zone,
                                        .date_style = server_value(o->server, "SHOW DateStyle"),
                                        .interval_style = server_value(o->server, "SHOW IntervalStyle"),
                                        .bytea_output = server_value(o->server, "SHOW bytea_output"),
                                        .extra_float_digits =
                                            server_value(o->server, "SHOW extra_float_digits") };
    require_ok(o, walsift_catalog_set_database(o->catalog, &database, &o->error));
}

void oracle_open(oracle *o, test_server *server, const char *fill)
{
    *o = (oracle){ .server = server };
    server_sql(server, "%s; SET jit = off; SET log_min_messages = fatal; SET client_min_messages = error",
               answers_function);
    server_sql(server, "SELECT pg_create_logical_replication_slot('oracle', 'pgoutput')");
    server_sql(server, "%s", fill);
    require_ok(o, walsift_evaluator_new(NULL, &o->evaluator, &o->error));
    require_ok(o, walsift_catalog_new(NULL, &o->catalog, &o->error));
    oracle_set(o, "TimeZone", "UTC");
    load_collations(o);
    load_types(o);
    load_table(o);
    load_rows(o, false);
    load_rows(o, server->version >= 14);
}

void oracle_open_cases(oracle *o)
{
    test_server *server = server_new(NULL);
    server_sql(server, "%s", server_cases_sql(server));
    if (server->version >= 14)
        server_sql(server, "%s", file_read(SOURCE_ROOT "/tests/expr/more_columns.sql").data);
    oracle_open(o, server, "CALL fill()");
}

void oracle_close(oracle *o)
{
    for (size_t i = 0; i < o->row_count; i++) {
        walsift_event_free(o->rows[0][i]);
        walsift_event_free(o->rows[1][i]);
    }
    walsift_evaluator_free(o->evaluator);
    walsift_catalog_free(o->catalog);
}

walsift_program *oracle_compile(oracle *o, const char *expression)
{
    walsift_program_options options = { .struct_size = sizeof options, .catalog = o->catalog };
    walsift_expr *expr;
    walsift_program *program = NULL;
    if (walsift_expr_new(expression, NULL, &expr, &o->error) == WALSIFT_OK)
        walsift_program_new(expr, o->rows[0][0]->relation, &options, &program, &o->error);
    walsift_expr_free(expr);
    return program;
}

static verdict compare_row(oracle *o, const walsift_program *program, const char *expression, size_t row,
                           const char *theirs)
{
    static const char *const truths[] = { "f", "t", "n", "undecided" };
    for (int binary = 0; binary < 2 && o->rows[binary][row]; binary++) {
        uint32_t truth;
        walsift_status status =
            walsift_evaluator_run(o->evaluator, program, o->rows[binary][row]->new_values, &truth, &o->error);
        const char *ours = status == WALSIFT_OK ? truths[truth] : o->error.sqlstate;
        if (strcmp(ours, theirs) == 0)
            continue;
        if (status == WALSIFT_ERR_UNSUPPORTED)
            return WE_LACK_IT;
        cr_expect_fail("%s: id %zu in %s: we give %s, the server %s. %s", expression, row + 1,
                       binary ? "binary" : "text", ours, theirs, status ? o->error.message : "");
        return DISAGREED;
    }
    return AGREED;
}

static verdict compare_program(oracle *o, const walsift_program *program, const char *expression, size_t row,
                               char *theirs)
{
    static const char refused[] = "refused ";
    bool they_refuse = strncmp(theirs, refused, strlen(refused)) == 0;
    if (!program && they_refuse && strcmp(theirs + strlen(refused), o->error.sqlstate) == 0)
        return BOTH_REFUSED;
    if (!program && o->error.status == WALSIFT_ERR_UNSUPPORTED)
        return WE_LACK_IT;
    if (!program || they_refuse) {
        cr_expect_fail("%s: the server gives %.20s, and we %s %s", expression, theirs,
                       program ? "compile" : o->error.sqlstate, program ? "it" : o->error.message);
        return DISAGREED;
    }
    verdict worst = AGREED;
    for (char *answer, *rest = theirs; worst != DISAGREED && (answer = strsep(&rest, " ")) && *answer;
         row++) {
        verdict one = compare_row(o, program, expression, row, answer);
        worst = one > worst ? one : worst;
    }
    return worst;
}

verdict oracle_compare_rows(oracle *o, const char *expression, size_t first, size_t count)
{
    char low[24], high[24];
    (void)snprintf(low, sizeof low, "%zu", first + 1);
    (void)snprintf(high, sizeof high, "%zu", first + count);
    PGresult *result = PQexecParams(o->server->connection, "SELECT answers($1, $2, $3)", 3, NULL,
                                    ARGS(expression, low, high), NULL, NULL, 0);
    if (PQresultStatus(result) != PGRES_TUPLES_OK || PQgetisnull(result, 0, 0))
        fail_test("%s: %s", expression, PQresultErrorMessage(result));
    walsift_program *program = oracle_compile(o, expression);
    verdict outcome = compare_program(o, program, expression, first, PQgetvalue(result, 0, 0));
    walsift_program_free(program);
    PQclear(result);
    return outcome;
}

verdict oracle_compare(oracle *o, const char *expression)
{
    return oracle_compare_rows(o, expression, 0, o->row_count);
}

void oracle_expect(oracle *o, const char *expression, verdict wanted)
{
    static const char *const names[] = { "agreement", "a refusal by both", "\"not supported\"" };
    verdict got = oracle_compare(o, expression);
    if (got != DISAGREED)
        cr_expect_eq(got, wanted, "%s: %s instead of %s. Our last error: %s", expression, names[got],
                     names[wanted], o->error.message);
    if (got == WE_LACK_IT)
        cr_expect(strstr(o->error.message, "not supported"), "%s: %s", expression, o->error.message);
}

void oracle_expect_tally(const size_t verdicts[DISAGREED + 1], const test_random *random,
                         size_t least_percent)
{
    size_t total = verdicts[AGREED] + verdicts[BOTH_REFUSED] + verdicts[WE_LACK_IT] + verdicts[DISAGREED];
    const char *tally =
        format_text("seed %llu: %zu agree, %zu refused by both, %zu not supported, %zu disagree",
                    (unsigned long long)random->seed, verdicts[AGREED], verdicts[BOTH_REFUSED],
                    verdicts[WE_LACK_IT], verdicts[DISAGREED]);
    cr_log_info("%s", tally);
    cr_expect_gt(verdicts[AGREED], total * least_percent / 100, "%s", tally);
    cr_expect_eq(verdicts[DISAGREED], 0, "%s", tally);
}
