/* A file of LeakSanitizer's leak:PATTERN lines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "report/stacks.h"

struct suppressions {
	char **patterns; /* for fnmatch */
	size_t count;
};

/* Fills a zeroed list. Returns false after telling the user why. Release it either way. */
bool suppressions_read(struct suppressions *suppressions, const char *path);

/* Adds the patterns of another list, and those of a text, which may be NULL and is changed. */
void suppressions_add(struct suppressions *suppressions, const struct suppressions *other,
		      char *text);

/* Whether some pattern matches the name, which may be NULL. */
bool suppressions_match(const struct suppressions *suppressions, const char *name);

/*
 * Whether some pattern matches the program's name, the allocator's function, or a module,
 * function or file of the stack, which may be NULL.
 */
bool suppressions_excuse(const struct suppressions *suppressions, const struct snapshot *snapshot,
			 const struct call_stack *stack);

void suppressions_release(struct suppressions *suppressions);
