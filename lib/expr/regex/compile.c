/* From a tree to an NFA, by Thompson's construction. Each part is made after the parts that follow it. */
#include "expr/regex_parts.h"

#include "types/array.h"
#include "types/integer.h"

enum {
    MAX_INSTRUCTIONS = 4 * MAX_REGEX_SIZE
};

static uint32_t add(nfa_builder *b, nfa_instruction instruction)
{
    b->instructions[b->count] = instruction;
    return b->count++;
}

static uint32_t add_split(nfa_builder *b, uint32_t next, uint32_t other)
{
    return add(b, (nfa_instruction){ NFA_SPLIT, next, .other = other });
}

/* Gives the start of instructions that match `node` and go on at `next`. The parser bounds the recursion. */
static uint32_t emit(nfa_builder *b, const regex_node *node, uint32_t next);

static uint32_t emit_repeat(nfa_builder *b, const regex_node *node, uint32_t next)
{
    uint32_t start = next, required = node->repeat.fewest;
    if (node->repeat.most == REPEAT_FOREVER) {
        /* The loop also serves as the last of the required copies. */
        uint32_t loop = add_split(b, 0, next), body = emit(b, node->children, loop);
        b->instructions[loop].next = body;
        start = required ? body : loop;
        required -= required > 0;
    } else {
        for (uint32_t i = required; i < node->repeat.most; i++)
            start = add_split(b, emit(b, node->children, start), next);
    }
    while (required--)
        start = emit(b, node->children, start);
    return start;
}

static uint32_t emit_run(nfa_builder *b, const regex_node *first, const regex_node *last, uint32_t next)
{
    bool backwards = b->current->backwards;
    for (const regex_node *node = backwards ? first : last;; node = backwards ? node->next : node->prev) {
        next = emit(b, node, next);
        if (node == (backwards ? last : first))
            return next;
    }
}

static uint32_t emit_choice(nfa_builder *b, const regex_node *first, uint32_t next)
{
    uint32_t start = emit(b, first, next);
    for (const regex_node *child = first->next; child; child = child->next)
        start = add_split(b, start, emit(b, child, next));
    return start;
}

static uint32_t emit(nfa_builder *b, const regex_node *node, uint32_t next)
{
    switch (node->kind) {
    case REGEX_CHARACTER:
        return add(b, (nfa_instruction){ NFA_CHARACTER, next, .set = node->set });
    case REGEX_CONSTRAINT:
        return add(b, (nfa_instruction){ NFA_CONSTRAINT, next, .sides = node->sides });
    case REGEX_SEQUENCE:
        return node->children ? emit_run(b, node->children, node->children->prev, next) : next;
    case REGEX_CHOICE:
        return emit_choice(b, node->children, next);
    case REGEX_REPEAT:
        return emit_repeat(b, node, next);
    case REGEX_LOOKAROUND:
        break;
    }
    b->current->asks_lookarounds = true;
    return add(b, (nfa_instruction){ node->look.negated ? NFA_UNLESS_FOUND : NFA_IF_FOUND, next,
                                     .other = node->look.index });
}

static void emit_automaton(nfa_builder *b, const regex_node *pattern, bool backwards, automaton *out)
{
    *out = (automaton){ .backwards = backwards, .anchored = pattern->anchored && !backwards };
    b->current = out;
    out->start = emit(b, pattern, 0);
}

walsift_status walsift_nfa_add_pinned(nfa_builder *b, const regex_node *first, const regex_node *last,
                                      bool backwards, automaton *out, type_context *context)
{
    uint32_t needed = b->count + last->size;
    for (const regex_node *node = first; node != last; node = node->next)
        needed += node->size;
    if (needed > MAX_INSTRUCTIONS)
        return FAIL_UNSUPPORTED(context, "capturing with such a large regular expression is not supported");
    if (needed > b->capacity) {
        nfa_instruction *more;
        b->capacity = 2 * needed;
        TRY_ALLOC(context, more, b->capacity);
        b->instructions = memcpy(more, b->instructions, b->count * sizeof *more);
    }
    *out = (automaton){ .backwards = backwards, .pinned = true };
    b->current = out;
    out->start = emit_run(b, first, last, 0);
    return WALSIFT_OK;
}

/* Cuts the codes at both ends of every range, and around the line break. */
static walsift_status cut_ranges(regex *r, type_context *context)
{
    type_context scratch = scratch_context(context);
    datum *cuts;
    TRY_ALLOC(&scratch, cuts, 2 * (size_t)r->alphabet.range_count + 3);
    size_t count = 0;
    cuts[count++].integer = 0;
    for (int64_t code = '\n'; r->alphabet.sees_newline && code <= '\n' + 1; code++)
        cuts[count++].integer = code;
    for (const character_set *set = r->alphabet.sets; set; set = set->next) {
        for (const code_range *range = set->ranges; range; range = range->next) {
            cuts[count++].integer = range->first;
            cuts[count++].integer = range->last + 1;
        }
    }
    walsift_sort_values(cuts, count, walsift_integer_compare, context);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || cuts[i].integer != cuts[r->range_count - 1].integer)
            cuts[r->range_count++] = cuts[i];
    uint32_t *starts;
    TRY_ALLOC(context, starts, r->range_count);
    for (uint32_t i = 0; i < r->range_count; i++)
        starts[i] = (uint32_t)cuts[i].integer;
    r->range_starts = starts;
    return WALSIFT_OK;
}

walsift_status walsift_regex_compile(walsift_bytes pattern, const regex_options *options, const regex **out,
                                     type_context *context)
{
    regex_tree tree;
    TRY(walsift_regex_parse(pattern, options, &tree, context));
    regex *r;
    TRY_ALLOC(context, r, 1);
    *r = (regex){ .lookaround_count = tree.lookaround_count, .alphabet = tree.alphabet };
    TRY_ALLOC(context, r->automata, tree.lookaround_count + 1);
    nfa_builder b = { .capacity = tree.size + 1 };
    TRY_ALLOC(context, b.instructions, b.capacity);
    add(&b, (nfa_instruction){ .operation = NFA_MATCH });
    for (const regex_node *look = tree.last_lookaround; look; look = look->look.earlier)
        emit_automaton(&b, look->children, !look->look.behind, &r->automata[look->look.index]);
    emit_automaton(&b, tree.root, false, &r->automata[tree.lookaround_count]);
    if (options->locates)
        TRY(walsift_regex_plan(&tree, &b, &r->plan, context));
    r->instructions = b.instructions;
    r->instruction_count = b.count;
    count_work(context, (size_t)b.count * STEP_WORK);

    TRY(cut_ranges(r, context));
    uint32_t columns = (r->range_count << r->alphabet.class_count) + 2;
    r->column_count = columns < MAX_COLUMNS ? columns : MAX_COLUMNS;
    for (uint32_t code = 0; code < ASCII_CODES; code++)
        r->ascii_columns[code] = (uint16_t)column_of(r, classify(&r->alphabet, code));
    if (options->reused && !options->locates && columns <= MAX_COLUMNS)
        TRY(walsift_regex_build_states(r, context));
    *out = r;
    return WALSIFT_OK;
}
