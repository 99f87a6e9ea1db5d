#include "expr/terms.h"

#include "expr/syntax.h"

walsift_bytes walsift_expr_whole_term(const walsift_expr *expr, arena *memory)
{
    sql_parser parser;
    walsift_parse_open(&parser, expr, memory, NULL);
    uint32_t start = parser.tokens.current.start, end = start;
    walsift_parse_expression(&parser);
    uint32_t next = parser.tokens.current.start;
    /* Comments can follow the last token. */
    for (walsift_lexer_seek(&parser.tokens, start);
         parser.tokens.current.kind != TOKEN_END && parser.tokens.current.start < next;
         walsift_lexer_advance(&parser.tokens))
        end = parser.tokens.current.end;
    return (walsift_bytes){ expr->text + start,
                            walsift_parse_close(&parser) == WALSIFT_OK ? end - start : 0 };
}

static void add_part(buffer *parts, const lexer *l, uint32_t start, uint32_t end)
{
    buffer_add(parts, &(walsift_bytes){ l->text + start, end - start }, sizeof(walsift_bytes));
}

/* Splits at each `word` outside brackets and CASE. Returns whether one pair of parentheses holds it all. */
static bool split_at(lexer *l, walsift_bytes term, const char *word, buffer *parts)
{
    uint32_t start = (uint32_t)(term.data - l->text), end = start + (uint32_t)term.size, last_end = start;
    unsigned depth = 0, open_betweens = 0;
    buffer_clear(parts);
    walsift_lexer_seek(l, start);
    bool is_enclosed = lexer_at(l, "(");
    for (bool is_label = false; l->current.kind != TOKEN_END && l->current.start < end;
         walsift_lexer_advance(l)) {
        bool opens = lexer_at(l, "(") || lexer_at(l, "[") || (!is_label && lexer_at(l, "case"));
        bool closes = lexer_at(l, ")") || lexer_at(l, "]") || (!is_label && lexer_at(l, "end"));
        bool is_outside = depth == 0 && !is_label;
        depth += (unsigned)opens - (unsigned)closes;
        is_enclosed &= depth > 0 || l->current.end == end;
        if (is_outside && lexer_at(l, "between")) {
            open_betweens++;
        } else if (is_outside && open_betweens && lexer_at(l, "and")) {
            open_betweens--;
        } else if (is_outside && lexer_at(l, word)) {
            add_part(parts, l, start, last_end);
            start = l->following.start;
        }
        is_label = lexer_at(l, ".");
        last_end = l->current.end;
    }
    add_part(parts, l, start, last_end);
    return is_enclosed;
}

static walsift_bytes inside_parentheses(lexer *l, walsift_bytes term)
{
    walsift_lexer_seek(l, (uint32_t)(term.data - l->text));
    const char *start = l->text + l->following.start;
    const char *end = start;
    for (walsift_lexer_advance(l);
         l->current.kind != TOKEN_END && l->text + l->current.end < term.data + term.size;
         walsift_lexer_advance(l))
        end = l->text + l->current.end;
    return (walsift_bytes){ start, (size_t)(end - start) };
}

term_joint walsift_expr_split_term(const walsift_expr *expr, walsift_bytes term, arena *memory, buffer *parts)
{
    lexer l;
    walsift_lexer_open(&l, expr->text, expr->start, memory, NULL);
    while (split_at(&l, term, "or", parts) && l.status == WALSIFT_OK)
        term = inside_parentheses(&l, term);
    term_joint joint = JOINED_BY_OR;
    if (parts->size <= sizeof term) {
        split_at(&l, term, "and", parts);
        joint = parts->size > sizeof term ? JOINED_BY_AND : JOINED_BY_NOTHING;
    }
    parts->failed |= l.status != WALSIFT_OK;
    walsift_lexer_close(&l);
    return parts->failed ? JOINED_BY_NOTHING : joint;
}

walsift_status walsift_term_program_new(const walsift_expr *expr, walsift_bytes term, arena *memory,
                                        const walsift_relation *relation,
                                        const walsift_program_options *options, walsift_program **out)
{
    walsift_expr alone = *expr;
    /* Subqueries are known by their offsets, so those stay. */
    const char *start = expr->scope ? expr->text : term.data;
    alone.start = (uint32_t)(term.data - start);
    alone.text = walsift_arena_copy(memory, start, alone.start + term.size);
    *out = NULL;
    return alone.text ? walsift_program_new(&alone, relation, options, out, NULL) : WALSIFT_ERR_NOMEM;
}
