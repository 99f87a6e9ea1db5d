/* Says which term of a row filter kept a row, dropped it or failed on it. This binds each term anew, and is
 * slow. */
#include "base/lsn.h"
#include "expr/terms.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"
#include "types/type.h"

enum {
    FAILS = WALSIFT_TRUTH_UNDECIDED + 1,
    CANNOT_BE_RUN,
    LONGEST_QUOTE = 100
};

/* One row filter on one row. */
typedef struct {
    route_matcher *matcher;
    const binding *binding;
    const condition *condition;
    const walsift_value *values;
    buffer *text; /* It fails if anything runs out of memory. */
    arena memory;
} trial;

static uint32_t run(const trial *t, const walsift_program *program)
{
    uint32_t truth;
    walsift_status status = walsift_evaluator_run(t->matcher->explainer, program, t->values, &truth, NULL);
    t->text->failed |= status == WALSIFT_ERR_NOMEM;
    return status == WALSIFT_OK ? truth : FAILS;
}

static walsift_program *bind_term(trial *t, walsift_bytes term)
{
    walsift_program *program;
    t->text->failed |= walsift_term_program_new(t->condition->where, term, &t->memory, t->binding->input,
                                                &t->matcher->options, &program) == WALSIFT_ERR_NOMEM;
    return program;
}

/* The smallest term that alone gives the filter its outcome. */
static walsift_bytes find_deciding_term(trial *t, uint32_t outcome)
{
    buffer parts = { .allocator = t->memory.allocator };
    walsift_bytes term = walsift_expr_whole_term(t->condition->where, &t->memory);
    for (bool narrows = term.size > 0; narrows;) {
        term_joint joint = walsift_expr_split_term(t->condition->where, term, &t->memory, &parts);
        const walsift_bytes *part = (const void *)parts.data, *end = part + parts.size / sizeof *part;
        if (parts.failed)
            break;
        bool one_decides = outcome == FAILS || (outcome == WALSIFT_TRUTH_TRUE) == (joint == JOINED_BY_OR);
        term = joint == JOINED_BY_NOTHING ? *part : term;
        for (narrows = false; joint != JOINED_BY_NOTHING && one_decides && !narrows && part < end; part++) {
            walsift_program *program = bind_term(t, *part);
            narrows = (program ? run(t, program) : CANNOT_BE_RUN) == outcome;
            term = narrows ? *part : term;
            walsift_program_free(program);
        }
    }
    t->text->failed |= parts.failed || term.size == 0;
    walsift_buffer_free(&parts);
    return term;
}

static void add_quote(buffer *out, walsift_bytes text)
{
    size_t size = text.size < LONGEST_QUOTE ? text.size : LONGEST_QUOTE;
    while (size > 0 && size < text.size && (text.data[size] & 0xC0) == 0x80)
        size--;
    buffer_add(out, text.data, size);
    buffer_add_text(out, size < text.size ? "..." : "");
}

static void add_value(buffer *out, const route_matcher *m, const walsift_column *column,
                      const walsift_value *value)
{
    arena memory = { .allocator = m->options.allocator };
    walsift_bytes text = { value->data, value->size };
    if (!value_is_present(value))
        buffer_add_text(out, value->kind == WALSIFT_VALUE_NULL ? "null" : "?");
    else if (value->kind == WALSIFT_VALUE_TEXT ||
             walsift_binary_to_text(column, m->options.catalog, text, &text,
                                    &(type_context){ .arena = &memory }) == WALSIFT_OK)
        add_quote(out, text);
    else
        buffer_add_text(out, "?");
    walsift_arena_free(&memory);
}

/* As the server writes it: (a, b)=(1, 2). A table without a key gets nothing. */
static void add_key(buffer *out, const route_matcher *m, const walsift_event *row, const char *before)
{
    const walsift_relation *table = row->relation;
    const walsift_value *values = row->new_values ? row->new_values : row->old_values;
    uint32_t key = WALSIFT_KEY_IDENTITY, count = 0;
    for (uint32_t i = 0; i < table->column_count; i++)
        key =
            walsift_column_is_key(table->columns[i], WALSIFT_KEY_ANY_PRIMARY) && value_is_present(&values[i])
                ? WALSIFT_KEY_ANY_PRIMARY
                : key;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (walsift_column_is_key(table->columns[i], key))
            walsift_buffer_format(out, "%s%s", count++ ? ", " : before, table->columns[i]->name);
    }
    for (uint32_t i = 0, written = 0; i < table->column_count; i++) {
        if (!walsift_column_is_key(table->columns[i], key))
            continue;
        buffer_add_text(out, written++ ? ", " : ")=(");
        add_value(out, m, table->columns[i], &values[i]);
    }
    buffer_add_text(out, count ? ")" : "");
}

static void add_columns_read(trial *t, walsift_bytes term)
{
    buffer *out = t->text;
    walsift_program *own = bind_term(t, term);
    const walsift_relation *table = t->binding->input;
    for (uint32_t i = 0, count = 0; i < table->column_count; i++) {
        if (walsift_program_reads(own ? own : t->condition->program, i))
            walsift_buffer_format(out, "%s\"%s\"", count++ ? " and " : ", on column ",
                                  table->columns[i]->name);
    }
    walsift_program_free(own);
}

/* Returns whether the filter fails on the values. */
static bool add_failing_term(trial *t)
{
    buffer *out = t->text;
    if (!t->values || run(t, t->condition->program) != FAILS)
        return false;
    walsift_bytes term = find_deciding_term(t, FAILS);
    buffer_add_text(out, ", in ");
    add_quote(out, term);
    add_columns_read(t, term);
    walsift_arena_free(&t->memory);
    return true;
}

static bool has_explainer(route_matcher *m)
{
    walsift_evaluator_options options = { .struct_size = sizeof options, .allocator = m->options.allocator };
    return m->explainer || walsift_evaluator_new(&options, &m->explainer, NULL) == WALSIFT_OK;
}

walsift_status walsift_explain_failure(route_matcher *m, const route_binding *b, const walsift_event *row,
                                       walsift_error *failure)
{
    buffer more = { .allocator = m->options.allocator };
    m->options.named_at = b->route->named_at;
    more.failed = !has_explainer(m);
    bool is_found = failure->status == WALSIFT_ERR_NOT_SENT || more.failed;
    for (uint32_t i = 0; !is_found && i < 2 * b->binding.condition_count; i++) {
        trial t = { m,
                    &b->binding,
                    &b->binding.conditions[i / 2],
                    i % 2 ? row->new_values : row->old_values,
                    &more,
                    { .allocator = more.allocator } };
        is_found = (t.condition->actions & action_of(row)) && add_failing_term(&t);
    }
    if (m->names_keys)
        add_key(&more, m, row, "; the row has (");
    walsift_error plain = *failure;
    walsift_error_format(failure, plain.status, plain.sqlstate, plain.offset, "%s%s", plain.message,
                         buffer_text(&more));
    walsift_status status = more.failed ? FAIL_NOMEM(failure) : WALSIFT_OK;
    walsift_buffer_free(&more);
    return status;
}

/* Returns whether the row passes. */
static bool add_reason(trial *t, const char *subject)
{
    buffer *out = t->text;
    static const char *const outcomes[] = { "is false", "is true", "is null",
                                            "needs a value that was not sent", "fails" };
    uint32_t outcome = run(t, t->condition->program);
    buffer_add_text(out, subject);
    add_quote(out, find_deciding_term(t, outcome));
    walsift_buffer_format(out, " %s", outcomes[outcome]);
    walsift_arena_free(&t->memory);
    return outcome == WALSIFT_TRUTH_TRUE;
}

/* Specs are ORed, so one that keeps the row is the whole reason. */
static void add_reasons(buffer *out, route_matcher *m, const binding *b, const walsift_event *row,
                        const walsift_value *values, const char *subject)
{
    size_t start = out->size;
    for (const condition *c = b->conditions; c < b->conditions + b->condition_count; c++) {
        trial t = { m, b, c, values, out, { .allocator = out->allocator } };
        if (!(c->actions & action_of(row)))
            continue;
        if (run(&t, c->program) == WALSIFT_TRUTH_TRUE)
            out->size = start;
        if (add_reason(&t, out->size == start ? subject : ", and "))
            return;
    }
}

static void add_verdict(buffer *out, route_matcher *m, const route_binding *bound, const walsift_event *row,
                        uint32_t kind)
{
    const binding *b = bound ? &bound->binding : NULL;
    buffer_add_text(out, kind ? "kept" : "dropped");
    if (kind && kind != row->kind)
        walsift_buffer_format(out, " as %s", walsift_event_kind_name(kind));
    if (!b || !b->actions) {
        buffer_add_text(out, ", since no spec names its table");
    } else if (!(b->actions & action_of(row))) {
        buffer_add_text(out, ", since no spec for its table takes such a change");
    } else if (b->unconditional & action_of(row)) {
        buffer_add_text(out, bound->route->count ? ", by a spec without a row filter"
                                                 : ", since there is no spec");
    } else {
        m->options.named_at = bound->route->named_at;
        add_reasons(out, m, b, row, row->new_values ? row->new_values : row->old_values, ": ");
        if (bound->remembers && (row->kind != WALSIFT_EVENT_INSERT || b->has_subqueries))
            buffer_add_text(out, binding_held(m, bound) ? "; row memory has the row"
                                                        : "; row memory lacks the row");
        else if (row->new_values && row->old_values)
            add_reasons(out, m, b, row, row->old_values, "; before the update, ");
    }
}

static walsift_status explain(route_matcher *m, const route_binding *b, const walsift_event *row,
                              uint32_t kind, walsift_error *error)
{
    buffer text = { .allocator = m->options.allocator };
    walsift_buffer_format(&text, "%s on table \"%s.%s\" at LSN %s", walsift_event_kind_name(row->kind),
                          row->relation->schema, row->relation->name, LSN_TEXT(row->lsn));
    add_key(&text, m, row, " with (");
    buffer_add_text(&text, ": ");
    add_verdict(&text, m, b, row, kind);
    m->notices.route = b ? b->route->owner : NULL;
    walsift_status status =
        text.failed ? FAIL_NOMEM(error) : walsift_notices_add(&m->notices, error, "%s", buffer_text(&text));
    walsift_buffer_free(&text);
    return status;
}

walsift_status walsift_explain_row(route_matcher *m, const matched_table *table, const walsift_event *row,
                                   walsift_error *error)
{
    if (!has_explainer(m))
        return FAIL_NOMEM(error);
    m->visits++;
    for (const route_group *group = m->groups; group < m->groups + m->group_count; group++) {
        for (const route_binding *b = group->first; b; b = b->next_in_group) {
            b->route->visit = m->visits;
            TRY(explain(m, b, row, group->kind, error));
        }
    }
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        if (b->route->visit != m->visits && binding_is_addressed(b, m->audience))
            TRY(explain(m, b, row, 0, error));
    }
    return table->bindings ? WALSIFT_OK : explain(m, NULL, row, 0, error);
}
