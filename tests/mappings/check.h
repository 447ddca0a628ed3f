#pragma once

#include <stdio.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : check_fail(#condition, __LINE__))

static inline _Noreturn void check_fail(const char *condition, int line)
{
	dprintf(STDERR_FILENO, "line %d: %s\n", line, condition);
	_exit(1);
}

/* Tells the test that there is something to look at, and waits until it has. */
static inline void check_pause(void)
{
	char byte;

	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
	CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
}
