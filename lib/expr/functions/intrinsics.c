#include "expr/intrinsics.h"

#include "expr/collation.h"
#include "types/array.h"
#include "types/scan.h"
#include "types/string_types.h"

/* Calls the inner operator, and gives a WALSIFT_TRUTH_* value. NULL stands for SQL NULL. */
static walsift_status test_pair(const datum *a, const datum *b, uint32_t *truth, const function_call *call)
{
    datum pair[2] = { a ? *a : (datum){ 0 }, b ? *b : (datum){ 0 } };
    uint8_t nulls[2] = { !a, !b };
    datum result;
    bool is_null;
    count_work(&call->context, STEP_WORK);
    TRY(make_call(call->inner, pair, nulls, &result, &is_null, &call->context));
    *truth = is_null ? WALSIFT_TRUTH_NULL : result.integer != 0;
    return WALSIFT_OK;
}

static const datum *argument_or_null(const datum *arguments, uint32_t index, const function_call *call)
{
    return call->nulls[index] ? NULL : &arguments[index];
}

static walsift_status give(const datum *value, datum *out, function_call *call)
{
    call->returns_null = !value;
    if (value)
        *out = *value;
    return WALSIFT_OK;
}

static walsift_status rank_label(walsift_bytes label, uint32_t *rank, const function_call *call)
{
    const enum_order *order = call->prepared;
    for (*rank = 0; *rank < order->count; ++*rank)
        if (bytes_compare(order->labels[*rank], label) == 0)
            return WALSIFT_OK;
    return FAIL(call->context.error, WALSIFT_ERR_STALE_FACTS,
                "a value of the enum %s has a label that the catalog facts do not list", order->type_name);
}

static walsift_status find_order(const datum *pair, int *order, function_call *call)
{
    if (call->inner) {
        datum result = { 0 };
        bool is_null;
        TRY(make_call(call->inner, pair, call->nulls, &result, &is_null, &call->context));
        *order = THREE_WAY(result.integer, 0);
    } else if (call->collation) {
        bool padded = call->types[0]->oid == OID_BPCHAR;
        return walsift_collation_order(
            call->collation, padded ? without_padding(pair[0].bytes) : pair[0].bytes,
            padded ? without_padding(pair[1].bytes) : pair[1].bytes, order, &call->context);
    } else if (call->prepared) {
        uint32_t left, right;
        TRY(rank_label(pair[0].bytes, &left, call));
        TRY(rank_label(pair[1].bytes, &right, call));
        *order = THREE_WAY(left, right);
    } else {
        *order = call->types[0]->compare(&pair[0], &pair[1]);
    }
    return WALSIFT_OK;
}

static walsift_status compare(const datum *arguments, datum *out, function_call *call)
{
    int order;
    TRY(find_order(arguments, &order, call));
    out->integer = order_accepted(order, (uint32_t)call->detail);
    return WALSIFT_OK;
}

static walsift_status distinct(const datum *arguments, datum *out, function_call *call)
{
    uint32_t equal;
    TRY(test_pair(argument_or_null(arguments, 0, call), argument_or_null(arguments, 1, call), &equal, call));
    out->integer = equal != WALSIFT_TRUTH_TRUE && !(call->nulls[0] && call->nulls[1]);
    return WALSIFT_OK;
}

static walsift_status null_if(const datum *arguments, datum *out, function_call *call)
{
    const datum *first = argument_or_null(arguments, 0, call);
    uint32_t equal;
    TRY(test_pair(first, argument_or_null(arguments, 1, call), &equal, call));
    return give(equal == WALSIFT_TRUTH_TRUE ? NULL : first, out, call);
}

static walsift_status extreme(const datum *arguments, datum *out, function_call *call)
{
    const datum *best = NULL;
    for (uint32_t i = 0; i < call->count; i++) {
        const datum *next = argument_or_null(arguments, i, call);
        uint32_t better;
        TRY(test_pair(next, best, &better, call));
        if (!best || better == WALSIFT_TRUTH_TRUE)
            best = next;
    }
    return give(best, out, call);
}

static walsift_status quantified(const datum *arguments, datum *out, function_call *call)
{
    if (call->nulls[1])
        return give(NULL, out, call);
    const array *list = arguments[1].array;
    uint32_t decisive = call->detail ? WALSIFT_TRUTH_FALSE : WALSIFT_TRUTH_TRUE;
    for (uint32_t i = 0; i < list->count; i++) {
        uint32_t truth;
        TRY(test_pair(argument_or_null(arguments, 0, call), list->nulls[i] ? NULL : &list->items[i], &truth,
                      call));
        if (truth == decisive)
            return give(&(datum){ .integer = decisive }, out, call);
        call->returns_null = call->returns_null || truth == WALSIFT_TRUTH_NULL;
    }
    out->integer = !decisive;
    return WALSIFT_OK;
}

static bool same_shape(const array *a, const array *b)
{
    size_t size = a->dimension_count * sizeof a->lengths[0];
    return a->dimension_count == b->dimension_count && memcmp(a->lengths, b->lengths, size) == 0 &&
           memcmp(a->lower_bounds, b->lower_bounds, size) == 0;
}

static walsift_status stack_arrays(const datum *arguments, datum *out, function_call *call)
{
    static const array empty = { 0 };
    const array *first = call->nulls[0] ? &empty : arguments[0].array;
    if (first->dimension_count == ARRAY_MAX_DIMENSIONS)
        return FAIL_VALUE(&call->context, "54000", "number of array dimensions exceeds the maximum allowed");
    for (uint32_t i = 1; i < call->count; i++)
        if (!same_shape(first, call->nulls[i] ? &empty : arguments[i].array))
            return FAIL_VALUE(&call->context, "2202E",
                              "multidimensional arrays must have array expressions with matching dimensions");
    array_builder builder;
    size_t each = first->count;
    TRY(walsift_array_builder_open(call->result_type->element, each * call->count, &builder, &call->context));
    out->array = builder.array;
    if (each == 0)
        return WALSIFT_OK;
    for (uint32_t i = 0; i < call->count; i++) {
        memcpy(builder.items + i * each, arguments[i].array->items, each * sizeof *builder.items);
        memcpy(builder.nulls + i * each, arguments[i].array->nulls, each * sizeof *builder.nulls);
    }
    builder.array->dimension_count = first->dimension_count + 1;
    builder.array->lengths[0] = (int32_t)call->count;
    for (uint32_t i = 0; i < first->dimension_count; i++) {
        builder.array->lengths[i + 1] = first->lengths[i];
        builder.array->lower_bounds[i + 1] = first->lower_bounds[i];
    }
    return WALSIFT_OK;
}

static walsift_status construct_array(const datum *arguments, datum *out, function_call *call)
{
    if (call->count && call->types[0]->element)
        return stack_arrays(arguments, out, call);
    array_builder builder;
    TRY(walsift_array_builder_open(call->result_type->element, call->count, &builder, &call->context));
    for (uint32_t i = 0; i < call->count; i++) {
        builder.items[i] = arguments[i];
        builder.nulls[i] = call->nulls[i];
    }
    out->array = builder.array;
    return WALSIFT_OK;
}

static walsift_status subscript(const datum *arguments, datum *out, function_call *call)
{
    const array *a = arguments[0].array;
    int32_t subscripts[ARRAY_MAX_DIMENSIONS] = { 0 };
    for (uint32_t i = 1; i < call->count; i++)
        subscripts[i - 1] = (int32_t)arguments[i].integer;
    int64_t index = walsift_array_index(a, subscripts, call->count - 1);
    return give(index < 0 || a->nulls[index] ? NULL : &a->items[index], out, call);
}

static walsift_status slice(const datum *arguments, datum *out, function_call *call)
{
    return walsift_array_slice(arguments[0].array, arguments + 1, call->count / 2, out, &call->context);
}

static walsift_status cast_by_text(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text;
    TRY(call->types[0]->print(arguments, &text, &call->context));
    return type_read_text(call->result_type, text, out, &call->context);
}

static walsift_status cast_elements(const datum *arguments, datum *out, function_call *call)
{
    const array *from = arguments[0].array;
    array_builder builder;
    TRY(walsift_array_builder_open(call->result_type->element, from->count, &builder, &call->context));
    builder.array->dimension_count = from->dimension_count;
    memcpy(builder.array->lengths, from->lengths, sizeof from->lengths);
    memcpy(builder.array->lower_bounds, from->lower_bounds, sizeof from->lower_bounds);
    for (uint32_t i = 0; i < from->count; i++) {
        uint8_t is_null = from->nulls[i];
        builder.items[i] = from->items[i];
        builder.nulls[i] = is_null;
        count_work(&call->context, STEP_WORK);
        if (call->inner)
            TRY(make_call(call->inner, &from->items[i], &is_null, &builder.items[i], &builder.nulls[i],
                          &call->context));
    }
    out->array = builder.array;
    return WALSIFT_OK;
}

static walsift_status apply_typmod(const datum *arguments, datum *out, function_call *call)
{
    *out = arguments[0];
    return walsift_type_apply_typmod(call->result_type, out, call->detail, &call->context);
}

const sql_function walsift_intrinsics[] = {
    [INTRINSIC_COMPARE] = { .name = "a comparison", .body = compare },
    [INTRINSIC_DISTINCT] = { .name = "IS DISTINCT FROM", .body = distinct, .flags = FUNCTION_TAKES_NULLS },
    [INTRINSIC_NULLIF] = { .name = "NULLIF", .body = null_if, .flags = FUNCTION_TAKES_NULLS },
    [INTRINSIC_EXTREME] = { .name = "GREATEST", .body = extreme, .flags = FUNCTION_TAKES_NULLS },
    [INTRINSIC_QUANTIFIED] = { .name = "ANY", .body = quantified, .flags = FUNCTION_TAKES_NULLS },
    [INTRINSIC_ARRAY] = { .name = "ARRAY", .body = construct_array, .flags = FUNCTION_TAKES_NULLS },
    [INTRINSIC_SUBSCRIPT] = { .name = "a subscript", .body = subscript },
    [INTRINSIC_SLICE] = { .name = "a slice", .body = slice },
    [INTRINSIC_CAST_BY_TEXT] = { .name = "a cast", .body = cast_by_text, .flags = FUNCTION_PRINTS },
    [INTRINSIC_CAST_ELEMENTS] = { .name = "a cast", .body = cast_elements },
    [INTRINSIC_TYPMOD] = { .name = "a cast", .body = apply_typmod },
};
