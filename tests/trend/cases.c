/*
 * Usage: cases NAME SECONDS kill|exit|stay
 *
 * Small programs whose memory goes wrong in a known way, on the clock of clock.h. With "stay", it
 * prints a line when the time is up, and waits for its input to end.
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"

enum { KIB = 1 << 10, MIB = 1 << 20, TICKS_PER_SECOND = 50, MOST_BLOCKS = 1 << 16 };

static long tick, last_tick;
static void *volatile kept;
static void *volatile blocks[MOST_BLOCKS];
static long block_count;

/* Each such function is one line that allocates, and no two can be merged. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ALLOCATOR(name)                                           \
	static __attribute__((noinline)) void *name(size_t bytes) \
	{                                                         \
		void *block = malloc(bytes);                      \
                                                                  \
		kept = memset(block, __LINE__, bytes);            \
		return kept;                                      \
	}

ALLOCATOR(load)
ALLOCATOR(creep)
ALLOCATOR(cache_put)
ALLOCATOR(parse_header)
ALLOCATOR(open_session)
ALLOCATOR(track)
ALLOCATOR(log_request)

__attribute__((noinline)) static char *map_pages(size_t bytes, int protection)
{
	kept = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return kept;
}

/* Serves a request that leaves nothing behind. Returns false when the time is up. */
static bool serve(void)
{
	clock_advance_to((double)++tick / TICKS_PER_SECOND);
	free(kept = malloc(48 * KIB));
	return tick < last_tick;
}

static void rest(void)
{
	while (serve())
		;
}

static void healthy(void)
{
	while (serve()) {
		free(blocks[tick % 50]);
		blocks[tick % 50] = cache_put(100 * KIB);
	}
}

static void late_leak(void)
{
	for (int i = 0; i < 200; i++)
		kept = malloc(MIB);
	while (serve())
		if (tick > last_tick * 4 / 7)
			creep(4000);
}

static void reservations(void)
{
	while (serve())
		map_pages(16 * MIB, PROT_NONE);
}

static void three_leaks(void)
{
	while (serve()) {
		cache_put(60 * KIB);
		parse_header(2400);
		open_session(2000);
		track(1400);
	}
}

/* Each path is another call stack. */
/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void descend(long path, int depth, size_t bytes)
{
	if (!depth) {
		creep(bytes);
	} else if (path & 1) {
		descend(path >> 1, depth - 1, bytes);
		__asm__ volatile("nop");
	} else {
		descend(path >> 1, depth - 1, bytes);
		__asm__ volatile("nop; nop");
	}
	__asm__ volatile("");
}

/* Each stack takes so few steps that it is steady by itself. */
static void few_steps_each(void)
{
	while (serve())
		if (tick % 10 == 0)
			descend(tick / 10, 6, 200 * KIB);
}

/* There are more stacks than can have a history. */
static void many_callers(void)
{
	while (serve())
		descend(tick, 10, 20 * KIB);
}

static void fragment(long count)
{
	void **large = malloc(count * sizeof(*large));

	for (long i = 0; i < count; i++) {
		large[i] = load(50000);
		open_session(32);
	}
	for (long i = 0; i < count; i++)
		free(large[i]);
	free(large);
}

static void fragmented(void)
{
	map_pages(512 * MIB, PROT_NONE);
	fragment(1500);
	rest();
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_done;

static void *fragment_in_turn(void *count)
{
	pthread_mutex_lock(&turn);
	fragment((long)count);
	pthread_mutex_unlock(&turn);
	pthread_barrier_wait(&all_done);
	pause();
	return NULL;
}

static void fragment_in_threads(unsigned threads, long count)
{
	pthread_t thread;

	pthread_barrier_init(&all_done, NULL, threads + 1);
	for (unsigned i = 0; i < threads; i++)
		pthread_create(&thread, NULL, fragment_in_turn, (void *)count);
	pthread_barrier_wait(&all_done);
	rest();
}

static void many_arenas(void)
{
	fragment_in_threads(7, 250);
}

static void one_large_arena(void)
{
	fragment_in_threads(1, 5500);
}

static void *play_tone(void *unused)
{
	char samples[48000];

	kept = memset(samples, 1, sizeof(samples));
	kept = NULL;
	pthread_barrier_wait(&all_done);
	return unused;
}

__attribute__((noinline)) static void start_tone(bool joins)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, play_tone, NULL))
		abort();
	pthread_barrier_wait(&all_done);
	if (joins)
		pthread_join(thread, NULL);
}

static void unjoined_threads(void)
{
	pthread_barrier_init(&all_done, NULL, 2);
	while (serve())
		start_tone(false);
}

static void joined_threads(void)
{
	pthread_barrier_init(&all_done, NULL, 2);
	while (serve())
		start_tone(true);
}

static void two_leaks(void)
{
	while (serve()) {
		memset(map_pages(64 * KIB, PROT_READ | PROT_WRITE), 1, 64 * KIB);
		creep(24 * KIB);
	}
}

static void within_mapping(void)
{
	char *next = map_pages(1024 * MIB, PROT_READ | PROT_WRITE);

	for (; serve(); next += 64 * KIB)
		memset(next, 1, 64 * KIB);
}

static void within_block(void)
{
	char *next = kept = malloc(256 * MIB);

	for (; serve(); next += 64 * KIB)
		memset(next, 1, 64 * KIB);
}

static void empty_container(void)
{
	while (block_count)
		free(blocks[--block_count]);
}

static void global_container(void)
{
	atexit(empty_container);
	for (int i = 0; i < 100; i++)
		blocks[block_count++] = cache_put(100 * KIB);
	while (serve())
		blocks[block_count++] = log_request(10 * KIB);
}

/* Each worker has a clock of its own, so they can run one after the other. */
static void work(bool leaks, long until_tick)
{
	pid_t pid = fork();

	if (pid) {
		waitpid(pid, NULL, 0);
		return;
	}
	last_tick = until_tick;
	while (leaks && serve())
		log_request(10 * KIB);
	if (!leaks)
		healthy();
	raise(SIGKILL);
}

static void replaced_worker(void)
{
	load(4 * MIB);
	work(false, last_tick);
	work(true, last_tick / 3);
	while (tick < last_tick / 3)
		serve();
	work(false, last_tick);
	rest();
}

static void idle_master(void)
{
	while (serve() && tick < 3 * TICKS_PER_SECOND)
		load(100 * KIB);
	work(false, last_tick);
}

#define CASE(name)          \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*play)(void);
} cases[] = {
	CASE(healthy),		CASE(late_leak),      CASE(reservations),
	CASE(three_leaks),	CASE(few_steps_each), CASE(many_callers),
	CASE(fragmented),	CASE(many_arenas),    CASE(one_large_arena),
	CASE(unjoined_threads), CASE(joined_threads), CASE(two_leaks),
	CASE(within_mapping),	CASE(within_block),   CASE(global_container),
	CASE(replaced_worker),	CASE(idle_master),
};

int main(int argc, char **argv)
{
	size_t i = 0;

	while (argc == 4 && i < sizeof(cases) / sizeof(*cases) &&
	       strcmp(argv[1], cases[i].name) != 0)
		i++;
	if (argc != 4 || i == sizeof(cases) / sizeof(*cases))
		return 2;
	last_tick = atol(argv[2]) * TICKS_PER_SECOND;
	cases[i].play();
	if (!strcmp(argv[3], "kill"))
		raise(SIGKILL);
	if (!strcmp(argv[3], "stay")) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	return 0;
}
