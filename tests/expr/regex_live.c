#include "oracle.h"

#include <string.h>

enum {
    MOST_DISAGREEMENTS = 20
};

static const char *const characters[] = { "a",
                                          "a",
                                          "b",
                                          "b",
                                          "A",
                                          "é",
                                          "É",
                                          "日",
                                          "_",
                                          "1",
                                          " ",
                                          "\\n",
                                          ".",
                                          ".",
                                          "\\w",
                                          "\\W",
                                          "\\d",
                                          "\\D",
                                          "\\s",
                                          "\\S",
                                          "[ab]",
                                          "[^a]",
                                          "[a-é]",
                                          "[^\\W1]",
                                          "[\\D_]",
                                          "[[:upper:][:digit:]]",
                                          "[^[:alpha:] ]",
                                          "[[:punct:]]",
                                          "[]a-]",
                                          "\\u00e9" };
static const char *const constraints[] = { "^", "$", "\\A", "\\Z", "\\m", "\\M", "\\y", "\\Y" };
static const char *const groups[] = { "(", "(", "(?:", "(?=", "(?!", "(?<=", "(?<!" };
static const char *const quantifiers[] = { "*",     "+",     "?",    "*?",   "+?", "{0}",    "{2}",
                                           "{0,2}", "{1,3}", "{2,}", "{0,}", "??", "{1,2}?", "{1,1}?" };
static const char *const mistakes[] = { "(", ")", "[", "*", "{2,1}", "{1", "\\q", "[b-a]", "{" };

static void put_pattern(test_random *random, const char *const *atoms, size_t atom_count, int depth,
                        blob *out)
{
    for (size_t pieces = 1 + random_below(random, 4); pieces; pieces--) {
        size_t kind = random_below(random, 100);
        bool repeatable = kind >= 20;
        if (kind < 19) {
            blob_printf(out, "%s", kind < 11 ? RANDOM_PICK(random, constraints) : "|");
        } else if (kind == 19) {
            blob_printf(out, "%s", RANDOM_PICK(random, mistakes));
        } else if (kind < 45 && depth) {
            const char *group = RANDOM_PICK(random, groups);
            blob_printf(out, "%s", group);
            put_pattern(random, atoms, atom_count, depth - 1, out);
            blob_printf(out, ")");
            repeatable = !strpbrk(group, "=!");
        } else {
            blob_printf(out, "%s", atoms[random_below(random, atom_count)]);
        }
        if (repeatable && random_one_in(random, 3))
            blob_printf(out, "%s", RANDOM_PICK(random, quantifiers));
    }
}

static void open_texts(oracle *o, const char *fill)
{
    test_server *server = server_new(NULL);
    server_sql(server, "CREATE COLLATION unicode_classes (locale = 'C.UTF-8');"
                       "CREATE TABLE t (id int, s text); CREATE PUBLICATION everything FOR TABLE t");
    oracle_open(o, server, fill);
}

static const char short_texts[] =
    "SELECT setseed(0.5); INSERT INTO t SELECT g, (SELECT coalesce(string_agg(substr(E'aaabbAéÉ日_1 \\n.', "
    "1 + floor(random() * 14)::int, 1), ''), '') FROM generate_series(1, g % 9)) FROM generate_series(1, 60) "
    "g";

Test(expr_regex, random_patterns_match_as_on_the_server)
{
    static const char *const options[] = { "", "", "", "(?i)", "(?n)", "(?p)", "(?w)" };
    oracle o;
    open_texts(&o, short_texts);
    test_random random = random_start();
    size_t total = test_size(1500), verdicts[DISAGREED + 1] = { 0 };
    blob filter = { 0 };
    for (size_t i = 0; i < total && verdicts[DISAGREED] < MOST_DISAGREEMENTS; i++) {
        blob_clear(&filter);
        blob_printf(&filter, "s COLLATE %s ~ ('%s", i % 2 ? "\"C\"" : "unicode_classes",
                    RANDOM_PICK(&random, options));
        put_pattern(&random, characters, COUNT_OF(characters), 2, &filter);
        /* A pattern that depends on the row has no states built ahead. */
        blob_printf(&filter, "'%s)", i % 4 < 2 ? "" : " || left(s, 0)");
        verdicts[oracle_compare(&o, filter.data)]++;
    }
    oracle_expect_tally(verdicts, &random, 95);
    blob_free(&filter);
    oracle_close(&o);
}

Test(expr_regex, random_patterns_capture_as_on_the_server)
{
    static const char *const uses[][2] = { { "regexp_match(s, '", "')::text" },
                                           { "regexp_replace(s, '", "', '<\\1|\\2|\\&>', 'g')" },
                                           { "regexp_match(s, '", "', 'in')::text" },
                                           { "regexp_split_to_array(s, '", "')::text" } };
    static const char *const small[] = { "a", "a", "b", ".", ".", "[ab]", "ab", "é" };
    oracle o;
    open_texts(&o, short_texts);
    test_random random = random_start();
    size_t total = test_size(1200), verdicts[DISAGREED + 1] = { 0 };
    blob pattern = { 0 };
    for (size_t i = 0; i < total && verdicts[DISAGREED] < MOST_DISAGREEMENTS; i++) {
        blob_clear(&pattern);
        /* With few kinds of character, most patterns match, and in several ways. */
        put_pattern(&random, i % 5 ? small : characters, i % 5 ? COUNT_OF(small) : COUNT_OF(characters), 2,
                    &pattern);
        const char *const *use = uses[i % COUNT_OF(uses)];
        verdicts[oracle_compare(&o, format_text("hashtext(%s%s%s) < 0", use[0], pattern.data, use[1]))]++;
    }
    oracle_expect_tally(verdicts, &random, 95);
    blob_free(&pattern);
    oracle_close(&o);
}

Test(expr_regex, random_like_patterns_match_as_on_the_server)
{
    static const char *const parts[] = { "%", "%", "%", "_", "a", "a", "b", "é", "\\a", "\\_", "\\" };
    oracle o;
    open_texts(&o, short_texts);
    test_random random = random_start();
    for (size_t i = 0; i < test_size(600); i++) {
        const char *pattern = "";
        for (size_t count = random_below(&random, 7); count; count--)
            pattern = format_text("%s%s", pattern, RANDOM_PICK(&random, parts));
        oracle_expect(&o, format_text("s %s '%s'", i % 2 ? "LIKE" : "ILIKE", pattern), AGREED);
    }
    oracle_close(&o);
}

Test(expr_regex, patterns_that_outgrow_the_cache_match_as_on_the_server)
{
    oracle o;
    open_texts(
        &o,
        "SELECT setseed(0.5); INSERT INTO t SELECT g, (SELECT string_agg(chr(97 + (random() < 0.5)::int), "
        "'') FROM generate_series(1, 30000 + g)) || 'c' || chr(20000 + 600 * g) FROM generate_series(1, 6) "
        "g");
    const char *wide = "";
    for (int code = 20000; code < 22000; code += 2)
        wide = format_text("%s\\u%04x", wide, code);
    const char *const filters[] = { "s ~ 'a[ab]{20}c'", "s ~ '^(?=[ab]{20}a)'", "s ~ '(?<=a.{19})c'",
                                    format_text("s ~ 'c[%s]$'", wide) };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        oracle_expect(&o, filters[i], AGREED);
    oracle_expect(&o, "s ~ '(a)\\1'", WE_LACK_IT);
    oracle_close(&o);
}
