/* Why a process cannot be traced, and what to do about it. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/compiler.h"

struct refusal {
	char text[512]; /* follows "cannot scan process N: " or the like */
};

/* Returns false, for the caller to return. */
PRINTF_LIKE(2) static inline bool refuse(struct refusal *why, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text, sizeof(why->text), format, arguments);
	va_end(arguments);
	return false;
}
