#include "match/row_filter.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/lsn.h"
#include "expr/shared_row.h"
#include "match/identity_advice.h"
#include "pgoutput/event.h"
#include "pgoutput/relation.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(WALSIFT_ACTION_UPDATE == 1 << (WALSIFT_EVENT_UPDATE - WALSIFT_EVENT_INSERT) &&
                   WALSIFT_ACTION_DELETE == 1 << (WALSIFT_EVENT_DELETE - WALSIFT_EVENT_INSERT),
               "action_of() relies on this order");

typedef enum {
    OUTSIDE,
    INSIDE,
    UNKNOWN
} membership;

/* Scratch rows, reused for each change so that filtering never allocates. */
typedef enum {
    IMPLIED_OLD,
    FILLED_NEW,
    PROJECTED_OLD,
    PROJECTED_NEW,
    ROW_COUNT
} work_row;

/* The change to deliver; `kind` is 0 for none. */
typedef struct {
    uint32_t kind;
    uint32_t flags;
    const walsift_value *old_values;
    const walsift_value *new_values;
} row_change;

walsift_status walsift_policy_check(uint32_t policy, walsift_error *error)
{
    return policy > WALSIFT_POLICY_FAIL
               ? FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a policy", policy)
               : WALSIFT_OK;
}

walsift_status walsift_row_filter_init(row_filter *f, const walsift_evaluator_options *options,
                                       bool shares_conversions, walsift_error *error)
{
    *f = (row_filter){ .allocator = options->allocator };
    TRY(walsift_evaluator_new(options, &f->evaluator, error));
    return shares_conversions ? walsift_evaluator_new(options, &f->old_evaluator, error) : WALSIFT_OK;
}

void walsift_row_filter_start_row(row_filter *f)
{
    walsift_evaluator_start_row(f->evaluator);
    walsift_evaluator_start_row(f->old_evaluator);
}

void walsift_row_filter_free(row_filter *f)
{
    walsift_evaluator_free(f->old_evaluator);
    walsift_evaluator_free(f->evaluator);
    walsift_dealloc(f->allocator, f->values);
}

bool walsift_row_filter_prepare(row_filter *f, const walsift_relation *relation)
{
    walsift_value *values = walsift_grow(f->allocator, f->values, &f->value_capacity,
                                         (size_t)relation->column_count * ROW_COUNT, sizeof *values);
    if (values)
        f->values = values;
    return values != NULL;
}

static walsift_value *work_space(row_filter *f, const binding *b, work_row which)
{
    return f->values + (size_t)b->input->column_count * which;
}

static walsift_status test(row_filter *f, const binding *b, uint32_t action, const walsift_value *values,
                           bool is_old, membership *out, walsift_error *error)
{
    *out = OUTSIDE;
    for (const condition *c = b->conditions; c < b->conditions + b->condition_count && *out != INSIDE; c++) {
        if (!(c->actions & action))
            continue;
        uint32_t truth;
        walsift_status status = f->old_evaluator
                                    ? walsift_evaluator_run_on_row(is_old ? f->old_evaluator : f->evaluator,
                                                                   c->program, values, &truth, error)
                                    : walsift_evaluator_run(f->evaluator, c->program, values, &truth, error);
        if (UNLIKELY(status != WALSIFT_OK)) {
            f->failed_spec = c->spec;
            return status;
        }
        if (truth == WALSIFT_TRUTH_TRUE)
            *out = INSIDE;
        else if (truth == WALSIFT_TRUTH_UNDECIDED)
            *out = UNKNOWN;
    }
    return WALSIFT_OK;
}

static bool is_missing(const walsift_value *value)
{
    return value->kind == WALSIFT_VALUE_NOT_SENT || value->kind == WALSIFT_VALUE_UNCHANGED;
}

static COLD walsift_status not_sent(const binding *b, const walsift_event *row, const walsift_value *values,
                                    walsift_error *error)
{
    const char *name = "";
    for (uint32_t i = b->input->column_count; i > 0; i--) {
        if (is_missing(&values[i - 1]) && walsift_binding_reads(b, action_of(row), i - 1))
            name = b->input->columns[i - 1]->name;
    }
    return walsift_refuse_undecided_row(b, row, name, error);
}

/* An insert or a delete, which has one row to test. */
static walsift_status filter_single(row_filter *f, const binding *b, uint32_t policy,
                                    const walsift_event *row, row_change *v, walsift_error *error)
{
    const walsift_value *values = row->kind == WALSIFT_EVENT_DELETE ? row->old_values : row->new_values;
    membership found;
    TRY(test(f, b, action_of(row), values, false, &found, error));
    if (found == UNKNOWN && policy == WALSIFT_POLICY_FAIL)
        return not_sent(b, row, values, error);
    if (found == UNKNOWN && policy == WALSIFT_POLICY_CONVERGE)
        v->flags |= WALSIFT_FLAG_UNCERTAIN;
    else if (found != INSIDE)
        v->kind = 0;
    return WALSIFT_OK;
}

/*
 * The old row that an update without one implies. To test, only columns that provably kept their value count.
 * As the key of a Delete, every column of the identity serves.
 */
static const walsift_value *implied_old_row(row_filter *f, const binding *b, const walsift_event *row,
                                            bool as_key)
{
    walsift_value *old = work_space(f, b, IMPLIED_OLD);
    bool trusted = as_key;
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        bool known = column_is_in_old_rows(b->input->columns[i]) && !is_missing(&row->new_values[i]) &&
                     (trusted = trusted || walsift_column_is_stable(b->input, i));
        old[i] = known ? row->new_values[i] : (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT };
    }
    return old;
}

/* The new row, with each unchanged TOAST value that the old row holds. */
static const walsift_value *filled_new_row(row_filter *f, const binding *b, const walsift_event *row)
{
    for (uint32_t i = 0; row->old_values && i < b->input->column_count; i++) {
        if (UNLIKELY(row->new_values[i].kind == WALSIFT_VALUE_UNCHANGED)) {
            walsift_event_fill_row(row, work_space(f, b, FILLED_NEW));
            return work_space(f, b, FILLED_NEW);
        }
    }
    return row->new_values;
}

/* Whether the update may have moved the row into or out of the filter. */
static bool may_have_moved(const binding *b, const walsift_value *old, const walsift_value *new)
{
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        if (new[i].kind != WALSIFT_VALUE_UNCHANGED && walsift_binding_reads(b, WALSIFT_ACTION_UPDATE, i) &&
            !same_value(&old[i], &new[i]))
            return true;
    }
    return false;
}

static void become_delete(row_filter *f, const binding *b, const walsift_event *row, row_change *v)
{
    v->kind = WALSIFT_EVENT_DELETE;
    v->new_values = NULL;
    if (!row->old_values) {
        v->old_values = implied_old_row(f, b, row, true);
        v->flags |= WALSIFT_FLAG_OLD_KEY;
    }
}

static walsift_status filter_update(row_filter *f, const binding *b, uint32_t policy,
                                    const walsift_event *row, row_change *v, walsift_error *error)
{
    const walsift_value *new = filled_new_row(f, b, row);
    const walsift_value *old = row->old_values;
    if (!old)
        old = b->reads_only_key ? new : implied_old_row(f, b, row, false);
    membership before;
    membership after;
    TRY(test(f, b, WALSIFT_ACTION_UPDATE, old, old != new, &before, error));
    after = before;
    if (old != new)
        TRY(test(f, b, WALSIFT_ACTION_UPDATE, new, false, &after, error));
    if (policy == WALSIFT_POLICY_FAIL && (before == UNKNOWN || after == UNKNOWN))
        return not_sent(b, row, before == UNKNOWN ? old : new, error);

    bool converge = policy == WALSIFT_POLICY_CONVERGE;
    if (after == UNKNOWN && converge) {
        v->flags |= WALSIFT_FLAG_UPDATE_ONLY | (may_have_moved(b, old, new) ? WALSIFT_FLAG_UNCERTAIN : 0U);
        return WALSIFT_OK;
    }
    if (before == UNKNOWN)
        v->flags |= WALSIFT_FLAG_UNCERTAIN;
    if (after == INSIDE && before == OUTSIDE)
        *v = (row_change){ WALSIFT_EVENT_INSERT, v->flags & ~(uint32_t)WALSIFT_FLAG_OLD_KEY, NULL, new };
    else if (after != INSIDE && (before == INSIDE || (before == UNKNOWN && converge)))
        become_delete(f, b, row, v);
    else if (after != INSIDE)
        v->kind = 0;
    return WALSIFT_OK;
}

static const walsift_value *project(row_filter *f, const binding *b, const walsift_value *values,
                                    work_row where)
{
    if (!values || !b->kept_columns)
        return values;
    walsift_value *kept = work_space(f, b, where);
    for (uint32_t i = 0; i < b->output->column_count; i++)
        kept[i] = values[b->kept_columns[i]];
    return kept;
}

static const walsift_event *deliver(row_filter *f, const binding *b, const walsift_event *row,
                                    const row_change *v)
{
    if (v->kind == row->kind && v->flags == row->flags && !b->kept_columns)
        return row;
    f->made = *row;
    f->made.kind = v->kind;
    f->made.flags = v->flags;
    f->made.relation = b->output;
    f->made.old_values = project(f, b, v->old_values, PROJECTED_OLD);
    f->made.new_values = project(f, b, v->new_values, PROJECTED_NEW);
    return &f->made;
}

const walsift_event *walsift_row_filter_pass(row_filter *f, const binding *b, const walsift_event *row)
{
    return deliver(
        f, b, row,
        &(row_change){ row->kind, row->flags | WALSIFT_FLAG_UNCERTAIN, row->old_values, row->new_values });
}

/* Without its whole key, an update or a delete would make a consumer change the wrong rows. */
static COLD walsift_status refuse_partial_key(const binding *b, walsift_error *error)
{
    if (b->omitted_key)
        return FAIL_SQL(
            error, WALSIFT_ERR_BIND, "42P10",
            "the column list leaves out \"%s\", which is part of the key; add it, or publish only inserts",
            b->omitted_key);
    return FAIL_SQL(
        error, WALSIFT_ERR_NOT_SENT, "42P10",
        "the server leaves a generated column out of the key, so this change names no single row; to pass "
        "it, "
        "give the table's spec WITH (publish = 'insert'), or make a new copy. For later changes only, set "
        "REPLICA IDENTITY FULL, or USING INDEX on an index without generated columns");
}

walsift_status walsift_row_filter_apply(row_filter *f, const binding *b, uint32_t policy,
                                        const walsift_event *row, const walsift_event **out,
                                        walsift_error *error)
{
    *out = NULL;
    if (!(b->actions & action_of(row)))
        return WALSIFT_OK;
    row_change v = { row->kind, row->flags, row->old_values, row->new_values };
    walsift_status status = WALSIFT_OK;
    if (!(b->unconditional & action_of(row)))
        status = row->kind == WALSIFT_EVENT_UPDATE ? filter_update(f, b, policy, row, &v, error)
                                                   : filter_single(f, b, policy, row, &v, error);
    if (UNLIKELY(status == WALSIFT_ERR_NOT_SENT))
        return status;
    if (status == WALSIFT_OK && v.kind != 0 && row->kind != WALSIFT_EVENT_INSERT &&
        UNLIKELY(b->omitted_key || b->partial_identity))
        status = refuse_partial_key(b, error);
    if (UNLIKELY(status != WALSIFT_OK)) {
        walsift_error_prefix(error, "%s on table \"%s.%s\" at LSN %s: ", walsift_event_kind_name(row->kind),
                             b->input->schema, b->input->name, LSN_TEXT(row->lsn));
        return status;
    }
    if (v.kind != 0)
        *out = deliver(f, b, row, &v);
    return WALSIFT_OK;
}
