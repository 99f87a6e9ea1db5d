/* walsift-ddl: prints every committed catalog change in a folder of WAL. */
#include "../common/cli.h"
#include "../common/output.h"
#include "folder.h"
#include "line.h"
#include "state.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    OPTION_START = FIRST_LONG_OPTION,
    OPTION_STATE,
    OPTION_NO_FOLLOW
};

static const cli_option ddl_options[] = {
    { OPTION_START, "start", "LSN", "where to start without a state (the oldest segment)" },
    { 'E', "endpos", "LSN", "stop once all that commits before LSN is printed" },
    { OPTION_STATE, "state", "FILE", "resume from FILE if it exists, and keep it current" },
    { OPTION_NO_FOLLOW, "no-follow", NULL, "stop at the present end of the WAL" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-ddl",
    .synopsis = "[--start LSN] [-E LSN] [--state FILE] WALDIR",
    .about = "Prints a JSON line for each committed transaction that changed the catalog, in commit order.\n"
             "WALDIR is pg_wal, an archive or a folder of pg_receivewal, and is followed as it grows.\n"
             "The server needs wal_level=logical.",
    .options = { ddl_options },
};

enum {
    SMALL_READ = 4 * 1024,
    LARGE_READ = 128 * 1024,
    POLL_NANOSECONDS = 200 * 1000 * 1000,
    POLLS_BEFORE_NOTICE = 25
};

typedef struct {
    const char *path;
    const char *state_path;
    walsift_lsn start;
    walsift_lsn end; /* UINT64_MAX for none. */
    bool follow;
} settings;

typedef struct {
    settings settings;
    wal_folder folder;
    walsift_wal_reader *reader;
    const walsift_wal_reader_state *progress;
    walsift_tracker *tracker;
    walsift_lsn saved_position;
    time_t saved_at;
    walsift_lsn waiting_at;
    unsigned polls;
    bool warned_of_level;
    walsift_lsn fed_end;
    char bytes[LARGE_READ];
} session;

static volatile sig_atomic_t stop_requested;

static void request_stop(int signal_number)
{
    (void)signal_number;
    stop_requested = 1;
}

/* The lines go out before the state that covers them, so a crash repeats changes and never drops one. */
static walsift_status flush(session *s, bool last, walsift_error *error)
{
    walsift_lsn position = walsift_tracker_position(s->tracker);
    if (!s->settings.state_path || (!last && (position == s->saved_position || time(NULL) == s->saved_at)))
        return output_flush(error);
    s->saved_position = position;
    s->saved_at = time(NULL);
    walsift_status status = output_sync(error);
    return status == WALSIFT_OK ? state_save(s->settings.state_path, s->tracker, error) : status;
}

static walsift_status track(session *s, const walsift_wal_record *record, walsift_error *error)
{
    if (record->lsn >= s->settings.end)
        return WALSIFT_OK;
    walsift_status status = walsift_tracker_push(s->tracker, record, error);
    const walsift_catalog_change *change = NULL;
    return walsift_tracker_next(s->tracker, &change, NULL) == WALSIFT_OK ? write_change(change, error)
                                                                         : status;
}

static walsift_status feed(session *s, walsift_error *error)
{
    /* After a jump the reader may want no more than a page header. */
    walsift_lsn lsn = s->progress->wanted;
    size_t size = lsn - s->fed_end < WALSIFT_WAL_HEADER_SIZE ? LARGE_READ : SMALL_READ;
    walsift_status status = folder_read(&s->folder, lsn, s->bytes, &size, error);
    if (status == WALSIFT_OK)
        status = walsift_wal_reader_feed(s->reader, lsn, s->bytes, size, error);
    s->fed_end = lsn + size;
    return status == WALSIFT_OK ? flush(s, false, error) : status;
}

static void warn_of_level(session *s)
{
    if (!s->warned_of_level && walsift_tracker_is_level_too_low(s->tracker)) {
        cli_say("wal_level is not logical, so changes are uncertain or missed");
        s->warned_of_level = true;
    }
}

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = POLL_NANOSECONDS }, NULL);
}

static walsift_status wait_for_more(session *s, walsift_error *error)
{
    walsift_lsn position = s->progress->next_record;
    char text[WALSIFT_LSN_TEXT_SIZE];
    s->polls = position == s->waiting_at ? s->polls + 1 : 0;
    s->waiting_at = position;
    if (s->progress->torn && (!s->settings.follow || s->polls == POLLS_BEFORE_NOTICE))
        cli_say("the WAL ends inside the record at %s", walsift_lsn_format(position, text));
    warn_of_level(s);
    if (output_is_closed())
        return output_flush(error);
    if (s->settings.follow)
        pause_briefly();
    walsift_lsn read_to = walsift_tracker_position(s->tracker);
    walsift_status status = folder_refresh(&s->folder, read_to ? read_to : s->folder.oldest.lsn, error);
    if (status != WALSIFT_OK || s->settings.follow)
        return status;
    if (s->settings.end == UINT64_MAX)
        return WALSIFT_END;
    return fail(error, WALSIFT_ERR_TRUNCATED, "the WAL ends at %s, before the end position",
                walsift_lsn_format(position, text));
}

static walsift_status read_records(session *s, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK && s->progress->next_record < s->settings.end && !stop_requested) {
        const walsift_wal_record *record = NULL;
        status = walsift_wal_reader_next(s->reader, &record, error);
        if (status == WALSIFT_OK)
            status = track(s, record, error);
        else if (status == WALSIFT_AGAIN)
            status = feed(s, error);
        else if (status == WALSIFT_END)
            status = wait_for_more(s, error);
    }
    /* The folder has the better message when the damage is a missing file. */
    walsift_error hole;
    if (status == WALSIFT_ERR_CORRUPT && folder_refresh(&s->folder, s->progress->next_record, &hole) < 0)
        *error = hole;
    warn_of_level(s);
    walsift_status flushed = flush(s, true, status < 0 ? NULL : error);
    return status < 0 ? status : flushed;
}

static walsift_status open_tracker(session *s, walsift_error *error)
{
    walsift_tracker_options options = WALSIFT_INIT(walsift_tracker_options);
    options.start_lsn = s->settings.start;
    walsift_status status = walsift_tracker_new(&options, &s->tracker, error);
    if (status != WALSIFT_OK || !s->settings.state_path)
        return status;
    return state_load(s->settings.state_path, s->tracker, error);
}

/* WALSIFT_END if asked to stop before there is any WAL. */
static walsift_status open_reader(session *s, walsift_error *error)
{
    walsift_status status = folder_open(&s->folder, s->settings.path, error);
    if (status != WALSIFT_OK)
        return status;
    for (unsigned polls = 0; (status = folder_identify(&s->folder, error)) == WALSIFT_END && !stop_requested;
         polls++) {
        if (!s->settings.follow)
            return fail(error, WALSIFT_ERR_IO, "%s holds no WAL segment; in a data folder they are in pg_wal",
                        s->settings.path);
        if (polls == 0)
            cli_say("waiting for a WAL segment in %s", s->settings.path);
        pause_briefly();
    }
    if (status != WALSIFT_OK)
        return status;
    uint64_t followed = walsift_tracker_system_id(s->tracker);
    if (followed && followed != s->folder.oldest.system_id)
        return walsift_error_set(error, WALSIFT_ERR_RESYNC,
                                 "the state belongs to another cluster than this WAL");

    walsift_wal_reader_options options = WALSIFT_INIT(walsift_wal_reader_options);
    options.flags = s->folder.owned_by_server ? 0 : WALSIFT_WAL_WRITTEN_IN_ORDER;
    options.start_lsn = walsift_tracker_position(s->tracker);
    status = walsift_wal_reader_new(&s->folder.oldest, &options, &s->reader, error);
    if (status == WALSIFT_OK)
        s->progress = walsift_wal_reader_get_state(s->reader);
    return status;
}

static settings parse_arguments(int argc, char **argv)
{
    settings chosen = { .end = UINT64_MAX, .follow = true };
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_START)
            chosen.start = cli_lsn("--start", value);
        else if (id == 'E')
            chosen.end = cli_lsn("-E", value);
        else if (id == OPTION_STATE)
            chosen.state_path = value;
        else
            chosen.follow = false;
    }
    chosen.path = cli_operand(argc, argv, "WALDIR");
    if (!chosen.path)
        cli_usage_error("it needs a folder of WAL");
    return chosen;
}

int main(int argc, char **argv)
{
    session s = { .settings = parse_arguments(argc, argv), .folder = { .file = -1 } };
    output_open(OUTPUT_LINES, NULL);
    struct sigaction action = { .sa_handler = request_stop, .sa_flags = SA_RESTART };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    walsift_error error;
    walsift_status status = open_tracker(&s, &error);
    if (status == WALSIFT_OK)
        status = open_reader(&s, &error);
    if (status == WALSIFT_OK)
        status = read_records(&s, &error);
    if (status < 0)
        cli_say("%s", error.message);
    walsift_wal_reader_free(s.reader);
    walsift_tracker_free(s.tracker);
    folder_close(&s.folder);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
