/* Nothing creeps: not a mark under handoffs, nor memory under short-lived threads. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "heapledger.h"
#include "preload/crew.h"

enum { BATCH = 1000, BATCHES = 20, BLOCK_BYTES = 100, RING_BYTES = BATCHES * BATCH * BLOCK_BYTES };

static struct snapshot snapshot;

static struct pipeline {
	void *ring[BATCHES][BATCH];
	sem_t room, filled;
	long batches;
	pthread_t producer, consumer;
	_Atomic bool done;
} pipelines[2];

static void take(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		;
}

static void *produce(void *context)
{
	struct pipeline *line = context;

	pthread_setname_np(pthread_self(), "producer-1");
	for (long batch = 0; batch < line->batches; batch++) {
		take(&line->room);
		for (int i = 0; i < BATCH; i++)
			line->ring[batch % BATCHES][i] = malloc(BLOCK_BYTES);
		/* The ring fills once, so that the true peak is known. */
		for (int i = 0; batch >= BATCHES - 1 && i < (batch < BATCHES ? BATCHES : 1); i++)
			sem_post(&line->filled);
	}
	return NULL;
}

static void *consume(void *context)
{
	struct pipeline *line = context;

	pthread_setname_np(pthread_self(), "consumer-1");
	for (long batch = 0; batch < line->batches; batch++) {
		take(&line->filled);
		for (int i = 0; i < BATCH; i++)
			free(line->ring[batch % BATCHES][i]);
		sem_post(&line->room);
	}
	line->done = true;
	return NULL;
}

static void start(struct pipeline *line, long blocks)
{
	line->batches = blocks / BATCH;
	sem_init(&line->room, 0, BATCHES);
	sem_init(&line->filled, 0, 0);
	assert_int_equal(pthread_create(&line->producer, NULL, produce, line), 0);
	assert_int_equal(pthread_create(&line->consumer, NULL, consume, line), 0);
}

static void finish(struct pipeline *line)
{
	pthread_join(line->producer, NULL);
	pthread_join(line->consumer, NULL);
}

static struct summary_row producers_after(long blocks)
{
	start(pipelines, blocks);
	finish(pipelines);
	crew_snapshot(&snapshot);
	return *ROW(&snapshot, TABLE_POOL, .pool = "producer");
}

static void a_hundred_million_handoffs_leave_the_mark_where_a_million_did(void)
{
	struct summary_row early = producers_after(1000000), late = producers_after(100000000);

	assert_int_equal(late.count_free, 101000000);
	assert_int_equal(late.current_bytes, 0);
	assert_in_range(early.high_bytes - RING_BYTES, 0, early.high_bytes_error);
	assert_in_range(late.high_bytes - RING_BYTES, 0, late.high_bytes_error);
	assert_in_range(late.high_bytes_error, 0, 3 * crew_precision_bytes() * 3);
	assert_int_equal(find_handoff(&snapshot, "producer", "consumer").count, 101000000);
}

static void totals_are_exact_after_a_stream_of_dumps(void)
{
	const long blocks = 3000000;

	start(&pipelines[0], blocks);
	start(&pipelines[1], blocks);
	for (int round = 0; !pipelines[0].done || !pipelines[1].done; round++) {
		crew_snapshot(&snapshot);
		assert_relations(&snapshot);
		assert_int_equal(heapledger_dump(), 0);
		pthread_kill(round % 2 ? pipelines[0].producer : pipelines[1].consumer, SIGUSR2);
	}
	finish(&pipelines[0]);
	finish(&pipelines[1]);
	crew_snapshot(&snapshot);
	const struct summary_row *producers = ROW(&snapshot, TABLE_POOL, .pool = "producer");

	assert_int_equal(producers->bytes_alloc, 2 * blocks * BLOCK_BYTES);
	assert_int_equal(producers->bytes_free, 2 * blocks * BLOCK_BYTES);
	assert_int_equal(producers->threads_exited, 2);
	assert_in_range(producers->high_bytes - producers->high_bytes_error, 0, 2 * RING_BYTES);
	assert_int_equal(ROW(&snapshot, TABLE_POOL, .pool = "consumer")->count_free, 0);
}

static void *live_briefly(void *inherited)
{
	free(inherited);
	return malloc(BLOCK_BYTES);
}

static long mapped_pages_after(int threads)
{
	void *block = NULL;
	char text[128];

	for (int i = 0; i < threads; i++) {
		pthread_t thread;

		assert_int_equal(pthread_create(&thread, NULL, live_briefly, block), 0);
		pthread_join(thread, &block);
	}
	free(block);
	assert_true(os_read_file("/proc/self/statm", text, sizeof(text)) > 0);
	return strtol(text, NULL, 10);
}

static void ten_times_the_threads_take_no_more_memory(void)
{
	crew_ledger_bytes();
	long early_pages = mapped_pages_after(15000);
	size_t early_bytes = crew_ledger_bytes();

	assert_int_equal(mapped_pages_after(135000), early_pages);
	/* A bucket is retired after 65,534 owners. */
	assert_in_range(crew_ledger_bytes() - early_bytes, 0, 2 * 256);
	crew_snapshot(&snapshot);
	const struct summary_row *pool = ROW(&snapshot, TABLE_POOL, .pool = "live_briefly");

	assert_int_equal(pool->threads_exited, 150000);
	assert_int_equal(pool->count_free, 150000);
	assert_in_range(pool->high_bytes, BLOCK_BYTES, 3 * BLOCK_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		isolated_test(a_hundred_million_handoffs_leave_the_mark_where_a_million_did),
		isolated_test(totals_are_exact_after_a_stream_of_dumps),
		isolated_test(ten_times_the_threads_take_no_more_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
