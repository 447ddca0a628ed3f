/*
 * Usage: grower leak | mapped | shrink | brief | spike | stacks
 * The first three change by 4 MiB a second until they are killed, or for two minutes: leak by lost
 * blocks, mapped by mmap, and shrink by frees whose pages stay resident. brief leaks for four
 * seconds and exits. spike keeps 8 MiB in the pool "cache", holds 200 MiB for an instant in the
 * pool "burst", frees everything and exits.
 * stacks waits for the end of its input, allocates and frees from 4,096 call stacks, and exits.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { STEP_BYTES = 64 << 10, STEPS_PER_SECOND = 64, STEPS = 120 * STEPS_PER_SECOND };
enum { SHRINK_STEPS = 30 * STEPS_PER_SECOND };

static void *volatile blocks[STEPS];

static __attribute__((noinline)) void leak_block(int step)
{
	blocks[step] = memset(malloc(STEP_BYTES), 1, STEP_BYTES); /* the leak */
}

static void map_pages(int step)
{
	blocks[step] = mmap(NULL, STEP_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

/* The last block stays, so that the allocator cannot give the others' pages back. */
static void free_block(int step)
{
	if (step < SHRINK_STEPS)
		free(blocks[step]);
}

/* The steps go by the clock, so that the rate holds on a loaded machine. */
static void repeat(void (*act)(int step), int steps)
{
	struct timespec next;

	puts("ready");
	fflush(stdout);
	clock_gettime(CLOCK_MONOTONIC, &next);
	for (int step = 0; step < steps; step++) {
		act(step);
		next.tv_nsec += 1000000000 / STEPS_PER_SECOND;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}

static void *burst(void *unused)
{
	pthread_setname_np(pthread_self(), "burst");
	blocks[1] = malloc(200 << 20); /* the spike */
	free(blocks[1]);
	return unused;
}

static void *fill_cache(void *unused)
{
	pthread_setname_np(pthread_self(), "cache");
	blocks[0] = malloc(8 << 20);
	return unused;
}

/* NOLINTNEXTLINE(misc-no-recursion): each path through the recursion is a stack of its own. */
static __attribute__((noinline)) void branch(int depth)
{
	if (!depth) {
		blocks[0] = malloc(777);
		free(blocks[0]);
		return;
	}
	branch(depth - 1);
	blocks[1] = NULL;
	branch(depth - 1);
	blocks[2] = NULL;
}

static void run_thread(void *(*function)(void *))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, NULL) != 0)
		abort();
	pthread_join(thread, NULL);
	usleep(200000);
}

int main(int argc, char **argv)
{
	const char *shape = argc == 2 ? argv[1] : "";

	if (!strcmp(shape, "leak")) {
		repeat(leak_block, STEPS);
	} else if (!strcmp(shape, "brief")) {
		repeat(leak_block, 4 * STEPS_PER_SECOND);
	} else if (!strcmp(shape, "mapped")) {
		repeat(map_pages, STEPS);
	} else if (!strcmp(shape, "shrink")) {
		for (int step = 0; step <= SHRINK_STEPS; step++)
			leak_block(step);
		repeat(free_block, STEPS);
	} else if (!strcmp(shape, "spike")) {
		run_thread(fill_cache);
		run_thread(burst);
		free(blocks[0]);
	} else if (!strcmp(shape, "stacks")) {
		while (getchar() != EOF)
			continue;
		branch(12);
	} else {
		return 2;
	}
	return 0;
}
