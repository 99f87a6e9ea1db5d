#include "types/ltree.h"

#include "types/opaque_types.h"
#include "types/string_types.h"

enum {
    MAX_LABEL_LENGTH = 1000,
    OLD_MAX_LABEL_LENGTH = 255
};

static walsift_status fail_syntax(const char *type_name, type_context *context)
{
    return FAIL_VALUE(context, "42601", "%s syntax error", type_name);
}

static walsift_status check_label(walsift_bytes label, const char *type_name, type_context *context)
{
    bool modern = server_at_least(context, 16);
    for (size_t i = 0; i < label.size; i++) {
        char c = label.data[i];
        if ((uint8_t)c >= 0x80)
            return FAIL_UNSUPPORTED(
                context,
                "reading an %s with characters outside ASCII is not supported, as the server's "
                "locale decides which are letters: compare its text",
                type_name);
        if (!ascii_is_letter(c) && !ascii_is_digit(c) && c != '_' && !(c == '-' && modern))
            return fail_syntax(type_name, context);
    }
    if (label.size > (modern ? MAX_LABEL_LENGTH : OLD_MAX_LABEL_LENGTH))
        return FAIL_VALUE(context, "42622", "label string is too long");
    return label.size ? WALSIFT_OK : fail_syntax(type_name, context);
}

static walsift_status check_levels(walsift_bytes text, const char *type_name, type_context *context)
{
    if (ltree_levels(text) > LTREE_MAX_LEVELS)
        return FAIL_VALUE(context, "54000", "number of %s labels exceeds the maximum allowed (%d)", type_name,
                          LTREE_MAX_LEVELS);
    return text.size && text.data[text.size - 1] == '.' ? fail_syntax(type_name, context) : WALSIFT_OK;
}

static walsift_status read_ltree(walsift_bytes input, datum *out, type_context *context)
{
    out->bytes = input;
    if (!context->session)
        return WALSIFT_OK;
    TRY(check_levels(input, "ltree", context));
    for (scanner s = scan_over(input); !scan_done(&s);)
        TRY(check_label(ltree_next_label(&s), "ltree", context));
    return WALSIFT_OK;
}

/* Label by label, which is the order of the bytes if a dot comes before all others. */
static int compare_ltrees(const datum *a, const datum *b)
{
    for (size_t i = 0; i < a->bytes.size && i < b->bytes.size; i++) {
        uint8_t x = (uint8_t)a->bytes.data[i], y = (uint8_t)b->bytes.data[i];
        if (x != y)
            return x == '.' ? -1 : y == '.' ? 1 : x - y;
    }
    return THREE_WAY(a->bytes.size, b->bytes.size);
}

/* What stands between two dots of a query. */
typedef struct {
    walsift_bytes choices; /* Separated by bars. Empty for a star, which any label fits. */
    bool negated;
    int64_t fewest, most;
} query_level;

/* A label with the marks after it. */
typedef struct {
    walsift_bytes word;
    bool is_prefix, any_case, by_parts;
} query_choice;

static bool is_in_word(char c)
{
    return !c || !strchr("|*@%", c);
}

static query_choice take_choice(scanner *s)
{
    query_choice choice = { .word = scan_while(s, is_in_word) };
    for (; !scan_done(s) && *s->at != '|' && !is_in_word(*s->at); s->at++)
        *(*s->at == '*' ? &choice.is_prefix : *s->at == '@' ? &choice.any_case : &choice.by_parts) = true;
    return choice;
}

static walsift_status take_counts(scanner *s, query_level *level, type_context *context)
{
    walsift_bytes low = scan_while(s, ascii_is_digit);
    bool has_comma = scan_take(s, ',');
    walsift_bytes high = has_comma ? scan_while(s, ascii_is_digit) : low;
    level->fewest = digits_value(low);
    level->most = high.size ? digits_value(high) : LTREE_MAX_LEVELS;
    if (level->fewest > INT32_MAX || level->most > INT32_MAX)
        return FAIL_UNSUPPORTED(context, "such a large count in an lquery is not supported");
    if (level->fewest > LTREE_MAX_LEVELS || level->most > LTREE_MAX_LEVELS)
        return FAIL_VALUE(context, "54000", "lquery syntax error: a count exceeds the maximum allowed");
    return (low.size || has_comma) && level->fewest <= level->most && scan_take(s, '}') && scan_done(s)
               ? WALSIFT_OK
               : fail_syntax("lquery", context);
}

static bool is_before_counts(char c)
{
    return c != '{';
}

static walsift_status take_level(scanner *query, query_level *out, type_context *context)
{
    scanner s = scan_over(ltree_next_label(query));
    bool star = scan_take(&s, '*');
    *out = (query_level){ .negated = !star && scan_take(&s, '!'),
                          .fewest = !star,
                          .most = star ? LTREE_MAX_LEVELS : 1 };
    out->choices = scan_while(&s, is_before_counts);
    if (star == (out->choices.size > 0))
        return fail_syntax("lquery", context);
    return scan_take(&s, '{') ? take_counts(&s, out, context) : WALSIFT_OK;
}

static walsift_status check_query(walsift_bytes query, type_context *context)
{
    TRY(check_levels(query, "lquery", context));
    scanner rest = scan_over(query);
    do {
        query_level level;
        TRY(take_level(&rest, &level, context));
        scanner s = scan_over(level.choices);
        for (bool more = !scan_done(&s); more; more = scan_take(&s, '|'))
            TRY(check_label(take_choice(&s).word, "lquery", context));
        if (!scan_done(&s))
            return fail_syntax("lquery", context);
    } while (!scan_done(&rest));
    return WALSIFT_OK;
}

static walsift_status read_lquery(walsift_bytes input, datum *out, type_context *context)
{
    out->bytes = input;
    return context->session ? check_query(input, context) : WALSIFT_OK;
}

static bool word_fits(walsift_bytes word, const query_choice *choice, walsift_bytes label)
{
    if (choice->is_prefix ? label.size < word.size : label.size != word.size)
        return false;
    for (size_t i = 0; i < word.size; i++)
        if (choice->any_case ? ascii_to_lower(word.data[i]) != ascii_to_lower(label.data[i])
                             : word.data[i] != label.data[i])
            return false;
    return true;
}

static bool is_in_part(char c)
{
    return c != '_';
}

static walsift_bytes take_part(scanner *s)
{
    while (scan_take(s, '_'))
        continue;
    return scan_while(s, is_in_part);
}

/* With a percent sign, each part between underscores must be among those of the label. */
static bool choice_fits(const query_choice *choice, walsift_bytes label)
{
    if (!choice->by_parts)
        return word_fits(choice->word, choice, label);
    scanner wanted = scan_over(choice->word);
    for (walsift_bytes part; (part = take_part(&wanted)).size;) {
        scanner offered = scan_over(label);
        walsift_bytes other;
        while ((other = take_part(&offered)).size && !word_fits(part, choice, other))
            continue;
        if (!other.size)
            return false;
    }
    return true;
}

static bool is_ascii(walsift_bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((uint8_t)text.data[i] >= 0x80)
            return false;
    return true;
}

static walsift_status level_fits(const query_level *level, walsift_bytes label, bool *out,
                                 type_context *context)
{
    bool found = !level->choices.size;
    scanner s = scan_over(level->choices);
    for (bool more = !found; more; more = !found && scan_take(&s, '|')) {
        query_choice choice = take_choice(&s);
        count_work(context, choice.word.size + label.size + STEP_WORK);
        if (choice.any_case && !(is_ascii(label) && is_ascii(choice.word)))
            return FAIL_UNSUPPORTED(context, "@ in an lquery is not supported on labels outside ASCII");
        found = choice_fits(&choice, label);
    }
    *out = found != level->negated;
    return WALSIFT_OK;
}

/*
 * `before[i]` counts the places before i at which the levels so far can end. Each level takes one pass over
 * the path, so nothing backtracks.
 */
walsift_status walsift_lquery_match(walsift_bytes path, walsift_bytes query, bool *out, type_context *context)
{
    int64_t count = ltree_levels(path);
    uint32_t *before, *next;
    TRY_ALLOC(context, before, count + 2);
    TRY_ALLOC(context, next, count + 2);
    for (int64_t i = 0; i < count + 2; i++)
        before[i] = next[i] = i > 0;
    for (scanner rest = scan_over(query); !scan_done(&rest) && before[count + 1];) {
        query_level level;
        TRY(take_level(&rest, &level, context));
        scanner labels = scan_over(path);
        for (int64_t end = 0, run = 0; end <= count; end++) {
            bool fits = false;
            if (end)
                TRY(level_fits(&level, ltree_next_label(&labels), &fits, context));
            run = fits ? run + 1 : 0;
            int64_t longest = run < level.most ? run : level.most;
            next[end + 1] = next[end] + (longest >= level.fewest &&
                                         before[end - level.fewest + 1] > before[end - longest]);
        }
        count_work(context, path.size + STEP_WORK);
        uint32_t *done = next;
        next = before;
        before = done;
    }
    *out = before[count + 1] > before[count];
    return WALSIFT_OK;
}

#define PATH_TYPE(type_oid, type)                                                                            \
    .oid = (type_oid), .name = #type, .display_name = #type, .category = CATEGORY_USER,                      \
    .read_text = read_##type, .read_binary = walsift_versioned_text_show, .print = walsift_bytes_print

const sql_type walsift_type_ltree = { PATH_TYPE(OID_LTREE, ltree), .compare = compare_ltrees,
                                      .hash = walsift_bytes_hash };
const sql_type walsift_type_lquery = { PATH_TYPE(OID_LQUERY, lquery) };
