/* What the functions of timetz share with those of the other times. */
#ifndef WALSIFT_EXPR_TIME_FUNCTIONS_H
#define WALSIFT_EXPR_TIME_FUNCTIONS_H

#include "expr/function.h"
#include "types/session.h"

/* extract and date_part. */
function_body walsift_extract_field;

/* Adds an interval to a time of day, or subtracts it if the call is of "-". */
walsift_status walsift_time_shift(int64_t *time, const interval *span, function_call *call);

/* The zone that the call's first argument gives, as text or as an interval. `out` starts as zeros. */
walsift_status walsift_zone_of_argument(const datum *zone, time_zone *out, function_call *call);

#endif
