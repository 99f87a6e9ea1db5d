#include "live.h"

#include "../common/writer.h"
#include "routes.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define uthash_fatal(message) check_alloc(NULL)
#include <uthash.h>

/* A route of the router, which outlasts each reading of the file. */
typedef struct {
    char *name;
    const route *line; /* NULL once it is being removed. */
    const walsift_spec *spec;
    walsift_route *route;
    destination out;
    UT_hash_handle hh;
} feed;

static struct {
    const char *folder;
    walsift_state *state;
    walsift_router *router;
    route_list list;
    feed *feeds;
    size_t leaving;
    bool must_reread;
    event_writer writer;
} live;

static walsift_output *add_file(const char *name, bool creates)
{
    char *path = cli_format("%s/%s.jsonl", live.folder, name);
    walsift_output *file = NULL;
    walsift_error error;
    if (creates || access(path, F_OK) == 0)
        cli_check(walsift_state_add_output(live.state, name, path, &file, &error), &error);
    free(path);
    return file;
}

static void free_feed(feed *f)
{
    walsift_spec_release(f->spec);
    free(f->name);
    free(f);
}

/* False if the route is refused, which is reported. */
static bool add_feed(const route *line)
{
    feed *f = check_alloc(malloc(sizeof *f));
    *f =
        (feed){ .name = cli_format("%s", line->name), .line = line, .spec = walsift_spec_retain(line->spec) };
    walsift_route_options options = { .struct_size = sizeof options, .context = f, .id = f->name };
    walsift_error error;
    walsift_status status = walsift_router_add_route(live.router, f->spec, &options, &f->route, NULL, &error);
    if (status == WALSIFT_ERR_UNSUPPORTED) {
        routes_report(&live.list, line, &error);
        free_feed(f);
        return false;
    }
    cli_check(status, &error);
    f->out.file = live.state ? add_file(line->name, true) : NULL;
    HASH_ADD_KEYPTR(hh, live.feeds, f->name, strlen(f->name), f);
    return true;
}

/* Reading the file again also gives a failed route another try. */
static void update_feed(feed *f, const route *line)
{
    f->line = line;
    bool differs = strcmp(walsift_spec_text(f->spec), walsift_spec_text(line->spec)) != 0;
    walsift_error error;
    walsift_status status = walsift_route_get_state(f->route)->phase == WALSIFT_ROUTE_FAILED
                                ? walsift_route_repair(f->route, differs ? line->spec : NULL, NULL, &error)
                            : differs ? walsift_route_change(f->route, line->spec, &error)
                                      : WALSIFT_OK;
    if (status != WALSIFT_OK) {
        routes_report(&live.list, line, &error);
    } else if (differs) {
        walsift_spec_release(f->spec);
        f->spec = walsift_spec_retain(line->spec);
    }
}

static bool apply_list(void)
{
    bool has_all = true;
    for (feed *f = live.feeds; f; f = f->hh.next)
        f->line = NULL;
    for (const route *line = live.list.all; line < live.list.all + live.list.count; line++) {
        feed *f;
        HASH_FIND_STR(live.feeds, line->name, f);
        if (f)
            update_feed(f, line);
        else
            has_all &= add_feed(line);
    }
    for (feed *f = live.feeds; f; f = f->hh.next) {
        live.leaving += !f->line;
        if (!f->line)
            walsift_route_remove(f->route);
    }
    return has_all;
}

static void reread(void)
{
    route_list list = { .path = live.list.path };
    live.must_reread = false;
    if (!routes_load(&list)) {
        cli_say("the routes stay as they were");
        routes_free(&list);
        return;
    }
    routes_free(&live.list);
    live.list = list;
    apply_list();
}

static void forget_missing(void)
{
    for (const char *id; (id = walsift_router_missing_route(live.router)) != NULL;) {
        cli_say("route \"%s\" is no longer in %s, so its file ends here", id, live.list.path);
        walsift_output *file = strchr(id, '/') ? NULL : add_file(id, false);
        if (file)
            walsift_output_remove(file);
        walsift_error error;
        cli_check(walsift_router_forget_route(live.router, id, &error), &error);
    }
}

static walsift_status deliver_to(feed *f, const walsift_event *event, walsift_error *error)
{
    if (event->kind == WALSIFT_EVENT_NOTICE) {
        cli_say("route \"%s\": %.*s", f->name, (int)event->content.size, event->content.data);
    } else if (event->kind == WALSIFT_EVENT_ROUTE_FAILED && f->line) {
        routes_report(&live.list, f->line, walsift_route_get_state(f->route)->failure);
    } else if (event->kind == WALSIFT_EVENT_ROUTE_REMOVED) {
        walsift_status status = writer_finish(&live.writer, error);
        walsift_output_remove(f->out.file);
        HASH_DELETE(hh, live.feeds, f);
        free_feed(f);
        live.leaving--;
        return status;
    }
    return writer_write(&live.writer, &f->out, event, error);
}

static walsift_status take(walsift_consumer *consumer, const walsift_step *step, walsift_error *error)
{
    bool commits = step->kind == WALSIFT_STEP_COMMIT;
    walsift_status status =
        commits ? writer_finish(&live.writer, error) : writer_take(&live.writer, step->event, error);
    for (uint32_t i = 0; !commits && status == WALSIFT_OK && i < step->event->route_count; i++)
        status = deliver_to(walsift_route_context(step->event->routes[i]), step->event, error);
    return status == WALSIFT_OK && commits ? walsift_consumer_commit(consumer, error) : status;
}

static walsift_status follow(walsift_consumer *consumer, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK || status == WALSIFT_AGAIN) {
        /* A name is free again only once its route has gone. */
        live.must_reread |= signals_take_hangup();
        if (live.must_reread && live.leaving == 0)
            reread();
        const walsift_step *step;
        status = live_next(-1, &step, error);
        if (status == WALSIFT_OK)
            status = take(consumer, step, error);
    }
    return status;
}

int route_live(live_settings *settings, const char *routes_path, const char *folder)
{
    static char *inside_folder;
    signals_catch_hangup();
    live.folder = folder;
    live.list.path = routes_path;
    if (!routes_load(&live.list))
        exit(live.list.failures ? EXIT_USAGE : EXIT_FAILURE);
    if (!settings->checks && mkdir(folder, 0777) != 0 && errno != EEXIST)
        cli_exit_errno("create", folder);
    if (!settings->consumer.state)
        settings->consumer.state = inside_folder = cli_format("%s/.state", folder ? folder : ".");
    live_use_events(settings, false);
    settings->consumer.flags |= WALSIFT_CONSUMER_WHOLE_COPIES;
    walsift_consumer *consumer = live_open(settings);
    walsift_client *client = walsift_consumer_client(consumer);
    live.state = walsift_consumer_state(consumer);
    live.router = walsift_stream_router(walsift_client_stream(client));
    writer_open(&live.writer, client, &settings->shared, false, true);
    if (!apply_list())
        exit(EXIT_USAGE);
    if (settings->checks)
        live_check();
    forget_missing();

    walsift_error error;
    int code = live_close(follow(consumer, &error), &error);
    code = walsift_router_get_counters(live.router)->failed_routes > 0 ? EXIT_FAILURE : code;
    walsift_state_roll_back(live.state, NULL);
    writer_close(&live.writer);
    walsift_consumer_free(consumer);
    feed *next = live.feeds;
    HASH_CLEAR(hh, live.feeds);
    for (feed *f; (f = next) != NULL; free_feed(f))
        next = f->hh.next;
    routes_free(&live.list);
    free(inside_folder);
    return code;
}
