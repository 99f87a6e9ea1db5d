/* The hashes that the server computes for its hash indexes and hash partitions, on a little-endian machine.
 */
#ifndef WALSIFT_TYPES_SERVER_HASH_H
#define WALSIFT_TYPES_SERVER_HASH_H

#include "types/type.h"

bool walsift_type_has_server_hash(const sql_type *type);

/* The extended hash. With a seed of 0, its lower half is the ordinary one. */
walsift_status walsift_server_hash(const sql_type *type, const datum *value, uint64_t seed, uint64_t *out,
                                   type_context *context);

#endif
