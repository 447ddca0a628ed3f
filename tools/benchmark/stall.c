/*
 * Holds five million free chunks, says "ready", and then allocates until its input ends. It prints
 * the nanoseconds of the longest call, and last the time at which it begins to exit.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "timing.h"

enum { CHUNKS = 5000000 };

static double thread_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
	static char *blocks[2 * CHUNKS];
	double longest = 0;

	for (long i = 0; i < 2L * CHUNKS; i++)
		blocks[i] = malloc(24);
	/* The step is coprime to the count, so every other block is freed, in a scattered order. */
	for (long i = 0; i < CHUNKS; i++)
		free(blocks[2 * (i * 1234567 % CHUNKS)]);
	puts("ready");
	fflush(stdout);
	while (poll(&(struct pollfd){ .fd = 0, .events = POLLIN }, 1, 1) == 0) {
		double start = thread_ns();

		free(malloc(24));
		double length = thread_ns() - start;

		longest = length > longest ? length : longest;
	}
	printf("%.0f %.0f\n", longest, now_ns());
	return 0;
}
