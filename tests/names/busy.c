/* Keeps malloc busy in two known ways, and then waits for the end of its input. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 200, SCRATCH_BLOCKS = 1000, BATCH_BLOCKS = 500 };

static void *volatile blocks[BATCH_BLOCKS];

static __attribute__((noinline)) void scratch(void)
{
	for (int i = 0; i < SCRATCH_BLOCKS; i++) {
		blocks[0] = malloc(100);
		free(blocks[0]);
	}
}

/* Only the last block of a batch is freed before the next allocation. */
static __attribute__((noinline)) void batch(void)
{
	for (int i = 0; i < BATCH_BLOCKS; i++)
		blocks[i] = malloc(3000);
	usleep(2000);
	for (int i = BATCH_BLOCKS; i--;)
		free(blocks[i]);
}

int main(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		scratch();
		batch();
	}
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
