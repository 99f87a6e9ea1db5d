/* The programs, when their output continues a file that an earlier run left unfinished. */
#include "pgoutput/script.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BEGIN_LINE "{\"action\":\"B\"}\n"
#define COMMIT_LINE "{\"action\":\"C\"}\n"
#define DISCARD_LINE "{\"action\":\"X\"}\n"
#define MESSAGE_LINE "{\"action\":\"M\"}\n"

static blob joined(blob first, size_t first_size, blob second)
{
    blob both = { 0 };
    blob_add(&both, first.data, first_size);
    blob_add(&both, second.data, second.size);
    return blob_keep(both);
}

static process_result append(blob before, const char *command, const char *script)
{
    blob input = script_capture(script);
    file_write(scratch_path("input"), input.data, input.size);
    file_write(scratch_path("output"), before.data, before.size);
    process_result result = shell_run("%s %s >> %s", command, scratch_path("input"), scratch_path("output"));
    result.out = file_read(scratch_path("output"));
    return result;
}

Test(append, lines_continue_after_the_last_whole_one)
{
    static const struct {
        const char *name, *command, *before, *kept;
    } rows[] = {
        { "whole", "walsift-dump", BEGIN_LINE COMMIT_LINE, BEGIN_LINE COMMIT_LINE },
        { "one byte", "walsift-dump", "{", "" },
        { "torn Begin", "walsift-dump", COMMIT_LINE "{\"act", COMMIT_LINE },
        { "torn row", "walsift-dump", BEGIN_LINE "{\"action\":\"I\",\"sch", BEGIN_LINE DISCARD_LINE },
        { "no newline", "walsift-dump", BEGIN_LINE "{\"action\":\"C\"}", BEGIN_LINE DISCARD_LINE },
        { "open transaction", "walsift-dump", BEGIN_LINE MESSAGE_LINE, BEGIN_LINE MESSAGE_LINE DISCARD_LINE },
        { "lone message", "walsift-dump", COMMIT_LINE MESSAGE_LINE, COMMIT_LINE MESSAGE_LINE },
        { "wal2json has no Discard", "walsift-dump --wal2json", BEGIN_LINE "{\"ac", BEGIN_LINE },
        { "a line of walsift-ddl", "walsift-dump", "{\"xid\":7}\n{\"xid\":8", "{\"xid\":7}\n" },
        { "somebody else's text", "walsift-dump", "a heading", "a heading\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result result = append(blob_of(rows[i].before), rows[i].command, "B1 C");
        cr_expect_eq(result.status, 0, "%s: %s", rows[i].name, result.err.data);
        expect_same_lines(rows[i].name, result.out.data,
                          format_text("%s" BEGIN_LINE COMMIT_LINE, rows[i].kept));
    }
}

Test(append, a_capture_continues_after_its_last_whole_transaction)
{
    static const char next_script[] = "B3 Ra Ia(3,x) C";
    blob whole = script_capture("B1 Ra Ia(1,x) C");
    blob longer = script_capture("B1 Ra Ia(1,x) C B2 Ia(2,x) C");
    blob next = append(blob_of(""), "walsift-suppress", next_script).out;
    blob zeros = { test_memory(100), 100, 0 };
    for (size_t size = 0; size < longer.size; size += size < whole.size ? 41 : 3) {
        process_result result = append((blob){ longer.data, size, 0 }, "walsift-suppress", next_script);
        cr_expect(result.status == 0 &&
                      blob_equal(result.out, joined(whole, size < whole.size ? 0 : whole.size, next)),
                  "cut at %zu: %s", size, result.err.data);
    }
    cr_expect(blob_equal(append(joined(whole, whole.size, zeros), "walsift-suppress", next_script).out,
                         joined(whole, whole.size, next)),
              "zeros at the end");
}

Test(append, a_file_that_cannot_be_continued_stays_as_it_is)
{
    blob whole = script_capture("B1 Ra Ia(1,x) C");
    blob large = script_capture(format_text("B1 Ra Ia(1,x) C B2 Ia(2,%0400d)", 0));
    const struct {
        const char *name, *command;
        blob before;
        const char *said;
    } rows[] = {
        { "capture after lines", "walsift-suppress", blob_of(BEGIN_LINE), "it is not a capture" },
        { "lines after a capture", "walsift-dump", whole, "it is a capture" },
        { "a commit inside a torn frame", "walsift-suppress", joined(large, large.size - 390, whole),
          "damaged" },
        { "text after a capture", "walsift-suppress", joined(whole, whole.size, blob_of(BEGIN_LINE)),
          "damaged" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result result = append(rows[i].before, rows[i].command, "B3 C");
        cr_expect(result.status == 1 && strstr(result.err.data, rows[i].said) &&
                      blob_equal(result.out, rows[i].before),
                  "%s: %s", rows[i].name, result.err.data);
    }
}

Test(append, the_work_of_a_running_writer_is_not_cut)
{
    const char *path = scratch_path("busy");
    blob unfinished = script_capture("B1 Ra Ia(1,x)");
    file_write(path, unfinished.data, unfinished.size);
    int writer = open(path, O_WRONLY | O_CLOEXEC);
    cr_assert_eq(fcntl(writer, F_SETLK, &(struct flock){ .l_type = F_WRLCK }), 0);
    process_result result = shell_run("walsift-suppress - < /dev/null >> %s", path);
    close(writer);
    cr_expect(result.status == 1 && strstr(result.err.data, "another program"), "%s", result.err.data);
    cr_expect(blob_equal(file_read(path), unfinished));
}
