/*
 * The worst case for an interposer: nothing but small malloc and free calls.
 * Usage: churn MODE PAIRS. Prints nanoseconds for a pair, as one of the threads sees it.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

enum { WINDOW = 256, BATCHES = 64, CROWD = 1000, GROWTH_STEPS = 32, HEAP_BLOCKS = 1 << 18 };

char *module_alloc_0(size_t size);
char *module_alloc_1(size_t size);
char *module_alloc_2(size_t size);
char *module_alloc_3(size_t size);

static long pairs;
static char *ring[BATCHES][WINDOW];
static _Alignas(64) atomic_long produced;
static _Alignas(64) atomic_long consumed;
static pthread_barrier_t start_line, finish_line;

static char *new_block(uint32_t random)
{
	char *block = malloc(small_size(random));

	*block = 1;
	return block;
}

static void free_all(char **blocks, long count)
{
	for (long i = 0; i < count; i++)
		free(blocks[i]);
}

static void *replace_own_blocks(void *seed)
{
	char *window[WINDOW] = { 0 };
	uint32_t random = (uint32_t)(uintptr_t)seed;

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of a random slot. */
	for (long i = 0; i < pairs; i++) {
		random = next_random(random);
		free(window[random >> 24]);
		window[random >> 24] = new_block(random);
	}
	free_all(window, WINDOW);
	return NULL;
}

/* Calls take the modules in turn; the blocks that are freed belong to any of them. */
static void *alternate_modules(void *seed)
{
	char *(*const modules[])(size_t) = { module_alloc_0, module_alloc_1, module_alloc_2,
					     module_alloc_3 };
	char *window[WINDOW] = { 0 };
	uint32_t random = (uint32_t)(uintptr_t)seed;

	for (long i = 0; i < pairs; i++) {
		random = next_random(random);
		free(window[random >> 24]);
		window[random >> 24] = modules[i % 4](small_size(random));
	}
	free_all(window, WINDOW);
	return NULL;
}

/* Each realloc counts as a pair. */
static void *grow_buffers(void *seed)
{
	char *window[WINDOW] = { 0 };
	uint32_t random = (uint32_t)(uintptr_t)seed;

	for (long i = 0; i < pairs / GROWTH_STEPS; i++) {
		char *buffer = NULL;

		random = next_random(random);
		for (size_t step = 1; step <= GROWTH_STEPS; step++) {
			char *grown = realloc(buffer, step * small_size(random) / 2);

			if (!grown)
				abort();
			buffer = grown;
			*buffer = 1;
		}
		free(window[random >> 24]);
		window[random >> 24] = buffer;
	}
	free_all(window, WINDOW);
	return NULL;
}

/* Every round is larger than the last, so the level sweeps up and down and sets new marks. */
static void *build_and_drop(void *seed)
{
	static char *blocks[HEAP_BLOCKS];
	uint32_t random = (uint32_t)(uintptr_t)seed;

	for (long done = 0, count = 1024; done < pairs; done += count) {
		count = 2 * count <= HEAP_BLOCKS ? 2 * count : count;
		count = count < pairs - done ? count : pairs - done;
		for (long i = 0; i < count; i++)
			blocks[i] = new_block(random = next_random(random));
		free_all(blocks, count);
	}
	return NULL;
}

static void *produce(void *seed)
{
	uint32_t random = (uint32_t)(uintptr_t)seed;

	for (long batch = 0; batch < pairs / WINDOW; batch++) {
		while (batch - consumed >= BATCHES)
			;
		for (int i = 0; i < WINDOW; i++) {
			random = next_random(random);
			ring[batch % BATCHES][i] = new_block(random);
		}
		produced = batch + 1;
	}
	return NULL;
}

static void *consume(void *unused)
{
	for (long batch = 0; batch < pairs / WINDOW; batch++) {
		while (produced <= batch)
			;
		for (int i = 0; i < WINDOW; i++) {
			if (*ring[batch % BATCHES][i] != 1)
				abort();
			free(ring[batch % BATCHES][i]);
		}
		consumed = batch + 1;
	}
	return unused;
}

static const struct mode {
	const char *name;
	int threads; /* 0 runs on the main thread */
	void *(*work[2])(void *seed);
} modes[] = {
	{ "one", 0, { replace_own_blocks } },
	{ "two", 2, { replace_own_blocks, replace_own_blocks } },
	{ "crowd", CROWD, { replace_own_blocks, replace_own_blocks } },
	{ "handoff", 2, { produce, consume } },
	{ "modules", 0, { alternate_modules } },
	{ "realloc", 0, { grow_buffers } },
	{ "sweep", 0, { build_and_drop } },
}, *mode;

static _Atomic double finished_ns;

static void *run_thread(void *number)
{
	void *(*work)(void *) = mode->work[(uintptr_t)number % 2];
	void *seed = (void *)(1 + 7 * (uintptr_t)number);

	/* A thread's first calls make its arena, cache and records; life.c times those. */
	if (work == replace_own_blocks)
		work(seed);
	pthread_barrier_wait(&start_line);
	pthread_barrier_wait(&start_line);
	work(seed);
	finished_ns = now_ns();
	pthread_barrier_wait(&finish_line);
	return NULL;
}

/* However many threads there are, they share the work of two. Returns the time. */
static double run_threads(void)
{
	static pthread_t threads[CROWD];

	pairs = 2 * pairs / mode->threads;
	pthread_barrier_init(&start_line, NULL, (unsigned)mode->threads + 1);
	pthread_barrier_init(&finish_line, NULL, (unsigned)mode->threads);
	for (intptr_t i = 0; i < mode->threads; i++)
		if (pthread_create(&threads[i], NULL, run_thread, (void *)i) != 0)
			abort();
	pthread_barrier_wait(&start_line);
	double start = now_ns();

	pthread_barrier_wait(&start_line);
	for (int i = 0; i < mode->threads; i++)
		pthread_join(threads[i], NULL);
	return finished_ns - start;
}

static double run_alone(void)
{
	double start = now_ns();

	mode->work[0]((void *)1);
	return now_ns() - start;
}

int main(int argc, char **argv)
{
	long wanted = argc >= 3 ? strtol(argv[2], NULL, 10) : 0;

	for (size_t i = 0; wanted > 0 && i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			mode = &modes[i];
	if (!mode) {
		fputs("usage: churn one|two|crowd|handoff|modules|realloc|sweep PAIRS [wait]\n",
		      stderr);
		return 2;
	}
	if (argc > 3) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	pairs = wanted;
	printf("%.2f\n", (mode->threads ? run_threads() : run_alone()) / (double)wanted);
	return 0;
}
