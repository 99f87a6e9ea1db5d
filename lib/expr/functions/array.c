/* Operators and functions of arrays. */
#include "types/array.h"
#include "expr/function.h"

static const array no_items = { 0 };

/* An argument of a row that takes NULLs; NULL for SQL NULL. */
static const datum *nullable(const datum *arguments, size_t index, const function_call *call)
{
    return call->nulls[index] ? NULL : &arguments[index];
}

static walsift_status check_equality(const function_call *call)
{
    if (call->types[0]->compare)
        return WALSIFT_OK;
    return FAIL_VALUE(&call->context, "42883", "could not identify an equality operator for type %s",
                      call->types[0]->element->display_name);
}

/* @>, <@ and &&. `variant` is the place of the outer array. */
static walsift_status contains(const datum *arguments, datum *out, function_call *call)
{
    int32_t outer = call->function->variant;
    bool holds;
    TRY(check_equality(call));
    TRY(walsift_array_holds(arguments[outer].array, arguments[!outer].array, call->function->name[0] != '&',
                            &holds, &call->context));
    out->integer = holds;
    return WALSIFT_OK;
}

static walsift_status cardinality(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].array->count;
    return WALSIFT_OK;
}

static walsift_status count_dimensions(const datum *arguments, datum *out, function_call *call)
{
    out->integer = arguments[0].array->dimension_count;
    call->returns_null = !out->integer;
    return WALSIFT_OK;
}

static walsift_status print_bounds(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = !arguments[0].array->count;
    return walsift_array_print_bounds(arguments[0].array, &out->bytes, &call->context);
}

enum {
    LENGTH,
    LOWER_BOUND,
    UPPER_BOUND
};

static walsift_status measure(const datum *arguments, datum *out, function_call *call)
{
    const array *a = arguments[0].array;
    int64_t d = arguments[1].integer - 1;
    call->returns_null = d < 0 || d >= a->dimension_count;
    if (call->returns_null)
        return WALSIFT_OK;
    if (call->function->variant == UPPER_BOUND)
        out->integer = (int64_t)a->lower_bounds[d] + a->lengths[d] - 1;
    else
        out->integer = call->function->variant == LENGTH ? a->lengths[d] : a->lower_bounds[d];
    return WALSIFT_OK;
}

static walsift_status concatenate(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = call->nulls[0] && call->nulls[1];
    if (call->nulls[0] || call->nulls[1]) {
        *out = arguments[call->nulls[0] != 0];
        return WALSIFT_OK;
    }
    return walsift_array_concatenate(arguments[0].array, arguments[1].array, out, &call->context);
}

/* `variant` is the place of the array. */
static walsift_status extend(const datum *arguments, datum *out, function_call *call)
{
    size_t side = (size_t)call->function->variant;
    const array empty = { .element = call->result_type->element };
    return walsift_array_extend(call->nulls[side] ? &empty : arguments[side].array,
                                nullable(arguments, !side, call), side, out, &call->context);
}

static walsift_status position(const datum *arguments, datum *out, function_call *call)
{
    const array *a = call->nulls[0] ? &no_items : arguments[0].array;
    const datum *item = nullable(arguments, 1, call);
    if (a->dimension_count > 1)
        return FAIL_VALUE(&call->context, "0A000",
                          "searching for elements in multidimensional arrays is not supported");
    call->returns_null = !a->count || (!item && walsift_array_find(a, NULL, 0) < 0);
    if (call->returns_null)
        return WALSIFT_OK;
    if (call->count > 2 && call->nulls[2])
        return FAIL_VALUE(&call->context, "22004", "initial position must not be null");
    TRY(check_equality(call));
    int64_t start = call->count > 2 ? arguments[2].integer - a->lower_bounds[0] : 0;
    int64_t index = walsift_array_find(a, item, start > 0 ? (size_t)start : 0);
    call->returns_null = index < 0;
    out->integer = a->lower_bounds[0] + index;
    return WALSIFT_OK;
}

static walsift_status remove_item(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = call->nulls[0];
    if (call->returns_null)
        return WALSIFT_OK;
    if (arguments[0].array->dimension_count == 1)
        TRY(check_equality(call));
    return walsift_array_remove(arguments[0].array, nullable(arguments, 1, call), out, &call->context);
}

static walsift_status join(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = call->nulls[0] || call->nulls[1];
    if (call->returns_null)
        return WALSIFT_OK;
    const walsift_bytes *null_text = call->count > 2 && !call->nulls[2] ? &arguments[2].bytes : NULL;
    return walsift_array_join(arguments[0].array, arguments[1].bytes, null_text, &out->bytes, &call->context);
}

#define TEST(name, ...)                                                                                      \
    FUNCTION(name, (OID_ANYARRAY, OID_ANYARRAY), OID_BOOL, __VA_ARGS__, .flags = FUNCTION_MATCHES_TEXT)
#define BUILD(name, left, right, ...)                                                                        \
    FUNCTION(name, (left, right), OID_ANYCOMPATIBLEARRAY, __VA_ARGS__, .flags = FUNCTION_TAKES_NULLS)
#define SEARCHES (FUNCTION_TAKES_NULLS | FUNCTION_MATCHES_TEXT)

const sql_function walsift_array_functions[] = {
    TEST("@>", contains),
    TEST("<@", contains, .variant = 1),
    TEST("&&", contains),
    BUILD("||", OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLEARRAY, concatenate),
    BUILD("||", OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLE, extend),
    BUILD("||", OID_ANYCOMPATIBLE, OID_ANYCOMPATIBLEARRAY, extend, .variant = 1),
    BUILD("array_cat", OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLEARRAY, concatenate),
    BUILD("array_append", OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLE, extend),
    BUILD("array_prepend", OID_ANYCOMPATIBLE, OID_ANYCOMPATIBLEARRAY, extend, .variant = 1),
    FUNCTION("cardinality", (OID_ANYARRAY), OID_INT4, cardinality),
    FUNCTION("array_dims", (OID_ANYARRAY), OID_TEXT, print_bounds),
    FUNCTION("array_ndims", (OID_ANYARRAY), OID_INT4, count_dimensions),
    FUNCTION("array_length", (OID_ANYARRAY, OID_INT4), OID_INT4, measure, .variant = LENGTH),
    FUNCTION("array_lower", (OID_ANYARRAY, OID_INT4), OID_INT4, measure, .variant = LOWER_BOUND),
    FUNCTION("array_upper", (OID_ANYARRAY, OID_INT4), OID_INT4, measure, .variant = UPPER_BOUND),
    FUNCTION("array_position", (OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLE), OID_INT4, position,
             .flags = SEARCHES),
    FUNCTION("array_position", (OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLE, OID_INT4), OID_INT4, position,
             .flags = SEARCHES),
    FUNCTION("array_remove", (OID_ANYCOMPATIBLEARRAY, OID_ANYCOMPATIBLE), OID_ANYCOMPATIBLEARRAY, remove_item,
             .flags = SEARCHES),
    FUNCTION("array_to_string", (OID_ANYARRAY, OID_TEXT), OID_TEXT, join,
             .flags = FUNCTION_STABLE | FUNCTION_PRINTS),
    FUNCTION("array_to_string", (OID_ANYARRAY, OID_TEXT, OID_TEXT), OID_TEXT, join,
             .flags = FUNCTION_TAKES_NULLS | FUNCTION_STABLE | FUNCTION_PRINTS),
    END_OF_FUNCTIONS,
};
