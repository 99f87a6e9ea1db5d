#include "hidden_tables.h"

#include "sql.h"

enum {
    /* Hiding and showing all tables costs about as much as so many steps among them. */
    STEPS_BEFORE_HIDING = 24,
    STEPS_BETWEEN_HIDINGS = 8,
    FEW_SCHEMA_ENTRIES = 100
};

#define CAN_BE_HIDDEN                                                                                        \
    "tbl_name NOT IN ('_walsift_mirror', '_walsift_tables', '_walsift_columns')"                             \
    " AND substr(tbl_name, 1, 7) <> 'sqlite_'"

static unsigned steps; /* In this batch. */
static bool is_hiding;

/*
 * Views and triggers can name any table. Under auto_vacuum a drop moves another table's root page, which
 * SQLite would have to note in its entry. A build in defensive mode keeps the schema read-only.
 */
static bool can_hide(void)
{
    return sql_number("SELECT count(*) > %d AND NOT max(type IN ('view', 'trigger')) FROM sqlite_master",
                      FEW_SCHEMA_ENTRIES) &&
           !sql_number("PRAGMA auto_vacuum") &&
           sql_try("PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE false");
}

void hidden_count_step(void)
{
    if (++steps == STEPS_BEFORE_HIDING && can_hide()) {
        sql_run("CREATE TEMP TABLE _walsift_hidden (type, name COLLATE NOCASE UNIQUE,"
                " tbl_name COLLATE NOCASE, rootpage, sql);"
                "CREATE INDEX temp._walsift_hidden_tables ON _walsift_hidden (tbl_name)");
        is_hiding = true;
    }
    if (is_hiding && (steps - STEPS_BEFORE_HIDING) % STEPS_BETWEEN_HIDINGS == 0)
        sql_run("INSERT INTO _walsift_hidden SELECT * FROM main.sqlite_master WHERE " CAN_BE_HIDDEN
                " ORDER BY rowid; PRAGMA writable_schema = ON;"
                "DELETE FROM main.sqlite_master WHERE " CAN_BE_HIDDEN "; PRAGMA writable_schema = RESET");
}

/* The order stays, since SQLite has to read a table before its indexes. */
static void show(const char *condition)
{
    sql_run("PRAGMA writable_schema = ON;"
            "INSERT INTO main.sqlite_master SELECT * FROM _walsift_hidden WHERE %s ORDER BY rowid;"
            "DELETE FROM _walsift_hidden WHERE %s; PRAGMA writable_schema = RESET",
            condition, condition);
}

void hidden_show_table(const char *name)
{
    if (!name || !hidden_has_name(name))
        return;
    char *condition = sql_format("tbl_name = %Q", name);
    show(condition);
    sqlite3_free(condition);
}

bool hidden_has_name(const char *name)
{
    return is_hiding && sql_number("SELECT 1 FROM _walsift_hidden WHERE name = %Q", name);
}

void hidden_before_commit(void)
{
    if (is_hiding) {
        show("true");
        sql_run("DROP TABLE _walsift_hidden");
    }
    steps = 0;
    is_hiding = false;
}

void hidden_after_rollback(void)
{
    if (is_hiding)
        sql_run("PRAGMA writable_schema = RESET");
    steps = 0;
    is_hiding = false;
}
