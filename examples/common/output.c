#include "output.h"

#include "append.h"
#include "cli.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 128 * 1024
};

static struct {
    char bytes[BUFFER_BYTES];
    size_t size;
    uint64_t unsynced;
    int failure; /* An errno. */
    bool is_file;
    bool is_terminal;
    bool (*should_stop)(void);
} output;

void output_open(output_form form, bool (*should_stop)(void))
{
    struct stat status;
    output.is_file = fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    output.is_terminal = isatty(STDOUT_FILENO);
    output.should_stop = should_stop;
    if (form == OUTPUT_CAPTURE && output.is_terminal)
        cli_usage_error(
            "a capture is binary, so it is not written to a terminal; redirect it to a file, or pipe it "
            "into walsift-dump");
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    const char *first = output.is_file ? append_prepare(STDOUT_FILENO, form) : "";
    output_write((walsift_bytes){ first, strlen(first) }, NULL);
}

static void write_all(const char *data, size_t size)
{
    if (size == 0 || output.failure)
        return;
    if (output.is_terminal)
        cli_status(NULL);
    while (!output.failure) {
        ssize_t count = write(STDOUT_FILENO, data, size);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){ .fd = STDOUT_FILENO, .events = POLLOUT }, 1, -1);
        else if (count < 0 && errno != EINTR)
            output.failure = errno;
        size_t written = count > 0 ? (size_t)count : 0;
        output.unsynced += written;
        data += written;
        size -= written;
        if (size == 0)
            break;
        if (!output.failure && output.should_stop && output.should_stop())
            output.failure = EINTR;
    }
}

static walsift_status outcome(walsift_error *error)
{
    if (!output.failure)
        return WALSIFT_OK;
    return fail(error, output.failure == EINTR ? WALSIFT_INTERRUPTED : WALSIFT_ERR_IO,
                "cannot write the output: %s", strerror(output.failure));
}

walsift_status output_flush(walsift_error *error)
{
    write_all(output.bytes, output.size);
    output.size = 0;
    return outcome(error);
}

walsift_status output_write(walsift_bytes bytes, walsift_error *error)
{
    if (bytes.size > BUFFER_BYTES - output.size)
        output_flush(NULL);
    if (bytes.size > BUFFER_BYTES) {
        write_all(bytes.data, bytes.size);
    } else if (bytes.size > 0) {
        memcpy(output.bytes + output.size, bytes.data, bytes.size);
        output.size += bytes.size;
    }
    return outcome(error);
}

walsift_status output_sync(walsift_error *error)
{
    if (output_flush(NULL) == WALSIFT_OK && output.is_file && output.unsynced > 0 &&
        fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL)
        output.failure = errno;
    output.unsynced = 0;
    return outcome(error);
}

size_t output_buffered(void)
{
    return output.size;
}

uint64_t output_unsynced(void)
{
    return output.unsynced;
}

bool output_is_closed(void)
{
    struct pollfd watched = { .fd = STDOUT_FILENO };
    if (!output.is_file && poll(&watched, 1, 0) > 0 && (watched.revents & (POLLERR | POLLHUP)))
        output.failure = EPIPE;
    return output.failure == EPIPE;
}
