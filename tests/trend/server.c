/*
 * Usage: server SECONDS TICK_SECONDS kill|exit|stay SEED <PARTS
 *
 * A server whose memory follows a script. Each line of input is one part, with a thread of its own:
 *
 *     POOL FUNCTION LEAST_BYTES MOST_BYTES TURNOVER POINTS TIME BYTES TIME BYTES ...
 *
 * At each tick the part frees its oldest blocks, or gets more from FUNCTION, until it holds what
 * the line through the points says. It also replaces TURNOVER blocks, as a full cache does. With
 * "stay", it prints a line when the time is up, and goes on until it is killed or a minute passes.
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clock.h"

enum { MOST_PARTS = 64, MOST_POINTS = 4096, MOST_BLOCKS = 1 << 20, REQUEST_BYTES = 48 << 10 };

static struct part {
	char pool[16];
	void *(*get)(size_t bytes);
	long least_bytes, most_bytes, turnover, point_count, passed_points;
	unsigned seed;
	double times[MOST_POINTS], levels[MOST_POINTS];
	void **blocks;
	long added, freed;
	pthread_t thread;
} parts[MOST_PARTS];

static pthread_barrier_t tick;
static double now;
static bool is_over;

/* It keeps the compiler from dropping a block, making a tail call or merging the functions. */
#define KEPT(block)                                                           \
	__extension__({                                                       \
		void *kept = (block);                                         \
		__asm__ volatile("" : : "r"(kept), "i"(__LINE__) : "memory"); \
		kept;                                                         \
	})

static void *session_open(size_t bytes)
{
	return KEPT(malloc(bytes));
}

static void *cache_insert(size_t bytes)
{
	return KEPT(malloc(bytes));
}

static void *queue_push(size_t bytes)
{
	return KEPT(malloc(bytes));
}

static void *load_report(size_t bytes)
{
	return KEPT(malloc(bytes));
}

static void *fill_pages(size_t bytes)
{
	void *block = KEPT(malloc(bytes));

	return KEPT(memset(block, 1, bytes));
}

/* The array doubles whenever it is full, and the part never frees from it. */
static void *append_to_array(size_t bytes)
{
	static void *array;
	static size_t used, capacity = 4096;

	for (used += bytes; used > capacity; capacity *= 2) {
		array = KEPT(realloc(array, 2 * capacity));
	}
	return NULL;
}

static void *map_pages(size_t bytes)
{
	(void)!mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		    -1, 0);
	return NULL;
}

static void *wait_for_ever(void *unused)
{
	free(KEPT(malloc(1)));
	pause();
	return unused;
}

static void *start_thread(size_t bytes)
{
	pthread_t thread;

	(void)bytes;
	if (pthread_create(&thread, NULL, wait_for_ever, NULL))
		abort();
	pthread_setname_np(thread, "client");
	return NULL;
}

static const struct {
	const char *name;
	void *(*get)(size_t bytes);
} functions[] = {
	{ "session_open", session_open }, { "cache_insert", cache_insert },
	{ "queue_push", queue_push },	  { "load_report", load_report },
	{ "fill_pages", fill_pages },	  { "map_pages", map_pages },
	{ "start_thread", start_thread }, { "append_to_array", append_to_array },
};

static long blocks_wanted(struct part *part)
{
	while (part->passed_points + 2 < part->point_count &&
	       part->times[part->passed_points + 1] <= now)
		part->passed_points++;
	const double *time = &part->times[part->passed_points];
	const double *level = &part->levels[part->passed_points];
	double share = now < time[1] ? (now - time[0]) / (time[1] - time[0]) : 1;

	return (long)((level[0] + (level[1] - level[0]) * share) * 2 /
		      (double)(part->least_bytes + part->most_bytes));
}

static void serve(struct part *part)
{
	long wanted = blocks_wanted(part);

	free(KEPT(malloc(REQUEST_BYTES)));
	for (long replaced = 0; replaced < part->turnover || part->added - part->freed != wanted;) {
		if (part->added - part->freed < wanted) {
			long spread =
				rand_r(&part->seed) % (part->most_bytes - part->least_bytes + 1);

			part->blocks[part->added++ % MOST_BLOCKS] =
				part->get((size_t)(part->least_bytes + spread));
			continue;
		}
		if (part->added > part->freed)
			free(part->blocks[part->freed++ % MOST_BLOCKS]);
		replaced++;
	}
}

static void *play(void *argument)
{
	struct part *part = argument;

	pthread_setname_np(pthread_self(), part->pool);
	while (pthread_barrier_wait(&tick), !is_over) {
		serve(part);
		pthread_barrier_wait(&tick);
	}
	return NULL;
}

static bool read_part(struct part *part)
{
	char function[32];

	if (scanf("%15s %31s %ld %ld %ld %ld", part->pool, function, &part->least_bytes,
		  &part->most_bytes, &part->turnover, &part->point_count) != 6)
		return false;
	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
		if (!strcmp(function, functions[i].name))
			part->get = functions[i].get;
	for (long i = 0; i < part->point_count; i++)
		if (i == MOST_POINTS || scanf("%lf %lf", &part->times[i], &part->levels[i]) != 2)
			abort();
	part->blocks = mmap(NULL, MOST_BLOCKS * sizeof(void *), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return true;
}

static void run_until(double end, double tick_seconds)
{
	while (now < end - tick_seconds / 2) {
		now = clock_advance_to(now + tick_seconds);
		pthread_barrier_wait(&tick);
		pthread_barrier_wait(&tick);
	}
}

int main(int argc, char **argv)
{
	unsigned count = 0;

	if (argc != 5)
		return 2;
	while (count < MOST_PARTS && read_part(&parts[count]))
		count++;
	pthread_barrier_init(&tick, NULL, count + 1);
	for (unsigned i = 0; i < count; i++) {
		parts[i].seed = (unsigned)atoi(argv[4]) * MOST_PARTS + i;
		if (pthread_create(&parts[i].thread, NULL, play, &parts[i]))
			abort();
	}
	run_until(atof(argv[1]), atof(argv[2]));
	if (!strcmp(argv[3], "kill"))
		raise(SIGKILL);
	if (!strcmp(argv[3], "stay")) {
		puts("ready");
		fflush(stdout);
		run_until(now + 60, atof(argv[2]));
	}
	is_over = true;
	pthread_barrier_wait(&tick);
	for (unsigned i = 0; i < count; i++)
		pthread_join(parts[i].thread, NULL);
	return 0;
}
