/* The tables that subqueries read: their sources, their definitions, and when they have to be read again. */
#include "match/subquery_parts.h"

#include "base/crc32c.h"
#include "pgoutput/relation.h"

static const walsift_bytes nothing = { "", 0 };

static walsift_status put_record(subqueries *q, uint32_t oid, walsift_bytes record, walsift_error *error)
{
    char key[sizeof oid];
    store_u32(key, oid);
    return walsift_memory_put(q->memory, INNER_TABLE_SPACE, (walsift_bytes){ key, sizeof key }, record,
                              error);
}

walsift_status walsift_inner_save(subqueries *q, const inner_table *table, walsift_error *error)
{
    buffer_clear(&q->record);
    buffer_add_u32(&q->record, table->signature);
    buffer_add_u8(&q->record, table->key_kind);
    buffer_add_u8(&q->record, table->keeps_all);
    buffer_add(&q->record, table->whole.data, table->whole.size);
    return q->record.failed ? FAIL_NOMEM(error) : put_record(q, table->oid, buffer_bytes(&q->record), error);
}

static walsift_status restore_table(subqueries *q, inner_table *table, walsift_error *error)
{
    char key[sizeof table->oid];
    store_u32(key, table->oid);
    walsift_bytes stored;
    TRY(journal_get(&q->memory->journal, INNER_TABLE_SPACE, (walsift_bytes){ key, sizeof key }, &stored,
                    error));
    table->is_new = stored.size == 0;
    cursor record = cursor_over(stored.data, stored.size);
    table->signature = cursor_u32(&record);
    table->key_kind = cursor_u8(&record);
    table->keeps_all = cursor_u8(&record);
    buffer_add(&table->whole, record.at, record.failed ? 0 : cursor_left(&record));
    return table->whole.failed ? FAIL_NOMEM(error) : walsift_rows_restore(q, table, error);
}

static walsift_status get_table(subqueries *q, uint32_t oid, inner_table **out, walsift_error *error)
{
    inner_table *table = *out = oid_map_get(&q->tables, oid);
    if (table)
        return WALSIFT_OK;
    table = *out = walsift_alloc(allocator_of(q), sizeof *table);
    if (!table || !walsift_oid_map_put(&q->tables, oid, table)) {
        walsift_dealloc(allocator_of(q), table);
        return FAIL_NOMEM(error);
    }
    buffer empty = { .allocator = allocator_of(q) };
    *table = (inner_table){ .oid = oid,
                            .uses = empty,
                            .whole = empty,
                            .reading = empty,
                            .index.allocator = empty.allocator,
                            .rows.allocator = empty.allocator };
    return restore_table(q, table, error);
}

static walsift_status make_room(subqueries *q, const inner_table *table, walsift_error *error)
{
    index_item **found = walsift_grow(allocator_of(q), (void *)q->search.found, &q->search_capacity,
                                      table->source_count + 1, sizeof(index_item *));
    if (!found)
        return FAIL_NOMEM(error);
    q->search.found = found;
    walsift_evaluator_options options = { sizeof options, 0, allocator_of(q), q->memory->heartbeat };
    return q->evaluator ? WALSIFT_OK : walsift_evaluator_new(&options, &q->evaluator, error);
}

walsift_status walsift_inner_add_source(subqueries *q, subquery *s, uint32_t oid, bool is_new,
                                        walsift_error *error)
{
    inner_table *table;
    TRY(get_table(q, oid, &table, error));
    TRY(make_room(q, table, error));
    inner_source *source = walsift_alloc(allocator_of(q), sizeof *source);
    if (!source)
        return FAIL_NOMEM(error);
    *source = (inner_source){ .subquery = s,
                              .table = table,
                              .needs_binding = true,
                              .is_new = is_new,
                              .is_loading = walsift_is_wanted(q, oid, WANTS_INNER_ROWS, s->number) };
    walsift_list_append(&table->sources, &source->in_table);
    walsift_list_append(&s->sources, &source->in_subquery);
    table->source_count++;
    table->has_work = true;
    return WALSIFT_OK;
}

inner_source *walsift_inner_find_source(const subquery *s, uint32_t oid)
{
    LIST_FOREACH(inner_source, source, s ? s->sources : NULL, in_subquery) {
        if (source->table->oid == oid)
            return source;
    }
    return NULL;
}

static void unbind(inner_source *source)
{
    walsift_index_remove(&source->table->index, &source->item);
    walsift_program_free(source->program);
    source->program = NULL;
}

void walsift_inner_drop_source(inner_source *source)
{
    unbind(source);
    walsift_list_remove(&source->subquery->sources, &source->in_subquery);
    source->needs_binding = false;
    source->is_dropped = source->is_due = source->table->has_work = true;
}

static void free_source(subqueries *q, inner_source *source)
{
    unbind(source);
    walsift_list_remove(&source->subquery->sources, &source->in_subquery);
    walsift_list_remove(&source->table->sources, &source->in_table);
    source->table->source_count--;
    walsift_dealloc(allocator_of(q), source);
}

void walsift_inner_free(subqueries *q, inner_table *table)
{
    LIST_FOREACH(inner_source, source, table->sources, in_table)
        free_source(q, source);
    walsift_rows_free(q, table);
    walsift_relation_release(table->relation);
    walsift_relation_release(table->seen);
    walsift_buffer_free(&table->uses);
    walsift_buffer_free(&table->whole);
    walsift_buffer_free(&table->reading);
    walsift_dealloc(allocator_of(q), walsift_oid_map_remove(&q->tables, table->oid));
}

walsift_status walsift_inner_reload(subqueries *q, inner_source *source, walsift_error *error)
{
    if (source->is_dropped)
        return WALSIFT_OK;
    q->readiness_is_old |= !source->is_loading;
    source->is_loading = true;
    return walsift_want(q, source->table->oid, WANTS_INNER_ROWS, source->subquery->number, nothing, error);
}

walsift_status walsift_inner_start_over(subqueries *q, inner_table *table, walsift_error *error)
{
    TRY(walsift_rows_remove_all(q, table, error));
    table->whole.size = table->reading.size = table->key_kind = 0;
    LIST_FOREACH(inner_source, source, table->sources, in_table)
        TRY(walsift_inner_reload(q, source, error));
    return walsift_inner_save(q, table, error);
}

/* A lookup that is under way may leave out rows that are now needed. */
walsift_status walsift_inner_keep_all(subqueries *q, inner_table *table, walsift_error *error)
{
    table->keeps_all = true;
    table->reading.size = 0;
    LIST_FOREACH(inner_source, source, table->sources, in_table) {
        if (source->is_loading)
            TRY(walsift_inner_reload(q, source, error));
    }
    return walsift_inner_save(q, table, error);
}

static walsift_status compile(subqueries *q, inner_source *source, walsift_error *error)
{
    static const walsift_spec_table every_change = { .actions = ROW_ACTIONS };
    subquery *s = source->subquery;
    const walsift_relation *relation = source->table->relation;
    if (!walsift_relation_has_unique_key(relation))
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42P10", INNER_TABLE_NEEDS_KEY, relation->schema,
                        relation->name);
    TRY(walsift_subquery_prepare(q, s, error));
    walsift_program_options options = walsift_subquery_options(q, s);
    TRY(walsift_program_new(&s->select->expr, relation, &options, &source->program, error));
    if (walsift_program_result_form(source->program) != s->set.form)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "42804",
                        "table \"%s.%s\" has other types than its subquery compares", relation->schema,
                        relation->name);
    index_request request = { .entry = &every_change,
                              .where = &s->select->expr,
                              .relation = relation,
                              .options = &options,
                              .remembers = true };
    return walsift_index_add(&source->table->index, &source->item, &request, &q->search, &(bool){ false },
                             error);
}

/* A definition in the backlog that does not fit only means that the table has to be read as it is now. */
static walsift_status bind_source(subqueries *q, inner_source *source, bool is_current, walsift_error *error)
{
    inner_table *table = source->table;
    walsift_error cause;
    unbind(source);
    walsift_status status = compile(q, source, &cause);
    source->needs_binding = false;
    source->is_due = true;
    if (status == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        unbind(source);
        TRY(walsift_inner_reload(q, source, error));
        return is_current ? walsift_subquery_fail(q, source->subquery, &cause, error) : WALSIFT_OK;
    }
    bool has_columns = table->whole.size == table->uses.size;
    for (uint32_t i = 0; i < table->uses.size; i++) {
        bool reads = walsift_program_reads(source->program, i);
        has_columns = has_columns && (!reads || table->whole.data[i]);
        table->uses.data[i] |= (char)reads;
    }
    if (source->subquery->select->scope.count > 0 && !table->keeps_all)
        TRY(walsift_inner_keep_all(q, table, error));
    if (!source->is_new)
        return WALSIFT_OK;
    source->is_new = false;
    /* The lookup brings each row that passes, so those that are here can wait for it. */
    source->is_due = has_columns;
    return has_columns ? WALSIFT_OK : walsift_inner_reload(q, source, error);
}

/* Values are kept by their places, so any column that comes, goes or changes its type counts. */
static uint32_t signature_of(const subqueries *q, const walsift_relation *relation)
{
    uint32_t checksum = walsift_virtual_columns_checksum(matcher_of(q)->options.catalog, relation->oid);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        char column[sizeof(uint32_t) + 1] = { (char)column_finds_row(relation, relation->columns[i]) };
        store_u32(column + 1, relation->columns[i]->type_oid);
        checksum = walsift_crc32c(checksum, column, sizeof column);
    }
    return checksum | 1;
}

static bool has_same_names(const walsift_relation *a, const walsift_relation *b)
{
    bool same = a && a->column_count == b->column_count;
    for (uint32_t i = 0; same && i < a->column_count; i++)
        same = strcmp(a->columns[i]->name, b->columns[i]->name) == 0;
    return same;
}

static walsift_status take_relation(subqueries *q, inner_table *table, const walsift_relation *relation,
                                    walsift_error *error)
{
    walsift_relation_retain(relation);
    walsift_relation_release(table->seen);
    table->seen = relation;
    uint32_t signature = signature_of(q, relation);
    bool has_same_form = signature == table->signature;
    if (has_same_form && has_same_names(table->relation, relation))
        return WALSIFT_OK;
    /* Other names may mean that a column was dropped and another added, which the types do not show. */
    bool starts_over = !has_same_form || table->relation;
    walsift_relation_release(table->relation);
    table->relation = walsift_relation_retain(relation);
    table->signature = signature;
    table->bound_at = 0;
    table->has_work = true;
    if (starts_over)
        TRY(walsift_inner_start_over(q, table, error));
    buffer_clear(&table->uses);
    for (uint32_t i = 0; i < relation->column_count; i++)
        buffer_add_u8(&table->uses, i < table->whole.size && table->whole.data[i]);
    return table->uses.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status bind_and_judge(subqueries *q, inner_table *table, bool is_current, walsift_error *error)
{
    uint32_t generation = walsift_catalog_generation(matcher_of(q)->options.catalog);
    bool has_due = false;
    table->has_work = false;
    LIST_FOREACH(inner_source, source, table->sources, in_table) {
        if (!source->is_dropped &&
            (source->needs_binding || table->bound_at != generation || (is_current && !source->program)))
            TRY(bind_source(q, source, is_current, error));
        has_due |= source->is_due;
        source->subquery->due_in = source->is_due ? table : source->subquery->due_in;
    }
    table->bound_at = generation;
    if (has_due)
        TRY(walsift_rows_judge_all(q, table, error));
    LIST_FOREACH(inner_source, source, has_due ? table->sources : NULL, in_table) {
        source->subquery->due_in = NULL;
        source->is_due = false;
        if (source->is_dropped)
            free_source(q, source);
    }
    return WALSIFT_OK;
}

walsift_status walsift_inner_define(subqueries *q, inner_table *table, const walsift_relation *relation,
                                    bool is_current, walsift_error *error)
{
    if (relation != table->seen)
        TRY(take_relation(q, table, relation, error));
    return table->has_work || is_current ? bind_and_judge(q, table, is_current, error) : WALSIFT_OK;
}

static bool has_live_source(const inner_table *table)
{
    LIST_FOREACH(const inner_source, source, table->sources, in_table) {
        if (!source->is_dropped)
            return true;
    }
    return false;
}

static walsift_status remove_table(subqueries *q, inner_table *table, walsift_error *error)
{
    TRY(walsift_rows_remove_all(q, table, error));
    TRY(put_record(q, table->oid, nothing, error));
    walsift_inner_free(q, table);
    return WALSIFT_OK;
}

walsift_status walsift_inner_refresh(subqueries *q, inner_table *table, walsift_error *error)
{
    if (!has_live_source(table))
        return remove_table(q, table, error);
    const walsift_program_options *options = &matcher_of(q)->options;
    if (!table->relation) {
        const walsift_relation *relation;
        TRY(walsift_relation_of_facts(walsift_catalog_get_table(options->catalog, table->oid), options,
                                      &relation, error));
        walsift_status status = take_relation(q, table, relation, error);
        walsift_relation_release(relation);
        TRY(status);
    }
    /* The expression of a virtual column changes without a new definition. */
    TRY(take_relation(q, table, table->seen, error));
    if (table->is_distrusted)
        TRY(walsift_inner_start_over(q, table, error));
    table->is_new &= !table->is_distrusted;
    table->is_distrusted = false;
    return bind_and_judge(q, table, false, error);
}

static walsift_status note_unread_table(void *context, walsift_bytes key, walsift_bytes record,
                                        walsift_error *error)
{
    subqueries *q = context;
    (void)record;
    if (key.size == sizeof(uint32_t) && !oid_map_get(&q->tables, load_u32(key.data)))
        buffer_add(&q->old_key, key.data, key.size);
    return q->old_key.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_inner_sweep(subqueries *q, walsift_error *error)
{
    buffer_clear(&q->old_key);
    TRY(walsift_memory_scan(q->memory, INNER_TABLE_SPACE, note_unread_table, q, error));
    for (size_t at = 0; at < q->old_key.size; at += sizeof(uint32_t)) {
        inner_table *table;
        TRY(get_table(q, load_u32(q->old_key.data + at), &table, error));
        TRY(remove_table(q, table, error));
    }
    return WALSIFT_OK;
}
