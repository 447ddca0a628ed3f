/* Heaps for the preloaded library to sample. Each scene ends in a dump, or in SIGKILL. */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/compiler.h"
#include "heapledger.h"
#include "scene.h"

/* Each site is an event of its own, so the ledger's exact rows tell what its stacks hold. */
enum { SITES = 300, THREADS = 4, MAX_BLOCKS = 1 << 20 };

static heapledger_event_t events[SITES];
static void *blocks[MAX_BLOCKS];

static void name_events(void)
{
	for (int site = 0; site < SITES; site++) {
		char name[16];

		snprintf(name, sizeof(name), "site%d", site);
		events[site] = heapledger_event(name);
	}
}

static void place(long index, size_t size)
{
	heapledger_use_event(events[index % SITES]);
	blocks[index] = realloc(blocks[index], size);
	CHECK(blocks[index]);
	heapledger_use_event(HEAPLEDGER_BY_MODULE);
}

static void release(long index)
{
	free(blocks[index]);
	blocks[index] = NULL;
}

/* From 1 byte to 8 KiB, evenly on a logarithmic scale. */
static size_t mixed_size(long seed)
{
	uint64_t bits = (uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15);

	return 1 + (bits >> 20) % (2U << (bits >> 40) % 13);
}

/* One turn through the sites is a whole number of periods, so a fixed distance would not do. */
static void periodic(char **arguments)
{
	for (long i = 0; i < SITES * 150; i++)
		place(i, 1024);
}

static void mixed_sizes(char **arguments)
{
	for (long i = 0; i < SITES * 400; i++) {
		place(i, mixed_size(i));
		if (i % 7 < 3)
			release(i / 2);
	}
}

static void resized(char **arguments)
{
	for (long round = 0; round < 4; round++)
		for (long i = 0; i < SITES * 300; i++)
			place(i, mixed_size(i + round * MAX_BLOCKS));
}

enum { BLOCKS_OF_THREAD = SITES * 100 };

static pthread_barrier_t barrier;

static void *exchange(void *number)
{
	long own = (long)number * BLOCKS_OF_THREAD;
	long other = ((long)number + 1) % THREADS * BLOCKS_OF_THREAD;

	for (long i = 0; i < BLOCKS_OF_THREAD; i++)
		place(own + i, mixed_size(own + i));
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < BLOCKS_OF_THREAD; i++)
		if (i % 7 < 3)
			release(other + i);
	return NULL;
}

static void freed_by_others(char **arguments)
{
	pthread_t threads[THREADS];

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (long i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, exchange, (void *)i));
	for (long i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

enum { BLOCKS_OF_SHORT_THREAD = 47 };

static void *allocate_and_exit(void *first)
{
	for (long i = 0; i < BLOCKS_OF_SHORT_THREAD; i++)
		place((long)first + i, 1000);
	return NULL;
}

/* A thread's first and last distances would bias the sites that come there. */
static void short_threads(char **arguments)
{
	for (long first = 0; first < SITES * 120; first += BLOCKS_OF_SHORT_THREAD) {
		pthread_t thread;

		CHECK(!pthread_create(&thread, NULL, allocate_and_exit, (void *)first));
		CHECK(!pthread_join(thread, NULL));
	}
}

/* Each burst drives the period up, and each pause lets it fall. */
static void bursts(char **arguments)
{
	for (long i = 0; i < SITES * 60; i++) {
		place(i, 400000 + 10 * mixed_size(i));
		if (i % (SITES * 10) == 0)
			usleep(250000);
	}
}

static void reset_midway(char **arguments)
{
	for (long i = 0; i < SITES * 20; i++)
		place(i, 10 * mixed_size(i));
	for (long i = 0; i < SITES * 20; i++)
		if (i % 7)
			release(i);
	CHECK(!heapledger_dump() && !heapledger_reset() && !heapledger_dump());
	for (long i = 0; i < SITES * 20; i++)
		place(i, mixed_size(i + 1));
	for (long i = 0; i < SITES * 10; i++)
		release(i);
}

static void every_function(char **arguments)
{
	for (long i = 0; i < 6000; i += 6) {
		blocks[i] = malloc(i % 5 ? mixed_size(i) : 0); // NOLINT(clang-analyzer-optin.*)
		blocks[i + 1] = calloc(3, mixed_size(i));
		blocks[i + 2] = aligned_alloc(64, 64 * mixed_size(i));
		blocks[i + 3] = valloc(mixed_size(i));
		blocks[i + 4] = strdup("text");
		CHECK(!posix_memalign(&blocks[i + 5], 256, mixed_size(i)));
	}
	for (long i = 0; i < 6000; i++)
		if (i % 5 == 1)
			release(i);
		else if (i % 5 == 2)
			blocks[i] = realloc(blocks[i], i % 7 ? mixed_size(i) : 0); // NOLINT
}

enum { PATH_BITS = 21, LARGE_BYTES = 60000 };

static void turn_right(long path, int depth);

/* The bits of `path` choose the frames, so each path is another stack. */
static NOINLINE void turn_left(long path, int depth) // NOLINT(misc-no-recursion)
{
	if (depth == PATH_BITS)
		blocks[0] = malloc(LARGE_BYTES);
	else
		(path >> depth & 1 ? turn_right : turn_left)(path, depth + 1);
	KEEP_FRAME();
}

static NOINLINE void turn_right(long path, int depth) // NOLINT(misc-no-recursion)
{
	turn_left(path, depth);
	KEEP_FRAME();
}

static NOINLINE void late_leak(long index)
{
	blocks[index] = malloc(20000);
	KEEP_FRAME();
}

/* Those that keep a block would fill the table, and each holds more than the leak does at first. */
static void many_stacks(char **arguments)
{
	const long paths = 1L << PATH_BITS;

	for (long path = 0, kept = 1; path < paths; path++) {
		turn_left(path, 0);
		if (path % 199)
			free(blocks[0]);
		if (path > paths - 200000 && path % 200 == 0)
			late_leak(kept++);
	}
	raise(SIGKILL);
}

static NOINLINE void hold_through_pause(void)
{
	blocks[0] = malloc(8 << 20);
	usleep(600000);
	release(0);
	KEEP_FRAME();
}

static void pause_then_free(char **arguments)
{
	hold_through_pause();
	usleep(300000);
	place(1, 1 << 20);
}

static double wall_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The level never leaves its window. Returns a time shortly before the last call. */
static double churn_for(double seconds)
{
	for (double end = wall_seconds() + seconds;;) {
		double now = wall_seconds();

		for (int i = 0; i < 50000; i++)
			free(malloc(24));
		if (now > end)
			return now;
	}
}

static void churn_until_killed(char **arguments)
{
	double before = churn_for(1.5);

	printf("%f %f\n", before, wall_seconds());
	fflush(stdout);
	usleep(300000);
	raise(SIGKILL);
}

/* The two calls of getppid mark the steady part for strace. */
static void steady(char **arguments)
{
	for (int round = 0; round < 2; round++) {
		churn_for(0.6);
		getppid();
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "periodic", periodic },
		{ "mixed_sizes", mixed_sizes },
		{ "resized", resized },
		{ "freed_by_others", freed_by_others },
		{ "short_threads", short_threads },
		{ "bursts", bursts },
		{ "reset_midway", reset_midway },
		{ "every_function", every_function },
		{ "many_stacks", many_stacks },
		{ "pause_then_free", pause_then_free },
		{ "churn_until_killed", churn_until_killed },
		{ "steady", steady },
		{ 0 },
	};

	CHECK(heapledger_is_active());
	name_events();
	scene_play(scenes, argv);
	return 0;
}
