/* SQL text as tokens, by the server's spelling rules. */
#ifndef WALSIFT_EXPR_LEXER_H
#define WALSIFT_EXPR_LEXER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

enum {
    MAX_TEXT_BYTES = 16 * 1024 * 1024,
    MAX_NAME_BYTES = 63
};

typedef enum {
    TOKEN_END,
    TOKEN_WORD,        /* Folded to lower case; may be a keyword. */
    TOKEN_QUOTED_NAME, /* Never a keyword. */
    TOKEN_STRING,
    TOKEN_BIT_STRING, /* Its digits, after a b or an x. */
    TOKEN_NUMBER,     /* In decimal, without underscores. */
    TOKEN_PARAMETER,  /* Its digits. */
    TOKEN_OPERATOR,
    TOKEN_PUNCTUATION
} token_kind;

typedef struct {
    token_kind kind;
    uint32_t start, end;
    const char *text; /* Decoded and terminated. */
} token;

/* The first failure sticks, and every later token is the end; so a parser checks `status` once. */
typedef struct {
    const char *text;
    arena *memory;
    walsift_error *error;
    walsift_status status;
    uint32_t position;
    buffer decoded;
    token current, following;
} lexer;

/* `text` is valid UTF-8. Tokens last as long as `memory`. */
void walsift_lexer_open(lexer *l, const char *text, uint32_t start, arena *memory, walsift_error *error);
void walsift_lexer_close(lexer *l);

void walsift_lexer_advance(lexer *l);
void walsift_lexer_seek(lexer *l, uint32_t offset);

COLD void walsift_lexer_fail(lexer *l, walsift_status status, const char *sqlstate, uint32_t offset,
                             const char *format, ...) PRINTF_LIKE(5, 6);
/* A syntax error at the current token. */
COLD void walsift_lexer_reject(lexer *l);
COLD void walsift_lexer_unsupported(lexer *l, uint32_t offset, const char *what);
COLD void walsift_lexer_out_of_memory(lexer *l);

/* Whether the token is this keyword, operator or punctuation. */
bool walsift_token_is(const token *t, const char *spelling);
bool walsift_lexer_accept(lexer *l, const char *spelling);
void walsift_lexer_expect(lexer *l, const char *spelling);

/* Whether `word` is in a list whose words are separated by single spaces. */
bool walsift_word_listed(const char *list, const char *word);

/* Whether the token can name a column, a table or a schema. */
bool walsift_token_is_name(const token *t);
/* These take a name, and give "" after a failure. After a dot, any keyword is a name. */
const char *walsift_lexer_name(lexer *l);
const char *walsift_lexer_label(lexer *l);

/* Decodes the string or quoted name at `position` into `decoded`. TOKEN_END if there is none. */
token_kind walsift_lexer_scan_quoted(lexer *l);
/* The first byte from `position` on that is neither space nor comment. */
uint32_t walsift_lexer_skip_blanks(lexer *l, uint32_t position);

static inline bool starts_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (unsigned char)c >= 0x80;
}

static inline bool lexer_at(const lexer *l, const char *spelling)
{
    return walsift_token_is(&l->current, spelling);
}

static inline bool lexer_before(const lexer *l, const char *spelling)
{
    return walsift_token_is(&l->following, spelling);
}

#endif
