/* Reads the server's advanced regular expressions. */
#include "expr/regex_tree.h"

#include "expr/characters.h"

#include <utlist.h>

enum {
    MAX_REPEATS = 255,
    /* It bounds the recursion here and in the compiler. */
    MAX_GROUP_DEPTH = 32,
    /* Each character of a range that ignores case is looked up in the locale. */
    MAX_FOLDED_CHARACTERS = 4 * (MAX_CODE_POINT + 1)
};

typedef struct {
    scanner in;
    regex_tree *tree;
    character_set *set; /* The one being filled. */
    const collation *rules;
    type_context *context;
    bool any_case;
    bool literal;          /* No character is special. */
    bool stops_at_newline; /* For the dot and for negated brackets. */
    bool anchors_at_newline;
    uint32_t depth, lookaround_depth;
    uint32_t node_count, folded_count;
} regex_parser;

static walsift_status invalid(regex_parser *p, const char *reason)
{
    return FAIL_VALUE(p->context, "2201B", "invalid regular expression: %s", reason);
}

static walsift_status unsupported(regex_parser *p, const char *what)
{
    return FAIL_UNSUPPORTED(p->context, "%s in a regular expression is not supported", what);
}

static walsift_status need_collation(regex_parser *p)
{
    return p->rules && p->rules->refusal ? FAIL_UNSUPPORTED(p->context, "%s", p->rules->refusal) : WALSIFT_OK;
}

static bool take_text(regex_parser *p, const char *text)
{
    size_t size = strlen(text);
    bool found = scan_rest(&p->in).size >= size && memcmp(p->in.at, text, size) == 0;
    p->in.at += found ? size : 0;
    return found;
}

static walsift_status too_large(regex_parser *p)
{
    return FAIL_UNSUPPORTED(
        p->context,
        "a regular expression of more than %d parts, with its repeats written out, is not supported",
        MAX_REGEX_SIZE);
}

static walsift_status open_set(regex_parser *p)
{
    TRY_ALLOC(p->context, p->set, 1);
    *p->set = (character_set){ 0 };
    LL_PREPEND(p->tree->alphabet.sets, p->set);
    return WALSIFT_OK;
}

static walsift_status put_range(regex_parser *p, uint32_t first, uint32_t last)
{
    code_range *range = p->set->ranges;
    if (range && first >= range->first && first <= range->last + 1) {
        range->last = last > range->last ? last : range->last;
        return WALSIFT_OK;
    }
    if (++p->tree->alphabet.range_count > MAX_REGEX_SIZE)
        return too_large(p);
    TRY_ALLOC(p->context, range, 1);
    *range = (code_range){ first, last, NULL };
    LL_PREPEND(p->set->ranges, range);
    p->set->range_count++;
    return WALSIFT_OK;
}

/* The ASCII members of each class, as pairs of first and last. `fixed` ones are the same in every locale. */
static const struct character_class {
    const char *name, *ranges;
    bool fixed;
    letter_class in_locale;
} classes[] = {
    { "alnum", "09AZaz", false, CLASS_ALNUM },  { "alpha", "AZaz", false, CLASS_ALPHA },
    { "ascii", "\x01\x7f", true, 0 },           { "blank", "\t\t  ", true, 0 },
    { "cntrl", "\x01\x1f\x7f\x9f", true, 0 },   { "digit", "09", false, CLASS_DIGIT },
    { "graph", "!~", false, CLASS_GRAPH },      { "lower", "az", false, CLASS_LOWER },
    { "print", " ~", false, CLASS_PRINT },      { "punct", "!/:@[`{~", false, CLASS_PUNCT },
    { "space", "\t\r  ", false, CLASS_SPACE },  { "upper", "AZ", false, CLASS_UPPER },
    { "word", "09AZ__az", false, CLASS_ALNUM }, { "xdigit", "09AFaf", true, 0 },
};

/* The bit of one of the locale's classes. */
static uint16_t class_bit(regex_parser *p, const struct character_class *named)
{
    regex_alphabet *alphabet = &p->tree->alphabet;
    alphabet->rules = p->rules;
    bool word = strcmp(named->name, "word") == 0;
    locale_class class = { named->in_locale, word };
    uint32_t index = 0;
    while (index < alphabet->class_count &&
           (alphabet->classes[index].type != class.type || alphabet->classes[index].has_underscore != word))
        index++;
    alphabet->classes[index] = class;
    alphabet->class_count += index == alphabet->class_count;
    return (uint16_t)(1U << index);
}

/* The members of a class, or the others. */
static walsift_status put_members(regex_parser *p, const struct character_class *class, bool complement)
{
    if (p->rules && !class->fixed) {
        *(complement ? &p->set->complements : &p->set->classes) |= class_bit(p, class);
        return WALSIFT_OK;
    }
    uint32_t outside = 0;
    for (const unsigned char *pair = (const unsigned char *)class->ranges; *pair; pair += 2) {
        TRY(complement ? put_range(p, outside, pair[0] - 1U) : put_range(p, pair[0], pair[1]));
        outside = pair[1] + 1U;
    }
    return complement ? put_range(p, outside, MAX_CODE_POINT) : WALSIFT_OK;
}

static walsift_status put_class(regex_parser *p, walsift_bytes name, bool complement)
{
    if (p->any_case && (!bytes_compare(name, bytes_of("lower")) || !bytes_compare(name, bytes_of("upper"))))
        name = bytes_of("alpha");
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (bytes_compare(name, bytes_of(classes[i].name)) != 0)
            continue;
        if (!classes[i].fixed)
            TRY(need_collation(p));
        return put_members(p, &classes[i], complement);
    }
    return invalid(p, "invalid character class");
}

/* \d, \s and \w, and their capitals. */
static bool at_class_escape(const regex_parser *p)
{
    char letter = ascii_to_lower(scan_peek_at(&p->in, 1));
    return scan_peek(&p->in) == '\\' && (letter == 'd' || letter == 's' || letter == 'w');
}

static walsift_status put_class_escape(regex_parser *p)
{
    char letter = p->in.at[1], lower = ascii_to_lower(letter);
    p->in.at += 2;
    return put_class(p, bytes_of(lower == 'd' ? "digit" : lower == 's' ? "space" : "word"), letter != lower);
}

static walsift_status take_code(regex_parser *p, unsigned base, size_t fewest, size_t most, uint32_t *code)
{
    size_t count = 0;
    for (*code = 0; count < most && hex_value(scan_peek(&p->in)) < base && *code <= MAX_CODE_POINT; count++)
        *code = *code * base + hex_value(*p->in.at++);
    if (*code > MAX_CODE_POINT || is_surrogate(*code))
        return unsupported(p, "an escape that is no Unicode character");
    return count < fewest ? invalid(p, "invalid escape \\ sequence") : WALSIFT_OK;
}

/* A character, as it stands or as an escape. */
static walsift_status take_literal(regex_parser *p, uint32_t *code)
{
    static const char letters[] = "abBefnrtv";
    *code = scan_character(&p->in);
    if (*code != '\\')
        return WALSIFT_OK;
    if (scan_done(&p->in))
        return invalid(p, "invalid escape \\ sequence");
    char c = scan_peek(&p->in);
    *code = scan_character(&p->in);
    if (!ascii_is_letter(c) && !ascii_is_digit(c))
        return WALSIFT_OK;
    const char *letter = strchr(letters, c);
    if (letter) {
        *code = (unsigned char)"\a\b\\\033\f\n\r\t\v"[letter - letters];
        return WALSIFT_OK;
    }
    if (c == 'c' && !scan_done(&p->in)) {
        *code = scan_character(&p->in) & 037;
        return WALSIFT_OK;
    }
    if (c == 'u' || c == 'U')
        return take_code(p, 16, c == 'u' ? 4 : 8, c == 'u' ? 4 : 8, code);
    if (c == 'x' || c == '0')
        return c == 'x' ? take_code(p, 16, 1, MAX_REPEATS, code) : take_code(p, 8, 0, 2, code);
    return ascii_is_digit(c) ? unsupported(p, "a back reference") : invalid(p, "invalid escape \\ sequence");
}

/* Where case is ignored, a lone letter stands for its two cases, and a range for itself as well. */
static walsift_status put_literals(regex_parser *p, uint32_t first, uint32_t last, bool is_range)
{
    if (is_range || !p->any_case)
        TRY(put_range(p, first, last));
    for (uint32_t code = first; p->any_case && code <= last && (p->rules || code < 0x80 || !is_range);
         code++) {
        if (++p->folded_count > MAX_FOLDED_CHARACTERS)
            return unsupported(p, "ignoring case in such wide ranges");
        count_work(p->context, STEP_WORK);
        for (int upper = 0; upper < 2; upper++) {
            uint32_t other = walsift_collation_recase(p->rules, code, upper);
            if (!is_range || other < first || other > last)
                TRY(put_range(p, other, other));
        }
    }
    return WALSIFT_OK;
}

static bool at_range_dash(const regex_parser *p)
{
    return scan_peek(&p->in) == '-' && scan_peek_at(&p->in, 1) != ']';
}

static bool at_bracket_class(const regex_parser *p)
{
    char next = scan_peek_at(&p->in, 1);
    return scan_peek(&p->in) == '[' && (next == ':' || next == '.' || next == '=');
}

static walsift_status put_bracket_class(regex_parser *p)
{
    if (!take_text(p, "[:"))
        return unsupported(p, "a collating element or an equivalence class");
    walsift_bytes name = scan_while(&p->in, ascii_is_letter);
    return take_text(p, ":]") ? put_class(p, name, false) : invalid(p, "invalid character class");
}

static walsift_status put_bracket_item(regex_parser *p)
{
    if (at_class_escape(p))
        return put_class_escape(p);
    if (at_bracket_class(p))
        return put_bracket_class(p);
    uint32_t first, last;
    TRY(take_literal(p, &first));
    if (!at_range_dash(p))
        return put_literals(p, first, first, false);
    p->in.at++;
    if (at_bracket_class(p) && p->in.at[1] == '.')
        return put_bracket_class(p);
    if (scan_done(&p->in) || at_class_escape(p) || at_bracket_class(p))
        return invalid(p, "invalid character range");
    TRY(take_literal(p, &last));
    if (last < first)
        return invalid(p, "invalid character range");
    return put_literals(p, first, last, true);
}

static walsift_status negate_set(regex_parser *p)
{
    p->set->negated = true;
    return p->stops_at_newline ? put_range(p, '\n', '\n') : WALSIFT_OK;
}

static walsift_status put_bracket(regex_parser *p)
{
    if (scan_take(&p->in, '^'))
        TRY(negate_set(p));
    for (bool first = true; first || !scan_take(&p->in, ']'); first = false) {
        if (scan_done(&p->in))
            return invalid(p, "brackets [] not balanced");
        if (!first && at_range_dash(p))
            return invalid(p, "invalid character range");
        TRY(put_bracket_item(p));
    }
    return WALSIFT_OK;
}

/* Whatever stands for one character. */
static walsift_status put_characters(regex_parser *p)
{
    uint32_t code;
    if (p->literal)
        code = scan_character(&p->in);
    else if (scan_take(&p->in, '['))
        return put_bracket(p);
    else if (scan_take(&p->in, '.'))
        return negate_set(p);
    else if (at_class_escape(p))
        return put_class_escape(p);
    else
        TRY(take_literal(p, &code));
    return put_literals(p, code, code, false);
}

static walsift_status new_node(regex_parser *p, regex_kind kind, regex_node **out)
{
    if (++p->node_count > MAX_REGEX_SIZE)
        return too_large(p);
    type_context scratch = scratch_context(p->context);
    TRY_ALLOC(&scratch, *out, 1);
    **out = (regex_node){ .kind = kind, .size = 1 };
    return WALSIFT_OK;
}

static walsift_status grow(regex_parser *p, uint32_t *size, uint32_t more)
{
    *size += more;
    return *size > MAX_REGEX_SIZE ? too_large(p) : WALSIFT_OK;
}

static bool at_quantifier(const regex_parser *p)
{
    char c = scan_peek(&p->in);
    return !p->literal &&
           (c == '*' || c == '+' || c == '?' || (c == '{' && ascii_is_digit(scan_peek_at(&p->in, 1))));
}

/* Wraps `*node` in a repeat. */
static walsift_status parse_quantifier(regex_parser *p, regex_node **node)
{
    char c = *p->in.at++;
    int64_t fewest = c == '+', most = 1;
    bool open = c != '?', is_exact = false;
    if (c == '{') {
        fewest = digits_value(scan_while(&p->in, ascii_is_digit));
        is_exact = scan_peek(&p->in) != ',';
        open = scan_take(&p->in, ',') && !ascii_is_digit(scan_peek(&p->in));
        most = ascii_is_digit(scan_peek(&p->in)) ? digits_value(scan_while(&p->in, ascii_is_digit)) : fewest;
        if (!scan_take(&p->in, '}') || most > MAX_REPEATS || fewest > most)
            return invalid(p, "invalid repetition count(s)");
    }
    regex_node *body = *node;
    TRY(new_node(p, REGEX_REPEAT, node));
    regex_node *repeat = *node;
    repeat->children = body;
    repeat->anchored = fewest && body->anchored;
    repeat->repeat.fewest = (uint16_t)fewest;
    repeat->repeat.most = open ? REPEAT_FOREVER : (uint16_t)most;
    repeat->repeat.is_exact = is_exact;
    repeat->repeat.prefers_fewest = scan_take(&p->in, '?');
    return grow(p, &repeat->size, (uint32_t)((most ? most : 1) * body->size + most - fewest));
}

static walsift_status parse_choice(regex_parser *p, regex_node **out);

static walsift_status parse_until_closed(regex_parser *p, regex_node **out)
{
    if (++p->depth > MAX_GROUP_DEPTH)
        return unsupported(p, "nesting of more than 32 groups");
    TRY(parse_choice(p, out));
    p->depth--;
    return scan_take(&p->in, ')') ? WALSIFT_OK : invalid(p, "parentheses () not balanced");
}

static walsift_status parse_lookaround(regex_parser *p, bool behind, bool negated, regex_node **out)
{
    TRY(new_node(p, REGEX_LOOKAROUND, out));
    regex_node *node = *out;
    p->lookaround_depth++;
    TRY(parse_until_closed(p, &node->children));
    p->lookaround_depth--;
    node->look.index = p->tree->lookaround_count++;
    node->look.behind = behind;
    node->look.negated = negated;
    node->look.earlier = p->tree->last_lookaround;
    p->tree->last_lookaround = node;
    return grow(p, &p->tree->size, node->children->size);
}

static walsift_status parse_group(regex_parser *p, regex_node **out)
{
    static const char *const lookarounds[] = { "(?=", "(?!", "(?<=", "(?<!" };
    for (size_t i = 0; i < COUNT_OF(lookarounds); i++)
        if (take_text(p, lookarounds[i]))
            return parse_lookaround(p, i / 2, i % 2, out);
    if (take_text(p, "(?#"))
        return unsupported(p, "a comment");
    bool captures = !take_text(p, "(?:") && scan_take(&p->in, '(') && !p->lookaround_depth;
    uint32_t number = captures ? ++p->tree->capture_count : 0;
    TRY(parse_until_closed(p, out));
    (*out)->capture = number;
    return WALSIFT_OK;
}

#define WORD_START (~BEFORE_IS(SIDE_WORD) & AFTER_IS(SIDE_WORD))
#define WORD_END (BEFORE_IS(SIDE_WORD) & ~AFTER_IS(SIDE_WORD))

/* Leaves `*out` NULL, with nothing taken, if no constraint comes next. */
static walsift_status parse_constraint(regex_parser *p, regex_node **out)
{
    static const struct {
        const char *text;
        uint32_t sides, in_lines; /* The latter are added where anchors see line breaks. */
        bool of_words;
    } constraints[] = {
        { "^", BEFORE_IS(SIDE_EDGE), BEFORE_IS(SIDE_NEWLINE), false },
        { "$", AFTER_IS(SIDE_EDGE), AFTER_IS(SIDE_NEWLINE), false },
        { "\\A", BEFORE_IS(SIDE_EDGE), 0, false },
        { "\\Z", AFTER_IS(SIDE_EDGE), 0, false },
        { "\\m", WORD_START, 0, true },
        { "[[:<:]]", WORD_START, 0, true },
        { "\\M", WORD_END, 0, true },
        { "[[:>:]]", WORD_END, 0, true },
        { "\\y", WORD_START | WORD_END, 0, true },
        { "\\Y", ~(WORD_START | WORD_END), 0, true },
    };
    regex_alphabet *alphabet = &p->tree->alphabet;
    for (size_t i = 0; i < COUNT_OF(constraints); i++) {
        if (scan_peek(&p->in) != constraints[i].text[0] || !take_text(p, constraints[i].text))
            continue;
        if (constraints[i].of_words && !alphabet->word) {
            TRY(open_set(p));
            TRY(put_class(p, bytes_of("word"), false));
            alphabet->word = p->set;
        }
        alphabet->sees_newline = p->anchors_at_newline;
        TRY(new_node(p, REGEX_CONSTRAINT, out));
        (*out)->sides = constraints[i].sides | (p->anchors_at_newline ? constraints[i].in_lines : 0);
        (*out)->anchored = (*out)->sides == BEFORE_IS(SIDE_EDGE);
        break;
    }
    return WALSIFT_OK;
}

/* A constraint, or an atom with its quantifier. */
static walsift_status parse_piece(regex_parser *p, regex_node **out)
{
    *out = NULL;
    if (at_quantifier(p))
        return invalid(p, "quantifier operand invalid");
    if (!p->literal)
        TRY(parse_constraint(p, out));
    if (*out)
        return WALSIFT_OK;
    if (!p->literal && scan_peek(&p->in) == '(') {
        TRY(parse_group(p, out));
    } else {
        TRY(new_node(p, REGEX_CHARACTER, out));
        TRY(open_set(p));
        (*out)->set = p->set;
        TRY(put_characters(p));
    }
    return (*out)->kind != REGEX_LOOKAROUND && at_quantifier(p) ? parse_quantifier(p, out) : WALSIFT_OK;
}

static walsift_status parse_sequence(regex_parser *p, regex_node **out)
{
    TRY(new_node(p, REGEX_SEQUENCE, out));
    regex_node *sequence = *out, *piece;
    while (!scan_done(&p->in) && (p->literal || (*p->in.at != '|' && *p->in.at != ')'))) {
        TRY(parse_piece(p, &piece));
        TRY(grow(p, &sequence->size, piece->size));
        DL_APPEND(sequence->children, piece);
        sequence->anchored = sequence->anchored || piece->anchored;
    }
    return WALSIFT_OK;
}

/* The size of each sequence counts one more than its pieces, which pays for the split before it. */
static walsift_status parse_choice(regex_parser *p, regex_node **out)
{
    TRY(new_node(p, REGEX_CHOICE, out));
    regex_node *choice = *out, *sequence;
    choice->anchored = true;
    do {
        TRY(parse_sequence(p, &sequence));
        TRY(grow(p, &choice->size, sequence->size));
        DL_APPEND(choice->children, sequence);
        choice->anchored = choice->anchored && sequence->anchored;
    } while (scan_take(&p->in, '|'));
    return WALSIFT_OK;
}

static bool is_option(char letter)
{
    return letter && strchr("bceimnpqstwx", letter);
}

static walsift_status apply_option(regex_parser *p, char option)
{
    if (strchr("bex", option))
        return unsupported(p, "the option b, e or x");
    if (strchr("ci", option))
        p->any_case = option == 'i';
    if (strchr("mnpsw", option)) {
        p->stops_at_newline = option != 's' && option != 'w';
        p->anchors_at_newline = option != 's' && option != 'p';
    }
    p->literal = p->literal || option == 'q';
    return WALSIFT_OK;
}

static walsift_status apply_flags(regex_parser *p, walsift_bytes flags)
{
    for (size_t i = 0; i < flags.size; i++)
        if (flags.data[i] != 'g' && !is_option(flags.data[i]))
            return FAIL_VALUE(p->context, "22023", "invalid regular expression option");
    for (size_t i = 0; i < flags.size; i++)
        TRY(apply_option(p, flags.data[i]));
    return p->literal && (p->stops_at_newline || p->anchors_at_newline)
               ? invalid(p, "invalid argument to regex function")
               : WALSIFT_OK;
}

/* The prefixes ***= and ***:, and options such as (?i). */
static walsift_status take_options(regex_parser *p)
{
    p->literal = p->literal || take_text(p, "***=");
    if (p->literal)
        return WALSIFT_OK;
    take_text(p, "***:");
    if (!ascii_is_letter(scan_peek_at(&p->in, 2)) || !take_text(p, "(?"))
        return WALSIFT_OK;
    for (; !scan_take(&p->in, ')'); p->in.at++)
        TRY(is_option(scan_peek(&p->in)) ? apply_option(p, *p->in.at)
                                         : invalid(p, "invalid embedded option"));
    return WALSIFT_OK;
}

walsift_status walsift_regex_parse(walsift_bytes pattern, const regex_options *options, regex_tree *out,
                                   type_context *context)
{
    *out = (regex_tree){ 0 };
    regex_parser p = { .in = scan_over(pattern),
                       .tree = out,
                       .rules = options->rules,
                       .context = context,
                       .any_case = options->any_case };
    TRY(apply_flags(&p, options->flags));
    TRY(take_options(&p));
    if (p.any_case)
        TRY(need_collation(&p));
    TRY(parse_choice(&p, &out->root));
    return scan_done(&p.in) ? grow(&p, &out->size, out->root->size)
                            : invalid(&p, "parentheses () not balanced");
}
