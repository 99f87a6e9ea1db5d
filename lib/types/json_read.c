/* Checking JSON text, and bringing it to the form in which jsonb prints. */
#include "types/json_types.h"
#include "types/numeric.h"

enum {
    USUAL_DEPTH = 256
};

typedef struct node {
    struct node *next, *children, *parent;
    walsift_bytes key;  /* Decoded; NULL `data` outside an object. */
    walsift_bytes text; /* A string decoded, another scalar as it prints. */
    json_kind kind;
} node;

typedef struct {
    scanner text;
    bool decodable;
    bool building;       /* Otherwise it only checks, and allocates only for deep nesting. */
    size_t room;         /* What printing the nodes takes at most. */
    const char *counted; /* The work of the text before this has been counted. */
    char *closers;       /* The bracket that each open container waits for. */
    size_t depth, most_depth;
    node *open;  /* When building, the innermost of them. */
    node **tail; /* Where the next node goes. */
    type_context *context;
} json_parser;

static walsift_status fail_syntax(type_context *context)
{
    return FAIL_INPUT_SYNTAX(context, "json");
}

static bool take_code_unit(scanner *s, uint32_t *out)
{
    *out = 0;
    for (int i = 0; i < 4; i++, s->at++) {
        if (hex_value(scan_peek(s)) > 15)
            return false;
        *out = *out << 4 | hex_value(*s->at);
    }
    return true;
}

/* Starts after the backslash. */
static walsift_status take_escape(scanner *s, bool decodable, uint32_t *out, type_context *context)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, scan_peek(s), sizeof letters - 1);
    if (letter) {
        s->at++;
        *out = (uint8_t)meanings[letter - letters];
        return WALSIFT_OK;
    }
    if (!scan_take(s, 'u') || !take_code_unit(s, out))
        return fail_syntax(context);
    if (decodable && !*out)
        return FAIL_VALUE(context, "22P05", "unsupported Unicode escape sequence: \\u0000 cannot be text");
    if (!decodable || *out < 0xD800 || *out > 0xDFFF)
        return WALSIFT_OK;
    uint32_t low;
    if (*out >= 0xDC00 || !scan_take(s, '\\') || !scan_take(s, 'u') || !take_code_unit(s, &low) ||
        low < 0xDC00 || low > 0xDFFF)
        return fail_syntax(context);
    *out = 0x10000 + ((*out & 0x3FF) << 10 | (low & 0x3FF));
    return WALSIFT_OK;
}

static char *put_utf8(char *at, uint32_t code)
{
    static const uint8_t leads[] = { 0, 0xC0, 0xE0, 0xF0 };
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *at++ = (char)(leads[tail] | code >> 6 * tail);
    while (tail-- > 0)
        *at++ = (char)(0x80 | (code >> 6 * tail & 0x3F));
    return at;
}

walsift_status walsift_json_unescape(walsift_bytes inside, walsift_bytes *out, type_context *context)
{
    *out = inside;
    if (!memchr(inside.data, '\\', inside.size))
        return WALSIFT_OK;
    char *text;
    TRY_ALLOC(context, text, inside.size);
    char *at = text;
    const char *counted = inside.data;
    for (scanner s = scan_over(inside); !scan_done(&s);) {
        count_work_in_scan(context, &counted, s.at);
        uint32_t code = 0;
        if (scan_take(&s, '\\')) {
            TRY(take_escape(&s, true, &code, context));
            at = put_utf8(at, code);
        } else {
            *at++ = *s.at++;
        }
    }
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}

/* Stops after a while, so that a long string can count its work. */
static void skip_plain_bytes(scanner *s)
{
    const char *at = s->at, *end = s->end - at > BYTES_BETWEEN_COUNTS ? at + BYTES_BETWEEN_COUNTS : s->end;
    while (at < end && *at != '"' && *at != '\\' && (uint8_t)*at >= ' ')
        at++;
    s->at = at;
}

static walsift_status parse_string(json_parser *p, walsift_bytes *out)
{
    scanner *s = &p->text;
    if (!scan_take(s, '"'))
        return fail_syntax(p->context);
    const char *start = s->at;
    for (skip_plain_bytes(s); scan_peek(s) != '"'; skip_plain_bytes(s)) {
        char c = scan_peek(s);
        uint32_t ignored;
        count_work_in_scan(p->context, &p->counted, s->at);
        if ((uint8_t)c < ' ')
            return fail_syntax(p->context);
        s->at++;
        if (c == '\\')
            TRY(take_escape(s, p->decodable, &ignored, p->context));
    }
    *out = bytes_between(start, s->at++);
    p->room += out->size + sizeof "\"\": "; /* No escape that we write is longer than the one read. */
    return p->building ? walsift_json_unescape(*out, out, p->context) : WALSIFT_OK;
}

static bool take_number(scanner *s)
{
    scan_take(s, '-');
    if (!scan_take(s, '0') && !scan_while(s, ascii_is_digit).size)
        return false;
    if (scan_take(s, '.') && !scan_while(s, ascii_is_digit).size)
        return false;
    if (!scan_take(s, 'e') && !scan_take(s, 'E'))
        return true;
    scan_minus(s);
    return scan_while(s, ascii_is_digit).size > 0;
}

static walsift_status parse_number_or_word(json_parser *p, node *out)
{
    scanner *s = &p->text;
    const char *start = s->at;
    bool sound = out->kind == JSON_NUMBER ? take_number(s) : json_take_word(s);
    if (!sound || ascii_is_letter(scan_peek(s)) || ascii_is_digit(scan_peek(s)))
        return fail_syntax(p->context);
    out->text = bytes_between(start, s->at);
    if (p->building && out->kind == JSON_NUMBER) {
        datum number;
        TRY(walsift_type_numeric.read_text(out->text, &number, p->context));
        TRY(walsift_type_numeric.print(&number, &out->text, p->context));
    }
    p->room += out->text.size;
    return WALSIFT_OK;
}

static bool is_json_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static bool take_mark(scanner *s, char mark)
{
    scan_while(s, is_json_space);
    return scan_take(s, mark);
}

static int compare_keys(const node *a, const node *b)
{
    return a->key.size != b->key.size ? THREE_WAY(a->key.size, b->key.size) : bytes_compare(a->key, b->key);
}

/* Of two equal keys it keeps the one from `later`. */
static node *merge_members(node *earlier, node *later, const type_context *context)
{
    node *merged = NULL, **tail = &merged;
    while (earlier && later) {
        count_work(context, STEP_WORK);
        int order = compare_keys(earlier, later);
        if (order == 0) {
            earlier = earlier->next;
            continue;
        }
        node **least = order < 0 ? &earlier : &later;
        *tail = *least;
        tail = &(*least)->next;
        *least = *tail;
    }
    *tail = earlier ? earlier : later;
    return merged;
}

/* A merge sort, where runs[i] holds up to 2^i members. Shorter keys come first. */
static NOINLINE node *sort_members(node *members, const type_context *context)
{
    node *runs[64] = { 0 }, *sorted = NULL;
    while (members) {
        node *run = members;
        members = members->next;
        run->next = NULL;
        size_t i = 0;
        for (; runs[i]; runs[i++] = NULL)
            run = merge_members(runs[i], run, context);
        runs[i] = run;
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        sorted = merge_members(runs[i], sorted, context);
    return sorted;
}

static walsift_status open_container(json_parser *p, node *container)
{
    if (p->depth == p->most_depth) {
        char *more;
        TRY_ALLOC(p->context, more, 2 * p->depth);
        p->closers = memcpy(more, p->closers, p->depth);
        p->most_depth *= 2;
    }
    p->closers[p->depth++] = *p->text.at++ == '{' ? '}' : ']';
    if (container) {
        p->open = container;
        p->tail = &container->children;
    }
    return WALSIFT_OK;
}

static void close_container(json_parser *p)
{
    p->depth--;
    if (!p->open)
        return;
    if (p->open->kind == JSON_OBJECT)
        p->open->children = sort_members(p->open->children, p->context);
    p->tail = &p->open->next;
    p->open = p->open->parent;
}

/* Takes a scalar, or the opening bracket of a container. In an object, its key comes first. */
static walsift_status parse_entry(json_parser *p)
{
    scanner *s = &p->text;
    node parsed = { .parent = p->open }, *kept = NULL;
    if (p->depth && p->closers[p->depth - 1] == '}') {
        scan_while(s, is_json_space);
        TRY(parse_string(p, &parsed.key));
        if (!take_mark(s, ':'))
            return fail_syntax(p->context);
    }
    scan_while(s, is_json_space);
    if (scan_done(s))
        return fail_syntax(p->context);
    parsed.kind = json_kind_of(scan_rest(s));
    p->room += sizeof "[], ";
    count_work_in_scan(p->context, &p->counted, s->at);
    if (parsed.kind < JSON_ARRAY)
        TRY(parsed.kind == JSON_STRING ? parse_string(p, &parsed.text) : parse_number_or_word(p, &parsed));
    if (p->building) {
        TRY_ALLOC(p->context, kept, 1);
        *kept = parsed;
        *p->tail = kept;
        p->tail = &kept->next;
    }
    return parsed.kind < JSON_ARRAY ? WALSIFT_OK : open_container(p, kept);
}

/* `root` is NULL to check the text alone. Gives the most that printing it takes. */
static walsift_status parse_document(walsift_bytes text, bool decodable, node **root, size_t *room,
                                     type_context *context)
{
    char closers[USUAL_DEPTH];
    json_parser p = { .text = scan_over(text),
                      .decodable = decodable,
                      .building = root != NULL,
                      .counted = text.data,
                      .closers = closers,
                      .most_depth = sizeof closers,
                      .tail = root,
                      .context = context };
    do {
        size_t before = p.depth;
        TRY(parse_entry(&p));
        size_t after = p.depth;
        while (p.depth && take_mark(&p.text, p.closers[p.depth - 1]))
            close_container(&p);
        bool just_opened = after > before && p.depth == after;
        if (p.depth && !just_opened && !take_mark(&p.text, ','))
            return fail_syntax(context);
    } while (p.depth);
    scan_while(&p.text, is_json_space);
    *room = p.room;
    return scan_done(&p.text) ? WALSIFT_OK : fail_syntax(context);
}

static char *put_string(char *at, walsift_bytes text, const type_context *context)
{
    static const char escaped[] = JSONB_ESCAPED, letters[] = JSONB_ESCAPE_LETTERS;
    *at++ = '"';
    const char *counted = text.data;
    for (size_t i = 0; i < text.size; i++) {
        count_work_in_scan(context, &counted, text.data + i);
        char c = text.data[i];
        const char *found = memchr(escaped, c, sizeof escaped - 1);
        if (found) {
            *at++ = '\\';
            *at++ = letters[found - escaped];
        } else if ((uint8_t)c < ' ') {
            at = put_hex_byte(put_bytes(at, bytes_of("\\u00")), (uint8_t)c);
        } else {
            *at++ = c;
        }
    }
    *at++ = '"';
    return at;
}

static char *put_document(char *at, const node *n, const type_context *context)
{
    for (;;) {
        count_work(context, n->key.size + n->text.size + STEP_WORK);
        if (n->key.data)
            at = put_bytes(put_string(at, n->key, context), bytes_of(": "));
        if (n->kind < JSON_ARRAY)
            at = n->kind == JSON_STRING ? put_string(at, n->text, context) : put_bytes(at, n->text);
        else
            *at++ = n->kind == JSON_OBJECT ? '{' : '[';
        if (n->children) {
            n = n->children;
            continue;
        }
        for (;; n = n->parent) {
            if (n->kind >= JSON_ARRAY)
                *at++ = n->kind == JSON_OBJECT ? '}' : ']';
            if (n->next || !n->parent)
                break;
        }
        if (!n->next)
            return at;
        at = put_bytes(at, bytes_of(", "));
        n = n->next;
    }
}

walsift_status walsift_json_check(walsift_bytes text, bool decodable, type_context *context)
{
    size_t room;
    return parse_document(text, decodable, NULL, &room, context);
}

walsift_status walsift_jsonb_normalize(walsift_bytes text, walsift_bytes *out, type_context *context)
{
    node *root;
    size_t room;
    TRY(parse_document(text, true, &root, &room, context));
    char *printed;
    TRY_ALLOC(context, printed, room);
    *out = bytes_between(printed, put_document(printed, root, context));
    return WALSIFT_OK;
}
