/*
 * Loads in the style of the allocator benchmarks larson, xmalloc-test and mstress, on two threads.
 * Usage: shapes larson|xmalloc|mstress PAIRS. Prints nanoseconds for a pair, as a thread sees it.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

enum { THREADS = 2, SLOTS = 5000, GENERATIONS = 20, BATCH = 1024, TRANSFERS = 1000 };

struct worker {
	uint32_t random;
	long pairs;
	char *slots[SLOTS];
};

static uint32_t below(struct worker *worker, uint32_t limit)
{
	worker->random = next_random(worker->random);
	return (worker->random >> 8) % limit;
}

static char *new_block(size_t size)
{
	char *block = malloc(size);

	if (!block)
		abort();
	*block = 1;
	return block;
}

/* A server's thread replaces random blocks, and then leaves them all to its successor. */
static void *larson(void *context)
{
	struct worker *worker = context;

	for (long i = 0; i < worker->pairs; i++) {
		char **slot = &worker->slots[below(worker, SLOTS)];

		free(*slot);
		*slot = new_block(8 + below(worker, 1000));
	}
	return NULL;
}

static void free_batch(char **batch)
{
	for (int i = 0; batch && i < BATCH; i++)
		free(batch[i]);
	free(batch);
}

/* Each thread fills a batch, swaps it for the last one that anybody left, and frees that. */
static void *xmalloc(void *context)
{
	static char **_Atomic left;
	const struct worker *worker = context;

	for (long done = 0; done < worker->pairs; done += BATCH) {
		char **batch = (char **)new_block(BATCH * sizeof(char *));

		for (int i = 0; i < BATCH; i++)
			batch[i] = new_block(64);
		free_batch(atomic_exchange(&left, batch));
	}
	return NULL;
}

/*
 * Mostly small blocks and a few large ones, of which some pass to other threads and outlive these.
 */
static void *mstress(void *context)
{
	static char *_Atomic transfers[TRANSFERS];
	struct worker *worker = context;

	for (long i = 0; i < worker->pairs; i++) {
		char **slot = &worker->slots[below(worker, SLOTS)];
		size_t size = (size_t)8 << below(worker, 5);

		if (below(worker, 4) == 0)
			*slot = atomic_exchange(&transfers[below(worker, TRANSFERS)], *slot);
		free(*slot);
		size *= below(worker, 100) ? 1 : below(worker, 20) ? 10 : 1000;
		*slot = memset(new_block(size), 1, size < 256 ? size : 256);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct worker workers[THREADS];
	const char *name = argc == 3 ? argv[1] : "";
	void *(*work)(void *) = !strcmp(name, "larson")	 ? larson :
				!strcmp(name, "xmalloc") ? xmalloc :
				!strcmp(name, "mstress") ? mstress :
							   NULL;
	pthread_t threads[THREADS];

	if (!work) {
		fputs("usage: shapes larson|xmalloc|mstress PAIRS\n", stderr);
		return 2;
	}
	long pairs = strtol(argv[2], NULL, 10);
	double start = now_ns();

	for (int generation = 0; generation < GENERATIONS; generation++) {
		for (int i = 0; i < THREADS; i++) {
			workers[i].random += 1 + 7 * i;
			workers[i].pairs = pairs / GENERATIONS;
			if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0)
				abort();
		}
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	printf("%.2f\n", (now_ns() - start) / (double)pairs);
	return 0;
}
