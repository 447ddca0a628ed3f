/* A file of LeakSanitizer's leak:PATTERN lines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct suppressions {
	char **patterns; /* for fnmatch */
	size_t count;
};

/* Fills a zeroed list. Returns false after telling the user why. Release it either way. */
bool suppressions_read(struct suppressions *suppressions, const char *path);

/* Whether some pattern matches the name, which may be NULL. */
bool suppressions_match(const struct suppressions *suppressions, const char *name);

void suppressions_release(struct suppressions *suppressions);
