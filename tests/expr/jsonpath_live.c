#include "generator.h"
#include "oracle.h"

#include <string.h>

enum {
    MOST_DISAGREEMENTS = 20
};

static const char documents[] =
    "INSERT INTO t (j) SELECT unnest(ARRAY['null', '1', '\"ab\"', '[]', '{}', '[1, 2.5, \"a\", null, true, "
    "[3, [4]]]',"
    " '{\"k\": \"v\", \"n\": -1.50, \"tags\": [\"a\", \"Ab\\nc\"], \"o\": {\"k\": [1, 2], \"n\": {}}}',"
    " '[{\"k\": 1, \"n\": 2}, {\"k\": \"1e1\", \"o\": [{\"n\": 0}]}, [{\"k\": 3}]]', '{\"k\": [0, 1], \"n\": "
    "2, \"a:\": \"]\"}'])::jsonb";

Test(expr_jsonpath, random_paths_give_what_they_give_on_the_server)
{
    static const char *const uses[][2] = {
        { "j @? '", "'" },
        { "j @@ '", "'" },
        { "jsonb_path_exists(j, '", "', '{\"x\": [1, \"a\"]}')" },
        { "jsonb_path_match(j, '", "', '{\"x\": 2}')" },
        { "hashtext(jsonb_path_query_array(j, '", "', '{\"x\": \"a\"}')::text) < 0" },
        { "hashtext(jsonb_path_query_array(j, '", "', '{\"x\": 1}', true)::text) < 0" },
    };
    test_server *server = server_new(NULL);
    server_sql(server, "CREATE TABLE t (id serial, j jsonb); CREATE PUBLICATION everything FOR TABLE t");
    oracle o;
    oracle_open(&o, server, documents);
    test_random random = random_start();
    size_t total = test_size(2500), verdicts[DISAGREED + 1] = { 0 };
    blob path = { 0 };
    for (size_t i = 0; i < total && verdicts[DISAGREED] < MOST_DISAGREEMENTS; i++) {
        blob_clear(&path);
        generate_jsonpath(&random, i % COUNT_OF(uses) >= 2, &path);
        /* Some lose a character, to try the parser's errors. */
        size_t place = random_below(&random, path.size);
        if (random_one_in(&random, 8) && path.data[place] != '"')
            path.data[place] = ' ';
        const char *const *use = uses[i % COUNT_OF(uses)];
        verdicts[oracle_compare(&o, format_text("%s%s%s", use[0], path.data, use[1]))]++;
    }
    oracle_expect_tally(verdicts, &random, 85);
    blob_free(&path);
    oracle_close(&o);
}
