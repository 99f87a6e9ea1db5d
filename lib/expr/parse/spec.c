#include <walsift/spec.h>

#include "base/map.h"
#include "expr/characters.h"
#include "expr/expr_text.h"
#include "expr/select.h"

#include <stdatomic.h>

enum {
    ALL_ACTIONS =
        WALSIFT_ACTION_INSERT | WALSIFT_ACTION_UPDATE | WALSIFT_ACTION_DELETE | WALSIFT_ACTION_TRUNCATE
};

enum {
    MOST_EXCEPTED_TABLES = 1000
};

struct walsift_spec {
    atomic_size_t references;
    walsift_allocator allocator;
    const char *text;
    size_t table_count;
    walsift_spec_table tables[];
};

/* An entry while it is being parsed. */
typedef struct spec_entry {
    walsift_spec_table table;
    const syntax *columns, *except_columns, *update_columns;
    struct spec_entry *excepted;
    const select_syntax *selects;
    uint32_t where_start; /* 0 without a row filter. */
    struct spec_entry *next;
} spec_entry;

typedef struct {
    sql_parser parser;
    spec_entry *first, *last;
    size_t count;
    uint32_t actions;
    bool in_schemas;
} spec_parser;

void walsift_parse_table_name(lexer *l, walsift_spec_table *table)
{
    table->only = walsift_lexer_accept(l, "only");
    bool parenthesized = table->only && walsift_lexer_accept(l, "(");
    uint32_t offset = l->current.start;
    table->schema = "public";
    table->name = walsift_lexer_name(l);
    if (walsift_lexer_accept(l, ".")) {
        table->schema = table->name;
        table->name = walsift_lexer_label(l);
    }
    if (lexer_at(l, "."))
        walsift_lexer_unsupported(l, offset, "a table name with a database in it");
    if (parenthesized)
        walsift_lexer_expect(l, ")");
    else if (!table->only)
        walsift_lexer_accept(l, "*");
}

static const syntax *parse_columns(sql_parser *p)
{
    lexer *l = &p->tokens;
    syntax *list = walsift_syntax_new(p, SYNTAX_ROW, 0, NULL);
    map seen = { .allocator = l->memory->allocator };
    walsift_lexer_expect(l, "(");
    do {
        uint32_t offset = l->current.start;
        const char *name = walsift_lexer_name(l);
        if (walsift_map_get(&seen, name, strlen(name) + 1))
            walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42710", offset,
                               "duplicate column \"%s\" in the column list", name);
        else if (!walsift_map_put(&seen, name, strlen(name) + 1, list))
            walsift_lexer_out_of_memory(l);
        walsift_syntax_add(p, list, walsift_syntax_new(p, SYNTAX_STRING, offset, name));
        if (list->count > UINT16_MAX)
            walsift_lexer_fail(l, WALSIFT_ERR_LIMIT, "54011", offset, "a list can have at most %d columns",
                               UINT16_MAX);
    } while (walsift_lexer_accept(l, ","));
    walsift_map_clear(&seen);
    walsift_lexer_expect(l, ")");
    return list;
}

static spec_entry *new_entry(lexer *l)
{
    spec_entry *entry = arena_alloc(l->memory, sizeof *entry);
    if (entry)
        *entry = (spec_entry){ .table.struct_size = sizeof entry->table };
    else
        walsift_lexer_out_of_memory(l);
    return entry;
}

/* The first dot that no backslash escapes ends the pattern for the schema. */
static void parse_pattern(lexer *l, walsift_spec_table *table)
{
    if (l->current.kind != TOKEN_STRING)
        walsift_lexer_reject(l);
    const char *text = l->current.text, *dot = NULL, *at = text;
    for (; *at && (*at != '\\' || at[1]); at += *at == '\\' ? 2 : 1)
        dot = dot || *at != '.' ? dot : at;
    if (*at)
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "22025", l->current.start,
                           "LIKE pattern must not end with escape character");
    table->schema = dot ? walsift_arena_copy(l->memory, text, (size_t)(dot - text)) : "public";
    table->name_pattern = dot ? dot + 1 : text;
    if (!table->schema)
        walsift_lexer_out_of_memory(l);
    walsift_lexer_advance(l);
}

/* A bare name continues the kind of entry before it, which `in_schemas` tells. */
static void parse_tables(lexer *l, walsift_spec_table *table, bool *in_schemas)
{
    bool is_all = lexer_at(l, "all") && lexer_before(l, "tables");
    if (is_all || (lexer_at(l, "tables") && (lexer_before(l, "like") || lexer_before(l, "in")))) {
        *in_schemas = !is_all && lexer_before(l, "in");
        walsift_lexer_advance(l);
        walsift_lexer_advance(l);
        if (is_all)
            table->schema = table->name_pattern = "%";
        else if (*in_schemas)
            walsift_lexer_expect(l, "schema");
        else
            parse_pattern(l, table);
    } else if (walsift_lexer_accept(l, "table")) {
        *in_schemas = false;
    }
    if (table->name_pattern)
        return;
    if (lexer_at(l, "current_schema"))
        walsift_lexer_unsupported(l, l->current.start, "CURRENT_SCHEMA");
    if (*in_schemas)
        table->schema = walsift_lexer_name(l);
    else
        walsift_parse_table_name(l, table);
}

static void parse_except_tables(lexer *l, spec_entry *entry)
{
    bool in_schemas = false, has_keyword = walsift_lexer_accept(l, "table");
    walsift_lexer_expect(l, "(");
    /* Taken for columns, a list of tables would leave nothing out. */
    if (!has_keyword && !lexer_at(l, "table") && !lexer_at(l, "tables"))
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", l->current.start,
                           "write EXCEPT (TABLE ...) for tables, or EXCEPT COLUMNS (...) for columns");
    spec_entry **end = &entry->excepted;
    for (bool more = true; more && (*end = new_entry(l)) != NULL; end = &(*end)->next) {
        parse_tables(l, &(*end)->table, &in_schemas);
        if (entry->table.except_table_count++ == MOST_EXCEPTED_TABLES)
            walsift_lexer_fail(l, WALSIFT_ERR_LIMIT, "54000", l->current.start,
                               "EXCEPT can list at most %d tables; use a pattern", MOST_EXCEPTED_TABLES);
        more = walsift_lexer_accept(l, ",");
    }
    walsift_lexer_expect(l, ")");
}

static void parse_where(sql_parser *p, spec_entry *entry)
{
    entry->where_start = p->tokens.current.start;
    p->first_select = p->last_select = NULL;
    p->select_count = 0;
    walsift_parse_expression(p);
    entry->selects = p->first_select;
    entry->table.subquery_count = (uint16_t)p->select_count;
}

static void parse_entry(spec_parser *s)
{
    lexer *l = &s->parser.tokens;
    spec_entry *entry = new_entry(l);
    if (!entry)
        return;
    *(s->last ? &s->last->next : &s->first) = entry;
    s->last = entry;
    s->count++;
    parse_tables(l, &entry->table, &s->in_schemas);
    if (!entry->table.name && !lexer_before(l, "columns") && walsift_lexer_accept(l, "except"))
        parse_except_tables(l, entry);
    if (walsift_lexer_accept(l, "except")) {
        if (!walsift_lexer_accept(l, "columns") && !entry->table.name)
            walsift_lexer_reject(l);
        entry->except_columns = parse_columns(&s->parser);
    } else if (!s->in_schemas && lexer_at(l, "(")) {
        entry->columns = parse_columns(&s->parser);
    }
    if (!s->in_schemas && walsift_lexer_accept(l, "update")) {
        walsift_lexer_expect(l, "of");
        entry->update_columns = parse_columns(&s->parser);
    }
    if (!s->in_schemas && walsift_lexer_accept(l, "where"))
        parse_where(&s->parser, entry);
}

/* Takes one action off the front of a list; 0 if there is none. */
static uint32_t take_action(const char **list)
{
    static const char *const names[] = { "insert", "update", "delete", "truncate" };
    for (uint32_t i = 0; i < COUNT_OF(names); i++) {
        size_t size = 0;
        while (names[i][size] && ascii_to_lower((*list)[size]) == names[i][size])
            size++;
        if (!names[i][size]) {
            *list += size;
            return 1U << i;
        }
    }
    return 0;
}

static uint32_t parse_actions(lexer *l)
{
    static const char spaces[] = " \t\r\n\f";
    if (l->current.kind != TOKEN_STRING && l->current.kind != TOKEN_WORD)
        walsift_lexer_reject(l);
    uint32_t actions = 0;
    const char *at = l->current.text + strspn(l->current.text, spaces);
    for (bool more = *at != '\0'; more;) {
        at += strspn(at, spaces);
        uint32_t action = take_action(&at);
        at += strspn(at, spaces);
        if (!action || (*at && *at != ',')) {
            walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", l->current.start,
                               "\"publish\" must list insert, update, delete or truncate");
            break;
        }
        actions |= action;
        more = *at++ == ',';
    }
    walsift_lexer_advance(l);
    return actions;
}

static void parse_options(spec_parser *s)
{
    lexer *l = &s->parser.tokens;
    bool seen = false;
    walsift_lexer_expect(l, "(");
    do {
        uint32_t offset = l->current.start;
        const char *name = walsift_lexer_label(l);
        if (walsift_word_listed("publish_via_partition_root publish_generated_columns", name))
            walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", offset,
                               "%s is not supported in a table spec: set it on the publication", name);
        else if (seen || strcmp(name, "publish") != 0)
            walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", offset,
                               "unrecognized or repeated publication parameter \"%s\"", name);
        seen = true;
        walsift_lexer_expect(l, "=");
        s->actions = parse_actions(l);
    } while (walsift_lexer_accept(l, ","));
    walsift_lexer_expect(l, ")");
}

static void parse_spec(spec_parser *s)
{
    lexer *l = &s->parser.tokens;
    walsift_lexer_accept(l, "for");
    do
        parse_entry(s);
    while (walsift_lexer_accept(l, ","));
    if (walsift_lexer_accept(l, "with"))
        parse_options(s);
    walsift_lexer_accept(l, ";");
    if (l->current.kind != TOKEN_END)
        walsift_lexer_reject(l);
}

static walsift_spec_table pack_table_names(pack *p, walsift_spec_table table)
{
    table.schema = pack_string(p, table.schema);
    table.name = pack_string(p, table.name);
    table.name_pattern = pack_string(p, table.name_pattern);
    return table;
}

static const walsift_spec_table *const *pack_subqueries(pack *p, const spec_entry *entry)
{
    const walsift_spec_table **tables = pack_add(p, NULL, entry->table.subquery_count * sizeof(void *));
    size_t count = 0;
    for (const select_syntax *select = entry->selects; select; select = select->next) {
        spec_subquery described = select->described;
        described.table = pack_table_names(p, described.table);
        const spec_subquery *packed = pack_add(p, &described, sizeof described);
        if (tables)
            tables[count++] = &packed->table;
    }
    return tables;
}

static const char *const *pack_names(pack *p, const syntax *list)
{
    size_t count = 0;
    const char **names = list ? pack_add(p, NULL, list->count * sizeof *names) : NULL;
    for (const syntax *column = list ? list->first : NULL; column; column = column->next) {
        const char *name = pack_string(p, column->text);
        if (names)
            names[count++] = name;
    }
    return names;
}

static const walsift_spec_table *const *pack_exceptions(pack *p, const spec_entry *entry)
{
    const walsift_spec_table **tables = pack_add(p, NULL, entry->table.except_table_count * sizeof(void *));
    size_t count = 0;
    for (const spec_entry *excepted = entry->excepted; excepted; excepted = excepted->next) {
        walsift_spec_table table = pack_table_names(p, excepted->table);
        const walsift_spec_table *packed = pack_add(p, &table, sizeof table);
        if (tables)
            tables[count++] = packed;
    }
    return tables;
}

static walsift_spec_table pack_table(pack *p, const spec_entry *entry, walsift_expr expr)
{
    walsift_spec_table table = pack_table_names(p, entry->table);
    table.columns = pack_names(p, entry->columns ? entry->columns : entry->except_columns);
    table.column_count = entry->columns ? entry->columns->count : 0;
    table.except_column_count = entry->except_columns ? (uint16_t)entry->except_columns->count : 0;
    table.update_columns = pack_names(p, entry->update_columns);
    table.update_column_count = entry->update_columns ? (uint16_t)entry->update_columns->count : 0;
    table.except_tables = entry->excepted ? pack_exceptions(p, entry) : NULL;
    table.subquery_tables = entry->selects ? pack_subqueries(p, entry) : NULL;
    expr.start = entry->where_start;
    if (entry->where_start)
        table.where = pack_add(p, &expr, sizeof expr);
    return table;
}

static walsift_spec *pack_spec(pack *p, const spec_parser *s, const walsift_allocator *allocator)
{
    walsift_spec *spec = pack_add(p, NULL, sizeof *spec + s->count * sizeof spec->tables[0]);
    walsift_expr expr = walsift_expr_pack(p, s->parser.expr);
    if (spec) {
        atomic_init(&spec->references, 1);
        spec->allocator = *allocator;
        spec->text = expr.text;
        spec->table_count = 0;
    }
    for (const spec_entry *entry = s->first; entry; entry = entry->next) {
        walsift_spec_table table = pack_table(p, entry, expr);
        table.actions = s->actions;
        if (spec)
            spec->tables[spec->table_count++] = table;
    }
    return spec;
}

walsift_status walsift_spec_new(const char *text, const walsift_expr_options *options,
                                const walsift_spec **out, walsift_error *error)
{
    *out = NULL;
    walsift_expr expr;
    walsift_allocator allocator;
    TRY(walsift_expr_check(text, options, &expr, &allocator, error));

    arena memory = { .allocator = &allocator };
    spec_parser s = { .actions = ALL_ACTIONS };
    walsift_parse_open(&s.parser, &expr, &memory, error);
    s.parser.allows_subqueries = true;
    parse_spec(&s);
    walsift_status status = walsift_parse_close(&s.parser);
    if (status == WALSIFT_OK) {
        pack p = { 0 };
        pack_spec(&p, &s, &allocator);
        if (pack_allocate(&p, &allocator))
            *out = pack_spec(&p, &s, &allocator);
        else
            status = FAIL_NOMEM(error);
    }
    walsift_arena_free(&memory);
    return status;
}

const walsift_spec *walsift_spec_retain(const walsift_spec *spec)
{
    if (spec)
        atomic_fetch_add_explicit(&((walsift_spec *)spec)->references, 1, memory_order_relaxed);
    return spec;
}

void walsift_spec_release(const walsift_spec *spec)
{
    if (spec && atomic_fetch_sub_explicit(&((walsift_spec *)spec)->references, 1, memory_order_acq_rel) == 1)
        walsift_dealloc(&spec->allocator, spec);
}

const char *walsift_spec_text(const walsift_spec *spec)
{
    return spec->text;
}

const walsift_spec_table *walsift_spec_table_at(const walsift_spec *spec, uint32_t index)
{
    return index < spec->table_count ? &spec->tables[index] : NULL;
}
