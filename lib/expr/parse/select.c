/* Subqueries: one table, a select list and a condition. */
#include "expr/select.h"

enum {
    /* Each subquery is read again for every one around it. */
    MOST_SELECT_DEPTH = 16,
    MOST_SUBQUERIES = 256
};

static void refuse(lexer *l, const char *what, const char *advice)
{
    walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", l->current.start,
                       "%s is not supported in a subquery%s", what, advice);
}

static bool at_word(const lexer *l, const char *list)
{
    return l->current.kind == TOKEN_WORD && walsift_word_listed(list, l->current.text);
}

static const char *parse_alias(lexer *l)
{
    return walsift_lexer_accept(l, "as") || walsift_token_is_name(&l->current) ? walsift_lexer_name(l) : NULL;
}

static void parse_targets(sql_parser *p, select_syntax *select)
{
    lexer *l = &p->tokens;
    select->targets = walsift_syntax_new(p, SYNTAX_ROW, l->current.start, NULL);
    if (walsift_lexer_accept(l, "distinct") && lexer_at(l, "on"))
        refuse(l, "DISTINCT ON", "");
    walsift_lexer_accept(l, "all");
    if (lexer_at(l, "from"))
        return;
    do {
        if (lexer_at(l, "*") && !select->described.is_for_exists)
            refuse(l, "SELECT *", "; name the columns");
        if (walsift_lexer_accept(l, "*"))
            continue;
        walsift_syntax_add(p, select->targets, walsift_parse_expression(p));
        parse_alias(l);
    } while (walsift_lexer_accept(l, ","));
}

static void parse_from(lexer *l, select_syntax *select)
{
    if (lexer_at(l, ")") || lexer_at(l, "where"))
        refuse(l, "a SELECT without FROM", "");
    walsift_lexer_expect(l, "from");
    if (lexer_at(l, "(") || lexer_at(l, "lateral") || (lexer_before(l, "(") && !lexer_at(l, "only")))
        refuse(l, "reading anything but a table", "");
    walsift_parse_table_name(l, &select->described.table);
    select->alias = parse_alias(l);
    if (lexer_at(l, ",") || at_word(l, "join inner left right full cross natural"))
        refuse(l, "a join", "; nest another IN (SELECT ...) or EXISTS in its WHERE");
}

static void parse_rest(lexer *l, bool is_for_exists)
{
    if (is_for_exists && lexer_at(l, "limit") && l->following.kind == TOKEN_NUMBER &&
        strcmp(l->following.text, "1") == 0) {
        walsift_lexer_advance(l);
        walsift_lexer_advance(l);
    }
    if (lexer_at(l, "union"))
        refuse(l, "UNION", "; join two subqueries with OR");
    if (at_word(l, "intersect except"))
        refuse(l, "a set operation", "; join two subqueries with AND");
    if (at_word(l, "group having window order limit offset fetch for tablesample"))
        refuse(l, "a clause other than FROM and WHERE", "");
}

select_syntax *walsift_parse_select(sql_parser *p, bool is_for_exists)
{
    lexer *l = &p->tokens;
    select_syntax *select = arena_alloc(l->memory, sizeof *select);
    if (!select) {
        walsift_lexer_out_of_memory(l);
        return NULL;
    }
    *select = (select_syntax){
        .described = { { .struct_size = sizeof(walsift_spec_table) }, l->current.start, 0, is_for_exists }
    };
    *(p->last_select ? &p->last_select->next : &p->first_select) = select;
    p->last_select = select;
    if (++p->select_count > MOST_SUBQUERIES || ++p->select_depth > MOST_SELECT_DEPTH)
        walsift_lexer_fail(l, WALSIFT_ERR_LIMIT, "54001", l->current.start,
                           "a row filter may have %d subqueries, nested at most %d levels deep",
                           MOST_SUBQUERIES, MOST_SELECT_DEPTH);
    if (at_word(l, "with values table") || lexer_at(l, "("))
        refuse(l, "anything but a plain SELECT", "");
    walsift_lexer_expect(l, "select");
    parse_targets(p, select);
    parse_from(l, select);
    if (walsift_lexer_accept(l, "where"))
        select->where = walsift_parse_expression(p);
    parse_rest(l, is_for_exists);
    select->described.end = l->current.start;
    p->select_depth--;
    return l->status == WALSIFT_OK ? select : NULL;
}

static syntax *parse_in_parentheses(sql_parser *p, syntax *node)
{
    lexer *l = &p->tokens;
    if (!p->allows_subqueries)
        walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", l->following.start,
                           "subqueries are not supported here: " SUBQUERIES_NEED_STATE);
    walsift_lexer_expect(l, "(");
    select_syntax *select = walsift_parse_select(p, node->count == 0);
    walsift_lexer_expect(l, ")");
    if (!select)
        return node;
    node->kind = SYNTAX_SUBQUERY;
    node->select = select;
    uint16_t inner = select->where && select->where->height > select->targets->height
                         ? select->where->height
                         : select->targets->height;
    node->height = node->height > inner ? node->height : (uint16_t)(inner + 1);
    return node;
}

syntax *walsift_parse_exists(sql_parser *p)
{
    syntax *node = walsift_syntax_new(p, SYNTAX_NULL, p->tokens.current.start, NULL);
    walsift_lexer_advance(&p->tokens);
    return parse_in_parentheses(p, node);
}

syntax *walsift_parse_in_select(sql_parser *p, syntax *node, bool negated)
{
    if (node->kind == SYNTAX_QUANTIFIED && strcmp(node->text, negated ? "<>" : "=") != 0)
        walsift_lexer_unsupported(&p->tokens, node->offset,
                                  "comparing with a subquery by anything but = ANY and <> ALL");
    node = parse_in_parentheses(p, node);
    return negated ? walsift_syntax_add(p, walsift_syntax_new(p, SYNTAX_NOT, node->offset, NULL), node)
                   : node;
}

walsift_status walsift_subquery_identify(const walsift_expr *where, const spec_subquery *subquery,
                                         buffer *out, walsift_error *error)
{
    arena memory = { .allocator = out->allocator };
    lexer l;
    buffer_add_u8(out, subquery->is_for_exists);
    for (walsift_lexer_open(&l, where->text, subquery->start, &memory, error);
         l.current.kind != TOKEN_END && l.current.start < subquery->end; walsift_lexer_advance(&l)) {
        token t = l.current;
        /* The parser has seen to it that there is such a parameter. */
        if (t.kind == TOKEN_PARAMETER) {
            size_t number = 0;
            for (; *t.text; t.text++)
                number = number * 10 + (size_t)(*t.text - '0');
            t.text = where->parameters[number - 1];
            t.kind = t.text ? TOKEN_STRING : TOKEN_WORD;
        }
        buffer_add_u8(out, (uint8_t)t.kind);
        buffer_add_string(out, t.text ? t.text : "null");
    }
    walsift_lexer_close(&l);
    walsift_arena_free(&memory);
    return l.status == WALSIFT_OK && out->failed ? FAIL_NOMEM(error) : l.status;
}
