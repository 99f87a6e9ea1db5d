#include "expr/checksum.h"

#include "base/crc32c.h"
#include "expr/syntax.h"

#include <string.h>

uint32_t walsift_spec_checksum(uint32_t checksum, const walsift_spec *spec)
{
    const char *text = walsift_spec_text(spec);
    checksum = walsift_crc32c(checksum, text, strlen(text) + 1);

    /* Every row filter of a spec has the same parameters. */
    const walsift_expr *where = NULL;
    for (uint32_t i = 0; !where && walsift_spec_table_at(spec, i); i++)
        where = walsift_spec_table_at(spec, i)->where;
    for (uint32_t i = 0; where && i < where->parameter_count; i++) {
        const char *value = where->parameters[i] ? where->parameters[i] : "\xFF"; /* No UTF-8 text is that. */
        checksum = walsift_crc32c(checksum, value, strlen(value) + 1);
    }
    return checksum;
}

bool walsift_expr_has_name(const walsift_expr *expr, const char *name, const walsift_allocator *allocator)
{
    arena memory = { .allocator = allocator };
    lexer l;
    walsift_lexer_open(&l, expr->text, expr->start, &memory, NULL);
    while (l.current.kind != TOKEN_END &&
           (l.current.kind == TOKEN_STRING || strcmp(l.current.text, name) != 0))
        walsift_lexer_advance(&l);
    bool found = l.current.kind != TOKEN_END || l.status != WALSIFT_OK;
    walsift_lexer_close(&l);
    walsift_arena_free(&memory);
    return found;
}
