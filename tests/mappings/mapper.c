/* Takes memory in the ways that lines of "VERB NUMBER NUMBER" say, and answers each with its pid.
 */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "check.h"

#define NOINLINE __attribute__((noinline))

enum { PAGE = 4096, WRITABLE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

/* The blocks are linked through their first word, so that no array of them takes memory. */
static void **blocks;
static char *last_mapping;
static void *volatile kept;
static sem_t thread_is_ready;

static void *touch(void *memory, size_t bytes)
{
	CHECK(memory && memory != MAP_FAILED);
	return memset(memory, 1, bytes);
}

static NOINLINE void allocate_blocks(size_t count, size_t bytes)
{
	while (count--) {
		void **block = touch(malloc(bytes), bytes);

		*block = blocks;
		blocks = block;
	}
}

static void allocate_aligned(size_t count, size_t alignment)
{
	while (count--)
		kept = touch(memalign(alignment, 100), 100);
}

/* Of each `period` blocks, the first stays. */
static void thin_out(size_t period, size_t unused)
{
	for (void **block = blocks; block; block = *block) {
		for (size_t i = 1; i < period && *block; i++) {
			void **next = *block;

			*block = *next;
			free(next);
		}
	}
}

static void free_all(size_t unused, size_t unused_too)
{
	thin_out(-1, 0);
}

static void trim(size_t unused, size_t unused_too)
{
	malloc_trim(0);
}

static NOINLINE void allocate_zeros(size_t bytes, size_t touched)
{
	kept = touch(calloc(1, bytes), touched);
}

static NOINLINE void map_private(size_t bytes, size_t touched)
{
	last_mapping = touch(mmap(NULL, bytes, WRITABLE, PRIVATE, -1, 0), touched);
}

/* The kernel joins this and the mapping before it into one region. */
static NOINLINE void map_neighbour(size_t bytes, size_t touched)
{
	touch(mmap(last_mapping, bytes, WRITABLE, PRIVATE | MAP_FIXED, -1, 0), touched);
}

static NOINLINE void map_shared(size_t bytes, size_t touched)
{
	touch(mmap(NULL, bytes, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), touched);
}

static NOINLINE void map_file(size_t bytes, size_t touched)
{
	int fd = memfd_create("a file", 0);

	CHECK(ftruncate(fd, (off_t)bytes) == 0);
	touch(mmap(NULL, bytes, WRITABLE, MAP_SHARED, fd, 0), touched);
}

static NOINLINE void map_huge(size_t bytes, size_t unused)
{
	map_private(bytes, 0);
	prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
	madvise(last_mapping, bytes, MADV_HUGEPAGE);
	touch(last_mapping, bytes);
}

static NOINLINE void reserve(size_t bytes, size_t unused)
{
	touch(mmap(NULL, bytes, PROT_NONE, PRIVATE | MAP_NORESERVE, -1, 0), 0);
}

static NOINLINE void move_break(size_t bytes, size_t touched)
{
	touch(sbrk((intptr_t)bytes), touched);
}

/* The kernel rounds the length up to a huge page, which it need not have yet. */
static void map_hugetlb(size_t bytes, size_t shrunk_bytes)
{
	last_mapping =
		touch(mmap(NULL, bytes, WRITABLE, PRIVATE | MAP_HUGETLB | MAP_NORESERVE, -1, 0), 0);
	if (shrunk_bytes)
		touch(mremap(last_mapping, bytes, shrunk_bytes, 0), 0);
}

static void map_hugetlb_file(size_t bytes, size_t unused)
{
	touch(mmap(NULL, bytes, WRITABLE, MAP_SHARED | MAP_NORESERVE,
		   memfd_create("huge", MFD_HUGETLB), 0),
	      0);
}

/* Linux moves a range with a gap from 6.17 on. Before, the call fails and the same bytes stay. */
static void move_across_gap(size_t bytes, size_t gap_bytes)
{
	char *from = touch(mmap(NULL, bytes, WRITABLE, PRIVATE, -1, 0), 0);
	char *to = touch(mmap(NULL, bytes, PROT_NONE, PRIVATE, -1, 0), 0);

	CHECK(!munmap(to, bytes) && !munmap(from + (bytes - gap_bytes) / 2, gap_bytes));
	kept = mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

static void replace_by_segment(size_t bytes, size_t unused)
{
	char *start = touch(mmap(NULL, bytes, PROT_NONE, PRIVATE, -1, 0), 0);
	int segment = shmget(IPC_PRIVATE, bytes, 0600);

	CHECK(shmat(segment, start, SHM_REMAP) == start);
	CHECK(!shmctl(segment, IPC_RMID, NULL) && !shmdt(start));
}

static void write_last(size_t bytes, size_t unused)
{
	touch(last_mapping, bytes);
}

static void read_last(size_t bytes, size_t unused)
{
	for (size_t at = 0; at < bytes; at += PAGE)
		(void)((volatile char *)last_mapping)[at];
}

static _Noreturn void *run_thread(void *argument)
{
	const size_t *sizes = argument;

	kept = touch(__builtin_alloca(sizes[0]), sizes[0]);
	allocate_blocks(sizes[1], 1000);
	sem_post(&thread_is_ready);
	for (;;)
		pause();
}

static void start_thread(size_t stack_bytes, size_t block_count)
{
	size_t sizes[] = { stack_bytes, block_count };
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, run_thread, sizes) == 0);
	CHECK(pthread_setname_np(thread, "deep") == 0);
	sem_wait(&thread_is_ready);
}

/* The child takes over the conversation. */
static void fork_and_wait(size_t unused, size_t unused_too)
{
	int status;

	if (fork() == 0)
		return;
	CHECK(wait(&status) > 0);
	_exit(status != 0);
}

static void *converse(void *unused);

static void leave_main_thread(size_t unused, size_t unused_too)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, converse, NULL) == 0);
	pthread_exit(NULL);
}

static void call_malloc(size_t unused, size_t unused_too)
{
	free(kept = malloc(1));
}

static void grow_block(size_t old_bytes, size_t new_bytes)
{
	kept = touch(realloc(touch(malloc(old_bytes), old_bytes), new_bytes), new_bytes);
}

static void unmap_last(size_t bytes, size_t unused)
{
	CHECK(munmap(last_mapping, bytes) == 0);
}

static const struct verb {
	const char *name;
	void (*run)(size_t, size_t);
} verbs[] = {
	{ "blocks", allocate_blocks },
	{ "aligned", allocate_aligned },
	{ "thin", thin_out },
	{ "free", free_all },
	{ "trim", trim },
	{ "calloc", allocate_zeros },
	{ "private", map_private },
	{ "neighbour", map_neighbour },
	{ "shared", map_shared },
	{ "file", map_file },
	{ "huge", map_huge },
	{ "reserve", reserve },
	{ "hugetlb", map_hugetlb },
	{ "hugetlb_file", map_hugetlb_file },
	{ "gap", move_across_gap },
	{ "segment", replace_by_segment },
	{ "sbrk", move_break },
	{ "write", write_last },
	{ "read", read_last },
	{ "thread", start_thread },
	{ "fork", fork_and_wait },
	{ "leave", leave_main_thread },
	{ "malloc", call_malloc },
	{ "realloc", grow_block },
	{ "unmap", unmap_last },
	{ NULL, NULL },
};

static void *converse(void *unused)
{
	char line[100], *rest;

	for (;;) {
		printf("%d\n", getpid());
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			exit(0);
		const char *name = strtok_r(line, " \n", &rest);
		size_t first = strtoull(rest, &rest, 10), second = strtoull(rest, NULL, 10);
		const struct verb *verb = verbs;

		while (verb->name && strcmp(verb->name, name) != 0)
			verb++;
		CHECK(verb->name);
		verb->run(first, second);
	}
}

int main(void)
{
	/* Where the system gives huge pages unasked, one touch would make 2 MiB resident. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	sem_init(&thread_is_ready, 0, 0);
	converse(NULL);
}
