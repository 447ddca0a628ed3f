/* Allocates from 2^LEVELS distinct call stacks, and then waits for the end of its input. */
#include <stdio.h>
#include <stdlib.h>

#ifndef LEVELS
#define LEVELS 14
#endif

static void *volatile kept;
static volatile int returns;

/* NOLINTNEXTLINE(misc-no-recursion): each path of calls is another stack. */
static __attribute__((noinline)) void branch(int levels)
{
	if (!levels) {
		kept = malloc(100);
		return;
	}
	branch(levels - 1);
	branch(levels - 1);
	returns++;
}

int main(void)
{
	branch(LEVELS);
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
