#include "expr/expr_text.h"

#include "base/options.h"
#include "expr/characters.h"

typedef struct {
    walsift_expr public;
    walsift_allocator allocator;
} expr_object;

static walsift_status check_parameters(const walsift_expr *expr, walsift_error *error)
{
    if (expr->parameter_count && !expr->parameters)
        return FAIL(error, WALSIFT_ERR_USAGE, "parameter_count is set, but parameters is NULL");
    for (uint32_t i = 0; i < expr->parameter_count; i++) {
        const char *value = expr->parameters[i] ? expr->parameters[i] : "";
        size_t size = strnlen(value, MAX_TEXT_BYTES + 1);
        if (size > MAX_TEXT_BYTES)
            return FAIL_SQL(error, WALSIFT_ERR_LIMIT, "54000", "parameter $%u is longer than %d bytes", i + 1,
                            MAX_TEXT_BYTES);
        if (valid_text_size(value, size) != size)
            return FAIL_SQL(error, WALSIFT_ERR_SYNTAX, "22021", "parameter $%u is not valid UTF-8", i + 1);
    }
    return WALSIFT_OK;
}

walsift_status walsift_expr_check(const char *text, const walsift_expr_options *options, walsift_expr *expr,
                                  walsift_allocator *allocator, walsift_error *error)
{
    walsift_expr_options settings;
    TRY(walsift_options_load(&settings, sizeof settings, options, error));
    if (!text)
        return FAIL(error, WALSIFT_ERR_USAGE, "the text to parse is NULL");
    size_t size = strnlen(text, MAX_TEXT_BYTES + 1);
    if (size > MAX_TEXT_BYTES)
        return FAIL_SQL(error, WALSIFT_ERR_LIMIT, "54000", "the text is longer than %d bytes",
                        MAX_TEXT_BYTES);
    size_t valid = valid_text_size(text, size);
    if (valid != size)
        return FAIL_AT(error, WALSIFT_ERR_SYNTAX, "22021", valid,
                       "invalid byte sequence for encoding \"UTF8\"");
    *expr = (walsift_expr){ text, settings.parameters, settings.parameter_count, 0, NULL };
    *allocator = allocator_or_default(settings.allocator);
    return check_parameters(expr, error);
}

walsift_expr walsift_expr_pack(pack *p, const walsift_expr *expr)
{
    const char **parameters = pack_add(p, NULL, expr->parameter_count * sizeof *parameters);
    for (uint32_t i = 0; i < expr->parameter_count; i++) {
        const char *value = pack_string(p, expr->parameters[i]);
        if (parameters)
            parameters[i] = value;
    }
    return (walsift_expr){ pack_string(p, expr->text), parameters, expr->parameter_count, 0, NULL };
}

static walsift_status check_syntax(const walsift_expr *expr, const walsift_allocator *allocator,
                                   walsift_error *error)
{
    arena memory = { .allocator = allocator };
    sql_parser parser;
    walsift_parse_open(&parser, expr, &memory, error);
    walsift_parse_expression(&parser);
    if (parser.tokens.current.kind != TOKEN_END)
        walsift_lexer_reject(&parser.tokens);
    walsift_arena_free(&memory);
    return walsift_parse_close(&parser);
}

walsift_status walsift_expr_new(const char *text, const walsift_expr_options *options, walsift_expr **out,
                                walsift_error *error)
{
    *out = NULL;
    walsift_expr expr;
    walsift_allocator allocator;
    TRY(walsift_expr_check(text, options, &expr, &allocator, error));
    TRY(check_syntax(&expr, &allocator, error));

    pack p = { .size = sizeof(expr_object) };
    walsift_expr_pack(&p, &expr);
    if (!pack_allocate(&p, &allocator))
        return FAIL_NOMEM(error);
    expr_object *object = pack_add(&p, NULL, sizeof *object);
    *object = (expr_object){ walsift_expr_pack(&p, &expr), allocator };
    *out = &object->public;
    return WALSIFT_OK;
}

void walsift_expr_free(walsift_expr *expr)
{
    if (expr)
        walsift_dealloc(&((expr_object *)expr)->allocator, expr);
}
