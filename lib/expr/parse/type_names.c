/* Names of types, with their modifiers encoded as the server stores them. */
#include "expr/syntax.h"

#include "expr/characters.h"

enum {
    LENGTH_HEADER = 4,
    MAX_LENGTH = 10485760,
    MAX_NUMERIC_PRECISION = 1000,
    MAX_TIME_PRECISION = 6,
    ALL_FIELDS = 0x7fff,
    FULL_PRECISION = 0xffff
};

typedef struct {
    type_name name;
    int32_t modifiers[2];
    uint32_t modifier_count;
    int32_t interval_fields; /* 0 without any. */
    bool length_defaults_to_one;
    bool is_float;
} written_type;

static const struct {
    const char *keyword, *name;
} aliases[] = {
    { "bigint", "int8" }, { "boolean", "bool" }, { "dec", "numeric" }, { "decimal", "numeric" },
    { "int", "int4" },    { "integer", "int4" }, { "real", "float4" }, { "smallint", "int2" },
};

/* From the largest to the smallest, each with its bit in a modifier. */
static const struct {
    const char *keyword;
    int32_t bit;
} interval_fields[] = {
    { "year", 1 << 2 },  { "month", 1 << 1 },   { "day", 1 << 3 },
    { "hour", 1 << 10 }, { "minute", 1 << 11 }, { "second", 1 << 12 },
};

/* False if the parentheses hold anything but one or two integers. */
static bool take_modifiers(lexer *l, written_type *type)
{
    if (!walsift_lexer_accept(l, "("))
        return true;
    do {
        bool negative = walsift_lexer_accept(l, "-");
        if ((l->current.kind != TOKEN_NUMBER && l->current.kind != TOKEN_STRING) || !l->current.text[0] ||
            type->modifier_count == COUNT_OF(type->modifiers))
            return false;
        int32_t value = 0;
        for (const char *digit = l->current.text; *digit; digit++) {
            if (!ascii_is_digit(*digit))
                return false;
            value = value > 8 * MAX_LENGTH ? value : value * 10 + (*digit - '0');
        }
        type->modifiers[type->modifier_count++] = negative ? -value : value;
        walsift_lexer_advance(l);
    } while (walsift_lexer_accept(l, ","));
    return walsift_lexer_accept(l, ")");
}

static size_t interval_field_here(const lexer *l)
{
    size_t field = 0;
    while (field < COUNT_OF(interval_fields) && !lexer_at(l, interval_fields[field].keyword))
        field++;
    return field;
}

static void take_interval_fields(lexer *l, written_type *type)
{
    size_t first = interval_field_here(l);
    size_t last = first;
    if (first == COUNT_OF(interval_fields) || type->modifier_count)
        return;
    walsift_lexer_advance(l);
    if (walsift_lexer_accept(l, "to")) {
        last = interval_field_here(l);
        if (last == COUNT_OF(interval_fields) || last <= first || (first < 2) != (last < 2)) {
            walsift_lexer_reject(l);
            return;
        }
        walsift_lexer_advance(l);
    }
    for (size_t field = first; field <= last; field++)
        type->interval_fields |= interval_fields[field].bit;
    if (last == COUNT_OF(interval_fields) - 1 && !take_modifiers(l, type))
        walsift_lexer_reject(l);
}

static const char *take_keyword_type(lexer *l, written_type *type)
{
    const char *word = walsift_lexer_label(l);
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(word, aliases[i].keyword) == 0)
            return aliases[i].name;
    if (strcmp(word, "double") == 0 && walsift_lexer_accept(l, "precision"))
        return "float8";
    if (strcmp(word, "bit") == 0) {
        type->length_defaults_to_one = !walsift_lexer_accept(l, "varying");
        return type->length_defaults_to_one ? "bit" : "varbit";
    }
    if (strcmp(word, "national") == 0 && (lexer_at(l, "char") || lexer_at(l, "character")))
        word = walsift_lexer_label(l);
    if (walsift_word_listed("char character nchar", word)) {
        type->length_defaults_to_one = !walsift_lexer_accept(l, "varying");
        return type->length_defaults_to_one ? "bpchar" : "varchar";
    }
    type->is_float = strcmp(word, "float") == 0;
    return type->is_float ? "float8" : word;
}

/* False if these tokens are not a type's name. */
static bool take_type(lexer *l, written_type *type)
{
    *type = (written_type){ .name = { .typmod = -1, .offset = l->current.start } };
    if (!walsift_token_is_name(&l->current))
        return false;
    if (lexer_before(l, ".")) {
        type->name.schema = walsift_lexer_name(l);
        walsift_lexer_advance(l);
        if (l->current.kind != TOKEN_WORD && l->current.kind != TOKEN_QUOTED_NAME)
            return false;
    }
    bool keyword = !type->name.schema && l->current.kind == TOKEN_WORD;
    const char *name = keyword ? take_keyword_type(l, type) : walsift_lexer_label(l);
    type->name.name = name;
    if (!take_modifiers(l, type))
        return false;
    if (keyword && walsift_word_listed("time timestamp", name) &&
        (lexer_at(l, "with") || lexer_at(l, "without")) && lexer_before(l, "time")) {
        if (lexer_at(l, "with"))
            type->name.name = strcmp(name, "time") == 0 ? "timetz" : "timestamptz";
        walsift_lexer_advance(l);
        walsift_lexer_advance(l);
        walsift_lexer_expect(l, "zone");
    }
    return true;
}

static bool encode_modifiers(written_type *type)
{
    const char *name = type->name.name;
    int32_t first = type->modifiers[0];
    int32_t scale = type->modifiers[1];
    int32_t precision = first < MAX_TIME_PRECISION ? first : MAX_TIME_PRECISION;
    if (strcmp(name, "numeric") == 0) {
        if (first < 1 || first > MAX_NUMERIC_PRECISION || scale < -MAX_NUMERIC_PRECISION ||
            scale > MAX_NUMERIC_PRECISION)
            return false;
        type->name.typmod = (first << 16 | (int32_t)((uint32_t)scale & 0x7ff)) + LENGTH_HEADER;
        return true;
    }
    if (first < 0 || type->modifier_count > 1)
        return false;
    if (type->is_float) {
        type->name.name = first <= 24 ? "float4" : "float8";
        return first >= 1 && first <= 53;
    }
    if (walsift_word_listed("bpchar varchar", name)) {
        type->name.typmod = first + LENGTH_HEADER;
        return first >= 1 && first <= MAX_LENGTH;
    }
    if (walsift_word_listed("bit varbit", name)) {
        type->name.typmod = first;
        return first >= 1 && first <= 8 * MAX_LENGTH;
    }
    type->name.typmod = precision;
    if (strcmp(name, "interval") == 0)
        type->name.typmod = (type->interval_fields ? type->interval_fields : ALL_FIELDS) << 16 |
                            (type->modifier_count ? precision : FULL_PRECISION);
    return true;
}

static syntax *cast_to(sql_parser *p, written_type *type, syntax *operand, uint32_t offset)
{
    if ((type->modifier_count || type->interval_fields) && !encode_modifiers(type))
        walsift_lexer_fail(&p->tokens, WALSIFT_ERR_SYNTAX, "22023", type->name.offset,
                           "invalid modifier for type %s", type->name.name);
    syntax *node = walsift_syntax_new(p, SYNTAX_CAST, offset, NULL);
    node->type = walsift_arena_copy(p->tokens.memory, &type->name, sizeof type->name);
    if (!node->type)
        walsift_lexer_out_of_memory(&p->tokens);
    return walsift_syntax_add(p, node, operand);
}

syntax *walsift_parse_cast(sql_parser *p, syntax *operand, uint32_t offset)
{
    lexer *l = &p->tokens;
    written_type type;
    if (!take_type(l, &type)) {
        walsift_lexer_reject(l);
        return operand;
    }
    if (lexer_at(l, ".") || strcmp(type.name.name, "setof") == 0)
        walsift_lexer_unsupported(l, type.name.offset, "SETOF, or a database's name, before a type");
    if (strcmp(type.name.name, "interval") == 0)
        take_interval_fields(l, &type);
    if (type.length_defaults_to_one && !type.modifier_count)
        type.modifiers[type.modifier_count++] = 1;
    type.name.array = walsift_lexer_accept(l, "array");
    while (walsift_lexer_accept(l, "[")) {
        if (l->current.kind == TOKEN_NUMBER)
            walsift_lexer_advance(l);
        walsift_lexer_expect(l, "]");
        type.name.array = true;
    }
    return cast_to(p, &type, operand, offset);
}

syntax *walsift_parse_typed_literal(sql_parser *p)
{
    lexer *l = &p->tokens;
    uint32_t start = l->current.start;
    written_type type;
    if (!take_type(l, &type) || l->current.kind != TOKEN_STRING) {
        walsift_lexer_seek(l, start);
        return NULL;
    }
    /* N'abc', with no space, is national character. */
    if (l->current.start == start + 1 && ascii_to_lower(l->text[start]) == 'n')
        type.name.name = "bpchar";
    syntax *literal = walsift_syntax_new(p, SYNTAX_STRING, l->current.start, l->current.text);
    walsift_lexer_advance(l);
    if (strcmp(type.name.name, "interval") == 0)
        take_interval_fields(l, &type);
    return cast_to(p, &type, literal, start);
}
