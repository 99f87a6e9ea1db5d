#include "support/proxy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MOST_LINKS = 32,
    CHUNK_BYTES = 16384,
    TURN_MS = 20
};

enum {
    CLIENT,
    SERVER
};

/* A socket, and what was read from it for the other end. */
typedef struct {
    int fd;
    size_t size;
    size_t sent;
    char bytes[CHUNK_BYTES];
} link_end;

typedef struct {
    bool open;
    bool stalled;
    bool carries_rows; /* It replicates or copies. */
    link_end ends[2];
} proxy_link;

struct test_proxy {
    pthread_t thread;
    pthread_mutex_t lock;
    int listener;
    int port;
    bool ending;
    const test_server *target;
    const test_server *ordinary_target; /* NULL if it is `target`. */
    const char *outage_sqlstate;        /* NULL if it only closes the connection. */
    const char *stalling_text;
    size_t bytes_left; /* Until a cut; SIZE_MAX for none. */
    proxy_link links[MOST_LINKS];
};

/* A child between fork() and exec() shares the sockets, so closing alone might not end them. */
static void close_link(proxy_link *link)
{
    for (int side = CLIENT; side <= SERVER && link->open; side++) {
        if (link->ends[side].fd >= 0) {
            shutdown(link->ends[side].fd, SHUT_RDWR);
            close(link->ends[side].fd);
        }
    }
    link->open = false;
}

static bool connect_to(int fd, const test_server *s)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s/.s.PGSQL.%d", s->host, s->port);
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static const char replication_option[] = "replication\0database";

static bool holds(const char *bytes, ssize_t size, const char *part, size_t part_size)
{
    for (ssize_t at = 0; at + (ssize_t)part_size <= size; at++) {
        if (memcmp(bytes + at, part, part_size) == 0)
            return true;
    }
    return false;
}

/* Waits for the startup packet, which libpq writes in one piece. */
static bool asks_for_replication(int client)
{
    char packet[1024];
    ssize_t size = recv(client, packet, sizeof packet, MSG_PEEK);
    return holds(packet, size, replication_option, sizeof replication_option);
}

static void report_outage(int client, const char *sqlstate)
{
    char packet[1024], answer[] = "E\0\0\0\0SFATAL\0C?????\0Mthe proxy cannot reach the server\0";
    answer[4] = sizeof answer - 1;
    memcpy(memchr(answer + 5, '?', sizeof answer - 5), sqlstate, 5);
    if (recv(client, packet, sizeof packet, 0) > 0)
        send(client, answer, sizeof answer, MSG_NOSIGNAL);
}

static void accept_link(test_proxy *p)
{
    proxy_link *link = p->links;
    while (link < p->links + MOST_LINKS && link->open)
        link++;
    int client = link < p->links + MOST_LINKS ? accept(p->listener, NULL, NULL) : -1;
    if (client < 0)
        return;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *link =
        (proxy_link){ .open = true, .stalled = !p->target, .ends = { { .fd = client }, { .fd = server } } };
    const test_server *target =
        p->ordinary_target && !asks_for_replication(client) ? p->ordinary_target : p->target;
    if (server >= 0 && (!target || connect_to(server, target)))
        return;
    if (p->outage_sqlstate)
        report_outage(client, p->outage_sqlstate);
    close_link(link);
}

/* False once the link is to be closed. */
static bool forward(test_proxy *p, proxy_link *link, int side)
{
    link_end *from = &link->ends[side];
    bool counted = side == SERVER && link->carries_rows && p->bytes_left != SIZE_MAX;
    if (from->sent == from->size) {
        size_t most =
            counted && p->bytes_left > 0 && p->bytes_left < CHUNK_BYTES ? p->bytes_left : CHUNK_BYTES;
        ssize_t size = recv(from->fd, from->bytes, most, MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        /* The cut falls on the connection that has the next byte, not on an idle one beside it. */
        if (counted && p->bytes_left == 0) {
            p->bytes_left = SIZE_MAX;
            return false;
        }
        from->size = (size_t)size;
        from->sent = 0;
        p->bytes_left -= counted ? from->size : 0;
        link->carries_rows |=
            side == CLIENT && (holds(from->bytes, size, replication_option, sizeof replication_option) ||
                               holds(from->bytes, size, "TO STDOUT", strlen("TO STDOUT")));
        if (side == CLIENT && p->stalling_text &&
            holds(from->bytes, size, p->stalling_text, strlen(p->stalling_text))) {
            p->stalling_text = NULL;
            return link->stalled = true;
        }
    }
    ssize_t sent = send(link->ends[!side].fd, from->bytes + from->sent, from->size - from->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        from->sent += (size_t)sent;
    else if (errno != EAGAIN && side == CLIENT)
        from->sent = from->size; /* The server is gone, but its last words are still to be passed on. */
    return sent >= 0 || errno == EAGAIN || side == CLIENT;
}

static void *serve(void *context)
{
    test_proxy *p = context;
    pthread_mutex_lock(&p->lock);
    while (!p->ending) {
        struct pollfd watched[1 + 2 * MOST_LINKS] = { { .fd = p->listener, .events = POLLIN } };
        nfds_t count = 1;
        accept_link(p);
        for (proxy_link *link = p->links; link < p->links + MOST_LINKS; link++) {
            for (int side = CLIENT; side <= SERVER && link->open && !link->stalled; side++) {
                if (!forward(p, link, side))
                    close_link(link);
                bool has_more = link->ends[side].sent < link->ends[side].size;
                watched[count++] = (struct pollfd){ .fd = link->ends[has_more ? !side : side].fd,
                                                    .events = has_more ? POLLOUT : POLLIN };
            }
        }
        pthread_mutex_unlock(&p->lock);
        poll(watched, count, TURN_MS);
        pthread_mutex_lock(&p->lock);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

test_proxy *proxy_new(const test_server *target)
{
    test_proxy *p = test_memory(sizeof *p);
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    p->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (p->listener < 0 || bind(p->listener, (struct sockaddr *)&address, size) != 0 ||
        listen(p->listener, MOST_LINKS) != 0 ||
        getsockname(p->listener, (struct sockaddr *)&address, &size) != 0)
        fail_test("the proxy cannot listen: %s", strerror(errno));
    p->port = ntohs(address.sin_port);
    p->target = target;
    p->bytes_left = SIZE_MAX;
    if (pthread_mutex_init(&p->lock, NULL) != 0 || pthread_create(&p->thread, NULL, serve, p) != 0)
        fail_test("the proxy cannot start");
    return p;
}

void proxy_free(test_proxy *p)
{
    pthread_mutex_lock(&p->lock);
    p->ending = true;
    pthread_mutex_unlock(&p->lock);
    pthread_join(p->thread, NULL);
    proxy_cut(p);
    close(p->listener);
    pthread_mutex_destroy(&p->lock);
}

int proxy_port(const test_proxy *p)
{
    return p->port;
}

const char *proxy_conninfo(const test_proxy *p)
{
    return format_text(
        "host=127.0.0.1 port=%d user=postgres dbname=postgres sslmode=disable gssencmode=disable", p->port);
}

void proxy_point_at(test_proxy *p, const test_server *target)
{
    pthread_mutex_lock(&p->lock);
    p->target = target;
    pthread_mutex_unlock(&p->lock);
}

void proxy_report_outages_as(test_proxy *p, const char *sqlstate)
{
    pthread_mutex_lock(&p->lock);
    p->outage_sqlstate = sqlstate;
    pthread_mutex_unlock(&p->lock);
}

void proxy_stall_at(test_proxy *p, const char *text)
{
    pthread_mutex_lock(&p->lock);
    p->stalling_text = text;
    pthread_mutex_unlock(&p->lock);
}

void proxy_cut(test_proxy *p)
{
    pthread_mutex_lock(&p->lock);
    for (size_t i = 0; i < MOST_LINKS; i++)
        close_link(&p->links[i]);
    pthread_mutex_unlock(&p->lock);
}

static void set_stalled(test_proxy *p, bool stalled)
{
    pthread_mutex_lock(&p->lock);
    for (size_t i = 0; i < MOST_LINKS; i++)
        p->links[i].stalled = stalled;
    pthread_mutex_unlock(&p->lock);
}

void proxy_stall(test_proxy *p)
{
    set_stalled(p, true);
}

void proxy_resume(test_proxy *p)
{
    set_stalled(p, false);
}

void proxy_cut_after(test_proxy *p, size_t bytes)
{
    pthread_mutex_lock(&p->lock);
    p->bytes_left = bytes;
    pthread_mutex_unlock(&p->lock);
}

void proxy_point_ordinary_at(test_proxy *p, const test_server *target)
{
    pthread_mutex_lock(&p->lock);
    p->ordinary_target = target;
    pthread_mutex_unlock(&p->lock);
}
