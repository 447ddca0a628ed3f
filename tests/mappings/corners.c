/*
 * Maps memory at awkward moments. Each case prints how many bytes it has left mapped, and pauses.
 * Usage: corners CASE
 */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

#define FAILS(call, error) (errno = 0, CHECK((long)(call) == -1 && errno == (error)))

enum { PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static _Atomic long mapped_pages;
static _Atomic bool is_over;

static size_t bytes_of(long pages)
{
	return (size_t)(pages * getpagesize());
}

static char *map(long pages)
{
	char *start = mmap(NULL, bytes_of(pages), PROT_READ | PROT_WRITE, PRIVATE, -1, 0);

	CHECK(start != MAP_FAILED);
	mapped_pages += pages;
	return start;
}

static void unmap(char *start, long pages)
{
	CHECK(munmap(start, bytes_of(pages)) == 0);
	mapped_pages -= pages;
}

static void wait_for_success(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static _Noreturn void report(void)
{
	free(malloc(1));
	dprintf(STDOUT_FILENO, "%d %zu\n", getpid(), bytes_of(mapped_pages));
	check_pause();
	exit(0);
}

static void failures(void)
{
	char *start = map(4);

	FAILS(mmap(NULL, 0, PROT_READ, PRIVATE, -1, 0), EINVAL);
	FAILS(mmap(NULL, -bytes_of(1), PROT_READ, PRIVATE, -1, 0), ENOMEM);
	FAILS(mmap(start, 1, PROT_READ, MAP_PRIVATE | MAP_FIXED, 999, 0), EBADF);
	FAILS(mmap(start, 1, PROT_READ, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
	FAILS(munmap(start + 1, bytes_of(1)), EINVAL);
	FAILS(munmap(start, 0), EINVAL);
	FAILS(syscall(SYS_munmap, start + 1, bytes_of(1)), EINVAL);
	FAILS(mremap(start, bytes_of(1), bytes_of(2), 0), ENOMEM);
	FAILS(mremap(start, bytes_of(4), 0, MREMAP_MAYMOVE), EINVAL);
	FAILS(sbrk(1L << 60), ENOMEM);
	FAILS(brk((void *)(1UL << 60)), ENOMEM);
}

/* Both of these leave the old mapping in place. */
static void copies(void)
{
	char *shared = mmap(NULL, bytes_of(2), PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(mremap(shared, 0, bytes_of(2), MREMAP_MAYMOVE) != MAP_FAILED);
	CHECK(mremap(map(3), bytes_of(3), bytes_of(3), MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) !=
	      MAP_FAILED);
	mapped_pages += 2 + 2 + 3;
}

static char *cache;

static void replace_cache(void)
{
	unmap(cache, 100);
	map(7);
}

/* This runs before the constructors of the library and of the allocator. */
static void before_everything(int argc, char **argv, char **environment)
{
	if (argc == 2 && !strcmp(argv[1], "fork_handler"))
		CHECK(pthread_atfork(replace_cache, NULL, NULL) == 0);
	if (argc < 2 || strcmp(argv[1], "early") != 0)
		return;
	unmap(map(5), 2);
	for (int i = 0; i < 1000; i++)
		unmap(map(1), 1);
}

__attribute__((section(".preinit_array"),
	       used)) static void (*const early)(int, char **, char **) = before_everything;

static void nothing(void)
{
}

static _Atomic int signals_handled;

static void on_alarm(int number)
{
	int saved_errno = errno;
	char *start = map(3);

	start = mremap(start, bytes_of(3), bytes_of(4), MREMAP_MAYMOVE);
	mapped_pages++;
	unmap(start, 3);
	CHECK(errno == saved_errno);
	signals_handled++;
}

static void *churn(void *unused)
{
	while (!is_over && signals_handled < 3000) {
		unmap(map(2), 2);
		free(malloc(2 << 20));
		free(malloc(3000));
	}
	return NULL;
}

static void handlers(void)
{
	pthread_t thread;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
	churn(NULL);
	pthread_join(thread, NULL);
	signal(SIGALRM, SIG_IGN);
}

static sigjmp_buf before_calls;

static void jump_back(int number)
{
	signals_handled++;
	siglongjmp(before_calls, 1);
}

/* A timer's handler leaves each of the wrappers by siglongjmp, as a timeout does. */
static void jumps(void)
{
	char *start = map(8);
	sigset_t blocked;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = jump_back }, NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	if (!sigsetjmp(before_calls, true))
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	while (signals_handled < 2000) {
		CHECK(mmap(start, bytes_of(8), PROT_READ, PRIVATE | MAP_FIXED, -1, 0) == start);
		CHECK(mremap(start, bytes_of(8), bytes_of(6), 0) == start);
		CHECK(munmap(start + bytes_of(4), bytes_of(2)) == 0);
		CHECK(syscall(SYS_munmap, start + bytes_of(2), bytes_of(2)) == 0);
		CHECK(brk(sbrk(0)) == 0);
	}
	signal(SIGALRM, SIG_IGN);
	CHECK(mmap(start, bytes_of(8), PROT_READ, PRIVATE | MAP_FIXED, -1, 0) == start);
	map(3);
	sigprocmask(SIG_SETMASK, NULL, &blocked);
	CHECK(sigismember(&blocked, SIGHUP) && !sigismember(&blocked, SIGALRM));
}

static void map_briefly(int number)
{
	unmap(map(1), 1);
	signals_handled++;
}

/* The heap's peak is 100 blocks of 100 bytes. The signals mostly interrupt the fast paths. */
static void marks(void)
{
	void *blocks[100];

	map(1);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = map_briefly }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	while (signals_handled < 3000) {
		for (int i = 0; i < 100; i++)
			blocks[i] = malloc(100);
		for (int i = 0; i < 100; i++)
			free(blocks[i]);
	}
	signal(SIGALRM, SIG_IGN);
}

static void remapped(void)
{
	char *start = map(1000);

	for (int i = 0; i < 60; i++, usleep(10000)) {
		start = mremap(start, bytes_of(mapped_pages), bytes_of(mapped_pages + 100),
			       MREMAP_MAYMOVE);
		CHECK(start != MAP_FAILED);
		mapped_pages += 100;
	}
}

static void replaced(void)
{
	char *start = map(1000);

	for (int i = 0; i < 60; i++, usleep(10000))
		CHECK(mmap(start, bytes_of(1000), PROT_NONE, PRIVATE | MAP_FIXED, -1, 0) == start);
}

/* The child's mappings are the parent's. */
static void after_vfork(void)
{
	map(1);
	/* NOLINTBEGIN(clang-analyzer-*fork) */
	pid_t child = vfork();

	if (!child) {
		unmap(map(7), 2);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	wait_for_success(child);
}

/* The child maps enough to make the first survey due. */
static void survey_after_vfork(void)
{
	/* NOLINTBEGIN(clang-analyzer-*fork) */
	pid_t child = vfork();

	if (!child) {
		map(5000);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	wait_for_success(child);
	map(5000);
}

static void in_child(void)
{
	char *start = map(10);
	pid_t child = fork();

	if (child) {
		wait_for_success(child);
		exit(0);
	}
	unmap(start + bytes_of(2), 3);
	map(20);
}

static void fork_handler(void)
{
	cache = map(100);
	in_child();
}

static void in_child_that_only_unmaps(void)
{
	char *start = map(2000);
	pid_t child = fork();

	if (child) {
		wait_for_success(child);
		exit(0);
	}
	for (long i = 0; i < 2000; i += 2)
		unmap(start + bytes_of(i), 1);
}

static void in_parent(void)
{
	char *start = map(10);
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();

		if (!child) {
			unmap(start, 10);
			map(3);
			_exit(0);
		}
		wait_for_success(child);
	}
	is_over = true;
	pthread_join(thread, NULL);
}

static void many(void)
{
	for (int i = 0; i < 60000; i++) {
		char *start = map(1);

		*start = 1;
		/* Neighbours that differ stay apart in the kernel too. */
		if (i % 2)
			CHECK(mprotect(start, 1, PROT_READ) == 0);
	}
}

static void too_many(void)
{
	for (int i = 0; i < 270000; i++)
		map(1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "failures", failures },
		{ "copies", copies },
		{ "early", nothing },
		{ "handlers", handlers },
		{ "jumps", jumps },
		{ "vfork", after_vfork },
		{ "vfork_survey", survey_after_vfork },
		{ "child", in_child },
		{ "child_unmaps", in_child_that_only_unmaps },
		{ "fork_handler", fork_handler },
		{ "marks", marks },
		{ "remapped", remapped },
		{ "replaced", replaced },
		{ "parent", in_parent },
		{ "many", many },
		{ "too_many", too_many },
	};

	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(cases[i].name, argv[1])) {
			cases[i].run();
			report();
		}
	}
	return 2;
}
