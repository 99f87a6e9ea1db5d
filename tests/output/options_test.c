/* The programs' options for the formats, and files in them that were left unfinished. */
#include "output/writer_fixture.h"
#include "pgoutput/script.h"

#include <string.h>

#define WHOLE "{\"change\":[]}\n"
#define PRETTY "{\n\t\"change\": [\n\t]\n}\n"
#define RECORD "{\"id\":1}\t\n"

Test(formats, wrong_options_are_named)
{
    static const struct {
        const char *options, *want;
    } rows[] = {
        { "--format avro", "wal2json-1, wal2json-2, debezium" },
        { "--format capture", "writes no captures" },
        { "-o pretty", "no option \"pretty\"" },
        { "-o add-tables=public.t", "--table" },
        { "-o include-pk=maybe", "include-pk takes true" },
        { "-o actions", "needs a value" },
        { "-o actions=insert,merge", "not \"merge\"" },
        { "-o format-version=3", "format-version" },
        { "-o topic.prefix=a", "is for --format debezium" },
        { "--format debezium -o include-pk", "is not for --format debezium" },
        { "--format debezium -o 'topic.prefix=a b'", "a topic prefix has" },
        { "--format debezium -o topic.prefix=", "a topic prefix has" },
        { "--format debezium --numbers-as-strings", "decimal.handling.mode=string" },
        { "--format wal2json-1 --changed-only", "for plain JSON lines" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result result = shell_run("walsift-dump %s /dev/null", rows[i].options);
        cr_expect_eq(result.status, 2, "%s", rows[i].options);
        expect_part(rows[i].options, result.err.data, rows[i].want);
    }
}

Test(formats, format_1_says_that_it_leaves_a_truncate_out_unless_it_is_asked_for)
{
    blob capture = script_capture("B1 Ra Ta C");
    process_result result = process_run(ARGS("walsift-dump", "--format", "wal2json-1"), capture);
    cr_expect_str_eq(result.out.data, WHOLE);
    expect_part("notice", result.err.data, "a truncate is left out");
    result = process_run(ARGS("walsift-dump", "-o", "format-version=1", "-o", "actions=truncate"), capture);
    expect_part("asked for", result.out.data, "{\"change\":[{\"kind\":\"truncate\",");
    cr_expect_str_empty(result.err.data);
}

Test(formats, a_file_continues_after_its_last_whole_object_or_record)
{
    static const struct {
        const char *format, *before, *kept;
    } rows[] = {
        { "wal2json-1", WHOLE, WHOLE },
        { "wal2json-1", WHOLE "{\"change\":[{\"ki", WHOLE },
        { "wal2json-1", PRETTY, PRETTY },
        { "wal2json-1", PRETTY "{\n\t\"change\": [\n\t\t{\n", PRETTY },
        { "wal2json-1", PRETTY "{\n\t\"change\": [\n\t]\n}", PRETTY },
        { "wal2json-1", WHOLE "{\"xid\":1,\"change\":[\n{\"kind\":1}\n,{\"kind\":[]}\n]", WHOLE },
        { "wal2json-1", "{\"change\":[\n{\"kind\":1}\n]}\n", "{\"change\":[\n{\"kind\":1}\n]}\n" },
        { "wal2json-1", "a heading", "a heading\n" },
        { "debezium", RECORD "{\"id\":2}\t", RECORD },
        { "debezium", RECORD "\t{\"bef", RECORD },
        { "debezium", RECORD "shop.public.t\t{", RECORD },
        { "debezium", "a heading", "a heading\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        file_write(scratch_path("out"), rows[i].before, strlen(rows[i].before));
        process_require_success("dump", shell_run("walsift-dump --format %s /dev/null >>'%s'", rows[i].format,
                                                  scratch_path("out")));
        expect_same_lines(rows[i].before, file_read(scratch_path("out")).data, rows[i].kept);
    }
}
