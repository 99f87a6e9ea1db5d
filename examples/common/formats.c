#include "formats.h"

enum {
    OPTION_FORMAT = INT16_MAX - 400,
    OPTION_WAL2JSON,
    OPTION_XIDS,
    OPTION_LSNS,
    OPTION_TIMESTAMPS,
    OPTION_NUMBERS_AS_STRINGS
};

const cli_option format_options[] = {
    { OPTION_FORMAT, "format", "FORMAT", "what to write: json (default), " FORMAT_NAMES },
    { 0 },
};

const cli_option json_options[] = {
    { OPTION_WAL2JSON, "wal2json", NULL, "print the exact bytes of wal2json's format version 2" },
    { OPTION_XIDS, "xids", NULL, "add transaction ids" },
    { OPTION_LSNS, "lsns", NULL, "add LSNs" },
    { OPTION_TIMESTAMPS, "timestamps", NULL, "add commit times" },
    { OPTION_NUMBERS_AS_STRINGS, "numbers-as-strings", NULL, "quote numbers" },
    { OPTION_UNCERTAIN_MESSAGES, "uncertain-messages", NULL,
      "flag, not refuse, streamed messages that may be rolled back" },
    { 0 },
};

bool format_is_capture(walsift_json_options *json, const char *value)
{
    static const char *const formats[] = { "json", "capture", "wal2json-2", NULL };
    uint32_t choice = cli_choice("--format", value, formats);
    json->flags |= choice == 2 ? WALSIFT_JSON_WAL2JSON : 0U;
    return choice == 1;
}

bool format_take_option(walsift_json_options *json, int id, const char *value)
{
    static const uint32_t flags[] = { WALSIFT_JSON_WAL2JSON, WALSIFT_JSON_XIDS, WALSIFT_JSON_LSNS,
                                      WALSIFT_JSON_TIMESTAMPS, WALSIFT_JSON_NUMBERS_AS_STRINGS };
    if (id == OPTION_FORMAT && format_is_capture(json, value))
        cli_usage_error("it writes no captures");
    if (id >= OPTION_WAL2JSON && id <= OPTION_NUMBERS_AS_STRINGS)
        json->flags |= flags[id - OPTION_WAL2JSON];
    return id >= OPTION_FORMAT && id <= OPTION_NUMBERS_AS_STRINGS;
}

void format_finish_options(walsift_json_options *json, bool is_offline)
{
    (void)json;
    (void)is_offline;
}

output_form format_output_form(const walsift_json_options *json)
{
    return json->flags & WALSIFT_JSON_WAL2JSON ? OUTPUT_LINES : OUTPUT_EVENT_LINES;
}

bool format_needs_whole_transactions(const walsift_json_options *json, bool can_cut)
{
    (void)can_cut;
    return (json->flags & WALSIFT_JSON_WAL2JSON) && (json->flags & WALSIFT_JSON_LSNS);
}

bool format_use_keyed(walsift_json_options *json)
{
    (void)json;
    return false;
}
