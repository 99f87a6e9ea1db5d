/* Calls every function and operator of a server, to see that a refusal never denies what it has. */
#include "expr/signatures.h"
#include "oracle.h"

#include <string.h>

/* Polymorphic arguments get a type that fits. */
static const char calls[] =
    "WITH f(name, types) AS (SELECT quote_ident(proname), CASE provariadic WHEN 0 THEN proargtypes::oid[]"
    "   ELSE (proargtypes::oid[])[:pronargs - 2] || provariadic END FROM pg_proc WHERE oid < 16384"
    "   AND pronamespace = 'pg_catalog'::regnamespace AND proname !~ '^binary_upgrade_'"
    "  UNION ALL SELECT oprname, array_remove(ARRAY[oprleft, oprright], 0::oid) FROM pg_operator WHERE oid < "
    "16384),"
    " a(name, list) AS (SELECT name, ARRAY(SELECT 'NULL::' || CASE WHEN typname ~ 'multirange' AND typtype = "
    "'p'"
    "   THEN 'int4multirange' WHEN typname ~ '^any.*range' THEN 'int4range' WHEN typname ~ "
    "'^any(compatible)?array'"
    "   THEN 'int[]' WHEN typname = 'anyenum' THEN 'mood' WHEN typname ~ '^any' THEN 'int' ELSE "
    "quote_ident(typname) END"
    "   FROM unnest(types) WITH ORDINALITY u(o, n) JOIN pg_type ON oid = o ORDER BY n) FROM f"
    "   WHERE NOT 'internal'::regtype = ANY (types))"
    " SELECT '(' || CASE WHEN name ~ '^[a-z_\"]' THEN name || '(' || array_to_string(list, ', ') || ')'"
    "  ELSE concat_ws(' ', list[cardinality(list) - 1], name, list[cardinality(list)]) END || ') IS NULL' "
    "FROM a"
    " UNION ALL SELECT format('NULL::%I::%I IS NULL', f.typname, t.typname)"
    "  FROM pg_cast, pg_type f, pg_type t WHERE f.oid = castsource AND t.oid = casttarget";

Test(expr_signatures, all_that_the_server_has_is_computed_or_not_supported)
{
    oracle o;
    oracle_open_cases(&o);
    size_t compiled = 0, refused = 0;
    char *rest = (char *)server_rows(o.server, "%s", calls);
    for (const char *call; (call = strsep(&rest, "\n")) && *call;) {
        walsift_program *program = oracle_compile(&o, call);
        *(program ? &compiled : &refused) += 1;
        /* The server may fail on the NULLs too. */
        if (!program && o.error.status != WALSIFT_ERR_UNSUPPORTED)
            oracle_expect(&o, call, BOTH_REFUSED);
        walsift_program_free(program);
    }
    cr_log_info("%zu compiled, %zu refused", compiled, refused);
    cr_expect(compiled > 1000 && refused > 1000, "%zu compiled, %zu refused", compiled, refused);
    oracle_close(&o);
}

static bool server_lists(const sql_function *row)
{
    if (strcmp(row->name, CAST_NAME) == 0)
        return walsift_server_has_cast(row->arguments[0], row->result, row->flags & FUNCTION_IMPLICIT, 0);
    const char *signatures = walsift_signatures_of(row->name);
    for (sql_function listed; walsift_signature_next(&signatures, 0, &listed);)
        if (memcmp(listed.arguments, row->arguments, sizeof listed.arguments) == 0)
            return true;
    return false;
}

Test(expr_signatures, each_of_our_rows_is_one_of_the_servers)
{
    for (const sql_function *const *family = walsift_function_families; *family; family++)
        for (const sql_function *f = *family; f->name; f++)
            cr_expect(strcmp(f->name, ORDER_NAME) == 0 || function_is_of_extension(f) || server_lists(f),
                      "%s(%u, %u, ...)", f->name, f->arguments[0], f->arguments[1]);
}
