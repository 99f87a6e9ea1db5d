/* Writes the statements that create a derived publication, or widen one. */
#include "base/catalog.h"
#include "base/error.h"
#include "expr/pushdown.h"
#include "match/publication_needs.h"
#include "pgoutput/relation.h"

#include <walsift/publication.h>

enum {
    FIRST_WITH_FILTERS = 150000,
    FIRST_WITH_GENERATED = 180000,
    FIRST_UNBUILT_TYPE = 10000, /* The domains of information_schema start here. */
    FIRST_USER_OID = 16384,
    /* Past so many filters on a table, each gives one equality to a list, which the server can search. */
    FEW_FILTERS = 16
};

typedef struct {
    publication_needs *needs;
    bool with_filters;
    buffer identities; /* The statements that have to come first. */
    buffer statements;
    const walsift_table_facts *keyless;      /* The first such table. */
    bool is_past_mending;                    /* FULL would not help that one. */
    const walsift_table_facts *keyless_root; /* It would bring in partitions without a replica identity. */
} script;

static uint32_t server_version(const publication_needs *n)
{
    const walsift_database_facts *database = walsift_catalog_get_database(n->options.catalog);
    return database ? database->server_version : 0;
}

static size_t needed_count(const publication_needs *n)
{
    return n->needed.size / sizeof(table_needs *);
}

static table_needs *needed_at(const publication_needs *n, size_t index)
{
    return ((table_needs **)(void *)n->needed.data)[index];
}

/* Only updates and deletes put demands on tables. Row memory needs both, whichever a spec passes. */
static uint32_t actions_to_publish(uint32_t needed)
{
    return needed & OLD_ROW_ACTIONS ? EVERY_ACTION : WALSIFT_ACTION_INSERT | WALSIFT_ACTION_TRUNCATE;
}

static const char *publish_option(uint32_t actions)
{
    return actions == EVERY_ACTION ? "publish = 'insert, update, delete, truncate'"
                                   : "publish = 'insert, truncate'";
}

static bool has_column(const script *s, const walsift_table_facts *table, uint32_t flag)
{
    const walsift_column_facts *column = NULL;
    while ((column = walsift_catalog_next_column(s->needs->options.catalog, table->oid, column)) != NULL &&
           !(column->flags & flag)) {
    }
    return column != NULL;
}

static void add_name(buffer *out, const walsift_table_facts *table)
{
    buffer_add_identifier(out, table->schema);
    buffer_add_text(out, ".");
    buffer_add_identifier(out, table->name);
}

/* The server refuses updates under FULL too if the table has a virtual column, which it cannot publish. */
static void require_identity(script *s, const walsift_table_facts *table)
{
    bool is_virtual = has_column(s, table, WALSIFT_COLUMN_VIRTUAL);
    if ((table->flags & WALSIFT_TABLE_DERIVED_ROOT) && !has_column(s, table, WALSIFT_COLUMN_PRIMARY_KEY))
        s->keyless_root = table;
    if ((table->flags & WALSIFT_TABLE_PARTITIONED) ||
        (table->identity == WALSIFT_IDENTITY_FULL ? !is_virtual
                                                  : has_column(s, table, WALSIFT_COLUMN_IDENTITY)))
        return;
    s->keyless = s->keyless && !is_virtual ? s->keyless : table;
    s->is_past_mending |= is_virtual;
    buffer_add_text(&s->identities, "ALTER TABLE ");
    add_name(&s->identities, table);
    buffer_add_text(&s->identities, " REPLICA IDENTITY FULL; ");
}

/* The server refuses a filter on a type or a collation of the user's, even for IS NULL. */
static bool server_can_read(const walsift_column_facts *column)
{
    return column && (column->flags & WALSIFT_COLUMN_IDENTITY) &&
           !(column->flags & (WALSIFT_COLUMN_GENERATED | WALSIFT_COLUMN_PARTITION_OMITS)) &&
           column->type_oid < FIRST_UNBUILT_TYPE && column->collation_oid < FIRST_USER_OID;
}

static walsift_status push_down(publication_needs *n, table_needs *t, uint32_t actions, pushdown *p,
                                walsift_error *error)
{
    TRY(walsift_needs_relation(n, t, error));
    bool readable[MAX_COLUMNS];
    for (uint32_t i = 0; i < t->relation->column_count; i++)
        readable[i] = server_can_read(
            walsift_catalog_find_column(n->options.catalog, t->table->oid, t->relation->columns[i]->name));
    p->readable = readable;
    const needed_rows *rows = (const void *)t->rows.data;
    size_t count = t->rows.size / sizeof *rows;
    walsift_program_options options = n->options;
    walsift_status status = WALSIFT_OK;
    /* A filter that does not bind adds nothing. */
    for (size_t i = 0; i < count && status != WALSIFT_ERR_NOMEM; i++) {
        options.named_at = rows[i].named_at;
        p->keeps_all |= !entry_allows_server_filter(rows[i].entry, actions);
        status =
            walsift_pushdown_add(p, rows[i].entry->where, t->relation, &options, count > FEW_FILTERS, NULL);
    }
    p->readable = NULL;
    return status == WALSIFT_ERR_NOMEM ? FAIL_NOMEM(error) : WALSIFT_OK;
}

/* Puts the filter that the table has so far, if any, in the place of the condition's leading "false". */
static void add_condition(buffer *out, const char *earlier, const buffer *terms)
{
    const char *part = buffer_text(terms) + strlen("(false");
    bool has_terms = *part == ' ';
    walsift_buffer_format(out, " WHERE (%s", earlier ? earlier : has_terms ? "" : "false");
    part += has_terms && !earlier ? strlen(" OR ") : 0;
    for (bool is_value = false; part < terms->data + terms->size;
         part += strlen(part) + 1, is_value = !is_value) {
        if (is_value)
            buffer_add_literal(out, part);
        else
            buffer_add_text(out, part);
    }
}

/* No column list is written: it would make updates fail as soon as the identity grows. */
static walsift_status add_entry(script *s, table_needs *t, uint32_t actions, walsift_error *error)
{
    publication_needs *n = s->needs;
    buffer_add_text(&s->statements, "ONLY ");
    add_name(&s->statements, t->table);
    if (t->needs_all_rows || !s->with_filters || (t->table->flags & WALSIFT_TABLE_PARTITIONED))
        return WALSIFT_OK;
    pushdown p = { .terms.allocator = n->options.allocator,
                   .lists.allocator = n->options.allocator,
                   .is_row_filter = true };
    buffer terms = { .allocator = n->options.allocator };
    walsift_status status = push_down(n, t, actions, &p, error);
    bool keeps_all = p.keeps_all;
    walsift_pushdown_finish(&p, &terms);
    s->statements.failed |= terms.failed;
    if (!keeps_all && terms.data && !terms.failed)
        add_condition(&s->statements, n->widens ? t->table->derived_filter : NULL, &terms);
    walsift_buffer_free(&terms);
    return status;
}

/* A later partition inherits a primary key, but no other replica identity. */
static bool is_listed(const script *s, const table_needs *t, uint32_t actions)
{
    return t->lacks_entry &&
           (!(t->table->flags & WALSIFT_TABLE_PARTITIONED) || !(actions & OLD_ROW_ACTIONS) ||
            has_column(s, t->table, WALSIFT_COLUMN_PRIMARY_KEY));
}

/* The size of the control character at `at`, which can be one of U+0080 to U+009F; 0 for another. */
static size_t control_size(const char *at)
{
    const unsigned char *bytes = (const unsigned char *)at;
    return bytes[0] < ' ' || bytes[0] == 0x7F ? 1 : bytes[0] == 0xC2 && (bytes[1] & 0xE0) == 0x80 ? 2 : 0;
}

/* Adds the literal or the identifier at `start`, and gives its end. */
static const char *add_quoted_part(buffer *out, const char *start)
{
    bool is_literal = *start == '\'', needs_escapes = false;
    const char *end = start + 1;
    for (; *end && (*end != *start || end[1] == *start); end += 1 + (*end == *start))
        needs_escapes |= control_size(end) || (is_literal && *end == '\\');
    end += *end != '\0';
    buffer_add_text(out, !needs_escapes ? "" : is_literal ? "E" : "U&");
    for (const char *at = start; at < end; at++) {
        size_t size = control_size(at);
        at += size == 2;
        if (size)
            walsift_buffer_format(out, "\\%s%04X", is_literal ? "u" : "", (unsigned char)*at);
        else
            buffer_add(out, needs_escapes && *at == '\\' ? "\\\\" : at, needs_escapes && *at == '\\' ? 2 : 1);
    }
    return end;
}

/* People paste it, so it has to be one line, and to mean the same under any standard_conforming_strings. */
static void add_escaped(buffer *out, const char *sql)
{
    while (*sql) {
        if (*sql == '\'' || *sql == '"') {
            sql = add_quoted_part(out, sql);
        } else {
            buffer_add_u8(out, *sql == '\n' ? ' ' : (uint8_t)*sql);
            sql++;
        }
    }
}

static script begin_script(publication_needs *n, bool with_filters)
{
    buffer empty = { .allocator = n->options.allocator };
    return (script){ .needs = n,
                     .with_filters = with_filters && server_version(n) >= FIRST_WITH_FILTERS,
                     .identities = empty,
                     .statements = empty };
}

static walsift_status finish_script(script *s, walsift_status status, buffer *out, walsift_error *error)
{
    buffer_clear(out);
    if (status == WALSIFT_OK && s->statements.size > 0 && !s->is_past_mending && !s->keyless_root) {
        buffer_add_text(out, "BEGIN; ");
        add_escaped(out, buffer_text(&s->identities));
        add_escaped(out, buffer_text(&s->statements));
        buffer_add_text(out, "COMMIT;");
    }
    if (out->failed || s->identities.failed || s->statements.failed)
        status = FAIL_NOMEM(error);
    walsift_buffer_free(&s->identities);
    walsift_buffer_free(&s->statements);
    if (status == WALSIFT_OK && s->keyless_root)
        return FAIL_SQL(error, WALSIFT_ERR_BIND, "55000",
                        "partitioned table \"%s.%s\" has no primary key, so publishing updates and deletes "
                        "would make the application's fail on its later partitions; give it one, or derive "
                        "another publication with a new slot",
                        s->keyless_root->schema, s->keyless_root->name);
    if (status != WALSIFT_OK || !s->keyless)
        return status;
    return FAIL_SQL(
        error, WALSIFT_ERR_BIND, "55000",
        "table \"%s.%s\" has no replica identity%s, so publishing it would make the application's "
        "updates and deletes fail; give it a primary key%s, leave it out of the specs, or give all "
        "of them WITH (publish = 'insert')",
        s->keyless->schema, s->keyless->name, s->is_past_mending ? " without a virtual column" : "",
        s->is_past_mending ? " and REPLICA IDENTITY DEFAULT" : " or REPLICA IDENTITY FULL");
}

walsift_status walsift_needs_write_create(publication_needs *n, const char *name, buffer *out,
                                          walsift_error *error)
{
    script s = begin_script(n, true);
    uint32_t actions = actions_to_publish(n->actions ? n->actions : EVERY_ACTION);
    buffer_add_text(&s.statements, "CREATE PUBLICATION ");
    buffer_add_identifier(&s.statements, name);
    walsift_status status = WALSIFT_OK;
    for (size_t i = 0, listed = 0; i < needed_count(n) && status == WALSIFT_OK; i++) {
        table_needs *t = needed_at(n, i);
        if (!is_listed(&s, t, actions))
            continue;
        if (actions & OLD_ROW_ACTIONS)
            require_identity(&s, t->table);
        buffer_add_text(&s.statements, listed++ ? ", " : " FOR TABLE ");
        status = add_entry(&s, t, actions, error);
    }
    /* From 18 on, updates fail while a generated column of the identity is not published. */
    walsift_buffer_format(&s.statements, " WITH (%s%s); COMMENT ON PUBLICATION ", publish_option(actions),
                          server_version(n) >= FIRST_WITH_GENERATED ? ", publish_generated_columns = stored"
                                                                    : "");
    buffer_add_identifier(&s.statements, name);
    buffer_add_text(&s.statements, " IS '" WALSIFT_PUBLICATION_COMMENT
                                   ", which refuses specs that need more while this comment stays.'; ");
    return finish_script(&s, status, out, error);
}

static void begin_alter(script *s, const walsift_table_facts *table, const char *action)
{
    buffer_add_text(&s->statements, "ALTER PUBLICATION ");
    buffer_add_identifier(&s->statements, table->derived_publication);
    buffer_add_text(&s->statements, action);
}

/*
 * The actions belong to the publication as a whole, so all of its tables have to bear them. A row filter that
 * was derived for inserts alone would start to make inserts of updates, and may read outside today's
 * identity.
 */
static void widen_actions(script *s, const walsift_table_facts *table, uint32_t actions)
{
    begin_alter(s, table, " SET (");
    walsift_buffer_format(&s->statements, "%s); ", publish_option(actions));
    if (!(actions & OLD_ROW_ACTIONS))
        return;
    table_needs *t;
    MAP_FOREACH(t, &s->needs->tables) {
        const walsift_table_facts *other = t->table;
        if (other->flags & (WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_DERIVED_ROOT))
            require_identity(s, other);
        if (other->derived_publication && other->derived_filter &&
            !(table->derived_actions & WALSIFT_ACTION_UPDATE) &&
            strcmp(other->derived_publication, table->derived_publication) == 0)
            walsift_needs_remove_filter(s->needs, t);
    }
    s->statements.failed |= s->needs->needed.failed;
}

walsift_status walsift_needs_write_widening(publication_needs *n, bool with_filters, buffer *out,
                                            walsift_error *error)
{
    script s = begin_script(n, with_filters);
    const char *widened = "";
    walsift_status status = WALSIFT_OK;
    for (size_t i = 0; i < needed_count(n) && status == WALSIFT_OK; i++) {
        table_needs *t = needed_at(n, i);
        const walsift_table_facts *table = t->table;
        if (!table->derived_publication)
            continue;
        bool lacks_actions = n->actions & ~table->derived_actions;
        uint32_t actions =
            lacks_actions ? actions_to_publish(n->actions | table->derived_actions) : table->derived_actions;
        if (lacks_actions && strcmp(widened, table->derived_publication) != 0) {
            widened = table->derived_publication;
            widen_actions(&s, table, actions);
        }
        if (!is_listed(&s, t, actions))
            continue;
        if (table->flags & WALSIFT_TABLE_PUBLISHED) {
            begin_alter(&s, table, " DROP TABLE ONLY ");
            add_name(&s.statements, table);
            buffer_add_text(&s.statements, "; ");
        } else if (actions & OLD_ROW_ACTIONS) {
            require_identity(&s, table);
        }
        begin_alter(&s, table, " ADD TABLE ");
        status = add_entry(&s, t, actions, error);
        buffer_add_text(&s.statements, "; ");
    }
    return finish_script(&s, status, out, error);
}
