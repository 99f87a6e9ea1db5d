/* The keys of subqueries, their sets, and the two functions through which programs reach those. */
#include "expr/program.h"
#include "expr/select.h"

#include <math.h>

typedef enum {
    FORM_NULL = 0,
    FORM_BYTES = 'b',
    FORM_FLOAT = 'f',
    FORM_INTEGER = 'i',
    FORM_NUMERIC = 'n',
    FORM_PADDED = 'p',
    FORM_UUID = 'u'
} key_form;

enum {
    HEAD_BYTES = 1 + sizeof(uint32_t)
};

uint8_t walsift_key_form(const sql_type *type)
{
    static const struct {
        uint32_t oid;
        key_form form;
    } forms[] = { { OID_INT8, FORM_INTEGER },    { OID_TEXT, FORM_BYTES },    { OID_UUID, FORM_UUID },
                  { OID_NUMERIC, FORM_NUMERIC }, { OID_BPCHAR, FORM_PADDED }, { OID_FLOAT8, FORM_FLOAT } };
    for (size_t i = 0; type->compare && i < COUNT_OF(forms); i++) {
        if (type->compare == walsift_type_by_oid(forms[i].oid)->compare)
            return (uint8_t)forms[i].form;
    }
    return FORM_NULL;
}

static walsift_bytes without_last(walsift_bytes text, char padding)
{
    while (text.size > 0 && text.data[text.size - 1] == padding)
        text.size--;
    return text;
}

void walsift_key_add(buffer *out, const sql_type *type, const datum *value, type_context *context)
{
    key_form form = value ? walsift_key_form(type) : FORM_NULL;
    char number[sizeof(uint64_t)];
    walsift_bytes bytes = { number, form == FORM_NULL ? 0 : sizeof number };
    if (form == FORM_INTEGER) {
        store_u64(number, (uint64_t)value->integer);
    } else if (form == FORM_FLOAT) {
        store_u64(number, isnan(value->real) ? UINT64_MAX : value->real == 0 ? 0 : (uint64_t)value->integer);
    } else if (form == FORM_UUID) {
        bytes = (walsift_bytes){ (const char *)value->uuid, sizeof value->uuid };
    } else if (form == FORM_NUMERIC) {
        out->failed |= type->print(value, &bytes, context) != WALSIFT_OK;
        if (!out->failed && memchr(bytes.data, '.', bytes.size))
            bytes = without_last(without_last(bytes, '0'), '.');
    } else if (form != FORM_NULL) {
        bytes = form == FORM_PADDED ? without_last(value->bytes, ' ') : value->bytes;
    }
    buffer_add_u8(out, (uint8_t)form);
    buffer_add_u32(out, (uint32_t)bytes.size);
    buffer_add(out, bytes.data, out->failed ? 0 : bytes.size);
}

static walsift_bytes take_part(cursor *key)
{
    const char *start = (const char *)key->at;
    uint8_t form = cursor_u8(key);
    uint32_t size = cursor_u32(key);
    cursor_take(key, size);
    return (walsift_bytes){ start, key->failed || form == FORM_NULL ? 0 : HEAD_BYTES + (size_t)size };
}

walsift_bytes walsift_key_part(walsift_bytes key, uint32_t index)
{
    cursor parts = cursor_over(key.data, key.size);
    while (index-- > 0)
        take_part(&parts);
    return take_part(&parts);
}

const sql_type *walsift_key_read(walsift_bytes part, const sql_type *type, datum *out, type_context *context)
{
    uint8_t form = part.size ? (uint8_t)*part.data : FORM_NULL;
    if (form == FORM_NULL || form != walsift_key_form(type))
        return NULL;
    walsift_bytes bytes = { part.data + HEAD_BYTES, part.size - HEAD_BYTES };
    if (form == FORM_INTEGER && bytes.size == sizeof(uint64_t)) {
        out->integer = (int64_t)load_u64(bytes.data);
        return type->oid == OID_INT2 || type->oid == OID_INT4 ? walsift_type_by_oid(OID_INT8) : type;
    }
    if (form == FORM_UUID && bytes.size == sizeof out->uuid)
        return memcpy(out->uuid, bytes.data, bytes.size) ? type : NULL;
    out->bytes = bytes;
    return form == FORM_BYTES ||
                   (form == FORM_NUMERIC && type_read_text(type, bytes, out, context) == WALSIFT_OK)
               ? type
               : NULL;
}

bool walsift_key_may_match(const subquery_site *site, walsift_bytes key, walsift_bytes member)
{
    cursor ours = cursor_over(key.data, key.size), theirs = cursor_over(member.data, member.size);
    for (uint32_t i = 0; member.size > 0 && i < site->width; i++) {
        walsift_bytes a = take_part(&ours), b = take_part(&theirs);
        if (a.size && b.size ? a.size != b.size || memcmp(a.data, b.data, a.size) != 0
                             : i < site->correlated || !site->sees_nulls)
            return false;
    }
    return true;
}

/* Returns the index of the first NULL, or the width. */
static uint32_t write_key(buffer *out, const datum *arguments, function_call *call)
{
    const subquery_site *site = call->prepared;
    uint32_t first_null = site->width;
    buffer_clear(out);
    buffer_add(out, (const void *)&site->set, sizeof(void *));
    for (uint32_t i = 0; i < site->width; i++) {
        walsift_key_add(out, call->types[i], call->nulls[i] ? NULL : &arguments[i], &call->context);
        first_null = call->nulls[i] && i < first_null ? i : first_null;
    }
    return first_null;
}

static bool some_may_match(const subquery_site *site, walsift_bytes key, list_link *members,
                           const type_context *context)
{
    LIST_FOREACH(const set_member, member, members, in_set) {
        count_work(context, STEP_WORK);
        if (walsift_key_may_match(site, key, member_key(member)))
            return true;
    }
    return false;
}

static const set_member *find_member(const subquery_results *results, const buffer *bytes)
{
    const set_member *recent = results->recent;
    return recent && recent->size == bytes->size && memcmp(recent->bytes, bytes->data, bytes->size) == 0
               ? recent
               : walsift_map_get(&results->members, bytes->data, bytes->size);
}

/* As on the server, the answer is NULL if no row is equal but one may be, were its NULLs or ours known. */
static walsift_status look_up(const datum *arguments, datum *out, function_call *call)
{
    const subquery_site *site = call->prepared;
    subquery_results *results = site->set->results;
    if (UNLIKELY(site->form != site->set->form) && site->set->form)
        return FAIL_SQL(call->context.error, WALSIFT_ERR_BIND, "42804",
                        "the type of a column that a subquery compares has changed; start again, or repair "
                        "the route, with a spec that fits it");
    buffer *sought = &results->sought;
    uint32_t first_null = write_key(sought, arguments, call);
    if (sought->failed)
        return FAIL_NOMEM(call->context.error);
    const set_member *member = first_null == site->width ? find_member(results, sought) : NULL;
    out->integer = member && member->is_visible;
    if (out->integer || !site->sees_nulls || first_null < site->correlated)
        return WALSIFT_OK;
    walsift_bytes key = { sought->data + sizeof(void *), sought->size - sizeof(void *) };
    call->returns_null =
        some_may_match(site, key, site->set->null_members, &call->context) ||
        (first_null < site->width && some_may_match(site, key, site->set->members, &call->context));
    return WALSIFT_OK;
}

/* No outer row equals a NULL, so a row with one among its correlating values counts for none. */
static walsift_status emit(const datum *arguments, datum *out, function_call *call)
{
    const subquery_site *site = call->prepared;
    buffer *emitted = &site->set->results->emitted;
    out->integer = write_key(emitted, arguments, call) >= site->correlated;
    return emitted->failed ? FAIL_NOMEM(call->context.error) : WALSIFT_OK;
}

const sql_function walsift_subquery_lookup =
    FUNCTION("subquery", (0), OID_BOOL, look_up, .flags = FUNCTION_TAKES_NULLS);
const sql_function walsift_subquery_emit =
    FUNCTION("select", (0), OID_BOOL, emit, .flags = FUNCTION_TAKES_NULLS);

static void note_change(set_member *member)
{
    if (!member->in_changed.prev)
        walsift_list_append(&member->set->results->changed, &member->in_changed);
}

static void free_member(set_member *member)
{
    subquery_results *results = member->set->results;
    walsift_bytes key = member_key(member);
    results->recent = NULL;
    if (member->shared)
        walsift_list_remove(&member->shared->members, &member->in_key);
    if (member->shared && !member->shared->members)
        walsift_dealloc(results->keys.allocator, walsift_map_remove(&results->keys, key.data, key.size));
    walsift_map_remove(&results->members, member->bytes, member->size);
    walsift_dealloc(results->members.allocator, member);
}

static bool share_key(subquery_results *results, set_member *member)
{
    walsift_bytes key = member_key(member);
    shared_key *shared = walsift_map_get(&results->keys, key.data, key.size);
    if (!shared) {
        shared = walsift_alloc_zeroed(results->keys.allocator, 1, sizeof *shared);
        if (!shared || !walsift_map_put(&results->keys, key.data, key.size, shared)) {
            walsift_dealloc(results->keys.allocator, shared);
            return false;
        }
    }
    member->shared = shared;
    walsift_list_append(&shared->members, &member->in_key);
    return true;
}

static set_member *new_member(subquery_results *results, const buffer *bytes)
{
    set_member *member = walsift_alloc_zeroed(results->members.allocator, 1, sizeof *member + bytes->size);
    if (!member)
        return NULL;
    memcpy((void *)&member->set, bytes->data, sizeof(void *));
    memcpy(member->bytes, bytes->data, member->size = (uint32_t)bytes->size);
    for (cursor key = cursor_over(member_key(member).data, member_key(member).size); cursor_left(&key) > 0;)
        member->has_null |= take_part(&key).size == 0;
    if (walsift_map_put(&results->members, member->bytes, member->size, member) && share_key(results, member))
        return member;
    free_member(member);
    return NULL;
}

set_member *walsift_set_add_emitted(subquery_results *results)
{
    set_member *member = walsift_map_get(&results->members, results->emitted.data, results->emitted.size);
    member = member ? member : new_member(results, &results->emitted);
    if (member && member->rows++ == 0)
        note_change(member);
    return member;
}

void walsift_set_remove_row(set_member *member)
{
    if (--member->rows == 0)
        note_change(member);
}

static list_link **list_of(set_member *member)
{
    return member->has_null ? &member->set->null_members : &member->set->members;
}

set_member *walsift_set_next_change(subquery_results *results)
{
    while (results->changed) {
        set_member *member = OWNER_OF(results->changed, set_member, in_changed);
        walsift_list_remove(&results->changed, &member->in_changed);
        if (member->is_visible == (member->rows > 0)) {
            walsift_set_finish_change(member);
            continue;
        }
        member->is_visible = member->rows > 0;
        if (member->is_visible)
            walsift_list_append(list_of(member), &member->in_set);
        else
            walsift_list_remove(list_of(member), &member->in_set);
        return member;
    }
    return NULL;
}

void walsift_set_finish_change(set_member *member)
{
    if (!member->is_visible && !member->in_changed.prev)
        free_member(member);
}

void walsift_results_clear(subquery_results *results)
{
    set_member *member;
    MAP_FOREACH(member, &results->members)
        member->set->members = member->set->null_members = NULL;
    walsift_map_free_values(&results->members);
    walsift_map_free_values(&results->keys);
    results->changed = NULL;
    results->recent = NULL;
    walsift_buffer_free(&results->sought);
    walsift_buffer_free(&results->emitted);
}

static const subquery_site *next_call(const walsift_program *program, const sql_function *function,
                                      uint32_t *at)
{
    while (*at < program->step_count) {
        const program_step *step = &program->steps[(*at)++];
        if (step->kind == STEP_CALL && step->call->function == function)
            return step->call->prepared;
    }
    return NULL;
}

const subquery_site *walsift_program_next_site(const walsift_program *program, uint32_t *at)
{
    return next_call(program, &walsift_subquery_lookup, at);
}

uint32_t walsift_program_result_form(const walsift_program *program)
{
    const subquery_site *site = next_call(program, &walsift_subquery_emit, &(uint32_t){ 0 });
    return site ? site->form : 0;
}
