/* Waiting between steps, and waking the client from another thread or a signal handler. */
#include "pq/client/client.h"

#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

void walsift_wait_end(wait_state *w)
{
    atomic_store_explicit(&w->sleeping, false, memory_order_relaxed);
    char drained[64];
    if (atomic_load_explicit(&w->woken, memory_order_relaxed) &&
        read(w->sockets[0], drained, sizeof drained) > 0)
        atomic_store(&w->woken, false);
}

static const walsift_watch *make_watch(walsift_client *client)
{
    wait_state *w = &client->wait;
    /* Either an acknowledging thread sees this, or the deadline below sees its position. */
    atomic_store(&w->sleeping, true);
    atomic_thread_fence(memory_order_seq_cst);

    wait_list list = { w->descriptors, 0, NEVER };
    list.descriptors[list.count++] = (walsift_descriptor){ w->sockets[0], WALSIFT_WAIT_READ };
    walsift_loop_watch(client, &list);
    w->watch =
        (walsift_watch){ sizeof w->watch, list.count, list.descriptors, clock_until(list.deadline), 0 };
    return &w->watch;
}

const walsift_watch *walsift_client_get_watch(walsift_client *client)
{
    pthread_mutex_lock(&client->lock);
    const walsift_watch *watch = make_watch(client);
    pthread_mutex_unlock(&client->lock);
    return watch;
}

static void block(walsift_client *client, instant deadline)
{
    uint32_t pause_us = walsift_loop_pause(client);
    if (pause_us) {
        int64_t left_us = (int64_t)clock_until(deadline) * 1000;
        nanosleep(&(struct timespec){ .tv_nsec = (long)earlier(pause_us, left_us) * 1000 }, NULL);
        pacing_note_sleep(&client->intake.pacing);
        return;
    }
    const walsift_watch *watch = make_watch(client);
    struct pollfd watched[COUNT_OF(client->wait.descriptors)];
    for (uint32_t i = 0; i < watch->descriptor_count; i++) {
        uint32_t events = watch->descriptors[i].events;
        watched[i] = (struct pollfd){
            .fd = watch->descriptors[i].descriptor,
            .events = (short)((events & WALSIFT_WAIT_READ ? POLLIN : 0) |
                              (events & WALSIFT_WAIT_WRITE ? POLLOUT : 0)),
        };
    }
    if (!atomic_load(&client->wait.interrupted))
        poll(watched, watch->descriptor_count, (int)earlier(watch->timeout_ms, clock_until(deadline)));
}

static bool take_interrupt(walsift_client *client)
{
    return atomic_load_explicit(&client->wait.interrupted, memory_order_relaxed) &&
           atomic_exchange(&client->wait.interrupted, false);
}

static walsift_status await_event(walsift_client *client, int32_t timeout_ms, const walsift_event **out,
                                  walsift_error *error)
{
    *out = NULL;
    /* Most calls find an event at hand, and need not read the clock. */
    if (!client->loop.waiting || timeout_ms == 0) {
        walsift_status status =
            take_interrupt(client) ? WALSIFT_INTERRUPTED : walsift_loop_next(client, out, error);
        if (status != WALSIFT_AGAIN || timeout_ms == 0)
            return status;
    }
    instant deadline = timeout_ms < 0 ? NEVER : clock_now() + timeout_ms;
    for (;;) {
        if (!client->loop.more)
            block(client, deadline);
        if (take_interrupt(client))
            return WALSIFT_INTERRUPTED;
        walsift_status status = walsift_loop_next(client, out, error);
        if (status != WALSIFT_AGAIN || clock_now() >= deadline)
            return status;
    }
}

walsift_status walsift_client_wait(walsift_client *client, int32_t timeout_ms, const walsift_event **out,
                                   walsift_error *error)
{
    pthread_mutex_lock(&client->lock);
    walsift_status status = await_event(client, timeout_ms, out, error);
    pthread_mutex_unlock(&client->lock);
    return status;
}

/* At most one byte is under way, so writing neither blocks nor fails. */
static void wake(walsift_client *client)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (!atomic_load(&client->wait.sleeping) || atomic_exchange(&client->wait.woken, true))
        return;
    int saved = errno;
    if (write(client->wait.sockets[1], "", 1) != 1)
        atomic_store(&client->wait.woken, false);
    errno = saved;
}

void walsift_client_interrupt(walsift_client *client)
{
    atomic_store(&client->wait.interrupted, true);
    wake(client);
}

walsift_status walsift_client_ack(walsift_client *client, walsift_lsn position, walsift_error *error)
{
    TRY(walsift_stream_ack(client->context.stream, position, error));
    wake(client);
    return WALSIFT_OK;
}

walsift_status walsift_client_complete(walsift_client *client, walsift_lsn position, walsift_error *error)
{
    TRY(walsift_stream_complete(client->context.stream, position, error));
    wake(client);
    return WALSIFT_OK;
}

walsift_status walsift_client_ack_route(walsift_client *client, walsift_route *route, walsift_lsn position,
                                        walsift_error *error)
{
    TRY(walsift_route_ack(route, position, error));
    wake(client);
    return WALSIFT_OK;
}
