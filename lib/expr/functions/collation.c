#include "expr/collation.h"

#include "expr/characters.h"
#include "expr/icu.h"

#include <langinfo.h>
#include <stdio.h>
#include <wctype.h>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

static locale_t open_if_utf8(const char *name, int mask)
{
    locale_t locale = newlocale(mask | LC_CTYPE_MASK, name, (locale_t)0);
    if (locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") != 0) {
        freelocale(locale);
        return (locale_t)0;
    }
    return locale;
}

locale_t walsift_locale_open(const char *name, int mask)
{
    /* The empty name would follow the environment, and a slash would name a file. */
    if (!name[0] || strchr(name, '/'))
        return (locale_t)0;
    locale_t locale = open_if_utf8(name, mask);
    if (locale || strchr(name, '.'))
        return locale;
    /* In a UTF8 database, "en_US" is short for "en_US.UTF-8". */
    char longer[128];
    (void)snprintf(longer, sizeof longer, "%s.UTF-8", name);
    return open_if_utf8(longer, mask);
}

void walsift_collation_close(collation *c)
{
    if (c->icu)
        c->icu->close(c);
    if (c->locale)
        freelocale(c->locale);
}

const char *walsift_locale_version(void)
{
#ifdef __GLIBC__
    return gnu_get_libc_version();
#else
    return "";
#endif
}

bool walsift_collation_classify(const collation *c, uint32_t code, letter_class wanted)
{
    static int (*const tests[])(wint_t, locale_t) = {
        [CLASS_ALNUM] = iswalnum_l, [CLASS_ALPHA] = iswalpha_l, [CLASS_DIGIT] = iswdigit_l,
        [CLASS_GRAPH] = iswgraph_l, [CLASS_LOWER] = iswlower_l, [CLASS_PRINT] = iswprint_l,
        [CLASS_PUNCT] = iswpunct_l, [CLASS_SPACE] = iswspace_l, [CLASS_UPPER] = iswupper_l,
    };
    return c->icu ? c->icu->is_in_class(code, wanted) : tests[wanted]((wint_t)code, c->locale) != 0;
}

static walsift_status order_by_libc(const collation *c, walsift_bytes a, walsift_bytes b, int *order,
                                    type_context *context)
{
    const char *left = walsift_arena_copy(context->arena, a.data, a.size);
    const char *right = walsift_arena_copy(context->arena, b.data, b.size);
    if (!left || !right)
        return FAIL_NOMEM(context->error);
    *order = strcoll_l(left, right, c->locale);
    return WALSIFT_OK;
}

walsift_status walsift_collation_order(const collation *c, walsift_bytes a, walsift_bytes b, int *order,
                                       type_context *context)
{
    TRY((c->icu ? c->icu->order : order_by_libc)(c, a, b, order, context));
    if (*order == 0 && !c->nondeterministic)
        *order = bytes_compare(a, b);
    return WALSIFT_OK;
}

uint32_t walsift_collation_recase(const collation *c, uint32_t code, bool upper)
{
    if (c && c->icu)
        return c->icu->recase(code, upper);
    if (c)
        return (uint32_t)(upper ? towupper_l((wint_t)code, c->locale) : towlower_l((wint_t)code, c->locale));
    uint32_t first = upper ? 'a' : 'A';
    return code >= first && code < first + 26 ? code ^ 0x20 : code;
}

static bool is_alphanumeric(const collation *c, uint32_t code)
{
    if (c)
        return iswalnum_l((wint_t)code, c->locale);
    return code < 0x80 && (ascii_is_letter((char)code) || ascii_is_digit((char)code));
}

/* Takes the characters that start before `stop`. `*upper` tells the case of the next one. */
static char *put_folded(char *at, const collation *c, scanner *text, const char *stop, letter_case wanted,
                        bool *upper)
{
    scanner s = *text;
    bool next_upper = *upper;
    while (s.at < stop) {
        /* "C" changes only ASCII letters, so it can go by bytes. */
        uint32_t code =
            walsift_collation_recase(c, c ? scan_character(&s) : (unsigned char)*s.at++, next_upper);
        if (c)
            at = put_character(at, code);
        else
            *at++ = (char)code;
        if (wanted == CASE_TITLE)
            next_upper = !is_alphanumeric(c, code);
    }
    *text = s;
    *upper = next_upper;
    return at;
}

walsift_status walsift_collation_fold(const collation *c, walsift_bytes text, letter_case wanted,
                                      walsift_bytes *out, type_context *context)
{
    if (c && c->icu)
        return c->icu->fold(c, text, wanted, out, context);
    char *start;
    TRY_ALLOC(context, start, text.size * (c ? MAX_CHARACTER_BYTES : 1));
    char *at = start;
    bool upper = wanted != CASE_LOWER;
    for (scanner s = scan_over(text); !scan_done(&s);) {
        size_t part = scan_rest(&s).size < BYTES_BETWEEN_COUNTS ? scan_rest(&s).size : BYTES_BETWEEN_COUNTS;
        at = put_folded(at, c, &s, s.at + part, wanted, &upper);
        count_long_work(context, part);
    }
    *out = bytes_between(start, at);
    return WALSIFT_OK;
}
