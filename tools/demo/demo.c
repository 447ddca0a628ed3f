/*
 * Usage: demo [SECONDS]
 *
 * What tools/run runs by default: a small server that knows nothing of heapledger. Readers queue
 * requests, and workers answer them from a cache. The cache is large but has a limit. The two
 * leaks are small: a login that fails never closes its session, and stays in a list for ever.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* Small functions stay apart here, as they would in a program of several files. */
#define SEPARATE __attribute__((noinline))

enum { PAIRS = 2, QUEUE_LENGTH = 256, REQUESTS_PER_SECOND = 8000, CACHE_ENTRIES = 4096 };
enum { REQUEST_BYTES = 600, PAGE_BYTES = 6000, SESSION_BYTES = 2000 };

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	char *requests[QUEUE_LENGTH];
	long added, taken;
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

struct failure {
	struct failure *older;
	char request[REQUEST_BYTES];
};

static struct {
	pthread_mutex_t lock;
	struct failure *failures;
} audit = { .lock = PTHREAD_MUTEX_INITIALIZER };

static char *_Atomic cache[CACHE_ENTRIES];
static char *_Atomic latest_session;
static long requests_per_thread;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static char *filled(char *block, size_t bytes)
{
	if (!block)
		abort();
	return memset(block, 'x', bytes);
}

static SEPARATE void cache_insert(long key)
{
	char *page = malloc(PAGE_BYTES);

	free(atomic_exchange(&cache[key % CACHE_ENTRIES], filled(page, PAGE_BYTES)));
}

static SEPARATE char *session_open(void)
{
	char *session = malloc(SESSION_BYTES);

	latest_session = filled(session, SESSION_BYTES);
	return session;
}

static SEPARATE void audit_failure(const char *request)
{
	struct failure *failure = malloc(sizeof(*failure));

	if (!failure)
		abort();
	memcpy(failure->request, request, REQUEST_BYTES);
	pthread_mutex_lock(&audit.lock);
	failure->older = audit.failures;
	audit.failures = failure;
	pthread_mutex_unlock(&audit.lock);
}

static SEPARATE bool handle_login(long user)
{
	char *session = session_open();

	if (user % 8 == 0)
		return false;
	free(session);
	return true;
}

static void *read_requests(void *name)
{
	double start = now();

	pthread_setname_np(pthread_self(), name);
	for (long i = 0; i < requests_per_thread; i++) {
		char *request = filled(malloc(REQUEST_BYTES), REQUEST_BYTES);

		while ((now() - start) * REQUESTS_PER_SECOND / PAIRS < (double)i)
			usleep(2000);
		pthread_mutex_lock(&queue.lock);
		while (queue.added - queue.taken == QUEUE_LENGTH)
			pthread_cond_wait(&queue.changed, &queue.lock);
		queue.requests[queue.added++ % QUEUE_LENGTH] = request;
		pthread_cond_broadcast(&queue.changed);
		pthread_mutex_unlock(&queue.lock);
	}
	return NULL;
}

static void *answer_requests(void *name)
{
	pthread_setname_np(pthread_self(), name);
	for (long i = 0; i < requests_per_thread; i++) {
		pthread_mutex_lock(&queue.lock);
		while (queue.added == queue.taken)
			pthread_cond_wait(&queue.changed, &queue.lock);
		long number = queue.taken++;
		char *request = queue.requests[number % QUEUE_LENGTH];

		pthread_cond_broadcast(&queue.changed);
		pthread_mutex_unlock(&queue.lock);
		if (!handle_login(number))
			audit_failure(request);
		cache_insert(number);
		free(request);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static char *const names[2 * PAIRS] = { "reader-1", "worker-1", "reader-2", "worker-2" };
	pthread_t threads[2 * PAIRS];

	/* Under Yama, this lets the script that started the demo scan it without being root. */
	prctl(PR_SET_PTRACER, getppid());
	requests_per_thread = (argc > 1 ? atol(argv[1]) : 3) * REQUESTS_PER_SECOND / PAIRS;
	for (int i = 0; i < 2 * PAIRS; i++) {
		if (pthread_create(&threads[i], NULL, i % 2 ? answer_requests : read_requests,
				   names[i])) {
			fputs("demo: cannot start a thread\n", stderr);
			return 1;
		}
	}
	for (int i = 0; i < 2 * PAIRS; i++)
		pthread_join(threads[i], NULL);
	printf("demo: answered %ld requests\n", PAIRS * requests_per_thread);
	return fflush(stdout) != 0;
}
