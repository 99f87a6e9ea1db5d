#include "stream/model_server.h"

static void apply(model_tables *tables, const model_record *record)
{
    for (const model_change *c = record->changes; c < record->changes + record->count; c++) {
        if (c->id == EVERY_ID)
            memset(tables->n[c->table], ABSENT, MODEL_IDS);
        else
            tables->n[c->table][c->id] = c->after;
    }
}

/* A prepared transaction keeps its rows locked until its outcome. */
static bool is_locked(const model_server *s, uint32_t now, model_change wanted)
{
    for (const model_record *p = s->records + 1; p < s->records + now; p++) {
        for (size_t i = 0; p->kind == 'P' && !p->partner && i < p->count; i++) {
            const model_change *c = &p->changes[i];
            if (c->table == wanted.table &&
                (c->id == wanted.id || c->id == EVERY_ID || wanted.id == EVERY_ID))
                return true;
        }
    }
    return false;
}

static void write_transaction(model_server *s, uint32_t index, model_tables tables, test_random *r)
{
    model_record *record = &s->records[index];
    for (size_t tries = random_below(r, MODEL_CHANGES + 1); tries > 0; tries--) {
        model_change c = { (int8_t)random_below(r, MODEL_TABLES),
                           (int8_t)(random_one_in(r, 60) ? EVERY_ID : (int)random_below(r, MODEL_IDS)),
                           ABSENT, ABSENT };
        if (is_locked(s, index, c))
            continue;
        if (c.id != EVERY_ID)
            c.before = tables.n[c.table][c.id];
        if (c.id != EVERY_ID && (c.before == ABSENT || !random_one_in(r, 4)))
            c.after = (int8_t)random_below(r, MODEL_VALUES);
        record->changes[record->count++] = c;
        apply(&tables, &(model_record){ .count = 1, .changes = { c } });
    }
}

void model_generate(model_server *s, test_random *r, bool with_rows, bool two_phase)
{
    *s = (model_server){ 0 };
    for (size_t i = 0; i < (size_t)MODEL_TABLES * MODEL_IDS; i++)
        s->initial.n[i / MODEL_IDS][i % MODEL_IDS] =
            (int8_t)(with_rows && random_one_in(r, 2) ? (int)random_below(r, MODEL_VALUES) : ABSENT);
    uint32_t open[3];
    size_t open_count = 0;
    for (uint32_t i = 1; i <= MODEL_RECORDS; i++) {
        model_record *record = &s->records[i];
        bool nearly_over = i + COUNT_OF(open) >= MODEL_RECORDS;
        if (open_count > 0 && (nearly_over || random_one_in(r, 4))) {
            size_t chosen = random_below(r, open_count);
            *record = (model_record){ .kind = random_one_in(r, 4) ? 'r' : 'K', .partner = open[chosen] };
            s->records[open[chosen]].partner = i;
            open[chosen] = open[--open_count];
            continue;
        }
        write_transaction(s, i, model_tables_at(s, i * UINT64_C(100), false), r);
        /* The xids 1 and 2 are special, and visible to every snapshot. */
        record->kind =
            two_phase && i > 2 && !nearly_over && open_count < COUNT_OF(open) && random_one_in(r, 3) ? 'P'
                                                                                                     : 'C';
        if (record->kind == 'P')
            open[open_count++] = i;
    }
}

walsift_lsn model_lsn(const model_server *s, uint32_t index)
{
    char kind = (char)(index <= MODEL_RECORDS ? s->records[index].kind : 'C');
    return index * UINT64_C(100) + (kind == 'K' || kind == 'r' ? 50 : 0);
}

model_tables model_tables_at(const model_server *s, walsift_lsn lsn, bool counts_prepared)
{
    model_tables tables = s->initial;
    for (uint32_t i = 1; i <= MODEL_RECORDS; i++) {
        const model_record *record = &s->records[i];
        if (record->kind == 'C' && model_lsn(s, i) < lsn)
            apply(&tables, record);
        if (record->kind == 'K' && model_lsn(s, counts_prepared ? record->partner : i) < lsn)
            apply(&tables, &s->records[record->partner]);
    }
    return tables;
}

const char *model_snapshot(const model_server *s, uint32_t index)
{
    const char *running = "";
    for (uint32_t i = 1; i < index && i <= MODEL_RECORDS; i++) {
        if (s->records[i].kind == 'P' && s->records[i].partner >= index)
            running = format_text("%s%s%u", running, *running ? "," : "", i);
    }
    return format_text("1:%u:%s", index, running);
}

const char *model_script(const model_server *s, uint32_t index, bool streamed)
{
    const model_record *record = &s->records[index];
    if (record->kind == 'K' || record->kind == 'r')
        return format_text("%c%u.%u", record->kind, record->partner, index);
    blob script = { 0 };
    bool prepared = record->kind == 'P';
    blob_printf(&script, "%c%u ", streamed ? 'S' : prepared ? 'b' : 'B', index);
    if (streamed)
        blob_printf(&script, "@1000 Ra!(id,n) Ia(0,0) E A%u.1000 s%u ", index, index);
    for (const model_change *c = record->changes; c < record->changes + record->count; c++) {
        char table = (char)('a' + c->table);
        if (c == record->changes || c[-1].table != c->table)
            blob_printf(&script, "R%c!(id,n) ", table);
        if (c->id == EVERY_ID)
            blob_printf(&script, "T%c ", table);
        else if (c->before == ABSENT)
            blob_printf(&script, "I%c(%d,%d) ", table, c->id, c->after);
        else if (c->after == ABSENT)
            blob_printf(&script, "D%cO(%d,%d) ", table, c->id, c->before);
        else
            blob_printf(&script, "U%cO(%d,%d)(%d,%d) ", table, c->id, c->before, c->id, c->after);
    }
    blob_printf(&script, "%s%c%u", streamed ? "E " : "",
                streamed   ? (prepared ? 'p' : 'c')
                : prepared ? 'P'
                           : 'C',
                index);
    return blob_keep(script).data;
}
