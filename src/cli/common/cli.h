/* What all subcommands share: their description, flags, errors and exit status. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/compiler.h"

enum { STATUS_OK, STATUS_FAILED, STATUS_USAGE };

struct flag {
	const char *name;     /* without the dashes; NULL ends a list */
	const char *argument; /* as help shows it; NULL for a switch */
	const char *help;
};

enum { MAX_FLAGS = 24 };

struct invocation {
	const struct command *command;
	const char *values[MAX_FLAGS]; /* by position in the command's flags; NULL if absent */
	bool is_repeated[MAX_FLAGS];   /* the value is then the last one */
	char **operands;	       /* ends with NULL */
	int operand_count;
};

/* Help, flag parsing and the count of operands are all driven by this. */
struct command {
	const char *name;
	const char *usage; /* what follows the name; several forms are separated by newlines */
	const char *summary;
	const char *details;
	const char *examples;
	const struct flag *flags;
	int min_operands;
	int max_operands;	   /* -1 for any number */
	bool flags_end_at_operand; /* what follows the first operand is not ours */
	int (*run)(const struct invocation *call);
};

/* Parses the words after the command's name, and runs it. Returns the exit status. */
int cli_run(const struct command *command, int argc, char **argv);

void cli_print_help(const struct command *command);

/*
 * Reads the flag at `position` as a whole number from `least` to `most`; an absent flag leaves
 * `number` alone. Returns false after telling the user what a good value is.
 */
bool flag_number(const struct invocation *call, int position, long least, long most, long *number);

/* The word's index in a list that ends with NULL, or -1. The word may be NULL. */
int cli_find_word(const char *const *words, const char *word);

/* Each prints "heapledger: ..." on stderr, with control characters spelled out. */
void cli_warn(const char *format, ...) PRINTF_LIKE(1);
int cli_fail(const char *format, ...) PRINTF_LIKE(1); /* returns STATUS_FAILED */
int cli_misuse(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

/* Only on a terminal, and never with NO_COLOR. */
bool cli_use_colour(FILE *stream);

/* Returns its argument, or exits with "out of memory" if that is NULL. */
void *cli_must(void *allocation) __attribute__((returns_nonnull));

/* A line that is bold on a terminal. The format has no newline. */
void cli_print_heading(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
