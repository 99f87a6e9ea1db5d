/* A TCP proxy on 127.0.0.1 in front of a test's server, which cuts and stalls connections on request. */
#ifndef TESTS_SUPPORT_PROXY_H
#define TESTS_SUPPORT_PROXY_H

#include "support/server.h"

typedef struct test_proxy test_proxy;

/* It runs on a thread of its own until proxy_free(). */
test_proxy *proxy_new(const test_server *target);
void proxy_free(test_proxy *p);

int proxy_port(const test_proxy *p);
const char *proxy_conninfo(const test_proxy *p);

/* Sends later connections to another server. With NULL they are accepted and never answered. */
void proxy_point_at(test_proxy *p, const test_server *target);

/* Sends later connections that are not for replication elsewhere. They must not ask for encryption. */
void proxy_point_ordinary_at(test_proxy *p, const test_server *target);

/* While the server is away, it refuses logins with an error of its own that has this code, as poolers do. */
void proxy_report_outages_as(test_proxy *p, const char *sqlstate);

/* Stalls the next connection on which a client sends this text. */
void proxy_stall_at(test_proxy *p, const char *text);

/* Closes both ends of every connection. */
void proxy_cut(test_proxy *p);

/* The present connections pass nothing on, not even their closing, until proxy_resume(). Later ones work. */
void proxy_stall(test_proxy *p);
void proxy_resume(test_proxy *p);

/* Cuts the connection that carries the byte which comes `bytes` from now, in the direction of the client.
 * Those that only read the catalog do not count. */
void proxy_cut_after(test_proxy *p, size_t bytes);

#endif
