/* Programs with many busy threads, or with as large a ledger as there can be. */
#include <stdatomic.h>

#include "heapledger.h"
#include "host.h"

enum { ENTRIES = 1000, ENTRY_BYTES = 100000 };

static void *_Atomic cache[ENTRIES];

static void *replace_entries(void *seed)
{
	for (unsigned state = (uintptr_t)seed;;)
		free(atomic_exchange(&cache[rand_r(&state) % ENTRIES], malloc(ENTRY_BYTES)));
	return NULL;
}

/* The argument is the number of threads. It prints a line, and runs until its input ends. */
static void shared_cache(void)
{
	char byte;

	for (int i = 0; i < ENTRIES; i++)
		cache[i] = malloc(ENTRY_BYTES);
	for (long i = 0; i < number_argument(0); i++)
		start_thread(replace_entries, (void *)i);
	CHECK(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &byte, 1) >= 0);
}

enum { THREADS = 100, EVENTS = 10, ACCOUNTS = 1000 };

static pthread_barrier_t thread_is_done;

static void *use_every_account(void *unused)
{
	char name[16];

	for (int account = 0; account < ACCOUNTS; account++) {
		snprintf(name, sizeof(name), "%d", account);
		heapledger_set_account(name, name);
		for (int event = 0; event < EVENTS; event++) {
			snprintf(name, sizeof(name), "%d", event);
			heapledger_use_event(heapledger_event(name));
			churn(10);
		}
	}
	pthread_barrier_wait(&thread_is_done);
	for (;;)
		pause();
	return unused;
}

static void dump_of_full_ledger(void)
{
	CHECK(pthread_barrier_init(&thread_is_done, NULL, 2) == 0);
	for (int i = 0; i < THREADS; i++) {
		start_small_thread(use_every_account, NULL);
		pthread_barrier_wait(&thread_is_done);
	}
	long before = peak_resident_bytes();

	raise(SIGURG);
	CHECK(peak_resident_bytes() - before < 16 << 20);
}

SCENES(SCENE(shared_cache), SCENE(dump_of_full_ledger));
