/* Small questions about text. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* <ctype.h> would obey the locale. */
static inline bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

static inline bool is_space(char character)
{
	return character == ' ' || (character >= '\t' && character <= '\r');
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* The host program may define a basename of its own. */
static inline const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static inline const char *or_blank(const char *text)
{
	return text ? text : "";
}

static inline const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

/* As strcmp, with NULL for an empty text. */
static inline int compare_texts(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(or_blank(a), or_blank(b));
}

/* NULL is the same only as NULL. */
static inline bool is_same_text(const char *a, const char *b)
{
	return a == b || (a && b && !strcmp(a, b));
}
