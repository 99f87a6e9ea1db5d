/*
 * Binds subqueries. The equalities that tie one to the row around it leave its condition, and become the
 * first values of its keys. So its own program needs no outer row, and the outer one no inner row.
 */
#include "expr/select.h"

#include "base/crc32c.h"
#include "expr/collation.h"
#include "types/string_types.h"

enum {
    READS_INNER = 1,
    READS_OUTER = 2,
    HAS_SUBQUERY = 4
};

/* A subquery, taken apart for the table that it reads. */
typedef struct select_parts {
    const select_syntax *select;
    const walsift_relation *relation;
    uint32_t named_at;
    syntax *inner[MOST_KEY_VALUES], *outer[MOST_KEY_VALUES];
    uint32_t width, correlated;
    bound_node **terms; /* The rest of its condition; NULL if that is not wanted. */
    uint32_t term_count;
} select_parts;

static bool is_inner_column(const binding *b, const select_parts *parts, const syntax *column)
{
    const select_syntax *select = parts->select;
    const walsift_spec_table *table = &select->described.table;
    if (column->count > 0 && select->alias)
        return column->count == 1 && strcmp(column->last->text, select->alias) == 0;
    if (column->count > 0)
        return column->count <= 2 && strcmp(column->last->text, table->name) == 0 &&
               (column->count == 1 || strcmp(column->first->text, table->schema) == 0);
    /* One that is not published hides the outer table's all the same. */
    const walsift_column_facts *added;
    return walsift_catalog_resolve_column(b->catalog, parts->relation, column->text, parts->named_at,
                                          &added) >= 0 ||
           added || walsift_catalog_find_column(b->catalog, parts->relation->oid, column->text);
}

// NOLINTBEGIN(misc-no-recursion): the parser bounds the nesting.

/* The READS_* bits of an expression. With `unqualifies`, inner columns lose their table's name or alias. */
static unsigned survey_columns(const binding *b, const select_parts *parts, syntax *s, bool unqualifies,
                               const syntax **first_outer)
{
    if (s->kind == SYNTAX_COLUMN) {
        bool is_inner = is_inner_column(b, parts, s);
        s->count = is_inner && unqualifies ? 0 : s->count;
        *first_outer = is_inner || *first_outer ? *first_outer : s;
        return is_inner ? READS_INNER : READS_OUTER;
    }
    unsigned found = s->kind == SYNTAX_SUBQUERY ? HAS_SUBQUERY : 0;
    for (syntax *child = s->first; child; child = child->next)
        found |= survey_columns(b, parts, child, unqualifies, first_outer);
    return found;
}

static unsigned reads_of(const binding *b, const select_parts *parts, syntax *s)
{
    return survey_columns(b, parts, s, false, &(const syntax *){ NULL });
}

static void mark_positive(const syntax *s)
{
    if (s->kind == SYNTAX_SUBQUERY)
        s->select->is_positive = true;
    for (const syntax *child = s->kind == SYNTAX_AND || s->kind == SYNTAX_OR ? s->first : NULL; child;
         child = child->next)
        mark_positive(child);
}

/* Binds an expression over the subquery's table, whichever the binding is for. */
static bound_node *bind_inner(binding *b, const select_parts *parts, syntax *s)
{
    const syntax *outer = NULL;
    survey_columns(b, parts, s, true, &outer);
    if (outer)
        return walsift_bind_fail(
            b, "42703", outer->offset,
            "column \"%s\" does not exist in table \"%s\"; a subquery can use a column of the table right "
            "around it only on one side of an equality, which AND joins to the rest of its WHERE",
            outer->text, parts->select->described.table.name);
    const walsift_relation *relation = b->relation;
    uint32_t named_at = b->named_at;
    b->relation = parts->relation;
    b->named_at = parts->named_at;
    bound_node *node = walsift_bind_syntax(b, s);
    b->relation = relation;
    b->named_at = named_at;
    return node;
}

static void add_value(binding *b, select_parts *parts, syntax *inner, syntax *outer)
{
    if (parts->width == MOST_KEY_VALUES) {
        walsift_bind_fail(b, "54011", inner->offset, "a subquery may compare at most %d columns",
                          MOST_KEY_VALUES);
    } else if (reads_of(b, parts, inner) & HAS_SUBQUERY) {
        walsift_bind_fail(b, "0A000", inner->offset,
                          "a subquery is not supported in a value that another subquery compares");
    } else {
        parts->inner[parts->width] = inner;
        parts->outer[parts->width++] = outer;
    }
}

static uint32_t count_terms(const syntax *s)
{
    uint32_t count = s->kind != SYNTAX_AND;
    for (const syntax *child = count ? NULL : s->first; child; child = child->next)
        count += count_terms(child);
    return count;
}

static void split_condition(binding *b, select_parts *parts, syntax *s)
{
    if (s->kind == SYNTAX_AND) {
        for (syntax *child = s->first; child && b->status == WALSIFT_OK; child = child->next)
            split_condition(b, parts, child);
        return;
    }
    bool is_equality = s->kind == SYNTAX_OPERATOR && s->count == 2 && strcmp(s->text, "=") == 0;
    unsigned left = is_equality ? reads_of(b, parts, s->first) & (READS_INNER | READS_OUTER) : 0;
    unsigned right = is_equality ? reads_of(b, parts, s->last) & (READS_INNER | READS_OUTER) : 0;
    if (!left || !right || (left ^ right) != (READS_INNER | READS_OUTER)) {
        if (parts->terms)
            parts->terms[parts->term_count++] = walsift_bind_as_boolean(b, bind_inner(b, parts, s), "WHERE");
        return;
    }
    syntax *inner = left == READS_INNER ? s->first : s->last;
    syntax *outer = left == READS_INNER ? s->last : s->first;
    if (inner->kind != SYNTAX_ROW || outer->kind != SYNTAX_ROW || inner->count != outer->count) {
        add_value(b, parts, inner, outer);
        return;
    }
    for (inner = inner->first, outer = outer->first; inner; inner = inner->next, outer = outer->next)
        add_value(b, parts, inner, outer);
}

// NOLINTEND(misc-no-recursion)

/* `sought` is the first value on the left of an IN, or NULL where the subquery itself is being bound. */
static void take_apart(binding *b, select_parts *parts, syntax *sought)
{
    const select_syntax *select = parts->select;
    if (select->where)
        split_condition(b, parts, select->where);
    parts->correlated = parts->width;
    for (syntax *target = select->described.is_for_exists ? NULL : select->targets->first;
         target && b->status == WALSIFT_OK; target = target->next, sought = sought ? sought->next : NULL)
        add_value(b, parts, target, sought);
}

static bound_node *bind_value(binding *b, const select_parts *parts, uint32_t index)
{
    bound_node *node = bind_inner(b, parts, parts->inner[index]);
    if (node && is_unknown(node->type))
        node = walsift_bind_cast(b, node, built_in(OID_TEXT), -1, node->offset);
    if (node && !walsift_key_form(node->type.sql))
        return walsift_bind_fail(b, "0A000", node->offset,
                                 "a subquery that compares the type %s is not supported; %s",
                                 walsift_bind_type_label(b, node->type),
                                 node->type.sql == &walsift_type_citext
                                     ? "write lower(x::text) on both sides, which ignores case too"
                                     : "cast both sides to text");
    return node;
}

/* The call is folded already, since its answer changes even where its operands are constants. */
static bound_node *call_with_site(binding *b, const sql_function *function, subquery_set *set,
                                  const select_parts *parts, bound_node **operands)
{
    subquery_site *site = walsift_bind_alloc_lasting(b, sizeof *site + parts->width * sizeof *site->operands);
    if (!site)
        return NULL;
    *site = (subquery_site){ .set = set,
                             .form = parts->correlated,
                             .width = parts->width,
                             .correlated = parts->correlated,
                             .sees_nulls = !parts->select->is_positive && parts->width > parts->correlated };
    buffer fixed = { .allocator = &b->allocator };
    bool is_fixed = true;
    for (uint32_t i = 0; i < parts->width && b->status == WALSIFT_OK; i++) {
        const bound_node *node = operands[i] = walsift_fold(b, operands[i]);
        if (!node)
            break;
        /* Reading money takes the catalog, which an index lacks. */
        bool is_column = node->kind == NODE_COLUMN && node->type.sql->oid != OID_MONEY;
        site->operands[i] = (site_operand){ is_column ? node->column.index : NO_COLUMN,
                                            is_column ? node->column.stored : NULL, node->type.sql };
        site->form = walsift_crc32c(site->form, &(uint8_t){ walsift_key_form(node->type.sql) }, 1);
        if ((is_fixed &= node->kind == NODE_CONSTANT))
            walsift_key_add(&fixed, node->type.sql, node->is_null ? NULL : &node->value, &b->context);
    }
    site->form |= 1;
    char *kept = is_fixed ? walsift_bind_alloc_lasting(b, fixed.size + 1) : NULL;
    if (kept)
        site->fixed = (walsift_bytes){ memcpy(kept, buffer_bytes(&fixed).data, fixed.size), fixed.size };
    if (fixed.failed)
        walsift_bind_check(b, FAIL_NOMEM(b->context.error), 0);
    walsift_buffer_free(&fixed);
    bound_node *node = b->status == WALSIFT_OK
                           ? walsift_node_call(b, function, built_in(OID_BOOL),
                                               parts->select->described.start, operands, parts->width)
                           : NULL;
    if (!node)
        return NULL;
    node->call->prepared = site;
    node->reads_row = true;
    return node->folded = node;
}

static bool is_integer(const sql_type *type)
{
    return type->oid == OID_INT2 || type->oid == OID_INT4 || type->oid == OID_INT8;
}

/* Whether the equality leaves the bytes of a key as they are, so that one set serves every comparison. */
static bool keeps_form(const sql_type *own, const sql_type *compared)
{
    return walsift_key_form(own) == walsift_key_form(compared) &&
           (own == compared || own->compare != walsift_type_by_oid(OID_INT8)->compare ||
            (is_integer(own) && is_integer(compared)));
}

/* Gives the outer side of one comparison, as the equality takes it. */
static bound_node *bind_comparison(binding *b, const select_parts *parts, uint32_t index)
{
    /* The values on the left of an IN were bound to their own table with the rest of its condition. */
    bound_node *outer = b->select_around && index < parts->correlated
                            ? bind_inner(b, b->select_around, parts->outer[index])
                            : walsift_bind_syntax(b, parts->outer[index]);
    bound_node *inner = outer ? bind_value(b, parts, index) : NULL;
    if (inner && outer->kind == NODE_ROW)
        return walsift_bind_fail(b, "0A000", outer->offset, "a row is not supported here");
    bound_node *equal = inner ? walsift_bind_infix(b, "=", outer->offset, outer, inner) : NULL;
    if (!equal)
        return NULL;
    if (equal->kind == NODE_CALL && call_is_plain_comparison(equal->call) &&
        keeps_form(inner->type.sql, equal->operands[1]->type.sql) &&
        walsift_key_form(equal->operands[0]->type.sql) == walsift_key_form(inner->type.sql))
        return equal->operands[0];
    if (equal->kind == NODE_CALL && equal->call->collation && equal->call->collation->nondeterministic)
        return walsift_bind_fail(
            b, "0A000", inner->offset,
            "a subquery that compares under a nondeterministic collation is not supported; add "
            "COLLATE \"C\" on both sides if only equal bytes are to match");
    return walsift_bind_fail(b, "0A000", inner->offset,
                             "comparing %s with a subquery's %s is not supported; cast both to one type",
                             walsift_bind_type_label(b, outer->type),
                             walsift_bind_type_label(b, inner->type));
}

static subquery_set *find_set(const binding *b, uint32_t start)
{
    for (uint32_t i = 0; i < b->scope->count; i++) {
        if (b->scope->sets[i].start == start)
            return b->scope->sets[i].set;
    }
    return NULL;
}

bound_node *walsift_bind_subquery(binding *b, const syntax *s)
{
    subquery_set *set = b->scope ? find_set(b, s->select->described.start) : NULL;
    if (!set || !set->relation)
        return walsift_bind_fail(b, "0A000", s->offset, SUBQUERIES_NEED_STATE);
    bool is_row = s->first && s->first->kind == SYNTAX_ROW;
    uint32_t count = is_row ? s->first->count : s->count;
    if (s->first && count != s->select->targets->count)
        return walsift_bind_fail(b, "42601", s->offset, "subquery has too %s columns",
                                 count < s->select->targets->count ? "many" : "few");
    select_parts *parts = walsift_bind_alloc(b, sizeof *parts);
    bound_node **operands = walsift_bind_list(b, MOST_KEY_VALUES);
    if (!parts || !operands)
        return NULL;
    *parts = (select_parts){ .select = s->select, .relation = set->relation, .named_at = set->named_at };
    take_apart(b, parts, is_row ? s->first->first : s->first);
    for (uint32_t i = 0; i < parts->width && b->status == WALSIFT_OK; i++)
        operands[i] = bind_comparison(b, parts, i);
    return b->status == WALSIFT_OK ? call_with_site(b, &walsift_subquery_lookup, set, parts, operands) : NULL;
}

/* The key is emitted only for a row that passes, so its expressions cannot fail on any other. */
static bound_node *bind_select(binding *b, const select_syntax *select)
{
    select_parts *parts = walsift_bind_alloc(b, sizeof *parts);
    bound_node **terms = walsift_bind_list(b, select->where ? count_terms(select->where) : 0);
    bound_node **values = walsift_bind_list(b, MOST_KEY_VALUES);
    if (!parts || !terms || !values)
        return NULL;
    *parts =
        (select_parts){ .select = select, .relation = b->relation, .named_at = b->named_at, .terms = terms };
    b->select_around = parts;
    if (select->where)
        mark_positive(select->where);
    take_apart(b, parts, NULL);
    /* An aggregate there would make a row even out of none. */
    for (syntax *target = select->described.is_for_exists ? select->targets->first : NULL;
         target && b->status == WALSIFT_OK; target = target->next)
        bind_inner(b, parts, target);
    for (uint32_t i = 0; i < parts->width && b->status == WALSIFT_OK; i++)
        values[i] = bind_value(b, parts, i);
    if (b->status != WALSIFT_OK)
        return NULL;
    bound_node *passes =
        walsift_node_new(b, NODE_AND, built_in(OID_BOOL), select->described.start, terms, parts->term_count);
    return walsift_node_binary(b, NODE_AND, walsift_node_is_truth(b, passes, WALSIFT_TRUTH_TRUE),
                               call_with_site(b, &walsift_subquery_emit, b->scope->result, parts, values));
}

bound_node *walsift_bind_scoped(binding *b, const walsift_expr *expr)
{
    sql_parser parser;
    b->scope = expr->scope;
    walsift_parse_open(&parser, expr, &b->memory, b->context.error);
    const select_syntax *select =
        b->scope->result ? walsift_parse_select(&parser, b->scope->is_for_exists) : NULL;
    const syntax *tree = b->scope->result ? NULL : walsift_parse_expression(&parser);
    if ((b->status = walsift_parse_close(&parser)) != WALSIFT_OK || !tree)
        return b->status == WALSIFT_OK && select ? bind_select(b, select) : NULL;
    mark_positive(tree);
    return walsift_bind_as_boolean(b, walsift_bind_syntax(b, tree), "WHERE");
}
