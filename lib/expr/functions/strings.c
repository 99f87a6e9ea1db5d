#define _GNU_SOURCE /* For memmem(). */
#include "expr/string_functions.h"

#include "expr/characters.h"
#include "types/integer.h"

walsift_status walsift_string_allocate(uint64_t size, char **out, type_context *context)
{
    if (size > MAX_VALUE_BYTES)
        return FAIL_VALUE(context, "54000", "requested length too large");
    TRY_ALLOC(context, *out, size);
    count_work(context, (size_t)size);
    return WALSIFT_OK;
}

/* memmem() is linear however long `sought` is, but its setup costs more than a short search does. */
static const char *find_in_window(const char *at, size_t size, walsift_bytes sought)
{
    if (sought.size > LONGEST_SHORT_NEEDLE)
        return memmem(at, size, sought.data, sought.size);
    for (const char *end = at + size; (size_t)(end - at) >= sought.size; at++) {
        at = memchr(at, sought.data[0], (size_t)(end - at) - sought.size + 1);
        if (!at || memcmp(at, sought.data, sought.size) == 0)
            return at;
    }
    return NULL;
}

const char *walsift_string_find(walsift_bytes text, walsift_bytes sought, const type_context *context)
{
    if (sought.size == 0)
        return text.data;
    /* The windows overlap by less than half, so the time stays linear. */
    size_t stride = sought.size > WORK_BETWEEN_BEATS ? sought.size : WORK_BETWEEN_BEATS;
    for (size_t start = 0; start < text.size; start += stride) {
        size_t rest = text.size - start, size = rest < stride + sought.size ? rest : stride + sought.size;
        const char *found = find_in_window(text.data + start, size, sought);
        count_work(context, (found ? (size_t)(found - text.data) - start + sought.size : size) + STEP_WORK);
        if (found)
            return found;
    }
    return NULL;
}

static bool is_binary(const function_call *call)
{
    return call->function->arguments[0] == OID_BYTEA;
}

static size_t size_of_units(walsift_bytes text, int64_t count, const function_call *call)
{
    if (!is_binary(call))
        return size_of_characters(text, count);
    return count < 0 ? 0 : (uint64_t)count < text.size ? (size_t)count : text.size;
}

static walsift_status join(const walsift_bytes *parts, size_t count, datum *out, function_call *call)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    char *at;
    TRY(walsift_string_allocate(size, &at, &call->context));
    out->bytes = (walsift_bytes){ at, (size_t)size };
    for (size_t i = 0; i < count; i++)
        at = put_bytes(at, parts[i]);
    return WALSIFT_OK;
}

walsift_status walsift_string_concatenate(const datum *arguments, datum *out, function_call *call)
{
    return join((walsift_bytes[]){ arguments[0].bytes, arguments[1].bytes }, 2, out, call);
}

walsift_status walsift_string_octets(const datum *arguments, datum *out, function_call *call)
{
    out->integer = (int64_t)arguments[0].bytes.size * call->function->variant;
    return walsift_integer_check_range(out->integer, OID_INT4, &call->context);
}

/* From the position `first` to the one before `end`, both counted from 1. */
static walsift_bytes slice(walsift_bytes text, int64_t first, int64_t end, const function_call *call)
{
    first = first < 1 ? 1 : first;
    size_t skipped = size_of_units(text, first - 1, call);
    walsift_bytes rest = { text.data + skipped, text.size - skipped };
    return (walsift_bytes){ rest.data, size_of_units(rest, end - first, call) };
}

static walsift_status fail_negative_length(function_call *call)
{
    return FAIL_VALUE(&call->context, "22011", "negative substring length not allowed");
}

walsift_status walsift_string_substring(const datum *arguments, datum *out, function_call *call)
{
    bool bounded = call->count == 3;
    if (bounded && arguments[2].integer < 0)
        return fail_negative_length(call);
    int64_t first = arguments[1].integer;
    out->bytes = slice(arguments[0].bytes, first, bounded ? first + arguments[2].integer : INT64_MAX, call);
    return WALSIFT_OK;
}

static int64_t count_units(walsift_bytes text, const function_call *call)
{
    return is_binary(call) ? (int64_t)text.size : count_characters(text);
}

walsift_status walsift_string_overlay(const datum *arguments, datum *out, function_call *call)
{
    int64_t first = arguments[2].integer;
    if (first <= 0)
        return fail_negative_length(call);
    int64_t end = first + (call->count == 4 ? arguments[3].integer : count_units(arguments[1].bytes, call));
    TRY(walsift_integer_check_range(end, OID_INT4, &call->context));
    walsift_bytes parts[] = { slice(arguments[0].bytes, 1, first, call), arguments[1].bytes,
                              slice(arguments[0].bytes, end, INT64_MAX, call) };
    return join(parts, COUNT_OF(parts), out, call);
}

walsift_status walsift_string_position(const datum *arguments, datum *out, function_call *call)
{
    const char *found = walsift_string_find(arguments[0].bytes, arguments[1].bytes, &call->context);
    out->integer = found ? count_units(bytes_between(arguments[0].bytes.data, found), call) + 1 : 0;
    return WALSIFT_OK;
}

walsift_status walsift_string_trim(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes set = call->count == 2 ? arguments[1].bytes : bytes_of(" ");
    const char *start = arguments[0].bytes.data, *end = start + arguments[0].bytes.size;
    while (call->function->variant & TRIM_START && start < end) {
        const char *next = is_binary(call) ? start + 1 : next_character(start, end);
        if (!walsift_string_find(set, bytes_between(start, next), &call->context))
            break;
        start = next;
    }
    while (call->function->variant & TRIM_END && start < end) {
        const char *last = end - 1;
        while (!is_binary(call) && last > start && continues_character(*last))
            last--;
        if (!walsift_string_find(set, bytes_between(last, end), &call->context))
            break;
        end = last;
    }
    out->bytes = bytes_between(start, end);
    return WALSIFT_OK;
}
