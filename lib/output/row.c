#include "output/row.h"

#include "base/words.h"
#include "output/binary.h"
#include "output/table.h"
#include "types/scan.h"

enum {
    /* Up to this many bytes of values, reserving for the worst case is cheaper than counting escapes. */
    SMALL_ROW = 1 << 16,
    KEYS_SIZE = 64 /* For the keys of the lists, and their brackets. */
};

#define PUT_LITERAL(at, text) ((char *)memcpy(at, text, sizeof(text) - 1) + (sizeof(text) - 1))

static inline char *put_fragment(char *at, fragment piece)
{
    memcpy(at, piece.data, WRITE_SLACK);
    if (UNLIKELY(piece.size > WRITE_SLACK))
        memcpy(at, piece.data, piece.size);
    return at + piece.size;
}

static inline char *put_string(char *at, const char *text, size_t size, text_escaper *escape)
{
    *at++ = '"';
    if (size > 0) {
        word_pair words = size <= 16 ? copy_short(at, text, size) : (word_pair){ 0, 0 };
        bool plain = !(word_needs_care(words.first) | word_needs_care(words.last));
        at = plain ? at + size : escape(at, text, size);
        if (UNLIKELY(!at))
            return NULL;
    }
    *at++ = '"';
    return at;
}

static inline uint64_t word_has_non_digit(uint64_t word)
{
    return ((word - EACH_BYTE('0')) | (word + EACH_BYTE(0x7F - '9'))) & EACH_BYTE(0x80);
}

static inline size_t skip_digits(scanner *s)
{
    return scan_while(s, ascii_is_digit).size;
}

static bool is_json_number(walsift_bytes text)
{
    scanner s = scan_over(text);
    scan_take(&s, '-');
    if (!scan_take(&s, '0') && !skip_digits(&s))
        return false;
    if (scan_take(&s, '.') && !skip_digits(&s))
        return false;
    if (scan_take(&s, 'e') || scan_take(&s, 'E')) {
        scan_minus(&s);
        if (!skip_digits(&s))
            return false;
    }
    return scan_done(&s);
}

NOINLINE static char *put_any_number(char *at, walsift_bytes text, const walsift_json *json)
{
    if (is_json_number(text))
        return put_bytes(at, text);
    if (!bytes_spell(text, "nan") && !bytes_spell(text, "infinity") && !bytes_spell(text, "-infinity"))
        return NULL;
    if (json->flags & WALSIFT_JSON_WAL2JSON)
        return PUT_LITERAL(at, "null");
    return put_string(at, text.data, text.size, json->escape);
}

static inline char *put_number(char *at, const char *text, size_t size, const walsift_json *json)
{
    if (UNLIKELY(size == 0))
        return NULL;
    if (size <= 16) {
        word_pair words = copy_short(at, text, size);
        if (!(word_has_non_digit(words.first) | word_has_non_digit(words.last)) &&
            (text[0] != '0' || size == 1))
            return at + size;
    }
    return put_any_number(at, (walsift_bytes){ text, size }, json);
}

static inline char *put_boolean(char *at, const char *text, size_t size)
{
    if (UNLIKELY(size != 1 || (text[0] != 't') == (text[0] != 'f')))
        return NULL;
    static const char words[2][8] = { "false", "true" };
    bool is_true = text[0] == 't';
    memcpy(at, words[is_true], sizeof words[0]);
    return at + 5 - is_true;
}

/* NULL if the value does not fit its style. */
static inline char *put_value(char *at, const walsift_value *value, uint8_t style, const walsift_json *json)
{
    const char *text = value->data;
    size_t size = value->size;
    if (style == STYLE_NUMBER)
        return put_number(at, text, size, json);
    if (style == STYLE_BOOLEAN)
        return put_boolean(at, text, size);
    if (UNLIKELY(style == STYLE_BYTEA)) {
        if (size < 2 || text[0] != '\\' || text[1] != 'x')
            return NULL;
        text += 2;
        size -= 2;
    }
    return put_string(at, text, size, json->escape);
}

COLD static void name_column(walsift_error *error, const walsift_relation *relation, size_t index)
{
    walsift_error_prefix(error, "column \"%s\" of table \"%s.%s\": ", relation->columns[index]->name,
                         relation->schema, relation->name);
}

COLD static void report_bad_value(walsift_error *error, const json_table *table, size_t index)
{
    static const struct {
        const char *sqlstate;
        const char *message;
    } causes[] = {
        [STYLE_STRING] = { "22021", "the value is not UTF-8, which JSON needs" },
        [STYLE_NUMBER] = { "22P02", "the value is not a number" },
        [STYLE_BOOLEAN] = { "22P02", "the value is not a boolean" },
        [STYLE_BYTEA] = { "22P02", "the value is not in hex; stream with bytea_output set to hex" },
    };
    uint8_t style = table->columns[index].style;
    walsift_error_format(error, WALSIFT_ERR_VALUE, causes[style].sqlstate, WALSIFT_NO_OFFSET, "%s",
                         causes[style].message);
    name_column(error, table->relation, index);
}

/* Each item of a list ends with a comma, and the last one gives way to the bracket. */
static inline char *close_list(char *at)
{
    at -= at[-1] == ',';
    *at++ = ']';
    return at;
}

/* Leaves out the values that the server did not send. NULL after a failure. */
static char *put_columns(char *at, const walsift_json *json, const json_table *table,
                         const walsift_value *values, bool only_key, walsift_error *error)
{
    size_t count = table->relation->column_count;
    for (size_t i = 0; i < count; i++) {
        const json_column *column = &table->columns[i];
        if (only_key && !column->in_key)
            continue;
        if (LIKELY(values[i].kind == WALSIFT_VALUE_TEXT)) {
            at = put_value(put_fragment(at, column->opening), &values[i], column->style, json);
            if (UNLIKELY(!at)) {
                report_bad_value(error, table, i);
                return NULL;
            }
            at = PUT_LITERAL(at, "},");
        } else if (values[i].kind == WALSIFT_VALUE_NULL) {
            at = PUT_LITERAL(put_fragment(at, column->opening), "null},");
        }
    }
    return close_list(at);
}

static char *put_unchanged_names(char *at, const json_table *table, const walsift_value *values)
{
    at = PUT_LITERAL(at, ",\"unchanged\":[");
    for (size_t i = 0; i < table->relation->column_count; i++) {
        const json_column *column = &table->columns[i];
        if (values[i].kind == WALSIFT_VALUE_UNCHANGED) {
            at = put_bytes(at, (walsift_bytes){ column->opening.data + strlen(NAME_KEY), column->name_size });
            *at++ = ',';
        }
    }
    return close_list(at);
}

/* An old or a new row, without binary values. */
typedef struct {
    const walsift_value *values;
    uint64_t room; /* The most that it can take as JSON. */
    bool has_unchanged;
} text_row;

static walsift_status convert_binary(walsift_json *json, const json_table *table, text_row *row,
                                     walsift_error *error)
{
    const walsift_relation *relation = table->relation;
    walsift_value *values = arena_alloc(&json->scratch, relation->column_count * sizeof *values);
    if (!values)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < relation->column_count; i++) {
        values[i] = row->values[i];
        if (values[i].kind != WALSIFT_VALUE_BINARY)
            continue;
        values[i].kind = WALSIFT_VALUE_TEXT;
        if (table->columns[i].binary_is_text)
            continue;
        walsift_status status = walsift_json_binary_to_text(json, relation->columns[i], &values[i], error);
        if (status != WALSIFT_OK) {
            name_column(error, relation, i);
            return status;
        }
    }
    row->values = values;
    return WALSIFT_OK;
}

static uint64_t room_for_values(const walsift_value *values, size_t count)
{
    uint64_t room = 0;
    for (size_t i = 0; i < count; i++)
        room += values[i].size > SMALL_ROW / 16 ? walsift_json_escaped_bound(values[i].data, values[i].size)
                                                : (uint64_t)values[i].size * ESCAPE_GROWTH;
    return room;
}

static inline walsift_status read_row(walsift_json *json, const json_table *table,
                                      const walsift_value *values, text_row *row, walsift_error *error)
{
    *row = (text_row){ .values = values };
    if (!values)
        return WALSIFT_OK;

    /* The low five bits tell the kinds apart. */
    size_t count = table->relation->column_count;
    uint64_t size = 0;
    uint32_t kinds = 0;
    for (size_t i = 0; i < count; i++) {
        size += values[i].size;
        kinds |= 1U << (values[i].kind & 31);
    }
    row->has_unchanged = kinds >> (WALSIFT_VALUE_UNCHANGED & 31) & 1;
    bool has_binary = kinds >> (WALSIFT_VALUE_BINARY & 31) & 1;
    if (has_binary)
        TRY(convert_binary(json, table, row, error));
    row->room = has_binary || size > SMALL_ROW ? room_for_values(row->values, count) : size * ESCAPE_GROWTH;
    row->room += table->fixed_size;
    return WALSIFT_OK;
}

walsift_status walsift_json_add_row(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    const json_table *table;
    text_row new_row, old_row;
    TRY(json_find_table(json, event->relation, &table, error));
    TRY(read_row(json, table, event->new_values, &new_row, error));
    TRY(read_row(json, table, event->old_values, &old_row, error));

    /* In that format a column that an insert leaves out would be read as NULL. */
    if (UNLIKELY(new_row.has_unchanged) && event->kind == WALSIFT_EVENT_INSERT &&
        (json->flags & WALSIFT_JSON_WAL2JSON))
        return FAIL(
            error, WALSIFT_ERR_UNSUPPORTED,
            "wal2json's format cannot say that an insert of %s.%s lacks a TOAST value which the server "
            "left out; write plain JSON lines (without --wal2json), which name the column. For later "
            "changes, REPLICA IDENTITY FULL avoids it",
            event->relation->schema, event->relation->name);

    /* Without an old row the key did not change, so the new row has it. */
    bool key_from_new = event->kind == WALSIFT_EVENT_UPDATE && !old_row.values && table->has_key;
    const text_row *identity = key_from_new ? &new_row : &old_row;

    /* An unchanged value's name takes less room than the column that it leaves out. */
    char *at = reserve_room(&json->line, new_row.room + identity->room + KEYS_SIZE);
    if (!at)
        return FAIL_NOMEM(error);
    at = put_fragment(at, table->names);
    if (new_row.values)
        at = put_columns(PUT_LITERAL(at, ",\"columns\":["), json, table, new_row.values, false, error);
    if (at && identity->values)
        at = put_columns(PUT_LITERAL(at, ",\"identity\":["), json, table, identity->values, key_from_new,
                         error);
    if (!at)
        return WALSIFT_ERR_VALUE;
    if (new_row.has_unchanged && !(json->flags & WALSIFT_JSON_WAL2JSON))
        at = put_unchanged_names(at, table, new_row.values);
    json->line.size = (size_t)(at - json->line.data);
    return WALSIFT_OK;
}
