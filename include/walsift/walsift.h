/**
 * @file
 * All of the core library. The libpq client is in walsift/pq.h.
 */
#ifndef WALSIFT_WALSIFT_H
#define WALSIFT_WALSIFT_H

#include <walsift/assembler.h>
#include <walsift/base.h>
#include <walsift/catalog.h>
#include <walsift/copy.h>
#include <walsift/encoder.h>
#include <walsift/event.h>
#include <walsift/expr.h>
#include <walsift/fetch.h>
#include <walsift/field.h>
#include <walsift/filter.h>
#include <walsift/json.h>
#include <walsift/keyed.h>
#include <walsift/parser.h>
#include <walsift/progress.h>
#include <walsift/publication.h>
#include <walsift/relation.h>
#include <walsift/router.h>
#include <walsift/row_store.h>
#include <walsift/snapshot.h>
#include <walsift/spec.h>
#include <walsift/spool.h>
#include <walsift/stream.h>
#include <walsift/suppressor.h>
#include <walsift/sync.h>
#include <walsift/tracker.h>
#include <walsift/value.h>
#include <walsift/wal.h>
#include <walsift/xid.h>

#endif
