/*
 * Lives the life that its arguments describe, for the tests of the command. It uses no stdio, so
 * with one thread every byte in its ledger comes from a step.
 *
 *   hold BYTES    allocate and keep           spike BYTES   allocate and free
 *   pause         write a line, then wait for a byte of input or its end
 *   become UID    change user                 chroot PATH   change root
 *   raise SIGNAL  send itself a signal        exit STATUS
 *   rename NAME   name this thread            map BYTES     map and write to memory
 *   fill BYTES    allocate, write and keep
 *   leave         end the main thread, and go on in another
 *   busy          start threads that allocate, free each other's blocks, exit and are replaced
 *   detach        fork, and go on in the child while the parent waits
 *   exec PATH...  replace the program
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 256, POOLS = 3, MAX_CALLS = 4000, MAX_BYTES = 20000, STATUS_BROKEN = 99 };

static _Atomic(void *) slots[SLOTS];
static void *volatile held;

static void require(int condition)
{
	if (!condition)
		_exit(STATUS_BROKEN);
}

static void *work(void *argument)
{
	static const char *const names[] = { "reader_1", "writer_2", "cleaner" };
	unsigned *seed = argument;

	for (int calls = rand_r(seed) % MAX_CALLS; calls; calls--) {
		_Atomic(void *) *slot = &slots[rand_r(seed) % SLOTS];
		size_t bytes = 1 + rand_r(seed) % MAX_BYTES;

		if (calls % 1000 == 0)
			pthread_setname_np(pthread_self(), names[rand_r(seed) % POOLS]);
		free(atomic_exchange(slot, realloc(atomic_exchange(slot, NULL), bytes)));
		free(malloc(bytes));
	}
	return NULL;
}

static void *replace_workers(void *seed)
{
	pthread_t worker;

	while (!pthread_create(&worker, NULL, work, seed))
		pthread_join(worker, NULL);
	_exit(STATUS_BROKEN);
}

static void start_busy_threads(void)
{
	static unsigned seeds[POOLS];
	pthread_t thread;

	for (int i = 0; i < POOLS; i++) {
		seeds[i] = getpid() + i;
		require(!pthread_create(&thread, NULL, replace_workers, &seeds[i]));
	}
}

static void take_step(const char *step, const char *value)
{
	require(value != NULL);
	long number = strtol(value, NULL, 10);

	if (!strcmp(step, "hold"))
		held = malloc(number);
	else if (!strcmp(step, "fill"))
		held = memset(malloc(number), 1, number);
	else if (!strcmp(step, "map"))
		held = mmap(NULL, number, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	else if (!strcmp(step, "spike"))
		free(malloc(number));
	else if (!strcmp(step, "become"))
		require(!setgid(number) && !setuid(number));
	else if (!strcmp(step, "chroot"))
		require(!chroot(value) && !chdir("/"));
	else if (!strcmp(step, "rename"))
		require(!pthread_setname_np(pthread_self(), value));
	else if (!strcmp(step, "raise"))
		raise((int)number);
	else
		exit(strcmp(step, "exit") ? STATUS_BROKEN : (int)number);
}

static void *live(void *argument)
{
	pthread_t thread;
	char byte;

	for (char **step = argument; *step; step++) {
		if (!strcmp(*step, "pause")) {
			require(write(STDOUT_FILENO, "\n", 1) == 1 &&
				read(STDIN_FILENO, &byte, 1) >= 0);
		} else if (!strcmp(*step, "busy")) {
			start_busy_threads();
		} else if (!strcmp(*step, "leave")) {
			require(!pthread_create(&thread, NULL, live, step + 1));
			pthread_exit(NULL);
		} else if (!strcmp(*step, "detach")) {
			if (fork())
				_exit(wait(NULL) < 0);
		} else if (!strcmp(*step, "exec")) {
			require(step[1] && execvp(step[1], step + 1) == 0);
		} else {
			take_step(step[0], step[1]);
			step++;
		}
	}
	exit(0);
}

int main(int argc, char **argv)
{
	live(argv + (argc > 0));
}
