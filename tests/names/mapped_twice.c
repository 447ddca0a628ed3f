/* Allocates 1 MiB from a second mapping of its own code, and waits for the end of its input. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void holder(void *(*allocate)(size_t), void *volatile *kept);

/* The linker defines this at the start of the file, where offsets and addresses run in step. */
extern const char __ehdr_start[];

/* It refers to nothing by address, so it runs anywhere. */
static __attribute__((noinline, no_stack_protector)) void hold_from_copy(void *(*allocate)(size_t),
									 void *volatile *kept)
{
	*kept = allocate(1 << 20);
}

int main(void)
{
	static void *volatile kept;
	int fd = open("/proc/self/exe", O_RDONLY);
	char *copy = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (copy == MAP_FAILED)
		return 1;
	((holder *)(copy + ((size_t)hold_from_copy - (size_t)__ehdr_start)))(malloc, &kept);
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
