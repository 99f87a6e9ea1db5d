/* Bytes as text and back, and md5. */
#include "expr/characters.h"
#include "expr/function.h"
#include "types/string_types.h"
#include "types/text_builder.h"

enum {
    MD5_BLOCK_BYTES = 64,
    MD5_BYTES = 16,
    BASE64_LINE_BYTES = 57
};

/* RFC 1321. */
static void digest_block(uint32_t state[4], const uint8_t block[MD5_BLOCK_BYTES])
{
    static const uint32_t sines[64] = {
        0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
        0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
        0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
        0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
        0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
        0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
        0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
        0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391
    };
    static const uint8_t rotations[4][4] = {
        { 7, 12, 17, 22 }, { 5, 9, 14, 20 }, { 4, 11, 16, 23 }, { 6, 10, 15, 21 }
    };
    static const uint8_t first_word[4] = { 0, 1, 5, 0 }, word_step[4] = { 1, 5, 3, 7 };
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    for (size_t i = 0; i < COUNT_OF(sines); i++) {
        size_t round = i / 16;
        const uint8_t *word = block + 4 * ((first_word[round] + word_step[round] * i) % 16);
        uint32_t sum = round == 0   ? (b & c) | (~b & d)
                       : round == 1 ? (d & b) | (~d & c)
                       : round == 2 ? b ^ c ^ d
                                    : c ^ (b | ~d);
        sum += a + sines[i] +
               (word[0] | (uint32_t)word[1] << 8 | (uint32_t)word[2] << 16 | (uint32_t)word[3] << 24);
        a = d;
        d = c;
        c = b;
        b += sum << rotations[round][i % 4] | sum >> (32 - rotations[round][i % 4]);
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
}

static walsift_status md5(const datum *arguments, datum *out, function_call *call)
{
    uint32_t state[4] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476 };
    const uint8_t *at = (const uint8_t *)arguments[0].bytes.data;
    size_t rest = arguments[0].bytes.size;
    for (; rest >= MD5_BLOCK_BYTES; rest -= MD5_BLOCK_BYTES, at += MD5_BLOCK_BYTES) {
        digest_block(state, at);
        count_work(&call->context, MD5_BLOCK_BYTES);
    }
    /* The end has a set bit, zeros, and the length in bits. */
    uint8_t last[2 * MD5_BLOCK_BYTES] = { 0 };
    size_t size = rest + 9 > MD5_BLOCK_BYTES ? sizeof last : MD5_BLOCK_BYTES;
    memcpy(last, at, rest);
    last[rest] = 0x80;
    for (size_t i = 0; i < 8; i++)
        last[size - 8 + i] = (uint8_t)((uint64_t)arguments[0].bytes.size * 8 >> 8 * i);
    for (size_t i = 0; i < size; i += MD5_BLOCK_BYTES)
        digest_block(state, last + i);
    char *text;
    TRY_ALLOC(&call->context, text, 2 * MD5_BYTES);
    for (size_t i = 0; i < MD5_BYTES; i++)
        put_hex_byte(text + 2 * i, (uint8_t)(state[i / 4] >> 8 * (i % 4)));
    out->bytes = (walsift_bytes){ text, (size_t)2 * MD5_BYTES };
    return WALSIFT_OK;
}

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void add_base64(text_builder *t, walsift_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t size = bytes.size - i < 3 ? bytes.size - i : 3;
        uint32_t group = 0;
        for (size_t k = 0; k < size; k++)
            group |= (uint32_t)(uint8_t)bytes.data[i + k] << (16 - 8 * k);
        char digits[] = "====\n";
        for (size_t k = 0; k <= size; k++)
            digits[k] = base64_digits[group >> (18 - 6 * k) & 63];
        walsift_text_add(t, (walsift_bytes){ digits, (i + size) % BASE64_LINE_BYTES ? 4 : 5 });
    }
}

static void add_escaped(text_builder *t, walsift_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        const char octal[] = { '\\', (char)('0' + (byte >> 6)), (char)('0' + (byte >> 3 & 7)),
                               (char)('0' + (byte & 7)) };
        walsift_text_add(t, !byte || byte >= 0x80 ? (walsift_bytes){ octal, sizeof octal }
                            : byte == '\\'        ? bytes_of("\\\\")
                                                  : (walsift_bytes){ bytes.data + i, 1 });
    }
}

static walsift_status fail_format(walsift_bytes format, function_call *call)
{
    if (server_at_least(&call->context, 19) && format.size && ascii_to_lower(format.data[0]) == 'b')
        return FAIL_UNSUPPORTED(&call->context,
                                "encodings other than hex, base64 and escape are not supported");
    return FAIL_VALUE(&call->context, "22023", "unrecognized encoding");
}

static walsift_status encode(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes format = arguments[1].bytes;
    if (bytes_spell(format, "hex")) {
        TRY(walsift_type_bytea.print(arguments, &out->bytes, &call->context));
        out->bytes = (walsift_bytes){ out->bytes.data + 2, out->bytes.size - 2 };
        return WALSIFT_OK;
    }
    text_builder t = { .context = &call->context };
    if (bytes_spell(format, "base64"))
        add_base64(&t, arguments[0].bytes);
    else if (bytes_spell(format, "escape"))
        add_escaped(&t, arguments[0].bytes);
    else
        return fail_format(format, call);
    return text_finish(&t, &out->bytes);
}

static walsift_status read_base64(walsift_bytes text, text_builder *t)
{
    uint32_t group = 0;
    size_t digits = 0, padding = 0;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == ' ' || c == '\t' || c == '\n' || c == '\r')
            continue;
        const char *digit = memchr(base64_digits, c, sizeof base64_digits - 1);
        if (padding && (digit || (c == '=' && digits == 0)))
            return FAIL_UNSUPPORTED(t->context, "base64 that goes on after its padding is not supported");
        if (!digit && (c != '=' || digits < 2))
            return FAIL_VALUE(t->context, "22023", "invalid symbol found while decoding base64 sequence");
        padding += !digit;
        group = group << 6 | (digit ? (uint32_t)(digit - base64_digits) : 0);
        digits = (digits + 1) % 4;
        const char bytes[] = { (char)(group >> 16), (char)(group >> 8), (char)group };
        walsift_text_add(t, (walsift_bytes){ bytes, digits ? 0 : sizeof bytes - padding });
    }
    return digits ? FAIL_VALUE(t->context, "22023", "invalid base64 end sequence") : WALSIFT_OK;
}

static walsift_status decode(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes text = arguments[0].bytes, format = arguments[1].bytes;
    text_builder t = { .context = &call->context };
    if (bytes_spell(format, "base64")) {
        TRY(read_base64(text, &t));
        return text_finish(&t, &out->bytes);
    }
    /* The other two are the forms of a bytea's literal. */
    if (bytes_spell(format, "hex"))
        text_add(&t, "\\x");
    else if (!bytes_spell(format, "escape"))
        return fail_format(format, call);
    else if (text.size >= 2 && memcmp(text.data, "\\x", 2) == 0)
        return FAIL_INPUT_SYNTAX(&call->context, "bytea");
    walsift_text_add(&t, text);
    TRY(text_finish(&t, &text));
    return type_read_text(&walsift_type_bytea, text, out, &call->context);
}

static walsift_status check_utf8_name(const datum *const *constants, function_call *call)
{
    if (!constants[1] || bytes_spell(constants[1]->bytes, "utf8") ||
        bytes_spell(constants[1]->bytes, "utf-8"))
        return WALSIFT_OK;
    return FAIL_UNSUPPORTED(&call->context, "%s is not supported with another encoding than UTF8",
                            call->function->name);
}

static walsift_status convert(const datum *arguments, datum *out, function_call *call)
{
    TRY(check_utf8_name((const datum *[]){ NULL, &arguments[1] }, call));
    *out = arguments[0];
    return valid_text_size(out->bytes.data, out->bytes.size) == out->bytes.size
               ? WALSIFT_OK
               : FAIL_VALUE(&call->context, "22021", "invalid byte sequence for encoding \"UTF8\"");
}

#define CONVERSION(name, from, to)                                                                           \
    FUNCTION(name, (from, OID_NAME), to, convert, .prepare = check_utf8_name,                                \
             .flags = FUNCTION_NEEDS_UTF8 | FUNCTION_STABLE)

const sql_function walsift_encoding_functions[] = {
    FUNCTION("md5", (OID_TEXT), OID_TEXT, md5, .flags = FUNCTION_NEEDS_UTF8),
    FUNCTION("md5", (OID_BYTEA), OID_TEXT, md5),
    FUNCTION("encode", (OID_BYTEA, OID_TEXT), OID_TEXT, encode),
    FUNCTION("decode", (OID_TEXT, OID_TEXT), OID_BYTEA, decode, .flags = FUNCTION_NEEDS_UTF8),
    CONVERSION("convert_to", OID_TEXT, OID_BYTEA),
    CONVERSION("convert_from", OID_BYTEA, OID_TEXT),
    END_OF_FUNCTIONS,
};
