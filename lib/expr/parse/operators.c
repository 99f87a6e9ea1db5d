/*
 * Operators, by precedence climbing. The functions that recurse take the address of no local, which keeps
 * their frames small under a sanitizer too.
 */
#include "expr/syntax.h"

typedef enum {
    BINDS_NOTHING,
    BINDS_OR,
    BINDS_AND,
    BINDS_NOT,
    BINDS_IS,
    BINDS_COMPARISON,
    BINDS_PATTERN,
    BINDS_OTHER,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_POWER,
    BINDS_AT,
    BINDS_COLLATE,
    BINDS_SIGN,
    BINDS_CAST
} precedence;

static syntax *parse_above(sql_parser *p, precedence floor, bool restricted);

void walsift_parse_open(sql_parser *p, const walsift_expr *expr, arena *memory, walsift_error *error)
{
    *p = (sql_parser){ .expr = expr, .allows_subqueries = expr->scope != NULL, .placeholder.text = "" };
    walsift_lexer_open(&p->tokens, expr->text, expr->start, memory, error);
}

walsift_status walsift_parse_close(sql_parser *p)
{
    walsift_lexer_close(&p->tokens);
    return p->tokens.status;
}

static void fail_nesting(sql_parser *p, uint32_t offset)
{
    walsift_lexer_fail(&p->tokens, WALSIFT_ERR_LIMIT, "54001", offset,
                       "the expression is nested more than %d levels deep", MAX_NESTING);
}

void walsift_parse_descend(sql_parser *p)
{
    if (p->nesting++ > MAX_NESTING)
        fail_nesting(p, p->tokens.current.start);
}

syntax *walsift_syntax_new(sql_parser *p, syntax_kind kind, uint32_t offset, const char *text)
{
    if (++p->terms > MAX_TERMS)
        walsift_lexer_fail(&p->tokens, WALSIFT_ERR_LIMIT, "54001", offset, "the text has more than %d terms",
                           MAX_TERMS);
    syntax *node = arena_alloc(p->tokens.memory, sizeof *node);
    if (!node) {
        walsift_lexer_out_of_memory(&p->tokens);
        return &p->placeholder;
    }
    *node = (syntax){ .kind = (uint8_t)kind, .offset = offset, .text = text };
    return node;
}

syntax *walsift_syntax_add(sql_parser *p, syntax *parent, syntax *child)
{
    if (child->height >= MAX_NESTING)
        fail_nesting(p, parent->offset);
    if (p->tokens.status != WALSIFT_OK)
        return parent;
    if (parent->height <= child->height)
        parent->height = (uint16_t)(child->height + 1);
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->count++;
    return parent;
}

static syntax *wrap(sql_parser *p, syntax_kind kind, uint32_t offset, const char *text, syntax *child)
{
    return walsift_syntax_add(p, walsift_syntax_new(p, kind, offset, text), child);
}

static syntax *negate_if(sql_parser *p, bool negated, syntax *node)
{
    return negated ? wrap(p, SYNTAX_NOT, node->offset, NULL, node) : node;
}

static precedence precedence_of_operator(const char *name)
{
    if (walsift_word_listed("= <> < <= > >=", name))
        return BINDS_COMPARISON;
    if (walsift_word_listed("+ -", name))
        return BINDS_SUM;
    if (walsift_word_listed("* / %", name))
        return BINDS_PRODUCT;
    return strcmp(name, "^") == 0 ? BINDS_POWER : BINDS_OTHER;
}

static bool at_operator_keyword(const lexer *l)
{
    return lexer_at(l, "operator") && lexer_before(l, "(");
}

/* How tightly the current token binds, after an operand. */
NOINLINE static precedence precedence_here(const lexer *l, bool restricted)
{
    if (l->current.kind == TOKEN_OPERATOR)
        return precedence_of_operator(l->current.text);
    if (l->current.kind != TOKEN_WORD)
        return lexer_at(l, "::") ? BINDS_CAST : BINDS_NOTHING;
    if (at_operator_keyword(l))
        return BINDS_OTHER;
    if (restricted)
        return lexer_at(l, "is") ? BINDS_IS : BINDS_NOTHING;
    if (lexer_at(l, "or") || lexer_at(l, "and"))
        return lexer_at(l, "or") ? BINDS_OR : BINDS_AND;
    if (walsift_word_listed("is isnull notnull overlaps", l->current.text))
        return BINDS_IS;
    if (lexer_at(l, "at") || lexer_at(l, "collate"))
        return lexer_at(l, "at") ? BINDS_AT : BINDS_COLLATE;
    /* SIMILAR without TO belongs to SUBSTRING. */
    if (lexer_at(l, "similar") && !lexer_before(l, "to"))
        return BINDS_NOTHING;
    const token *word = lexer_at(l, "not") ? &l->following : &l->current;
    bool pattern =
        word->kind == TOKEN_WORD && walsift_word_listed("between in like ilike similar", word->text);
    return pattern ? BINDS_PATTERN : BINDS_NOTHING;
}

/* Comparisons do not chain: a = b = c is an error. */
static syntax *parse_right_operand(sql_parser *p, precedence level, bool restricted)
{
    syntax *operand = parse_above(p, level, restricted);
    if (level >= BINDS_IS && level <= BINDS_PATTERN && precedence_here(&p->tokens, restricted) == level)
        walsift_lexer_reject(&p->tokens);
    return operand;
}

const char *walsift_parse_catalog_name(sql_parser *p, bool any_schema)
{
    lexer *l = &p->tokens;
    if (lexer_before(l, ".")) {
        uint32_t offset = l->current.start;
        if (strcmp(walsift_lexer_name(l), "pg_catalog") != 0 && !any_schema)
            walsift_lexer_unsupported(l, offset, "a function or operator outside pg_catalog");
        walsift_lexer_advance(l);
    }
    if (any_schema || l->current.kind != TOKEN_OPERATOR)
        return walsift_lexer_label(l);
    const char *name = l->current.text;
    walsift_lexer_advance(l);
    return name;
}

NOINLINE static syntax *parse_operator_name(sql_parser *p)
{
    lexer *l = &p->tokens;
    syntax *node = walsift_syntax_new(p, SYNTAX_OPERATOR, l->current.start, l->current.text);
    bool spelled_out = at_operator_keyword(l);
    walsift_lexer_advance(l);
    if (spelled_out) {
        walsift_lexer_expect(l, "(");
        node->in_catalog = lexer_before(l, ".");
        node->text = walsift_parse_catalog_name(p, false);
        walsift_lexer_expect(l, ")");
    }
    return node;
}

static bool at_quantifier(const lexer *l)
{
    return lexer_at(l, "any") || lexer_at(l, "some") || lexer_at(l, "all");
}

static syntax *parse_quantifier(sql_parser *p, syntax *node)
{
    node->kind = SYNTAX_QUANTIFIED;
    node->variant = lexer_at(&p->tokens, "all");
    walsift_lexer_advance(&p->tokens);
    if (lexer_before(&p->tokens, "select"))
        return walsift_parse_in_select(p, node, node->variant);
    walsift_lexer_expect(&p->tokens, "(");
    walsift_syntax_add(p, node, walsift_parse_expression(p));
    walsift_lexer_expect(&p->tokens, ")");
    return node;
}

NOINLINE static syntax *parse_binary(sql_parser *p, syntax *left, precedence level, bool restricted)
{
    syntax *node = walsift_syntax_add(p, parse_operator_name(p), left);
    if (!restricted && at_quantifier(&p->tokens))
        return parse_quantifier(p, node);
    return walsift_syntax_add(p, node, parse_right_operand(p, level, restricted));
}

/* A chain of one connective is one node, however long. */
NOINLINE static syntax *parse_connective(sql_parser *p, syntax *left, precedence level)
{
    syntax_kind kind = level == BINDS_OR ? SYNTAX_OR : SYNTAX_AND;
    syntax *node = left->kind == kind ? left : wrap(p, kind, p->tokens.current.start, NULL, left);
    walsift_lexer_advance(&p->tokens);
    return walsift_syntax_add(p, node, parse_above(p, level, false));
}

NOINLINE static syntax *parse_is(sql_parser *p, syntax *left, bool restricted)
{
    lexer *l = &p->tokens;
    syntax *node = wrap(p, SYNTAX_IS_NULL, l->current.start, NULL, left);
    if (lexer_at(l, "overlaps"))
        walsift_lexer_unsupported(l, node->offset, "OVERLAPS");
    node->variant = lexer_at(l, "notnull");
    if (walsift_lexer_accept(l, "isnull") || walsift_lexer_accept(l, "notnull"))
        return node;
    walsift_lexer_advance(l);
    bool negated = walsift_lexer_accept(l, "not");
    if (walsift_lexer_accept(l, "distinct")) {
        walsift_lexer_expect(l, "from");
        node->kind = SYNTAX_DISTINCT;
        walsift_syntax_add(p, node, parse_right_operand(p, BINDS_IS, restricted));
        return negate_if(p, negated, node);
    }
    if (l->current.kind == TOKEN_WORD &&
        walsift_word_listed("document json normalized nfc nfd nfkc nfkd", l->current.text))
        walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", node->offset, "IS %s is not supported",
                           l->current.text);
    if (restricted)
        walsift_lexer_reject(l);
    if (walsift_lexer_accept(l, "null")) {
        node->variant = negated;
        return node;
    }
    node->kind = SYNTAX_IS_TRUTH;
    node->variant = lexer_at(l, "true") ? WALSIFT_TRUTH_TRUE : WALSIFT_TRUTH_FALSE;
    if (!walsift_lexer_accept(l, "true") && !walsift_lexer_accept(l, "false")) {
        walsift_lexer_expect(l, "unknown");
        node->variant = WALSIFT_TRUTH_NULL;
    }
    return negate_if(p, negated, node);
}

static syntax *parse_between(sql_parser *p, syntax *node)
{
    node->kind = SYNTAX_BETWEEN;
    if (walsift_lexer_accept(&p->tokens, "symmetric"))
        node->variant |= BETWEEN_SYMMETRIC;
    else
        walsift_lexer_accept(&p->tokens, "asymmetric");
    walsift_syntax_add(p, node, walsift_parse_restricted(p));
    walsift_lexer_expect(&p->tokens, "and");
    return walsift_syntax_add(p, node, parse_right_operand(p, BINDS_PATTERN, false));
}

/* The pattern with its ESCAPE clause, as a call of the function that rewrites it. */
static syntax *parse_pattern(sql_parser *p, bool similar)
{
    syntax *pattern = parse_right_operand(p, BINDS_PATTERN, false);
    bool escaped = walsift_lexer_accept(&p->tokens, "escape");
    if (similar || escaped)
        pattern =
            wrap(p, SYNTAX_FUNCTION, pattern->offset, similar ? "similar_to_escape" : "like_escape", pattern);
    return escaped ? walsift_syntax_add(p, pattern, parse_right_operand(p, BINDS_PATTERN, false)) : pattern;
}

NOINLINE static syntax *parse_predicate(sql_parser *p, syntax *left)
{
    lexer *l = &p->tokens;
    syntax *node = wrap(p, SYNTAX_OPERATOR, l->current.start, NULL, left);
    bool negated = walsift_lexer_accept(l, "not");
    node->variant = negated;
    if (walsift_lexer_accept(l, "between"))
        return parse_between(p, node);
    if (walsift_lexer_accept(l, "in")) {
        node->kind = SYNTAX_IN;
        if (lexer_before(l, "select"))
            return walsift_parse_in_select(p, node, negated);
        walsift_lexer_expect(l, "(");
        walsift_parse_list(p, node);
        walsift_lexer_expect(l, ")");
        return node;
    }
    bool similar = lexer_at(l, "similar");
    const char *denial = similar ? "!~" : lexer_at(l, "like") ? "!~~" : "!~~*";
    node->text = negated ? denial : denial + 1;
    walsift_lexer_advance(l);
    if (similar)
        walsift_lexer_expect(l, "to");
    else if (at_quantifier(l))
        return parse_quantifier(p, node);
    return walsift_syntax_add(p, node, parse_pattern(p, similar));
}

NOINLINE static syntax *parse_time_zone(sql_parser *p, syntax *left)
{
    lexer *l = &p->tokens;
    syntax *node = walsift_syntax_new(p, SYNTAX_FUNCTION, l->current.start, "timezone");
    walsift_lexer_advance(l);
    if (lexer_at(l, "local"))
        walsift_lexer_unsupported(l, node->offset, "AT LOCAL");
    walsift_lexer_expect(l, "time");
    walsift_lexer_expect(l, "zone");
    walsift_syntax_add(p, node, parse_above(p, BINDS_AT, false));
    return walsift_syntax_add(p, node, left);
}

NOINLINE static syntax *parse_suffix(sql_parser *p, syntax *left, precedence level)
{
    uint32_t offset = p->tokens.current.start;
    walsift_lexer_advance(&p->tokens);
    if (level == BINDS_CAST)
        return walsift_parse_cast(p, left, offset);
    return wrap(p, SYNTAX_COLLATE, offset, walsift_parse_catalog_name(p, true), left);
}

/* A minus becomes part of a number, so that the smallest integer keeps its type. */
NOINLINE static syntax *negate_number(sql_parser *p, syntax *number, uint32_t offset)
{
    number->offset = offset;
    if (number->text[0] == '-') {
        number->text++;
        return number;
    }
    size_t size = strlen(number->text) + 1;
    char *text = arena_alloc(p->tokens.memory, size + 1);
    if (!text) {
        walsift_lexer_out_of_memory(&p->tokens);
        return number;
    }
    text[0] = '-';
    memcpy(text + 1, number->text, size);
    number->text = text;
    return number;
}

NOINLINE static syntax *parse_prefixed(sql_parser *p, bool restricted)
{
    lexer *l = &p->tokens;
    if (lexer_at(l, "not")) {
        syntax *node = walsift_syntax_new(p, SYNTAX_NOT, l->current.start, NULL);
        walsift_lexer_advance(l);
        return walsift_syntax_add(p, node, parse_above(p, BINDS_NOT, false));
    }
    precedence level = precedence_here(l, restricted);
    bool minus = lexer_at(l, "-");
    if (level != BINDS_SUM && level != BINDS_OTHER)
        walsift_lexer_reject(l);
    syntax *node = parse_operator_name(p);
    syntax *operand = parse_above(p, level == BINDS_SUM ? BINDS_SIGN : BINDS_OTHER, restricted);
    if (minus && operand->kind == SYNTAX_NUMBER)
        return negate_number(p, operand, node->offset);
    return walsift_syntax_add(p, node, operand);
}

/* An operand with every operator that binds more tightly than `floor`. */
static syntax *parse_above(sql_parser *p, precedence floor, bool restricted)
{
    lexer *l = &p->tokens;
    walsift_parse_descend(p);
    bool prefixed =
        l->current.kind == TOKEN_OPERATOR || at_operator_keyword(l) || (!restricted && lexer_at(l, "not"));
    syntax *node = prefixed ? parse_prefixed(p, restricted) : walsift_parse_primary(p);
    for (precedence level; (level = precedence_here(l, restricted)) > floor;) {
        if (level == BINDS_OR || level == BINDS_AND)
            node = parse_connective(p, node, level);
        else if (level == BINDS_IS)
            node = parse_is(p, node, restricted);
        else if (level == BINDS_PATTERN)
            node = parse_predicate(p, node);
        else if (level == BINDS_AT)
            node = parse_time_zone(p, node);
        else if (level == BINDS_COLLATE || level == BINDS_CAST)
            node = parse_suffix(p, node, level);
        else
            node = parse_binary(p, node, level, restricted);
    }
    p->nesting--;
    return node;
}

syntax *walsift_parse_expression(sql_parser *p)
{
    return parse_above(p, BINDS_NOTHING, false);
}

syntax *walsift_parse_restricted(sql_parser *p)
{
    return parse_above(p, BINDS_NOTHING, true);
}

syntax *walsift_parse_list(sql_parser *p, syntax *parent)
{
    do
        walsift_syntax_add(p, parent, walsift_parse_expression(p));
    while (walsift_lexer_accept(&p->tokens, ","));
    return parent;
}
