/* The order of bounds, and ranges as sets. */
#include "types/range.h"

#include "types/array.h"
#include "types/datetime.h"
#include "types/integer.h"

/* Where a bound lies against its value: just before it, at it, or just after it. */
static int side_of(const range_bound *bound)
{
    return bound->inclusive ? 0 : bound->is_lower ? 1 : -1;
}

static int infinity_of(const range_bound *bound)
{
    return !bound->infinite ? 0 : bound->is_lower ? -1 : 1;
}

int walsift_bound_compare(const sql_type *subtype, const range_bound *a, const range_bound *b)
{
    if (a->infinite || b->infinite)
        return infinity_of(a) - infinity_of(b);
    int order = subtype->compare(&a->value, &b->value);
    return order ? order : side_of(a) - side_of(b);
}

bool walsift_bounds_touch(const sql_type *subtype, const range_bound *upper, const range_bound *lower)
{
    return !upper->infinite && !lower->infinite && upper->inclusive != lower->inclusive &&
           subtype->compare(&upper->value, &lower->value) == 0;
}

static int compare_spans(const range_span *a, const range_span *b)
{
    int order = walsift_bound_compare(a->subtype, &a->lower, &b->lower);
    return order ? order : walsift_bound_compare(a->subtype, &a->upper, &b->upper);
}

static bool ends_before(const range_span *a, const range_span *b)
{
    return walsift_bound_compare(a->subtype, &a->upper, &b->lower) < 0;
}

int walsift_range_compare(const datum *a, const datum *b)
{
    for (size_t i = 0; i < a->range.count && i < b->range.count; i++) {
        int order = compare_spans(&a->range.spans[i], &b->range.spans[i]);
        if (order)
            return order;
    }
    return THREE_WAY(a->range.count, b->range.count);
}

/* The built-in ranges of integers and dates hold their lower bound, and not their upper one. */
static walsift_status make_half_open(const sql_type *subtype, range_bound *bound, type_context *context)
{
    int64_t *value = &bound->value.integer;
    if (bound->infinite || bound->inclusive == bound->is_lower ||
        (subtype->oid == OID_DATE && date_infinity(*value)))
        return WALSIFT_OK;
    bound->inclusive = bound->is_lower;
    if (*value == INT64_MAX)
        return walsift_integer_out_of_range(subtype->oid, context);
    ++*value;
    if (subtype->oid != OID_DATE)
        return walsift_integer_check_range(*value, subtype->oid, context);
    if (*value == END_OF_DATES && !server_at_least(context, 16))
        return FAIL_UNSUPPORTED(context,
                                "a range that ends with the last date is not supported before version 16");
    return walsift_date_make(*value, value, context);
}

walsift_status walsift_span_settle(const sql_type *range, range_span *span, bool *empty,
                                   type_context *context)
{
    span->subtype = range->subtype;
    span->lower.is_lower = true;
    span->upper.is_lower = false;
    span->lower.inclusive &= !span->lower.infinite;
    span->upper.inclusive &= !span->upper.infinite;
    *empty = false;
    if (!range->compare)
        return WALSIFT_OK;
    if (!span->lower.infinite && !span->upper.infinite &&
        span->subtype->compare(&span->lower.value, &span->upper.value) > 0)
        return FAIL_VALUE(context, "22000",
                          "range lower bound must be less than or equal to range upper bound");
    bool discrete = range == &walsift_type_int4range || range == &walsift_type_int8range ||
                    range == &walsift_type_daterange;
    if (discrete && !ends_before(span, span)) {
        TRY(make_half_open(span->subtype, &span->lower, context));
        TRY(make_half_open(span->subtype, &span->upper, context));
    }
    *empty = ends_before(span, span);
    return WALSIFT_OK;
}

/* Equal spans keep their order, since equal numerics can print differently. */
static int compare_stably(const datum *a, const datum *b)
{
    int order = compare_spans(a->range.spans, b->range.spans);
    return order ? order : THREE_WAY(a->range.spans, b->range.spans);
}

walsift_status walsift_range_of_spans(const range_span *spans, size_t count, datum *out,
                                      type_context *context)
{
    out->range = (range_set){ spans, count };
    if (count < 2)
        return WALSIFT_OK;
    datum *sorted;
    range_span *merged, *last = NULL;
    TRY_ALLOC(context, sorted, count);
    TRY_ALLOC(context, merged, count);
    for (size_t i = 0; i < count; i++)
        sorted[i].range = (range_set){ &spans[i], 1 };
    walsift_sort_values(sorted, count, compare_stably, context);
    for (size_t i = 0; i < count; i++) {
        const range_span *next = sorted[i].range.spans;
        if (!last ||
            (ends_before(last, next) && !walsift_bounds_touch(last->subtype, &last->upper, &next->lower))) {
            last = last ? last + 1 : merged;
            *last = *next;
            continue;
        }
        if (walsift_bound_compare(last->subtype, &last->lower, &next->lower) >= 0)
            last->lower = next->lower;
        if (walsift_bound_compare(last->subtype, &last->upper, &next->upper) <= 0)
            last->upper = next->upper;
    }
    out->range = (range_set){ merged, (size_t)(last - merged) + 1 };
    return WALSIFT_OK;
}

/* The first span of `set`, from `index` on, that does not end before `span`. */
static size_t skip_before(const range_set *set, size_t index, const range_span *span,
                          const type_context *context)
{
    size_t start = index;
    while (index < set->count && ends_before(&set->spans[index], span))
        index++;
    count_work(context, (index - start + 1) * STEP_WORK);
    return index;
}

bool walsift_range_contains(const range_set *outer, const range_set *inner, const type_context *context)
{
    for (size_t i = 0, k = 0; i < inner->count; i++) {
        const range_span *span = &inner->spans[i];
        k = skip_before(outer, k, span, context);
        if (k == outer->count ||
            walsift_bound_compare(span->subtype, &outer->spans[k].lower, &span->lower) > 0 ||
            walsift_bound_compare(span->subtype, &outer->spans[k].upper, &span->upper) < 0)
            return false;
    }
    return true;
}

bool walsift_range_overlaps(const range_set *a, const range_set *b, const type_context *context)
{
    for (size_t i = 0, k = 0; i < a->count; i++) {
        k = skip_before(b, k, &a->spans[i], context);
        if (k < b->count && !ends_before(&a->spans[i], &b->spans[k]))
            return true;
    }
    return false;
}

walsift_status walsift_range_union(const range_set *a, const range_set *b, datum *out, type_context *context)
{
    range_span *spans;
    TRY_ALLOC(context, spans, a->count + b->count);
    for (size_t i = 0; i < a->count + b->count; i++)
        spans[i] = i < a->count ? a->spans[i] : b->spans[i - a->count];
    return walsift_range_of_spans(spans, a->count + b->count, out, context);
}

walsift_status walsift_range_intersection(const range_set *a, const range_set *b, datum *out,
                                          type_context *context)
{
    range_span *spans;
    TRY_ALLOC(context, spans, a->count + b->count);
    size_t count = 0;
    for (size_t i = 0, first = 0; i < a->count; i++) {
        const range_span *x = &a->spans[i];
        first = skip_before(b, first, x, context);
        for (size_t k = first; k < b->count && !ends_before(x, &b->spans[k]); k++) {
            const range_span *y = &b->spans[k];
            spans[count++] = (range_span){
                x->subtype,
                walsift_bound_compare(x->subtype, &x->lower, &y->lower) >= 0 ? x->lower : y->lower,
                walsift_bound_compare(x->subtype, &x->upper, &y->upper) <= 0 ? x->upper : y->upper
            };
        }
    }
    out->range = (range_set){ spans, count };
    return WALSIFT_OK;
}

/* The bound of what lies on the other side of this one. */
static range_bound opposite(range_bound bound)
{
    return (range_bound){ bound.value, !bound.is_lower, !bound.inclusive, false };
}

walsift_status walsift_range_difference(const range_set *a, const range_set *b, datum *out,
                                        type_context *context)
{
    range_span *spans;
    TRY_ALLOC(context, spans, a->count + b->count);
    size_t count = 0;
    for (size_t i = 0, first = 0; i < a->count; i++) {
        range_span rest = a->spans[i];
        bool remains = true;
        first = skip_before(b, first, &rest, context);
        for (size_t k = first; remains && k < b->count && !ends_before(&rest, &b->spans[k]); k++) {
            const range_span *cut = &b->spans[k];
            if (walsift_bound_compare(rest.subtype, &rest.lower, &cut->lower) < 0)
                spans[count++] = (range_span){ rest.subtype, rest.lower, opposite(cut->lower) };
            remains = walsift_bound_compare(rest.subtype, &rest.upper, &cut->upper) > 0;
            rest.lower = opposite(cut->upper);
        }
        if (remains)
            spans[count++] = rest;
    }
    out->range = (range_set){ spans, count };
    return WALSIFT_OK;
}
