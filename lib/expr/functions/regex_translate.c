/*
 * The server's regular expressions in PCRE2's syntax. Nothing is passed through: each literal becomes a code
 * point, and each class and each case-insensitive letter an explicit set, so PCRE2's own tables play no part.
 */
#include "expr/pattern.h"

#include "expr/characters.h"
#include "expr/collation.h"

#include <stdio.h>
#include <wctype.h>

enum {
    MAX_REPEATS = 255,
    /* PCRE2 compiles groups by recursion. */
    MAX_GROUP_DEPTH = 32,
    /* Far above what PCRE2 can compile. */
    MAX_TRANSLATED_BYTES = 1024 * 1024,
    LAST_CONTROL = 0x9f
};

typedef struct {
    scanner in;
    buffer *out;
    const collation *rules;
    type_context *context;
    bool any_case;
    bool stops_at_newline; /* For the dot and for negated brackets. */
    bool anchors_at_newline;
    bool repeatable; /* The last thing was an atom. */
    uint32_t depth;
    uint64_t lookarounds; /* A bit for each open group. */
} translator;

static walsift_status invalid(translator *t, const char *reason)
{
    return FAIL_VALUE(t->context, "2201B", "invalid regular expression: %s", reason);
}

static walsift_status unsupported(translator *t, const char *what)
{
    return FAIL_UNSUPPORTED(t->context, "%s in a regular expression is not supported", what);
}

static walsift_status need_collation(translator *t)
{
    return t->rules && t->rules->refusal ? FAIL_UNSUPPORTED(t->context, "%s", t->rules->refusal) : WALSIFT_OK;
}

static bool take_text(translator *t, const char *text)
{
    size_t size = strlen(text);
    bool found = scan_rest(&t->in).size >= size && memcmp(t->in.at, text, size) == 0;
    t->in.at += found ? size : 0;
    return found;
}

static void put_range(translator *t, uint32_t first, uint32_t last)
{
    char text[32];
    (void)snprintf(text, sizeof text, first == last ? "\\x{%x}" : "\\x{%x}-\\x{%x}", first, last);
    buffer_add_text(t->out, text);
}

/* The ASCII members of each class, as pairs of first and last. `fixed` ones are the same in every locale. */
static const struct character_class {
    const char *name, *ranges;
    bool fixed;
} classes[] = {
    { "alnum", "09AZaz", false },
    { "alpha", "AZaz", false },
    { "ascii", "\x01\x7f", true },
    { "blank", "\t\t  ", true },
    { "cntrl", "\x01\x1f\x7f\x9f", true },
    { "digit", "09", false },
    { "graph", "!~", false },
    { "lower", "az", false },
    { "print", " ~", false },
    { "punct", "!/:@[`{~", false },
    { "space", "\t\r  ", false },
    { "upper", "AZ", false },
    { "word", "09AZ__az", false },
    { "xdigit", "09AFaf", true },
};

static bool in_ranges(const char *ranges, uint32_t code)
{
    for (; *ranges; ranges += 2)
        if (code >= (unsigned char)ranges[0] && code <= (unsigned char)ranges[1])
            return true;
    return false;
}

/* The members of a class, or the others, for the inside of a bracket. */
static void put_members(translator *t, const struct character_class *class, bool complement)
{
    bool word = strcmp(class->name, "word") == 0;
    wctype_t local = t->rules && !class->fixed ? wctype_l(word ? "alnum" : class->name, t->rules->locale) : 0;
    uint32_t first = 0, last_checked = local ? MAX_CODE_POINT : LAST_CONTROL + 1;
    for (uint32_t code = 1; code <= last_checked; code++) {
        if (is_surrogate(code))
            continue;
        bool member = local ? iswctype_l(code, local, t->rules->locale) || (word && code == '_')
                            : in_ranges(class->ranges, code);
        if (member != complement && !first)
            first = code;
        if (member == complement && first) {
            put_range(t, first, is_surrogate(code - 1) ? 0xd7ff : code - 1);
            first = 0;
        }
    }
    if (first)
        put_range(t, first, MAX_CODE_POINT);
}

static walsift_status put_class(translator *t, walsift_bytes name, bool complement)
{
    if (t->any_case && (!bytes_compare(name, bytes_of("lower")) || !bytes_compare(name, bytes_of("upper"))))
        name = bytes_of("alpha");
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (bytes_compare(name, bytes_of(classes[i].name)) != 0)
            continue;
        if (!classes[i].fixed)
            TRY(need_collation(t));
        put_members(t, &classes[i], complement);
        return WALSIFT_OK;
    }
    return invalid(t, "invalid character class");
}

/* \d, \s and \w, and their capitals. */
static bool at_class_escape(const translator *t)
{
    char letter = ascii_to_lower(scan_peek_at(&t->in, 1));
    return scan_peek(&t->in) == '\\' && (letter == 'd' || letter == 's' || letter == 'w');
}

static walsift_status put_class_escape(translator *t)
{
    char letter = t->in.at[1], lower = ascii_to_lower(letter);
    t->in.at += 2;
    return put_class(t, bytes_of(lower == 'd' ? "digit" : lower == 's' ? "space" : "word"), letter != lower);
}

/* A W in the template stands for a word character. */
static walsift_status put_word_constraint(translator *t, const char *template)
{
    for (; *template; template ++) {
        if (*template == 'W')
            TRY(put_class(t, bytes_of("word"), false));
        else
            buffer_add(t->out, template, 1);
    }
    return WALSIFT_OK;
}

static walsift_status take_code(translator *t, unsigned base, size_t fewest, size_t most, uint32_t *code)
{
    size_t count = 0;
    for (*code = 0; count < most && hex_value(scan_peek(&t->in)) < base && *code <= MAX_CODE_POINT; count++)
        *code = *code * base + hex_value(*t->in.at++);
    if (*code > MAX_CODE_POINT || is_surrogate(*code))
        return unsupported(t, "an escape that is no Unicode character");
    return count < fewest ? invalid(t, "invalid escape \\ sequence") : WALSIFT_OK;
}

/* A character, as it stands or as an escape. */
static walsift_status take_literal(translator *t, uint32_t *code)
{
    static const char letters[] = "abBefnrtv";
    *code = scan_character(&t->in);
    if (*code != '\\')
        return WALSIFT_OK;
    if (scan_done(&t->in))
        return invalid(t, "invalid escape \\ sequence");
    char c = scan_peek(&t->in);
    *code = scan_character(&t->in);
    if (!ascii_is_letter(c) && !ascii_is_digit(c))
        return WALSIFT_OK;
    const char *letter = strchr(letters, c);
    if (letter) {
        *code = (unsigned char)"\a\b\\\033\f\n\r\t\v"[letter - letters];
        return WALSIFT_OK;
    }
    if (c == 'c' && !scan_done(&t->in)) {
        *code = scan_character(&t->in) & 037;
        return WALSIFT_OK;
    }
    if (c == 'u' || c == 'U')
        return take_code(t, 16, c == 'u' ? 4 : 8, c == 'u' ? 4 : 8, code);
    if (c == 'x' || c == '0')
        return c == 'x' ? take_code(t, 16, 1, MAX_REPEATS, code) : take_code(t, 8, 0, 2, code);
    return ascii_is_digit(c) ? unsupported(t, "a back reference") : invalid(t, "invalid escape \\ sequence");
}

/* For the inside of a bracket. A lone letter stands for its two cases, a range for itself as well. */
static void put_literals(translator *t, uint32_t first, uint32_t last, bool is_range)
{
    if (is_range || !t->any_case)
        put_range(t, first, last);
    for (uint32_t code = first; t->any_case && code <= last && (t->rules || code < 0x80 || !is_range);
         code++) {
        for (int upper = 0; upper < 2; upper++) {
            uint32_t other = walsift_collation_recase(t->rules, code, upper);
            if (!is_range || other < first || other > last)
                put_range(t, other, other);
        }
    }
}

static bool at_range_dash(const translator *t)
{
    return scan_peek(&t->in) == '-' && scan_peek_at(&t->in, 1) != ']';
}

static bool at_bracket_class(const translator *t)
{
    char next = scan_peek_at(&t->in, 1);
    return scan_peek(&t->in) == '[' && (next == ':' || next == '.' || next == '=');
}

static walsift_status put_bracket_class(translator *t)
{
    if (!take_text(t, "[:"))
        return unsupported(t, "a collating element or an equivalence class");
    walsift_bytes name = scan_while(&t->in, ascii_is_letter);
    return take_text(t, ":]") ? put_class(t, name, false) : invalid(t, "invalid character class");
}

static walsift_status put_bracket_item(translator *t)
{
    if (at_class_escape(t))
        return put_class_escape(t);
    if (at_bracket_class(t))
        return put_bracket_class(t);
    uint32_t first, last;
    TRY(take_literal(t, &first));
    if (!at_range_dash(t)) {
        put_literals(t, first, first, false);
        return WALSIFT_OK;
    }
    t->in.at++;
    if (at_bracket_class(t) && t->in.at[1] == '.')
        return put_bracket_class(t);
    if (scan_done(&t->in) || at_class_escape(t) || at_bracket_class(t))
        return invalid(t, "invalid character range");
    TRY(take_literal(t, &last));
    if (last < first)
        return invalid(t, "invalid character range");
    put_literals(t, first, last, true);
    return WALSIFT_OK;
}

static walsift_status put_bracket(translator *t)
{
    buffer_add_text(t->out, !scan_take(&t->in, '^') ? "[" : t->stops_at_newline ? "[^\\n" : "[^");
    for (bool first = true; first || !scan_take(&t->in, ']'); first = false) {
        if (scan_done(&t->in))
            return invalid(t, "brackets [] not balanced");
        if (!first && at_range_dash(t))
            return invalid(t, "invalid character range");
        TRY(put_bracket_item(t));
        if (t->out->size > MAX_TRANSLATED_BYTES)
            return unsupported(t, "so large a set");
    }
    buffer_add_text(t->out, "]");
    return WALSIFT_OK;
}

static walsift_status put_bounds(translator *t)
{
    int64_t fewest = digits_value(scan_while(&t->in, ascii_is_digit));
    bool open = scan_take(&t->in, ',') && !ascii_is_digit(scan_peek(&t->in));
    int64_t most =
        ascii_is_digit(scan_peek(&t->in)) ? digits_value(scan_while(&t->in, ascii_is_digit)) : fewest;
    if (!scan_take(&t->in, '}') || most > MAX_REPEATS || fewest > most)
        return invalid(t, "invalid repetition count(s)");
    char text[32];
    (void)snprintf(text, sizeof text, open ? "{%d,}" : "{%d,%d}", (int)fewest, (int)most);
    buffer_add_text(t->out, text);
    return WALSIFT_OK;
}

static walsift_status put_quantifier(translator *t)
{
    if (!t->repeatable)
        return invalid(t, "quantifier operand invalid");
    t->repeatable = false;
    if (scan_take(&t->in, '{'))
        TRY(put_bounds(t));
    else
        buffer_add(t->out, t->in.at++, 1);
    if (scan_take(&t->in, '?'))
        buffer_add_text(t->out, "?");
    return WALSIFT_OK;
}

static walsift_status open_group(translator *t)
{
    static const char *const lookarounds[] = { "(?=", "(?!", "(?<=", "(?<!" };
    if (++t->depth > MAX_GROUP_DEPTH)
        return unsupported(t, "nesting of more than 32 groups");
    t->lookarounds <<= 1;
    for (size_t i = 0; i < COUNT_OF(lookarounds); i++) {
        if (take_text(t, lookarounds[i])) {
            t->lookarounds |= 1;
            buffer_add_text(t->out, lookarounds[i]);
            return WALSIFT_OK;
        }
    }
    if (take_text(t, "(?#"))
        return unsupported(t, "a comment");
    if (!take_text(t, "(?:"))
        t->in.at++;
    buffer_add_text(t->out, "(?:");
    return WALSIFT_OK;
}

static walsift_status close_group(translator *t)
{
    if (t->depth == 0)
        return invalid(t, "parentheses () not balanced");
    t->depth--;
    t->repeatable = !(t->lookarounds & 1);
    t->lookarounds >>= 1;
    buffer_add_text(t->out, ")");
    return WALSIFT_OK;
}

/* What matches no character; NULL, with nothing taken, for anything else. */
static const char *take_constraint(translator *t)
{
    static const char *const constraints[][2] = {
        { "|", "|" },
        { "^", "\\A" },
        { "$", "\\z" },
        { "\\A", "\\A" },
        { "\\Z", "\\z" },
        { "\\m", "(?<![W])(?=[W])" },
        { "[[:<:]]", "(?<![W])(?=[W])" },
        { "\\M", "(?<=[W])(?![W])" },
        { "[[:>:]]", "(?<=[W])(?![W])" },
        { "\\y", "(?(?<=[W])(?![W])|(?=[W]))" },
        { "\\Y", "(?(?<=[W])(?=[W])|(?![W]))" },
    };
    if (t->anchors_at_newline && scan_take(&t->in, '^'))
        return "(?<![^\\n])";
    if (t->anchors_at_newline && scan_take(&t->in, '$'))
        return "(?![^\\n])";
    for (size_t i = 0; i < COUNT_OF(constraints); i++)
        if (take_text(t, constraints[i][0]))
            return constraints[i][1];
    return NULL;
}

static walsift_status put_character_atom(translator *t, bool literal)
{
    buffer_add_text(t->out, "[");
    if (!literal && at_class_escape(t)) {
        TRY(put_class_escape(t));
    } else {
        uint32_t code = literal ? scan_character(&t->in) : 0;
        if (!literal)
            TRY(take_literal(t, &code));
        put_literals(t, code, code, false);
    }
    buffer_add_text(t->out, "]");
    return WALSIFT_OK;
}

static walsift_status put_piece(translator *t)
{
    char c = scan_peek(&t->in);
    if (c == '*' || c == '+' || c == '?' || (c == '{' && ascii_is_digit(scan_peek_at(&t->in, 1))))
        return put_quantifier(t);
    t->repeatable = false;
    if (c == '(')
        return open_group(t);
    if (scan_take(&t->in, ')'))
        return close_group(t);
    const char *constraint = take_constraint(t);
    if (constraint)
        return put_word_constraint(t, constraint);
    t->repeatable = true;
    if (scan_take(&t->in, '['))
        return put_bracket(t);
    if (!scan_take(&t->in, '.'))
        return put_character_atom(t, false);
    buffer_add_text(t->out, t->stops_at_newline ? "[^\\n]" : ".");
    return WALSIFT_OK;
}

/* The prefixes ***= and ***:, and options such as (?i). */
static walsift_status take_options(translator *t, bool *literal)
{
    *literal = take_text(t, "***=");
    if (*literal)
        return WALSIFT_OK;
    take_text(t, "***:");
    if (!ascii_is_letter(scan_peek_at(&t->in, 2)) || !take_text(t, "(?"))
        return WALSIFT_OK;
    while (!scan_take(&t->in, ')')) {
        char option = scan_peek(&t->in);
        if (!option || !strchr("bceimnpqstwx", option))
            return invalid(t, "invalid embedded option");
        if (strchr("bex", option))
            return unsupported(t, "the option b, e or x");
        if (strchr("ci", option))
            t->any_case = option == 'i';
        if (strchr("mnpsw", option)) {
            t->stops_at_newline = option != 's' && option != 'w';
            t->anchors_at_newline = option != 's' && option != 'p';
        }
        *literal = *literal || option == 'q';
        t->in.at++;
    }
    return WALSIFT_OK;
}

walsift_status walsift_regex_translate(walsift_bytes pattern, bool any_case, const collation *rules,
                                       buffer *out, type_context *context)
{
    translator t = {
        .in = scan_over(pattern), .out = out, .rules = rules, .context = context, .any_case = any_case
    };
    bool literal;
    TRY(take_options(&t, &literal));
    if (t.any_case)
        TRY(need_collation(&t));
    while (!scan_done(&t.in)) {
        TRY(literal ? put_character_atom(&t, true) : put_piece(&t));
        if (out->size > MAX_TRANSLATED_BYTES)
            return unsupported(&t, "so long a pattern");
    }
    if (t.depth)
        return invalid(&t, "parentheses () not balanced");
    return out->failed ? FAIL_NOMEM(context->error) : WALSIFT_OK;
}
