/* The tokens of jsonpath. Spellings that the server's versions read differently are not supported. */
#include "types/json_types.h"
#include "types/jsonpath.h"
#include "types/text_builder.h"

static bool is_blank(char c)
{
    return c != '\v' && ascii_is_space(c);
}

static bool is_in_word(char c)
{
    return !is_blank(c) && !strchr("?%$.[]{}()|&!=<>@#,*:-+/\\\"", c);
}

static walsift_status refuse(const char *what, type_context *context)
{
    return FAIL_UNSUPPORTED(context, "%s is not supported in a jsonpath", what);
}

/* Respells the string as JSON, which has fewer escapes and no raw control characters. */
static walsift_status take_string(scanner *s, walsift_bytes *out, type_context *context)
{
    text_builder json = { .context = context };
    text_add_char(&json, *s->at++);
    while (!scan_done(s) && *s->at != '"') {
        bool escaped = scan_take(s, '\\');
        char c = scan_peek(s);
        if (escaped && (c == 'x' || c == 'v' || (uint8_t)c < ' '))
            return refuse("this escape", context);
        s->at++;
        char control[] = "\\u00XX";
        put_hex_byte(control + 4, (uint8_t)c);
        text_add(&json, escaped && strchr("bfnrtu\"\\", c) ? "\\" : "");
        walsift_text_add(&json, (uint8_t)c < ' ' ? bytes_of(control) : (walsift_bytes){ &c, 1 });
    }
    if (!scan_take(s, '"'))
        return FAIL_VALUE(context, "42601", "unterminated quoted string in jsonpath input");
    text_add(&json, "\"");
    TRY(text_finish(&json, out));
    walsift_status status = walsift_jsonb_normalize(*out, out, context);
    return status == WALSIFT_ERR_VALUE ? refuse("this Unicode escape", context) : status;
}

static walsift_status take_number(scanner *s, walsift_bytes *out, type_context *context)
{
    const char *start = s->at;
    bool plain = scan_take(s, '0') || scan_while(s, ascii_is_digit).size;
    if (scan_take(s, '.'))
        plain = plain && scan_while(s, ascii_is_digit).size;
    if (scan_take(s, 'e') || scan_take(s, 'E')) {
        scan_minus(s);
        plain = plain && scan_while(s, ascii_is_digit).size;
    }
    *out = bytes_between(start, s->at);
    return plain && (scan_done(s) || !is_in_word(*s->at)) ? WALSIFT_OK
                                                          : refuse("this spelling of a number", context);
}

walsift_status walsift_jsonpath_next_token(scanner *s, path_token *out, type_context *context)
{
    static const char *const pairs[] = { "&&", "||", "**", "<=", ">=", "==", "<>", "!=" };
    scan_while(s, is_blank);
    *out = (path_token){ PATH_TOKEN_END, scan_rest(s) };
    if (scan_done(s))
        return WALSIFT_OK;
    count_work(context, STEP_WORK);
    char first = scan_peek(s), second = scan_peek_at(s, 1);
    if (first == '\\' || (first == '/' && second == '*'))
        return refuse(first == '/' ? "a comment" : "an escape outside quotes", context);
    if (ascii_is_digit(first) || (first == '.' && ascii_is_digit(second))) {
        out->kind = PATH_TOKEN_NUMBER;
        return take_number(s, &out->text, context);
    }
    bool is_variable = first == '$' && (second == '"' || is_in_word(second));
    s->at += is_variable;
    if (*s->at == '"') {
        out->kind = is_variable ? PATH_TOKEN_VARIABLE : PATH_TOKEN_STRING;
        TRY(take_string(s, &out->text, context));
        return is_variable ? walsift_json_unescape(json_inside(out->text), &out->text, context) : WALSIFT_OK;
    }
    if (is_in_word(*s->at)) {
        *out = (path_token){ is_variable ? PATH_TOKEN_VARIABLE : PATH_TOKEN_WORD, scan_while(s, is_in_word) };
        return scan_peek(s) == '/' && scan_peek_at(s, 1) == '*' ? refuse("a comment", context) : WALSIFT_OK;
    }
    *out = (path_token){ PATH_TOKEN_MARK, { s->at, 1 } };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        out->text.size += first == pairs[i][0] && second == pairs[i][1];
    s->at += out->text.size;
    return WALSIFT_OK;
}
