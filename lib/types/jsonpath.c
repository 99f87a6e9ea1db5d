/* Parses jsonpath. Expressions and predicates share one table of precedence, and each operator checks its
 * kind. */
#include "types/jsonpath.h"

#include "types/json_types.h"
#include "types/opaque_types.h"
#include "types/string_types.h"

enum {
    MAX_PATH_NESTING = 48
};

typedef enum {
    BINDS_NOTHING,
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT
} precedence;

typedef struct {
    scanner rest;
    path_token token;
    jsonpath *path;
    uint32_t nesting, open_filters, open_subscripts;
    type_context *context;
} path_parser;

static walsift_status advance(path_parser *p)
{
    return walsift_jsonpath_next_token(&p->rest, &p->token, p->context);
}

static walsift_status reject(path_parser *p)
{
    return FAIL_VALUE(p->context, "42601", "syntax error in jsonpath input");
}

static bool at(const path_parser *p, const char *spelling)
{
    return (p->token.kind == PATH_TOKEN_MARK || p->token.kind == PATH_TOKEN_WORD) &&
           bytes_spell(p->token.text, spelling);
}

static walsift_status expect(path_parser *p, const char *spelling)
{
    return at(p, spelling) ? advance(p) : reject(p);
}

static walsift_status new_node(path_parser *p, path_kind kind, path_node *left, path_node **out)
{
    TRY_ALLOC(p->context, *out, 1);
    **out = (path_node){ .kind = kind, .left = left };
    return WALSIFT_OK;
}

/* Takes the token as a node's text: a string as what it stands for, and anything else as it is written. */
static walsift_status take_name(path_parser *p, path_node *node)
{
    node->text =
        (walsift_bytes){ walsift_arena_copy(p->context->arena, p->token.text.data, p->token.text.size),
                         p->token.text.size };
    if (!node->text.data)
        return FAIL_NOMEM(p->context->error);
    if (p->token.kind == PATH_TOKEN_STRING)
        TRY(walsift_json_unescape(json_inside(node->text), &node->text, p->context));
    return advance(p);
}

static walsift_status require_kind(path_parser *p, const path_node *node, bool predicate)
{
    return (node->kind >= PATH_AND && !node->next) == predicate ? WALSIFT_OK : reject(p);
}

/* MAX_PATH_NESTING bounds the recursion. */
static walsift_status parse_above(path_parser *p, precedence floor, path_node **out);

static walsift_status parse_kind(path_parser *p, precedence floor, bool predicate, path_node **out)
{
    TRY(parse_above(p, floor, out));
    return require_kind(p, *out, predicate);
}

static walsift_status parse_parenthesized(path_parser *p, bool predicate, path_node **out)
{
    TRY(expect(p, "("));
    TRY(parse_kind(p, BINDS_NOTHING, predicate, out));
    return expect(p, ")");
}

static walsift_status parse_subscripts(path_parser *p, path_node *items)
{
    if (at(p, "*")) {
        items->kind = PATH_EVERY_ITEM;
        return advance(p);
    }
    p->open_subscripts++;
    for (path_node **last = &items->left;; last = &(*last)->next) {
        TRY(new_node(p, PATH_SUBSCRIPT, NULL, last));
        TRY(parse_kind(p, BINDS_NOTHING, false, &(*last)->left));
        if (at(p, "to")) {
            TRY(advance(p));
            TRY(parse_kind(p, BINDS_NOTHING, false, &(*last)->right));
        }
        if (!at(p, ","))
            break;
        TRY(advance(p));
    }
    p->open_subscripts--;
    return WALSIFT_OK;
}

static walsift_status take_level(path_parser *p, uint32_t *out)
{
    scanner s = scan_over(p->token.text);
    int64_t level = digits_value(scan_while(&s, ascii_is_digit));
    if (!at(p, "last") && (p->token.kind != PATH_TOKEN_NUMBER || !scan_done(&s)))
        return reject(p);
    if (level > INT32_MAX)
        return FAIL_VALUE(p->context, "22003", "a level is out of range for type integer");
    *out = at(p, "last") ? PATH_LAST_LEVEL : (uint32_t)level;
    return advance(p);
}

static walsift_status parse_levels(path_parser *p, path_node *node)
{
    node->deepest = PATH_LAST_LEVEL;
    if (!at(p, "{"))
        return WALSIFT_OK;
    TRY(advance(p));
    TRY(take_level(p, &node->detail));
    node->deepest = node->detail;
    if (at(p, "to")) {
        TRY(advance(p));
        TRY(take_level(p, &node->deepest));
    }
    return expect(p, "}");
}

/* The member turns out to be a method. */
static walsift_status parse_method(path_parser *p, path_node *node)
{
    static const char *const ours[] = { "type", "size", "double", "abs", "floor", "ceiling" };
    static const char *const others[] = { "keyvalue", "datetime",  "bigint",      "boolean", "date",
                                          "decimal",  "integer",   "number",      "string",  "time",
                                          "time_tz",  "timestamp", "timestamp_tz" };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (bytes_spell(node->text, others[i]))
            return FAIL_UNSUPPORTED(p->context, "the method .%s() is not supported in a jsonpath", others[i]);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (bytes_spell(node->text, ours[i]))
            node->kind = (path_kind)(PATH_TYPE + i);
    if (node->kind == PATH_MEMBER && server_at_least(p->context, 19))
        return FAIL_UNSUPPORTED(p->context, "this method is not supported in a jsonpath");
    if (node->kind == PATH_MEMBER)
        return reject(p);
    TRY(advance(p));
    return expect(p, ")");
}

static walsift_status parse_accessor(path_parser *p, path_node **out)
{
    TRY(new_node(p, at(p, "[") ? PATH_ITEMS : at(p, "?") ? PATH_FILTER : PATH_MEMBER, NULL, out));
    path_node *node = *out;
    TRY(advance(p));
    if (node->kind == PATH_ITEMS) {
        TRY(parse_subscripts(p, node));
        return expect(p, "]");
    }
    if (node->kind == PATH_FILTER) {
        p->open_filters++;
        TRY(parse_parenthesized(p, true, &node->left));
        p->open_filters--;
        return WALSIFT_OK;
    }
    if (at(p, "*") || at(p, "**")) {
        node->kind = at(p, "*") ? PATH_EVERY_MEMBER : PATH_DESCENDANTS;
        TRY(advance(p));
        return node->kind == PATH_DESCENDANTS ? parse_levels(p, node) : WALSIFT_OK;
    }
    bool is_word = p->token.kind == PATH_TOKEN_WORD;
    TRY(is_word || p->token.kind == PATH_TOKEN_STRING ? take_name(p, node) : reject(p));
    return is_word && at(p, "(") ? parse_method(p, node) : WALSIFT_OK;
}

static bool at_literal(const path_parser *p)
{
    scanner s = scan_over(p->token.text);
    return p->token.kind == PATH_TOKEN_NUMBER || p->token.kind == PATH_TOKEN_STRING ||
           (p->token.kind == PATH_TOKEN_WORD && json_take_word(&s) && scan_done(&s));
}

static walsift_status parse_primary(path_parser *p, path_node **out)
{
    if (p->token.kind == PATH_TOKEN_VARIABLE) {
        p->path->has_variables = true;
        TRY(new_node(p, PATH_VARIABLE, NULL, out));
        return take_name(p, *out);
    }
    if (at_literal(p)) {
        TRY(new_node(p, PATH_LITERAL, NULL, out));
        TRY(walsift_jsonb_normalize(p->token.text, &(*out)->text, p->context));
        return advance(p);
    }
    if (!at(p, "$") && !(at(p, "@") && p->open_filters) && !(at(p, "last") && p->open_subscripts))
        return reject(p);
    TRY(new_node(p, at(p, "$") ? PATH_ROOT : at(p, "@") ? PATH_CURRENT : PATH_LAST, NULL, out));
    return advance(p);
}

static walsift_status parse_exists(path_parser *p, path_node **out)
{
    TRY(new_node(p, PATH_EXISTS, NULL, out));
    TRY(advance(p));
    return parse_parenthesized(p, false, &(*out)->left);
}

static walsift_status parse_operand(path_parser *p, path_node **out)
{
    if (at(p, "exists"))
        return parse_exists(p, out);
    if (at(p, "!") || at(p, "+") || at(p, "-")) {
        TRY(new_node(p, at(p, "!") ? PATH_NOT : PATH_SIGN, NULL, out));
        (*out)->detail = (uint8_t)p->token.text.data[0];
        TRY(advance(p));
        if ((*out)->kind == PATH_SIGN)
            return parse_kind(p, BINDS_PRODUCT, false, &(*out)->left);
        return at(p, "exists") ? parse_exists(p, &(*out)->left) : parse_parenthesized(p, true, &(*out)->left);
    }
    if (at(p, "(")) {
        TRY(advance(p));
        TRY(parse_above(p, BINDS_NOTHING, out));
        TRY(expect(p, ")"));
    } else {
        TRY(parse_primary(p, out));
    }
    if (at(p, "is")) {
        TRY(require_kind(p, *out, true));
        TRY(new_node(p, PATH_IS_UNKNOWN, *out, out));
        TRY(advance(p));
        return expect(p, "unknown");
    }
    for (path_node *last = *out; at(p, ".") || at(p, "[") || at(p, "?"); last = last->next) {
        while (last->next)
            last = last->next;
        TRY(parse_accessor(p, &last->next));
    }
    return WALSIFT_OK;
}

static walsift_status parse_regex(path_parser *p, path_node *node)
{
    TRY(p->token.kind == PATH_TOKEN_STRING ? take_name(p, node) : reject(p));
    path_node given = { .text = bytes_of("") };
    if (at(p, "flag")) {
        TRY(advance(p));
        TRY(p->token.kind == PATH_TOKEN_STRING ? take_name(p, &given) : reject(p));
    }
    bool has[UINT8_MAX + 1] = { false };
    for (size_t i = 0; i < given.text.size; i++) {
        if (!strchr("ismxq", given.text.data[i]))
            return reject(p);
        has[(uint8_t)given.text.data[i]] = true;
    }
    if (has['x'] && !has['q'])
        return FAIL_UNSUPPORTED(p->context,
                                "the flag x is not supported in a jsonpath, by the server either");
    /* Here a dot takes a line break only with s, and anchors see one only with m. */
    node->flags[0] = (char)(has['q'] ? 'q' : has['s'] ? (has['m'] ? 'w' : 's') : has['m'] ? 'n' : 'p');
    node->flags[1] = has['i'] ? 'i' : 'c';
    node->other_regex = p->path->regexes;
    p->path->regexes = node;
    return WALSIFT_OK;
}

static const struct path_operator {
    const char *spelling;
    precedence level;
    path_kind kind;
    uint32_t detail;
} operators[] = {
    { "||", BINDS_OR, PATH_OR, 0 },
    { "&&", BINDS_AND, PATH_AND, 0 },
    { "<", BINDS_COMPARISON, PATH_COMPARISON, 1 },
    { "==", BINDS_COMPARISON, PATH_COMPARISON, 2 },
    { "<=", BINDS_COMPARISON, PATH_COMPARISON, 3 },
    { ">", BINDS_COMPARISON, PATH_COMPARISON, 4 },
    { "<>", BINDS_COMPARISON, PATH_COMPARISON, 5 },
    { "!=", BINDS_COMPARISON, PATH_COMPARISON, 5 },
    { ">=", BINDS_COMPARISON, PATH_COMPARISON, 6 },
    { "starts", BINDS_COMPARISON, PATH_STARTS_WITH, 0 },
    { "like_regex", BINDS_COMPARISON, PATH_LIKE_REGEX, 0 },
    { "+", BINDS_SUM, PATH_ARITHMETIC, '+' },
    { "-", BINDS_SUM, PATH_ARITHMETIC, '-' },
    { "*", BINDS_PRODUCT, PATH_ARITHMETIC, '*' },
    { "/", BINDS_PRODUCT, PATH_ARITHMETIC, '/' },
    { "%", BINDS_PRODUCT, PATH_ARITHMETIC, '%' },
};

static const struct path_operator *operator_above(const path_parser *p, precedence floor)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].level > floor && at(p, operators[i].spelling))
            return &operators[i];
    return NULL;
}

static walsift_status parse_above(path_parser *p, precedence floor, path_node **out)
{
    if (++p->nesting > MAX_PATH_NESTING)
        return FAIL_UNSUPPORTED(p->context, "nesting of more than %d levels is not supported in a jsonpath",
                                MAX_PATH_NESTING);
    TRY(parse_operand(p, out));
    for (const struct path_operator *op; (op = operator_above(p, floor)) != NULL;) {
        bool joins_predicates = op->level < BINDS_COMPARISON;
        TRY(require_kind(p, *out, joins_predicates));
        TRY(new_node(p, op->kind, *out, out));
        (*out)->detail = op->detail;
        TRY(advance(p));
        if (op->kind == PATH_STARTS_WITH) {
            TRY(expect(p, "with"));
            bool fits = p->token.kind == PATH_TOKEN_STRING || p->token.kind == PATH_TOKEN_VARIABLE;
            TRY(fits ? parse_primary(p, &(*out)->right) : reject(p));
        } else {
            TRY(op->kind == PATH_LIKE_REGEX ? parse_regex(p, *out)
                                            : parse_kind(p, op->level, joins_predicates, &(*out)->right));
        }
    }
    p->nesting--;
    return WALSIFT_OK;
}

walsift_status walsift_jsonpath_parse(walsift_bytes text, jsonpath *out, type_context *context)
{
    *out = (jsonpath){ 0 };
    path_parser p = { .rest = scan_over(text), .path = out, .context = context };
    TRY(advance(&p));
    if (p.token.kind == PATH_TOKEN_END)
        return FAIL_INPUT_SYNTAX(context, "jsonpath");
    out->is_strict = at(&p, "strict");
    if (out->is_strict || at(&p, "lax"))
        TRY(advance(&p));
    TRY(parse_above(&p, BINDS_NOTHING, &out->first));
    return p.token.kind == PATH_TOKEN_END ? WALSIFT_OK : reject(&p);
}

/* What the stream sends is valid, even where we cannot parse it. */
static walsift_status read_jsonpath(walsift_bytes input, datum *out, type_context *context)
{
    jsonpath ignored;
    out->bytes = input;
    return context->session ? walsift_jsonpath_parse(input, &ignored, context) : WALSIFT_OK;
}

const sql_type walsift_type_jsonpath = {
    .oid = OID_JSONPATH,
    .name = "jsonpath",
    .display_name = "jsonpath",
    .category = CATEGORY_USER,
    .read_text = read_jsonpath,
    .read_binary = walsift_versioned_text_show,
    .print = walsift_bytes_print,
};
