/* The functions that stand for SQL's own constructs. They serve any type, and no name calls them. */
#ifndef WALSIFT_EXPR_INTRINSICS_H
#define WALSIFT_EXPR_INTRINSICS_H

#include "expr/tree.h"

typedef enum {
    /* `detail` has ACCEPTS_* bits. It orders by `inner`, `collation`, a prepared enum_order, or the type. */
    INTRINSIC_COMPARE,
    INTRINSIC_DISTINCT,   /* `inner` is the equality. */
    INTRINSIC_NULLIF,     /* Likewise. */
    INTRINSIC_EXTREME,    /* `inner` is true when its first argument is the better one. */
    INTRINSIC_QUANTIFIED, /* `inner` is the operator; `detail` is 1 for ALL. */
    INTRINSIC_ARRAY,
    INTRINSIC_SUBSCRIPT,
    INTRINSIC_SLICE, /* The array, and then a lower and an upper bound for each dimension. */
    INTRINSIC_CAST_BY_TEXT,
    INTRINSIC_CAST_ELEMENTS, /* `inner` is the cast; without one, the elements only change their type. */
    INTRINSIC_TYPMOD         /* In `detail`. */
} intrinsic;

extern const sql_function walsift_intrinsics[];

typedef struct enum_order {
    const char *type_name;
    uint32_t count;
    walsift_bytes labels[];
} enum_order;

static inline bool comparison_orders(uint32_t accepts)
{
    return accepts != ACCEPTS_EQUAL && accepts != ACCEPTS_UNEQUAL;
}

static inline bool call_is(const function_call *call, intrinsic which)
{
    return call->function == &walsift_intrinsics[which];
}

/* Whether it is nothing but the `compare` of the first argument's type. */
static inline bool call_is_plain_comparison(const function_call *call)
{
    return call_is(call, INTRINSIC_COMPARE) && !call->inner && !call->collation && !call->prepared;
}

/* Makes a call that binding has set up, with the rule for NULL arguments. `nulls` holds only 0 and 1. */
static inline walsift_status make_call(const function_call *site, const datum *arguments,
                                       const uint8_t *nulls, datum *out, bool *is_null,
                                       const type_context *context)
{
    *is_null = true;
    if (!(site->function->flags & FUNCTION_TAKES_NULLS))
        for (uint32_t i = 0; i < site->count; i++)
            if (nulls[i])
                return WALSIFT_OK;
    if (site->takes_bytes && !nulls[0])
        count_long_work(context, arguments[0].bytes.size);
    else if (site->takes_array && !nulls[0])
        count_long_work(context, (size_t)arguments[0].array->count * STEP_WORK);
    function_call call = { .context = *context,
                           .function = site->function,
                           .types = site->types,
                           .result_type = site->result_type,
                           .collation = site->collation,
                           .prepared = site->prepared,
                           .inner = site->inner,
                           .nulls = nulls,
                           .count = site->count,
                           .detail = site->detail };
    walsift_status status = call.function->body(arguments, out, &call);
    *is_null = call.returns_null;
    return status;
}

#endif
