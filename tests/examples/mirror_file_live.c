/* Which files and command lines walsift-mirror takes, and its stored format. */
#include "examples/mirror_fixture.h"

#include <string.h>
#include <unistd.h>

/* The source that the fixture mirrors. */
#define FIXTURE_SOURCE                                                                                       \
    "CREATE SCHEMA shop; CREATE TABLE shop.orders (id bigint PRIMARY KEY, total numeric, weight real,"       \
    " paid bool, label bytea); INSERT INTO shop.orders VALUES (1, 1.50, 0.1, true, '\\x00'),"                \
    " (2, NULL, 'NaN', false, '');" PUBLISH_ALL

Test(mirror, explains_wrong_usage_and_leaves_no_file)
{
    static const struct {
        const char *arguments;
        const char *message;
    } rows[] = {
        { "-d x -S s --publication p", "FILE.db is required" },
        { "-d x -S s --publication p new.db other.db", "takes one FILE.db" },
        { "-d x --publication p new.db", "-S SLOT is required" },
        { "-d x -S s --publication p --table 't WHERE (' new.db", "^" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_mirror_exit(shell_run("cd '%s' && walsift-mirror %s", scratch_path(""), rows[i].arguments), 2,
                           rows[i].message);
    cr_expect_neq(access(scratch_path("new.db"), F_OK), 0);
    cr_expect(strstr(process_output(ARGS("walsift-mirror", "--help"), NO_INPUT).data, "FILE.db"));
}

static void expect_refused_untouched(test_server *s, const char *more, const char *message)
{
    blob before = file_read(mirror_path());
    expect_mirror_exit(mirror_try(s, more), 1, message);
    cr_expect(blob_equal(before, file_read(mirror_path())), "%s: the file has changed", message);
}

Test(mirror, refuses_a_file_that_is_not_its_own)
{
    test_server *s = mirror_server(FIXTURE_SOURCE);
    file_write(mirror_path(), "some notes\n", strlen("some notes\n"));
    expect_refused_untouched(s, "", "not a database");
    unlink(mirror_path());
    expect_mirror_rows("CREATE TABLE mine (a)", "");
    expect_refused_untouched(s, "", "not a mirror");
    cr_expect_str_eq(server_value(s, "SELECT count(*) FROM pg_replication_slots"), "0");
    unlink(mirror_path());

    test_process *p = mirror_start(s, "");
    mirror_await(p, "SELECT state FROM _walsift_tables", "ready\n");
    expect_mirror_exit(mirror_try(s, ""), 1, "another walsift-mirror is using it");
    mirror_stop(p);
    expect_refused_untouched(s, "-S other", "mirrors the slot \"s\", not \"other\"");

    server_await(s, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = 's'");
    server_sql(s, "SELECT pg_drop_replication_slot('s')");
    expect_refused_untouched(s, "", "resync needed");
    expect_mirror_rows("UPDATE _walsift_mirror SET checkpoint = substr(checkpoint, 1, 30)", "");
    expect_refused_untouched(s, "", "checkpoint");
    expect_mirror_rows("PRAGMA user_version = 3", "");
    expect_refused_untouched(s, "", "has format 3");
}

static const char format[] = "PRAGMA application_id; PRAGMA user_version; PRAGMA journal_mode;"
                             "SELECT sql FROM sqlite_master WHERE type = 'table' ORDER BY name;"
                             "SELECT name, stored_as, state, indexed FROM _walsift_tables";

/* Mirrors the source, and then goes on with the fixture in that mirror's place. */
static void resume_from(const char *name, bool is_current)
{
    test_server *s = mirror_server(FIXTURE_SOURCE);
    mirror_run(s, "");
    const char *written = mirror_rows(format);
    const char *adoption =
        mirror_rows("SELECT 'UPDATE _walsift_mirror SET checkpoint = ' || quote(checkpoint) ||"
                    " '; UPDATE _walsift_tables SET oid = ' || oid"
                    " FROM _walsift_mirror, _walsift_tables");
    blob made = file_read(mirror_path());
    blob fixture = frozen_fixture(format_text("tests/examples/fixtures/%s", name), made.data, made.size);
    file_write(mirror_path(), fixture.data, fixture.size);
    cr_expect_eq(strcmp(mirror_rows(format), written) == 0, is_current);
    expect_mirrored(s, "shop.orders");

    /* Its own checkpoint is readable, and names the cluster that it came from. */
    expect_mirror_exit(mirror_try(s, ""), 1, "another cluster");
    expect_mirrored(s, "shop.orders");
    expect_mirror_rows(adoption, "");
    expect_mirror_rows(
        "PRAGMA user_version; UPDATE _walsift_columns SET oid = (SELECT oid FROM _walsift_tables)", "2\n");
    server_sql(s, "UPDATE shop.orders SET total = 2.50 WHERE id = 2; DELETE FROM shop.orders WHERE id = 1");
    cr_expect_str_empty(mirror_run(s, ""));
    expect_mirrored(s, "shop.orders");
}

Test(mirror, writes_and_resumes_the_frozen_format)
{
    resume_from("mirror-2.db", true);
}

Test(mirror, resumes_the_first_format)
{
    resume_from("mirror-1.db", false);
}
