#include "types/session.h"

#include "types/time_zone.h"

enum {
    MOST_MONEY_DECIMALS = 10 /* The server takes no more from a locale. */
};

static bool differs(const char *setting, const char *pinned)
{
    return setting && !bytes_spell(bytes_trim(bytes_of(setting)), pinned);
}

/* The server shows DateStyle with its output format first. */
static bool prints_iso_dates(const char *date_style)
{
    scanner s = scan_over(bytes_of(date_style));
    return bytes_spell(scan_while(&s, ascii_is_letter), "iso");
}

session walsift_session_from_facts(const walsift_database_facts *facts)
{
    session s = { 0 };
    if (!facts)
        return s;
    if (facts->time_zone)
        s.zone = walsift_zone_from_setting(facts->time_zone);
    /* Every positive number of extra digits prints the shortest exact form. */
    const char *digits = facts->extra_float_digits;
    s.unlike_stream = (s.zone.named || s.zone.east ? SETTING_TIME_ZONE : 0) |
                      (facts->date_style && !prints_iso_dates(facts->date_style) ? SETTING_DATE_STYLE : 0) |
                      (differs(facts->interval_style, "postgres") ? SETTING_INTERVAL_STYLE : 0) |
                      (differs(facts->money_sample, C_MONEY_SAMPLE) ||
                               differs(facts->negative_money_sample, "-" C_MONEY_SAMPLE)
                           ? SETTING_MONETARY
                           : 0) |
                      (differs(facts->bytea_output, "hex") ? SETTING_BYTEA_OUTPUT : 0) |
                      (digits && (digits[0] == '0' || digits[0] == '-') ? SETTING_FLOAT_DIGITS : 0);
    const char *decimals = facts->money_sample ? strchr(facts->money_sample, '0') : NULL;
    size_t places = decimals ? strspn(decimals, "0") : 0;
    s.money_decimals = (uint8_t)(places < MOST_MONEY_DECIMALS ? places : MOST_MONEY_DECIMALS);
    if (decimals && decimals > facts->money_sample && strchr(".,", decimals[-1]))
        s.money_point = decimals[-1];
    s.sql_standard_intervals = facts->interval_style && !differs(facts->interval_style, "sql_standard");
    return s;
}
