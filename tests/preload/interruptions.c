/* Signal handlers that cut into the fast paths, or stop a thread inside the allocator. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "preload/crew.h"

enum { BLOCKS = 64, BLOCK_BYTES = 32, SIGNALS = 2000, COLLECTIONS = 300, PATIENCE_SECONDS = 120 };

enum { HANDLER_BYTES = 500 };

static struct snapshot snapshot;
static _Atomic int signals_seen, stopped;
static _Atomic bool world_is_stopped, done;

/* Returns the blocks that it allocated. */
static int64_t churn_under(void (*handler)(int))
{
	static void *blocks[BLOCKS];
	struct itimerval often = { { 0, 200 }, { 0, 200 } };
	int64_t count = 0;

	/* Filling the thread's cache takes the allocator's locks, so no signal may come yet. */
	for (; count < BLOCKS; count++)
		blocks[count] = malloc(BLOCK_BYTES);
	signal(SIGALRM, handler);
	setitimer(ITIMER_REAL, &often, NULL);
	for (; signals_seen < SIGNALS; count++) {
		free(blocks[count % BLOCKS]);
		blocks[count % BLOCKS] = malloc(BLOCK_BYTES);
	}
	signal(SIGALRM, SIG_IGN);
	crew_snapshot(&snapshot);
	return count;
}

static void change_user(int number)
{
	signals_seen += setuid(getuid()) == 0;
}

static void a_handler_that_changes_user_disturbs_no_count(void)
{
	int64_t count = churn_under(change_user);
	const struct summary_row *row =
		ROW(&snapshot, TABLE_GLOBAL_BY_EVENT, .event_name = "memory/interruptions");

	assert_int_equal(row->count_alloc, count);
	assert_int_equal(row->current_bytes, BLOCKS * BLOCK_BYTES);
}

static void allocate(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): the fault is the point. */
	free(malloc(HANDLER_BYTES));
	signals_seen++;
}

/* The allocator bears this only because each size has its own list in the thread's cache. */
static void a_handler_that_allocates_is_mostly_counted_and_costs_others_nothing(void)
{
	free(malloc(HANDLER_BYTES));
	crew_snapshot(&snapshot);
	struct summary_row before = *snapshot_global(&snapshot);
	int64_t count = churn_under(allocate);
	int64_t blocks =
		snapshot_global(&snapshot)->lifetime_count_alloc - before.lifetime_count_alloc;
	int64_t bytes =
		snapshot_global(&snapshot)->lifetime_bytes_alloc - before.lifetime_bytes_alloc;

	assert_relations(&snapshot);
	/* A handler's count is lost only if it comes between the load and the store of a sum. */
	assert_in_range(blocks - count, signals_seen / 2, signals_seen);
	assert_int_equal(bytes, count * BLOCK_BYTES + (blocks - count) * HANDLER_BYTES);
}

static void stay_stopped(int number)
{
	stopped++;
	while (world_is_stopped)
		sched_yield(); /* NOLINT(bugprone-signal-handler): a bare system call */
	stopped--;
}

static void *take_arena_locks(void *unused)
{
	while (!done)
		free(malloc(5000));
	return unused;
}

static void *ask_for_dumps(void *unused)
{
	while (!done)
		raise(SIGUSR2);
	return unused;
}

static void a_collector_can_stop_the_world_during_dumps(void)
{
	pthread_t threads[2];

	/* Without a handler, the alarm ends a deadlock. */
	alarm(PATIENCE_SECONDS);
	signal(SIGPWR, stay_stopped);
	assert_int_equal(pthread_create(&threads[0], NULL, take_arena_locks, NULL), 0);
	assert_int_equal(pthread_create(&threads[1], NULL, ask_for_dumps, NULL), 0);
	for (int i = 0; i < COLLECTIONS; i++) {
		world_is_stopped = true;
		for (int k = 0; k < 2; k++) {
			pthread_kill(threads[k], SIGPWR);
			usleep(200);
		}
		while (stopped < 2)
			usleep(50);
		world_is_stopped = false;
		while (stopped)
			usleep(50);
	}
	done = true;
	for (int k = 0; k < 2; k++)
		pthread_join(threads[k], NULL);
	crew_snapshot(&snapshot);
	assert_true(((struct malloc_summary_row *)snapshot.tables[TABLE_MALLOC_SUMMARY].rows)
			    ->sample_ns);
}

static void allocate_under_a_lock(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): legal, since it interrupts nothing but pause. */
	free(malloc(5000));
	signals_seen++;
}

static void *idle_on_a_long_free_list(void *unused)
{
	static void *blocks[100000];

	for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
		blocks[i] = malloc(200);
	for (size_t i = 0; i < ARRAY_LENGTH(blocks); i += 2)
		free(blocks[i]);
	done = true;
	for (;;)
		pause();
	return unused;
}

static void a_handler_of_an_idle_program_may_allocate_during_a_dump(void)
{
	pthread_t thread;

	alarm(PATIENCE_SECONDS);
	signal(SIGTERM, allocate_under_a_lock);
	assert_int_equal(pthread_create(&thread, NULL, idle_on_a_long_free_list, NULL), 0);
	while (!done)
		usleep(100);
	for (int i = 0; i < 200; i++) {
		usleep(1000);
		pthread_kill(thread, SIGUSR2);
		usleep((useconds_t)i);
		/* NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it has a handler. */
		pthread_kill(thread, SIGTERM);
		while (signals_seen <= i)
			usleep(50);
	}
	crew_snapshot(&snapshot);
	assert_int_equal(
		ROW(&snapshot, TABLE_POOL, .pool = "idle_on_a_long_free_list")->count_alloc,
		100000 + 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		isolated_test(a_handler_that_changes_user_disturbs_no_count),
		isolated_test(a_handler_that_allocates_is_mostly_counted_and_costs_others_nothing),
		isolated_test(a_collector_can_stop_the_world_during_dumps),
		isolated_test(a_handler_of_an_idle_program_may_allocate_during_a_dump),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
