/* What the commands that print figures as text or JSON have in common. */
#pragma once

#include "cli/common/cli.h"
#include "report/snapshot.h"

/* Reads the value of --format, which may be NULL. Returns false after telling the user why. */
bool print_parse_format(const struct command *command, const char *value, bool *json);

/*
 * Text gets names for the stacks that it shows. A caller that knows more about where the program's
 * files are, or wants names in JSON, calls stacks_name_for_summary first.
 */
void print_snapshot(FILE *stream, const struct snapshot *snapshot, bool json, bool all_rows);

struct resident_details;

/* The same, with the swap and huge pages from resident_read_details. `details` may be NULL. */
void print_snapshot_with_details(FILE *stream, const struct snapshot *snapshot,
				 const struct resident_details *details, bool json, bool all_rows);

/* Appends as the library does. Returns 0 or a negative errno value. */
long print_snapshot_to_file(const char *path, const struct snapshot *snapshot, bool json,
			    bool all_rows);

/* A name from the host program, in exactly so many columns. */
void print_name(FILE *stream, const char *name, int columns);

/* A line that is bold on a terminal. The format has no newline. */
void print_heading(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
