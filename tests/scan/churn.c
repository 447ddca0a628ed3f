/*
 * Threads that allocate, move and free without a pause, and lose nothing. Each keeps its blocks in
 * an array that realloc is always moving. It ends with its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 3, BLOCKS = 4000 };

static void *churn(void *number)
{
	unsigned short seed[3] = { (unsigned short)(size_t)number };
	void **blocks = calloc(BLOCKS, sizeof(*blocks));

	for (;;) {
		size_t at = (size_t)nrand48(seed) % BLOCKS;

		free(blocks[at]);
		blocks[at] = malloc((size_t)nrand48(seed) % (at % 16 ? 100 : 9000));
		if (at % 8)
			continue;
		void **moved = realloc(blocks, (BLOCKS + (size_t)nrand48(seed) % (2 * BLOCKS)) *
						       sizeof(*blocks));

		if (!moved)
			abort();
		blocks = moved;
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;

	for (size_t i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, churn, (void *)i);
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
		;
	_exit(0);
}
