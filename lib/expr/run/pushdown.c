#include "expr/pushdown.h"

#include "expr/tree.h"

enum {
    /* Past these, the server would take longer to plan and test the condition than to send every row. */
    MOST_TERMS = 64,
    MOST_VALUES = 50000
};

typedef struct {
    buffer values; /* Each starts with a comma. */
    char column[];
} value_list;

static bool is_integer(const sql_type *type)
{
    return type->oid == OID_INT2 || type->oid == OID_INT4 || type->oid == OID_INT8;
}

static bool is_text(const sql_type *type)
{
    return type->oid == OID_TEXT || type->oid == OID_VARCHAR || type->category == CATEGORY_ENUM;
}

/* Another encoding may lack a character, which would be an error. */
static bool server_takes(const binding *b, walsift_bytes text)
{
    const walsift_database_facts *database = walsift_catalog_get_database(b->catalog);
    bool any = !database || !database->encoding || strcmp(database->encoding, "UTF8") == 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\0' || (!any && (unsigned char)text.data[i] >= 0x80))
            return false;
    }
    return true;
}

static bool is_safe(const binding *b, const column_condition *c, uint32_t accepts)
{
    static const uint32_t exact[] = { OID_BOOL, OID_NUMERIC,   OID_UUID,       OID_DATE,
                                      OID_TIME, OID_TIMESTAMP, OID_TIMESTAMPTZ };
    const sql_type *type = c->set.type;
    bool safe = is_integer(c->stored) && is_integer(type);
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        safe |= c->stored->oid == exact[i] && type->oid == exact[i];
    if (safe || !is_text(c->stored) || !is_text(type) ||
        (accepts != ACCEPTS_EQUAL && accepts != ACCEPTS_UNEQUAL))
        return safe;
    for (uint32_t i = 0; i < c->set.count; i++) {
        if (!server_takes(b, c->set.values[i].bytes))
            return false;
    }
    return true;
}

static void add_column(const binding *b, const column_condition *c, buffer *out)
{
    buffer_add_identifier(out, b->relation->columns[c->column]->name);
    /* A label that the type lacks would be an error. */
    buffer_add_text(out, c->stored->category == CATEGORY_ENUM ? "::text" : "");
}

/* The server looks a value up in a list by hashing only if both have the same type. */
static const char *integer_type(const sql_type *stored, int64_t value)
{
    return stored->oid == OID_INT2 && value == (int16_t)value   ? "int2"
           : stored->oid == OID_INT4 && value == (int32_t)value ? "int4"
                                                                : "int8";
}

static void add_values(binding *b, const column_condition *c, buffer *out)
{
    const sql_type *type = c->set.type;
    type_context context = { .arena = &b->memory, .server_version = b->context.server_version };
    for (uint32_t i = 0; i < c->set.count; i++) {
        walsift_bytes text = { "", 0 };
        out->failed |= type->print(&c->set.values[i], &text, &context) != WALSIFT_OK;
        buffer_add_string(out, ",");
        buffer_add(out, text.data, text.size);
        buffer_add_u8(out, 0);
        walsift_buffer_format(out, "::%s",
                              is_text(type)      ? "text"
                              : is_integer(type) ? integer_type(c->stored, c->set.values[i].integer)
                                                 : type->name);
    }
}

/* Ends "(", which is followed by values, so that the comma of the first becomes a space. */
static void close_list(buffer *out, size_t start)
{
    if (!out->failed)
        out->data[start] = ' ';
    buffer_add_text(out, ")");
}

static bool add_comparison(binding *b, const bound_node *node, bool truth, buffer *out)
{
    static const char *const operators[] = { "", " <", " IN", " <=", " >", " NOT IN", " >=" };
    column_condition c;
    if (!walsift_node_is_condition(node, &c))
        return false;
    uint32_t accepts = truth ? c.accepts : c.accepts ^ (ACCEPTS_UNEQUAL | ACCEPTS_EQUAL);
    if (accepts == 0 || accepts >= COUNT_OF(operators) || !is_safe(b, &c, accepts))
        return false;
    add_column(b, &c, out);
    /* Under a collation in which other bytes can be equal, the server would drop too much. */
    buffer_add_text(out, is_text(c.stored) && accepts == ACCEPTS_UNEQUAL ? " COLLATE \"C\"" : "");
    walsift_buffer_format(out, "%s (", operators[accepts]);
    size_t start = out->size;
    add_values(b, &c, out);
    close_list(out, start);
    return true;
}

static bool add_condition(binding *b, const bound_node *node, bool truth, buffer *out);

static bool add_operands(binding *b, const bound_node *node, bool truth, buffer *out)
{
    bool needs_all = (node->kind == NODE_AND) == truth;
    size_t added = 0;
    buffer_add_text(out, "(");
    for (uint32_t i = 0; i < node->count; i++) {
        size_t before = out->size;
        buffer_add_text(out, !added ? "" : needs_all ? " AND " : " OR ");
        if (add_condition(b, node->operands[i], truth, out))
            added++;
        else if (needs_all)
            out->size = before;
        else
            return false;
    }
    buffer_add_text(out, ")");
    return added > 0;
}

/* Adds what holds whenever the node has this truth. If it knows nothing of the kind, what it added is void.
 */
static bool add_condition(binding *b, const bound_node *node, bool truth, buffer *out)
{
    const bound_node *column = node->kind == NODE_IS_NULL ? node->operands[0] : node;
    if (column->kind == NODE_COLUMN && column->column.stored->compare) {
        buffer_add_text(out, column == node && !truth ? "NOT " : "");
        buffer_add_identifier(out, b->relation->columns[column->column.index]->name);
        buffer_add_text(out, column == node ? "" : truth ? " IS NULL" : " IS NOT NULL");
        return true;
    }
    if (node->kind == NODE_CONSTANT && (node->is_null || (node->value.integer != 0) != truth)) {
        buffer_add_text(out, "false");
        return true;
    }
    if (node->kind == NODE_NOT)
        return add_condition(b, node->operands[0], !truth, out);
    return node->kind == NODE_AND || node->kind == NODE_OR ? add_operands(b, node, truth, out)
                                                           : add_comparison(b, node, truth, out);
}

static bool find_equality(const binding *b, const bound_node *node, column_condition *out)
{
    for (uint32_t i = 0; node->kind == NODE_AND && i < node->count; i++) {
        if (find_equality(b, node->operands[i], out))
            return true;
    }
    return walsift_node_is_condition(node, out) && out->accepts == ACCEPTS_EQUAL &&
           out->stored->oid != OID_BOOL && is_safe(b, out, ACCEPTS_EQUAL);
}

static bool add_to_list(pushdown *p, binding *b, const column_condition *c)
{
    buffer column = { .allocator = p->lists.allocator };
    add_column(b, c, &column);
    value_list *list = column.failed ? NULL : walsift_map_get(&p->lists, column.data, column.size);
    if (!list && !column.failed &&
        (list = walsift_alloc_zeroed(column.allocator, 1, sizeof *list + column.size + 1)) != NULL) {
        list->values.allocator = column.allocator;
        memcpy(list->column, column.data, column.size);
        if (!walsift_map_put(&p->lists, column.data, column.size, list)) {
            walsift_dealloc(column.allocator, list);
            list = NULL;
        }
    }
    walsift_buffer_free(&column);
    if (list)
        add_values(b, c, &list->values);
    p->value_count += c->set.count;
    return list && !list->values.failed;
}

walsift_status walsift_pushdown_add(pushdown *p, const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, bool among_many,
                                    walsift_error *error)
{
    if (p->keeps_all)
        return WALSIFT_OK;
    binding b;
    column_condition equality;
    walsift_status status = walsift_binding_open(&b, expr, relation, options, error);
    if (status == WALSIFT_OK && among_many && find_equality(&b, b.root, &equality)) {
        p->terms.failed |= !add_to_list(p, &b, &equality);
    } else if (status == WALSIFT_OK) {
        buffer_add_text(&p->terms, " OR ");
        p->keeps_all = !add_condition(&b, b.root, true, &p->terms);
        p->term_count++;
    }
    walsift_binding_close(&b);
    p->keeps_all |= p->term_count > MOST_TERMS || p->value_count > MOST_VALUES;
    return status == WALSIFT_OK && p->terms.failed ? FAIL_NOMEM(error) : status;
}

void walsift_pushdown_finish(pushdown *p, buffer *out)
{
    buffer_add_text(out, p->keeps_all ? "(true" : "(false");
    if (!p->keeps_all)
        buffer_add(out, p->terms.data, p->terms.size);
    value_list *list;
    MAP_FOREACH(list, &p->lists) {
        if (!p->keeps_all && list->values.size > 0) {
            walsift_buffer_format(out, " OR %s IN (", list->column);
            size_t start = out->size;
            buffer_add(out, list->values.data, list->values.size);
            close_list(out, start);
        }
        walsift_buffer_free(&list->values);
    }
    buffer_add_text(out, ")");
    walsift_map_free_values(&p->lists);
    walsift_buffer_free(&p->terms);
}
