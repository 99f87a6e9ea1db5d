#include "signals.h"

#include "cli.h"
#include "metrics.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static walsift_client *_Atomic client;
static atomic_bool stopping, hung_up;
static pthread_t main_thread, keeper;
static int stop_sockets[2]; /* Closing the second ends the keeper. */

static void take_signal(int number)
{
    atomic_store(number == SIGHUP ? &hung_up : &stopping, true);
    walsift_client *interrupted = client;
    if (interrupted)
        walsift_client_interrupt(
            interrupted); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is made for this.
}

static void *keep_alive(void *kept)
{
    while (poll(&(struct pollfd){ .fd = stop_sockets[0], .events = POLLIN }, 1,
                walsift_client_keepalive(kept)) <= 0) {
        /* The first signal may have come just before a write that blocks. */
        if (stopping)
            pthread_kill(main_thread, SIGINT);
        metrics_update_if_stalled(kept);
    }
    return NULL;
}

void signals_start(walsift_client *kept)
{
    client = kept;
    main_thread = pthread_self();
    struct sigaction action = { .sa_handler = take_signal };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Signals have to reach the main thread, so that they end its blocking calls. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stop_sockets) != 0 ||
        (errno = pthread_create(&keeper, NULL, keep_alive, kept)) != 0)
        cli_exit_errno("start", "a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* The thread must not be inside libpq while exit() takes its libraries down. */
    atexit(signals_stop);
}

void signals_stop(void)
{
    if (!atomic_exchange(&client, NULL))
        return;
    close(stop_sockets[1]);
    pthread_join(keeper, NULL);
    close(stop_sockets[0]);
}

bool signals_ask_to_stop(void)
{
    return stopping;
}

void signals_catch_hangup(void)
{
    sigaction(SIGHUP, &(struct sigaction){ .sa_handler = take_signal, .sa_flags = SA_RESTART }, NULL);
}

bool signals_take_hangup(void)
{
    return atomic_load_explicit(&hung_up, memory_order_relaxed) && atomic_exchange(&hung_up, false);
}
