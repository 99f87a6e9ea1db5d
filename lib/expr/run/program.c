/* The code generator. It runs twice, to measure the program's one block and to fill it. */
#include "expr/program.h"

#include "base/pack.h"
#include "expr/bind.h"
#include "expr/checksum.h"
#include "types/string_types.h"

typedef struct {
    binding *binding;
    pack block;
    program_step *steps; /* NULL while measuring. */
    uint32_t step_count;
    uint32_t depth, deepest;
    uint32_t column_count;
} generator;

/* A value with parts of its own is printed, and read again into the program's extras. */
static walsift_status copy_nested_value(binding *b, const sql_type *type, datum *value)
{
    if (!type->element && !type->read_parts && type->category != CATEGORY_NETWORK &&
        (type->oid != OID_NUMERIC || value->numeric.form != NUMERIC_LONG))
        return WALSIFT_OK;
    walsift_bytes text;
    type_context passing = b->context;
    passing.session = NULL;
    TRY(type->print(value, &text, &passing));
    type_context lasting = { .arena = &b->extras.memory, .error = b->context.error };
    text.data = walsift_arena_copy(lasting.arena, text.data, text.size);
    return text.data ? type_read_text(type, text, value, &lasting) : FAIL_NOMEM(lasting.error);
}

static const datum *pack_values(generator *g, const sql_type *type, const datum *values, uint32_t count,
                                uint32_t offset)
{
    datum *packed = pack_add(&g->block, values, count * sizeof *values);
    for (uint32_t i = 0; i < count; i++) {
        const char *bytes =
            type_is_bytes(type) ? pack_add(&g->block, values[i].bytes.data, values[i].bytes.size) : NULL;
        if (packed && bytes)
            packed[i].bytes.data = bytes;
        else if (packed && g->binding->status == WALSIFT_OK)
            walsift_bind_check(g->binding, copy_nested_value(g->binding, type, &packed[i]), offset);
    }
    return packed;
}

static function_call *pack_call(generator *g, const function_call *call)
{
    function_call *packed = pack_add(&g->block, call, sizeof *call);
    const sql_type *const *types = pack_add(&g->block, call->types, call->count * sizeof(void *));
    const function_call *inner = call->inner ? pack_call(g, call->inner) : NULL;
    if (packed) {
        packed->types = types;
        packed->inner = inner;
        packed->takes_bytes = call->count && type_is_bytes(call->types[0]);
        packed->takes_array = call->count && call->types[0]->element;
    }
    return packed;
}

static void prepare_call(binding *b, const bound_node *node, function_call *call)
{
    const datum *constants[MAX_FUNCTION_ARGUMENTS] = { 0 };
    for (uint32_t i = 0; i < node->count && i < MAX_FUNCTION_ARGUMENTS; i++)
        if (node->operands[i]->kind == NODE_CONSTANT && !node->operands[i]->is_null)
            constants[i] = &node->operands[i]->value;
    call->context = b->context;
    call->context.arena = &b->extras.memory;
    walsift_status status = call->function->prepare(constants, call);
    call->context = (type_context){ 0 };
    if (status == WALSIFT_ERR_VALUE)
        call->prepared = NULL;
    else
        walsift_bind_check(b, status, node->offset);
}

/* Adds a step that changes the stack's depth by `growth`, and gives its index. */
NOINLINE static uint32_t emit(generator *g, step_kind kind, uint32_t number, const void *operand,
                              int64_t growth)
{
    if (g->steps)
        g->steps[g->step_count] =
            (program_step){ .kind = (uint8_t)kind, .number = number, .constant = operand };
    g->depth = (uint32_t)(g->depth + growth);
    g->deepest = g->depth > g->deepest ? g->depth : g->deepest;
    return g->step_count++;
}

/* Jumps that wait for their target are chained through `number`; no program starts with one. */
static void patch_jumps(generator *g, uint32_t last)
{
    while (g->steps && last) {
        uint32_t earlier = g->steps[last].number;
        g->steps[last].number = g->step_count;
        last = earlier;
    }
}

NOINLINE static void emit_column(generator *g, const bound_node *node, bool presence_only)
{
    uint32_t index = node->column.index;
    g->column_count = index < g->column_count ? g->column_count : index + 1;
    emit(g, presence_only ? STEP_PRESENCE : STEP_COLUMN, index, node->column.stored, 1);
}

/* The step of a node whose operands are on the stack. */
NOINLINE static void emit_operation(generator *g, const bound_node *node)
{
    if (node->kind == NODE_CONSTANT) {
        emit(g, STEP_CONSTANT, 0,
             node->is_null ? NULL : pack_values(g, node->type.sql, &node->value, 1, node->offset), 1);
    } else if (node->kind == NODE_CALL) {
        function_call *call = pack_call(g, node->call);
        if (call && call->function->prepare && g->binding->status == WALSIFT_OK)
            prepare_call(g->binding, node, call);
        emit(g, STEP_CALL, 0, call, 1 - (int64_t)node->count);
    } else if (node->kind == NODE_SEARCH) {
        value_set set = *node->set;
        set.values = pack_values(g, set.type, set.values, set.count, node->offset);
        emit(g, STEP_SEARCH, 0, pack_add(&g->block, &set, sizeof set), 0);
    } else if (node->kind == NODE_IS_TRUTH) {
        emit(g, STEP_IS_TRUTH, node->truth, NULL, 0);
    } else {
        emit(g, node->kind == NODE_NOT ? STEP_NOT : STEP_IS_NULL, 0, NULL, 0);
    }
}

/* What follows operand `i` of a node that may skip operands. Gives the last jump to the node's end. */
NOINLINE static uint32_t emit_branch(generator *g, const bound_node *node, uint32_t i, uint32_t to_end)
{
    if (node->kind == NODE_AND || node->kind == NODE_OR) {
        to_end = emit(g, node->kind == NODE_AND ? STEP_AND : STEP_OR, to_end, NULL, i ? -1 : 0);
        if (g->steps)
            g->steps[to_end].first = i == 0;
        return to_end;
    }
    bool skips_null = node->kind == NODE_COALESCE && i + 1 < node->count;
    return emit(g, skips_null ? STEP_THEN_UNLESS_NULL : STEP_THEN, to_end, node->type.sql, -1);
}

static void generate(generator *g, const bound_node *node)
{
    if (node->kind == NODE_COLUMN) {
        emit_column(g, node, false);
        return;
    }
    bool chooses = node->kind == NODE_CASE || node->kind == NODE_COALESCE;
    bool branches = chooses || node->kind == NODE_AND || node->kind == NODE_OR;
    uint32_t to_end = 0, to_next_arm = 0;
    if (chooses)
        emit(g, STEP_CHOOSE, 0, NULL, 1);
    for (uint32_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_IS_NULL && node->operands[i]->kind == NODE_COLUMN)
            emit_column(g, node->operands[i], true);
        else
            generate(g, node->operands[i]);
        if (node->kind == NODE_CASE && i % 2 == 0 && i + 1 < node->count) {
            to_next_arm = emit(g, STEP_WHEN, 0, NULL, -1);
        } else if (branches) {
            to_end = emit_branch(g, node, i, to_end);
            patch_jumps(g, to_next_arm);
            to_next_arm = 0;
        }
    }
    if (branches)
        patch_jumps(g, to_end);
    else
        emit_operation(g, node);
}

static const session *pack_session(generator *g)
{
    session kept = g->binding->session;
    kept.zone_used = NULL;
    return g->binding->zone_used || g->binding->reads_settings ? pack_add(&g->block, &kept, sizeof kept)
                                                               : NULL;
}

static walsift_program *pack_program(generator *g, const quick_plan *plan)
{
    binding *b = g->binding;
    walsift_program *program = pack_add(&g->block, NULL, sizeof *program + plan->count * sizeof(quick_test));
    g->steps = pack_add(&g->block, NULL, g->step_count * sizeof *g->steps);
    g->step_count = g->depth = 0;
    generate(g, b->root);
    const session *settings = pack_session(g);
    if (program)
        *program = (walsift_program){ .steps = g->steps,
                                      .step_count = g->step_count,
                                      .stack_size = g->deepest,
                                      .column_count = g->column_count,
                                      .server_version = b->context.server_version,
                                      .allocator = b->allocator,
                                      .session = settings,
                                      .uses_facts = b->uses_facts,
                                      .uses_labels = b->uses_labels,
                                      .zone_used = b->zone_used,
                                      .entry = plan->entry };
    for (uint8_t i = 0; i < plan->count; i++) {
        quick_test test = plan->tests[i];
        if (test.kind >= QUICK_TEXT)
            test.text.data = pack_add(&g->block, test.text.data, test.text.size);
        if (program)
            program->tests[i] = test;
    }
    return program;
}

/* The extras move into their own memory, which then is the program's. */
static void take_extras(binding *b, walsift_program *program)
{
    program->extras = b->extras.memory.newest ? walsift_bind_alloc_lasting(b, sizeof *program->extras) : NULL;
    if (!program->extras)
        return;
    *program->extras = b->extras;
    program->extras->memory.allocator = &program->allocator;
    b->extras = (program_extras){ .memory.allocator = &b->allocator };
}

walsift_status walsift_binding_compile(binding *b, walsift_program **out)
{
    *out = NULL;
    quick_plan *plan = walsift_bind_alloc(b, sizeof *plan);
    if (!plan)
        return b->status;
    walsift_plan_quick_tests(b->root, plan);
    generator g = { .binding = b };
    pack_program(&g, plan);
    pack_add(&g.block, NULL, g.step_count * sizeof *g.steps);
    if (!pack_allocate(&g.block, &b->allocator))
        return FAIL_NOMEM(b->context.error);
    walsift_program *program = pack_program(&g, plan);
    take_extras(b, program);
    if (b->status == WALSIFT_OK)
        *out = program;
    else
        walsift_dealloc(&b->allocator, program);
    return b->status;
}

walsift_status walsift_program_new(const walsift_expr *expr, const walsift_relation *relation,
                                   const walsift_program_options *options, walsift_program **out,
                                   walsift_error *error)
{
    *out = NULL;
    binding b;
    walsift_status status = walsift_binding_open(&b, expr, relation, options, error);
    if (status == WALSIFT_OK)
        status = walsift_binding_compile(&b, out);
    walsift_binding_close(&b);
    return status;
}

void walsift_program_free(walsift_program *program)
{
    if (!program)
        return;
    if (program->extras)
        walsift_program_extras_free(program->extras);
    walsift_dealloc(&program->allocator, program);
}

bool walsift_program_reads(const walsift_program *program, uint32_t column)
{
    for (uint32_t i = 0; i < program->step_count; i++) {
        const program_step *step = &program->steps[i];
        if (step->kind >= STEP_COLUMN && step->kind <= STEP_PRESENCE && step->number == column)
            return true;
    }
    return false;
}

bool walsift_program_uses_labels(const walsift_program *program)
{
    return program->uses_labels;
}

bool walsift_program_uses_facts(const walsift_program *program)
{
    return program->uses_facts;
}

const char *walsift_program_time_zone(const walsift_program *program)
{
    return program->zone_used ? program->session->zone.name : NULL;
}

const char *walsift_program_notice_at(const walsift_program *program, uint32_t index)
{
    const notice *found = program->extras ? program->extras->notices : NULL;
    for (; found && index; index--)
        found = found->next;
    return found ? found->text : NULL;
}
