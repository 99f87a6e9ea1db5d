/* What the answers of a spec or a program rest on. */
#ifndef WALSIFT_EXPR_CHECKSUM_H
#define WALSIFT_EXPR_CHECKSUM_H

#include <walsift/expr.h>
#include <walsift/spec.h>

/*
 * Goes on from `checksum` over a spec's text and parameters. Checkpoints store the result, so it must not
 * change.
 */
uint32_t walsift_spec_checksum(uint32_t checksum, const walsift_spec *spec);

/*
 * NULL if the program's answers are the same in every time zone. Otherwise the zone that it was bound with:
 * "UTC" for UTC and its aliases, an offset east of Greenwich such as "+09" or "-03:30", the name of any other
 * zone, or "" if the zone was unknown, and so taken for UTC. It lasts as long as the program.
 */
const char *walsift_program_time_zone(const walsift_program *program);

/* Whether the text from the expression on has this name anywhere. Without the memory to tell, it may. */
bool walsift_expr_has_name(const walsift_expr *expr, const char *name, const walsift_allocator *allocator);

/* Whether its answers rest on what the labels of an enum are called. */
bool walsift_program_uses_labels(const walsift_program *program);

#endif
