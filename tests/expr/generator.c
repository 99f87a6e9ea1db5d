#include "generator.h"

#include "expr/function.h"
#include "expr/lexer.h"
#include "types/scan.h"

enum {
    OID_INT4_ARRAY = 1007,
    OID_INT4RANGE = 3904,
    OID_NUMRANGE = 3906,
    OID_TSRANGE = 3908,
    OID_TSTZRANGE = 3910,
    OID_DATERANGE = 3912,
    OID_INT8RANGE = 3926,
    OID_INT4MULTIRANGE = 4451,
    OID_NUMMULTIRANGE = 4532,
    OID_DATEMULTIRANGE = 4535
};

/* Choices are separated by backticks. */
static const struct family {
    uint32_t oid;
    const char *name, *columns, *literals;
} families[] = {
    { OID_BOOL, "boolean", "b`b`(rf @> f8)`(who IS NULL)", "t`f" },
    { OID_INT2, "smallint", "i2", "0`1`-1`7`32767`-32768" },
    { OID_INT4, "integer", "i4`id`sc::integer`ints[1]`(id % 7)`(who).home.zip`(places[1]).zip",
      "0`1`2`3`-1`-2`5`42`2147483647`-2147483648" },
    { OID_INT8, "bigint", "i8", "0`1`42`-42`2147483648`9223372036854775807`-9223372036854775808" },
    { OID_NUMERIC, "numeric", "n`price",
      "0`1.5`1.50`-2.5`0.1`9.99`100`1e20`0.0000000000000000000001`NaN`Infinity" },
    { OID_FLOAT4, "real", "f4", "0`0.1`1.5`-2.5`3e38`NaN" },
    { OID_FLOAT8, "double precision", "f8`f8`upper(rf)", "0`0.1`1.5`2.5`-3`1e300`-Infinity" },
    { OID_TEXT, "text",
      "s`s`\"Mixed Case\"`tags[1]`m::text`(who).name`who::text`rs::text`places[id % 3].city",
      "`a`abc`b`A`c `42`k`tags`ï`日本`@`a%`%b_`%\\%%`it''s" },
    { OID_VARCHAR, "varchar", "v", "EU`abc`abc `paid" },
    { OID_BPCHAR, "bpchar", "c", "abc`ab `a`" },
    { OID_BYTEA, "bytea", "bin", "\\x`\\x00`abc`b`\\xdead`%c" },
    { OID_UUID, "uuid", "u", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11`80000000000000000000000000000000" },
    { OID_DATE, "date", "d", "2024-02-29`2000-01-01`0044-03-15 BC`infinity" },
    { OID_TIME, "time", "tm", "00:00`12:00`09:30:00.5`24:00" },
    { OID_TIMESTAMP, "timestamp", "ts", "2024-02-29`1999-12-31 23:59:59.999999`-infinity" },
    { OID_TIMESTAMPTZ, "timestamptz", "tz`tz`(who).born`lower(rs)",
      "2024-03-10 02:30`2024-11-03 01:30 America/New_York`2024-02-29 05:30+05:30`2024-01-01 "
      "01:00Z`infinity" },
    { OID_INTERVAL, "interval", "iv", "0`1 day`1 mon`-36 hours`1 year 2 mons 00:00:00.5" },
    { OID_JSONB, "jsonb", "j`(j -> 'n')", "{}`42`null`\"text\"`[[3]]`{\"k\": \"v\"}`true" },
    { OID_JSON, "json", "j::json", "{\"k\":1,\"k\":2}`[1, \"a\"]" },
    { OID_INET, "inet", "ip", "192.0.2.1`192.0.2.0/24`0.0.0.0/0`2001:db8::/32" },
    { OID_CIDR, "cidr", "ip::cidr", "192.0.2.0/24`2001:db8::/32" },
    { OID_ANYENUM, "mood", "m`(who).m", "sad`ok`happy" },
    { OID_INT4_ARRAY, "integer[]", "ints`(who).marks", "{}`{1}`{1,2,3}`{42,NULL}`{{1,2},{3,4}}" },
    { OID_TEXT_ARRAY, "text[]", "tags", "{}`{a}`{a,b}`{k,n}`{o,p,q}`{b,NULL}" },
    { OID_JSONPATH, "jsonpath", "jp", "$.k`$[*] > 1" },
    { OID_CITEXT, "citext", "mail`mails[1]", "a`ABC`b`A%`naïve`" },
    { OID_LTREE, "ltree", "path", "`a`a.b`a.b.c.d`b`A.b_c" },
    { OID_LTREE_ARRAY, "ltree[]", "paths", "{}`{a,b.a}`{a.b.c,a.b}" },
    { OID_LQUERY, "lquery", "query", "*`a.*`*.b|c`!a{1,}.*`*{1,2}.b*`A@.*{,1}`*.c%.*`a{2}" },
    { OID_LQUERY_ARRAY, "lquery[]", "ARRAY[query]", "{}`{b.*,*.c}" },
    { OID_MONEY, "money", "cash`(who).paid", "0`5`-19.99`$1,000.005`92233720368547758.07" },
    { OID_TIMETZ, "timetz", "ttz", "12:00+00`07:00-05`24:00+15`09:30:00.5+05:30" },
    { OID_BIT, "\"bit\"", "bits`B'0110'", "1010`0001`xF`1`" },
    { OID_VARBIT, "varbit", "vbits", "`1`10`1010`x7FFFFFFF" },
    { OID_MACADDR, "macaddr", "mac", "08:00:2b:01:02:03`0800.2b00.0000`ff-0-0-0-0-1" },
    { OID_MACADDR8, "macaddr8", "mac8", "08:00:2b:01:02:03`08002b0102030405" },
    { OID_INT4RANGE, "int4range", "ri", "empty`(,)`[1,5)`[4,8]`(0,1]`[9,42)`(,3)" },
    { OID_INT8RANGE, "int8range", "rl", "empty`[0,42]`(42,)" },
    { OID_NUMRANGE, "numrange", "rn", "empty`[0,1.5)`(1.5,42]`[1.50,1.50]`(,0]`(,)" },
    { OID_DATERANGE, "daterange", "rd", "empty`[2024-01-31,2024-02-28]`[2000-01-01,)`(,infinity]" },
    { OID_TSRANGE, "tsrange", "rts", "empty`[2024-01-31,2024-02-29)`[2024-02-29,infinity)" },
    { OID_TSTZRANGE, "tstzrange", "rtz", "empty`[2024-02-29,2024-03-10 02:30]`(2024-02-29 00:00Z,)" },
    { OID_INT4MULTIRANGE, "int4multirange", "mi", "{}`{[1,5)}`{[0,2),[3,6),[8,)}`{(,1),[9,42)}" },
    { OID_NUMMULTIRANGE, "nummultirange", "mn", "{}`{[1.5,1.5]}`{(,0],(1.50,42)}" },
    { OID_DATEMULTIRANGE, "datemultirange", "md", "{}`{[2024-01-31,2024-02-29)}" },
};

static const char comparisons[] = "=`=`<>`<`<=`>`>=";

typedef struct {
    test_random *random;
    uint32_t server_version;
    blob *out;
} writer;

static void put_value(writer *w, uint32_t oid, int depth);

static const struct family *family_of(uint32_t oid)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i].oid == oid)
            return &families[i];
    return NULL;
}

static void put_choice(writer *w, const char *choices)
{
    for (size_t skipped = random_below(w->random, count_matches(choices, "`") + 1); skipped; skipped--)
        choices += strcspn(choices, "`") + 1;
    blob_add(w->out, choices, strcspn(choices, "`"));
}

static void put_quoted(writer *w, const char *choices)
{
    blob_printf(w->out, "'");
    put_choice(w, choices);
    blob_printf(w->out, "'");
}

/* The type itself, or one that the server casts to it or with it. */
static uint32_t kin_of(writer *w, uint32_t oid)
{
    static const uint32_t groups[][6] = {
        { OID_INT2, OID_INT4, OID_INT8, OID_NUMERIC, OID_FLOAT4, OID_FLOAT8 },
        { OID_TEXT, OID_VARCHAR, OID_BPCHAR, OID_TEXT, OID_VARCHAR, OID_BPCHAR },
        { OID_DATE, OID_TIMESTAMP, OID_TIMESTAMPTZ, OID_DATE, OID_TIMESTAMP, OID_TIMESTAMPTZ },
        { OID_CITEXT, OID_TEXT, OID_CITEXT, OID_VARCHAR, OID_CITEXT, OID_BPCHAR },
        { OID_BIT, OID_VARBIT, OID_BIT, OID_VARBIT, OID_BIT, OID_VARBIT },
        { OID_MACADDR, OID_MACADDR8, OID_MACADDR, OID_MACADDR8, OID_MACADDR, OID_MACADDR8 },
    };
    for (size_t group = 0; group < COUNT_OF(groups); group++)
        for (size_t i = 0; i < COUNT_OF(groups[0]); i++)
            if (groups[group][i] == oid)
                return random_one_in(w->random, 2) ? oid : RANDOM_PICK(w->random, groups[group]);
    return oid;
}

static void put_regex(writer *w)
{
    blob_printf(w->out, "'");
    for (size_t pieces = 1 + random_below(w->random, 3); pieces; pieces--) {
        put_choice(w, "a`b`c`A`ï`.`.`\\w`\\d`\\S`[a-c]`[^a]`[[:punct:]]`(a|bc)`(.)`(a|ab)(c|b?)`^a`c$`\\ya`(?"
                      "=a).`|a`\\.");
        put_choice(w, "````*`+`?`*?`{2}`{0,1}");
    }
    blob_printf(w->out, "'");
}

/* What a jsonpath may name at some place. */
enum {
    HAS_VARIABLE = 1,
    IN_FILTER = 2,
    IN_SUBSCRIPT = 4
};

/* In a form, E is an expression, P a predicate, F one in a filter, I a subscript, and C a comparison. */
static void put_path_form(writer *w, const char *forms, unsigned scope, int depth);

static void put_path_expression(writer *w, unsigned scope, int depth)
{
    if (depth > 0 && random_one_in(w->random, 5)) {
        put_path_form(w, "E + E`E * E`(E - E)`E / E`E % E`-E`+E`(E + E).abs()`(P).type()`(-E)[I]", scope,
                      depth);
        return;
    }
    if (depth < 3 && random_one_in(w->random, 3)) {
        put_choice(w, scope & IN_SUBSCRIPT ? "0`1`1.9`last`last`last - 1`-1"
                                           : "0`1`2`2.5`1e1`null`true`\"a\"`\"v\"");
        return;
    }
    put_choice(w, scope & HAS_VARIABLE && random_one_in(w->random, 8) ? "$x`$x`$\"x\"`$y"
                  : scope & IN_FILTER                                 ? "@`@`@`$"
                                                                      : "$");
    for (size_t steps = random_below(w->random, 4); steps; steps--)
        put_path_form(w,
                      depth > 0 && random_one_in(w->random, 3)
                          ? " ? (F)` ? (F)`[I]`[I to I]`[I, I]"
                          : ".k`.k`.n`.n`.\"o\"`.tags`.*`[*]`[*]`[0]`.**`.**{1}`.**{2 to "
                            "last}`.**{last}`.type()`.size()`.double()`.floor()`.ceiling()`.abs()",
                      scope, depth);
}

static void put_path_form(writer *w, const char *forms, unsigned scope, int depth)
{
    static const char simple[] =
        "E C E`E C E`E C E`exists(E)`E starts with \"a\"`E like_regex \"^[a-z]\\\\w*$\"`"
        "E like_regex \"^a.*c$\" flag \"is\"`E like_regex \"^c\" flag \"m\"";
    static const char joined[] = "P && P`P || P`(P || P) && P`!(P)`!exists(E)`(P) is unknown";
    for (size_t skipped = random_below(w->random, count_matches(forms, "`") + 1); skipped; skipped--)
        forms += strcspn(forms, "`") + 1;
    for (; *forms && *forms != '`'; forms++) {
        if (*forms == 'E' || *forms == 'I')
            put_path_expression(w, scope | (*forms == 'I' ? IN_SUBSCRIPT : 0), depth - 1);
        else if (*forms == 'P' || *forms == 'F')
            put_path_form(w, depth > 1 && random_one_in(w->random, 3) ? joined : simple,
                          scope | (*forms == 'F' ? IN_FILTER : 0), depth - 1);
        else if (*forms == 'C')
            put_choice(w, "==`==`!=`<>`<`<=`>`>=");
        else
            blob_add(w->out, forms, 1);
    }
}

void generate_jsonpath(test_random *random, bool with_variable, blob *out)
{
    put_path_form(&(writer){ .random = random, .out = out }, "E`E`lax E`P`strict E`strict E`strict P",
                  with_variable ? HAS_VARIABLE : 0, 4);
}

/*
 * In a template, V is a value of the type, K one of a kindred type or a bare literal, B a boolean, I an
 * integer, L a literal, C a comparison and N the type's name. Other capitals do not occur.
 */
static void put_template(writer *w, const char *template, uint32_t oid, int depth)
{
    for (; *template; template ++) {
        if (*template == 'L' || (*template == 'K' && random_one_in(w->random, 3)))
            put_quoted(w, family_of(oid)->literals);
        else if (*template == 'V' || *template == 'K')
            put_value(w, *template == 'V' ? oid : kin_of(w, oid), depth - 1);
        else if (*template == 'B' || *template == 'I')
            put_value(w, *template == 'B' ? OID_BOOL : OID_INT4, depth - 1);
        else if (*template == 'C' || *template == 'N')
            put_choice(w, *template == 'C' ? comparisons : family_of(oid)->name);
        else
            blob_add(w->out, template, 1);
    }
}

static uint32_t concrete(uint32_t oid, uint32_t element)
{
    if (oid == OID_ANYARRAY || oid == OID_ANYCOMPATIBLEARRAY)
        return element == OID_TEXT ? OID_TEXT_ARRAY : OID_INT4_ARRAY;
    if (oid == OID_ANYRANGE)
        return element == OID_NUMERIC ? OID_NUMRANGE : element == OID_DATE ? OID_DATERANGE : OID_INT4RANGE;
    if (oid == OID_ANYMULTIRANGE)
        return element == OID_NUMERIC ? OID_NUMMULTIRANGE
               : element == OID_DATE  ? OID_DATEMULTIRANGE
                                      : OID_INT4MULTIRANGE;
    return oid == OID_ANY || oid == OID_ANYELEMENT || oid == OID_ANYNONARRAY || oid == OID_ANYCOMPATIBLE
               ? element
               : oid;
}

/* There are arrays of integers and text, and ranges of integers, numerics and dates. */
static bool suits(uint32_t oid, uint32_t element)
{
    if (oid == OID_ANYARRAY || oid == OID_ANYCOMPATIBLEARRAY)
        return element == OID_INT4 || element == OID_TEXT;
    return (oid != OID_ANYRANGE && oid != OID_ANYMULTIRANGE) || element != OID_TEXT;
}

static bool can_write(const writer *w, const sql_function *f, uint32_t element)
{
    for (size_t i = 0; i < MAX_FUNCTION_ARGUMENTS && f->arguments[i]; i++)
        if (!family_of(concrete(f->arguments[i], element)) || !suits(f->arguments[i], element))
            return false;
    return (f->body || strcmp(f->name, CAST_NAME) == 0) && strcmp(f->name, ORDER_NAME) != 0 &&
           f->since <= w->server_version;
}

static const sql_function *pick_function(writer *w, uint32_t result, uint32_t element)
{
    const sql_function *picked = NULL;
    size_t seen = 0;
    for (const sql_function *const *family = walsift_function_families; *family; family++)
        for (const sql_function *f = *family; f->name; f++)
            if (concrete(f->result, element) == result && can_write(w, f, element) &&
                random_one_in(w->random, ++seen))
                picked = f;
    return picked;
}

static void put_path_literal(writer *w, bool with_variable)
{
    blob_printf(w->out, "'");
    generate_jsonpath(w->random, with_variable, w->out);
    blob_printf(w->out, "'");
}

static void put_argument(writer *w, const sql_function *f, uint32_t index, uint32_t element, int depth)
{
    uint32_t oid = concrete(f->arguments[index], element);
    bool about_time = walsift_word_listed("extract date_part date_trunc timezone", f->name);
    if (about_time && oid == OID_TEXT)
        put_choice(w, !index && f->name[0] != 't'
                          ? "'year'`'month'`'day'`'hour'`'minute'`'second'`'week'`'quarter'"
                      : f->result == OID_TIMETZ ? "'UTC'`'+05'"
                                                : "'UTC'`'+05'`'America/New_York'`'asia/kolkata'`zone");
    else if (index == 1 && walsift_word_listed("encode decode", f->name))
        put_quoted(w, "hex`base64`escape");
    else if (index == 2 && strstr(f->name, "range") && oid == OID_TEXT)
        put_quoted(w, "[]`[)`(]`()");
    else if (oid == OID_JSONPATH && !random_one_in(w->random, 4))
        put_path_literal(w, ascii_is_letter(f->name[0]));
    else if (index == 2 && f->arguments[1] == OID_JSONPATH)
        put_choice(w, "'{}'`'{\"x\": 1}'`'{\"x\": [\"a\", 2]}'`j");
    else if (index && strcmp(f->name, "substring") == 0 && f->arguments[2] == OID_TEXT)
        put_quoted(w, index == 1 ? "%#\"b%#\"`a#\"_#\"%`#\"%#\"c%`%(a|b)*" : "#");
    else if (index >= 2 && !f->arguments[index + 1] && strncmp(f->name, "regexp", 6) == 0)
        put_quoted(w, index == 2 && f->result == OID_TEXT ? "x`\\1`<\\&>`\\\\\\q" : "`i`c`g`gi`n`q");
    else if (index == 1 && f->flags & (FUNCTION_CLASSIFIES_TEXT | FUNCTION_FOLDS_TEXT) && f->prepare)
        put_regex(w);
    else if (index == 1 && walsift_word_listed("repeat lpad rpad round trunc ^ power pow", f->name))
        put_choice(w, "0`1`2`5`(-1)`(id % 4)"); /* Large counts would only cost time and memory. */
    else if (f->arguments[index] == OID_ANY)
        put_value(w, RANDOM_PICK(w->random, families).oid, depth - 1);
    else
        put_template(w, random_one_in(w->random, 10) ? "K" : "V", oid, depth);
}

static void put_call(writer *w, const sql_function *f, uint32_t element, int depth)
{
    bool named = ascii_is_letter(f->name[0]), cast = strcmp(f->name, CAST_NAME) == 0;
    blob_printf(w->out, named ? "\"%s\"(" : cast || f->arguments[1] ? "(" : "(%s ", f->name);
    for (uint32_t i = 0; i < MAX_FUNCTION_ARGUMENTS && f->arguments[i]; i++) {
        if (i)
            blob_printf(w->out, " %s ", named ? "," : f->name);
        put_argument(w, f, i, element, depth);
    }
    if (cast)
        blob_printf(w->out, "::%s", family_of(f->result)->name);
    blob_printf(w->out, ")");
}

static bool has_equality(uint32_t oid)
{
    return oid != OID_JSON && oid != OID_JSONPATH && oid != OID_LQUERY && oid != OID_LQUERY_ARRAY;
}

static uint32_t pick_element(writer *w, uint32_t result)
{
    static const uint32_t elements[] = { OID_INT4, OID_INT4, OID_TEXT, OID_TEXT, OID_NUMERIC, OID_DATE };
    const sql_type *type = walsift_type_by_oid(result);
    const sql_type *part = !type ? NULL : type->element ? type->element : type->subtype;
    for (size_t i = 0; part && i < COUNT_OF(elements); i++)
        if (part->oid == elements[i])
            return part->oid;
    return RANDOM_PICK(w->random, elements);
}

static void put_test(writer *w, int depth)
{
    static const char *const of_any_type[] = {
        "(V C K)",
        "(V C K)",
        "(V C K)",
        "(K C V)",
        "(V C L)",
        "(V is null)",
        "(V is distinct from K)",
        "(V between K and K)",
        "(V not between symmetric L and K)",
        "(V in (K, K, L))",
        "(V not in (L, L, null))",
        "(V C any (array[V, L]))",
        "(V C all (array[V, K]))",
        "((V, I) C (K, I))",
        "(V::text C s)",
        "(md5(V::text) C '8')",
    };
    static const char *const of_booleans[] = { "(B and B)",          "(B or B)",        "(not B)",
                                               "(B or B and not B)", "(B is not true)", "(B is unknown)" };
    uint32_t oid = RANDOM_PICK(w->random, families).oid;
    if (random_one_in(w->random, 4))
        put_template(w, RANDOM_PICK(w->random, of_booleans), OID_BOOL, depth + random_one_in(w->random, 2));
    else
        put_template(w, RANDOM_PICK(w->random, of_any_type), has_equality(oid) ? oid : OID_INT4, depth);
}

static void put_value(writer *w, uint32_t oid, int depth)
{
    static const char *const of_own_type[] = {
        "case when B then V else L end",
        "case when B then K when B then V end::N",
        "case I when I then V else V end",
        "coalesce(V, K)::N",
        "nullif(V, K)::N",
        "greatest(V, K, L)::N",
        "least(V, V)",
        "V::text::N",
    };
    static const char *const slices[] = { "(V)[I:I]", "(V)[:I]", "(V)[I:]", "(V)[I][:I]" };
    uint32_t element = pick_element(w, oid);
    if (depth <= 0 || (oid != OID_BOOL && random_one_in(w->random, 4))) {
        if (random_one_in(w->random, 3))
            put_template(w, random_one_in(w->random, 20) ? "null::N" : "L::N", oid, 0);
        else
            put_choice(w, family_of(oid)->columns);
    } else if (oid == OID_BOOL && !random_one_in(w->random, 3)) {
        put_test(w, depth);
    } else if ((oid == OID_INT4_ARRAY || oid == OID_TEXT_ARRAY) && random_one_in(w->random, 4)) {
        put_template(w, RANDOM_PICK(w->random, slices), oid, depth - 1);
    } else {
        const sql_function *f = random_one_in(w->random, 5) ? NULL : pick_function(w, oid, element);
        if (f)
            put_call(w, f, element, depth);
        else /* Text is not cast to an enum. */
            put_template(
                w,
                of_own_type[random_below(
                    w->random, !has_equality(oid) ? 4 : COUNT_OF(of_own_type) - (oid == OID_ANYENUM))],
                oid, depth);
    }
}

void generate_filter(test_random *random, int server_version, blob *out)
{
    writer w = { random, (uint32_t)server_version, out };
    blob_clear(out);
    put_value(&w, OID_BOOL, 1 + (int)random_below(random, 3));
}
