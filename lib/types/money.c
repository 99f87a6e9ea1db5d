#include "types/money.h"

#include "base/cursor.h"
#include "types/integer.h"
#include "types/scan.h"
#include "types/session.h"

static bool has_own_format(const type_context *context)
{
    return context->session && context->session->unlike_stream & SETTING_MONETARY;
}

int32_t walsift_money_decimals(const type_context *context)
{
    return has_own_format(context) ? context->session->money_decimals : 2;
}

/* It saturates past the largest magnitude. */
static uint64_t with_digit(uint64_t amount, char digit)
{
    return amount > UINT64_MAX / 16 ? UINT64_MAX - 1 : amount * 10 + (uint64_t)(digit - '0');
}

static walsift_status give_amount(uint64_t amount, bool negative, datum *out, type_context *context)
{
    out->integer = (int64_t)(negative ? 0 - amount : amount);
    return amount <= (uint64_t)INT64_MAX + negative
               ? WALSIFT_OK
               : FAIL_VALUE(context, "22003", "value is out of range for type money");
}

/* In every locale the server prints all of an amount's digits, and no others. */
static walsift_status read_printed(walsift_bytes input, datum *out, type_context *context)
{
    uint64_t amount = 0;
    bool negative = false, has_digits = false;
    for (size_t i = 0; i < input.size; i++) {
        negative |= input.data[i] == '-' || input.data[i] == '(';
        has_digits |= ascii_is_digit(input.data[i]);
        amount = ascii_is_digit(input.data[i]) ? with_digit(amount, input.data[i]) : amount;
    }
    return has_digits ? give_amount(amount, negative, out, context) : FAIL_INPUT_SYNTAX(context, "money");
}

/* Whether it is digits, with a minus before them or the locale's point among them. */
static bool is_plain_amount(walsift_bytes input, char point)
{
    scanner s = scan_over(bytes_trim(input));
    scan_take(&s, '-');
    bool has_digits = scan_while(&s, ascii_is_digit).size;
    if (point && scan_take(&s, point))
        scan_while(&s, ascii_is_digit);
    return has_digits && scan_done(&s);
}

static void skip_currency(scanner *s)
{
    scan_spaces(s);
    scan_take(s, '$');
    scan_spaces(s);
}

static walsift_status read_money(walsift_bytes input, datum *out, type_context *context)
{
    if (!context->session)
        return read_printed(input, out, context);
    char point = (char)(has_own_format(context) ? context->session->money_point : '.');
    if (has_own_format(context) && !is_plain_amount(input, point))
        return FAIL_UNSUPPORTED(context,
                                "this spelling of money is not supported with the database's lc_monetary: "
                                "write digits alone, or cast a numeric");
    scanner s = scan_over(input);
    skip_currency(&s);
    bool negative = scan_take(&s, '(') || scan_minus(&s), after_point = false;
    skip_currency(&s);
    uint64_t amount = 0;
    int32_t missing = walsift_money_decimals(context);
    for (; !scan_done(&s); s.at++) {
        if (ascii_is_digit(*s.at) && (!after_point || missing)) {
            amount = with_digit(amount, *s.at);
            missing -= after_point;
        } else if (*s.at == point && !after_point) {
            after_point = true;
        } else if (*s.at != ',') {
            break;
        }
    }
    amount += ascii_is_digit(scan_peek(&s)) && *s.at >= '5';
    for (; missing; missing--)
        amount = with_digit(amount, '0');
    TRY(give_amount(amount, true, out, context));
    for (scan_while(&s, ascii_is_digit); !scan_done(&s); s.at++) {
        negative |= *s.at == '-';
        if (!ascii_is_space(*s.at) && (!*s.at || !strchr(")-+$", *s.at)))
            return FAIL_INPUT_SYNTAX(context, "money");
    }
    return give_amount(amount, negative, out, context);
}

static walsift_status receive_money(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "money");
    out->integer = (int64_t)load_u64(input.data);
    return WALSIFT_OK;
}

/* The stream's lc_monetary is C, unless that would move the decimal point. */
static const char *money_sample(const walsift_database_facts *database, bool negative)
{
    const char *own = !database ? NULL : negative ? database->negative_money_sample : database->money_sample;
    const char *decimals = own ? strchr(own, '0') : NULL;
    if (own && strchr(own, '1') && (!decimals || strspn(decimals, "0") != 2))
        return own;
    return negative ? "-" C_MONEY_SAMPLE : C_MONEY_SAMPLE;
}

/* Puts the digits in the place of the sample's, from the right, and leaves out the places that remain. */
static walsift_status print_money(const datum *value, walsift_bytes *out, type_context *context)
{
    int64_t amount = value->integer;
    const char *sample = money_sample(walsift_catalog_get_database(context->catalog), amount < 0);
    size_t size = strlen(sample), prefix = strcspn(sample, "1"), at = size;
    char *text;
    TRY_ALLOC(context, text, size);
    memcpy(text, sample, size);
    uint64_t rest = magnitude_of(amount);
    for (bool done = false; !done && at > prefix;) {
        if (!ascii_is_digit(sample[--at]))
            continue;
        text[at] = (char)('0' + rest % 10);
        rest /= 10;
        done = rest == 0 && sample[at] == '1';
    }
    memcpy(text + at - prefix, sample, prefix);
    *out = bytes_between(text + at - prefix, text + size);
    return WALSIFT_OK;
}

const sql_type walsift_type_money = {
    .oid = OID_MONEY,
    .name = "money",
    .display_name = "money",
    .category = CATEGORY_NUMERIC,
    .read_text = read_money,
    .read_binary = receive_money,
    .print = print_money,
    .compare = walsift_integer_compare,
    .hash = walsift_integer_hash,
};
