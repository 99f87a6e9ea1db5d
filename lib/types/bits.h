/* Bit strings, which live in datum.bytes as they print, and MAC addresses, in the first bytes of datum.uuid.
 */
#ifndef WALSIFT_TYPES_BITS_H
#define WALSIFT_TYPES_BITS_H

#include "types/type.h"

enum {
    MACADDR_BYTES = 6,
    MACADDR8_BYTES = 8
};

extern const sql_type walsift_type_bit, walsift_type_varbit, walsift_type_macaddr, walsift_type_macaddr8;

/* The macaddr8 of a macaddr, which has FF:FE in its middle. */
static inline datum widened_macaddr(const uint8_t *a)
{
    return (datum){ .uuid = { a[0], a[1], a[2], 0xFF, 0xFE, a[3], a[4], a[5] } };
}

#endif
