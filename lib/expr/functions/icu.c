#include "expr/icu.h"

#include "types/scan.h"

#include <unicode/ucasemap.h>
#include <unicode/uchar.h>
#include <unicode/ucol.h>

static walsift_status check(UErrorCode code, type_context *context)
{
    if (code == U_MEMORY_ALLOCATION_ERROR)
        return FAIL_NOMEM(context->error);
    return U_SUCCESS(code)
               ? WALSIFT_OK
               : FAIL_UNSUPPORTED(context, "this text is not supported by ICU: %s", u_errorName(code));
}

static void close_collation(collation *c)
{
    ucol_close(c->collator);
    ucasemap_close(c->case_map);
}

static walsift_status order_texts(const collation *c, walsift_bytes a, walsift_bytes b, int *order,
                                  type_context *context)
{
    UErrorCode code = a.size > INT32_MAX || b.size > INT32_MAX ? U_INDEX_OUTOFBOUNDS_ERROR : U_ZERO_ERROR;
    *order = ucol_strcollUTF8(c->collator, a.data, (int32_t)a.size, b.data, (int32_t)b.size, &code);
    return check(code, context);
}

/* Gives the size of the result, which may be more than `room`. */
static int32_t map_case(const collation *c, walsift_bytes text, letter_case wanted, char *out, int32_t room,
                        UErrorCode *code)
{
    if (wanted != CASE_TITLE)
        return (wanted == CASE_LOWER ? ucasemap_utf8ToLower : ucasemap_utf8ToUpper)(
            c->case_map, out, room, text.data, (int32_t)text.size, code);
    /* Finding words changes the map, and threads share ours. */
    UCaseMap *own = ucasemap_open(ucasemap_getLocale(c->case_map), 0, code);
    int32_t size = ucasemap_utf8ToTitle(own, out, room, text.data, (int32_t)text.size, code);
    ucasemap_close(own);
    return size;
}

static walsift_status fold(const collation *c, walsift_bytes text, letter_case wanted, walsift_bytes *out,
                           type_context *context)
{
    UErrorCode code = text.size > MAX_VALUE_BYTES ? U_INDEX_OUTOFBOUNDS_ERROR : U_BUFFER_OVERFLOW_ERROR;
    for (int32_t size = (int32_t)text.size; code == U_BUFFER_OVERFLOW_ERROR;) {
        char *folded;
        TRY_ALLOC(context, folded, size);
        code = U_ZERO_ERROR;
        size = map_case(c, text, wanted, folded, size, &code);
        *out = (walsift_bytes){ folded, (size_t)size };
        count_work(context, text.size);
    }
    return check(code, context);
}

static uint32_t recase(uint32_t code, bool upper)
{
    return (uint32_t)(upper ? u_toupper((UChar32)code) : u_tolower((UChar32)code));
}

static bool is_in_class(uint32_t code, letter_class wanted)
{
    static UBool (*const tests[])(UChar32) = {
        [CLASS_ALNUM] = u_isalnum, [CLASS_ALPHA] = u_isalpha, [CLASS_DIGIT] = u_isdigit,
        [CLASS_GRAPH] = u_isgraph, [CLASS_LOWER] = u_islower, [CLASS_PRINT] = u_isprint,
        [CLASS_PUNCT] = u_ispunct, [CLASS_SPACE] = u_isspace, [CLASS_UPPER] = u_isupper,
    };
    return tests[wanted]((UChar32)code);
}

static bool has_version(const UCollator *collator, const char *version)
{
    UVersionInfo numbers;
    char text[U_MAX_VERSION_STRING_LENGTH];
    ucol_getVersion(collator, numbers);
    u_versionToString(numbers, text);
    return strcmp(text, version) == 0;
}

const char *walsift_icu_open(const char *locale, const char *version, collation *out)
{
    static const icu_methods methods = { close_collation, order_texts, fold, recase, is_in_class };
    if (!version)
        return "it is ICU's, and the server's version of ICU is not known";
    UErrorCode code = U_ZERO_ERROR;
    out->collator = ucol_open(locale, &code);
    out->case_map = ucasemap_open(locale, 0, &code);
    /* The version of a language with rules of its own tells that of the locale data too. */
    UCollator *swedish = ucol_open("sv", &code);
    bool same = U_SUCCESS(code) && (has_version(swedish, version) || has_version(out->collator, version));
    ucol_close(swedish);
    out->icu = same ? &methods : NULL;
    if (same)
        return NULL;
    close_collation(out);
    return U_SUCCESS(code) ? "the server's ICU has another version than ours"
                           : "our ICU cannot open its locale";
}
