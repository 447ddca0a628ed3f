/* Cases with very many call stacks, or very deep ones. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

/* Loses one byte in each of 2 to the power of `levels` stacks. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void branch(int levels, int padding)
{
	if (padding) {
		branch(levels, padding - 1);
	} else if (levels) {
		branch(levels - 1, 0);
		kept = NULL;
		branch(levels - 1, 0);
	} else {
		lose(malloc(1));
	}
	kept = NULL;
}

static void leak_everywhere(void)
{
	branch(13, 12);
}

static void leak_deep(void)
{
	branch(0, 300);
}

static void *volatile held[40000];

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void hold_by_path(size_t index, size_t bit)
{
	if (!bit) {
		held[index] = malloc(5000);
	} else if (index & bit) {
		hold_by_path(index, bit / 2);
		kept = NULL;
	} else {
		hold_by_path(index, bit / 2);
		kept = stdin;
	}
}

/* Each child inherits a stack for every block, allocates once, and calls exec. */
static void exec_with_many_stacks(void)
{
	for (size_t i = 0; i < sizeof(held) / sizeof(*held); i++)
		hold_by_path(i, 1 << 19);
	for (int i = 0; i < 10; i++) {
		if (!fork()) {
			keep(malloc(10));
			require(execl("/bin/true", "true", NULL) == 0);
		}
	}
	while (wait(NULL) > 0)
		continue;
}

const struct gate_case stack_cases[] = {
	{ "deep", leak_deep },
	{ "many_stacks_then_exec", exec_with_many_stacks },
	{ "forest", leak_everywhere },
	{ 0 },
};
