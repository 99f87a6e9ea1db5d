/* All that a connect reads from the server, in one command, and the checks on it. */
#ifndef WALSIFT_PQ_CHECK_INSPECTION_H
#define WALSIFT_PQ_CHECK_INSPECTION_H

#include "pq/catalog/facts.h"
#include "pq/check/problems.h"

/* The results, in order. A column that the server's version lacks reads as NULL. */
enum {
    INSPECTED_SETTINGS,
    INSPECTED_MONETARY,
    INSPECTED_PUBLICATIONS,
    INSPECTED_SLOT,
    INSPECTED_TABLES,
    INSPECTED_RULES,
    INSPECTED_FACTS,
    INSPECTED_SLOT_USAGE = INSPECTED_FACTS + FACTS_RESULTS,
    INSPECTION_RESULTS
};

walsift_status walsift_inspection_send(session *s, const client_context *context, walsift_error *error);

/* Takes the facts of the database and of its tables into the catalog. */
walsift_status walsift_inspection_store(session *s, const client_context *context, walsift_error *error);

/* server_checks.c */

/* The version, the settings and whether the publications exist. It needs no facts. */
void walsift_check_server(const session *s, const client_context *context, problem_list *out);

/* The slot, or what it takes to create one. */
void walsift_check_slot(const session *s, const client_context *context, problem_list *out);

/* Adds a login that has failed, with its mend if `s`, another session that is inspected, shows one. */
void walsift_check_login(const session *s, const walsift_error *failure, bool is_replication,
                         problem_list *out);

/* publication_checks.c */

/* The name of the missing publication that the client is to derive; else NULL. It lasts as the results do. */
const char *walsift_planned_publication(const session *s, const client_context *context);

void walsift_check_missing_publications(const session *s, const client_context *context, problem_list *out);

/* Whether the user may create the planned publication. It needs the facts. */
void walsift_check_right_to_publish(const session *s, const client_context *context, problem_list *out);

/* As walsift_stream_publication_sql(), for the planned publication or else for the derived ones. */
walsift_status walsift_inspection_publication_sql(const session *s, const client_context *context,
                                                  const char **sql, walsift_error *error);

/* Lists that SQL, if there is any. It needs the facts. */
void walsift_check_derived_publication(const session *s, const client_context *context, problem_list *out);

/* table_checks.c. These need the facts. */

void walsift_check_tables(const session *s, const client_context *context, problem_list *out);
void walsift_check_specs(const session *s, const client_context *context, problem_list *out);

#endif
