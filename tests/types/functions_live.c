/*
 * Every operator, function and cast of these types, called directly on awkward values and compared with a
 * server.
 */
#include "expr/function.h"
#include "samples.h"
#include "types/scan.h"

#include <stdio.h>

static const char units[] = "microseconds|ms|second|minute|hour|day|week|month|quarter|YEAR|decade|century|"
                            "millennium|dow|isodow|doy|isoyear|julian|epoch|timezone|timezone_hour|nosuch";
static const char zones[] = "UTC|gmt|Z|Etc/UTC|+05|-05:30|3|UTC+3|GMT-11:15";

static const sql_type *concrete_type(uint32_t oid)
{
    if (oid == OID_ANYARRAY || oid == OID_ANYCOMPATIBLEARRAY)
        return walsift_type_by_name("_int4");
    if (oid == OID_ANYRANGE || oid == OID_ANYMULTIRANGE || oid == OID_ANYELEMENT)
        return walsift_type_by_name(oid == OID_ANYRANGE     ? "numrange"
                                    : oid == OID_ANYELEMENT ? "numeric"
                                                            : "nummultirange");
    return walsift_type_by_oid(oid == OID_ANYCOMPATIBLE ? OID_INT4 : oid);
}

static void write_query(const sql_function *f, uint32_t count, char *out)
{
    static const char *const lists[] = { "", "$1", "$1, $2", "$1, $2, $3", "$1, $2, $3, $4" };
    if (strcmp(f->name, CAST_NAME) == 0)
        (void)snprintf(out, SAMPLE_BYTES, "SELECT $1::\"%s\"", concrete_type(f->result)->name);
    else if (strcmp(f->name, ORDER_NAME) == 0)
        (void)snprintf(out, SAMPLE_BYTES, "SELECT ($1 > $2)::int - ($1 < $2)::int");
    else if (ascii_is_letter(f->name[0]))
        (void)snprintf(out, SAMPLE_BYTES, "SELECT pg_catalog.%s(%s)", f->name, lists[count]);
    else
        (void)snprintf(out, SAMPLE_BYTES, count == 1 ? "SELECT %s $1" : "SELECT $1 %s $2", f->name);
}

/* The words that an argument of type text must be, if any. */
static const char *vocabulary(const sql_function *f, uint32_t index)
{
    if (f->arguments[index] != OID_TEXT)
        return NULL;
    if (strstr(f->name, "range"))
        return "[]|[)|(]|()|[";
    if (index == 1 && strstr(f->name, "code"))
        return "hex|base64|Escape|nosuch";
    if (strcmp(f->name, "decode") == 0)
        return "|YQ==|YWI=|YW Jj|YWJjZA|Y===|6a 4F|6a4|a\\\\\\001|\\x|=";
    if (f->flags & (FUNCTION_HASHES | FUNCTION_NEEDS_UTF8))
        return NULL;
    if (f->prepare && index == (uint32_t)f->variant)
        return zones;
    return index == 0 ? units : NULL;
}

typedef struct {
    datum arguments[MAX_FUNCTION_ARGUMENTS];
    const sql_type *types[MAX_FUNCTION_ARGUMENTS];
    Oid oids[MAX_FUNCTION_ARGUMENTS];
    const char *texts[MAX_FUNCTION_ARGUMENTS];
    uint8_t nulls[MAX_FUNCTION_ARGUMENTS];
    char word[2][SAMPLE_BYTES];
    uint32_t count;
} operands;

/* The root of the largest numeric does, under a sanitizer. */
static bool takes_seconds(const sql_function *f, const char *operand)
{
    return strcmp(f->name, "sqrt") == 0 && strcmp(operand, "1e131071") == 0;
}

static void pick_operands(server_comparison *c, const sql_function *f, operands *out)
{
    uint32_t i = 0;
    for (; i < MAX_FUNCTION_ARGUMENTS && f->arguments[i]; i++) {
        out->types[i] = concrete_type(f->arguments[i]);
        out->oids[i] = out->types[i]->oid;
        do
            out->texts[i] = comparison_valid_sample(c, out->types[i], &out->arguments[i]);
        while (takes_seconds(f, out->texts[i]));
        if (vocabulary(f, i)) {
            random_from_list(&c->random, vocabulary(f, i), out->word[i > 0]);
            out->texts[i] = out->word[i > 0];
            out->arguments[i].bytes = bytes_of(out->texts[i]);
        }
        out->nulls[i] = (f->flags & FUNCTION_TAKES_NULLS) && random_one_in(&c->random, 6);
        out->texts[i] = out->nulls[i] ? NULL : out->texts[i];
    }
    out->count = i;
}

static void check_call(server_comparison *c, const sql_function *f)
{
    operands o = { 0 };
    pick_operands(c, f, &o);
    function_call call = { .context = c->context,
                           .function = f,
                           .types = o.types,
                           .result_type = concrete_type(f->result),
                           .nulls = o.nulls,
                           .count = o.count };
    datum result = o.arguments[0];
    walsift_bytes ours = { 0 };
    walsift_status status = f->body ? f->body(o.arguments, &result, &call) : WALSIFT_OK;
    if (status == WALSIFT_OK && !call.returns_null)
        status = call.result_type->print(&result, &ours, &c->context);
    /* Only a numeric power may be out of reach. */
    if (status == WALSIFT_ERR_UNSUPPORTED && f->prepare && f->result == OID_NUMERIC)
        return;
    char query[SAMPLE_BYTES], what[5 * SAMPLE_BYTES];
    write_query(f, o.count, query);
    int size = snprintf(what, sizeof what, "%s with", query);
    for (uint32_t i = 0; i < o.count; i++)
        size += snprintf(what + size, sizeof what - (size_t)size, " '%s'::%s",
                         o.texts[i] ? o.texts[i] : "(null)", o.types[i]->name);
    PGresult *theirs =
        PQexecParams(c->server->connection, query, (int)o.count, o.oids, o.texts, NULL, NULL, 0);
    cr_expect(!PQntuples(theirs) || PQftype(theirs, 0) == call.result_type->oid, "%s: the result's type",
              what);
    comparison_expect_same(c, what, status, ours, theirs);
}

static void check_cast_context(server_comparison *c, const sql_function *f)
{
    cr_expect_str_eq(
        server_value(c->server,
                     "SELECT castcontext = 'i' FROM pg_cast WHERE (castsource, casttarget) = (%u, %u)",
                     f->arguments[0], f->result),
        f->flags & FUNCTION_IMPLICIT ? "t" : "f", "the cast from %u to %u", f->arguments[0], f->result);
}

Test(types_functions, compute_as_the_server_does)
{
    const sql_function *const families[] = { walsift_numeric_functions, walsift_float_functions,
                                             walsift_time_functions,    walsift_json_functions,
                                             walsift_inet_functions,    walsift_array_functions,
                                             walsift_range_functions,   walsift_money_functions,
                                             walsift_bit_functions,     walsift_timetz_functions,
                                             walsift_hash_functions,    walsift_encoding_functions };
    server_comparison c;
    comparison_start(&c);
    for (size_t family = 0; family < COUNT_OF(families); family++)
        for (const sql_function *f = families[family]; f->name; f++) {
            bool is_cast = strcmp(f->name, CAST_NAME) == 0;
            if (function_is_of_extension(f))
                continue;
            if (is_cast)
                check_cast_context(&c, f);
            if ((!f->body && !is_cast) || f->since > (uint32_t)c.server->version ||
                strcmp(f->name, PARTITION_TEST_NAME) == 0 || strncmp(f->name, "convert", 7) == 0)
                continue;
            for (size_t i = 0; i < test_size(vocabulary(f, 0) ? 300 : 60); i++) {
                check_call(&c, f);
                walsift_arena_reset(&c.memory);
            }
        }
    comparison_finish(&c);
}
