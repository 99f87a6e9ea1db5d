#include "registry.h"

#include "../common/cli.h"
#include "hidden_tables.h"
#include "sql.h"

#include <string.h>

enum {
    MANY_SCHEMA_ENTRIES = 100,
    /* A table with more rows than this for each entry of the schema is altered where it is. */
    ROWS_FOR_AN_ENTRY = 4
};

/* It also makes the table usable, and the copy that is to replace it. */
static char *stored_name(uint32_t oid)
{
    char *name = sql_text("SELECT stored_as FROM _walsift_tables WHERE oid = %u", oid);
    char *copy = name ? sql_format("_walsift_copy_%u", oid) : NULL;
    hidden_show_table(name);
    hidden_show_table(copy);
    sqlite3_free(copy);
    return name;
}

static char *name_of(const walsift_relation *relation)
{
    return strcmp(relation->schema, "public") == 0 ? sql_format("%s", relation->name)
                                                   : sql_format("%s.%s", relation->schema, relation->name);
}

/* `current` is what the table is called so far, or NULL. SQLite ignores the case of names. */
static char *choose_name(uint32_t oid, const char *wanted, const char *current)
{
    if (!hidden_has_name(wanted) &&
        !sql_number(
            "SELECT %Q LIKE 'sqlite\\_%%' ESCAPE '\\' OR %Q LIKE '\\_walsift\\_%%' ESCAPE '\\' OR EXISTS"
            " (SELECT 1 FROM sqlite_master WHERE name = %Q COLLATE NOCASE AND name IS NOT %Q)",
            wanted, wanted, wanted, current))
        return sql_format("%s", wanted);
    char *spare = sql_format("_walsift_%u_%s", oid, wanted);
    if (!current || strcmp(current, spare) != 0)
        cli_say("the name \"%s\" is taken or reserved in SQLite; until it is free, the table is \"%s\"",
                wanted, spare);
    return spare;
}

static void move_table(uint32_t oid, const char *from, const char *to)
{
    /* SQLite takes a change of case alone for a collision. */
    if (sqlite3_stricmp(from, to) == 0)
        sql_run("ALTER TABLE \"%w\" RENAME TO _walsift_moving; ALTER TABLE _walsift_moving RENAME TO \"%w\"",
                from, to);
    else
        sql_run("ALTER TABLE \"%w\" RENAME TO \"%w\"", from, to);
    sql_run("UPDATE _walsift_tables SET stored_as = %Q WHERE oid = %u", to, oid);
}

/* A name can pass from one table to another, and the news of the two comes in any order. */
static void offer_name(const char *freed)
{
    uint32_t oid = (uint32_t)sql_number(
        "SELECT oid FROM _walsift_tables WHERE name = %Q COLLATE NOCASE AND stored_as <> name AND NOT EXISTS"
        " (SELECT 1 FROM sqlite_master WHERE name = %Q COLLATE NOCASE)",
        freed, freed);
    if (!oid || hidden_has_name(freed))
        return;
    char *current = stored_name(oid);
    char *wanted = sql_text("SELECT name FROM _walsift_tables WHERE oid = %u", oid);
    char *chosen = choose_name(oid, wanted, current);
    if (strcmp(current, chosen) != 0)
        move_table(oid, current, chosen);
    sqlite3_free(current);
    sqlite3_free(wanted);
    sqlite3_free(chosen);
}

void registry_rename(const walsift_relation *relation)
{
    char *current = stored_name(relation->oid);
    if (!current)
        return;
    char *wanted = name_of(relation);
    char *chosen = choose_name(relation->oid, wanted, current);
    sql_run("UPDATE _walsift_tables SET name = %Q WHERE oid = %u", wanted, relation->oid);
    if (strcmp(current, chosen) != 0) {
        move_table(relation->oid, current, chosen);
        offer_name(current);
    }
    sqlite3_free(current);
    sqlite3_free(wanted);
    sqlite3_free(chosen);
}

void registry_remove(uint32_t oid)
{
    char *current = stored_name(oid);
    if (!current)
        return;
    sql_run("DROP TABLE IF EXISTS \"%w\"; DROP TABLE IF EXISTS _walsift_copy_%u;"
            "DELETE FROM _walsift_tables WHERE oid = %u; DELETE FROM _walsift_columns WHERE oid = %u",
            current, oid, oid, oid);
    offer_name(current);
    sqlite3_free(current);
}

static void add_table(const walsift_relation *relation, const char *column_definitions)
{
    char *wanted = name_of(relation);
    char *chosen = choose_name(relation->oid, wanted, NULL);
    sql_run("CREATE TABLE \"%w\" (%s);"
            "INSERT INTO _walsift_tables (oid, name, stored_as, state) VALUES (%u, %Q, %Q, 'copying')",
            chosen, column_definitions, relation->oid, wanted, chosen);
    sqlite3_free(wanted);
    sqlite3_free(chosen);
}

void registry_start_copy(const walsift_relation *relation, const char *column_definitions)
{
    uint32_t oid = relation->oid;
    char *current = stored_name(oid);
    if (current && sql_number("SELECT 1 FROM _walsift_tables WHERE oid = %u AND state <> 'copying' AND"
                              " EXISTS (SELECT 1 FROM \"%w\")",
                              oid, current)) {
        registry_rename(relation);
        sql_run("DROP TABLE IF EXISTS _walsift_copy_%u; CREATE TABLE _walsift_copy_%u (%s);"
                "UPDATE _walsift_tables SET state = 'replacing', indexed = '' WHERE oid = %u",
                oid, oid, column_definitions, oid);
    } else {
        registry_remove(oid);
        add_table(relation, column_definitions);
    }
    sqlite3_free(current);
}

void registry_finish_copy(uint32_t oid)
{
    char *replaced = sql_number("SELECT state = 'replacing' FROM _walsift_tables WHERE oid = %u", oid)
                         ? stored_name(oid)
                         : NULL;
    if (replaced)
        sql_run("DROP TABLE \"%w\"; ALTER TABLE _walsift_copy_%u RENAME TO \"%w\"", replaced, oid, replaced);
    sql_run("UPDATE _walsift_tables SET state = 'ready' WHERE oid = %u AND state <> 'stale'", oid);
    sqlite3_free(replaced);
}

char *registry_target(uint32_t oid)
{
    char *target =
        sql_text("SELECT iif(state = 'replacing', '_walsift_copy_' || oid, stored_as) FROM _walsift_tables"
                 " WHERE oid = %u AND state <> 'stale'",
                 oid);
    hidden_show_table(target);
    return target;
}

void registry_set_stale(uint32_t oid)
{
    sql_run("UPDATE _walsift_tables SET state = 'stale' WHERE oid = %u", oid);
}

/* It is not unique: a deferrable key has duplicates in the middle of a transaction. */
void registry_set_index(uint32_t oid, const char *target, const char *columns)
{
    if (sql_number("SELECT indexed = %Q FROM _walsift_tables WHERE oid = %u", columns, oid))
        return;
    /* During a second copy the index is still on the table that is being replaced. */
    sqlite3_free(stored_name(oid));
    sql_run("DROP INDEX IF EXISTS _walsift_key_%u; UPDATE _walsift_tables SET indexed = %Q WHERE oid = %u",
            oid, columns, oid);
    if (*columns)
        sql_run("CREATE INDEX _walsift_key_%u ON \"%w\" (%s)", oid, target, columns);
}

/* SQLite keeps each definition as a statement that starts with these words. */
static void move_between_schemas(uint32_t oid, const char *target, const char *from, const char *to)
{
    char *definition =
        sql_text("SELECT substr(sql, length('CREATE TABLE ') + 1) FROM %s.sqlite_master WHERE name = %Q",
                 from, target);
    sql_run("CREATE TABLE %s.%s; INSERT INTO %s.\"%w\" SELECT * FROM %s.\"%w\"; DROP TABLE %s.\"%w\";"
            "UPDATE _walsift_tables SET indexed = '' WHERE oid = %u",
            to, definition, to, target, from, target, from, target, oid);
    sqlite3_free(definition);
}

bool registry_make_temporary(uint32_t oid, const char *target)
{
    int64_t entries = sql_number("SELECT count(*) FROM sqlite_master");
    if (entries < MANY_SCHEMA_ENTRIES ||
        sql_number("SELECT 1 FROM \"%w\" LIMIT 1 OFFSET %lld", target,
                   (long long)entries * ROWS_FOR_AN_ENTRY) ||
        sql_number("SELECT 1 FROM sqlite_master WHERE tbl_name = %Q COLLATE NOCASE AND name NOT IN (%Q, "
                   "'_walsift_key_%u')",
                   target, target, oid))
        return false;
    move_between_schemas(oid, target, "main", "temp");
    return true;
}

void registry_make_permanent(uint32_t oid, const char *target)
{
    move_between_schemas(oid, target, "temp", "main");
}
