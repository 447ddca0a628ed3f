/*
 * Usage: split_heap plain|fork|mlock|advise|guards
 *
 * Fills a thread's arena with 48,000 blocks, in ways that make the kernel show its heap as several
 * regions. "guards" makes stacks as glibc does from 2.42 on. It prints its pid, and waits for
 * input.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { MIB = 1 << 20, GUARD_INSTALL = 102, STATUS_OLD_KERNEL = 77 };

static void *volatile kept;

static void *allocate_once(void *unused)
{
	kept = malloc(100);
	return unused;
}

static void *fill(void *mode)
{
	char *page = aligned_alloc(getpagesize(), getpagesize());

	if (!strcmp(mode, "mlock"))
		CHECK(mlock(page, 1) == 0);
	if (!strcmp(mode, "advise"))
		CHECK(madvise(page, getpagesize(), MADV_DONTDUMP) == 0);
	for (int i = 0; i < 48000; i++)
		kept = memset(malloc(1000), 1, 1000);
	return NULL;
}

static void run_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, function, argument) == 0);
	pthread_join(thread, NULL);
}

static void make_stacks(void)
{
	for (int i = 0; i < 4; i++) {
		char *stack = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

		if (madvise(stack, getpagesize(), GUARD_INSTALL) != 0)
			exit(STATUS_OLD_KERNEL);
		memset(stack + 4 * MIB, 1, 4 * MIB);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	if (!strcmp(argv[1], "fork")) {
		run_thread(allocate_once, NULL);
		if (fork())
			return wait(NULL) < 0;
	}
	if (!strcmp(argv[1], "guards"))
		make_stacks();
	else
		run_thread(fill, argv[1]);
	printf("%d\n", getpid());
	fflush(stdout);
	return getchar() != EOF;
}
