#include "examples/feed_fixture.h"

#include <signal.h>

feed feed_new(test_server *s, const char *slot, const char *arguments)
{
    return (feed){ s, slot,
                   format_text("exec %s -d '%s' -S %s --publication p", arguments, s->conninfo, slot), NULL };
}

static test_process *start(const feed *f, const char *more)
{
    server_await(f->server,
                 "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%s' AND active)",
                 f->slot);
    return process_start(ARGS("sh", "-c", format_text("%s %s", f->command, more)), NULL);
}

void feed_start(feed *f)
{
    f->process = f->process ? f->process : start(f, "");
}

void feed_kill(feed *f)
{
    if (!f->process)
        return;
    if (process_running(f->process))
        process_signal(f->process, SIGKILL);
    process_result result = process_wait(f->process, PATIENCE);
    if (result.status != 128 + SIGKILL)
        fail_test("%s ended with %d: %s", f->command, result.status, result.err.data);
    f->process = NULL;
}

const char *feed_finish(feed *f)
{
    feed_kill(f);
    process_result result =
        process_wait(start(f, format_text("-E %s", server_lsn_text(f->server))), PATIENCE);
    process_require_success(f->command, result);
    return result.err.data;
}

static const char *replay(const char *path, const char *option)
{
    const char *script = SOURCE_ROOT "/tests/examples/replay.py";
    return process_output(ARGS("python3", script, path, option), NO_INPUT).data;
}

const char *replayed_rows(const char *path, bool strict)
{
    return replay(path, strict ? "--strict" : NULL);
}

const char *replayed_messages(const char *path)
{
    return replay(path, "--from-broker");
}

const char *source_rows(test_server *s, const char *table, const char *condition)
{
    return server_rows(s,
                       "SELECT '%s ' || (SELECT string_agg(key || '=' || coalesce(value, ''), ',' ORDER BY "
                       "key COLLATE \"C\")"
                       " FROM json_each_text(to_json(r))) FROM %s r WHERE %s ORDER BY id",
                       table, table, condition);
}
