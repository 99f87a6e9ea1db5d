#include "pq/client/recode.h"

#include "base/cursor.h"
#include "pq/connection/frames.h"

#include <libpq-fe.h>
#include <stdio.h>

enum {
    LONGEST_FORM = 16,
    NO_FORM_MARK = 0xFF
};

static void name_for_iconv(const char *encoding, char *out, size_t size)
{
    if (strncmp(encoding, "WIN", strlen("WIN")) == 0)
        snprintf(out, size, "CP%s", encoding + strlen("WIN"));
    else
        snprintf(out, size, "%s",
                 strcmp(encoding, "EUC_JP") == 0         ? "EUC-JP-MS"
                 : strcmp(encoding, "EUC_JIS_2004") == 0 ? "EUC-JISX0213"
                                                         : encoding);
    for (char *at = out; (at = strchr(at, '_')) != NULL;)
        *at = '-';
}

static bool is_open(iconv_t converter)
{
    return (intptr_t)converter != -1;
}

bool walsift_recoder_start(recoder *r, const char *encoding)
{
    char name[32];
    name_for_iconv(encoding, name, sizeof name);
    r->encoding = pg_char_to_encoding(encoding);
    r->to_utf8 = iconv_open("UTF-8", name);
    r->from_utf8 = iconv_open(name, "UTF-8");
    r->is_on = true;
    if (!is_open(r->to_utf8) || !is_open(r->from_utf8))
        walsift_recoder_free(r);
    return r->is_on;
}

void walsift_recoder_free(recoder *r)
{
    if (r->is_on && is_open(r->to_utf8))
        iconv_close(r->to_utf8);
    if (r->is_on && is_open(r->from_utf8))
        iconv_close(r->from_utf8);
    walsift_buffer_free(&r->out);
    r->is_on = false;
}

/* Each goes alone, since iconv would join a letter with an accent that follows it, and the server does not.
 */
static void add_character(buffer *out, iconv_t converter, const char *character, size_t size)
{
    char form[LONGEST_FORM], *from = (char *)character, *to = form;
    size_t left = size, room = sizeof form;
    bool converts = iconv(converter, &from, &left, &to, &room) == 0;
    iconv(converter, NULL, NULL, &to, &room);
    if (converts)
        buffer_add(out, form, sizeof form - room);
    for (size_t i = 0; !converts && i < size; i++)
        buffer_add(out, (uint8_t[]){ NO_FORM_MARK, (uint8_t)character[i] }, 2);
}

/* For these two the C library has the full-width forms. */
static const char *find_servers_own_form(int encoding, const char *character, size_t size)
{
    const char *form = size != 2                               ? NULL
                       : memcmp(character, "\xA1\xB1", 2) == 0 ? "\u203E"
                       : memcmp(character, "\xA1\xEF", 2) == 0 ? "\u00A5"
                                                               : NULL;
    return form && encoding == pg_char_to_encoding("EUC_JIS_2004") ? form : NULL;
}

static void add_text(buffer *out, iconv_t converter, int encoding, const char *text, size_t size)
{
    for (size_t at = 0, end = 0; at < size; at = end) {
        while (end < size && (unsigned char)text[end] < 0x80)
            end++;
        if (end > at) {
            buffer_add(out, text + at, end - at);
            continue;
        }
        size_t length = (size_t)PQmblen(text + at, encoding);
        end = length < size - at ? at + length : size;
        const char *own = find_servers_own_form(encoding, text + at, end - at);
        if (own)
            buffer_add_text(out, own);
        else
            add_character(out, converter, text + at, end - at);
    }
}

void walsift_recode_for_server(const recoder *r, const char *text, buffer *command)
{
    add_text(command, r->from_utf8, pg_char_to_encoding("UTF8"), text, strlen(text));
}

static const uint8_t *copy_bytes(recoder *r, cursor *in, size_t size)
{
    static const uint8_t nothing[sizeof(uint16_t)] = { 0 };
    const uint8_t *bytes = cursor_take(in, size);
    if (bytes)
        buffer_add(&r->out, bytes, size);
    return bytes ? bytes : nothing;
}

static void convert_strings(recoder *r, cursor *in, size_t bytes_before, unsigned count)
{
    copy_bytes(r, in, bytes_before);
    for (unsigned i = 0; i < count && !in->failed; i++) {
        const char *text = cursor_string(in);
        if (!in->failed)
            add_text(&r->out, r->to_utf8, r->encoding, text, strlen(text) + 1);
    }
}

static void convert_tuple(recoder *r, cursor *in)
{
    for (unsigned count = load_u16(copy_bytes(r, in, sizeof(uint16_t))); count > 0 && !in->failed; count--) {
        if (*copy_bytes(r, in, 1) != 't')
            continue;
        size_t size = cursor_u32(in), start = r->out.size;
        const uint8_t *text = cursor_take(in, size);
        buffer_add_u32(&r->out, 0);
        if (text)
            add_text(&r->out, r->to_utf8, r->encoding, (const char *)text, size);
        if (!r->out.failed)
            store_u32(r->out.data + start, (uint32_t)(r->out.size - start - sizeof(uint32_t)));
    }
}

static void convert_relation(recoder *r, cursor *in, size_t xid_bytes)
{
    convert_strings(r, in, xid_bytes + 4, 2);
    copy_bytes(r, in, 1);
    for (unsigned count = load_u16(copy_bytes(r, in, sizeof(uint16_t))); count > 0 && !in->failed; count--) {
        convert_strings(r, in, 1, 1);
        copy_bytes(r, in, 8);
    }
}

/* The numbers are the bytes of each message before its first string. A message's content is never converted.
 */
static void convert_message(recoder *r, cursor *in, uint8_t tag)
{
    size_t xid_bytes = r->in_stream ? 4 : 0;
    r->in_stream = tag == 'S' || (r->in_stream && tag != 'E');
    if (tag == 'R') {
        convert_relation(r, in, xid_bytes);
    } else if (tag == 'I' || tag == 'U' || tag == 'D') {
        for (copy_bytes(r, in, xid_bytes + 4); cursor_left(in) > 0 && !in->failed; convert_tuple(r, in))
            copy_bytes(r, in, 1);
    } else if (tag == 'Y' || tag == 'M') {
        convert_strings(r, in, xid_bytes + (tag == 'Y' ? 4 : 9), tag == 'Y' ? 2 : 1);
    } else if (tag == 'O' || tag == 'b' || tag == 'r') {
        convert_strings(r, in, tag == 'O' ? 8 : tag == 'b' ? 28 : 37, 1);
    } else if (tag == 'P' || tag == 'K' || tag == 'p') {
        convert_strings(r, in, 29, 1);
    }
}

walsift_status walsift_recode_payload(recoder *r, walsift_bytes *payload, walsift_error *error)
{
    if (payload->size <= PAYLOAD_TAG_OFFSET || *payload->data != 'w')
        return WALSIFT_OK;
    cursor in = cursor_over(payload->data, payload->size);
    buffer_clear(&r->out);
    convert_message(r, &in, copy_bytes(r, &in, PAYLOAD_TAG_OFFSET + 1)[PAYLOAD_TAG_OFFSET]);
    copy_bytes(r, &in, cursor_left(&in));
    if (r->out.failed)
        return FAIL_NOMEM(error);
    *payload = in.failed ? *payload : buffer_bytes(&r->out);
    return WALSIFT_OK;
}
