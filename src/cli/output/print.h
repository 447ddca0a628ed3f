/* What the commands that print figures as text or JSON have in common. */
#pragma once

#include "cli/analysis/verdict.h"
#include "cli/common/cli.h"
#include "report/snapshot.h"

/* Reads the value of --format, which may be NULL. Returns false after telling the user why. */
bool print_parse_format(const struct command *command, const char *value, bool *json);

struct print_request {
	bool json, all_rows;
	struct verdict_request verdict;
};

/* The summary, which begins with the headlines of the verdict; or the dump, with all its names. */
void print_snapshot(FILE *stream, struct snapshot *snapshot, struct print_request request);

/* Appends as the library does. Returns 0 or a negative errno value. */
long print_snapshot_to_file(const char *path, struct snapshot *snapshot,
			    struct print_request request);

/* On stdout. It takes over the reference. */
void print_json_line(struct json_t *value);

/* A name from the host program, in exactly so many columns. */
void print_name(FILE *stream, const char *name, int columns);
