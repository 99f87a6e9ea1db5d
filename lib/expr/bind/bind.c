/* From syntax to a bound tree. Only bind_node() recurses: it binds the children, and then their parent. */
#include "expr/bind.h"

#include "base/options.h"
#include "expr/collation.h"
#include "types/integer.h"
#include "types/scan.h"

static bound_node *bind_number(binding *b, const syntax *s)
{
    type_context quiet = { .arena = &b->memory };
    datum value;
    if (type_read_text(walsift_type_by_oid(OID_INT8), bytes_of(s->text), &value, &quiet) == WALSIFT_OK)
        return walsift_node_constant(b, built_in(fits_int32(value.integer) ? OID_INT4 : OID_INT8), &value,
                                     s->offset);
    bound_type type = built_in(OID_NUMERIC);
    if (!walsift_bind_check(b, type_read_text(type.sql, bytes_of(s->text), &value, &b->context), s->offset))
        return NULL;
    return walsift_node_constant(b, type, &value, s->offset);
}

NOINLINE static bound_node *bind_leaf(binding *b, const syntax *s)
{
    bound_type unknown = { &walsift_type_unknown, NULL };
    switch (s->kind) {
    case SYNTAX_NULL:
        return walsift_node_constant(b, unknown, NULL, s->offset);
    case SYNTAX_BOOLEAN:
        return walsift_node_constant(b, built_in(OID_BOOL), &(datum){ .integer = s->variant }, s->offset);
    case SYNTAX_NUMBER:
        return bind_number(b, s);
    case SYNTAX_STRING:
        return walsift_node_constant(b, unknown, &(datum){ .bytes = bytes_of(s->text) }, s->offset);
    default:
        return walsift_bind_column(b, s);
    }
}

static bound_node *bind_operator(binding *b, const syntax *s, bound_node **operands)
{
    if (s->count == 2)
        return walsift_bind_pair(b, s->text, s->offset, operands[0], operands[1]);
    return walsift_bind_operator(b, s->text, s->offset, operands, 1);
}

static bound_node *bind_function(binding *b, const syntax *s, bound_node **operands)
{
    /* Before 14, EXTRACT is only another way to write date_part(). */
    bool old_extract = !server_at_least(&b->context, 14) && strcmp(s->text, "extract") == 0;
    return walsift_bind_function(b, old_extract ? "date_part" : s->text, s->offset, operands, s->count);
}

static bound_node *bind_cast(binding *b, const syntax *s, bound_node **operands)
{
    return walsift_bind_cast(b, operands[0], walsift_bind_type_name(b, s->type), s->type->typmod, s->offset);
}

static bound_node *bind_collate(binding *b, const syntax *s, bound_node **operands)
{
    return walsift_bind_collate(b, operands[0], s->text, s->offset);
}

static bound_node *bind_logic(binding *b, const syntax *s, bound_node **operands)
{
    node_kind kind = s->kind == SYNTAX_AND ? NODE_AND : s->kind == SYNTAX_OR ? NODE_OR : NODE_NOT;
    for (uint32_t i = 0; i < s->count; i++)
        operands[i] = walsift_bind_as_boolean(b, operands[i],
                                              kind == NODE_AND  ? "AND"
                                              : kind == NODE_OR ? "OR"
                                                                : "NOT");
    return walsift_node_new(b, kind, built_in(OID_BOOL), s->offset, operands, s->count);
}

/* A row is NULL when all of its fields are, and NOT NULL when none is. */
static bound_node *bind_is_null(binding *b, const syntax *s, bound_node **operands)
{
    if (operands[0]->type.sql->category == CATEGORY_COMPOSITE)
        return walsift_bind_composite_is_null(b, operands[0], s->variant);
    bool row = operands[0]->kind == NODE_ROW;
    uint32_t count = row ? operands[0]->count : 1;
    bound_node **tests = row ? operands[0]->operands : operands;
    for (uint32_t i = 0; i < count; i++) {
        tests[i] = walsift_node_unary(b, NODE_IS_NULL, tests[i]);
        if (s->variant)
            tests[i] = walsift_node_unary(b, NODE_NOT, tests[i]);
    }
    return row ? walsift_node_new(b, NODE_AND, built_in(OID_BOOL), s->offset, tests, count) : tests[0];
}

static bound_node *bind_is_truth(binding *b, const syntax *s, bound_node **operands)
{
    return walsift_node_is_truth(b, walsift_bind_as_boolean(b, operands[0], "IS"), s->variant);
}

static bound_node *bind_case(binding *b, const syntax *s, bound_node **operands)
{
    bound_node *subject = s->variant ? *operands++ : NULL;
    if (subject && is_unknown(subject->type))
        subject = walsift_bind_cast(b, subject, built_in(OID_TEXT), -1, subject->offset);
    uint32_t arms = (s->count - s->variant) / 2;
    bound_node **results = walsift_bind_list(b, arms + 1);
    if (!results)
        return NULL;
    /* The server weighs ELSE first when it picks the type. */
    results[0] = operands[2 * arms];
    for (uint32_t i = 0; i < arms; i++) {
        bound_node *when = operands[2 * i];
        if (subject)
            when = walsift_bind_infix(b, "=", when->offset, subject, when);
        operands[2 * i] = walsift_bind_as_boolean(b, when, "CASE/WHEN");
        results[i + 1] = operands[2 * i + 1];
    }
    bound_type type = walsift_bind_unify(b, results, arms + 1, "CASE");
    operands[2 * arms] = results[0];
    for (uint32_t i = 0; i < arms; i++)
        operands[2 * i + 1] = results[i + 1];
    return walsift_node_new(b, NODE_CASE, type, s->offset, operands, 2 * arms + 1);
}

static bound_node *bind_coalesce(binding *b, const syntax *s, bound_node **operands)
{
    bound_type type = walsift_bind_unify(b, operands, s->count, "COALESCE");
    return walsift_node_new(b, NODE_COALESCE, type, s->offset, operands, s->count);
}

static bound_node *bind_nullif(binding *b, const syntax *s, bound_node **operands)
{
    bound_node *equal = walsift_bind_infix(b, "=", s->offset, operands[0], operands[1]);
    if (!equal)
        return NULL;
    return walsift_node_intrinsic(b, INTRINSIC_NULLIF, equal->operands[0]->type, equal, 0, s->offset,
                                  equal->operands, 2);
}

static bound_node *bind_extreme(binding *b, const syntax *s, bound_node **operands)
{
    bound_type type = walsift_bind_unify(b, operands, s->count, s->variant ? "GREATEST" : "LEAST");
    bound_node *node =
        walsift_node_intrinsic(b, INTRINSIC_EXTREME, type, NULL, 0, s->offset, operands, s->count);
    /* The node itself stands for each operand, because it has the collation of them all. */
    bound_node *better = walsift_bind_infix(b, s->variant ? ">" : "<", s->offset, node, node);
    if (!node || !better)
        return NULL;
    node->call->inner = better->call;
    return node;
}

static bound_node *bind_row(binding *b, const syntax *s, bound_node **operands)
{
    return walsift_node_new(b, NODE_ROW, (bound_type){ &walsift_type_opaque, NULL }, s->offset, operands,
                            s->count);
}

static const struct {
    construct_binder *bind;
    bool takes_rows;
} constructs[] = {
    [SYNTAX_OPERATOR] = { bind_operator, true },
    [SYNTAX_FUNCTION] = { bind_function, false },
    [SYNTAX_CAST] = { bind_cast, false },
    [SYNTAX_COLLATE] = { bind_collate, false },
    [SYNTAX_AND] = { bind_logic, true },
    [SYNTAX_OR] = { bind_logic, true },
    [SYNTAX_NOT] = { bind_logic, true },
    [SYNTAX_IS_NULL] = { bind_is_null, true },
    [SYNTAX_IS_TRUTH] = { bind_is_truth, true },
    [SYNTAX_DISTINCT] = { walsift_bind_distinct, true },
    [SYNTAX_BETWEEN] = { walsift_bind_between, true },
    [SYNTAX_IN] = { walsift_bind_in, true },
    [SYNTAX_QUANTIFIED] = { walsift_bind_quantified, false },
    [SYNTAX_CASE] = { bind_case, false },
    [SYNTAX_COALESCE] = { bind_coalesce, false },
    [SYNTAX_NULLIF] = { bind_nullif, false },
    [SYNTAX_EXTREME] = { bind_extreme, false },
    [SYNTAX_ARRAY] = { NULL, false },
    [SYNTAX_ROW] = { bind_row, false },
    [SYNTAX_FIELD] = { walsift_bind_field, false },
    [SYNTAX_BOUNDS] = { bind_row, false },
    [SYNTAX_SUBSCRIPT] = { walsift_bind_subscript, true },
};

NOINLINE static bound_node *bind_construct(binding *b, const syntax *s, bound_node **operands,
                                           const type_name *cast)
{
    for (uint32_t i = 0; i < s->count; i++)
        if (operands[i]->kind == NODE_ROW && !constructs[s->kind].takes_rows)
            return walsift_bind_fail(b, "0A000", operands[i]->offset, "a row is not supported here");
    for (uint32_t i = 0; i < s->count && s->in_catalog; i++)
        if (is_extension_oid(operands[i]->type.sql->oid))
            return walsift_bind_fail(b, "0A000", s->offset,
                                     "pg_catalog.%s is not supported on the type %s: cast it to text",
                                     s->text, operands[i]->type.sql->display_name);
    if (s->kind != SYNTAX_ARRAY)
        return constructs[s->kind].bind(b, s, operands);
    bound_type target = cast ? walsift_bind_type_name(b, cast) : (bound_type){ 0 };
    if (!target.sql || !target.sql->element)
        target.sql = NULL;
    return walsift_bind_array(b, operands, s->count, target, s->offset);
}

/* `cast` is the type of a cast right around the node, which an ARRAY applies to its elements. */
static bound_node *bind_node(binding *b, const syntax *s, const type_name *cast)
{
    if (s->kind <= SYNTAX_COLUMN)
        return bind_leaf(b, s);
    if (s->kind == SYNTAX_SUBQUERY)
        return walsift_bind_subquery(b, s);
    bound_node **operands = walsift_bind_list(b, s->count);
    if (!operands)
        return NULL;
    const type_name *inner_cast = s->kind == SYNTAX_CAST ? s->type : s->kind == SYNTAX_ARRAY ? cast : NULL;
    const syntax *child = s->first;
    for (uint32_t i = 0; i < s->count; i++, child = child->next) {
        operands[i] = bind_node(b, child, inner_cast);
        if (!operands[i])
            return NULL;
    }
    return bind_construct(b, s, operands, cast);
}

bound_node *walsift_bind_syntax(binding *b, const syntax *s)
{
    return bind_node(b, s, NULL);
}

static bound_node *bind_plain(binding *b, const walsift_expr *expr)
{
    sql_parser parser;
    walsift_parse_open(&parser, expr, &b->memory, b->context.error);
    const syntax *tree = walsift_parse_expression(&parser);
    b->status = walsift_parse_close(&parser);
    return b->status == WALSIFT_OK ? walsift_bind_as_boolean(b, bind_node(b, tree, NULL), "WHERE") : NULL;
}

walsift_status walsift_binding_open(binding *b, const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, walsift_error *error)
{
    *b = (binding){ .relation = relation,
                    .memory.allocator = &b->allocator,
                    .extras.memory.allocator = &b->allocator,
                    .workspace.scratch.allocator = &b->allocator,
                    .context = { .arena = &b->memory, .error = error, .workspace = &b->workspace } };
    walsift_program_options settings;
    TRY(walsift_options_load(&settings, sizeof settings, options, error));
    TRY(walsift_options_check_flags(settings.flags | settings.reserved, 0, error));
    if (!expr || !relation)
        return FAIL(error, WALSIFT_ERR_USAGE, "a program needs an expression and a relation");
    b->allocator = allocator_or_default(settings.allocator);
    b->catalog = settings.catalog;
    b->types = (type_resolver){ .catalog = b->catalog, .memory = &b->extras.memory, .notes = &b->memory };
    b->fallback_collation = settings.collation;
    b->named_at = settings.named_at;
    const walsift_database_facts *database = walsift_catalog_get_database(b->catalog);
    b->context.server_version = database ? database->server_version : 0;
    b->session = walsift_session_from_facts(database);
    b->session.zone_used = &b->zone_used;
    b->context.session = &b->session;

    bound_node *root = expr->scope ? walsift_bind_scoped(b, expr) : bind_plain(b, expr);
    b->root = root ? walsift_fold(b, root) : NULL;
    return b->status;
}

void walsift_program_extras_free(program_extras *extras)
{
    for (collation *c = extras->collations; c; c = c->next)
        walsift_collation_close(c);
    walsift_arena_free(&extras->memory);
}

void walsift_binding_close(binding *b)
{
    walsift_program_extras_free(&b->extras);
    workspace_free(&b->workspace);
    walsift_arena_free(&b->memory);
}
