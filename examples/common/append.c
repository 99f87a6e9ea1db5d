#include "append.h"

#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A frame is 'd', a length, and a payload. A payload that starts with 'w' holds a message after its header.
 */
enum {
    PAYLOAD_OFFSET = 5,
    MESSAGE_OFFSET = PAYLOAD_OFFSET + 25
};

#define ACTION_KEY "{\"action\":\""

static _Noreturn void refuse(const char *reason)
{
    cli_say("cannot append to the output file: %s; write to a new file", reason);
    exit(EXIT_FAILURE);
}

static walsift_bytes from(walsift_bytes text, size_t offset)
{
    return (walsift_bytes){ text.data + offset, text.size - offset };
}

/* Whether `text` starts with `prefix`, or ends before it could differ. */
static bool may_start_with(walsift_bytes text, const char *prefix)
{
    return memcmp(text.data, prefix, text.size < strlen(prefix) ? text.size : strlen(prefix)) == 0;
}

/* After a power failure, a file can end in zeros where its last blocks were never written. */
static walsift_bytes without_last_zeros(walsift_bytes text)
{
    while (text.size > 0 && text.data[text.size - 1] == '\0')
        text.size--;
    return text;
}

/* The size that the frame at the start claims, or 0 if there is no frame. */
static size_t frame_size(walsift_bytes rest)
{
    const unsigned char *at = (const unsigned char *)rest.data;
    if (rest.size <= PAYLOAD_OFFSET || at[0] != 'd' ||
        (at[PAYLOAD_OFFSET] != 'w' && at[PAYLOAD_OFFSET] != 'k'))
        return 0;
    size_t size = 1 + ((size_t)at[1] << 24 | (size_t)at[2] << 16 | (size_t)at[3] << 8 | at[4]);
    return size > (at[PAYLOAD_OFFSET] == 'w' ? MESSAGE_OFFSET : PAYLOAD_OFFSET) ? size : 0;
}

/* A Commit behind the damage means that somebody appended there, and may have acknowledged it. */
static bool holds_commit(walsift_bytes rest)
{
    static const char commit_start[] = "d\0\0\0\x37w";
    for (size_t i = 1; i + MESSAGE_OFFSET < rest.size; i++) {
        if (rest.data[i + MESSAGE_OFFSET] == 'C' &&
            memcmp(rest.data + i, commit_start, sizeof commit_start - 1) == 0)
            return true;
    }
    return false;
}

/* A reader accepts an unfinished transaction only if the same one follows, which the next run cannot promise.
 */
static size_t end_of_whole_transactions(walsift_bytes file)
{
    size_t whole = 0;
    size_t offset = 0;
    bool in_transaction = false;
    for (size_t size; (size = frame_size(from(file, offset))) > 0 && size <= file.size - offset;) {
        const char *frame = file.data + offset;
        int tag = frame[PAYLOAD_OFFSET] == 'w' ? frame[MESSAGE_OFFSET] : 'k';
        if (tag == 'B' || tag == 'b' || tag == 'S')
            in_transaction = true;
        else if (tag == 'C' || tag == 'P' || tag == 'E')
            in_transaction = false;
        offset += size;
        whole = in_transaction ? whole : offset;
    }
    walsift_bytes rest = without_last_zeros(from(file, offset));
    bool torn = rest.size <= PAYLOAD_OFFSET ? may_start_with(rest, "d") : frame_size(rest) > 0;
    if (!torn || holds_commit(rest))
        refuse(offset == 0 ? "it is not a capture" : "it is damaged before its end");
    return whole;
}

static size_t start_of_line(walsift_bytes file, size_t end)
{
    while (end > 0 && file.data[end - 1] != '\n')
        end--;
    return end;
}

static void refuse_capture(walsift_bytes file)
{
    if (frame_size(file) > 0 && file.data[1] == '\0')
        refuse("it is a capture");
}

static bool starts_with(walsift_bytes text, const char *prefix)
{
    return text.size >= strlen(prefix) && may_start_with(text, prefix);
}

/* Where the last object of wal2json's format 1 starts if these whole lines leave it open; else their end. */
static size_t end_of_whole_objects(walsift_bytes lines)
{
    for (size_t end = lines.size, start; end > 0; end = start) {
        start = start_of_line(lines, end - 1);
        walsift_bytes line = { lines.data + start, end - start };
        if (line.data[0] == '\t' || starts_with(line, "{\"kind\":") || starts_with(line, ",{\"kind\":"))
            continue;
        bool is_open = starts_with(line, "{\n") || (line.size > 3 && line.data[0] == '{' &&
                                                    starts_with(from(line, line.size - 3), ":[\n"));
        return is_open ? start : lines.size;
    }
    return lines.size;
}

/* A record starts with its topic, its key, or the tab after an empty key. */
static bool may_be_record(walsift_bytes line)
{
    size_t i = 0;
    while (i < line.size && (isalnum((unsigned char)line.data[i]) || memchr("._-", line.data[i], 3)))
        i++;
    return may_start_with(line, "{\"") || may_start_with(from(line, i), "\t");
}

/* Text that none of these programs wrote is kept. */
static size_t end_of_whole_lines(walsift_bytes file, output_form form)
{
    refuse_capture(file);
    size_t start = start_of_line(file, file.size);
    walsift_bytes last = without_last_zeros(from(file, start));
    if (form == OUTPUT_OBJECTS && (last.size == 0 || memchr("\t,{]}", last.data[0], 5)))
        return end_of_whole_objects((walsift_bytes){ file.data, start });
    if (form == OUTPUT_RECORDS && may_be_record(last))
        return start;
    return may_start_with(last, ACTION_KEY) || may_start_with(last, "{\"xid\":") ? start : file.size;
}

/* Whether the last line leaves a transaction open. A message does if the line before it does. */
static bool ends_in_transaction(walsift_bytes lines)
{
    while (lines.size > 0) {
        size_t start = start_of_line(lines, lines.size - 1);
        walsift_bytes line = from(lines, start);
        if (line.size <= strlen(ACTION_KEY) || !may_start_with(line, ACTION_KEY))
            return false;
        char action = line.data[strlen(ACTION_KEY)];
        if (action != 'M')
            return action && strchr("BIUDT", action);
        lines.size = start;
    }
    return false;
}

/* The lock keeps a second program from taking the first one's unfinished work for torn. */
static bool has_other_writer(int output)
{
    struct flock whole_file = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    return fcntl(output, F_SETLK, &whole_file) != 0 && (errno == EAGAIN || errno == EACCES);
}

const char *append_prepare(int output, output_form form)
{
    if (has_other_writer(output)) {
        if (form == OUTPUT_CAPTURE)
            refuse("another program is writing it");
        return "";
    }
    struct stat status;
    if (fstat(output, &status) != 0 || status.st_size == 0 ||
        (!(fcntl(output, F_GETFL) & O_APPEND) && lseek(output, 0, SEEK_CUR) != status.st_size))
        return "";

    /* The shell opened the file for writing only. This descriptor stays open, as closing it would unlock. */
    int reader = output == STDOUT_FILENO ? open("/dev/fd/1", O_RDONLY | O_CLOEXEC) : output;
    void *mapped =
        reader < 0 ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, reader, 0);
    if (mapped == MAP_FAILED)
        cli_exit_errno("read", "the output file, to check its end before appending");
    walsift_bytes file = { mapped, (size_t)status.st_size };
    walsift_bytes kept = { mapped, form == OUTPUT_CAPTURE ? end_of_whole_transactions(file)
                                                          : end_of_whole_lines(file, form) };
    const char *first = "";
    if (form != OUTPUT_CAPTURE && kept.size > 0 && kept.data[kept.size - 1] != '\n')
        first = "\n";
    else if (form == OUTPUT_EVENT_LINES && ends_in_transaction(kept))
        first = ACTION_KEY "X\"}\n";
    munmap(mapped, file.size);

    if (kept.size < file.size) {
        if (ftruncate(output, (off_t)kept.size) != 0 || lseek(output, 0, SEEK_END) < 0)
            cli_exit_errno("remove", "the unfinished end of the output file");
        cli_say("the output file ended in an unfinished %s; removed its %zu bytes",
                form == OUTPUT_CAPTURE || form == OUTPUT_OBJECTS ? "transaction" : "line",
                file.size - kept.size);
    }
    return first;
}

void append_check_path(const char *path, output_form form)
{
    char start[PAYLOAD_OFFSET + 1];
    int input = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (input < 0)
        return;
    ssize_t size = pread(input, start, sizeof start, 0);
    close(input);
    if (size != sizeof start)
        return;
    if (form != OUTPUT_CAPTURE)
        refuse_capture((walsift_bytes){ start, sizeof start });
    else if (start[0] == '{')
        refuse("it is not a capture");
}

const char *append_prepare_path(const char *path, output_form form)
{
    int output = open(path, O_RDWR | O_APPEND | O_NONBLOCK | O_CLOEXEC);
    if (output < 0)
        return "";
    const char *first = append_prepare(output, form);
    close(output);
    return first;
}
