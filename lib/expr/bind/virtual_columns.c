/* A virtual generated column is never sent, so a filter computes it, as a publication's does. */
#include "expr/bind.h"

const walsift_column_facts *walsift_find_virtual_column(const binding *b, const char *name,
                                                        const walsift_column_facts *added)
{
    const walsift_column_facts *facts =
        added ? added : walsift_catalog_find_column(b->catalog, b->relation->oid, name);
    return facts && (facts->flags & WALSIFT_COLUMN_VIRTUAL) ? facts : NULL;
}

bound_node *walsift_bind_virtual_column(binding *b, const walsift_column_facts *facts, bound_type type,
                                        uint32_t offset)
{
    if (!facts->default_expression || b->in_virtual_column)
        return walsift_bind_fail(b, "42703", offset, "the expression of virtual column \"%s\" is not known",
                                 facts->name);
    sql_parser parser;
    walsift_expr expr = { .text = facts->default_expression };
    walsift_parse_open(&parser, &expr, &b->memory, b->context.error);
    const syntax *tree = walsift_parse_expression(&parser);
    if (parser.tokens.current.kind != TOKEN_END)
        walsift_lexer_reject(&parser.tokens);
    b->status = walsift_parse_close(&parser);

    /* The server has printed the expression with today's names. */
    uint32_t named_at = b->named_at;
    b->named_at = 0;
    b->uses_facts = b->in_virtual_column = true;
    bound_node *node = b->status == WALSIFT_OK ? walsift_bind_syntax(b, tree) : NULL;
    node = node ? walsift_node_relabel(b, walsift_bind_cast(b, node, type, facts->typmod, 0), type) : NULL;
    b->named_at = named_at;
    b->in_virtual_column = false;
    if (node) {
        walsift_column column = walsift_catalog_stream_column(b->catalog, facts);
        node->collation = NULL;
        walsift_bind_column_collation(b, node, &column);
        node->offset = offset;
    }
    if (b->status == WALSIFT_OK)
        return node;
    walsift_error_prefix(b->context.error, "virtual column \"%s\": ", facts->name);
    if (b->context.error)
        b->context.error->offset = offset;
    return NULL;
}
