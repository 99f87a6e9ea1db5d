/* The order, the functions and the casts of the extension citext. Its patterns are with those of text. */
#include "expr/collation.h"
#include "expr/string_functions.h"
#include "types/scan.h"
#include "types/string_types.h"

static walsift_status lower_both(const datum *arguments, const collation *rules, datum lowered[2],
                                 function_call *call)
{
    for (size_t i = 0; i < 2; i++)
        TRY(walsift_collation_fold(rules, arguments[i].bytes, CASE_LOWER, &lowered[i].bytes, &call->context));
    return WALSIFT_OK;
}

/* It folds by the database's default collation, which is `prepared`, and then orders by the operands' own. */
static walsift_status order(const datum *arguments, datum *out, function_call *call)
{
    datum lowered[2];
    TRY(lower_both(arguments, call->prepared, lowered, call));
    int result = bytes_compare(lowered[0].bytes, lowered[1].bytes);
    if (call->collation)
        TRY(walsift_collation_order(call->collation, lowered[0].bytes, lowered[1].bytes, &result,
                                    &call->context));
    out->integer = result;
    return WALSIFT_OK;
}

static walsift_status position(const datum *arguments, datum *out, function_call *call)
{
    datum lowered[2];
    TRY(lower_both(arguments, call->collation, lowered, call));
    return walsift_string_position(lowered, out, call);
}

static walsift_status from_padded(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->bytes = without_padding(arguments[0].bytes);
    return WALSIFT_OK;
}

const sql_function walsift_citext_functions[] = {
    FUNCTION(ORDER_NAME, (OID_CITEXT, OID_CITEXT), OID_INT4, order),
    FUNCTION("strpos", (OID_CITEXT, OID_CITEXT), OID_INT4, position,
             .flags = FUNCTION_FOLDS_TEXT | FUNCTION_COUNTS_CHARACTERS),
    /* Without these rows, the functions of text would be chosen, and they mind the case. */
    FUNCTION("replace", (OID_CITEXT, OID_CITEXT, OID_CITEXT), OID_TEXT, NULL),
    FUNCTION("split_part", (OID_CITEXT, OID_CITEXT, OID_INT4), OID_TEXT, NULL),
    FUNCTION("translate", (OID_CITEXT, OID_CITEXT, OID_TEXT), OID_TEXT, NULL),
    CAST(OID_CITEXT, OID_TEXT, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_CITEXT, OID_VARCHAR, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_CITEXT, OID_BPCHAR, NULL),
    CAST(OID_TEXT, OID_CITEXT, NULL),
    CAST(OID_VARCHAR, OID_CITEXT, NULL),
    CAST(OID_BPCHAR, OID_CITEXT, from_padded),
    END_OF_FUNCTIONS,
};
