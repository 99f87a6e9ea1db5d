#include "formats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    OPTION_FORMAT = INT16_MAX - 400,
    OPTION_WAL2JSON,
    OPTION_XIDS,
    OPTION_LSNS,
    OPTION_TIMESTAMPS,
    OPTION_NUMBERS_AS_STRINGS,
    OPTION_PRIMARY_KEY,
    OPTION_MARK_COPIED,
    OPTION_NESTED_VALUES,
    OPTION_CHANGED_ONLY
};

enum {
    OWN_FLAGS = WALSIFT_JSON_MARK_COPIED | WALSIFT_JSON_NESTED_VALUES | WALSIFT_JSON_CHANGED_ONLY,
    FLAGS_THAT_NEED_FACTS = WALSIFT_JSON_NOT_NULL | WALSIFT_JSON_DEFAULTS | WALSIFT_JSON_POSITIONS,
    ALL_ACTIONS = WALSIFT_JSON_INSERT | WALSIFT_JSON_UPDATE | WALSIFT_JSON_DELETE | WALSIFT_JSON_TRUNCATE
};

const cli_option format_options[] = {
    { OPTION_FORMAT, "format", "FORMAT", "what to write: json (default), " FORMAT_NAMES },
    { 0 },
};

const cli_option json_options[] = {
    { 'o', "option", "NAME[=VALUE]", "an option of wal2json, of Debezium or, for a slot, of pgoutput" },
    { OPTION_WAL2JSON, "wal2json", NULL, "as --format wal2json-2 -o include-domain-data-type" },
    { OPTION_XIDS, "xids", NULL, "add transaction ids" },
    { OPTION_LSNS, "lsns", NULL, "add LSNs" },
    { OPTION_TIMESTAMPS, "timestamps", NULL, "add commit times" },
    { OPTION_NUMBERS_AS_STRINGS, "numbers-as-strings", NULL, "quote numbers" },
    { OPTION_PRIMARY_KEY, "primary-key", NULL, "name the columns of the primary key" },
    { OPTION_MARK_COPIED, "mark-copied", NULL, "mark the rows that come from a copy" },
    { OPTION_NESTED_VALUES, "nested-values", NULL, "give arrays, json and jsonb as JSON values" },
    { OPTION_CHANGED_ONLY, "changed-only", NULL, "give only the changed columns of an update" },
    { OPTION_UNCERTAIN_MESSAGES, "uncertain-messages", NULL,
      "flag, not refuse, streamed messages that may be rolled back" },
    { 0 },
};

/* The options that are true or false. Debezium's are those with a dot in their names. */
static const struct {
    const char *name;
    uint32_t flag;
    bool is_inverse; /* False sets the flag. */
} switches[] = {
    { "include-xids", WALSIFT_JSON_XIDS, false },
    { "include-lsn", WALSIFT_JSON_LSNS, false },
    { "include-timestamp", WALSIFT_JSON_TIMESTAMPS, false },
    { "numeric-data-types-as-string", WALSIFT_JSON_NUMBERS_AS_STRINGS, false },
    { "include-pk", WALSIFT_JSON_PRIMARY_KEY, false },
    { "include-type-oids", WALSIFT_JSON_TYPE_OIDS, false },
    { "include-not-null", WALSIFT_JSON_NOT_NULL, false },
    { "include-default", WALSIFT_JSON_DEFAULTS, false },
    { "include-column-positions", WALSIFT_JSON_POSITIONS, false },
    { "include-domain-data-type", WALSIFT_JSON_DOMAIN_NAMES, true },
    { "include-types", WALSIFT_JSON_NO_TYPES, true },
    { "include-typmod", WALSIFT_JSON_NO_TYPMODS, true },
    { "include-schemas", WALSIFT_JSON_NO_SCHEMA_NAMES, true },
    { "include-transaction", WALSIFT_JSON_NO_TRANSACTIONS, true },
    { "pretty-print", WALSIFT_JSON_PRETTY, false },
    { "write-in-chunks", WALSIFT_JSON_CHUNKS, false },
    { "include-every-pk", WALSIFT_JSON_EVERY_PRIMARY_KEY, false },
    { "empty-search-path", WALSIFT_JSON_QUALIFIED_NAMES, false },
    { "schemas.enable", WALSIFT_JSON_NO_KEY_SCHEMA | WALSIFT_JSON_NO_VALUE_SCHEMA, true },
    { "key.converter.schemas.enable", WALSIFT_JSON_NO_KEY_SCHEMA, true },
    { "value.converter.schemas.enable", WALSIFT_JSON_NO_VALUE_SCHEMA, true },
    { "tombstones.on.delete", WALSIFT_JSON_NO_TOMBSTONES, true },
    { "provide.transaction.metadata", WALSIFT_JSON_TRANSACTION_METADATA, false },
    { "print.topic", WALSIFT_JSON_TOPICS, false },
};

/* What the options so far leave to format_finish_options(). */
static struct {
    const char *of_wal2json, *of_debezium; /* The last such value of -o. */
    uint32_t flags;                        /* Those that -o has set or cleared. */
    bool is_plugin;                        /* A format that has the plugin's defaults. */
} given;

static void choose_plugin(walsift_json_options *json, uint32_t version)
{
    json->format = version == 1 ? WALSIFT_FORMAT_WAL2JSON_1 : WALSIFT_FORMAT_LINES;
    json->flags |= WALSIFT_JSON_WAL2JSON;
    given.is_plugin = true;
}

bool format_is_capture(walsift_json_options *json, const char *value)
{
    static const char *const formats[] = { "json", "wal2json-1", "wal2json-2", "debezium", "capture", NULL };
    uint32_t choice = cli_choice("--format", value, formats);
    json->format = choice == 3 ? WALSIFT_FORMAT_DEBEZIUM : WALSIFT_FORMAT_LINES;
    json->flags &= given.is_plugin ? ~(uint32_t)WALSIFT_JSON_WAL2JSON : UINT32_MAX;
    given.is_plugin = false;
    if (choice == 1 || choice == 2)
        choose_plugin(json, choice);
    return choice == 4;
}

static bool read_truth(const char *name, const char *value)
{
    static const char *const words[] = {
        "true", "false", "on", "off", "yes", "no", "1", "0", "t", "f", NULL
    };
    return !value || cli_choice(name, value, words) % 2 == 0;
}

/* Returns a bit for each of `words` that the list has between its commas. */
static uint32_t read_list(const char *name, const char *value, const char *const *words)
{
    char *list = cli_format("%s", value), *rest;
    uint32_t bits = 0;
    for (const char *word = strtok_r(list, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
        bits |= 1U << cli_choice(name, word, words);
    free(list);
    return bits;
}

/* The plugin's options that we lack ask for nothing at their defaults. */
static bool is_plugin_default(const char *name, const char *value)
{
    if (strcmp(name, "include-origin") == 0)
        return *value && !read_truth(name, value);
    if (strcmp(name, "add-tables") == 0)
        return strcmp(value, "*.*") == 0;
    return !*value && (strcmp(name, "filter-tables") == 0 || strcmp(name, "filter-origins") == 0);
}

static void take_valued(walsift_json_options *json, const char *name, const char *value)
{
    static const char *const actions[] = { "insert", "update", "delete", "truncate", NULL };
    static const char *const operations[] = { "c", "u", "d", "t", "none", NULL };
    static const char *const modes[] = { "precise", "double", "string", NULL };
    if (strcmp(name, "format-version") == 0) {
        choose_plugin(json, (uint32_t)cli_number(name, value, 1, 2));
    } else if (strcmp(name, "actions") == 0) {
        json->skipped_actions = ALL_ACTIONS & ~read_list(name, value, actions);
        json->flags |= WALSIFT_JSON_TRUNCATES;
    } else if (strcmp(name, "add-msg-prefixes") == 0 || strcmp(name, "message.prefix.include.list") == 0) {
        json->message_prefixes = value;
    } else if (strcmp(name, "filter-msg-prefixes") == 0 || strcmp(name, "message.prefix.exclude.list") == 0) {
        json->skipped_message_prefixes = value;
    } else if (strcmp(name, "skipped.operations") == 0) {
        json->skipped_actions = ALL_ACTIONS & read_list(name, value, operations);
    } else if (strcmp(name, "decimal.handling.mode") == 0) {
        json->decimals = cli_choice(name, value, modes);
    } else if (strcmp(name, "topic.prefix") == 0) {
        json->topic_prefix = value;
    } else if (strcmp(name, "database.dbname") == 0) {
        json->database = value;
    } else if (!is_plugin_default(name, value)) {
        cli_usage_error("-o has no option \"%s\"%s", name,
                        strstr(name, "table")    ? "; choose tables with --table, or in the publication"
                        : strstr(name, "origin") ? "; the stream lacks the ids of origins, but see --origin"
                                                 : "");
    }
}

static void take_named(walsift_json_options *json, const char *option)
{
    size_t size = strcspn(option, "=");
    const char *value = option[size] ? option + size + 1 : NULL;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)size, option);
    *(strchr(name, '.') ? &given.of_debezium : &given.of_wal2json) = option;
    for (size_t i = 0; i < sizeof switches / sizeof switches[0]; i++) {
        if (strcmp(name, switches[i].name) == 0) {
            given.flags |= switches[i].flag;
            json->flags &= ~switches[i].flag;
            json->flags |= read_truth(name, value) != switches[i].is_inverse ? switches[i].flag : 0U;
            return;
        }
    }
    take_valued(json, name, value ? value : "");
    if (!value)
        cli_usage_error("-o %s needs a value", name);
}

/* No name of pgoutput's has a hyphen or a dot. */
bool format_has_option(const char *option)
{
    bool has_formats = false;
    for (size_t i = 0; i < sizeof program.options / sizeof program.options[0]; i++)
        has_formats |= program.options[i] == json_options;
    return has_formats && (strcspn(option, "-.") < strcspn(option, "=") ||
                           strncmp(option, "actions", strlen("actions")) == 0);
}

bool format_take_option(walsift_json_options *json, int id, const char *value)
{
    static const uint32_t flags[] = { WALSIFT_JSON_WAL2JSON,
                                      WALSIFT_JSON_XIDS,
                                      WALSIFT_JSON_LSNS,
                                      WALSIFT_JSON_TIMESTAMPS,
                                      WALSIFT_JSON_NUMBERS_AS_STRINGS,
                                      WALSIFT_JSON_PRIMARY_KEY,
                                      WALSIFT_JSON_MARK_COPIED,
                                      WALSIFT_JSON_NESTED_VALUES,
                                      WALSIFT_JSON_CHANGED_ONLY };
    if (id == 'o')
        take_named(json, value);
    else if (id >= OPTION_WAL2JSON && id <= OPTION_CHANGED_ONLY)
        json->flags |= flags[id - OPTION_WAL2JSON];
    else if (id != OPTION_FORMAT)
        return false;
    else if (format_is_capture(json, value))
        cli_usage_error("it writes no captures");
    return true;
}

void format_finish_options(walsift_json_options *json, bool is_offline)
{
    bool is_debezium = json->format == WALSIFT_FORMAT_DEBEZIUM;
    const char *misplaced = is_debezium ? given.of_wal2json : given.of_debezium;
    if (misplaced)
        cli_usage_error("-o %s is %s --format debezium", misplaced, is_debezium ? "not for" : "for");
    if (format_output_form(json) != OUTPUT_EVENT_LINES && (json->flags & OWN_FLAGS))
        cli_usage_error("--mark-copied, --nested-values and --changed-only are for plain JSON lines");
    if (is_debezium && (json->flags & WALSIFT_JSON_NUMBERS_AS_STRINGS))
        cli_usage_error("Debezium's format quotes numbers with -o decimal.handling.mode=string");
    if (given.is_plugin && !(given.flags & WALSIFT_JSON_DOMAIN_NAMES))
        json->flags |= WALSIFT_JSON_DOMAIN_NAMES;
    if (is_offline && (json->flags & FLAGS_THAT_NEED_FACTS))
        cli_say("a capture does not say which columns are NOT NULL, nor their defaults and positions, so "
                "those are null");

    /* A wrong value must not leave a new slot behind. */
    walsift_json *trial;
    walsift_error error;
    if (walsift_json_new(json, &trial, &error) == WALSIFT_ERR_USAGE)
        cli_usage_error("%s", error.message);
    walsift_json_free(trial);
}

output_form format_output_form(const walsift_json_options *json)
{
    return json->format == WALSIFT_FORMAT_DEBEZIUM     ? OUTPUT_RECORDS
           : json->format == WALSIFT_FORMAT_WAL2JSON_1 ? OUTPUT_OBJECTS
           : json->flags & WALSIFT_JSON_WAL2JSON       ? OUTPUT_LINES
                                                       : OUTPUT_EVENT_LINES;
}

/* A Begin has the plugin's "nextlsn" only once the Commit has come. The other formats have no Discard. */
bool format_needs_whole_transactions(const walsift_json_options *json, bool can_cut)
{
    output_form form = format_output_form(json);
    return ((form == OUTPUT_LINES || form == OUTPUT_OBJECTS) && (json->flags & WALSIFT_JSON_LSNS)) ||
           (json->format != WALSIFT_FORMAT_LINES && !can_cut);
}

bool format_use_keyed(walsift_json_options *json)
{
    json->flags |= json->format == WALSIFT_FORMAT_DEBEZIUM ? WALSIFT_JSON_KEYED : 0U;
    return json->format == WALSIFT_FORMAT_DEBEZIUM;
}

void format_prepare_for(walsift_json *writer, const walsift_json_options *json, const walsift_event *event,
                        bool is_live)
{
    static bool has_told;
    if (json->format == WALSIFT_FORMAT_DEBEZIUM && is_live) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        walsift_json_set_time(writer,
                              (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000 - WALSIFT_UNIX_EPOCH_OFFSET);
    } else if (event->kind == WALSIFT_EVENT_TRUNCATE && json->format == WALSIFT_FORMAT_WAL2JSON_1 &&
               !(json->flags & WALSIFT_JSON_TRUNCATES) && !has_told) {
        cli_say(
            "a truncate is left out, as wal2json's format 1 does; -o actions=insert,update,delete,truncate "
            "writes truncates");
        has_told = true;
    }
}
