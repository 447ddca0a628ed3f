/* The answer to one statement, and the formats in which it is printed. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

struct sql_format;

#define SQL_FORMAT_NAMES "box|vertical|csv|json"

/* NULL if there is none of that name. */
const struct sql_format *sql_format_named(const char *name);

/* Runs a statement and prints its answer, if it has one. Prints nothing if SQLite fails. */
bool sql_result_print(sqlite3_stmt *statement, const struct sql_format *format);
