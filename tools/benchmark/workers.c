/*
 * Usage: workers COUNT. A pre-fork server of that many processes. The parent loads 32 MiB from 256
 * call stacks, and each worker 2 MiB more from as many. Prints a line when all are ready, and stays
 * until its input ends.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATH_BITS = 8, BLOCK_BYTES = 4096, PARENT_BLOCKS = 8192, WORKER_BLOCKS = 512 };

static void *volatile latest;
static volatile int left_turns, right_turns;

/* Each bit of the path chooses one of two calls, and so another stack. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void allocate_by(unsigned path, int bits)
{
	if (!bits) {
		latest = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
	} else if (path & 1) {
		allocate_by(path >> 1, bits - 1);
		left_turns++;
	} else {
		allocate_by(path >> 1, bits - 1);
		right_turns++;
	}
}

static void load(unsigned blocks)
{
	for (unsigned i = 0; i < blocks; i++)
		allocate_by(i, PATH_BITS);
}

static void wait_for_end_of(int fd)
{
	char byte;

	while (read(fd, &byte, 1) > 0)
		continue;
}

int main(int argc, char **argv)
{
	int ready[2];

	if (argc != 2 || pipe(ready) < 0)
		return 2;
	load(PARENT_BLOCKS);
	for (long left = strtol(argv[1], NULL, 10) - 1; left > 0; left--) {
		pid_t child = fork();

		if (child < 0)
			return 1;
		if (child)
			continue;
		load(WORKER_BLOCKS);
		close(ready[1]);
		wait_for_end_of(STDIN_FILENO);
		return 0;
	}
	close(ready[1]);
	wait_for_end_of(ready[0]);
	puts("ready");
	fflush(stdout);
	while (wait(NULL) > 0)
		continue;
	return 0;
}
