/* Cuts a pattern into the parts that tell where its groups matched. */
#include "expr/regex_parts.h"

/* What a piece prefers, and why it must be looked into. */
enum {
    PREFERS_MOST = 1,
    PREFERS_LEAST = 2,
    PREFERENCE = PREFERS_MOST | PREFERS_LEAST,
    HAS_BOTH_PREFERENCES = 4,
    HAS_GROUP = 8
};

typedef struct {
    nfa_builder *builder;
    type_context *context;
} planner;

/* The first preference holds for both. */
static unsigned joined(unsigned first, unsigned second)
{
    unsigned all = first | second;
    return (all & ~(unsigned)PREFERENCE) | ((all & PREFERENCE) == PREFERENCE ? HAS_BOTH_PREFERENCES : 0) |
           ((first & PREFERENCE ? first : second) & PREFERENCE);
}

static unsigned quantifier_traits(const regex_node *repeat)
{
    return repeat->repeat.is_exact ? 0 : repeat->repeat.prefers_fewest ? PREFERS_LEAST : PREFERS_MOST;
}

/* The parser bounds the recursion, here and below. */
static unsigned traits_of(const regex_node *node)
{
    if (node->kind == REGEX_REPEAT)
        return node->repeat.most ? joined(quantifier_traits(node), traits_of(node->children)) : 0;
    if (node->kind != REGEX_SEQUENCE && node->kind != REGEX_CHOICE)
        return 0;
    bool is_choice = node->kind == REGEX_CHOICE;
    unsigned traits =
        (is_choice && node->children->next ? PREFERS_MOST : 0) | (is_choice && node->capture ? HAS_GROUP : 0);
    for (const regex_node *child = node->children; child; child = child->next)
        traits = joined(traits, traits_of(child));
    return traits;
}

static walsift_status new_part(planner *p, regex_part part, const regex_part **link, regex_part **out)
{
    TRY_ALLOC(p->context, *out, 1);
    **out = part;
    *link = *out;
    return WALSIFT_OK;
}

/* The head is the pieces from `first` to `last`, and the tail those from `rest` to `end`. */
static walsift_status add_split(planner *p, const regex_node *const pieces[4], unsigned traits,
                                const regex_part **link, regex_part **out)
{
    TRY(new_part(p, (regex_part){ .kind = PART_SPLIT, .shortest = traits & PREFERS_LEAST }, link, out));
    TRY(walsift_nfa_add_pinned(p->builder, pieces[0], pieces[1], false, &(*out)->head, p->context));
    return walsift_nfa_add_pinned(p->builder, pieces[2], pieces[3], true, &(*out)->tail, p->context);
}

static walsift_status plan_node(planner *p, const regex_node *node, const regex_part **link);

static walsift_status plan_repeat(planner *p, const regex_node *node, const regex_part **link)
{
    const regex_node *body = node->children;
    regex_node others = *node;
    regex_part *part;
    if (node->repeat.fewest) {
        /* Only the last round captures. The others count as one piece before it. */
        others.repeat.fewest--;
        if (others.repeat.most != REPEAT_FOREVER)
            others.repeat.most--;
        TRY(add_split(p, (const regex_node *[]){ &others, &others, body, body }, traits_of(node), link,
                      &part));
        return plan_node(p, body, &part->next);
    }
    others.repeat.most = REPEAT_FOREVER;
    others.size = body->size + 1;
    TRY(add_split(p, (const regex_node *[]){ body, body, &others, &others }, traits_of(body), link, &part));
    part->kind = PART_LOOP;
    part->number = node->repeat.most;
    return plan_node(p, body, &part->inner);
}

/* Pieces without groups, whose preferences agree, count as one. */
static walsift_status plan_sequence(planner *p, const regex_node *sequence, const regex_part **link)
{
    const regex_node *start = sequence->children, *end = start->prev, *last_group = NULL;
    for (const regex_node *piece = start; piece; piece = piece->next)
        last_group = traits_of(piece) & HAS_GROUP ? piece : last_group;
    unsigned so_far = 0;
    for (const regex_node *piece = start; last_group && piece != last_group->next; piece = piece->next) {
        unsigned traits = traits_of(piece);
        if (!(joined(so_far, traits) & ~(unsigned)PREFERENCE)) {
            so_far |= traits;
            continue;
        }
        regex_part *part;
        if (start != piece) {
            TRY(add_split(p, (const regex_node *[]){ start, piece->prev, piece, end }, so_far, link, &part));
            link = &part->next;
        }
        if (piece == end)
            return plan_node(p, piece, link);
        TRY(add_split(p, (const regex_node *[]){ piece, piece, piece->next, end }, traits, link, &part));
        TRY(plan_node(p, piece, &part->inner));
        link = &part->next;
        start = piece->next;
        so_far = 0;
    }
    return WALSIFT_OK;
}

static walsift_status plan_choice(planner *p, const regex_node *choice, const regex_part **link)
{
    regex_part *part;
    if (choice->capture) {
        TRY(new_part(p, (regex_part){ .kind = PART_CAPTURE, .number = choice->capture }, link, &part));
        link = &part->inner;
    }
    const regex_node *branch = choice->children;
    for (; branch->next; branch = branch->next, link = &part->next) {
        TRY(new_part(p, (regex_part){ .kind = PART_BRANCH }, link, &part));
        TRY(walsift_nfa_add_pinned(p->builder, branch, branch, false, &part->head, p->context));
        TRY(plan_node(p, branch, &part->inner));
    }
    return plan_node(p, branch, link);
}

static walsift_status plan_node(planner *p, const regex_node *node, const regex_part **link)
{
    count_work(p->context, node->size);
    if (!(traits_of(node) & HAS_GROUP))
        return WALSIFT_OK;
    return (node->kind == REGEX_REPEAT   ? plan_repeat
            : node->kind == REGEX_CHOICE ? plan_choice
                                         : plan_sequence)(p, node, link);
}

walsift_status walsift_regex_plan(const regex_tree *tree, nfa_builder *b, const regex_plan **out,
                                  type_context *context)
{
    regex_plan *plan;
    TRY_ALLOC(context, plan, 1);
    *plan =
        (regex_plan){ .shortest = traits_of(tree->root) & PREFERS_LEAST, .group_count = tree->capture_count };
    TRY(walsift_nfa_add_pinned(b, tree->root, tree->root, false, &plan->whole, context));
    TRY(walsift_nfa_add_pinned(b, tree->root, tree->root, true, &plan->starts, context));
    plan->starts.pinned = false;
    *out = plan;
    return plan_node(&(planner){ b, context }, tree->root, &plan->first);
}
