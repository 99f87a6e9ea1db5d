/* Arrays of any type. Their layout is in datum.h, and their readers are in type.h. */
#ifndef WALSIFT_TYPES_ARRAY_H
#define WALSIFT_TYPES_ARRAY_H

#include "types/type.h"

/* An array being built, with its items and nulls still writable. */
typedef struct {
    array *array;
    datum *items;
    bool *nulls;
} array_builder;

/* One dimension from 1 with room for `count` items, none of them NULL. */
walsift_status walsift_array_builder_open(const sql_type *element, size_t count, array_builder *out,
                                          type_context *context);

/* Fails unless each dimension's last subscript is below the largest integer. */
walsift_status walsift_array_check_bounds(const array *a, type_context *context);

walsift_status walsift_array_print(const datum *value, walsift_bytes *out, type_context *context);
/* Such as [1:3][0:1]. */
walsift_status walsift_array_print_bounds(const array *a, walsift_bytes *out, type_context *context);
int walsift_array_compare(const datum *a, const datum *b);

/* The index in `items` for these subscripts; -1 where the server gives NULL for being outside. */
int64_t walsift_array_index(const array *a, const int32_t *subscripts, size_t count);

/* `bounds` has a lower and an upper one for each of `count` dimensions. They may lie outside the array. */
walsift_status walsift_array_slice(const array *a, const datum *bounds, size_t count, datum *out,
                                   type_context *context);

/* The first index from `start` on whose item equals `item`, or is NULL if `item` is; otherwise -1. */
int64_t walsift_array_find(const array *a, const datum *item, size_t start);

/* Whether `outer` holds all, or any, of the items of `inner`. It holds no NULL. */
walsift_status walsift_array_holds(const array *outer, const array *inner, bool all, bool *out,
                                   type_context *context);

void walsift_sort_values(datum *values, size_t count, type_comparer *compare, const type_context *context);

static inline bool search_sorted(const datum *values, size_t count, const datum *sought,
                                 type_comparer *compare)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = compare(sought, &values[middle]);
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

/* The operator || on two arrays. */
walsift_status walsift_array_concatenate(const array *a, const array *b, datum *out, type_context *context);

/* array_append and array_prepend. A NULL `item` is SQL NULL. */
walsift_status walsift_array_extend(const array *a, const datum *item, bool at_front, datum *out,
                                    type_context *context);

/* array_remove. A NULL `item` is SQL NULL. */
walsift_status walsift_array_remove(const array *a, const datum *item, datum *out, type_context *context);

/* array_to_string. NULL items are left out unless there is a `null_text`. */
walsift_status walsift_array_join(const array *a, walsift_bytes separator, const walsift_bytes *null_text,
                                  walsift_bytes *out, type_context *context);

#endif
