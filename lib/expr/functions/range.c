/* Operators and functions of ranges and multiranges. */
#include "types/range.h"

#include "expr/function.h"

static const range_span *first_of(const range_set *set)
{
    return set->spans;
}

static const range_span *last_of(const range_set *set)
{
    return set->spans + set->count - 1;
}

/* `variant` is the place of the outer one. The other may be an element. */
static walsift_status contains(const datum *arguments, datum *out, function_call *call)
{
    int32_t outer = call->function->variant;
    const datum *inner = &arguments[!outer];
    range_span point = { call->types[outer]->subtype,
                         { *inner, true, true, false },
                         { *inner, false, true, false } };
    bool is_element = call->function->arguments[!outer] == OID_ANYELEMENT;
    out->integer = walsift_range_contains(
        &arguments[outer].range, is_element ? &(range_set){ &point, 1 } : &inner->range, &call->context);
    return WALSIFT_OK;
}

static walsift_status overlaps(const datum *arguments, datum *out, function_call *call)
{
    out->integer = walsift_range_overlaps(&arguments[0].range, &arguments[1].range, &call->context);
    return WALSIFT_OK;
}

typedef enum {
    WHOLLY_LEFT,
    WHOLLY_RIGHT,
    NOT_PAST_RIGHT,
    NOT_PAST_LEFT,
    ADJACENT
} placement;

static bool is_placed(placement wanted, const range_set *a, const range_set *b)
{
    const sql_type *subtype = a->spans->subtype;
    switch (wanted) {
    case WHOLLY_LEFT:
        return walsift_bound_compare(subtype, &last_of(a)->upper, &first_of(b)->lower) < 0;
    case WHOLLY_RIGHT:
        return walsift_bound_compare(subtype, &first_of(a)->lower, &last_of(b)->upper) > 0;
    case NOT_PAST_RIGHT:
        return walsift_bound_compare(subtype, &last_of(a)->upper, &last_of(b)->upper) <= 0;
    case NOT_PAST_LEFT:
        return walsift_bound_compare(subtype, &first_of(a)->lower, &first_of(b)->lower) >= 0;
    case ADJACENT:
        break;
    }
    return walsift_bounds_touch(subtype, &last_of(a)->upper, &first_of(b)->lower) ||
           walsift_bounds_touch(subtype, &last_of(b)->upper, &first_of(a)->lower);
}

static walsift_status test_placement(const datum *arguments, datum *out, function_call *call)
{
    const range_set *a = &arguments[0].range, *b = &arguments[1].range;
    out->integer = a->count && b->count && is_placed((placement)call->function->variant, a, b);
    return WALSIFT_OK;
}

/* The least range that holds one multirange, or two ranges. Of equal bounds it takes the second range's. */
static walsift_status merge(const datum *arguments, datum *out, function_call *call)
{
    const range_set *a = &arguments[0].range, *b = &arguments[call->count - 1].range;
    out->range = a->count ? *a : *b;
    if (!a->count || !b->count)
        return WALSIFT_OK;
    range_span *hull;
    TRY_ALLOC(&call->context, hull, 1);
    hull->subtype = a->spans->subtype;
    hull->lower = first_of(is_placed(NOT_PAST_LEFT, a, b) ? b : a)->lower;
    hull->upper = last_of(is_placed(NOT_PAST_RIGHT, a, b) ? b : a)->upper;
    out->range = (range_set){ hull, 1 };
    return WALSIFT_OK;
}

static walsift_status combine(const datum *arguments, datum *out, function_call *call)
{
    char symbol = call->function->name[0];
    range_operator *operate = symbol == '+'   ? walsift_range_union
                              : symbol == '*' ? walsift_range_intersection
                                              : walsift_range_difference;
    TRY(operate(&arguments[0].range, &arguments[1].range, out, &call->context));
    if (!is_range(call->result_type))
        return WALSIFT_OK;
    if (out->range.count > 1)
        return FAIL_VALUE(&call->context, "22000", "result of range %s would not be contiguous",
                          symbol == '+' ? "union" : "difference");
    /* Equal numerics can print differently, so it matters whose bounds a union has. */
    return symbol == '+' ? merge(arguments, out, call) : WALSIFT_OK;
}

static walsift_status is_empty(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = !arguments[0].range.count;
    return WALSIFT_OK;
}

typedef enum {
    BOUND_VALUE,
    BOUND_IS_INCLUSIVE,
    BOUND_IS_INFINITE
} bound_question;

/* The name of the function tells which bound. */
static walsift_status ask_bound(const datum *arguments, datum *out, function_call *call)
{
    const range_set *set = &arguments[0].range;
    const range_bound *bound = !set->count                      ? NULL
                               : call->function->name[0] == 'l' ? &first_of(set)->lower
                                                                : &last_of(set)->upper;
    if (call->function->variant != BOUND_VALUE)
        out->integer =
            bound && (call->function->variant == BOUND_IS_INCLUSIVE ? bound->inclusive : bound->infinite);
    else if (bound && !bound->infinite)
        *out = bound->value;
    else
        call->returns_null = true;
    return WALSIFT_OK;
}

static walsift_status make_range(const datum *arguments, datum *out, function_call *call)
{
    if (call->count == 3 && call->nulls[2])
        return FAIL_VALUE(&call->context, "22000", "range constructor flags argument must not be null");
    walsift_bytes marks = call->count == 3 ? arguments[2].bytes : (walsift_bytes){ "[)", 2 };
    if (marks.size != 2 || (marks.data[0] != '[' && marks.data[0] != '(') ||
        (marks.data[1] != ']' && marks.data[1] != ')'))
        return FAIL_VALUE(&call->context, "42601", "invalid range bound flags");
    range_span *span;
    TRY_ALLOC(&call->context, span, 1);
    span->lower = (range_bound){ arguments[0], true, marks.data[0] == '[', call->nulls[0] };
    span->upper = (range_bound){ arguments[1], false, marks.data[1] == ']', call->nulls[1] };
    bool empty;
    TRY(walsift_span_settle(call->result_type, span, &empty, &call->context));
    out->range = (range_set){ span, !empty };
    return WALSIFT_OK;
}

static walsift_status make_multirange(const datum *arguments, datum *out, function_call *call)
{
    range_span *spans;
    TRY_ALLOC(&call->context, spans, call->count);
    size_t count = 0;
    for (uint32_t i = 0; i < call->count; i++) {
        call->returns_null = call->nulls[i] && call->count == 1;
        if (call->nulls[i] && call->count > 1)
            return FAIL_VALUE(&call->context, "22004", "multirange values cannot contain null members");
        if (!call->nulls[i] && arguments[i].range.count)
            spans[count++] = *arguments[i].range.spans;
    }
    return walsift_range_of_spans(spans, count, out, &call->context);
}

#define PLACED(name, a, b, version, where)                                                                   \
    FUNCTION(name, (a, b), OID_BOOL, test_placement, .variant = (where), .since = (version))
#define TESTS(a, b, version)                                                                                 \
    FUNCTION("@>", (a, b), OID_BOOL, contains, .since = (version)),                                          \
        FUNCTION("<@", (a, b), OID_BOOL, contains, .variant = 1, .since = (version)),                        \
        FUNCTION("&&", (a, b), OID_BOOL, overlaps, .since = (version)),                                      \
        PLACED("<<", a, b, version, WHOLLY_LEFT), PLACED(">>", a, b, version, WHOLLY_RIGHT),                 \
        PLACED("&<", a, b, version, NOT_PAST_RIGHT), PLACED("&>", a, b, version, NOT_PAST_LEFT),             \
        PLACED("-|-", a, b, version, ADJACENT)
#define BOUND(name, type, version)                                                                           \
    FUNCTION(name, (type), OID_ANYELEMENT, ask_bound, .since = (version)),                                   \
        FUNCTION(name "_inc", (type), OID_BOOL, ask_bound, .variant = BOUND_IS_INCLUSIVE,                    \
                 .since = (version)),                                                                        \
        FUNCTION(name "_inf", (type), OID_BOOL, ask_bound, .variant = BOUND_IS_INFINITE, .since = (version))
#define FOR_EITHER_KIND(type, version)                                                                       \
    TESTS(type, type, version), BOUND("lower", type, version), BOUND("upper", type, version),                \
        FUNCTION("@>", (type, OID_ANYELEMENT), OID_BOOL, contains, .since = (version)),                      \
        FUNCTION("<@", (OID_ANYELEMENT, type), OID_BOOL, contains, .variant = 1, .since = (version)),        \
        FUNCTION("+", (type, type), type, combine, .since = (version)),                                      \
        FUNCTION("*", (type, type), type, combine, .since = (version)),                                      \
        FUNCTION("-", (type, type), type, combine, .since = (version)),                                      \
        FUNCTION("isempty", (type), OID_BOOL, is_empty, .since = (version))
#define CONSTRUCTORS(prefix, bound, range_oid, multirange_oid)                                               \
    FUNCTION(#prefix "range", (bound, bound), range_oid, make_range, .flags = FUNCTION_TAKES_NULLS),         \
        FUNCTION(#prefix "range", (bound, bound, OID_TEXT), range_oid, make_range,                           \
                 .flags = FUNCTION_TAKES_NULLS),                                                             \
        FUNCTION(#prefix "multirange", (0), multirange_oid, make_multirange, .since = 14),                   \
        FUNCTION(#prefix "multirange", (range_oid), multirange_oid, make_multirange,                         \
                 .flags = FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC, .since = 14),                            \
        CAST(range_oid, multirange_oid, NULL, .since = 14)

const sql_function walsift_range_functions[] = {
    FOR_EITHER_KIND(OID_ANYRANGE, 0),
    FOR_EITHER_KIND(OID_ANYMULTIRANGE, 14),
    TESTS(OID_ANYRANGE, OID_ANYMULTIRANGE, 14),
    TESTS(OID_ANYMULTIRANGE, OID_ANYRANGE, 14),
    FUNCTION("range_merge", (OID_ANYRANGE, OID_ANYRANGE), OID_ANYRANGE, merge),
    FUNCTION("range_merge", (OID_ANYMULTIRANGE), OID_ANYRANGE, merge, .since = 14),
    FUNCTION("multirange", (OID_ANYRANGE), OID_ANYMULTIRANGE, make_multirange, .since = 14),
    CONSTRUCTORS(int4, OID_INT4, 3904, 4451),
    CONSTRUCTORS(int8, OID_INT8, 3926, 4536),
    CONSTRUCTORS(num, OID_NUMERIC, 3906, 4532),
    CONSTRUCTORS(date, OID_DATE, 3912, 4535),
    CONSTRUCTORS(ts, OID_TIMESTAMP, 3908, 4533),
    CONSTRUCTORS(tstz, OID_TIMESTAMPTZ, 3910, 4534),
    END_OF_FUNCTIONS,
};
