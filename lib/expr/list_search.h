/*
 * Writes a long list of values as a binary search. In a publication's row filter the server hashes no list,
 * so it would compare each row with every value.
 */
#ifndef WALSIFT_EXPR_LIST_SEARCH_H
#define WALSIFT_EXPR_LIST_SEARCH_H

#include "base/buffer.h"
#include "types/type.h"

enum {
    LONGEST_PLAIN_LIST = 16
};

/*
 * Adds a condition in parentheses that means `column IN (values)`. Each of the `count` values is a comma, its
 * text between two terminators, and a cast. They can come in any order, and `type` reads them.
 */
void walsift_list_search_add(buffer *out, const char *column, const sql_type *type, const buffer *values,
                             size_t count);

#endif
