#include "expr/lexer.h"

#include "expr/characters.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char operator_characters[] = "+-*/<>=~!@#%^&|`?";

/* The keywords that the server does not take for a column's name. */
static const char reserved_words[] =
    "all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate "
    "collation column concurrently constraint create cross current_catalog current_date current_role "
    "current_schema current_time current_timestamp current_user default deferrable desc distinct do else end "
    "except false fetch for foreign freeze from full grant group having ilike in initially inner intersect "
    "into is isnull join lateral leading left like limit localtime localtimestamp natural not notnull null "
    "offset on only or order outer overlaps placing primary references returning right select session_user "
    "similar some symmetric table tablesample then to trailing true union unique user using variadic verbose "
    "when where window with";

void walsift_lexer_fail(lexer *l, walsift_status status, const char *sqlstate, uint32_t offset,
                        const char *format, ...)
{
    if (l->status == WALSIFT_OK) {
        char message[sizeof l->error->message];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        l->status = FAIL_AT(l->error, status, sqlstate, offset, "%s", message);
    }
    l->current = l->following = (token){ .kind = TOKEN_END, .text = "" };
}

void walsift_lexer_out_of_memory(lexer *l)
{
    if (l->status == WALSIFT_OK)
        l->status = FAIL_NOMEM(l->error);
    l->current = l->following = (token){ .kind = TOKEN_END, .text = "" };
}

void walsift_lexer_reject(lexer *l)
{
    const char *spelling = l->text + l->current.start;
    int shown = (int)clip_to_characters(spelling, l->current.end - l->current.start, MAX_NAME_BYTES);
    if (l->current.kind == TOKEN_END)
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", l->current.start, "syntax error at end of input");
    else
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", l->current.start,
                           "syntax error at or near \"%.*s\"", shown, spelling);
}

void walsift_lexer_unsupported(lexer *l, uint32_t offset, const char *what)
{
    walsift_lexer_fail(l, WALSIFT_ERR_UNSUPPORTED, "0A000", offset, "%s is not supported", what);
}

static bool starts_comment(const char *at)
{
    return (at[0] == '-' && at[1] == '-') || (at[0] == '/' && at[1] == '*');
}

static uint32_t skip_block_comment(lexer *l, uint32_t start)
{
    uint32_t at = start;
    for (uint32_t open = 0; l->text[at];) {
        bool opens = l->text[at] == '/' && l->text[at + 1] == '*';
        bool closes = l->text[at] == '*' && l->text[at + 1] == '/';
        at += opens || closes ? 2 : 1;
        open += opens;
        if (closes && --open == 0)
            return at;
    }
    walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", start, "unterminated /* comment");
    return at;
}

uint32_t walsift_lexer_skip_blanks(lexer *l, uint32_t position)
{
    for (;;) {
        while (ascii_is_space(l->text[position]))
            position++;
        if (!starts_comment(l->text + position))
            return position;
        if (l->text[position] == '-')
            position += (uint32_t)strcspn(l->text + position, "\r\n");
        else
            position = skip_block_comment(l, position);
    }
}

static token_kind scan_word(lexer *l)
{
    for (char c; starts_word(c = l->text[l->position]) || ascii_is_digit(c) || c == '$'; l->position++)
        buffer_add_u8(&l->decoded, (uint8_t)ascii_to_lower(c));
    return TOKEN_WORD;
}

static bool is_digit_in(char c, int base)
{
    return hex_value(c) < (unsigned)base;
}

/* An underscore counts only before a digit. */
static void copy_digits(lexer *l, int base)
{
    for (;;) {
        const char *at = l->text + l->position;
        at += at[0] == '_';
        if (!is_digit_in(*at, base))
            return;
        buffer_add(&l->decoded, at, 1);
        l->position = (uint32_t)(at + 1 - l->text);
    }
}

static void scan_prefixed_integer(lexer *l, int base)
{
    uint32_t start = l->position;
    l->position += 2;
    copy_digits(l, base);
    uint64_t value = 0;
    for (size_t i = 0; i < l->decoded.size; i++) {
        if (value > UINT64_MAX / (unsigned)base)
            walsift_lexer_unsupported(l, start, "a non-decimal integer of more than 64 bits");
        value = value * (unsigned)base + hex_value(l->decoded.data[i]);
    }
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, value);
    l->decoded.size = 0;
    buffer_add_text(&l->decoded, digits);
}

static void scan_decimal(lexer *l)
{
    copy_digits(l, 10);
    const char *at = l->text + l->position;
    if (at[0] == '.' && at[1] != '.') {
        buffer_add_u8(&l->decoded, '.');
        l->position++;
        if (ascii_is_digit(at[1]))
            copy_digits(l, 10);
    }
    at = l->text + l->position;
    if (ascii_to_lower(at[0]) != 'e')
        return;
    uint32_t marker = at[1] == '+' || at[1] == '-' ? 2 : 1;
    if (ascii_is_digit(at[marker])) {
        buffer_add(&l->decoded, at, marker);
        l->position += marker;
        copy_digits(l, 10);
    }
}

static int base_of_number(const char *at)
{
    if (at[0] != '0')
        return 10;
    char letter = ascii_to_lower(at[1]);
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    return base != 10 && is_digit_in(at[2 + (at[2] == '_')], base) ? base : 10;
}

static token_kind scan_number(lexer *l, token_kind kind)
{
    uint32_t start = l->position;
    int base = base_of_number(l->text + start);
    if (kind == TOKEN_PARAMETER) {
        l->position++;
        copy_digits(l, 10);
    } else if (base == 10) {
        scan_decimal(l);
    } else {
        scan_prefixed_integer(l, base);
    }
    if (starts_word(l->text[l->position]))
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", start, "trailing junk after a number");
    return kind;
}

static token_kind scan_operator(lexer *l)
{
    const char *at = l->text + l->position;
    uint32_t size = 0;
    bool exotic = false;
    while (at[size] && strchr(operator_characters, at[size]) && !starts_comment(at + size)) {
        exotic = exotic || !strchr("+-*/<>=", at[size]);
        if (++size > MAX_NAME_BYTES) {
            walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", l->position, "operator too long");
            break;
        }
    }
    /* So that a>-1 is two operators. */
    while (!exotic && size > 1 && (at[size - 1] == '+' || at[size - 1] == '-'))
        size--;
    l->position += size;
    buffer_add(&l->decoded, size == 2 && memcmp(at, "!=", 2) == 0 ? "<>" : at, size);
    return size == 2 && memcmp(at, "=>", 2) == 0 ? TOKEN_PUNCTUATION : TOKEN_OPERATOR;
}

static token_kind scan_any(lexer *l)
{
    const char *at = l->text + l->position;
    if (!at[0])
        return TOKEN_END;
    token_kind quoted = walsift_lexer_scan_quoted(l);
    if (quoted != TOKEN_END)
        return quoted;
    if (starts_word(at[0]))
        return scan_word(l);
    if (ascii_is_digit(at[0]) || (at[0] == '.' && ascii_is_digit(at[1])))
        return scan_number(l, TOKEN_NUMBER);
    if (at[0] == '$' && ascii_is_digit(at[1]))
        return scan_number(l, TOKEN_PARAMETER);
    if (strchr(operator_characters, at[0]))
        return scan_operator(l);
    uint32_t size = at[0] == ':' && (at[1] == ':' || at[1] == '=') ? 2 : 1;
    buffer_add(&l->decoded, at, size);
    l->position += size;
    return TOKEN_PUNCTUATION;
}

void walsift_lexer_advance(lexer *l)
{
    if (l->status != WALSIFT_OK)
        return;
    buffer_clear(&l->decoded);
    l->position = walsift_lexer_skip_blanks(l, l->position);
    token next = { .start = l->position };
    next.kind = scan_any(l);
    next.end = l->position;
    walsift_bytes text = buffer_bytes(&l->decoded);
    if (next.kind == TOKEN_WORD || next.kind == TOKEN_QUOTED_NAME)
        text.size = clip_to_characters(text.data, text.size, MAX_NAME_BYTES);
    next.text = walsift_arena_copy(l->memory, text.data, text.size);
    if (!next.text || l->decoded.failed)
        walsift_lexer_out_of_memory(l);
    if (l->status == WALSIFT_OK) {
        l->current = l->following;
        l->following = next;
    }
}

void walsift_lexer_seek(lexer *l, uint32_t offset)
{
    l->position = offset;
    walsift_lexer_advance(l);
    walsift_lexer_advance(l);
}

void walsift_lexer_open(lexer *l, const char *text, uint32_t start, arena *memory, walsift_error *error)
{
    *l = (lexer){ .text = text, .memory = memory, .error = error, .decoded.allocator = memory->allocator };
    walsift_lexer_seek(l, start);
}

void walsift_lexer_close(lexer *l)
{
    walsift_buffer_free(&l->decoded);
}

bool walsift_token_is(const token *t, const char *spelling)
{
    return (t->kind == TOKEN_WORD || t->kind == TOKEN_OPERATOR || t->kind == TOKEN_PUNCTUATION) &&
           t->text[0] == spelling[0] && strcmp(t->text, spelling) == 0;
}

bool walsift_lexer_accept(lexer *l, const char *spelling)
{
    if (!lexer_at(l, spelling))
        return false;
    walsift_lexer_advance(l);
    return true;
}

void walsift_lexer_expect(lexer *l, const char *spelling)
{
    if (!walsift_lexer_accept(l, spelling))
        walsift_lexer_reject(l);
}

bool walsift_word_listed(const char *list, const char *word)
{
    size_t size = strlen(word);
    if (size == 0 || strchr(word, ' '))
        return false;
    for (const char *at = strstr(list, word); at; at = strstr(at + 1, word))
        if ((at == list || at[-1] == ' ') && (at[size] == ' ' || at[size] == '\0'))
            return true;
    return false;
}

bool walsift_token_is_name(const token *t)
{
    return t->kind == TOKEN_QUOTED_NAME ||
           (t->kind == TOKEN_WORD && !walsift_word_listed(reserved_words, t->text));
}

const char *walsift_lexer_label(lexer *l)
{
    if (l->current.kind != TOKEN_WORD && l->current.kind != TOKEN_QUOTED_NAME)
        walsift_lexer_reject(l);
    const char *name = l->current.text;
    walsift_lexer_advance(l);
    return name;
}

const char *walsift_lexer_name(lexer *l)
{
    if (!walsift_token_is_name(&l->current))
        walsift_lexer_reject(l);
    return walsift_lexer_label(l);
}
