/*
 * Runs programs. A value that was not sent makes its dependents doubtful: they carry the set of outcomes that
 * the server could have, so that the answer is undecided only if that set is.
 */
#include "expr/program.h"

#include "base/options.h"
#include "expr/intrinsics.h"
#include "expr/quick_run.h"
#include "types/array.h"

/* The state of a place on the stack: 0 if it holds a value, or else what it could be. */
enum {
    MAY_BE_NULL = 1, /* Alone, it is NULL. */
    MAY_BE_FALSE = 2,
    MAY_BE_TRUE = 4,
    MAY_BE_ANY_VALUE = MAY_BE_FALSE | MAY_BE_TRUE,
    MAY_BE_ANYTHING = MAY_BE_ANY_VALUE | MAY_BE_NULL,
    /* In the place for the result of a CASE or a COALESCE: */
    STILL_CHOOSING = 8,
    MAY_GO_ON = 16 /* The server may or may not take this arm. */
};

typedef struct {
    datum value;
    const sql_type *type;
    uint64_t row; /* It is valid while this is the evaluator's. */
} converted_column;

struct walsift_evaluator {
    walsift_allocator allocator;
    arena row_memory;     /* For converted columns. */
    arena program_memory; /* For what one program computes. */
    workspace workspace;
    uint64_t row;
    converted_column *columns;
    datum *stack;
    uint8_t *states;
    size_t column_capacity, stack_capacity, state_capacity;
};

typedef struct {
    walsift_evaluator *evaluator;
    const walsift_value *values;
    const program_step *steps;
    type_context context;
    datum *top; /* The first free place, and its state. */
    uint8_t *state;
    uint32_t next;
    uint32_t doubtful_until; /* The server may not reach the steps before this one. */
} run_state;

walsift_status walsift_evaluator_new(const walsift_evaluator_options *options, walsift_evaluator **out,
                                     walsift_error *error)
{
    *out = NULL;
    walsift_evaluator_options settings;
    TRY(walsift_options_load(&settings, sizeof settings, options, error));
    TRY(walsift_options_check_flags(settings.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(settings.allocator);
    walsift_evaluator *e = walsift_alloc(&allocator, sizeof *e);
    if (!e)
        return FAIL_NOMEM(error);
    *e = (walsift_evaluator){ .allocator = allocator,
                              .row_memory.allocator = &e->allocator,
                              .program_memory.allocator = &e->allocator,
                              .workspace = { .heartbeat = settings.heartbeat,
                                             .scratch.allocator = &e->allocator },
                              .row = 1 };
    *out = e;
    return WALSIFT_OK;
}

void walsift_evaluator_free(walsift_evaluator *evaluator)
{
    if (!evaluator)
        return;
    walsift_arena_free(&evaluator->row_memory);
    walsift_arena_free(&evaluator->program_memory);
    workspace_free(&evaluator->workspace);
    walsift_dealloc(&evaluator->allocator, evaluator->columns);
    walsift_dealloc(&evaluator->allocator, evaluator->stack);
    walsift_dealloc(&evaluator->allocator, evaluator->states);
    walsift_dealloc(&evaluator->allocator, evaluator);
}

COLD static bool make_room(walsift_evaluator *e, const walsift_program *program)
{
    size_t known = e->column_capacity;
    converted_column *columns = walsift_grow(&e->allocator, e->columns, &e->column_capacity,
                                             program->column_count + 1, sizeof *columns);
    if (!columns)
        return false;
    memset(columns + known, 0, (e->column_capacity - known) * sizeof *columns);
    e->columns = columns;
    datum *stack =
        walsift_grow(&e->allocator, e->stack, &e->stack_capacity, program->stack_size, sizeof *stack);
    if (!stack)
        return false;
    e->stack = stack;
    uint8_t *states = walsift_grow(&e->allocator, e->states, &e->state_capacity, program->stack_size, 1);
    if (states)
        e->states = states;
    return states != NULL;
}

static uint8_t outcomes_at(const run_state *m, int place)
{
    return m->state[place] ? m->state[place] : m->top[place].integer ? MAY_BE_TRUE : MAY_BE_FALSE;
}

static void set_outcomes(run_state *m, uint8_t outcomes)
{
    m->top[-1].integer = outcomes == MAY_BE_TRUE;
    m->state[-1] = outcomes == MAY_BE_TRUE || outcomes == MAY_BE_FALSE ? 0 : outcomes;
}

/* Sets whether the top, whose outcomes are given, is `wanted`. */
static void set_whether(run_state *m, uint8_t outcomes, uint8_t wanted)
{
    set_outcomes(m, (outcomes & wanted ? MAY_BE_TRUE : 0) | (outcomes & ~wanted ? MAY_BE_FALSE : 0));
}

static void move_top(run_state *m, ptrdiff_t places)
{
    m->top += places;
    m->state += places;
}

static void doubt_until(run_state *m, uint32_t step)
{
    m->doubtful_until = step > m->doubtful_until ? step : m->doubtful_until;
}

static walsift_status convert_column(run_state *m, const program_step *step, const walsift_value *value,
                                     datum *out)
{
    type_context context = m->context;
    context.arena = &m->evaluator->row_memory;
    context.session = NULL;
    count_long_work(&context, value->size);
    return type_read_value(step->type, value, out, &context);
}

static walsift_status push_column(run_state *m, const program_step *step)
{
    const walsift_value *value = &m->values[step->number];
    move_top(m, 1);
    if (value->kind != WALSIFT_VALUE_TEXT && value->kind != WALSIFT_VALUE_BINARY) {
        m->top[-1] = (datum){ 0 };
        m->state[-1] = value->kind == WALSIFT_VALUE_NULL        ? MAY_BE_NULL
                       : value->kind == WALSIFT_VALUE_UNCHANGED ? MAY_BE_ANY_VALUE
                                                                : MAY_BE_ANYTHING;
        return WALSIFT_OK;
    }
    m->state[-1] = 0;
    if (step->kind == STEP_PRESENCE)
        return WALSIFT_OK;
    converted_column *column = &m->evaluator->columns[step->number];
    const sql_type *type = step->type;
    if (column->row != m->evaluator->row || column->type != type) {
        column->row = 0;
        TRY(convert_column(m, step, value, &column->value));
        column->row = m->evaluator->row;
        column->type = type;
    }
    m->top[-1] = column->value;
    return WALSIFT_OK;
}

static walsift_status call_function(run_state *m, const function_call *call)
{
    move_top(m, 1 - (ptrdiff_t)call->count);
    datum *arguments = m->top - 1;
    uint8_t *states = m->state - 1;
    uint8_t seen = 0;
    bool has_null = false;
    for (uint32_t i = 0; i < call->count; i++) {
        seen |= states[i];
        has_null = has_null || states[i] == MAY_BE_NULL;
    }
    if (UNLIKELY(seen & MAY_BE_ANY_VALUE)) {
        bool strict = !(call->function->flags & FUNCTION_TAKES_NULLS);
        *states = strict && has_null                  ? MAY_BE_NULL
                  : call_is(call, INTRINSIC_DISTINCT) ? MAY_BE_ANY_VALUE
                  : call_is(call, INTRINSIC_COMPARE)  ? seen | MAY_BE_ANY_VALUE
                                                      : MAY_BE_ANYTHING;
        return WALSIFT_OK;
    }
    if (!seen && call_is_plain_comparison(call)) {
        arguments->integer =
            order_accepted(call->types[0]->compare(arguments, arguments + 1), (uint32_t)call->detail);
        return WALSIFT_OK;
    }
    datum result = { 0 };
    bool is_null;
    TRY(make_call(call, arguments, states, &result, &is_null, &m->context));
    *arguments = result;
    *states = is_null;
    return WALSIFT_OK;
}

static void search(run_state *m, const value_set *set)
{
    uint8_t if_absent = set->has_null ? MAY_BE_NULL : MAY_BE_FALSE;
    if (m->state[-1]) {
        if (m->state[-1] != MAY_BE_NULL)
            m->state[-1] = (m->state[-1] & MAY_BE_NULL) | MAY_BE_TRUE | if_absent;
        return;
    }
    bool found = search_sorted(set->values, set->count, &m->top[-1], set->type->compare);
    set_outcomes(m, found ? MAY_BE_TRUE : if_absent);
}

static void negate(run_state *m)
{
    uint8_t outcomes = outcomes_at(m, -1);
    set_outcomes(m, (uint8_t)((outcomes & MAY_BE_NULL) | (outcomes & MAY_BE_FALSE) << 1 |
                              (outcomes & MAY_BE_TRUE) >> 1));
}

static void connect(run_state *m, const program_step *step, uint8_t decisive)
{
    uint8_t outcomes = outcomes_at(m, -1);
    if (!step->first) {
        uint8_t earlier = outcomes_at(m, -2);
        uint8_t either = earlier | outcomes, neutral = decisive ^ MAY_BE_ANY_VALUE;
        bool both_open = earlier != decisive && outcomes != decisive;
        outcomes =
            (either & decisive) | (earlier & outcomes & neutral) | (both_open ? either & MAY_BE_NULL : 0);
        move_top(m, -1);
        set_outcomes(m, outcomes);
    }
    if (outcomes == decisive)
        m->next = step->number;
    else if (outcomes & decisive)
        doubt_until(m, step->number);
}

static void test_arm(run_state *m, const program_step *step)
{
    uint8_t outcomes = outcomes_at(m, -1);
    move_top(m, -1);
    if (!(outcomes & MAY_BE_TRUE)) {
        m->next = step->number;
    } else if (outcomes != MAY_BE_TRUE) {
        m->state[-1] |= MAY_GO_ON;
        doubt_until(m, m->steps[step->number - 1].number);
    }
}

static void take_arm(run_state *m, const program_step *step)
{
    move_top(m, -1);
    if (step->kind == STEP_THEN_UNLESS_NULL && m->state[0] & MAY_BE_NULL) {
        if (m->state[0] == MAY_BE_NULL)
            return;
        m->state[0] ^= MAY_BE_NULL;
        m->state[-1] |= MAY_GO_ON;
        doubt_until(m, step->number);
    }
    uint8_t so_far = m->state[-1];
    if (so_far == STILL_CHOOSING) {
        m->top[-1] = m->top[0];
        m->state[-1] = m->state[0];
        m->next = step->number;
        return;
    }
    bool boolean = step->type->oid == OID_BOOL;
    so_far |= boolean || m->state[0] ? outcomes_at(m, 0) : MAY_BE_ANY_VALUE;
    if (so_far & MAY_GO_ON) {
        m->state[-1] = so_far ^ MAY_GO_ON;
    } else {
        set_outcomes(m, so_far & MAY_BE_ANYTHING);
        m->next = step->number;
    }
}

/* A step that fails has left the place of its result on top. */
static inline walsift_status run_step(run_state *m, const program_step *step)
{
    static const uint8_t outcome_of_truth[] = { MAY_BE_FALSE, MAY_BE_TRUE, MAY_BE_NULL };
    switch ((step_kind)step->kind) {
    case STEP_CONSTANT:
        *m->top++ = step->constant ? *step->constant : (datum){ 0 };
        *m->state++ = !step->constant;
        break;
    case STEP_COLUMN:
    case STEP_PRESENCE:
        return push_column(m, step);
    case STEP_CALL:
        return call_function(m, step->call);
    case STEP_SEARCH:
        search(m, step->set);
        break;
    case STEP_NOT:
        negate(m);
        break;
    case STEP_IS_NULL:
        set_whether(m, m->state[-1] ? m->state[-1] : MAY_BE_ANY_VALUE, MAY_BE_NULL);
        break;
    case STEP_IS_TRUTH:
        set_whether(m, outcomes_at(m, -1), outcome_of_truth[step->number]);
        break;
    case STEP_AND:
    case STEP_OR:
        connect(m, step, step->kind == STEP_AND ? MAY_BE_FALSE : MAY_BE_TRUE);
        break;
    case STEP_CHOOSE:
        m->top++;
        *m->state++ = STILL_CHOOSING;
        break;
    case STEP_WHEN:
        test_arm(m, step);
        break;
    case STEP_THEN:
    case STEP_THEN_UNLESS_NULL:
        take_arm(m, step);
        break;
    }
    return WALSIFT_OK;
}

static uint32_t truth_of_outcomes(uint8_t outcomes)
{
    if (outcomes & MAY_BE_TRUE)
        return outcomes == MAY_BE_TRUE ? WALSIFT_TRUTH_TRUE : WALSIFT_TRUTH_UNDECIDED;
    return outcomes == MAY_BE_NULL ? WALSIFT_TRUTH_NULL : WALSIFT_TRUTH_FALSE;
}

NOINLINE static walsift_status run_steps(walsift_evaluator *e, const walsift_program *program,
                                         const walsift_value *values, uint32_t *truth, walsift_error *error)
{
    if (UNLIKELY(program->column_count >= e->column_capacity || program->stack_size > e->stack_capacity ||
                 program->stack_size > e->state_capacity) &&
        !make_room(e, program))
        return FAIL_NOMEM(error);
    walsift_arena_reset(&e->program_memory);
    /* A failure that the server may not reach is dropped, and must leave the caller's error alone. */
    walsift_error failure;
    run_state m = { .evaluator = e,
                    .values = values,
                    .steps = program->steps,
                    .context = { .arena = &e->program_memory,
                                 .error = &failure,
                                 .server_version = program->server_version,
                                 .session = program->session,
                                 .workspace = &e->workspace },
                    .top = e->stack,
                    .state = e->states };
    while (m.next < program->step_count) {
        walsift_status status = run_step(&m, &m.steps[m.next++]);
        if (LIKELY(status == WALSIFT_OK))
            continue;
        if (status == WALSIFT_ERR_NOMEM || status == WALSIFT_ERR_STALE_FACTS || m.next > m.doubtful_until)
            return repeat_failure(error, &failure);
        m.state[-1] = MAY_BE_ANYTHING;
    }
    count_work(&m.context, (size_t)program->step_count * STEP_WORK);
    *truth = truth_of_outcomes(outcomes_at(&m, -1));
    return WALSIFT_OK;
}

void walsift_evaluator_watch_facts(walsift_evaluator *evaluator, const bool *are_fresh)
{
    if (evaluator)
        evaluator->workspace.facts_are_fresh = are_fresh;
}

void walsift_evaluator_start_row(walsift_evaluator *evaluator)
{
    evaluator->row++;
    walsift_arena_reset(&evaluator->row_memory);
}

walsift_status walsift_evaluator_run_on_row(walsift_evaluator *evaluator, const walsift_program *program,
                                            const walsift_value *values, uint32_t *truth,
                                            walsift_error *error)
{
    return run_quick_tests(program, values, truth) ? WALSIFT_OK
                                                   : run_steps(evaluator, program, values, truth, error);
}

NOINLINE static walsift_status run_from(walsift_evaluator *evaluator, const walsift_program *program,
                                        const walsift_value *values, uint32_t *truth, walsift_error *error,
                                        uint32_t target)
{
    if (resume_quick_tests(program, target, values, truth))
        return WALSIFT_OK;
    walsift_evaluator_start_row(evaluator);
    return run_steps(evaluator, program, values, truth, error);
}

walsift_status walsift_evaluator_run(walsift_evaluator *evaluator, const walsift_program *program,
                                     const walsift_value *values, uint32_t *truth, walsift_error *error)
{
    /* A first test on an integer often decides, and needs no call and so no stack frame. */
    uint32_t target = program->entry;
    if (target < MAX_QUICK_TESTS && program->tests[target].kind == QUICK_INTEGER) {
        target = quick_integer(&program->tests[target], &values[program->tests[target].column]);
        if (target == EXIT_FALSE || target == EXIT_TRUE) {
            *truth = target - EXIT_FALSE;
            return WALSIFT_OK;
        }
    }
    return run_from(evaluator, program, values, truth, error, target);
}
