#include "expr/pushdown.h"

#include "expr/list_search.h"
#include "expr/select.h"

enum {
    /* Past these, the server would take longer to plan and test the condition than to send every row. */
    MOST_TERMS = 64,
    MOST_VALUES = 50000,
    MOST_TUPLES = 500
};

typedef struct {
    buffer values; /* Each starts with a comma. */
    size_t count;
    const sql_type *type; /* Reads the values; set only for a row filter. */
    char column[];
} value_list;

typedef struct {
    binding binding;
    pushdown *owner;
} pushed_filter;

static pushdown *owner_of(binding *b)
{
    return OWNER_OF(b, pushed_filter, binding)->owner;
}

static bool may_read(binding *b, uint32_t column)
{
    return !owner_of(b)->readable || owner_of(b)->readable[column];
}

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
    /* A label that the type lacks would be an error, and a publication refuses a list of varchar. */
    buffer_add_text(out, is_text(c->stored) && c->stored->oid != OID_TEXT ? "::text" : "");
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

/* Fills `out` with a member's value for one column of a site. False if the server cannot be given that. */
static bool read_member(binding *b, const site_operand *operand, walsift_bytes part, datum *value,
                        column_condition *out)
{
    type_context context = { .arena = &b->memory };
    const sql_type *type =
        operand->column == NO_COLUMN ? NULL : walsift_key_read(part, operand->type, value, &context);
    *out = (column_condition){ operand->column, ACCEPTS_EQUAL, operand->stored, { type, value, 1, false } };
    return type && is_safe(b, out, ACCEPTS_EQUAL);
}

/* A subquery is true only where a column has a value of its result. There may be none. */
static bool list_result(binding *b, const subquery_site *site, column_condition *out)
{
    uint32_t index = 0, count = 0;
    while (index < site->width && site->operands[index].column == NO_COLUMN)
        index++;
    for (const list_link *link = site->set->members; link && count <= MOST_VALUES; link = link->next)
        count++;
    datum *values = index < site->width && count <= MOST_VALUES && owner_of(b)->uses_results
                        ? arena_alloc(&b->memory, (count + 1) * sizeof *values)
                        : NULL;
    if (!values)
        return false;
    *out = (column_condition){ 0 };
    count = 0;
    LIST_FOREACH(const set_member, member, site->set->members, in_set) {
        if (!read_member(b, &site->operands[index], walsift_key_part(member_key(member), index),
                         &values[count++], out))
            return false;
    }
    out->set.values = values;
    out->set.count = count;
    return true;
}

static bool is_condition(binding *b, const bound_node *node, bool truth, column_condition *out)
{
    return node_site(node) ? truth && list_result(b, node_site(node), out)
                           : walsift_node_is_condition(node, out) && may_read(b, out->column);
}

static const sql_type *type_of_values(const column_condition *c)
{
    return walsift_type_by_oid(is_integer(c->stored) ? OID_INT8
                               : is_text(c->stored)  ? OID_TEXT
                                                     : c->stored->oid);
}

static void add_search(binding *b, const column_condition *c, bool is_negated, buffer *out)
{
    buffer column = { .allocator = out->allocator }, values = column;
    add_column(b, c, &column);
    add_values(b, c, &values);
    out->failed |= column.failed;
    buffer_add_text(out, is_negated ? "NOT " : "");
    walsift_list_search_add(out, buffer_text(&column), type_of_values(c), &values, c->set.count);
    owner_of(b)->value_count += c->set.count;
    walsift_buffer_free(&column);
    walsift_buffer_free(&values);
}

static bool add_comparison(binding *b, const bound_node *node, bool truth, buffer *out)
{
    static const char *const operators[] = { "", " <", " IN", " <=", " >", " NOT IN", " >=" };
    column_condition c;
    if (!is_condition(b, node, truth, &c))
        return false;
    if (c.set.count == 0) {
        buffer_add_text(out, "false");
        return true;
    }
    uint32_t accepts = truth ? c.accepts : c.accepts ^ (ACCEPTS_UNEQUAL | ACCEPTS_EQUAL);
    if (accepts == 0 || accepts >= COUNT_OF(operators) || !is_safe(b, &c, accepts))
        return false;
    if (owner_of(b)->is_row_filter && c.set.count > LONGEST_PLAIN_LIST) {
        add_search(b, &c, accepts == ACCEPTS_UNEQUAL, out);
        return true;
    }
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
    if (column->kind == NODE_COLUMN && column->column.stored->compare && may_read(b, column->column.index)) {
        buffer_add_text(out, column == node && !truth ? "NOT " : "");
        buffer_add_identifier(out, b->relation->columns[column->column.index]->name);
        buffer_add_text(out, column == node ? "" : truth ? " IS NULL" : " IS NOT NULL");
        return true;
    }
    if (node->kind == NODE_CONSTANT && (node->is_null || (node->value.integer != 0) != truth)) {
        buffer_add_text(out, "false");
        return true;
    }
    if (node->kind == NODE_IS_TRUTH && node->truth == WALSIFT_TRUTH_TRUE && truth)
        return add_condition(b, node->operands[0], true, out);
    if (node->kind == NODE_NOT)
        return add_condition(b, node->operands[0], !truth, out);
    return node->kind == NODE_AND || node->kind == NODE_OR ? add_operands(b, node, truth, out)
                                                           : add_comparison(b, node, truth, out);
}

static bool find_equality(binding *b, const bound_node *node, column_condition *out)
{
    bool needs_each =
        node->kind == NODE_AND || (node->kind == NODE_IS_TRUTH && node->truth == WALSIFT_TRUTH_TRUE);
    for (uint32_t i = 0; needs_each && i < node->count; i++) {
        if (find_equality(b, node->operands[i], out))
            return true;
    }
    return is_condition(b, node, true, out) &&
           (out->set.count == 0 || (out->accepts == ACCEPTS_EQUAL && out->stored->oid != OID_BOOL &&
                                    is_safe(b, out, ACCEPTS_EQUAL)));
}

/* The values of the list for a column's SQL, which it frees. NULL when out of memory. */
static buffer *find_list(pushdown *p, buffer column)
{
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
    p->terms.failed |= !list;
    return list ? &list->values : NULL;
}

static void count_values(pushdown *p, const buffer *list, size_t count)
{
    p->value_count += count;
    p->terms.failed |= list && list->failed;
    p->keeps_all |= p->value_count > MOST_VALUES;
}

/* With several conditions, each has one value, and the list is one of rows. */
static void add_to_list(pushdown *p, binding *b, const column_condition *c, uint32_t count)
{
    buffer column = { .allocator = p->lists.allocator };
    for (uint32_t i = 0; i < count; i++) {
        buffer_add_text(&column, i ? ", " : count > 1 ? "(" : "");
        add_column(b, &c[i], &column);
    }
    buffer_add_text(&column, count > 1 ? ")" : "");
    buffer *list = find_list(p, column);
    if (!list)
        return;
    buffer_add_text(list, count > 1 ? ",(" : "");
    size_t start = list->size;
    for (uint32_t i = 0; i < count; i++)
        add_values(b, &c[i], list);
    if (count > 1)
        close_list(list, start);
    p->tuple_count += count > 1;
    OWNER_OF(list, value_list, values)->count += c->set.count;
    OWNER_OF(list, value_list, values)->type = p->is_row_filter ? type_of_values(c) : NULL;
    count_values(p, list, c->set.count);
}

/* Rows with a NULL there can change their answer with any member. */
static void add_null_test(pushdown *p, const binding *b, const column_condition *c)
{
    buffer column = { .allocator = p->lists.allocator };
    buffer_add_text(&column, "(");
    add_column(b, c, &column);
    buffer_add_text(&column, " IS NULL)");
    buffer *list = find_list(p, column);
    if (list && list->size == 0)
        buffer_add_text(list, ",true");
    count_values(p, list, 0);
}

bool walsift_pushdown_add_member(pushdown *p, const subquery_site *site, walsift_bytes member,
                                 const walsift_relation *relation, const walsift_catalog *catalog)
{
    if (site->fixed.data || member.size == 0)
        return !walsift_key_may_match(site, site->fixed, member);
    for (uint32_t i = 0; i < (site->sees_nulls ? site->correlated : site->width); i++) {
        if (walsift_key_part(member, i).size == 0)
            return true;
    }
    binding b = { .relation = relation, .catalog = catalog, .memory.allocator = p->lists.allocator };
    column_condition conditions[MOST_KEY_VALUES];
    datum values[MOST_KEY_VALUES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < site->width && !p->keeps_all; i++) {
        bool may_be_null = site->sees_nulls && i >= site->correlated;
        if ((count > 0 && (may_be_null || p->tuple_count >= MOST_TUPLES)) ||
            !read_member(&b, &site->operands[i], walsift_key_part(member, i), &values[count],
                         &conditions[count]))
            continue;
        if (may_be_null && site->width > 1)
            add_null_test(p, &b, &conditions[count]);
        count++;
    }
    if (count > 0)
        add_to_list(p, &b, conditions, count);
    walsift_arena_free(&b.memory);
    return count > 0 || p->keeps_all;
}

/* The values have no cast, so the server reads them as the columns' own types. */
void walsift_pushdown_add_row(pushdown *p, walsift_bytes key, uint32_t kind, const uint32_t *columns,
                              uint32_t column_count, const walsift_relation *relation,
                              const walsift_catalog *catalog)
{
    uint32_t count = p->tuple_count < MOST_TUPLES ? column_count : 1;
    buffer names = { .allocator = p->lists.allocator };
    for (uint32_t i = 0; i < count; i++) {
        buffer_add_text(&names, i ? "," : "( ");
        buffer_add_identifier(&names, relation->columns[columns[i]]->name);
    }
    buffer_add_text(&names, ")");
    buffer *list = find_list(p, names);
    arena memory = { .allocator = p->lists.allocator };
    cursor values = cursor_over(key.data, key.size);
    for (uint32_t i = 0; list && i < count && !p->keeps_all; i++) {
        walsift_bytes text = { .size = cursor_u32(&values) };
        text.data = (const char *)cursor_take(&values, text.size);
        p->keeps_all =
            values.failed ||
            (kind == WALSIFT_VALUE_BINARY &&
             walsift_binary_to_text(relation->columns[columns[i]], catalog, text, &text,
                                    &(type_context){ .arena = &memory, .catalog = catalog }) != WALSIFT_OK);
        buffer_add_string(list, i ? "," : ",(");
        buffer_add(list, text.data, p->keeps_all ? 0 : text.size);
        buffer_add_u8(list, 0);
        buffer_add_text(list, i + 1 == count ? ")" : "");
    }
    walsift_arena_free(&memory);
    p->tuple_count += count > 1;
    count_values(p, list, 1);
}

walsift_status walsift_pushdown_add(pushdown *p, const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, bool among_many,
                                    walsift_error *error)
{
    if (p->keeps_all)
        return WALSIFT_OK;
    pushed_filter filter = { .owner = p };
    binding *b = &filter.binding;
    column_condition equality;
    walsift_status status = walsift_binding_open(b, expr, relation, options, error);
    if (status == WALSIFT_OK && among_many && find_equality(b, b->root, &equality)) {
        if (equality.set.count > 0)
            add_to_list(p, b, &equality, 1);
    } else if (status == WALSIFT_OK) {
        buffer_add_text(&p->terms, " OR ");
        p->keeps_all = !add_condition(b, b->root, true, &p->terms);
        p->term_count++;
    }
    walsift_binding_close(b);
    p->keeps_all |= p->term_count > MOST_TERMS || p->value_count > MOST_VALUES;
    return status == WALSIFT_OK && p->terms.failed ? FAIL_NOMEM(error) : status;
}

void walsift_pushdown_finish(pushdown *p, buffer *out)
{
    out->failed |= p->terms.failed;
    buffer_add_text(out, p->keeps_all ? "(true" : "(false");
    if (!p->keeps_all)
        buffer_add(out, p->terms.data, p->terms.size);
    value_list *list;
    MAP_FOREACH(list, &p->lists) {
        if (!p->keeps_all && list->type && list->count > LONGEST_PLAIN_LIST) {
            buffer_add_text(out, " OR ");
            walsift_list_search_add(out, list->column, list->type, &list->values, list->count);
        } else if (!p->keeps_all && list->values.size > 0) {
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
