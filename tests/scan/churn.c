/*
 * Threads that allocate, move and free without a pause, and lose nothing. Each keeps its blocks in
 * an array that realloc is always moving, or with an argument in one in a large shared mapping. It
 * ends with its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 3, BLOCKS = 4000 };

static void **shared;

static void *churn(void *number)
{
	unsigned short seed[3] = { (unsigned short)(size_t)number };
	void **blocks = shared ? shared + (size_t)number * BLOCKS : calloc(BLOCKS, sizeof(*blocks));

	for (;;) {
		size_t at = (size_t)nrand48(seed) % BLOCKS;

		free(blocks[at]);
		blocks[at] = malloc((size_t)nrand48(seed) % (at % 16 ? 100 : 9000));
		if (at % 8 || shared)
			continue;
		void **moved = realloc(blocks, (BLOCKS + (size_t)nrand48(seed) % (2 * BLOCKS)) *
						       sizeof(*blocks));

		if (!moved)
			abort();
		blocks = moved;
	}
	return NULL;
}

int main(int count, char **words)
{
	pthread_t thread;

	(void)words;
	if (count > 1)
		shared = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			      -1, 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, churn, (void *)i);
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
		;
	_exit(0);
}
