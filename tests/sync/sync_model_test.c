/*
 * A server, a transport and bad luck take turns at random. The replica must end as the server's tables are.
 */
#include "sync/sync_transport.h"

enum {
    TABLES = 3,
    KEYS = 6,
    MOST_TRANSACTIONS = 60,
    STEPS = 500
};

static const char *const names[TABLES] = { "a", "b", "c" };

typedef struct {
    unsigned values[TABLES][KEYS]; /* After it; 0 where there is no row. */
    const char *changes;
    unsigned touched; /* A bit for each table. */
} transaction;

typedef struct {
    test_random *random;
    transport t;
    transaction history[MOST_TRANSACTIONS + 1]; /* By xid. */
    unsigned committed;
    unsigned last_value;

    unsigned sent;      /* The last transaction that this connection has begun to send. */
    blob unsent;        /* The rest of it. */
    unsigned described; /* A bit for each table. */

    unsigned snapshots[TABLES]; /* The xid that a table's snapshot shows, plus 1; 0 without one. */
    unsigned next_keys[TABLES];
} model;

static void commit(model *m)
{
    if (m->committed == MOST_TRANSACTIONS)
        return;
    transaction *new = &m->history[++m->committed];
    *new = (transaction){ .changes = "" };
    memcpy(new->values, new[-1].values, sizeof new->values);
    for (size_t left = random_below(m->random, 4); left > 0; left--) {
        size_t table = random_below(m->random, TABLES);
        size_t key = random_below(m->random, KEYS);
        const char *name = names[table];
        unsigned *value = &new->values[table][key];
        unsigned old = *value;
        *value = old && random_one_in(m->random, 3) ? 0 : ++m->last_value;
        new->touched |= 1U << table;
        new->changes = !old ? format_text("%s I%s(%zu,%u)", new->changes, name, key, *value)
                       : *value
                           ? format_text("%s U%sO(%zu,%u)(%zu,%u)", new->changes, name, key, old, key, *value)
                           : format_text("%s D%sO(%zu,%u)", new->changes, name, key, old);
        if (random_one_in(m->random, 25)) {
            memset(new->values[table], 0, sizeof new->values[table]);
            new->changes = format_text("%s T%s", new->changes, name);
        }
    }
}

static blob next_capture(model *m)
{
    if (m->sent >= m->committed)
        return script_capture(format_text("k%u", m->committed * 100 + 50));
    const transaction *next = &m->history[++m->sent];
    bool streamed = random_one_in(m->random, 5);
    const char *relations = "";
    for (size_t i = 0; i < TABLES; i++) {
        if ((next->touched & ~(streamed ? 0 : m->described)) >> i & 1)
            relations = format_text("%s R%s!", relations, names[i]);
    }
    m->described |= streamed ? 0 : next->touched;
    return script_capture(streamed ? format_text("S%u%s%s E c%u", m->sent, relations, next->changes, m->sent)
                                   : format_text("B%u%s%s C", m->sent, relations, next->changes));
}

static void send_some(model *m)
{
    if (m->unsent.size == 0)
        m->unsent = next_capture(m);
    size_t size = random_one_in(m->random, 4) ? 1 + random_below(m->random, m->unsent.size) : m->unsent.size;
    transport_send(&m->t, m->unsent.data, size);
    m->unsent.data += size;
    m->unsent.size -= size;
}

static void start_over(model *m, void (*how)(transport *))
{
    how(&m->t);
    m->sent = (unsigned)(m->t.start / 100);
    m->unsent.size = m->described = 0;
    memset(m->snapshots, 0, sizeof m->snapshots);
}

/* Takes a table one step towards its hand-over. */
static void advance_table(model *m, size_t table)
{
    const char *name = names[table];
    const walsift_sync_table *known = walsift_sync_get_table(m->t.sync, SCRIPT_TABLE_OID(*name));
    unsigned *snapshot = &m->snapshots[table];
    if (!known) {
        transport_request(&m->t, name);
    } else if (known->phase == WALSIFT_SYNC_REQUESTED) {
        walsift_sync_hold(m->t.sync);
    } else if (known->phase == WALSIFT_SYNC_HELD && !*snapshot) {
        *snapshot = m->committed + 1;
    } else if (known->phase == WALSIFT_SYNC_HELD) {
        /* The next commit may start right at the cut. */
        cr_assert_eq(transport_plan(&m->t, name, *snapshot * 100 - (random_one_in(m->random, 2) ? 0 : 50)),
                     WALSIFT_OK);
        m->next_keys[table] = 0;
    } else if (known->phase == WALSIFT_SYNC_COPYING && m->next_keys[table] == KEYS) {
        cr_assert_eq(transport_copy(&m->t, name, NULL), WALSIFT_OK);
        *snapshot = 0;
    } else if (known->phase == WALSIFT_SYNC_COPYING) {
        unsigned key = m->next_keys[table]++;
        unsigned value = m->history[*snapshot - 1].values[table][key];
        if (value)
            cr_assert_eq(transport_copy(&m->t, name, format_text("%u\t%u\n", key, value)), WALSIFT_OK);
    }
}

static void take_step(model *m, bool calm)
{
    size_t dice = random_below(m->random, calm ? 160 : 200);
    size_t table = random_below(m->random, TABLES);
    if (m->t.crashed) {
        start_over(m, transport_restart);
    } else if (dice < 110) {
        if (walsift_sync_is_ready(m->t.sync))
            advance_table(m, table);
    } else if (dice < 155) {
        send_some(m);
    } else if (dice < 160) {
        walsift_stream_flush_idle(m->t.stream);
        transport_drain(&m->t);
    } else if (dice < 190) {
        commit(m);
    } else if (dice < 197) {
        walsift_sync_repeat(m->t.sync, SCRIPT_TABLE_OID(*names[table]), NULL);
    } else {
        start_over(m, dice == 199 ? transport_restart : transport_reconnect);
    }
}

static bool is_done(model *m)
{
    const walsift_sync_counters *counters = walsift_sync_get_counters(m->t.sync);
    return !m->t.crashed && counters->tables == TABLES && counters->tables_pending == 0 &&
           m->sent >= m->committed && m->unsent.size == 0;
}

Test(sync, no_order_of_events_loses_or_repeats_a_change)
{
    test_random random = random_start();
    size_t replayed = 0;
    for (size_t run = 0; run < test_size(300); run++) {
        model m = { .random = &random, .t.crashes = &random };
        m.t.setup.stream.flags = run % 3 == 0 ? WALSIFT_STREAM_KEEP_EMPTY : 0;
        m.t.setup.specs = run % 2 ? "a;b;c WHERE (id >= 0)" : NULL;
        start_over(&m, transport_restart);
        for (size_t step = 0; step < STEPS || !is_done(&m); step++)
            take_step(&m, step >= STEPS);
        for (size_t table = 0; table < TABLES; table++) {
            const char *want = "";
            for (unsigned key = 0; key < KEYS; key++) {
                unsigned value = m.history[m.committed].values[table][key];
                want = value ? format_text("%s%u|%u\n", want, key, value) : want;
            }
            cr_assert_str_eq(replica_rows(&m.t.replica, names[table]), want, "run %zu: %s", run,
                             m.t.replica.log.data);
        }
        replayed += count_matches(m.t.replica.log.data, " C Handover");
        transport_free(&m.t);
    }
    cr_expect_gt(replayed, 100, "held changes were hardly tried");
}
