/*
 * Runs an NFA as a DFA, whose states are made as the text reaches them and kept in a cache of bounded size. A
 * character costs one lookup where the cache has its transition, and otherwise one visit of each instruction.
 */
#include "expr/regex_nfa.h"

#include "expr/characters.h"

enum {
    CACHE_WORDS = 256 * 1024,
    LOCATOR_CACHE_WORDS = 8 * 1024,
    /* What a pattern may spend on building its states ahead. */
    PREBUILT_WORDS = 8 * 1024,
    PREBUILT_VISITS = 1024 * 1024,
    WORDS_PER_BUCKET = 16,
    /* The lookarounds' results may take this much, or as much as the text. */
    LOOKAROUND_BYTES = 32 * 1024 * 1024
};

/*
 * A state is a run of words in the cache: this header, a transition for each column, and the instructions
 * that wait there. It is known by the index of its first transition.
 */
enum {
    HEADER_NEXT_IN_BUCKET = -3,
    HEADER_SIZE = -2,
    HEADER_SIDE = -1, /* Of the character that led here. */
    HEADER_WORDS = 3,
    FIRST_STATE = HEADER_WORDS
};

/* A transition is the next state, and these bits. */
#define MATCHES_HERE (UINT32_C(1) << 31) /* Before the character is taken. */
#define LAST_STATE (UINT32_C(1) << 30)   /* No match can follow. */
#define NOT_CACHED UINT32_MAX

/* Its arrays are in the scratch arena. All but `found` are NULL until some automaton needs a cache. */
typedef struct regex_matcher {
    const regex *regex;
    const automaton *automaton;
    type_context context;
    walsift_bytes text;
    uint8_t *found; /* For each lookaround, `found_size` bytes with a bit for each offset in the text. */
    size_t found_size;

    uint32_t *words, *buckets;
    uint32_t word_count, capacity, bucket_count;
    uint32_t evictions; /* Each makes all earlier states invalid. */

    uint64_t *marks; /* An instruction is in the list being made if its mark is `round`. */
    uint64_t round;
    uint32_t *list, *waiting; /* Each has room for every instruction. */
    size_t visits;
} matcher;

static walsift_status open_cache(matcher *m, size_t most_words)
{
    const regex *r = m->regex;
    m->capacity = (uint32_t)most_words + HEADER_WORDS + r->column_count + r->instruction_count;
    m->bucket_count = m->capacity / WORDS_PER_BUCKET + 1;
    TRY_ALLOC(&m->context, m->words, m->capacity);
    TRY_ALLOC(&m->context, m->buckets, m->bucket_count);
    TRY_ALLOC(&m->context, m->marks, r->instruction_count);
    TRY_ALLOC(&m->context, m->list, r->instruction_count);
    TRY_ALLOC(&m->context, m->waiting, r->instruction_count);
    memset(m->marks, 0, r->instruction_count * sizeof *m->marks);
    return WALSIFT_OK;
}

static void empty_cache(matcher *m)
{
    m->word_count = 0;
    m->evictions++;
    memset(m->buckets, 0, m->bucket_count * sizeof *m->buckets);
    count_work(&m->context, m->bucket_count);
}

static void add_once(matcher *m, uint32_t *list, uint32_t *count, uint32_t instruction)
{
    if (m->marks[instruction] != m->round)
        list[(*count)++] = instruction;
    m->marks[instruction] = m->round;
}

static bool is_state_for(const matcher *m, const uint32_t *state, uint32_t count, regex_side side)
{
    bool same = state[HEADER_SIZE] == count && state[HEADER_SIDE] == side;
    for (uint32_t i = 0; same && i < count; i++)
        same = m->marks[state[m->regex->column_count + i]] == m->round;
    return same;
}

/* The state of the first `count` in `waiting`, which are those marked in this round, in any order. */
static uint32_t find_state(matcher *m, uint32_t count, regex_side side)
{
    uint64_t hash = side;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t mixed = (m->waiting[i] + 1) * UINT64_C(0x9e3779b97f4a7c15);
        hash += (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
    }
    uint32_t *bucket = &m->buckets[(uint32_t)hash % m->bucket_count];
    for (uint32_t state = *bucket; state; state = (m->words + state)[HEADER_NEXT_IN_BUCKET])
        if (is_state_for(m, m->words + state, count, side))
            return state;
    uint32_t columns = m->regex->column_count, size = HEADER_WORDS + columns + count;
    if (size > m->capacity - m->word_count)
        empty_cache(m);
    uint32_t index = m->word_count + HEADER_WORDS, *state = m->words + index;
    m->word_count += size;
    state[HEADER_NEXT_IN_BUCKET] = *bucket;
    state[HEADER_SIZE] = count;
    state[HEADER_SIDE] = side;
    memset(state, 0xff, columns * sizeof *state);
    memcpy(state + columns, m->waiting, count * sizeof *state);
    *bucket = index;
    return index;
}

static void start_automaton(matcher *m, const automaton *a)
{
    m->automaton = a;
    empty_cache(m);
    m->round++;
    find_state(m, 0, SIDE_EDGE);
}

static bool set_holds(const character_set *set, regex_character c)
{
    bool found = (c.classes & set->classes) || (~c.classes & set->complements);
    for (const code_range *range = set->ranges; range && !found; range = range->next)
        found = c.code >= range->first && c.code <= range->last;
    return found != set->negated;
}

static regex_side side_of(const regex_alphabet *alphabet, const regex_character *c)
{
    if (!c)
        return SIDE_EDGE;
    if (alphabet->sees_newline && c->code == '\n')
        return SIDE_NEWLINE;
    return alphabet->word && set_holds(alphabet->word, *c) ? SIDE_WORD : SIDE_OTHER;
}

/* Lists all that a state reaches without taking a character. `*local` tells that this depended on `offset`.
 */
static uint32_t list_reachable(matcher *m, const uint32_t *state, regex_side coming, size_t offset,
                               bool *local)
{
    const automaton *a = m->automaton;
    regex_side passed = state[HEADER_SIDE];
    uint32_t sides =
        a->backwards ? BEFORE_IS(coming) & AFTER_IS(passed) : BEFORE_IS(passed) & AFTER_IS(coming);
    uint32_t count = 0;
    m->round++;
    if (!a->pinned && (!a->anchored || passed == SIDE_EDGE))
        add_once(m, m->list, &count, a->start);
    for (uint32_t i = 0; i < state[HEADER_SIZE]; i++)
        add_once(m, m->list, &count, state[m->regex->column_count + i]);
    for (uint32_t i = 0; i < count; i++) {
        const nfa_instruction *at = &m->regex->instructions[m->list[i]];
        bool goes_on = false;
        switch (at->operation) {
        case NFA_MATCH:
        case NFA_CHARACTER:
            break;
        case NFA_SPLIT:
            add_once(m, m->list, &count, at->other);
            goes_on = true;
            break;
        case NFA_CONSTRAINT:
            goes_on = at->sides & sides;
            break;
        case NFA_IF_FOUND:
        case NFA_UNLESS_FOUND:
            *local = true;
            goes_on = m->found && (m->found[at->other * m->found_size + offset / 8] >> offset % 8 & 1) ==
                                      (at->operation == NFA_IF_FOUND);
            break;
        }
        if (goes_on)
            add_once(m, m->list, &count, at->next);
    }
    return count;
}

/* The transition from `state` at `offset`, for the character `c` or, if that is NULL, the end of the text. */
static uint32_t make_transition(matcher *m, uint32_t state, uint32_t column, const regex_character *c,
                                size_t offset)
{
    const regex *r = m->regex;
    regex_side side = side_of(&r->alphabet, c);
    bool local = false;
    uint32_t reached = list_reachable(m, m->words + state, side, offset, &local);
    uint32_t transition = m->marks[0] == m->round ? MATCHES_HERE : 0, count = 0, evictions = m->evictions;
    size_t visits = reached + r->column_count / STEP_WORK + 1;
    m->round++;
    /* The pattern itself stops at its first match. Only a lookaround goes on to find them all. */
    bool ends = !c || (transition && m->automaton == &r->automata[r->lookaround_count]);
    for (uint32_t i = 0; !ends && i < reached; i++) {
        const nfa_instruction *at = &r->instructions[m->list[i]];
        if (at->operation != NFA_CHARACTER)
            continue;
        visits += at->set->range_count;
        if (set_holds(at->set, *c))
            add_once(m, m->waiting, &count, at->next);
    }
    transition |= ends || (!count && (m->automaton->anchored || m->automaton->pinned))
                      ? LAST_STATE
                      : find_state(m, count, side);
    if (!local && evictions == m->evictions && column + 1 < r->column_count)
        m->words[state + column] = transition;
    m->visits += visits;
    count_work(&m->context, visits * STEP_WORK);
    return transition;
}

/* Takes the character after or before `*offset`. False if it is not UTF-8. */
static bool take_character(walsift_bytes text, bool backwards, size_t *offset, uint32_t *code)
{
    size_t start = *offset - backwards;
    *code = (uint8_t)text.data[start];
    if (LIKELY(*code < ASCII_CODES)) {
        *offset = start + !backwards;
        return true;
    }
    while (backwards && start > 0 && continues_character(text.data[start]))
        start--;
    scanner s = { text.data + start, text.data + text.size };
    *code = scan_character(&s);
    size_t end = (size_t)(s.at - text.data);
    bool whole = !backwards || end == *offset;
    *offset = backwards ? start : end;
    return whole && valid_text_size(text.data + start, end - start) == end - start;
}

/* The inner loop. It takes ASCII characters for as long as their transitions are cached and lead on. */
static size_t skip_plain_text(const matcher *m, const uint32_t *words, size_t offset, size_t last,
                              uint32_t *state)
{
    const uint8_t *text = (const uint8_t *)m->text.data;
    const uint16_t *columns = m->regex->ascii_columns;
    size_t start = offset, end = last - offset > BYTES_BETWEEN_COUNTS ? offset + BYTES_BETWEEN_COUNTS : last;
    uint32_t at = *state;
    for (; offset < end && text[offset] < ASCII_CODES; offset++) {
        uint32_t next = (words + columns[text[offset]])[at];
        if (next >= LAST_STATE)
            break;
        at = next;
    }
    *state = at;
    count_work(&m->context, offset - start);
    return offset;
}

/* The state in which a pinned automaton starts at `offset`, which knows the character behind it. */
static uint32_t pinned_state(matcher *m, const automaton *a, size_t offset)
{
    bool at_edge = offset == (a->backwards ? m->text.size : 0);
    uint32_t code = 0, count = 0;
    if (!at_edge)
        take_character(m->text, !a->backwards, &offset, &code);
    regex_character behind = classify(&m->regex->alphabet, code);
    m->round++;
    add_once(m, m->waiting, &count, a->start);
    return find_state(m, count, side_of(&m->regex->alphabet, at_edge ? NULL : &behind));
}

static walsift_status ready_cache(matcher *m, const automaton *a)
{
    const regex *r = m->regex;
    if (!m->words) {
        /* A short text cannot fill a large cache, and a locator empties its cache often. */
        uint64_t enough =
            (m->text.size + 1) * (uint64_t)(HEADER_WORDS + r->column_count + r->instruction_count);
        size_t most = r->plan ? LOCATOR_CACHE_WORDS : CACHE_WORDS;
        TRY(open_cache(m, enough < most ? (size_t)enough : most));
    }
    if (m->automaton != a || !a->pinned)
        start_automaton(m, a);
    return WALSIFT_OK;
}

walsift_status walsift_regex_scan(matcher *m, const automaton *a, regex_scan *scan)
{
    const regex *r = m->regex;
    uint32_t first = FIRST_STATE;
    if (!a->states) {
        TRY(ready_cache(m, a));
        first = a->pinned ? pinned_state(m, a, scan->from) : first;
    }
    const uint32_t *words = a->states ? a->states : m->words;
    size_t offset = scan->from, edge = a->backwards ? 0 : m->text.size;
    for (uint32_t state = first; !(state & LAST_STATE); state &= ~MATCHES_HERE) {
        if (!a->backwards)
            offset = skip_plain_text(m, words, offset, scan->to, &state);
        size_t here = offset;
        uint32_t code = 0, column = 0;
        if (here != edge) {
            if (!take_character(m->text, a->backwards, &offset, &code))
                return FAIL_VALUE(&m->context, "22021", "invalid byte sequence for encoding \"UTF8\"");
            column = code < ASCII_CODES ? r->ascii_columns[code] : column_of(r, classify(&r->alphabet, code));
        }
        if (a->states || words[state + column] != NOT_CACHED) {
            state = words[state + column];
        } else {
            regex_character c = classify(&r->alphabet, code);
            state = make_transition(m, state, column, column ? &c : NULL, here);
        }
        if (state & MATCHES_HERE && (!scan->allowed || scan->allowed[here / 8] >> here % 8 & 1)) {
            scan->found = true;
            scan->place = here;
            if (scan->marks)
                scan->marks[here / 8] |= (uint8_t)(1U << here % 8);
        }
        count_work(&m->context, STEP_WORK);
        if (here == scan->to || (scan->found && scan->stops_at_first))
            break;
    }
    return WALSIFT_OK;
}

/* Finds where each lookaround holds. */
static walsift_status start_matcher(matcher *m, const regex *r, walsift_bytes text, type_context *context)
{
    *m = (matcher){
        .regex = r, .context = scratch_context(context), .text = text, .found_size = text.size / 8 + 1
    };
    uint64_t needed = (uint64_t)r->lookaround_count * m->found_size;
    if (needed > (uint64_t)text.size + LOOKAROUND_BYTES)
        return FAIL_SQL(
            context->error, WALSIFT_ERR_LIMIT, "54000",
            "a regular expression with %u lookaround constraints needs too much memory for a value of "
            "%zu bytes: split it into several, with up to 8 each",
            r->lookaround_count, text.size);
    if (needed)
        TRY_ALLOC(&m->context, m->found, needed);
    for (uint32_t i = 0; m->found && i < r->lookaround_count; i++) {
        size_t from = r->automata[i].backwards ? text.size : 0;
        regex_scan scan = { .from = from,
                            .to = text.size - from,
                            .marks = memset(m->found + i * m->found_size, 0, m->found_size) };
        TRY(walsift_regex_scan(m, &r->automata[i], &scan));
    }
    return WALSIFT_OK;
}

walsift_status walsift_regex_matcher_open(const regex *r, walsift_bytes text, matcher **out,
                                          type_context *context)
{
    type_context scratch = scratch_context(context);
    TRY_ALLOC(&scratch, *out, 1);
    return start_matcher(*out, r, text, context);
}

walsift_status walsift_regex_search(const regex *r, walsift_bytes text, bool *found, type_context *context)
{
    matcher m;
    regex_scan scan = { .to = text.size };
    TRY(start_matcher(&m, r, text, context));
    TRY(walsift_regex_scan(&m, &r->automata[r->lookaround_count], &scan));
    *found = scan.found;
    return WALSIFT_OK;
}

/* False if the states outgrow the cache or the effort. */
static bool make_all_transitions(matcher *m)
{
    const regex *r = m->regex;
    uint32_t evictions = m->evictions, class_count = r->alphabet.class_count;
    for (uint32_t state = FIRST_STATE; state < m->word_count;
         state += r->column_count + (m->words + state)[HEADER_SIZE] + HEADER_WORDS) {
        make_transition(m, state, 0, NULL, 0);
        for (uint32_t symbol = 0; symbol + 2 < r->column_count; symbol++) {
            regex_character c = { r->range_starts[symbol >> class_count],
                                  symbol & ((1U << class_count) - 1) };
            make_transition(m, state, symbol + 1, &c, 0);
            if (m->evictions != evictions || m->visits > PREBUILT_VISITS)
                return false;
        }
    }
    return true;
}

walsift_status walsift_regex_build_states(regex *r, type_context *context)
{
    matcher m = { .regex = r, .context = scratch_context(context) };
    TRY(open_cache(&m, PREBUILT_WORDS));
    for (automaton *a = r->automata; a <= r->automata + r->lookaround_count && m.visits <= PREBUILT_VISITS;
         a++) {
        start_automaton(&m, a);
        if (a->asks_lookarounds || !make_all_transitions(&m))
            continue;
        uint32_t *kept;
        TRY_ALLOC(context, kept, m.word_count);
        a->states = memcpy(kept, m.words, m.word_count * sizeof *kept);
    }
    return WALSIFT_OK;
}
