/* The SQLite connection. A failure ends the program, which loses only what is not acknowledged. */
#ifndef WALSIFT_MIRROR_SQL_H
#define WALSIFT_MIRROR_SQL_H

#include "../common/failure.h"

#include <sqlite3.h>

void sql_open(const char *path);
void sql_close(void);

/* From here on, it waits for another writer until a signal comes. */
void sql_wait_for_writers(void);

bool sql_is_in_transaction(void);

/* Prints a message after the file's name, and exits with EXIT_FAILURE. */
_Noreturn void sql_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Checks what an SQLite call returned. */
void sql_check(int result);

/* Formats are SQLite's: "%w" is a name and %Q a literal. Free each text with sqlite3_free(). */
char *sql_format(const char *format, ...);
void sql_run(const char *format, ...);
sqlite3_stmt *sql_prepare(const char *format, ...);

/* Runs statements that SQLite may refuse, and says whether it took them. */
bool sql_try(const char *statements);

/* The first value of a query; 0 or NULL if there is none. */
int64_t sql_number(const char *format, ...);
char *sql_text(const char *format, ...);

/* True at a row. After the last one the statement is ready to run again. */
bool sql_step(sqlite3_stmt *statement);

/* Adds an item to a list that has commas between them. */
void sql_list_add(sqlite3_str *list, const char *format, ...);

/* Ends a string, which may be empty. */
char *sql_finish(sqlite3_str *string);

#endif
