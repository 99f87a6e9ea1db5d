/* Names the tables of the specs whose changes do not come, or no longer do. */
#ifndef WALSIFT_PQ_CATALOG_COVERAGE_H
#define WALSIFT_PQ_CATALOG_COVERAGE_H

#include "pq/catalog/known_objects.h"

bool walsift_coverage_has_specs(const client_context *context);

/* Call it before facts are stored that show a table as not published. It adds to `unpublished` if that is
 * news. */
void walsift_coverage_note_unpublished(const client_context *context, uint32_t oid, buffer *unpublished);

/* Call it once they all are. After a whole read it also marks the tables that the read lacked as having left.
 */
walsift_status walsift_coverage_report(const client_context *context, facts_read *read,
                                       const buffer *unpublished, walsift_error *error);

#endif
