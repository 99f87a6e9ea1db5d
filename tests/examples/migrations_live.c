/* Writes mixed with migrations, while the programs lag, are killed and start again. */
#include "examples/feed_fixture.h"
#include "examples/mirror_fixture.h"
#include "examples/nats_fixture.h"

#include <string.h>

enum {
    PARTITIONS = 4,
    PARTITION_KEYS = 20,
    FEEDS = 4
};

TestSuite(migrations, .fini = fixture_close);

/* What the names are now. The specs keep the first ones. */
typedef struct {
    const char *schema, *name;
    const char *tenant, *other;
    int added, dropped;
} table_model;

typedef struct {
    test_server *s;
    test_random r;
    table_model tables[2]; /* A plain table, and a root. */
    bool is_detached[PARTITIONS];
    bool is_relabelled;
    blob log;
} world;

static const char *name_of(const table_model *t)
{
    return format_text("%s.%s", t->schema, t->name);
}

static const char *bounds(size_t partition)
{
    return format_text("FOR VALUES FROM (%zu) TO (%zu)", partition * PARTITION_KEYS,
                       (partition + 1) * PARTITION_KEYS);
}

static void run(world *w, const char *statement)
{
    blob_printf(&w->log, "%s;\n", statement);
    server_sql(w->s, "%s", statement);
}

static void write_rows(world *w)
{
    const table_model *t = &RANDOM_PICK(&w->r, w->tables);
    size_t id = random_below(&w->r, (size_t)PARTITIONS * PARTITION_KEYS), tenant = random_below(&w->r, 5),
           kind = random_below(&w->r, 5);
    if (kind == 0)
        run(w, format_text("DELETE FROM %s WHERE id = %zu", name_of(t), id));
    else if (kind == 1)
        run(w, format_text("UPDATE %s SET %s = %zu WHERE id BETWEEN %zu AND %zu + 3", name_of(t), t->tenant,
                           tenant, id, id));
    else if (kind == 2)
        run(w, format_text("UPDATE %s SET %s = %s + 1 WHERE id %% 9 = %zu", name_of(t), t->other, t->other,
                           id % 9));
    else if (t == w->tables || !w->is_detached[id / PARTITION_KEYS])
        run(w, format_text("INSERT INTO %s (id, %s, %s, mood) VALUES (%zu, %zu, 0, enum_first(NULL::mood)) "
                           "ON CONFLICT DO NOTHING",
                           name_of(t), t->tenant, t->other, id, tenant));
}

static const char *toggle(const char **name, const char *one, const char *other)
{
    return *name = strcmp(*name, one) == 0 ? other : one;
}

static const char *change_names(world *w, table_model *t, const char *alter)
{
    const char *tenant = t->tenant, *other = t->other;
    switch (random_below(&w->r, 4)) {
    case 0:
        return format_text("%s RENAME TO %s", alter,
                           t == w->tables ? toggle(&t->name, "a", "a2") : toggle(&t->name, "b", "b2"));
    case 1:
        return format_text("%s SET SCHEMA %s", alter, toggle(&t->schema, "public", "shop"));
    case 2:
        t->tenant = format_text("n%zu", w->log.size);
        return format_text("%s RENAME %s TO %s", alter, tenant, t->tenant);
    default:
        t->tenant = other;
        t->other = tenant;
        return format_text("%s RENAME %s TO x; %s RENAME %s TO %s; %s RENAME x TO %s", alter, tenant, alter,
                           other, tenant, alter, other);
    }
}

static const char *change_columns(world *w, table_model *t, const char *alter)
{
    static const char *const defaults[] = { "", "DEFAULT 7", "DEFAULT random() * 100" };
    switch (random_below(&w->r, 5)) {
    case 0:
        return format_text("%s ALTER %s TYPE %s", alter, t->tenant,
                           random_one_in(&w->r, 2) ? "int" : "bigint");
    case 1:
        return format_text("%s ALTER %s TYPE int USING %s + 1", alter, t->other, t->other);
    case 2:
        if (t->dropped < t->added)
            return format_text("%s DROP c%d", alter, t->dropped++);
        return format_text("%s ALTER label TYPE varchar(%zu)", alter, w->log.size + 10);
    default:
        t->added++;
        return format_text("%s ADD c%d int %s; %s ALTER c%d SET DEFAULT 8", alter, t->added - 1,
                           RANDOM_PICK(&w->r, defaults), alter, t->added - 1);
    }
}

static const char *change_partition(world *w)
{
    const table_model *root = &w->tables[1];
    size_t i = random_below(&w->r, PARTITIONS);
    const char *attach = format_text("ALTER TABLE %s ATTACH PARTITION p%zu %s", name_of(root), i, bounds(i));
    const char *detach = format_text("ALTER TABLE %s DETACH PARTITION p%zu", name_of(root), i);
    w->is_detached[i] = !w->is_detached[i];
    if (!w->is_detached[i])
        return format_text("DROP TABLE IF EXISTS p%zu; CREATE TABLE p%zu (LIKE %s); INSERT INTO p%zu (id, "
                           "%s) VALUES (%zu, 1); %s",
                           i, i, name_of(root), i, root->tenant, i * PARTITION_KEYS, attach);
    size_t kind = random_below(&w->r, 5);
    w->is_detached[i] = kind < 2;
    return kind == 0   ? detach
           : kind == 1 ? format_text("DROP TABLE p%zu", i)
           : kind == 2 ? format_text("TRUNCATE p%zu", i)
           : kind == 3 ? format_text("VACUUM FULL p%zu", i)
                       : format_text("%s; DELETE FROM p%zu WHERE id %% 2 = 0; %s", detach, i, attach);
}

static void migrate(world *w)
{
    table_model *t = &RANDOM_PICK(&w->r, w->tables);
    const char *alter = format_text("ALTER TABLE %s", name_of(t));
    size_t kind = random_below(&w->r, 10);
    w->is_relabelled ^= kind == 0;
    run(w, kind == 0  ? format_text("ALTER TYPE mood RENAME VALUE %s",
                                   w->is_relabelled ? "'ok' TO 'fine'" : "'fine' TO 'ok'")
           : kind < 4 ? change_names(w, t, alter)
           : kind < 7 ? change_columns(w, t, alter)
                      : change_partition(w));
}

static const char *condition_of(const table_model *t)
{
    return format_text("%s < 3", t->tenant);
}

static void expect_rows(world *w, const char *path, const char *got, const char *want)
{
    expect_same_lines(path, got, want);
    cr_assert(strcmp(got, want) == 0, "seed %zu, after\n%s", (size_t)w->r.seed, w->log.data);
}

static void expect_all_equal(world *w, nats_fixture *nats)
{
    const char *rows[2];
    for (int i = 0; i < 2; i++) {
        const table_model *t = &w->tables[i];
        rows[i] = source_rows(w->s, name_of(t), condition_of(t));
        expect_mirrored_as(w->s, strcmp(t->schema, "public") == 0 ? t->name : name_of(t),
                           format_text("SELECT * FROM %s WHERE %s", name_of(t), condition_of(t)));
        const char *route = scratch_path(i ? "routes.out/b.jsonl" : "routes.out/a.jsonl");
        expect_rows(w, route, replayed_rows(route, false), rows[i]);
    }
    int first = strcmp(name_of(&w->tables[0]), name_of(&w->tables[1])) > 0;
    const char *both = format_text("%s%s", rows[first], rows[!first]);
    expect_rows(w, "file", replayed_rows(scratch_path("file"), false), both);

    blob bodies = { 0 };
    stored_messages messages = stream_read(nats);
    for (size_t i = 0; i < messages.count; i++)
        blob_printf(&bodies, "%s\n", messages.items[i].body);
    file_write(scratch_path("bodies"), bodies.data, bodies.size);
    blob_free(&bodies);
    expect_rows(w, "NATS", replayed_messages(scratch_path("bodies")), both);
}

#define SPECS "--table 'a WHERE (tenant < 3), b WHERE (tenant < 3)'"
#define FEED "--snapshot --schema-changes"

Test(migrations, every_program_ends_equal_to_the_server)
{
    nats_fixture *nats =
        fixture_new("CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('ok');"
                    "CREATE TABLE a (id int PRIMARY KEY, tenant int, n int, mood mood, label varchar(5));"
                    "CREATE TABLE b (LIKE a INCLUDING ALL) PARTITION BY RANGE (id)",
                    1, "");
    world w = { nats->db, random_start(),
                .tables = { { "public", "a", "tenant", "n", 0, 0 },
                            { "public", "b", "tenant", "n", 0, 0 } } };
    for (size_t i = 0; i < PARTITIONS; i++)
        run(&w, format_text("CREATE TABLE p%zu PARTITION OF b %s", i, bounds(i)));
    run(&w, format_text("DROP PUBLICATION p; CREATE PUBLICATION p FOR %s WITH (publish_via_partition_root)",
                        w.r.seed % 2 ? "TABLE a, b" : "ALL TABLES"));
    run(&w, "INSERT INTO a SELECT i, i % 5, 0, 'ok' FROM generate_series(0, 79, 2) i; INSERT INTO b TABLE a");
    const char *routes = "a: a WHERE (tenant < 3)\nb: b WHERE (tenant < 3)\n";
    file_write(scratch_path("routes"), routes, strlen(routes));
    feed feeds[FEEDS] = {
        feed_new(w.s, "mirror", format_text("walsift-mirror " SPECS " '%s'", mirror_path())),
        feed_new(w.s, "file",
                 format_text("walsift-tail " FEED " " SPECS " --file '%s'", scratch_path("file"))),
        feed_new(w.s, "routes",
                 format_text("walsift-route " FEED " --routes '%s' --out '%s'", scratch_path("routes"),
                             scratch_path("routes.out"))),
        feed_new(w.s, "nats",
                 format_text("walsift-nats " FEED " " SPECS
                             " --nats %s --stream cdc --partitions 1 --state '%s'",
                             nats->urls, scratch_path("nats.state"))),
    };
    for (int i = 0; i < FEEDS; i++)
        feed_finish(&feeds[i]);
    for (size_t step = 0; step < test_size(150); step++) {
        feed *f = &RANDOM_PICK(&w.r, feeds);
        size_t kind = random_below(&w.r, 20);
        if (kind < 5)
            blob_printf(&w.log, "-- %s %s\n", kind < 3 ? "Start" : "Kill", f->slot);
        if (kind < 3)
            feed_start(f);
        else if (kind < 5)
            feed_kill(f);
        else if (kind < 9)
            migrate(&w);
        else
            write_rows(&w);
        sleep_seconds(0.005);
    }
    for (int i = 0; i < FEEDS; i++)
        feed_finish(&feeds[i]);
    expect_all_equal(&w, nats);
    blob_free(&w.log);
}
