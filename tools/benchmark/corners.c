/*
 * The costs that an average hides. Usage: corners MODE NUMBER [DIRECTORY]. It prints nanoseconds.
 * DIRECTORY holds 0.so, 1.so and so on, which are copies of one module.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heapledger.h"
#include "timing.h"

enum { WINDOW = 256, CALLS = 500000, MAX_CALLERS = 1024, PAGE = 4096 };

typedef char *caller_fn(size_t size, void *(*allocate)(size_t));

static caller_fn *callers[MAX_CALLERS];
static const char *directory;

static void open_modules(long count)
{
	for (long i = 0; i < count; i++) {
		char path[PAGE];

		snprintf(path, sizeof(path), "%s/%ld.so", directory, i);
		void *module = dlopen(path, RTLD_NOW);

		if (!module)
			abort();
		callers[i] = (caller_fn *)dlsym(module, "module_alloc_0");
	}
}

static double call_in_turn(long count)
{
	char *window[WINDOW] = { 0 };
	uint32_t random = 1;
	double start = now_ns();

	for (long i = 0, next = 0; i < CALLS; i++, next = next + 1 < count ? next + 1 : 0) {
		random = next_random(random);
		free(window[random >> 24]);
		window[random >> 24] = callers[next](small_size(random), malloc);
	}
	return (now_ns() - start) / CALLS;
}

static double modules(long count)
{
	open_modules(count);
	return call_in_turn(count);
}

/* Each page has a function that calls its second argument, as code from a JIT would. */
static double generated(long count)
{
#ifdef __x86_64__
	static const unsigned char code[] = { 0x50, 0xff, 0xd6, 0x59, 0xc3 };
#else
	static const uint32_t code[] = { 0xa9bf7bfd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0 };
#endif
	char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++)
		callers[i] = (caller_fn *)memcpy(pages + i * PAGE, code, sizeof(code));
	__builtin___clear_cache(pages, pages + count * PAGE);
	return call_in_turn(count);
}

/* A change of account and one block, in a thread that has used so many modules before. */
static double account(long count)
{
	enum { CHANGES = 20000 };

	open_modules(count);
	for (long i = 0; i < count; i++)
		free(callers[i](100, malloc));
	double start = now_ns();

	for (int i = 0; i < CHANGES; i++) {
		heapledger_set_account(i % 2 ? "one" : "other", "host");
		free(malloc(100));
	}
	return (now_ns() - start) / CHANGES;
}

static void map_pages(long count)
{
	for (long i = 0; i < count; i++)
		if (mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			 0) == MAP_FAILED)
			abort();
}

/* An mmap and a munmap, beside so many other mappings. */
static double mapping(long others)
{
	enum { PAIRS = 50000 };

	map_pages(others);
	double start = now_ns();

	for (int i = 0; i < PAIRS; i++)
		munmap(mmap(NULL, 16 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0),
		       16 * PAGE);
	return (now_ns() - start) / PAIRS;
}

/* The same in a program with a signal handler, whose signals the library defers. */
static double mapping_with_handler(long others)
{
	signal(SIGTERM, _Exit);
	return mapping(others);
}

/* A child that allocates once and calls exec, beside so many mappings. */
static double child(long mappings)
{
	enum { CHILDREN = 100 };

	map_pages(mappings);
	double start = now_ns();

	for (int i = 0; i < CHILDREN; i++) {
		if (!fork()) {
			free(malloc(100));
			execle("/bin/true", "true", NULL, (char *[]){ NULL });
			abort();
		}
		wait(NULL);
	}
	return (now_ns() - start) / CHILDREN;
}

static void *volatile kept;

/* NOLINTNEXTLINE(misc-no-recursion): each path is another stack. */
static __attribute__((noinline)) void branch(long depth)
{
	if (depth) {
		branch(depth - 1);
		kept = NULL;
		branch(depth - 1);
		kept = NULL;
	} else {
		free(malloc(100000));
	}
}

/* The same after blocks from 2^depth stacks. */
static double child_after_stacks(long depth)
{
	branch(depth);
	return child(0);
}

static _Noreturn void *idle(void *started)
{
	free(malloc(100));
	sem_post(started);
	for (;;)
		pause();
}

/* A dlopen and a dlclose of the module that the last argument names, beside so many threads. */
static double unload(long threads)
{
	enum { ROUNDS = 500 };
	pthread_attr_t small;
	sem_t started;

	sem_init(&started, 0, 0);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (long i = 0; i < threads; i++)
		if (pthread_create(&(pthread_t){ 0 }, &small, idle, &started) || sem_wait(&started))
			abort();
	double start = now_ns();

	for (int i = 0; i < ROUNDS; i++)
		dlclose(dlopen(directory, RTLD_NOW));
	return (now_ns() - start) / ROUNDS;
}

/* One step of a buffer that grows by pages to so many MiB. */
static double growth(long mebibytes)
{
	long steps = (mebibytes << 20) / PAGE;
	double start = now_ns();
	char *buffer = NULL;

	for (long step = 1; step <= steps; step++) {
		char *grown = realloc(buffer, step * PAGE);

		if (!grown)
			abort();
		buffer = grown;
		buffer[step * PAGE - 1] = 1;
	}
	free(buffer);
	return (now_ns() - start) / (double)steps;
}

/* A malloc and a free under so many further frames. */
/* NOLINTNEXTLINE(misc-no-recursion): the frames are what is measured. */
static __attribute__((noinline)) double deep(long frames)
{
	volatile double result;

	if (frames) {
		result = deep(frames - 1);
		return result;
	}
	double start = now_ns();

	for (int i = 0; i < CALLS / 5; i++)
		free(malloc(100));
	return (now_ns() - start) * 5 / CALLS;
}

static int compare_times(const void *first, const void *second)
{
	float a = *(const float *)first, b = *(const float *)second;

	return (a > b) - (a < b);
}

enum { SLOTS = 1 << 16, TIMED = 2 * CALLS };

static char *slots[SLOTS];

/* The time that one call in so many exceeds, in a heap that grows. It includes the clock's own. */
static double latency(long one_in)
{
	static float times[TIMED];
	uint32_t random = 1;

	for (int i = 0; i < TIMED; i += 2) {
		random = next_random(random);
		double start = now_ns();

		free(slots[random >> 16]);
		double middle = now_ns();

		slots[random >> 16] = malloc(small_size(random));
		times[i + 1] = (float)(now_ns() - middle);
		times[i] = (float)(middle - start);
	}
	qsort(times, TIMED, sizeof(*times), compare_times);
	return times[TIMED - TIMED / one_in];
}

/* The same after the heap's pages have been touched, so that page faults hide nothing. */
static double warm_latency(long one_in)
{
	for (uint32_t random = 2, i = 0; i < TIMED; i++) {
		random = next_random(random);
		free(slots[random >> 16]);
		slots[random >> 16] = memset(malloc(small_size(random)), 1, small_size(random));
	}
	return latency(one_in);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		double (*measure)(long number);
	} modes[] = { { "modules", modules },
		      { "generated", generated },
		      { "account", account },
		      { "mapping", mapping },
		      { "growth", growth },
		      { "deep", deep },
		      { "latency", latency },
		      { "handled", mapping_with_handler },
		      { "warm", warm_latency },
		      { "child", child },
		      { "stacks", child_after_stacks },
		      { "unload", unload } };

	for (size_t i = 0; argc >= 3 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			directory = argv[3];
			printf("%.2f\n", modes[i].measure(strtol(argv[2], NULL, 10)));
			return 0;
		}
	}
	fputs("usage: corners MODE NUMBER [DIRECTORY]\n", stderr);
	return 2;
}
