/* The tokens that have quotes: strings in their four spellings, and quoted names. */
#include "expr/lexer.h"

#include "expr/characters.h"

static void fail_syntax(lexer *l, uint32_t offset, const char *message)
{
    walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "42601", offset, "%s", message);
}

/* Two strings with only space between them are one, if that space holds a line break. */
static bool continue_string(lexer *l)
{
    bool line_break = false;
    const char *at = l->text + l->position;
    while (ascii_is_space(*at) || (at[0] == '-' && at[1] == '-')) {
        line_break = line_break || *at == '\n' || *at == '\r';
        at += *at == '-' ? strcspn(at, "\r\n") : 1;
    }
    if (!line_break || *at != '\'')
        return false;
    l->position = (uint32_t)(at + 1 - l->text);
    return true;
}

/* Takes up to `most` digits, and says how many there were. */
static int take_digits(const char **at, int base, int most, uint32_t *value)
{
    int count = 0;
    for (*value = 0; count < most && hex_value(**at) < (unsigned)base; count++)
        *value = *value * (uint32_t)base + hex_value(*(*at)++);
    return count;
}

/* Reads \uXXXX or \UXXXXXXXX; in a U& token, \XXXX or \+XXXXXX with its own escape character. */
static bool take_code_unit(const char **at, char escape, bool lettered, uint32_t *unit)
{
    if (**at != escape)
        return false;
    char marker = *++*at;
    if (lettered && marker != 'u' && marker != 'U')
        return false;
    int digits = lettered && marker == 'U' ? 8 : !lettered && marker == '+' ? 6 : 4;
    *at += lettered || marker == '+';
    return take_digits(at, 16, digits, unit) == digits;
}

static void decode_code_point(lexer *l, const char **at, char escape, bool lettered, uint32_t offset)
{
    uint32_t code = 0;
    uint32_t low = 0;
    if (!take_code_unit(at, escape, lettered, &code)) {
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, lettered ? "22025" : "42601", offset,
                           "invalid Unicode escape");
        return;
    }
    if (code >> 10 == 0x36 && take_code_unit(at, escape, lettered, &low) && low >> 10 == 0x37)
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    if (code >> 11 == 0x1b)
        fail_syntax(l, offset, "invalid Unicode surrogate pair");
    else if (code == 0 || code > 0x10ffff)
        fail_syntax(l, offset, "invalid Unicode escape value");
    else
        buffer_add_character(&l->decoded, code);
}

static void decode_backslash(lexer *l)
{
    static const char letters[] = "bfnrtv";
    const char *at = l->text + l->position;
    char c = at[1];
    if (c == 'u' || c == 'U') {
        decode_code_point(l, &at, '\\', true, l->position);
    } else {
        uint32_t byte = (unsigned char)c;
        const char *letter = strchr(letters, c);
        at += c >= '0' && c <= '7' ? 1 : 2;
        if (c >= '0' && c <= '7')
            take_digits(&at, 8, 3, &byte);
        else if (c == 'x' && hex_value(*at) < 16)
            take_digits(&at, 16, 2, &byte);
        else if (letter)
            byte = (unsigned char)"\b\f\n\r\t\v"[letter - letters];
        buffer_add_u8(&l->decoded, (uint8_t)byte);
    }
    l->position = (uint32_t)(at - l->text);
}

static void scan_between_quotes(lexer *l, uint32_t start, bool backslashes)
{
    char quote = l->text[l->position++];
    while (l->status == WALSIFT_OK) {
        const char *at = l->text + l->position;
        if (!at[0]) {
            fail_syntax(l, start,
                        quote == '"' ? "unterminated quoted identifier" : "unterminated quoted string");
        } else if (backslashes && at[0] == '\\' && at[1]) {
            decode_backslash(l);
        } else if (at[0] != quote || at[1] == quote) {
            buffer_add(&l->decoded, at, 1);
            l->position += at[0] == quote ? 2 : 1;
        } else {
            l->position++;
            if (quote == '"' || !continue_string(l))
                return;
        }
    }
}

static char scan_escape_clause(lexer *l)
{
    static const char keyword[] = "uescape";
    uint32_t at = walsift_lexer_skip_blanks(l, l->position);
    for (const char *letter = keyword; *letter; letter++)
        if (ascii_to_lower(l->text[at++]) != *letter)
            return '\\';
    at = walsift_lexer_skip_blanks(l, at);
    const char *quoted = l->text + at;
    if (quoted[0] != '\'' || !quoted[1] || quoted[2] != '\'' || hex_value(quoted[1]) < 16 ||
        ascii_is_space(quoted[1]) || strchr("+'\"", quoted[1])) {
        fail_syntax(l, at, "invalid Unicode escape character");
        return '\\';
    }
    l->position = at + 3;
    return quoted[1];
}

static void decode_unicode_escapes(lexer *l, uint32_t start)
{
    char escape = scan_escape_clause(l);
    const char *raw = walsift_arena_copy(l->memory, l->decoded.data, l->decoded.size);
    if (!raw) {
        walsift_lexer_out_of_memory(l);
        return;
    }
    l->decoded.size = 0;
    for (const char *at = raw; *at && l->status == WALSIFT_OK;) {
        if (at[0] == escape && at[1] != escape) {
            decode_code_point(l, &at, escape, false, start + (uint32_t)(at - raw) + 3);
        } else {
            buffer_add(&l->decoded, at, 1);
            at += at[0] == escape ? 2 : 1;
        }
    }
}

static token_kind scan_dollar_quoted(lexer *l)
{
    const char *tag = l->text + l->position;
    size_t size = 1;
    while (starts_word(tag[size]) || (size > 1 && ascii_is_digit(tag[size])))
        size++;
    if (tag[size++] != '$')
        return TOKEN_END;
    const char *end = strchr(tag + size, '$');
    while (end && strncmp(end, tag, size) != 0)
        end = strchr(end + 1, '$');
    if (end) {
        buffer_add(&l->decoded, tag + size, (size_t)(end - tag) - size);
        l->position = (uint32_t)(end + size - l->text);
    } else {
        fail_syntax(l, l->position, "unterminated dollar-quoted string");
    }
    return TOKEN_STRING;
}

token_kind walsift_lexer_scan_quoted(lexer *l)
{
    uint32_t start = l->position;
    const char *at = l->text + start;
    char prefix = ascii_to_lower(at[0]);
    if (prefix == '$')
        return scan_dollar_quoted(l);
    if ((prefix == 'b' || prefix == 'x') && at[1] == '\'') {
        buffer_add_u8(&l->decoded, (uint8_t)prefix);
        l->position++;
        scan_between_quotes(l, start, false);
        return TOKEN_BIT_STRING;
    }

    bool unicode = prefix == 'u' && at[1] == '&';
    bool backslashes = prefix == 'e' && at[1] == '\'';
    uint32_t skipped = unicode ? 2 : backslashes;
    char quote = at[skipped];
    if (quote != '\'' && quote != '"')
        return TOKEN_END;
    l->position += skipped;
    scan_between_quotes(l, start, backslashes);
    if (unicode)
        decode_unicode_escapes(l, start);
    if (l->decoded.failed)
        walsift_lexer_out_of_memory(l);

    walsift_bytes text = buffer_bytes(&l->decoded);
    if (quote == '"' && text.size == 0)
        fail_syntax(l, start, "zero-length delimited identifier");
    if (backslashes && valid_text_size(text.data, text.size) != text.size)
        walsift_lexer_fail(l, WALSIFT_ERR_SYNTAX, "22021", start,
                           "invalid byte sequence for encoding \"UTF8\"");
    return quote == '"' ? TOKEN_QUOTED_NAME : TOKEN_STRING;
}
