#include "pgoutput/script.h"

#include "base/cursor.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    blob message;
    uint32_t xid;
    uint32_t subxid; /* 0 outside a block. */
} script_state;

static void add_number(blob *b, uint64_t value, size_t size)
{
    char bytes[8];
    store_u64(bytes, value);
    blob_add(b, bytes + sizeof bytes - size, size);
}

static void add_name(blob *b, const char *name, size_t size)
{
    blob_add(b, name, size);
    add_number(b, 0, 1);
}

static size_t count_items(const char *list)
{
    size_t count = *list != ')';
    for (; *list && *list != ')'; list++)
        count += *list == ',';
    return count;
}

/* Gives what follows the closing parenthesis. */
static const char *add_tuple(blob *b, char tag, const char *list)
{
    size_t count = count_items(list);
    blob_add(b, &tag, 1);
    add_number(b, count, 2);
    for (size_t i = 0; i < count; i++) {
        size_t size = strcspn(list, ",)");
        bool absent = size == 1 && strchr("-~", *list);
        blob_add(b, !absent ? "t" : *list == '-' ? "n" : "u", 1);
        if (!absent) {
            add_number(b, size, 4);
            blob_add(b, list, size);
        }
        list += size + 1;
    }
    return list + (count == 0);
}

static void add_row(blob *b, const char *rest)
{
    add_number(b, SCRIPT_TABLE_OID(*rest), 4);
    rest += strcspn(rest, "KO(");
    if (*rest != '(')
        rest = add_tuple(b, *rest, rest + 2);
    if (*rest == '(')
        add_tuple(b, 'N', rest + 1);
}

static void add_relation(blob *b, const char *rest)
{
    bool full = strchr(rest, '!');
    const char *list = strchr(rest, '(') ? strchr(rest, '(') + 1 : "id*,v)";
    add_number(b, SCRIPT_TABLE_OID(*rest), 4);
    add_name(b, "public", strlen("public"));
    add_name(b, rest, strcspn(rest, "!("));
    blob_add(b, full ? "f" : "d", 1);
    add_number(b, count_items(list), 2);
    for (size_t left = count_items(list); left > 0; left--, list += strcspn(list, ",)") + 1) {
        size_t size = strcspn(list, "*,)");
        add_number(b, full || list[size] == '*', 1);
        add_name(b, list, size);
        add_number(b, strchr("in", *list) ? 23 : *list == 'e' ? SCRIPT_ENUM_OID : 25, 4);
        add_number(b, UINT32_MAX, 4);
    }
}

static void add_change(blob *b, char tag, const char *rest)
{
    if (tag == 'R') {
        add_relation(b, rest);
    } else if (tag == 'Y') {
        add_number(b, SCRIPT_ENUM_OID, 4);
        blob_add(b, "public\0mood", sizeof "public\0mood");
    } else if (tag == 'T') {
        add_number(b, count_items(rest), 4);
        add_number(b, 0, 1);
        for (const char *name = rest; *name; name += strcspn(name, ",") + (strchr(name, ',') != NULL))
            add_number(b, SCRIPT_TABLE_OID(*name), 4);
    } else if (tag == 'M' || tag == 'N') {
        add_number(b, tag == 'M', 1);
        add_number(b, tag == 'M' ? 1 : strtoul(rest, NULL, 10), 8);
        add_name(b, "p", 1);
        add_number(b, strlen(rest), 4);
        blob_add(b, rest, strlen(rest));
    } else {
        add_row(b, rest);
    }
}

static void add_ending(blob *b, char tag, uint32_t xid, uint32_t place)
{
    uint64_t lsn = place * UINT64_C(100) + (tag == 'K' || tag == 'r' ? 50 : 0);
    if (tag == 'c')
        add_number(b, xid, 4);
    if (!strchr("Bb", tag))
        add_number(b, 0, 1);
    add_number(b, lsn, 8);
    if (tag != 'B')
        add_number(b, lsn + 10, 8);
    add_number(b, 1000, 8);
    if (tag == 'r')
        add_number(b, 1000, 8);
    if (!strchr("Cc", tag))
        add_number(b, xid, 4);
    if (!strchr("BCc", tag))
        add_name(b, "gid", strlen("gid"));
}

static void add_message(script_state *s, char tag, const char *rest)
{
    blob *b = &s->message;
    char *after;
    uint32_t number = (uint32_t)strtoul(rest, &after, 10);
    blob_add(b, tag == 's' ? "S" : tag == 'N' ? "M" : &tag, 1);
    if (strchr("RYTMNIUD", tag)) {
        if (s->subxid)
            add_number(b, tag == 'M' ? s->xid : s->subxid, 4);
        add_change(b, tag, rest);
    } else if (tag == 'S' || tag == 's') {
        s->xid = s->subxid = number;
        add_number(b, number, 4);
        add_number(b, tag == 'S', 1);
    } else if (tag == 'E') {
        s->subxid = 0;
    } else if (tag == 'A') {
        add_number(b, number, 4);
        add_number(b, *after ? strtoul(after + 1, NULL, 10) : number, 4);
    } else if (tag == 'O') {
        add_number(b, 9999, 8);
        add_name(b, rest, strlen(rest));
    } else {
        s->xid = number ? number : s->xid;
        add_ending(b, tag, s->xid, *after ? (uint32_t)strtoul(after + 1, NULL, 10) : s->xid);
    }
}

blob script_capture(const char *script)
{
    blob capture = { 0 };
    blob word = { 0 };
    script_state s = { 0 };
    blob_add(&capture, "", 0);
    for (; *script; script += strspn(script, " ")) {
        blob_clear(&word);
        blob_add(&word, script, strcspn(script, " "));
        script += word.size;
        if (*word.data == '@') {
            s.subxid = (uint32_t)strtoul(word.data + 1, NULL, 10);
            continue;
        }
        blob_clear(&s.message);
        bool keepalive = *word.data == 'k';
        blob_add(&s.message, keepalive ? "k" : "w", 1);
        add_number(&s.message, keepalive ? strtoul(word.data + 1, NULL, 10) : 0, 8);
        add_number(&s.message, 0, 8);
        add_number(&s.message, 0, keepalive ? 1 : 8);
        if (!keepalive)
            add_message(&s, *word.data, word.data + 1);
        blob_add(&capture, "d", 1);
        add_number(&capture, s.message.size + 4, 4);
        blob_add(&capture, s.message.data, s.message.size);
    }
    blob_free(&word);
    blob_free(&s.message);
    return blob_keep(capture);
}

static void describe_values(blob *words, const walsift_value *values, uint32_t count)
{
    blob_printf(words, "(");
    for (uint32_t i = 0; i < count; i++) {
        uint32_t kind = values[i].kind;
        blob_printf(words, "%s%s", i ? "," : "",
                    kind == WALSIFT_VALUE_NULL        ? "-"
                    : kind == WALSIFT_VALUE_UNCHANGED ? "~"
                    : kind == WALSIFT_VALUE_NOT_SENT  ? "?"
                                                      : "");
        if (values[i].size > 0)
            blob_add(words, values[i].data, values[i].size);
    }
    blob_printf(words, ")");
}

static void describe_relation(blob *words, const walsift_relation *relation)
{
    bool full = relation->identity == WALSIFT_IDENTITY_FULL;
    blob list = { 0 };
    blob_add(&list, "", 0);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        blob_printf(&list, "%s%s%s", i ? "," : "", column->name,
                    !full && (column->flags & WALSIFT_COLUMN_IDENTITY) ? "*" : "");
    }
    blob_printf(words, "%s%s", relation->name, full ? "!" : "");
    if (strcmp(list.data, full ? "id,v" : "id*,v") != 0)
        blob_printf(words, "(%s)", list.data);
    blob_free(&list);
}

static void describe_row(blob *words, const walsift_event *row)
{
    blob_printf(words, "%s", row->relation->name);
    if (row->old_values) {
        blob_printf(words, "%s", row->flags & WALSIFT_FLAG_OLD_KEY ? "K" : "O");
        describe_values(words, row->old_values, row->relation->column_count);
    }
    if (row->new_values)
        describe_values(words, row->new_values, row->relation->column_count);
}

void script_describe(blob *words, const walsift_event *event)
{
    static const char tags[] = " BCIUDTMRYOkSEcApbPKr=X!";
    char tag = tags[event->kind];
    if (tag == 'S' && !(event->flags & WALSIFT_FLAG_FIRST_BLOCK))
        tag = 's';
    if (tag == 'M' && !(event->flags & WALSIFT_FLAG_TRANSACTIONAL))
        tag = 'N';
    blob_printf(words, "%s%c", words->size ? " " : "", tag);
    if (strchr("BSscApbKr", tag))
        blob_printf(words, "%" PRIu32, event->xid);
    if (tag == 'A' && event->subxid != event->xid)
        blob_printf(words, ".%" PRIu32, event->subxid);
    if (tag == 'k' || tag == '=')
        blob_printf(words, "%" PRIu64, tag == 'k' ? event->lsn : event->position);
    if (tag == 'M' || tag == 'N')
        blob_add(words, event->content.data, event->content.size);
    if (tag == 'O')
        blob_printf(words, "%s", event->name);
    if (tag == 'R')
        describe_relation(words, event->relation);
    if (strchr("IUD", tag))
        describe_row(words, event);
    for (uint32_t i = 0; i < event->relation_count; i++)
        blob_printf(words, "%s%s", i ? "," : "", event->relations[i]->name);
    blob_printf(words, "%s%s", event->flags & WALSIFT_FLAG_UPDATE_ONLY ? "^" : "",
                event->flags & WALSIFT_FLAG_UNCERTAIN ? "?" : "");
}
