#include "match/row_filter.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/lsn.h"
#include "expr/shared_row.h"
#include "match/identity_advice.h"
#include "pgoutput/event.h"
#include "pgoutput/relation.h"

#include <inttypes.h>
#include <stdalign.h>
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
    MERGED_OLD,
    MERGED_NEW,
    PROJECTED_OLD,
    PROJECTED_NEW,
    PROJECTED_FETCHED,
    ROW_COUNT
} work_row;

/*
 * The change to deliver; `kind` is 0 for none. Here and in a movement, small fields do not share a word: GCC
 * would test two with one load, which stalls after they were stored one by one.
 */
typedef struct {
    uint32_t kind;
    alignas(uint64_t) uint32_t flags;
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
    size_t size = relation->column_count > f->row_size ? relation->column_count : f->row_size;
    walsift_value *values =
        walsift_grow(f->allocator, f->values, &f->value_capacity, size * ROW_COUNT, sizeof *values);
    if (!values)
        return false;
    f->values = values;
    f->row_size = size;
    return true;
}

static walsift_value *work_space(row_filter *f, work_row which)
{
    return f->values + f->row_size * which;
}

/* Which evaluator keeps the conversions of a row for the next binding. */
typedef enum {
    NEW_ROW,
    OLD_ROW,
    OTHER_ROW
} shared_row;

static inline ALWAYS_INLINE walsift_status test(row_filter *f, const binding *b, const walsift_spec *ignored,
                                                uint32_t action, const walsift_value *values,
                                                shared_row which, membership *out, walsift_error *error)
{
    *out = b->unconditional & action ? INSIDE : OUTSIDE;
    walsift_evaluator *evaluator = which != NEW_ROW && f->old_evaluator ? f->old_evaluator : f->evaluator;
    for (const condition *c = b->conditions; c < b->conditions + b->condition_count && *out != INSIDE; c++) {
        if (!(c->actions & action) || c->spec == ignored)
            continue;
        uint32_t truth;
        if (UNLIKELY(which == OTHER_ROW && f->old_evaluator))
            walsift_evaluator_start_row(evaluator);
        walsift_status status =
            f->old_evaluator ? walsift_evaluator_run_on_row(evaluator, c->program, values, &truth, error)
                             : walsift_evaluator_run(evaluator, c->program, values, &truth, error);
        if (UNLIKELY(which == OTHER_ROW && f->old_evaluator))
            walsift_evaluator_start_row(evaluator);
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

/* Where a change takes its row from and to. */
typedef struct {
    const walsift_value *old, *new;
    membership before;
    alignas(uint64_t) membership after;
    bool new_is_merged; /* With fetched values, so it is not the row that other bindings see. */
} movement;

/* For an insert or a delete, which has one row. */
static walsift_status decide_single(const binding *b, uint32_t policy, const walsift_event *row,
                                    const walsift_value *values, membership found, row_change *v,
                                    walsift_error *error)
{
    if (found == UNKNOWN && policy == WALSIFT_POLICY_FAIL)
        return not_sent(b, row, values, error);
    if (found == UNKNOWN && policy == WALSIFT_POLICY_CONVERGE) {
        v->flags |= WALSIFT_FLAG_UNCERTAIN;
        /* An earlier filter has made this insert of an update. The row may not belong here. */
        if (row->kind == WALSIFT_EVENT_INSERT && (b->actions & WALSIFT_ACTION_UPDATE))
            *v = (row_change){ WALSIFT_EVENT_UPDATE, v->flags | WALSIFT_FLAG_UPDATE_ONLY, NULL,
                               v->new_values };
    } else if (found != INSIDE) {
        v->kind = 0;
    }
    return WALSIFT_OK;
}

static inline ALWAYS_INLINE walsift_status filter_delete(row_filter *f, const binding *b,
                                                         row_circumstances *c, const walsift_event *row,
                                                         row_change *v, walsift_error *error)
{
    membership found = c->held & HOLDS_FOR_DELETES ? INSIDE : OUTSIDE;
    if (!c->remembers || (b->unconditional & WALSIFT_ACTION_DELETE))
        TRY(test(f, b, c->ignored, WALSIFT_ACTION_DELETE, row->old_values, NEW_ROW, &found, error));
    return decide_single(b, c->policy, row, row->old_values, found, v, error);
}

/*
 * The old row that an update without one implies. To test, only columns that provably kept their value count.
 * As the key of a Delete, every column of the identity serves.
 */
static const walsift_value *implied_old_row(row_filter *f, const binding *b, const walsift_event *row,
                                            bool as_key)
{
    walsift_value *old = work_space(f, IMPLIED_OLD);
    bool trusted = as_key;
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        bool known = (column_is_in_old_rows(b->input->columns[i]) ||
                      (as_key && column_finds_row(b->input, b->input->columns[i]))) &&
                     !is_missing(&row->new_values[i]) &&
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
            walsift_event_fill_row(row, work_space(f, FILLED_NEW));
            return work_space(f, FILLED_NEW);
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
    v->flags &= ~(uint32_t)(WALSIFT_FLAG_FETCHED | WALSIFT_FLAG_OUTDATED);
    if (!row->old_values) {
        v->old_values = implied_old_row(f, b, row, true);
        v->flags |= WALSIFT_FLAG_OLD_KEY;
    }
}

static const walsift_value *project(row_filter *f, const binding *b, const walsift_value *values,
                                    work_row where)
{
    if (!values || !b->kept_columns)
        return values;
    walsift_value *kept = work_space(f, where);
    for (uint32_t i = 0; i < b->output->column_count; i++) {
        if (LIKELY(b->kept_columns[i] < ADDED_COLUMNS))
            kept[i] = values[b->kept_columns[i]];
        else if (where == PROJECTED_OLD && b->input->identity != WALSIFT_IDENTITY_FULL)
            kept[i] = (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT };
        else
            kept[i] = b->added_values[i];
    }
    return kept;
}

static inline ALWAYS_INLINE walsift_status locate(row_filter *f, const binding *b, const row_circumstances *c,
                                                  const walsift_event *row, movement *m, walsift_error *error)
{
    *m = (movement){ row->old_values, filled_new_row(f, b, row), OUTSIDE, OUTSIDE, false };
    bool updates = row->kind == WALSIFT_EVENT_UPDATE;
    if (updates && !m->old)
        m->old = b->reads_only_key ? m->new : implied_old_row(f, b, row, false);
    if (updates && c->remembers && !(b->unconditional & WALSIFT_ACTION_UPDATE))
        m->before = c->held & HOLDS_FOR_UPDATES ? INSIDE : OUTSIDE;
    else if (updates)
        TRY(test(f, b, c->ignored, WALSIFT_ACTION_UPDATE, m->old, m->old == m->new ? NEW_ROW : OLD_ROW,
                 &m->before, error));
    m->after = m->before;
    if (m->old != m->new || c->remembers)
        TRY(test(f, b, c->ignored, action_of(row), m->new, NEW_ROW, &m->after, error));
    /* A follow-up of a prepared transaction, which has no sequence, stands for changes that it does not show.
     */
    if (UNLIKELY(m->after == UNKNOWN) && updates && c->remembers && row->sequence &&
        !may_have_moved(b, m->old, m->new))
        m->after = m->before;
    return WALSIFT_OK;
}

static bool changes_key(const binding *b, const walsift_event *row, const movement *m)
{
    for (uint32_t i = 0; row->old_values && i < b->input->column_count; i++) {
        if (column_finds_row(b->input, b->input->columns[i]) && !same_value(&m->old[i], &m->new[i]))
            return true;
    }
    return false;
}

static bool lacks_kept_value(const binding *b, const walsift_value *values)
{
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        if (values[i].kind == WALSIFT_VALUE_UNCHANGED && walsift_binding_keeps(b, i))
            return true;
    }
    return false;
}

static bool wants_fetch(const binding *b, const row_circumstances *c, const walsift_event *row,
                        const movement *m)
{
    if (m->after != INSIDE)
        return m->after == UNKNOWN;
    /* What was fetched under the old key may have belonged to the next row that had it. */
    return lacks_kept_value(b, m->new) &&
           (c->fetching != FETCH_ENTERING || m->before != INSIDE || changes_key(b, row, m) || !row->sequence);
}

/* Whether the fetched row has every value that this binding may want of it. */
static bool suffices(const binding *b, const walsift_value *fetched, const walsift_value *new)
{
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        if (fetched[i].kind == WALSIFT_VALUE_NOT_SENT &&
            (walsift_binding_reads(b, ROW_ACTIONS, i) ||
             (new[i].kind == WALSIFT_VALUE_UNCHANGED &&walsift_binding_keeps(b, i))))
            return false;
    }
    return true;
}

/* Tests the change again, with the fetched values in place of the unchanged ones in both of its rows. */
static walsift_status merge_fetched(row_filter *f, const binding *b, const row_circumstances *c,
                                    const walsift_event *row, movement *m, row_change *v,
                                    walsift_error *error)
{
    walsift_value *new = work_space(f, MERGED_NEW), *old = work_space(f, MERGED_OLD);
    for (uint32_t i = 0; i < b->input->column_count; i++) {
        bool fills =
            m->new[i].kind == WALSIFT_VALUE_UNCHANGED && c->fetched.values[i].kind != WALSIFT_VALUE_NOT_SENT;
        new[i] = fills ? c->fetched.values[i] : m->new[i];
        old[i] = fills || !m->old ? new[i] : m->old[i];
    }
    m->new = new;
    m->new_is_merged = true;
    if (m->after == UNKNOWN)
        TRY(test(f, b, c->ignored, action_of(row), new, OTHER_ROW, &m->after, error));
    if (m->before != UNKNOWN)
        return WALSIFT_OK;
    /* The value may have changed since, and then the consumer's row is not where it seems to be. */
    v->flags |= WALSIFT_FLAG_UNCERTAIN;
    TRY(test(f, b, c->ignored, WALSIFT_ACTION_UPDATE, old, OTHER_ROW, &m->before, error));
    /* No later change would take away a row that is left under the old key. */
    if (m->before == OUTSIDE && changes_key(b, row, m))
        m->before = UNKNOWN;
    return WALSIFT_OK;
}

static walsift_status use_fetched(row_filter *f, const binding *b, const row_circumstances *c,
                                  const walsift_event *row, movement *m, row_change *v, walsift_error *error)
{
    if (c->fetched.outcome == ROW_UNAVAILABLE || !wants_fetch(b, c, row, m))
        return WALSIFT_OK;
    if (c->fetched.outcome == ROW_REFUSED)
        return repeat_failure(error, c->fetched.refusal);
    /* The change that took the row away may never come, and the consumer has the values that are left out. */
    if (c->fetched.outcome == ROW_GONE && b->keeps_deleted_rows && m->before == INSIDE &&
        m->after == INSIDE && row->sequence)
        return WALSIFT_OK;
    bool found = c->fetched.outcome == ROW_FOUND;
    if (c->fetched.outcome == ROW_NOT_ASKED_FOR || (found && !suffices(b, c->fetched.values, m->new)))
        return WALSIFT_NEED_VALUES;
    const walsift_value *sent = m->new;
    membership now = OUTSIDE;
    if (found) {
        TRY(test(f, b, c->ignored, action_of(row), c->fetched.values, OTHER_ROW, &now, error));
        TRY(merge_fetched(f, b, c, row, m, v, error));
    }
    if (now == INSIDE) {
        v->flags |= WALSIFT_FLAG_FETCHED;
        v->new_values = m->new;
        if (c->fetching == FETCH_FOR_ROUTES) {
            f->supplied = project(f, b, c->fetched.values, PROJECTED_FETCHED);
            v->new_values = m->new = sent;
        }
        return WALSIFT_OK;
    }
    /* Whoever owns the row by now, this route must not see its values. */
    m->new = sent;
    m->new_is_merged = false;
    v->flags |= c->fetched.outcome == ROW_PREPARED ? 0U : WALSIFT_FLAG_OUTDATED;
    if (m->after == UNKNOWN || (c->remembers && m->before == OUTSIDE))
        m->after = OUTSIDE;
    if (!row->sequence && !c->remembers)
        m->before = m->after = OUTSIDE;
    return WALSIFT_OK;
}

static walsift_status find_holds(row_filter *f, const binding *b, row_circumstances *c,
                                 const walsift_event *row, const movement *m, walsift_error *error)
{
    c->holds = 0;
    for (uint8_t bit = HOLDS_FOR_UPDATES; bit <= (uint8_t)HOLDS_FOR_DELETES; bit++) {
        uint32_t action = bit == HOLDS_FOR_UPDATES ? WALSIFT_ACTION_UPDATE : WALSIFT_ACTION_DELETE;
        membership found = m->after;
        if (!b->same_for_all_actions && action != action_of(row))
            TRY(test(f, b, c->ignored, action, m->new, m->new_is_merged ? OTHER_ROW : NEW_ROW, &found,
                     error));
        c->holds |= found == INSIDE ? bit : found == UNKNOWN ? c->held & bit : 0;
    }
    return WALSIFT_OK;
}

static inline ALWAYS_INLINE walsift_status decide_update(row_filter *f, const binding *b, uint32_t policy,
                                                         const walsift_event *row, const movement *m,
                                                         row_change *v, walsift_error *error)
{
    if (policy == WALSIFT_POLICY_FAIL && (m->before == UNKNOWN || m->after == UNKNOWN))
        return not_sent(b, row, m->before == UNKNOWN ? m->old : m->new, error);

    bool converge = policy == WALSIFT_POLICY_CONVERGE;
    if (m->after == UNKNOWN && converge) {
        v->flags |=
            WALSIFT_FLAG_UPDATE_ONLY | (may_have_moved(b, m->old, m->new) ? WALSIFT_FLAG_UNCERTAIN : 0U);
        return WALSIFT_OK;
    }
    if (m->before == UNKNOWN)
        v->flags |= WALSIFT_FLAG_UNCERTAIN;
    if (m->after == INSIDE && m->before == OUTSIDE)
        *v = (row_change){ WALSIFT_EVENT_INSERT, v->flags & ~(uint32_t)WALSIFT_FLAG_OLD_KEY, NULL, m->new };
    else if (m->after != INSIDE && (m->before == INSIDE || (m->before == UNKNOWN && converge)))
        become_delete(f, b, row, v);
    else if (m->after != INSIDE)
        v->kind = 0;
    return WALSIFT_OK;
}

/* A copied row for a route whose spec changes. It enters or leaves, or does not come. */
static walsift_status decide_difference(row_filter *f, const binding *b, const row_circumstances *c,
                                        const walsift_event *row, membership after, row_change *v,
                                        walsift_error *error)
{
    /* A route lacks a row that passed its old spec if the row had left again when its values were fetched. */
    membership before = c->held ? INSIDE : OUTSIDE;
    if (!c->remembered_before)
        TRY(test(f, b, c->other, WALSIFT_ACTION_INSERT, row->new_values, NEW_ROW, &before, error));
    if (before == after)
        v->kind = 0;
    else if (before == INSIDE && b->input->identity == WALSIFT_IDENTITY_FULL)
        *v = (row_change){ WALSIFT_EVENT_DELETE, v->flags, row->new_values, NULL };
    else if (before == INSIDE)
        become_delete(f, b, row, v);
    return WALSIFT_OK;
}

static inline ALWAYS_INLINE walsift_status filter_new_row(row_filter *f, const binding *b,
                                                          row_circumstances *c, const walsift_event *row,
                                                          row_change *v, walsift_error *error)
{
    movement m;
    TRY(locate(f, b, c, row, &m, error));
    if (UNLIKELY(c->fetching))
        TRY(use_fetched(f, b, c, row, &m, v, error));
    if (UNLIKELY(c->remembers))
        TRY(find_holds(f, b, c, row, &m, error));
    if (UNLIKELY(c->other))
        return decide_difference(f, b, c, row, m.after, v, error);
    return row->kind == WALSIFT_EVENT_UPDATE ? decide_update(f, b, c->policy, row, &m, v, error)
                                             : decide_single(b, c->policy, row, m.new, m.after, v, error);
}

/* A route that has missed a change to the row must not see the values that it has missed. */
static void give_only_old_key(row_filter *f, const binding *b, const walsift_event *row, row_change *v)
{
    walsift_value *key = work_space(f, IMPLIED_OLD);
    const walsift_value *values = row->old_values ? row->old_values : row->new_values;
    for (uint32_t i = 0; i < b->input->column_count; i++)
        key[i] = values && column_finds_row(b->input, b->input->columns[i])
                     ? values[i]
                     : (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT };
    v->old_values = key;
    v->flags |= WALSIFT_FLAG_OLD_KEY;
}

/*
 * Under subqueries row memory alone says where a row was. A value that is fetched is newer than their
 * results, so a change that lacks one is held back instead, and its row is looked up.
 */
static NOINLINE walsift_status filter_by_subqueries(row_filter *f, const binding *b, row_circumstances *c,
                                                    const walsift_event *row, row_change *v,
                                                    walsift_error *error)
{
    movement m = { row->old_values, row->new_values ? filled_new_row(f, b, row) : NULL, OUTSIDE, OUTSIDE,
                   false };
    bool is_current = c->held == HOLDS_ALL;
    if (m.new && c->is_suspended)
        m.after = UNKNOWN;
    else if (m.new)
        TRY(test(f, b, NULL, action_of(row), m.new, NEW_ROW, &m.after, error));
    bool moves = m.new &&changes_key(b, row, &m);
    if (m.after == INSIDE && (!is_current || c->fetching == FETCH_ALL) && lacks_kept_value(b, m.new))
        m.after = UNKNOWN;
    c->defers = m.after == UNKNOWN;
    bool leaves = m.after == OUTSIDE || (c->defers && moves);
    c->holds = m.after == INSIDE ? HOLDS_ALL : c->held && !leaves ? HOLDS_OUTDATED : 0;
    if (m.after == INSIDE && !c->held) {
        *v = (row_change){ WALSIFT_EVENT_INSERT, v->flags & ~(uint32_t)WALSIFT_FLAG_OLD_KEY, NULL, m.new };
        return WALSIFT_OK;
    }
    if (c->held && leaves)
        *v = (row_change){ WALSIFT_EVENT_DELETE, v->flags, row->old_values, NULL };
    else if (m.after == INSIDE && !(is_current && (row->flags & WALSIFT_FLAG_COPIED)))
        *v = (row_change){ WALSIFT_EVENT_UPDATE, v->flags, row->old_values,
                           is_current ? row->new_values : m.new };
    else
        v->kind = 0;
    bool is_whole = b->input->identity == WALSIFT_IDENTITY_FULL;
    if (v->kind == WALSIFT_EVENT_DELETE && is_current && is_whole && (row->flags & WALSIFT_FLAG_COPIED))
        v->old_values = row->new_values;
    else if (v->kind &&
             (v->old_values || is_whole ? !is_current || !v->old_values : v->kind == WALSIFT_EVENT_DELETE))
        give_only_old_key(f, b, row, v);
    return WALSIFT_OK;
}

/* An update that changes the key always passes, since later changes find the row by that. */
static NOINLINE walsift_status filter_by_watched(row_filter *f, const binding *b, uint32_t policy,
                                                 const walsift_event *row, row_change *v,
                                                 walsift_error *error)
{
    const char *unknown = NULL;
    if (changes_key(b, row, &(movement){ .old = row->old_values, .new = filled_new_row(f, b, row) }))
        return WALSIFT_OK;
    for (uint32_t k = 0; k < b->watching->update_column_count; k++) {
        uint32_t i = b->watched_columns[k];
        if (i == ADDED_COLUMNS || row->new_values[i].kind == WALSIFT_VALUE_UNCHANGED)
            continue;
        if (row->old_values ? is_missing(&row->old_values[i]) : !walsift_column_is_stable(b->input, i))
            unknown = b->input->columns[i]->name;
        else if (row->old_values && !same_value(&row->old_values[i], &row->new_values[i]))
            return WALSIFT_OK;
    }
    if (unknown && policy == WALSIFT_POLICY_FAIL)
        return FAIL_SQL(error, WALSIFT_ERR_NOT_SENT, "42P10",
                        "update on table \"%s.%s\" at LSN %s: " WATCHED_COLUMN_IS_NOT_SENT, b->input->schema,
                        b->input->name, LSN_TEXT(row->lsn), unknown);
    if (unknown && policy == WALSIFT_POLICY_CONVERGE)
        v->flags |= WALSIFT_FLAG_UNCERTAIN;
    else
        v->kind = 0;
    return WALSIFT_OK;
}

static inline ALWAYS_INLINE const walsift_event *deliver(row_filter *f, const binding *b,
                                                         const walsift_event *row, const row_change *v)
{
    if (v->kind == row->kind && v->flags == row->flags && v->new_values == row->new_values &&
        v->old_values == row->old_values && !b->kept_columns)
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
        "it, give the table's spec WITH (publish = 'insert'), or make a new copy. For later changes only, "
        "set "
        "REPLICA IDENTITY FULL, or USING INDEX on an index without generated columns");
}

static inline ALWAYS_INLINE walsift_status apply(row_filter *f, const binding *b, row_circumstances *c,
                                                 const walsift_event *row, const walsift_event **out,
                                                 walsift_error *error)
{
    *out = NULL;
    if (!(b->actions & action_of(row)) && !c->remembers)
        return WALSIFT_OK;
    row_change v = { row->kind,
                     row->flags & ~(uint32_t)(c->fetching ? WALSIFT_FLAG_FETCHED | WALSIFT_FLAG_OUTDATED : 0),
                     row->old_values, row->new_values };
    walsift_status status = WALSIFT_OK;
    if (UNLIKELY(c->remembers && b->has_subqueries))
        status = filter_by_subqueries(f, b, c, row, &v, error);
    else if (!(b->unconditional & action_of(row)) || UNLIKELY(c->fetching || c->remembers || c->other))
        status = row->kind == WALSIFT_EVENT_DELETE ? filter_delete(f, b, c, row, &v, error)
                                                   : filter_new_row(f, b, c, row, &v, error);
    /* An update that may have brought the row in, or that makes up for one that was held back, has to come.
     */
    if (UNLIKELY(b->watching) && status == WALSIFT_OK && v.kind == WALSIFT_EVENT_UPDATE &&
        row->kind == v.kind && !(v.flags & WALSIFT_FLAG_UNCERTAIN) &&
        !(b->has_subqueries && c->held == HOLDS_OUTDATED))
        status = filter_by_watched(f, b, c->policy, row, &v, error);
    if (UNLIKELY(status == WALSIFT_ERR_NOT_SENT || status == WALSIFT_NEED_VALUES))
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

/* With the circumstances constant, the compiler leaves out all that the usual row does not need. */
walsift_status walsift_row_filter_apply(row_filter *f, const binding *b, uint32_t policy,
                                        const walsift_event *row, const walsift_event **out,
                                        walsift_error *error)
{
    return apply(f, b, &(row_circumstances){ .policy = policy }, row, out, error);
}

walsift_status walsift_row_filter_apply_in(row_filter *f, const binding *b, row_circumstances *c,
                                           const walsift_event *row, const walsift_event **out,
                                           walsift_error *error)
{
    return apply(f, b, c, row, out, error);
}
