/* Operands: literals, columns, calls, and the forms that start with a keyword. */
#include "expr/syntax.h"

static syntax *node_here(sql_parser *p, syntax_kind kind)
{
    return walsift_syntax_new(p, kind, p->tokens.current.start, p->tokens.current.text);
}

static syntax *take_token(sql_parser *p, syntax_kind kind)
{
    syntax *node = node_here(p, kind);
    walsift_lexer_advance(&p->tokens);
    return node;
}

static syntax *add_expression(sql_parser *p, syntax *parent)
{
    return walsift_syntax_add(p, parent, walsift_parse_expression(p));
}

NOINLINE static syntax *parse_parameter(sql_parser *p)
{
    syntax *node = take_token(p, SYNTAX_STRING);
    uint64_t number = 0;
    for (const char *digit = node->text; *digit && number <= UINT32_MAX; digit++)
        number = number * 10 + (uint64_t)(*digit - '0');
    if (number == 0 || number > p->expr->parameter_count)
        walsift_lexer_fail(&p->tokens, WALSIFT_ERR_SYNTAX, "42P02", node->offset,
                           "there is no parameter $%.20s", node->text);
    else if (p->expr->parameters[number - 1])
        node->text = p->expr->parameters[number - 1];
    else
        node->kind = SYNTAX_NULL;
    return node;
}

/* A bound that is left out is one beyond any array. */
static syntax *parse_bound(sql_parser *p, const char *follower, const char *otherwise)
{
    return lexer_at(&p->tokens, follower)
               ? walsift_syntax_new(p, SYNTAX_NUMBER, p->tokens.current.start, otherwise)
               : walsift_parse_expression(p);
}

NOINLINE static syntax *parse_subscripts(sql_parser *p, syntax *node)
{
    lexer *l = &p->tokens;
    for (bool in_brackets = false; lexer_at(l, "[") || lexer_at(l, ".");) {
        if (!in_brackets || lexer_at(l, "."))
            node =
                walsift_syntax_add(p, node_here(p, lexer_at(l, ".") ? SYNTAX_FIELD : SYNTAX_SUBSCRIPT), node);
        in_brackets = lexer_at(l, "[");
        walsift_lexer_advance(l);
        if (!in_brackets) {
            if (lexer_at(l, "*"))
                walsift_lexer_unsupported(l, l->current.start, "selecting all fields");
            node->text = walsift_lexer_label(l);
            continue;
        }
        syntax *index = parse_bound(p, ":", "-2147483648");
        if (lexer_at(l, ":")) {
            index = walsift_syntax_add(p, take_token(p, SYNTAX_BOUNDS), index);
            walsift_syntax_add(p, index, parse_bound(p, "]", "2147483647"));
            node->variant = 1;
        }
        walsift_syntax_add(p, node, index);
        walsift_lexer_expect(l, "]");
    }
    return node;
}

NOINLINE static syntax *parse_parenthesized(sql_parser *p)
{
    uint32_t offset = p->tokens.current.start;
    walsift_lexer_advance(&p->tokens);
    syntax *node = walsift_parse_expression(p);
    if (walsift_lexer_accept(&p->tokens, ","))
        node = walsift_parse_list(
            p, walsift_syntax_add(p, walsift_syntax_new(p, SYNTAX_ROW, offset, NULL), node));
    walsift_lexer_expect(&p->tokens, ")");
    return parse_subscripts(p, node);
}

NOINLINE static syntax *parse_case(sql_parser *p)
{
    lexer *l = &p->tokens;
    syntax *node = take_token(p, SYNTAX_CASE);
    node->variant = !lexer_at(l, "when");
    if (node->variant)
        add_expression(p, node);
    do {
        walsift_lexer_expect(l, "when");
        add_expression(p, node);
        walsift_lexer_expect(l, "then");
        add_expression(p, node);
    } while (lexer_at(l, "when"));
    if (walsift_lexer_accept(l, "else"))
        add_expression(p, node);
    else
        walsift_syntax_add(p, node, node_here(p, SYNTAX_NULL));
    walsift_lexer_expect(l, "end");
    return node;
}

NOINLINE static syntax *parse_brackets(sql_parser *p, syntax *node)
{
    lexer *l = &p->tokens;
    walsift_parse_descend(p);
    if (lexer_at(l, "("))
        walsift_lexer_unsupported(l, node->offset, "an array from a subquery");
    walsift_lexer_expect(l, "[");
    if (lexer_at(l, "[")) {
        do
            walsift_syntax_add(p, node, parse_brackets(p, node_here(p, SYNTAX_ARRAY)));
        while (walsift_lexer_accept(l, ","));
    } else if (!lexer_at(l, "]")) {
        walsift_parse_list(p, node);
    }
    walsift_lexer_expect(l, "]");
    p->nesting--;
    return node;
}

/* Each of the following reads what is between the parentheses of a call, whose node it is given. */

static syntax *parse_arguments(sql_parser *p, syntax *call)
{
    lexer *l = &p->tokens;
    if (lexer_at(l, "*") || lexer_at(l, "distinct"))
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42803", call->offset,
                           "aggregate functions are not allowed in a row filter");
    if (lexer_at(l, ")"))
        return call;
    walsift_lexer_accept(l, "all");
    do {
        if (lexer_at(l, "variadic"))
            walsift_lexer_unsupported(l, l->current.start, "VARIADIC");
        if (lexer_before(l, "=>") || lexer_before(l, ":="))
            walsift_lexer_unsupported(l, l->current.start, "a named argument");
        add_expression(p, call);
    } while (walsift_lexer_accept(l, ","));
    if (lexer_at(l, "format") || lexer_at(l, "with") || lexer_at(l, "without"))
        walsift_lexer_unsupported(l, call->offset, "this form of a call");
    return call;
}

static syntax *parse_cast(sql_parser *p, syntax *call)
{
    syntax *operand = walsift_parse_expression(p);
    walsift_lexer_expect(&p->tokens, "as");
    return walsift_parse_cast(p, operand, call->offset);
}

static syntax *parse_nullif(sql_parser *p, syntax *call)
{
    add_expression(p, call);
    walsift_lexer_expect(&p->tokens, ",");
    return add_expression(p, call);
}

static syntax *parse_extract(sql_parser *p, syntax *call)
{
    lexer *l = &p->tokens;
    if (l->current.kind != TOKEN_STRING && !walsift_token_is_name(&l->current))
        walsift_lexer_reject(l);
    walsift_syntax_add(p, call, take_token(p, SYNTAX_STRING));
    walsift_lexer_expect(l, "from");
    return add_expression(p, call);
}

static syntax *parse_position(sql_parser *p, syntax *call)
{
    syntax *sought = walsift_parse_restricted(p);
    walsift_lexer_expect(&p->tokens, "in");
    walsift_syntax_add(p, call, walsift_parse_restricted(p));
    return walsift_syntax_add(p, call, sought);
}

static syntax *parse_substring_for(sql_parser *p, syntax *call)
{
    static const type_name integer = { .name = "int4", .typmod = -1 };
    syntax *length = walsift_parse_expression(p);
    if (walsift_lexer_accept(&p->tokens, "from"))
        return walsift_syntax_add(p, add_expression(p, call), length);
    syntax *cast = walsift_syntax_new(p, SYNTAX_CAST, length->offset, NULL);
    cast->type = &integer;
    walsift_syntax_add(p, call, walsift_syntax_new(p, SYNTAX_NUMBER, call->offset, "1"));
    return walsift_syntax_add(p, call, walsift_syntax_add(p, cast, length));
}

static syntax *parse_substring(sql_parser *p, syntax *call)
{
    lexer *l = &p->tokens;
    if (lexer_before(l, "=>") || lexer_before(l, ":="))
        return parse_arguments(p, call);
    add_expression(p, call);
    if (walsift_lexer_accept(l, "for"))
        return parse_substring_for(p, call);
    if (walsift_lexer_accept(l, "similar")) {
        add_expression(p, call);
        walsift_lexer_expect(l, "escape");
        return add_expression(p, call);
    }
    if (walsift_lexer_accept(l, "from")) {
        add_expression(p, call);
        return walsift_lexer_accept(l, "for") ? add_expression(p, call) : call;
    }
    return walsift_lexer_accept(l, ",") ? walsift_parse_list(p, call) : call;
}

static syntax *parse_overlay(sql_parser *p, syntax *call)
{
    lexer *l = &p->tokens;
    walsift_parse_list(p, call);
    if (call->count != 1 || !walsift_lexer_accept(l, "placing"))
        return call;
    add_expression(p, call);
    walsift_lexer_expect(l, "from");
    add_expression(p, call);
    return walsift_lexer_accept(l, "for") ? add_expression(p, call) : call;
}

static syntax *parse_trim(sql_parser *p, syntax *call)
{
    lexer *l = &p->tokens;
    call->text = lexer_at(l, "leading") ? "ltrim" : lexer_at(l, "trailing") ? "rtrim" : "btrim";
    if (call->text[0] != 'b' || lexer_at(l, "both"))
        walsift_lexer_advance(l);
    if (walsift_lexer_accept(l, "from"))
        return walsift_parse_list(p, call);
    syntax *first = walsift_parse_expression(p);
    if (walsift_lexer_accept(l, "from"))
        return walsift_syntax_add(p, walsift_parse_list(p, call), first);
    walsift_syntax_add(p, call, first);
    return walsift_lexer_accept(l, ",") ? walsift_parse_list(p, call) : call;
}

typedef struct {
    const char *keyword;
    syntax *(*parse)(sql_parser *p, syntax *call);
    syntax_kind kind;
    uint8_t variant;
} call_form;

static const call_form plain_call = { NULL, parse_arguments, SYNTAX_FUNCTION, 0 };

static const call_form special_forms[] = {
    { "cast", parse_cast, SYNTAX_CAST, 0 },
    { "coalesce", walsift_parse_list, SYNTAX_COALESCE, 0 },
    { "extract", parse_extract, SYNTAX_FUNCTION, 0 },
    { "greatest", walsift_parse_list, SYNTAX_EXTREME, 1 },
    { "least", walsift_parse_list, SYNTAX_EXTREME, 0 },
    { "left", parse_arguments, SYNTAX_FUNCTION, 0 },
    { "nullif", parse_nullif, SYNTAX_NULLIF, 0 },
    { "overlay", parse_overlay, SYNTAX_FUNCTION, 0 },
    { "position", parse_position, SYNTAX_FUNCTION, 0 },
    { "right", parse_arguments, SYNTAX_FUNCTION, 0 },
    { "row", parse_arguments, SYNTAX_ROW, 0 },
    { "substring", parse_substring, SYNTAX_FUNCTION, 0 },
    { "trim", parse_trim, SYNTAX_FUNCTION, 0 },
};

static const call_form *special_form_here(const lexer *l)
{
    for (size_t i = 0; lexer_before(l, "(") && i < COUNT_OF(special_forms); i++)
        if (lexer_at(l, special_forms[i].keyword))
            return &special_forms[i];
    return NULL;
}

NOINLINE static syntax *parse_call(sql_parser *p, const call_form *form)
{
    lexer *l = &p->tokens;
    syntax *node = node_here(p, form->kind);
    node->variant = form->variant;
    node->in_catalog = lexer_before(l, ".");
    node->text = walsift_parse_catalog_name(p, false);
    walsift_lexer_expect(l, "(");
    node = form->parse(p, node);
    walsift_lexer_expect(l, ")");
    if (lexer_at(l, "over"))
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42P20", node->offset,
                           "window functions are not allowed in a row filter");
    return node;
}

/* NULL, with nothing consumed, if the name turns out to be a function's. */
NOINLINE static syntax *parse_column(sql_parser *p)
{
    lexer *l = &p->tokens;
    syntax *node = node_here(p, SYNTAX_COLUMN);
    node->text = walsift_lexer_name(l);
    while (walsift_lexer_accept(l, ".")) {
        walsift_syntax_add(p, node, walsift_syntax_new(p, SYNTAX_STRING, node->offset, node->text));
        if (lexer_at(l, "*"))
            walsift_lexer_unsupported(l, node->offset, "a reference to the whole row");
        node->text = walsift_lexer_label(l);
    }
    if (!lexer_at(l, "("))
        return node;
    walsift_lexer_seek(l, node->offset);
    return NULL;
}

NOINLINE static void refuse_keywords(lexer *l)
{
    static const char session_values[] =
        "current_catalog current_date current_role current_schema current_time current_timestamp "
        "current_user localtime localtimestamp session_user system_user user";
    static const char lacking_forms[] =
        "json_array json_arrayagg json_exists json_object json_objectagg "
        "json_query json_scalar json_serialize "
        "json_value grouping like merge_action overlaps normalize treat xmlconcat "
        "xmlelement xmlexists xmlforest xmlparse xmlpi xmlroot xmlserialize";
    const char *word = l->current.text;
    if (walsift_word_listed("select with table", word) ||
        (lexer_before(l, "(") && strcmp(word, "values") == 0))
        walsift_lexer_unsupported(l, l->current.start,
                                  "a subquery other than IN (SELECT ...) and EXISTS (SELECT ...)");
    else if (lexer_before(l, "(") && walsift_word_listed(lacking_forms, word))
        walsift_lexer_unsupported(l, l->current.start, word);
    else if (lexer_at(l, "collation") && lexer_before(l, "for"))
        walsift_lexer_unsupported(l, l->current.start, "COLLATION FOR");
    else if (walsift_word_listed(session_values, word))
        walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", l->current.start,
                           "%s is not supported: it is not stable, and a replay must give the same rows; "
                           "pass the value as a parameter",
                           word);
}

NOINLINE static syntax *parse_literal(sql_parser *p)
{
    lexer *l = &p->tokens;
    if (l->current.kind == TOKEN_NUMBER || l->current.kind == TOKEN_STRING)
        return take_token(p, l->current.kind == TOKEN_NUMBER ? SYNTAX_NUMBER : SYNTAX_STRING);
    if (l->current.kind == TOKEN_BIT_STRING) {
        static const type_name bit = { .name = "bit", .typmod = -1 };
        syntax *cast = node_here(p, SYNTAX_CAST);
        cast->type = &bit;
        return walsift_syntax_add(p, cast, take_token(p, SYNTAX_STRING));
    }
    if (lexer_at(l, "null"))
        return take_token(p, SYNTAX_NULL);
    if (lexer_at(l, "true") || lexer_at(l, "false")) {
        syntax *node = take_token(p, SYNTAX_BOOLEAN);
        node->variant = node->text[0] == 't';
        return node;
    }
    if (l->current.kind == TOKEN_WORD)
        refuse_keywords(l);
    return special_form_here(l) ? NULL : walsift_parse_typed_literal(p);
}

syntax *walsift_parse_primary(sql_parser *p)
{
    lexer *l = &p->tokens;
    if (lexer_at(l, "("))
        return parse_parenthesized(p);
    if (lexer_at(l, "case"))
        return parse_case(p);
    if (lexer_at(l, "exists") && lexer_before(l, "("))
        return walsift_parse_exists(p);
    if (lexer_at(l, "array"))
        return parse_brackets(p, take_token(p, SYNTAX_ARRAY));
    if (l->current.kind == TOKEN_PARAMETER)
        return parse_subscripts(p, parse_parameter(p));
    syntax *node = parse_literal(p);
    if (node)
        return node;
    const call_form *form = special_form_here(l);
    node = form ? NULL : parse_column(p);
    return node ? parse_subscripts(p, node) : parse_call(p, form ? form : &plain_call);
}
