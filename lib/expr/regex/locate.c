/* Finds where a pattern matches, and what its groups capture. */
#include "expr/regex_parts.h"

#include "types/scan.h"

#define NOWHERE SIZE_MAX

struct regex_locator {
    const regex_plan *plan;
    regex_matcher *matcher;
    walsift_bytes text;
    uint8_t *starts; /* A bit for each offset at which a match starts. */
    uint8_t *places; /* Likewise, for the tail of the part at hand. */
    walsift_bytes *groups;
    type_context *context;
};

walsift_status walsift_regex_locator_open(const regex *r, walsift_bytes text, regex_locator **out,
                                          type_context *context)
{
    type_context scratch = scratch_context(context);
    size_t size = text.size / 8 + 1;
    regex_locator *l;
    TRY_ALLOC(&scratch, l, 1);
    *l = (regex_locator){ .plan = r->plan, .text = text, .context = context };
    TRY_ALLOC(&scratch, l->starts, 2 * size);
    TRY_ALLOC(&scratch, l->groups, r->plan->group_count + 1);
    l->places = (uint8_t *)memset(l->starts, 0, 2 * size) + size;
    *out = l;
    TRY(walsift_regex_matcher_open(r, text, &l->matcher, context));
    return walsift_regex_scan(l->matcher, &r->plan->starts,
                              &(regex_scan){ .from = text.size, .marks = l->starts });
}

/* Marks the places from which the tail of a part matches up to `end`. */
static walsift_status mark_tail(regex_locator *l, const regex_part *part, size_t start, size_t end)
{
    memset(l->places + start / 8, 0, end / 8 - start / 8 + 1);
    return walsift_regex_scan(l->matcher, &part->tail,
                              &(regex_scan){ .from = end, .to = start, .marks = l->places });
}

/* Where the head of a part ends, if it starts at `start`, and ends at a marked place. */
static walsift_status find_split(regex_locator *l, const regex_part *part, size_t start, size_t end,
                                 size_t *out)
{
    regex_scan scan = { .from = start, .to = end, .allowed = l->places, .stops_at_first = part->shortest };
    TRY(walsift_regex_scan(l->matcher, &part->head, &scan));
    *out = scan.found ? scan.place : NOWHERE;
    return WALSIFT_OK;
}

static walsift_status head_matches(regex_locator *l, const regex_part *part, size_t start, size_t end,
                                   bool *out)
{
    regex_scan scan = { .from = start, .to = end };
    TRY(walsift_regex_scan(l->matcher, &part->head, &scan));
    *out = scan.found && scan.place == end;
    return WALSIFT_OK;
}

/* Moves `*start` to the last round of a loop, or to NOWHERE if it has none. No round is empty, unless all is.
 */
static walsift_status find_last_round(regex_locator *l, const regex_part *loop, size_t *start, size_t end)
{
    if (*start == end) {
        bool once = false;
        if (!loop->shortest)
            TRY(head_matches(l, loop, end, end, &once));
        *start = once ? end : NOWHERE;
        return WALSIFT_OK;
    }
    if (loop->number == 1)
        return WALSIFT_OK;
    TRY(mark_tail(l, loop, *start, end));
    for (size_t rounds = 1, next;; rounds++, *start = next) {
        l->places[*start / 8] &= (uint8_t) ~(1U << *start % 8);
        TRY(find_split(l, loop, *start, end, &next));
        if (next == end)
            return WALSIFT_OK;
        if (next == NOWHERE || (loop->number != REPEAT_FOREVER && rounds == loop->number))
            return FAIL_UNSUPPORTED(l->context,
                                    "capturing inside a repeat such as {0,3} is not supported where "
                                    "its bound changes what is captured");
    }
}

/* The text from `start` to `end` matches the part. It recurses only as deep as the groups nest. */
static walsift_status share_out(regex_locator *l, const regex_part *part, size_t start, size_t end)
{
    while (part && start != NOWHERE) {
        bool enters = true;
        size_t split;
        switch (part->kind) {
        case PART_CAPTURE:
            l->groups[part->number] = (walsift_bytes){ l->text.data + start, end - start };
            break;
        case PART_BRANCH:
            TRY(head_matches(l, part, start, end, &enters));
            break;
        case PART_LOOP:
            TRY(find_last_round(l, part, &start, end));
            break;
        case PART_SPLIT:
            TRY(mark_tail(l, part, start, end));
            TRY(find_split(l, part, start, end, &split));
            if (split != NOWHERE)
                TRY(share_out(l, part->inner, start, split));
            start = split;
            enters = false;
            break;
        }
        part = enters ? part->inner : part->next;
    }
    return WALSIFT_OK;
}

walsift_status walsift_regex_locate(regex_locator *l, size_t from, bool captures, regex_match *out)
{
    size_t start = from;
    while (start <= l->text.size && !(l->starts[start / 8] >> start % 8 & 1))
        start++;
    *out = (regex_match){ .groups = l->groups,
                          .group_count = l->plan->group_count,
                          .found = start <= l->text.size };
    if (!out->found)
        return WALSIFT_OK;
    regex_scan scan = { .from = start, .to = l->text.size, .stops_at_first = l->plan->shortest };
    TRY(walsift_regex_scan(l->matcher, &l->plan->whole, &scan));
    memset(l->groups, 0, (l->plan->group_count + 1) * sizeof *l->groups);
    l->groups[0] = (walsift_bytes){ l->text.data + start, scan.place - start };
    count_work(l->context, start - from + l->plan->group_count);
    return captures ? share_out(l, l->plan->first, start, scan.place) : WALSIFT_OK;
}
