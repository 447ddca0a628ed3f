/* Threads that meet in the recorder, and programs whose end only the ledger can tell. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "heapledger.h"
#include "scene.h"

enum { MAX_THREADS = 4000, KEPT_BLOCKS = 20000 };

static pthread_t threads[MAX_THREADS];
static long thread_count;
static pthread_barrier_t start_line;
static _Atomic bool is_over;

static void start_threads(const char *count, void *(*routine)(void *))
{
	pthread_attr_t small;

	thread_count = strtol(count, NULL, 10);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_barrier_init(&start_line, NULL, (unsigned)thread_count + 1);
	for (long i = 0; i < thread_count; i++)
		CHECK(!pthread_create(&threads[i], &small, routine, (void *)i));
	pthread_barrier_wait(&start_line);
}

static void join_threads(void)
{
	for (long i = 0; i < thread_count; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

static long sleeps_of_thread(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static _Atomic long sleeps;

static void *churn_large_blocks(void *unused)
{
	free(malloc(60000));
	pthread_barrier_wait(&start_line);
	long before = sleeps_of_thread();

	for (int i = 0; i < 8000; i++)
		free(malloc(60000 + i % 900));
	sleeps += sleeps_of_thread() - before;
	return unused;
}

/* Prints how often the threads slept while they allocated. */
static void convoy(char **arguments)
{
	start_threads(arguments[0], churn_large_blocks);
	join_threads();
	printf("%ld\n", sleeps);
}

static void *map(size_t bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	return start;
}

static void *map_and_unmap(void *unused)
{
	const size_t page = (size_t)getpagesize();

	pthread_barrier_wait(&start_line);
	for (int i = 0; i < 20; i++) {
		CHECK(!munmap(map(2 * page), 2 * page));
		CHECK(!munmap(mremap(map(2 * page), 2 * page, 16 * page, MREMAP_MAYMOVE),
			      16 * page));
	}
	map(page);
	return unused;
}

/* Each thread leaves one page mapped. */
static void mapping_threads(char **arguments)
{
	start_threads(arguments[0], map_and_unmap);
	join_threads();
	raise(SIGKILL);
}

static void *_Atomic kept[8][KEPT_BLOCKS];

static void *fill_and_empty(void *number)
{
	pthread_barrier_wait(&start_line);
	while (!is_over) {
		for (int i = 0; i < KEPT_BLOCKS; i++)
			kept[(long)number][i] = malloc(1000);
		for (int i = 0; i < KEPT_BLOCKS; i++)
			free(__atomic_exchange_n((void **)&kept[(long)number][i], NULL,
						 __ATOMIC_SEQ_CST));
	}
	return NULL;
}

/* The child prints its pid and the bytes that it has found in `kept`. */
static void fork_and_count(void)
{
	pid_t child = fork();
	long bytes = 0;

	if (child) {
		CHECK(waitpid(child, NULL, 0) == child);
		return;
	}
	for (int i = 0; i < 8 * KEPT_BLOCKS; i++)
		bytes += kept[i / KEPT_BLOCKS][i % KEPT_BLOCKS] ? 1000 : 0;
	free(malloc(1));
	dprintf(STDOUT_FILENO, "%d %ld\n", getpid(), bytes);
	_exit(0);
}

static void busy_forks(char **arguments)
{
	start_threads(arguments[0], fill_and_empty);
	for (int i = 0; i < 20; i++) {
		usleep(10000);
		fork_and_count();
	}
	is_over = true;
	join_threads();
}

static _Atomic bool has_freed, is_forking;
static pthread_t main_thread;

static void *free_then_end_in_fork(void *unused)
{
	pthread_barrier_wait(&start_line);
	for (int i = 0; i < KEPT_BLOCKS; i++) {
		if (i == KEPT_BLOCKS - 10) {
			for (has_freed = true; !is_forking;)
				usleep(100);
			pthread_setname_np(main_thread, "renamed");
		}
		free(__atomic_exchange_n((void **)&kept[0][i], NULL, __ATOMIC_SEQ_CST));
	}
	return NULL;
}

void _IO_list_lock(void);   // NOLINT(bugprone-reserved-identifier,cert-dcl*): it is glibc's.
void _IO_list_unlock(void); // NOLINT(bugprone-reserved-identifier,cert-dcl*)

/* fork takes this lock after its handlers have run. */
static void *hold_fork_back(void *unused)
{
	_IO_list_lock();
	is_over = true;
	usleep(200000);
	is_forking = true;
	join_threads();
	_IO_list_unlock();
	return unused;
}

/* A thread frees the main thread's blocks and exits, between fork's handlers and its system call.
 */
static void frees_during_fork(char **arguments)
{
	pthread_t holder;

	for (int i = 0; i < 2 * KEPT_BLOCKS; i++)
		kept[i / KEPT_BLOCKS][i % KEPT_BLOCKS] = malloc(1000);
	main_thread = pthread_self();
	start_threads("1", free_then_end_in_fork);
	while (!has_freed)
		usleep(100);
	CHECK(!pthread_create(&holder, NULL, hold_fork_back, NULL));
	while (!is_over)
		usleep(100);
	fork_and_count();
	CHECK(!pthread_join(holder, NULL));
}

/* It prints the time of its last call but a few, and is killed. */
static void quiet_after_burst(char **arguments)
{
	struct timespec now;

	for (int i = 0; i < 4000; i++)
		kept[0][i] = malloc(50000);
	for (int i = 0; i < 4000; i++)
		free(kept[0][i]);
	for (int i = 0; i < 600; i++) {
		if (i == 400)
			clock_gettime(CLOCK_REALTIME, &now);
		free(malloc(100));
		usleep(1000);
	}
	dprintf(STDOUT_FILENO, "%ld.%09ld\n", (long)now.tv_sec, now.tv_nsec);
	raise(SIGKILL);
}

static NOINLINE void make_temporary(void)
{
	free(malloc(100));
	KEEP_FRAME();
}

static NOINLINE void make_lasting(long i)
{
	kept[0][i] = malloc(3000);
	KEEP_FRAME();
}

static void *make_temporaries(void *unused)
{
	pthread_barrier_wait(&start_line);
	for (int i = 0; i < 400000; i++)
		make_temporary();
	return unused;
}

/* Each thread makes 400,000 temporaries. The main thread's blocks live for 0.3 s or more. */
static void temporaries(char **arguments)
{
	for (long i = 0; i < KEPT_BLOCKS; i++)
		make_lasting(i);
	start_threads(arguments[0], make_temporaries);
	join_threads();
	usleep(300000);
	for (long i = 0; i < KEPT_BLOCKS / 2; i++)
		free(kept[0][i]);
}

static void *make_lasting_blocks(void *unused)
{
	pthread_barrier_wait(&start_line);
	for (long i = 0; i < KEPT_BLOCKS; i++)
		make_lasting(i);
	return unused;
}

/* The thread that made the blocks does nothing after the reset. */
static void frees_after_reset(char **arguments)
{
	start_threads("1", make_lasting_blocks);
	join_threads();
	CHECK(!heapledger_reset());
	for (long i = 0; i < KEPT_BLOCKS; i++)
		free(kept[0][i]);
}

static NOINLINE void keep_empty_block(void)
{
	kept[0][0] = malloc(0); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
	KEEP_FRAME();
}

static void empty_blocks(char **arguments)
{
	for (int i = 0; i < 2000000; i++)
		keep_empty_block();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "convoy", convoy },
		{ "mapping_threads", mapping_threads },
		{ "busy_forks", busy_forks },
		{ "frees_during_fork", frees_during_fork },
		{ "quiet_after_burst", quiet_after_burst },
		{ "temporaries", temporaries },
		{ "frees_after_reset", frees_after_reset },
		{ "empty_blocks", empty_blocks },
		{ 0 },
	};

	CHECK(heapledger_is_active());
	scene_play(scenes, argv);
	return 0;
}
