#include "oracle.h"

#include <stdlib.h>

static const char fill[] = "INSERT INTO t SELECT id, w, w, w, w FROM unnest(ARRAY['a', 'B', 'b', 'A b', 'ab "
                           "', 'É', 'é', 'e', 'ß', 'Ωmega', 'ǅ', "
                           "'İ', '_x', '10', '9', '日本', '', NULL]) WITH ORDINALITY AS x (w, id)";

/* These need to order, fold or classify the column s. */
static const char *const by_locale[] = {
    "s < 'b'",
    "s >= 'É'",
    "s BETWEEN 'a' AND 'f'",
    "s > ANY (ARRAY['z', 'e'])",
    "GREATEST(s, 'b') = s",
    "(s, id) < ('b', 3)",
    "padded <= 'ab'",
    "lower(s) = 'é'",
    "upper(s) = s",
    "initcap(s) = s",
    "s ILIKE 'ω%'",
    "'a' < 'B'",
    "s ~* 'é'",
    "s ~* '^[à-ω]'",
    "s ~ '^\\w+$'",
    "s ~ '[[:upper:]]'",
    "s ~ '^\\D\\M'",
};

static const char *const by_bytes[] = {
    "s = 'é'",   "s IN ('a', 'É')",      "s LIKE '_'",       "s < 'b' COLLATE \"C\"",
    "s < plain", "upper(plain) = plain", "s || plain > 'b'", "s ~ '^[a-é]$'",
};

/* For the server, which inherits the environment, and for us. */
static void make_locale(void)
{
    const char *folder = scratch_path("locales");
    process_require_success(
        "localedef",
        shell_run("mkdir '%s' && localedef -i en_US -f UTF-8 '%s/en_US.UTF-8' && chmod -R a+rX '%s'", folder,
                  folder, folder));
    cr_assert_eq(setenv("LOCPATH", folder, 1), 0);
}

static void open_with(oracle *o, server_options options, const char *own, const char *column)
{
    test_server *server = server_new(&options);
    server_sql(server,
               "CREATE COLLATION own (%s);"
               "CREATE TABLE t (id int, s text %s, padded char(6) %s, plain text COLLATE \"C\", own text "
               "COLLATE own);"
               "CREATE PUBLICATION everything FOR TABLE t",
               own, column, column);
    oracle_open(o, server, fill);
}

Test(expr_collation, follows_a_libc_locale_of_the_database_or_of_a_column)
{
    oracle o;
    make_locale();
    open_with(&o, (server_options){ .initdb_arguments = ARGS("--locale=en_US.UTF-8") },
              "locale = 'en_US.UTF-8'", "");
    cr_assert_str_eq(server_value(o.server, "SELECT 'a' < 'B'"), "t");
    for (size_t i = 0; i < COUNT_OF(by_locale); i++)
        oracle_expect(&o, by_locale[i], AGREED);
    for (size_t i = 0; i < COUNT_OF(by_bytes); i++)
        oracle_expect(&o, by_bytes[i], AGREED);
    oracle_expect(&o, "own < 'b' OR lower(own) = 'é'", AGREED);
    oracle_expect(&o, "plain < 'b' COLLATE own", AGREED);
    oracle_expect(&o, "plain < own COLLATE \"default\"", AGREED);
    oracle_expect(&o, "ARRAY[s] < ARRAY['b']", WE_LACK_IT);

    walsift_collation_facts other = *walsift_catalog_find_collation(o.catalog, "own");
    other.version = "1.0";
    cr_assert_eq(walsift_catalog_set_collation(o.catalog, &other, NULL), WALSIFT_OK);
    oracle_expect(&o, "own < 'b'", WE_LACK_IT);
    oracle_close(&o);
}

Test(expr_collation, follows_icu_where_its_version_is_ours)
{
    static const char *const by_own[] = {
        "own = 'b'",
        "own IN ('a', 'é', 'x', 'y')",
        "own <> 'AB '",
        "own <= 'B'",
        "NULLIF(own, 'b') IS NULL",
        "upper(s COLLATE \"tr-x-icu\") = 'SS' OR lower(s COLLATE \"tr-x-icu\") = 'i'",
        "s COLLATE \"sv-x-icu\" < 'é'",
        "hashtext(initcap(s || ' x''y 1a') || lower(s || 'Σ')) < 0"
    };
    /* Debian's server has the ICU that we are built with. It can be the default from version 15 on. */
    server_options options = { .bindir = debian_bindir() };
    bool as_default = server_new(&options)->version >= 15;
    options.initdb_arguments = as_default ? ARGS("--locale-provider=icu", "--icu-locale=en-US") : NULL;
    oracle o;
    open_with(&o, options, "provider = icu, locale = 'und-u-ks-level2', deterministic = false",
              as_default ? "" : "COLLATE \"en-x-icu\"");
    verdict by_icu = WALSIFT_HAS_ICU ? AGREED : WE_LACK_IT;
    for (size_t i = 0; i < COUNT_OF(by_locale); i++)
        oracle_expect(&o, by_locale[i], as_default || by_locale[i][0] != '\'' ? by_icu : AGREED);
    for (size_t i = 0; i < COUNT_OF(by_own); i++)
        oracle_expect(&o, by_own[i], by_icu);
    oracle_expect(&o, "s IN ('a', 'É') OR s LIKE '_' OR s < 'b' COLLATE \"C\"", AGREED);
    oracle_expect(&o, "own COLLATE \"C\" = 'b' OR length(own) = 2", AGREED);
    oracle_expect(&o, "ARRAY[own] = '{b}'", WE_LACK_IT);
    oracle_expect(&o, "hashtext(own) < 0", WE_LACK_IT);

    walsift_collation_facts other = *walsift_catalog_find_collation(o.catalog, "own");
    other.version = "153.14";
    cr_assert_eq(walsift_catalog_set_collation(o.catalog, &other, NULL), WALSIFT_OK);
    oracle_expect(&o, "own = 'b'", WE_LACK_IT);
    oracle_close(&o);
}
