/* Ranges and multiranges. Both are a sorted list of spans, of which a range has one, or none if it is empty.
 */
#ifndef WALSIFT_TYPES_RANGE_H
#define WALSIFT_TYPES_RANGE_H

#include "types/type.h"

typedef struct {
    datum value;
    bool is_lower, inclusive, infinite;
} range_bound;

typedef struct range_span {
    const sql_type *subtype;
    range_bound lower, upper;
} range_span;

/* The built-in ones: the prefix of their names, the subtype, and the OIDs of the range and the multirange. */
#define RANGE_TYPES(X)                                                                                       \
    X(int4, int4, 3904, 4451)                                                                                \
    X(int8, int8, 3926, 4536)                                                                                \
    X(num, numeric, 3906, 4532)                                                                              \
    X(date, date, 3912, 4535)                                                                                \
    X(ts, timestamp, 3908, 4533)                                                                             \
    X(tstz, timestamptz, 3910, 4534)

#define DECLARE_RANGES(prefix, subtype, range_oid, multirange_oid)                                           \
    extern const sql_type walsift_type_##prefix##range, walsift_type_##prefix##multirange;
RANGE_TYPES(DECLARE_RANGES)

/* range_io.c */

/* A range type without a name. Unless it is `ordered`, its values can only be read and printed. */
sql_type walsift_type_make_range(const sql_type *subtype, bool ordered);
sql_type walsift_type_make_multirange(const sql_type *range);

/* range.c */

int walsift_bound_compare(const sql_type *subtype, const range_bound *a, const range_bound *b);
/* Whether `lower` starts just where `upper` ends. */
bool walsift_bounds_touch(const sql_type *subtype, const range_bound *upper, const range_bound *lower);
int walsift_range_compare(const datum *a, const datum *b);

/* Checks the bounds, and brings them to the form that the range type has them in. */
walsift_status walsift_span_settle(const sql_type *range, range_span *span, bool *empty,
                                   type_context *context);
/* The union of spans that are settled and not empty, in any order. The result may borrow them. */
walsift_status walsift_range_of_spans(const range_span *spans, size_t count, datum *out,
                                      type_context *context);

bool walsift_range_contains(const range_set *outer, const range_set *inner, const type_context *context);
bool walsift_range_overlaps(const range_set *a, const range_set *b, const type_context *context);

typedef walsift_status range_operator(const range_set *a, const range_set *b, datum *out,
                                      type_context *context);
range_operator walsift_range_union, walsift_range_intersection, walsift_range_difference;

#endif
