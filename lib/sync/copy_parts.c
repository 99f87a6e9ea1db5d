#include "sync/copy_parts.h"

#include "base/error.h"
#include "pgoutput/relation.h"
#include "types/type.h"

static size_t part_count(const copy_parts *parts)
{
    return parts->list.size / sizeof(copy_part);
}

static copy_part *part_at(const copy_parts *parts, size_t index)
{
    return (copy_part *)(void *)parts->list.data + index;
}

static void free_part(const copy_parts *parts, const copy_part *part)
{
    walsift_snapshot_free(part->snapshot);
    walsift_program_free(part->program);
    walsift_relation_release(part->bound_to);
    walsift_dealloc(parts->list.allocator, part->filter);
}

void walsift_parts_clear(copy_parts *parts)
{
    for (size_t i = 0; i < part_count(parts); i++)
        free_part(parts, part_at(parts, i));
    walsift_buffer_free(&parts->list);
    walsift_buffer_free(&parts->key);
    walsift_buffer_free(&parts->last_key);
    parts->last_cut = 0;
}

walsift_status walsift_parts_add(copy_parts *parts, bool first, walsift_lsn cut, const char *snapshot,
                                 const char *filter, walsift_error *error)
{
    const walsift_allocator *allocator = parts->list.allocator;
    copy_part part = { .cut = cut };
    if (snapshot)
        TRY(walsift_snapshot_new(
            snapshot, &(walsift_snapshot_options){ sizeof(walsift_snapshot_options), 0, allocator },
            &part.snapshot, error));
    parts->list.failed = false;
    if (!buffer_reserve(&parts->list, sizeof part) ||
        (filter && !(part.filter = walsift_strdup(allocator, filter)))) {
        free_part(parts, &part);
        return FAIL_NOMEM(error);
    }
    if (first)
        memmove(part_at(parts, 1), part_at(parts, 0), parts->list.size);
    *part_at(parts, first ? 0 : part_count(parts)) = part;
    parts->list.size += sizeof part;
    parts->last_cut = cut > parts->last_cut ? cut : parts->last_cut;
    return WALSIFT_OK;
}

void walsift_parts_drop_passed(copy_parts *parts, walsift_lsn position)
{
    if (parts->last_cut <= position)
        walsift_parts_clear(parts);
}

static bool part_holds(const copy_part *part, transaction_place place)
{
    /* A transaction can be prepared, or even committed, before the cut, and become visible only after it. */
    return place.lsn < part->cut &&
           (part->snapshot ? walsift_snapshot_is_visible(part->snapshot, place.xid) : !place.prepared);
}

part_coverage walsift_parts_cover(const copy_parts *parts, transaction_place place)
{
    size_t count = place.lsn < parts->last_cut ? part_count(parts) : 0, holding = 0;
    for (size_t i = 0; i < count; i++)
        holding += part_holds(part_at(parts, i), place);
    return holding == 0                                             ? IN_NO_PART
           : holding == count && !part_at(parts, count - 1)->filter ? IN_ALL_PARTS
                                                                    : IN_SOME_PARTS;
}

static walsift_status compile(const part_tester *tester, const char *filter, const walsift_relation *relation,
                              walsift_program **out)
{
    walsift_expr *expr;
    walsift_expr_options options = { sizeof options, .allocator = tester->options.allocator };
    TRY(walsift_expr_new(filter, &options, &expr, NULL));
    walsift_status status = walsift_program_new(expr, relation, &tester->options, out, NULL);
    walsift_expr_free(expr);
    if (status != WALSIFT_OK || !walsift_program_notice_at(*out, 0))
        return status;
    walsift_program_free(*out);
    *out = NULL;
    return WALSIFT_ERR_UNSUPPORTED;
}

walsift_status walsift_parts_check_filter(const part_tester *tester, const walsift_relation *relation,
                                          const char *filter, bool *usable, walsift_error *error)
{
    walsift_program *program = NULL;
    walsift_status status = compile(tester, filter, relation, &program);
    walsift_program_free(program);
    *usable = status == WALSIFT_OK;
    return status == WALSIFT_ERR_NOMEM ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status has_row(copy_part *part, part_tester *tester, const walsift_relation *relation,
                              const walsift_value *values, uint32_t *truth)
{
    if (!tester->evaluator)
        TRY(walsift_evaluator_new(&(walsift_evaluator_options){ sizeof(walsift_evaluator_options),
                                                                .allocator = tester->options.allocator },
                                  &tester->evaluator, NULL));
    if (part->bound_to != relation) {
        walsift_program *program;
        TRY(compile(tester, part->filter, relation, &program));
        walsift_program_free(part->program);
        walsift_relation_release(part->bound_to);
        part->program = program;
        part->bound_to = walsift_relation_retain(relation);
    }
    TRY(walsift_evaluator_run(tester->evaluator, part->program, values, truth, NULL));
    return *truth == WALSIFT_TRUTH_UNDECIDED ? WALSIFT_ERR_NOT_SENT : WALSIFT_OK;
}

walsift_status walsift_parts_hold_row(copy_parts *parts, part_tester *tester,
                                      const walsift_relation *relation, const walsift_value *values,
                                      transaction_place place, bool *out)
{
    *out = false;
    for (size_t i = 0; i < part_count(parts); i++) {
        uint32_t truth = WALSIFT_TRUTH_TRUE;
        if (part_at(parts, i)->filter)
            TRY(has_row(part_at(parts, i), tester, relation, values, &truth));
        if (truth == WALSIFT_TRUTH_TRUE) {
            *out = part_holds(part_at(parts, i), place);
            break;
        }
    }
    return WALSIFT_OK;
}

static const walsift_column *key_column(const copy_parts *parts, const walsift_relation *relation, size_t at)
{
    return relation->columns[load_u32(parts->key.data + at)];
}

static void add_key_columns(buffer *out, const copy_parts *parts, const walsift_relation *relation)
{
    for (size_t at = 0; at < parts->key.size; at += sizeof(uint32_t)) {
        buffer_add_text(out, at ? ", " : "(");
        buffer_add_identifier(out, key_column(parts, relation, at)->name);
    }
    buffer_add_text(out, ")");
}

/* Those whose text reads the same under any settings. */
static bool is_key_type(const sql_type *type)
{
    static const uint32_t usable[] = { OID_BOOL,   OID_INT2,      OID_INT4,        OID_INT8,
                                       OID_OID,    OID_NUMERIC,   OID_TEXT,        OID_VARCHAR,
                                       OID_BPCHAR, OID_BYTEA,     OID_UUID,        OID_DATE,
                                       OID_TIME,   OID_TIMESTAMP, OID_TIMESTAMPTZ, OID_INET };
    for (size_t i = 0; type && i < COUNT_OF(usable); i++) {
        if (type->oid == usable[i])
            return true;
    }
    return false;
}

static bool is_row_key(const part_tester *tester, const walsift_relation *relation, const uint32_t *columns,
                       uint32_t count)
{
    uint32_t wanted = 0;
    for (uint32_t i = 0; i < relation->column_count; i++)
        wanted += column_finds_row(relation, relation->columns[i]);
    for (uint32_t i = 0; i < count; i++) {
        const walsift_column *column =
            columns[i] < relation->column_count ? relation->columns[columns[i]] : NULL;
        if (!column || !column_finds_row(relation, column) ||
            !is_key_type(walsift_type_of_column(column, tester->options.catalog)))
            return false;
    }
    return count == wanted && walsift_relation_has_unique_key(relation);
}

walsift_status walsift_parts_set_key(copy_parts *parts, part_tester *tester, const walsift_relation *relation,
                                     const uint32_t *columns, uint32_t count, bool *usable,
                                     walsift_error *error)
{
    buffer_clear(&parts->key);
    *usable = is_row_key(tester, relation, columns, count);
    if (!*usable)
        return WALSIFT_OK;
    for (uint32_t i = 0; i < count; i++)
        buffer_add_u32(&parts->key, columns[i]);
    buffer filter = { .allocator = parts->key.allocator };
    add_key_columns(&filter, parts, relation);
    buffer_add_text(&filter, " <= ");
    add_key_columns(&filter, parts, relation);
    walsift_status status =
        filter.failed || parts->key.failed
            ? FAIL_NOMEM(error)
            : walsift_parts_check_filter(tester, relation, buffer_text(&filter), usable, error);
    walsift_buffer_free(&filter);
    return status;
}

bool walsift_parts_note_row(copy_parts *parts, const walsift_value *values)
{
    size_t size = 0;
    for (size_t at = 0; at < parts->key.size; at += sizeof(uint32_t))
        size += 1 + sizeof(uint32_t) + values[load_u32(parts->key.data + at)].size;
    /* The last key must survive a failure. */
    parts->last_key.failed = false;
    if (size > parts->last_key.size && !buffer_reserve(&parts->last_key, size - parts->last_key.size))
        return false;
    buffer_clear(&parts->last_key);
    for (size_t at = 0; at < parts->key.size; at += sizeof(uint32_t)) {
        const walsift_value *value = &values[load_u32(parts->key.data + at)];
        buffer_add_u8(&parts->last_key, (uint8_t)value->kind);
        buffer_add_u32(&parts->last_key, value->size);
        buffer_add(&parts->last_key, value->data, value->size);
    }
    return true;
}

/* Each value stands between two terminators if it is `apart`, and is otherwise quoted. */
static walsift_status add_last_key(buffer *out, const copy_parts *parts, const part_tester *tester,
                                   const walsift_relation *relation, bool apart, walsift_error *error)
{
    arena memory = { .allocator = out->allocator };
    cursor values = cursor_over(parts->last_key.data, parts->last_key.size);
    walsift_status status = WALSIFT_OK;
    for (size_t at = 0; at < parts->key.size && status == WALSIFT_OK; at += sizeof(uint32_t)) {
        uint8_t kind = cursor_u8(&values);
        walsift_bytes text = { .size = cursor_u32(&values) };
        text.data = (const char *)cursor_take(&values, text.size);
        if (values.failed)
            status = FAIL(error, WALSIFT_ERR_CORRUPT, "the checkpoint has no whole key for table \"%s\"",
                          relation->name);
        else if (kind == WALSIFT_VALUE_BINARY)
            status = walsift_binary_to_text(key_column(parts, relation, at), tester->options.catalog, text,
                                            &text, &(type_context){ .arena = &memory, .error = error });
        const char *terminated =
            status == WALSIFT_OK ? walsift_arena_copy(&memory, text.data, text.size) : "";
        out->failed |= !terminated;
        buffer_add_text(out, at ? ", " : "(");
        if (apart) {
            buffer_add_u8(out, 0);
            buffer_add_string(out, terminated ? terminated : "");
        } else {
            buffer_add_literal(out, terminated ? terminated : "");
        }
    }
    buffer_add_text(out, ")");
    walsift_arena_free(&memory);
    return status == WALSIFT_OK && out->failed ? FAIL_NOMEM(error) : status;
}

walsift_status walsift_parts_continue(copy_parts *parts, const part_tester *tester,
                                      const walsift_relation *relation, walsift_lsn cut, const char *snapshot,
                                      walsift_error *error)
{
    size_t count = part_count(parts);
    buffer filter = { .allocator = parts->key.allocator };
    walsift_status status = WALSIFT_OK;
    if (parts->last_key.size > 0) {
        add_key_columns(&filter, parts, relation);
        buffer_add_text(&filter, " <= ");
        status = add_last_key(&filter, parts, tester, relation, false, error);
    }
    if (status == WALSIFT_OK)
        status = walsift_parts_add(parts, false, cut, snapshot, NULL, error);
    bool has_rows = filter.size > 0 &&
                    (count < 2 || strcmp(part_at(parts, count - 2)->filter, buffer_text(&filter)) != 0);
    if (status == WALSIFT_OK && count > 0 && has_rows) {
        buffer_text(&filter);
        part_at(parts, count - 1)->filter = filter.data;
        return WALSIFT_OK;
    }
    if (status == WALSIFT_OK && count > 0) {
        free_part(parts, part_at(parts, count - 1));
        *part_at(parts, count - 1) = *part_at(parts, count);
        parts->list.size -= sizeof(copy_part);
    }
    walsift_buffer_free(&filter);
    return status;
}

walsift_status walsift_parts_add_rest(const copy_parts *parts, const part_tester *tester,
                                      const walsift_relation *relation, buffer *condition,
                                      walsift_error *error)
{
    if (parts->last_key.size == 0)
        return WALSIFT_OK;
    buffer_add_text(condition, " AND ");
    add_key_columns(condition, parts, relation);
    buffer_add_text(condition, " > ");
    return add_last_key(condition, parts, tester, relation, true, error);
}

static void save_bytes(const buffer *bytes, buffer *out)
{
    buffer_add_u32(out, (uint32_t)bytes->size);
    buffer_add(out, bytes->data, bytes->size);
}

void walsift_parts_save(const copy_parts *parts, buffer *out)
{
    buffer_add_u32(out, (uint32_t)part_count(parts));
    for (size_t i = 0; i < part_count(parts); i++) {
        const copy_part *part = part_at(parts, i);
        buffer_add_u64(out, part->cut);
        buffer_add_string(out, part->snapshot ? walsift_snapshot_text(part->snapshot) : "");
        buffer_add_string(out, part->filter ? part->filter : "");
    }
    save_bytes(&parts->key, out);
    save_bytes(&parts->last_key, out);
}

static void restore_bytes(buffer *bytes, cursor *body)
{
    size_t size = cursor_u32(body);
    const uint8_t *data = cursor_take(body, size);
    if (!body->failed && size > 0)
        buffer_add(bytes, data, size);
}

walsift_status walsift_parts_restore(copy_parts *parts, cursor *body, walsift_error *error)
{
    bool has_all = false;
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--) {
        walsift_lsn cut = cursor_u64(body);
        const char *snapshot = cursor_string(body);
        const char *filter = cursor_string(body);
        body->failed |= has_all;
        if (body->failed)
            break;
        has_all = !*filter;
        walsift_status status =
            walsift_parts_add(parts, false, cut, *snapshot ? snapshot : NULL, has_all ? NULL : filter, error);
        body->failed = status == WALSIFT_ERR_VALUE;
        if (!body->failed)
            TRY(status);
    }
    restore_bytes(&parts->key, body);
    restore_bytes(&parts->last_key, body);
    return parts->key.failed || parts->last_key.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}
