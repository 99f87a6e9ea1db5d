/*
 * The small languages inside filters, and zone files. Input: u8 kind, and then two pieces: the text to parse,
 * and what to run it on. A zone file is all the rest.
 */
#include "expr/characters.h"
#include "expr/path_query.h"
#include "expr/regex.h"
#include "fuzz/fuzz.h"
#include "types/json_types.h"
#include "types/ltree.h"
#include "types/range.h"
#include "types/record.h"
#include "types/zone_rules.h"

typedef void parser_check(walsift_bytes text, walsift_bytes subject, type_context *context);

#define SUCCEEDS(call) (checked(call, context->error) == WALSIFT_OK)

static void check_jsonpath(walsift_bytes text, walsift_bytes subject, type_context *context)
{
    jsonpath path;
    datum document, item;
    if (!SUCCEEDS(walsift_jsonpath_parse(text, &path, context)) ||
        !SUCCEEDS(type_read_text(&walsift_type_jsonb, subject, &document, context)))
        return;
    for (path_node *node = path.regexes; node; node = node->other_regex)
        if (!SUCCEEDS(walsift_regex_compile(node->text, &(regex_options){ .flags = bytes_of(node->flags) },
                                            &node->regex, context)))
            return;
    path_results found = { 0 };
    bool failed;
    if (!SUCCEEDS(walsift_path_query(&path, document.bytes, bytes_of("{\"x\": [1]}"), true, &found, &failed,
                                     context)))
        return;
    for (size_t i = 0; i < found.count && i < 8; i++)
        if (SUCCEEDS(type_read_text(&walsift_type_jsonb, found.items[i], &item, context)))
            REQUIRE_THAT(same_bytes(item.bytes, found.items[i]), kept_string(found.items[i]));
}

static void check_lquery(walsift_bytes text, walsift_bytes subject, type_context *context)
{
    datum ignored;
    bool matches;
    bool valid = SUCCEEDS(type_read_text(&walsift_type_lquery, text, &ignored, context));
    bool is_path = SUCCEEDS(type_read_text(&walsift_type_ltree, subject, &ignored, context));
    /* A stream's values are not checked first. */
    walsift_status status = checked(walsift_lquery_match(subject, text, &matches, context), context->error);
    REQUIRE(status == WALSIFT_OK || status == WALSIFT_ERR_NOMEM || !valid || !is_path);
    if (is_path && subject.size && SUCCEEDS(walsift_lquery_match(subject, subject, &matches, context)))
        REQUIRE(matches);
}

static void check_captures(walsift_bytes text, walsift_bytes subject, type_context *context)
{
    const regex *compiled;
    regex_locator *locator;
    regex_match match;
    bool found;
    if (!SUCCEEDS(walsift_regex_compile(text, &(regex_options){ .locates = true }, &compiled, context)) ||
        !SUCCEEDS(walsift_regex_search(compiled, subject, &found, context)) ||
        !SUCCEEDS(walsift_regex_locator_open(compiled, subject, &locator, context)) ||
        !SUCCEEDS(walsift_regex_locate(locator, 0, true, &match)))
        return;
    REQUIRE(found == match.found);
    for (uint32_t i = 1; found && i <= match.group_count; i++)
        REQUIRE(!match.groups[i].data ||
                (match.groups[i].data >= match.groups[0].data &&
                 match.groups[i].data + match.groups[i].size <= match.groups[0].data + match.groups[0].size));
}

static void check_multiranges(walsift_bytes text, walsift_bytes subject, type_context *context)
{
    datum a, b, shared, rest, whole;
    if (SUCCEEDS(type_read_text(&walsift_type_nummultirange, text, &a, context)) &&
        SUCCEEDS(type_read_text(&walsift_type_nummultirange, subject, &b, context)) &&
        SUCCEEDS(walsift_range_intersection(&a.range, &b.range, &shared, context)) &&
        SUCCEEDS(walsift_range_difference(&a.range, &b.range, &rest, context)) &&
        SUCCEEDS(walsift_range_union(&shared.range, &rest.range, &whole, context))) {
        REQUIRE(walsift_range_compare(&whole, &a) == 0);
        REQUIRE(walsift_range_overlaps(&a.range, &b.range, context) == (shared.range.count > 0));
        REQUIRE(walsift_range_contains(&b.range, &a.range, context) == (rest.range.count == 0));
    }
}

/* The first piece is text, and the second binary. */
static void check_record(walsift_bytes text, walsift_bytes subject, type_context *context)
{
    const record_field fields[] = { { OID_TEXT, walsift_type_by_oid(OID_TEXT) },
                                    { 3904, &walsift_type_int4range } };
    sql_type type = walsift_type_make_record(fields, COUNT_OF(fields));
    type.name = "pair";
    for (int binary = 0; binary < 2; binary++) {
        datum value;
        walsift_bytes printed;
        if (SUCCEEDS(walsift_type_read(&type, binary ? subject : text, binary, &value, context)) &&
            SUCCEEDS(type.print(&value, &printed, context)))
            REQUIRE(type_read_text(&type, printed, &value, context) != WALSIFT_ERR_VALUE);
    }
}

static void check_zone(walsift_bytes text, type_context *context)
{
    static const int64_t instants[] = { INT64_C(-210866803200), -1, 1710054000, INT64_C(185331706992000) };
    zone_rules rules = { 0 };
    if (!walsift_zone_rules_parse(text, &rules) &&
        walsift_zone_rules_read(text, &rules, context) != WALSIFT_OK)
        return;
    for (size_t i = 0; i < COUNT_OF(instants); i++)
        REQUIRE(magnitude_of(walsift_zone_rules_at_instant(&rules, instants[i])) <= 170 * 3600 &&
                magnitude_of(walsift_zone_rules_at_local(&rules, instants[i])) <= 170 * 3600);
}

void fuzz_parsers(cursor input)
{
    static parser_check *const checks[] = { check_jsonpath, check_captures, check_lquery, check_multiranges,
                                            check_record };
    size_t kind = cursor_u8(&input) % (COUNT_OF(checks) + 1);
    fuzz_memory memory;
    arena results = { .allocator = memory_start(&memory, 0) };
    workspace room = { .scratch.allocator = results.allocator };
    walsift_error error = { 0 };
    const session defaults = walsift_session_from_facts(NULL);
    type_context context = { .arena = &results, .error = &error, .session = &defaults, .workspace = &room };
    if (kind == COUNT_OF(checks)) {
        check_zone(take_rest(&input), &context);
    } else {
        walsift_bytes text = take_piece(&input), subject = take_rest(&input);
        /* Filters are UTF-8, and so is the text of a stream. */
        if (valid_text_size(text.data, text.size) == text.size &&
            (checks[kind] == check_record || valid_text_size(subject.data, subject.size) == subject.size))
            checks[kind](text, subject, &context);
    }
    workspace_free(&room);
    walsift_arena_free(&results);
    memory_finish(&memory, ANY_SIZE);
}
