#include "pgoutput/detect.h"

#include "base/error.h"
#include "pgoutput/wire.h"

#include <string.h>

enum {
    /* The mark of a foreign line comes early: at most an LSN and an xid stand before it. */
    MARKED_BYTES = 64,
    SHORT_ABORT_BYTES = 9
};

typedef struct {
    const char *mark;
    const char *meaning;
} signature;

static const char utf16[] = "this is UTF-16 text; convert it with iconv -f UTF-16 -t UTF-8";
static const char wal2json[] =
    "this looks like wal2json output, or walsift-dump's own; walsift reads the pgoutput plugin";
static const char test_decoding[] = "this looks like test_decoding output; walsift reads the pgoutput plugin";
static const char psql_error[] = "this looks like an error message of psql, not the result of its query";

static const signature magic_numbers[] = {
    { "\x1F\x8B", "this is gzip; pipe it through zcat" },
    { "\x28\xB5\x2F\xFD", "this is zstd; pipe it through zstdcat" },
    { "\xFD\x37zXZ", "this is xz; pipe it through xzcat" },
    { "BZh", "this is bzip2; pipe it through bzcat" },
    { "\x04\x22\x4D\x18", "this is lz4; pipe it through lz4cat" },
    { "PK\x03\x04", "this is a zip archive; unpack it" },
    { "\xFF\xFE", utf16 },
    { "\xFE\xFF", utf16 },
    { "PGCOPY\n", "this is COPY's binary format; write it as text or CSV" },
    { "PGDMP", "this is an archive of pg_dump, not a change stream" },
    { "SQLite format 3", "this is a SQLite database, not a change stream" },
    { "\xD4\xC3\xB2\xA1", "this is a packet capture; walsift reads only the CopyData frames inside one" },
};

static const signature text_marks[] = {
    { "\"action\"", wal2json },
    { "\"change\"", wal2json },
    { "\"xid\":", wal2json },
    { "\"xid\"\":", wal2json },
    { "{", "this looks like JSON, such as wal2json output; walsift reads the pgoutput plugin" },
    { "BEGIN", test_decoding },
    { "COMMIT", test_decoding },
    { "message: transactional", test_decoding },
    { "rmgr: ", "this looks like pg_waldump output, not a logical stream" },
    { "[ RECORD ", "this is psql's expanded display; run the query without -x" },
    { "<table ", "this is psql's HTML; run the query without -H" },
    { "ERROR: ", psql_error },
    { "psql: ", psql_error },
    { "\\000", "this looks like bytea in the escape format; set bytea_output to hex" },
};

static bool starts_with(walsift_bytes bytes, const char *mark, size_t size)
{
    return bytes.size >= size && memcmp(bytes.data, mark, size) == 0;
}

static bool is_printable(uint8_t byte)
{
    return (byte >= ' ' && byte < 0x7F) || byte == '\t' || byte == '\r' || byte == '\n';
}

/* Text can start with the header "data". No frame is so long that its length starts with a letter. */
bool walsift_detect_is_capture(walsift_bytes start)
{
    return starts_with(start, "d", 1) && (start.size == 1 || (uint8_t)start.data[1] < 'A') &&
           !starts_with(start, "d\0a\0t", FRAME_HEADER_BYTES);
}

static bool is_unmarked_utf16(const uint8_t *bytes, size_t size)
{
    size_t zero_at = bytes[0] != 0;
    for (size_t i = 0; i < size; i++) {
        if (i % 2 == zero_at ? bytes[i] != 0 : !is_printable(bytes[i]))
            return false;
    }
    return size == FORM_PROBE_BYTES;
}

/* A page starts with a little-endian magic number, 0xD0xx or 0xD1xx, and four flag bits. */
static bool is_wal_segment(const uint8_t *bytes, size_t size)
{
    return size == FORM_PROBE_BYTES && (bytes[1] & 0xFE) == 0xD0 && bytes[2] < 0x10 && bytes[3] == 0;
}

walsift_status walsift_detect_form(walsift_bytes start, saved_form *out, walsift_error *error)
{
    const uint8_t *bytes = (const uint8_t *)start.data;
    const char *foreign = is_unmarked_utf16(bytes, start.size) ? utf16 : NULL;
    if (is_wal_segment(bytes, start.size))
        foreign = "this is a WAL segment, not a logical stream; walsift-ddl reads those";
    for (size_t i = 0; i < COUNT_OF(magic_numbers); i++) {
        if (starts_with(start, magic_numbers[i].mark, strlen(magic_numbers[i].mark)))
            foreign = magic_numbers[i].meaning;
    }
    if (foreign)
        return FAIL_AT(error, WALSIFT_ERR_PROTOCOL, NULL, 0, "%s", foreign);

    bool ascii = true;
    bool controls = false;
    for (size_t i = 0; i < start.size; i++) {
        ascii = ascii && is_printable(bytes[i]);
        controls = controls || (bytes[i] < ' ' && !is_printable(bytes[i]));
    }
    /* Only a Stream Abort can be printable all through, when both of its xids are. */
    bool aborts = bytes[0] == 'A' && start.size > SHORT_ABORT_BYTES && bytes[SHORT_ABORT_BYTES] == '\n';
    if (walsift_wire_kind(bytes[0]) && (!ascii || aborts || start.size == 1))
        *out = FORM_RECVLOGICAL;
    else if (!controls)
        *out = FORM_PSQL_TEXT;
    else
        return FAIL_AT(error, WALSIFT_ERR_PROTOCOL, NULL, 0,
                       "this is not a capture, a file of pg_recvlogical or the output of psql; does the "
                       "input start in mid-stream?");
    return WALSIFT_OK;
}

const char *walsift_detect_name_text(walsift_bytes line)
{
    size_t size = line.size < MARKED_BYTES ? line.size : MARKED_BYTES;
    for (size_t i = 0; i < COUNT_OF(text_marks); i++) {
        for (size_t at = 0; at < size; at++) {
            walsift_bytes rest = { line.data + at, line.size - at };
            if (starts_with(rest, text_marks[i].mark, strlen(text_marks[i].mark)))
                return text_marks[i].meaning;
        }
    }
    for (size_t at = 1; at < line.size; at++) {
        if (line.data[at - 1] == '\r' && line.data[at] > ' ')
            return "these lines end in a carriage return alone; convert them with tr '\\r' '\\n'";
        if (line.data[at - 1] == '\0' && line.data[at] > ' ')
            return "this text has zero bytes in it; run psql without -0 and -z";
    }
    return NULL;
}
