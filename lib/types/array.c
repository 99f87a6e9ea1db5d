#include "types/array.h"

#include "types/scan.h"

enum {
    ARRAY_MAX_ITEMS = 134217727,
    MOST_UNSORTED_ITEMS = 32
};

walsift_status walsift_array_builder_open(const sql_type *element, size_t count, array_builder *out,
                                          type_context *context)
{
    if (count > ARRAY_MAX_ITEMS)
        return FAIL_VALUE(context, "54000", "array size exceeds the maximum allowed (%d)", ARRAY_MAX_ITEMS);
    TRY_ALLOC(context, out->array, 1);
    TRY_ALLOC(context, out->items, count);
    TRY_ALLOC(context, out->nulls, count);
    memset(out->nulls, 0, count);
    *out->array = (array){ .element = element,
                           .items = out->items,
                           .nulls = out->nulls,
                           .count = (uint32_t)count,
                           .dimension_count = count > 0,
                           .lengths = { (int32_t)count },
                           .lower_bounds = { 1 } };
    return WALSIFT_OK;
}

walsift_status walsift_array_check_bounds(const array *a, type_context *context)
{
    for (uint32_t d = 0; d < a->dimension_count; d++)
        if ((int64_t)a->lower_bounds[d] + a->lengths[d] > INT32_MAX)
            return FAIL_VALUE(context, "54000", "array lower bound is too large");
    return WALSIFT_OK;
}

static int compare_lists(const int32_t *a, const int32_t *b, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return THREE_WAY(a[i], b[i]);
    return 0;
}

int walsift_array_compare(const datum *a, const datum *b)
{
    const array *x = a->array, *y = b->array;
    for (uint32_t i = 0; i < x->count && i < y->count; i++) {
        int order = x->nulls[i] || y->nulls[i] ? x->nulls[i] - y->nulls[i]
                                               : x->element->compare(&x->items[i], &y->items[i]);
        if (order)
            return order;
    }
    if (x->count != y->count)
        return THREE_WAY(x->count, y->count);
    if (x->dimension_count != y->dimension_count)
        return THREE_WAY(x->dimension_count, y->dimension_count);
    int order = compare_lists(x->lengths, y->lengths, x->dimension_count);
    return order ? order : compare_lists(x->lower_bounds, y->lower_bounds, x->dimension_count);
}

int64_t walsift_array_index(const array *a, const int32_t *subscripts, size_t count)
{
    if (count != a->dimension_count || !count)
        return -1;
    int64_t index = 0;
    for (size_t d = 0; d < count; d++) {
        int64_t offset = (int64_t)subscripts[d] - a->lower_bounds[d];
        if (offset < 0 || offset >= a->lengths[d])
            return -1;
        index = index * a->lengths[d] + offset;
    }
    return index;
}

walsift_status walsift_array_slice(const array *a, const datum *bounds, size_t count, datum *out,
                                   type_context *context)
{
    int64_t skipped[ARRAY_MAX_DIMENSIONS], lengths[ARRAY_MAX_DIMENSIONS];
    size_t total = count <= a->dimension_count;
    for (size_t d = 0; d < a->dimension_count; d++) {
        int64_t first = d < count ? bounds[2 * d].integer - a->lower_bounds[d] : 0;
        int64_t end = d < count ? bounds[2 * d + 1].integer - a->lower_bounds[d] + 1 : a->lengths[d];
        skipped[d] = first > 0 ? first : 0;
        lengths[d] = (end < a->lengths[d] ? end : a->lengths[d]) - skipped[d];
        total *= lengths[d] > 0 ? (size_t)lengths[d] : 0;
    }
    array_builder builder;
    TRY(walsift_array_builder_open(a->element, total, &builder, context));
    out->array = builder.array;
    builder.array->dimension_count = total ? a->dimension_count : 0;
    for (size_t d = 0; d < builder.array->dimension_count; d++) {
        builder.array->lengths[d] = (int32_t)lengths[d];
        builder.array->lower_bounds[d] = 1;
    }
    for (size_t i = 0; i < total; i++) {
        int64_t index = 0, stride = 1, rest = (int64_t)i;
        for (size_t d = a->dimension_count; d-- > 0; rest /= lengths[d], stride *= a->lengths[d])
            index += (skipped[d] + rest % lengths[d]) * stride;
        builder.items[i] = a->items[index];
        builder.nulls[i] = a->nulls[index];
    }
    return WALSIFT_OK;
}

static bool item_is(const array *a, size_t index, const datum *item)
{
    return a->nulls[index] ? !item : item && a->element->compare(&a->items[index], item) == 0;
}

int64_t walsift_array_find(const array *a, const datum *item, size_t start)
{
    for (size_t i = start; i < a->count; i++)
        if (item_is(a, i, item))
            return (int64_t)i;
    return -1;
}

/* A heap sort: qsort() has no place for the type, and may allocate behind the caller's allocator. */
static void sift_down(datum *values, size_t root, size_t count, type_comparer *compare,
                      const type_context *context)
{
    datum moved = values[root];
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        count_work(context, STEP_WORK);
        child += child + 1 < count && compare(&values[child], &values[child + 1]) < 0;
        if (compare(&moved, &values[child]) >= 0)
            break;
        values[root] = values[child];
    }
    values[root] = moved;
}

void walsift_sort_values(datum *values, size_t count, type_comparer *compare, const type_context *context)
{
    for (size_t i = count / 2; i-- > 0;)
        sift_down(values, i, count, compare, context);
    while (count-- > 1) {
        datum largest = values[0];
        values[0] = values[count];
        values[count] = largest;
        sift_down(values, 0, count, compare, context);
    }
}

walsift_status walsift_array_holds(const array *outer, const array *inner, bool all, bool *out,
                                   type_context *context)
{
    /* Two long arrays would take quadratic time, unless one is sorted. */
    datum *sorted = NULL;
    size_t count = 0;
    if (outer->count > MOST_UNSORTED_ITEMS && inner->count > MOST_UNSORTED_ITEMS) {
        TRY_ALLOC(context, sorted, outer->count);
        for (size_t i = 0; i < outer->count; i++)
            if (!outer->nulls[i])
                sorted[count++] = outer->items[i];
        walsift_sort_values(sorted, count, outer->element->compare, context);
    }
    *out = all;
    for (size_t i = 0; i < inner->count && *out == all; i++) {
        const datum *item = &inner->items[i];
        *out = !inner->nulls[i] && (sorted ? search_sorted(sorted, count, item, outer->element->compare)
                                           : walsift_array_find(outer, item, 0) >= 0);
        count_work(context, (size_t)(sorted ? MOST_UNSORTED_ITEMS : outer->count) * STEP_WORK);
    }
    return WALSIFT_OK;
}

/* The items of both, in the dimensions of `shape` with the first one longer by `growth`. */
static walsift_status join_items(const array *a, const array *b, const array *shape, int32_t growth,
                                 datum *out, type_context *context)
{
    array_builder builder;
    TRY(walsift_array_builder_open(shape->element, (size_t)a->count + b->count, &builder, context));
    for (size_t i = 0; i < builder.array->count; i++) {
        const array *from = i < a->count ? a : b;
        size_t index = i < a->count ? i : i - a->count;
        builder.items[i] = from->items[index];
        builder.nulls[i] = from->nulls[index];
    }
    if (shape->dimension_count) {
        builder.array->dimension_count = shape->dimension_count;
        memcpy(builder.array->lengths, shape->lengths, sizeof shape->lengths);
        memcpy(builder.array->lower_bounds, shape->lower_bounds, sizeof shape->lower_bounds);
        builder.array->lengths[0] += growth;
    }
    out->array = builder.array;
    return walsift_array_check_bounds(builder.array, context);
}

walsift_status walsift_array_concatenate(const array *a, const array *b, datum *out, type_context *context)
{
    if (!a->count || !b->count) {
        out->array = b->count ? b : a;
        return WALSIFT_OK;
    }
    const array *shape = b->dimension_count > a->dimension_count ? b : a, *other = shape == a ? b : a;
    uint32_t inner = shape->dimension_count - 1;
    uint32_t skipped = other->dimension_count == shape->dimension_count;
    if (other->dimension_count < inner ||
        compare_lists(shape->lengths + 1, other->lengths + skipped, inner) ||
        compare_lists(shape->lower_bounds + 1, other->lower_bounds + skipped, inner))
        return FAIL_VALUE(context, "2202E", "cannot concatenate incompatible arrays");
    return join_items(a, b, shape, skipped ? other->lengths[0] : 1, out, context);
}

walsift_status walsift_array_extend(const array *a, const datum *item, bool at_front, datum *out,
                                    type_context *context)
{
    if (a->dimension_count > 1)
        return FAIL_VALUE(context, "22000", "argument must be empty or one-dimensional array");
    if (at_front && a->count && a->lower_bounds[0] == INT32_MIN)
        return FAIL_VALUE(context, "22003", "integer out of range");
    const array single = { .items = item ? item : &(datum){ 0 }, .nulls = &(bool){ !item }, .count = 1 };
    return join_items(at_front ? &single : a, at_front ? a : &single, a, 1, out, context);
}

walsift_status walsift_array_remove(const array *a, const datum *item, datum *out, type_context *context)
{
    if (a->dimension_count > 1)
        return FAIL_VALUE(context, "0A000",
                          "removing elements from multidimensional arrays is not supported");
    array_builder builder;
    TRY(walsift_array_builder_open(a->element, a->count, &builder, context));
    uint32_t kept = 0;
    for (size_t i = 0; i < a->count; i++)
        if (!item_is(a, i, item)) {
            builder.items[kept] = a->items[i];
            builder.nulls[kept++] = a->nulls[i];
        }
    builder.array->count = kept;
    builder.array->dimension_count = kept > 0;
    builder.array->lengths[0] = (int32_t)kept;
    builder.array->lower_bounds[0] = a->lower_bounds[0];
    out->array = builder.array;
    return WALSIFT_OK;
}

walsift_status walsift_array_join(const array *a, walsift_bytes separator, const walsift_bytes *null_text,
                                  walsift_bytes *out, type_context *context)
{
    walsift_bytes *parts;
    TRY_ALLOC(context, parts, a->count);
    size_t count = 0, size = 0;
    for (size_t i = 0; i < a->count; i++) {
        if (!a->nulls[i])
            TRY(a->element->print(&a->items[i], &parts[count], context));
        else if (null_text)
            parts[count] = *null_text;
        else
            continue;
        count_work(context, parts[count].size + STEP_WORK);
        size += parts[count++].size + separator.size;
        if (size > MAX_VALUE_BYTES)
            return FAIL_VALUE(context, "54000", "the text of the array is too long");
    }
    char *text;
    TRY_ALLOC(context, text, size);
    char *at = text;
    for (size_t i = 0; i < count; i++)
        at = put_bytes(i ? put_bytes(at, separator) : at, parts[i]);
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}
