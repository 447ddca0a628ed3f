/*
 * Comes to a halt within a realloc of the one array that holds its blocks, far from the frames of
 * that call. Either the library's dump waits for its output, or with an argument the allocator's
 * copying faults, and the handler waits on a stack of its own for the end of the input.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 6000, PAGE_BYTES = 4096 };

static void await_end(int number)
{
	char input[32 << 10];

	while (read(STDIN_FILENO, input, sizeof(input)) > 0)
		;
	_exit(number != SIGSEGV);
}

static void fault_in_copy(void **blocks)
{
	static char stack[128 << 10];
	struct sigaction action = { .sa_handler = await_end, .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	mprotect((void *)((uintptr_t)(blocks + BLOCKS / 2) & -(uintptr_t)PAGE_BYTES), PAGE_BYTES,
		 PROT_NONE);
}

int main(int count, char **words)
{
	void **blocks = calloc(BLOCKS, sizeof(*blocks));

	(void)words;
	for (size_t i = 0; i < BLOCKS; i++)
		blocks[i] = i < BLOCKS / 4 || i > BLOCKS - BLOCKS / 4 ? malloc(40) : NULL;
	printf("ready %d\n", getpid());
	fflush(stdout);
	if (count > 1)
		fault_in_copy(blocks);
	free(realloc(blocks, 8 << 20));
	_exit(0);
}
