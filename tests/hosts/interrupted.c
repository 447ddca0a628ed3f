/*
 * Children that get a signal inside the library: the first at the first call of one of the
 * library's functions, the second at the second call, and so on. The first argument is the
 * function's offset in the library. Unlike other hosts, this one runs only under the library.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "breakpoint.h"
#include "heapledger.h"
#include "host.h"

enum { LEFT_IN_HANDLER = 7, REAL_TIME_PRIORITY = 10 };

/* Prints how many children got the signal, and how many of those ended with the special status. */
static void interrupt_each_call(void (*work)(void), int signal_number, int special_status)
{
	Dl_info library;
	int status, calls = 0, special = 0;

	CHECK(dladdr(heapledger_find_api(), &library));
	while (signal_at_call(work, (uintptr_t)library.dli_fbase + number_argument(0), calls,
			      signal_number, &status)) {
		if (status && status != W_EXITCODE(special_status, 0)) {
			dprintf(STDOUT_FILENO, "wait status %#x at call %d\n", status, calls);
			exit(1);
		}
		special += status != 0;
		calls++;
	}
	CHECK(status == 0);
	dprintf(STDOUT_FILENO, "%d %d\n", calls, special);
}

static void *free_and_keep_200(void *foreign)
{
	free(foreign);
	CHECK(pthread_setname_np(pthread_self(), "worker") == 0);
	return take(200);
}

/* Makes each kind of record and takes each lock. It ends with 100 of its own bytes live. */
static void use_every_lock(void)
{
	take(100);
	void *orphan = join_thread(start_thread(free_and_keep_200, take(10)));

	heapledger_claim(orphan);
	heapledger_set_account("user", "host");
	free(orphan);
	heapledger_set_pool("pool");
	CHECK(setuid(getuid()) == 0);
	free(tallied(valloc(4096), 4096));
	heapledger_use_event(heapledger_event("event"));
	churn(1 << 20);
	heapledger_reset();
	heapledger_profile_switch(true, NULL, 0);
	heapledger_dump();
}

static void leave(int number)
{
	(void)number;
	if (!strcmp(arguments[1], "quick_exit"))
		quick_exit(LEFT_IN_HANDLER);
	_exit(LEFT_IN_HANDLER);
}

static void exit_in_handler(void)
{
	signal(SIGTERM, leave);
	interrupt_each_call(use_every_lock, SIGTERM, LEFT_IN_HANDLER);
}

static void dump_signal(void)
{
	interrupt_each_call(use_every_lock, SIGUSR2, 0);
}

/* In the remaining scenes a second thread wants the locks that the interrupted thread holds. */
enum { HAD_TO_WAIT = 8 };

static void *blocks[2];
static _Atomic pid_t waiter_id;
static _Atomic bool waiter_has_started, waiter_is_done, is_armed, had_to_wait;
static int start_pipe[2];

static void *wait_for_locks(void *unused)
{
	char byte;

	waiter_id = gettid();
	CHECK(read(start_pipe[0], &byte, 1) == 1);
	waiter_has_started = true;
	free(blocks[0]);
	heapledger_set_account("waiter", "host");
	churn(10);
	waiter_is_done = true;
	for (;;)
		pause();
	return unused;
}

static void start_waiter(void)
{
	CHECK(write(start_pipe[1], "", 1) == 1);
	while (!waiter_has_started)
		usleep(100);
}

/* Returns a field of a thread's stat file, by its number in proc(5). */
static const char *stat_field(pid_t thread, int number)
{
	static char text[1024];

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);
	int file = open(text, O_RDONLY);
	ssize_t length = read(file, text, sizeof(text) - 1);

	CHECK(length > 0 && close(file) == 0);
	text[length] = '\0';
	const char *field = strrchr(text, ')');

	for (int i = 2; i < number; i++)
		field = strchr(field, ' ') + 1;
	return field;
}

static void contend(int waiter_priority)
{
	CHECK(pipe(start_pipe) == 0);
	blocks[0] = take(1 << 20);
	blocks[1] = take(10);
	pthread_t waiter = start_thread(wait_for_locks, NULL);

	while (!waiter_id)
		usleep(100);
	if (waiter_priority)
		CHECK(!pthread_setschedparam(waiter, SCHED_FIFO,
					     &(struct sched_param){ waiter_priority }));
	is_armed = true;
	heapledger_unclaim(blocks[1]);
	heapledger_set_account("holder", "host");
	churn(10);
	is_armed = false;
	while (waiter_has_started && !waiter_is_done)
		usleep(100);
	if (had_to_wait)
		_exit(HAD_TO_WAIT);
}

static void await_lent_priority(int number)
{
	(void)number;
	if (!is_armed)
		return;
	for (start_waiter(); !waiter_is_done && !had_to_wait; usleep(100))
		had_to_wait = strtol(stat_field(gettid(), 18), NULL, 10) == -1 - REAL_TIME_PRIORITY;
}

static void contend_with_real_time_thread(void)
{
	contend(REAL_TIME_PRIORITY);
}

static void real_time_waiter(void)
{
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = await_lent_priority }, NULL);
	interrupt_each_call(contend_with_real_time_thread, SIGTERM, HAD_TO_WAIT);
}

static void forbid_waking(int number)
{
	(void)number;
	if (!is_armed)
		return;
	for (start_waiter(); !waiter_is_done && !had_to_wait; usleep(100))
		had_to_wait = *stat_field(waiter_id, 3) == 'S' && !waiter_is_done;
	forbid_call(SYS_futex, SECCOMP_RET_ERRNO | EPERM, 0);
}

static void contend_with_plain_thread(void)
{
	contend(0);
}

static void holder_may_not_wake(void)
{
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = forbid_waking }, NULL);
	interrupt_each_call(contend_with_plain_thread, SIGTERM, HAD_TO_WAIT);
}

/* A garbage collector stops the other threads by a signal, and may then map memory. */
static void *map_while_stopped(void *unused)
{
	const size_t bytes = 16 << 20;
	char byte;

	waiter_id = gettid();
	CHECK(read(start_pipe[0], &byte, 1) == 1);
	waiter_has_started = true;
	char *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	start = mremap(start, bytes, 2 * bytes, MREMAP_MAYMOVE);
	CHECK(munmap(start + bytes / 2, bytes) == 0);
	waiter_is_done = true;
	return unused;
}

static void stop_until_mapped(int number)
{
	(void)number;
	if (!is_armed)
		return;
	for (start_waiter(); !waiter_is_done;)
		usleep(100);
}

/* So much growth makes the first survey due. */
static void *grow_while_stopped(void *unused)
{
	char byte;

	churn(1 << 20);
	waiter_id = gettid();
	CHECK(read(start_pipe[0], &byte, 1) == 1);
	waiter_has_started = true;
	take(16 << 20);
	while (!waiter_is_done)
		usleep(100);
	return unused;
}

static void acknowledge(int number)
{
	(void)number;
	waiter_is_done = true;
}

/* The collector lets no thread go on until each has taken its signal. */
static void stop_until_acknowledged(int number)
{
	(void)number;
	if (!is_armed)
		return;
	start_waiter();
	while (*stat_field(waiter_id, 3) != 'S')
		usleep(100);
	for (CHECK(tgkill(getpid(), waiter_id, SIGURG) == 0); !waiter_is_done;)
		usleep(100);
}

static void *(*while_stopped)(void *unused);

static void be_stopped(void)
{
	CHECK(pipe(start_pipe) == 0);
	pthread_t other = start_thread(while_stopped, NULL);

	while (!waiter_id)
		usleep(100);
	is_armed = true;
	heapledger_event("event");
	take(1 << 20);
	is_armed = false;
	if (!waiter_has_started)
		_exit(0);
	join_thread(other);
	take(1 << 20);
	_exit(HAD_TO_WAIT);
}

static void stopped_world(void)
{
	while_stopped = map_while_stopped;
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop_until_mapped }, NULL);
	interrupt_each_call(be_stopped, SIGTERM, HAD_TO_WAIT);
}

static void stop_during_survey(void)
{
	while_stopped = grow_while_stopped;
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = acknowledge }, NULL);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop_until_acknowledged }, NULL);
	interrupt_each_call(be_stopped, SIGTERM, HAD_TO_WAIT);
}

SCENES(SCENE(exit_in_handler), SCENE(dump_signal), SCENE(real_time_waiter),
       SCENE(holder_may_not_wake), SCENE(stopped_world), SCENE(stop_during_survey));
