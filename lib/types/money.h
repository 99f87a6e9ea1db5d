/* money, as a count of the smallest unit of the session's currency. */
#ifndef WALSIFT_TYPES_MONEY_H
#define WALSIFT_TYPES_MONEY_H

#include "types/type.h"

extern const sql_type walsift_type_money;

/* How many digits of an amount follow its point, in the context's session. */
int32_t walsift_money_decimals(const type_context *context);

#endif
