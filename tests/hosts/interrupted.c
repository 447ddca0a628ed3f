/*
 * Children that get a signal inside the library: the first at the first call of one of the
 * library's functions, the second at the second call, and so on. The first argument is the
 * function's offset in the library. Unlike other hosts, this one runs only under the library.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "breakpoint.h"
#include "heapledger.h"
#include "host.h"

enum { LEFT_IN_HANDLER = 7 };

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

/* Makes each kind of record. It ends with 100 of its own bytes live. */
static void make_every_record(void)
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
	interrupt_each_call(make_every_record, SIGTERM, LEFT_IN_HANDLER);
}

static void dump_signal(void)
{
	interrupt_each_call(make_every_record, SIGUSR2, 0);
}

/* In the remaining scenes a second thread works while the interrupted one is stopped. */
enum { WAS_STOPPED = 8 };

static _Atomic pid_t waiter_id;
static _Atomic bool waiter_has_started, waiter_is_done, is_armed;
static int start_pipe[2];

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

/* A garbage collector stops the other threads by a signal, and may then allocate and map memory. */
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
	heapledger_set_pool("collector");
	heapledger_event("event");
	for (int i = 0; i < 100; i++)
		churn(100000);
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
	CHECK(munmap(mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20) ==
	      0);
	is_armed = false;
	if (!waiter_has_started)
		_exit(0);
	join_thread(other);
	take(1 << 20);
	_exit(WAS_STOPPED);
}

static void stopped_world(void)
{
	while_stopped = map_while_stopped;
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop_until_mapped }, NULL);
	interrupt_each_call(be_stopped, SIGTERM, WAS_STOPPED);
}

static void stop_during_survey(void)
{
	while_stopped = grow_while_stopped;
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = acknowledge }, NULL);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop_until_acknowledged }, NULL);
	interrupt_each_call(be_stopped, SIGTERM, WAS_STOPPED);
}

SCENES(SCENE(exit_in_handler), SCENE(dump_signal), SCENE(stopped_world), SCENE(stop_during_survey));
