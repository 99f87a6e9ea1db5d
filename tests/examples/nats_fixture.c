#include "examples/nats_fixture.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static nats_fixture the_fixture;

static void require(natsStatus status)
{
    if (status != NATS_OK)
        fail_test("NATS: %s: %s", natsStatus_GetText(status), nats_GetLastError(NULL));
}

/* The socket stays bound, which keeps others off the port but lets a server with SO_REUSEADDR listen. */
int reserve_port(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        fail_test("cannot reserve a port: %s", strerror(errno));
    return ntohs(address.sin_port);
}

void node_configure(nats_node *node, const char *settings)
{
    const char *text =
        format_text("server_name: n%d\nlisten: \"127.0.0.1:%d\"\n%s\n", node->port, node->port, settings);
    node->config_path = scratch_path(format_text("nats-%d.conf", node->port));
    file_write(node->config_path, text, strlen(text));
}

void node_start(nats_node *node)
{
    /* Debian's folder for it is not on an ordinary user's PATH. */
    static const char debian_path[] = "/usr/sbin/nats-server";
    const char *name = access(debian_path, X_OK) == 0 ? debian_path : "nats-server";
    node->process = process_start(ARGS(name, "--config", node->config_path), NULL);
    process_await(node->process, node->process->err_path, "Server is ready");
}

void node_kill(nats_node *node)
{
    process_signal(node->process, SIGKILL);
    process_wait(node->process, PATIENCE);
}

static void start_nodes(nats_fixture *f, const char *settings)
{
    const char *routes = "";
    for (size_t i = 0; i < f->node_count; i++) {
        nats_node *node = &f->nodes[i];
        node->port = reserve_port();
        node->route_port = reserve_port();
        routes = format_text("%s\"nats://127.0.0.1:%d\"\n", routes, node->route_port);
        f->urls = format_text("%s%snats://127.0.0.1:%d", i ? f->urls : "", i ? "," : "", node->port);
    }
    for (size_t i = 0; i < f->node_count; i++) {
        nats_node *node = &f->nodes[i];
        const char *cluster = format_text("cluster { name: c, listen: \"127.0.0.1:%d\", routes: [\n%s] }",
                                          node->route_port, routes);
        node_configure(node, format_text("jetstream { store_dir: \"%s\", max_file_store: 1GB }\n%s\n%s",
                                         scratch_path(format_text("store-%zu", i)),
                                         f->node_count > 1 ? cluster : "", settings));
        node_start(node);
    }
}

static void connect_to_nodes(nats_fixture *f)
{
    const char *urls[COUNT_OF(f->nodes)];
    for (size_t i = 0; i < f->node_count; i++)
        urls[i] = format_text("nats://127.0.0.1:%d", f->nodes[i].port);
    natsOptions *options;
    require(natsOptions_Create(&options));
    require(natsOptions_SetServers(options, urls, (int)f->node_count));
    require(natsOptions_SetTimeout(options, (int64_t)PATIENCE * 1000));
    require(natsOptions_SetMaxReconnect(options, -1));
    require(natsOptions_SetReconnectWait(options, 50));
    require(natsConnection_Connect(&f->connection, options));
    natsOptions_Destroy(options);
    require(natsConnection_JetStream(&f->js, f->connection, NULL));
}

nats_fixture *fixture_new(const char *schema, size_t node_count, const char *settings)
{
    nats_fixture *f = &the_fixture;
    *f = (nats_fixture){ .slot = "s", .node_count = node_count };
    signal(SIGPIPE, SIG_IGN);
    start_nodes(f, settings);
    f->db = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    server_sql(f->db, "%s; CREATE PUBLICATION p FOR ALL TABLES", schema);
    server_sql(f->db, "SELECT pg_create_logical_replication_slot('start', 'pgoutput')");
    server_sql(f->db, "SELECT pg_copy_logical_replication_slot('start', 's')");
    connect_to_nodes(f);
    return f;
}

void fixture_close(void)
{
    jsCtx_Destroy(the_fixture.js);
    natsConnection_Destroy(the_fixture.connection);
    nats_CloseAndWait(5000);
}

static test_process *start(nats_fixture *f, const char *end, const char *const *options)
{
    const char *line[40] = { "walsift-nats", "-d",    f->db->conninfo, "-S", f->slot, "--publication", "p",
                             "--nats",       f->urls, "--stream",      "cdc" };
    size_t count = 0;
    while (line[count])
        count++;
    if (end)
        line[count++] = format_text("--endpos=%s", end);
    while (*options)
        line[count++] = *options++;
    fixture_await_slot_free(f);
    return process_start(line, NULL);
}

test_process *fixture_start(nats_fixture *f, const char *const *options)
{
    return start(f, NULL, options);
}

process_result fixture_run(nats_fixture *f, const char *const *options)
{
    return process_wait(start(f, server_lsn_text(f->db), options), PATIENCE);
}

const char *fixture_publish(nats_fixture *f, const char *const *options)
{
    process_result result = fixture_run(f, options);
    process_require_success("walsift-nats", result);
    return result.err.data;
}

void fixture_await_slot_free(nats_fixture *f)
{
    server_await(f->db, "SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_name = '%s' AND active",
                 f->slot);
}

void fixture_rewind(nats_fixture *f)
{
    fixture_await_slot_free(f);
    server_sql(f->db, "SELECT pg_drop_replication_slot('%s')", f->slot);
    server_sql(f->db, "SELECT pg_copy_logical_replication_slot('start', '%s')", f->slot);
}

bool fixture_has_confirmed(nats_fixture *f, const char *lsn)
{
    return *server_value(
               f->db, "SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = '%s'",
               lsn, f->slot) == 't';
}

jsStreamConfig stream_config(void)
{
    static const char *subjects[] = { "cdc.>" };
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = "cdc";
    config.Description = "walsift-partitions=1";
    config.Subjects = subjects;
    config.SubjectsLen = 1;
    return config;
}

void stream_create(nats_fixture *f, jsStreamConfig config)
{
    js_DeleteStream(f->js, config.Name, NULL, NULL);
    require(js_AddStream(NULL, f->js, &config, NULL, NULL));
}

/* A cluster that has no leader does not answer, so requests wait briefly and are repeated. */
static jsOptions *short_timeout(void)
{
    static jsOptions options = { .Wait = 500 };
    return &options;
}

jsStreamInfo *stream_info(nats_fixture *f)
{
    for (deadline d = deadline_in(PATIENCE);;) {
        jsStreamInfo *info = NULL;
        natsStatus status = js_GetStreamInfo(&info, f->js, "cdc", short_timeout(), NULL);
        if (status == NATS_OK && (f->node_count == 1 || (info->Cluster && info->Cluster->Leader)))
            return info;
        jsStreamInfo_Destroy(info);
        if (!deadline_pause(&d))
            fail_test("the stream is not there: %s", natsStatus_GetText(status));
    }
}

uint64_t stream_count(nats_fixture *f)
{
    jsStreamInfo *info = stream_info(f);
    uint64_t count = info->State.LastSeq;
    jsStreamInfo_Destroy(info);
    return count;
}

void stream_await(nats_fixture *f, uint64_t count)
{
    for (deadline d = deadline_in(PATIENCE); stream_count(f) < count;)
        if (!deadline_pause(&d))
            fail_test("the stream stays at %ju of %ju messages", (uintmax_t)stream_count(f),
                      (uintmax_t)count);
}

static stored_message keep_message(natsMsg *found)
{
    const char *id, *key;
    require(natsMsgHeader_Get(found, "Nats-Msg-Id", &id));
    bool has_key = natsMsgHeader_Get(found, "Walsift-Key", &key) == NATS_OK;
    stored_message m = { .subject = format_text("%s", natsMsg_GetSubject(found)),
                         .id = format_text("%s", id),
                         .key = format_text("%s", has_key ? key : ""),
                         .body =
                             natsMsg_GetDataLength(found)
                                 ? format_text("%.*s", natsMsg_GetDataLength(found), natsMsg_GetData(found))
                                 : "" };
    m.partition = (unsigned)strtoul(strrchr(m.subject, '.') + 1, NULL, 10);
    natsMsg_Destroy(found);
    return m;
}

stored_messages stream_read(nats_fixture *f)
{
    stored_messages all = { .count = (size_t)stream_count(f) };
    all.items = test_memory(all.count * sizeof *all.items);
    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = "cdc";
    options.Ordered = true;
    natsSubscription *reader = NULL;
    for (deadline d = deadline_in(PATIENCE);
         js_SubscribeSync(&reader, f->js, "cdc.>", short_timeout(), &options, NULL) != NATS_OK;)
        if (!deadline_pause(&d))
            fail_test("cannot read the stream: %s", nats_GetLastError(NULL));
    for (size_t i = 0; i < all.count; i++) {
        natsMsg *found;
        require(natsSubscription_NextMsg(&found, reader, (int64_t)PATIENCE * 1000));
        all.items[i] = keep_message(found);
    }
    natsSubscription_Destroy(reader);
    return all;
}

/* {"name":"id","type":"integer","value":7} becomes {id=7}, and quotes go. */
static void add_brief(blob *out, const char *body)
{
    while (*body) {
        if (strncmp(body, "\"name\":", strlen("\"name\":")) == 0) {
            body += strlen("\"name\":");
        } else if (strncmp(body, ",\"type\":", strlen(",\"type\":")) == 0) {
            body = strstr(body, "\"value\":") + strlen("\"value\":");
            blob_add(out, "=", 1);
        } else {
            blob_add(out, body, *body != '"');
            body++;
        }
    }
}

const char *stream_listing(nats_fixture *f)
{
    stored_messages all = stream_read(f);
    blob out = { 0 };
    blob_add(&out, "", 0);
    for (size_t partition = 0, listed = 0; listed < all.count; partition++) {
        for (const stored_message *m = all.items; m < all.items + all.count; m++) {
            if (m->partition != partition)
                continue;
            blob_printf(&out, "%s ", m->subject);
            add_brief(&out, m->body);
            blob_add(&out, "\n", 1);
            listed++;
        }
    }
    return blob_keep(out).data;
}
