#include "expr/list_search.h"

#include <stdlib.h>

typedef struct {
    const sql_type *type; /* qsort() passes no context. */
    datum value;
    walsift_bytes sql; /* Without its comma. */
} listed_value;

static int compare_listed(const void *a, const void *b)
{
    const listed_value *first = a, *second = b;
    return first->type->compare(&first->value, &second->value);
}

static bool read_values(const buffer *values, const sql_type *type, listed_value *all, size_t count,
                        arena *memory)
{
    const char *at = values->data, *end = at + values->size;
    for (size_t i = 0; i < count; i++) {
        walsift_bytes text = { at + 2, strlen(at + 2) };
        const char *cast = text.data + text.size, *next = memchr(cast, ',', (size_t)(end - cast));
        next = next ? next : end;
        all[i] = (listed_value){ .type = type, .sql = { at + 1, (size_t)(next - at - 1) } };
        if (type_read_text(type, text, &all[i].value, &(type_context){ .arena = memory }) != WALSIFT_OK)
            return false;
        at = next;
    }
    return true;
}

/* Text has to be in the order in which it was sorted here. */
static void add_test(buffer *out, const char *column, const char *test, const listed_value *value)
{
    walsift_buffer_format(out, "%s%s %s", column, value->type->collatable ? " COLLATE \"C\"" : "", test);
    buffer_add(out, value->sql.data, value->sql.size);
}

static void add_range(buffer *out, const char *column, const listed_value *values, size_t count)
{
    size_t half = count / 2;
    buffer_add_text(out, "(");
    if (count > LONGEST_PLAIN_LIST) {
        add_test(out, column, "< ", &values[half]);
        buffer_add_text(out, " AND ");
        add_range(out, column, values, half);
        buffer_add_text(out, " OR ");
        add_test(out, column, ">= ", &values[half]);
        buffer_add_text(out, " AND ");
        add_range(out, column, values + half, count - half);
    } else {
        add_test(out, column, "IN (", values);
        for (size_t i = 1; i < count; i++) {
            buffer_add_text(out, ",");
            buffer_add(out, values[i].sql.data, values[i].sql.size);
        }
        buffer_add_text(out, ")");
    }
    buffer_add_text(out, ")");
}

void walsift_list_search_add(buffer *out, const char *column, const sql_type *type, const buffer *values,
                             size_t count)
{
    arena memory = { .allocator = values->allocator };
    listed_value *all = values->failed ? NULL : arena_alloc(&memory, count * sizeof *all);
    if (all && read_values(values, type, all, count, &memory)) {
        qsort(all, count, sizeof *all, compare_listed);
        size_t distinct = 1;
        for (size_t i = 1; i < count; i++) {
            if (compare_listed(&all[distinct - 1], &all[i]) != 0)
                all[distinct++] = all[i];
        }
        add_range(out, column, all, distinct);
    } else {
        out->failed = true;
    }
    walsift_arena_free(&memory);
}
