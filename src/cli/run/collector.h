/* Gathers the last figures of every process of one run. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "cli/run/inbox.h"

/* May keep the snapshot by moving it out and leaving zeros. `ledger` is its file's path, or "". */
typedef void collector_visit_fn(struct snapshot *snapshot, enum ending ending, const char *ledger,
				void *context);

struct collector {
	struct inbox inbox;
	collector_visit_fn *visit;
	void *context;
	pthread_t reader;
	bool has_reader;
	/* A thread holds it while it visits, since only one thread may name stacks at a time. */
	pthread_mutex_t busy;
	sem_t finishing;
	bool complete;
	bool all_have_ended; /* the caller may set this before collector_finish */
};

/*
 * Makes the inbox, and names it in the environment. Returns false after telling the user why.
 * With `wants_all`, it also hears of the programs that an exec has replaced.
 */
bool collector_open(struct collector *collector, bool wants_all, bool needs_socket);

/* From now until collector_finish, another thread may call `visit`. */
void collector_start(struct collector *collector, collector_visit_fn *visit, void *context);

/*
 * Removes the inbox, so that processes which outlive the run print their own summary, and visits
 * the remaining processes, if it was started. Returns false, after a warning, if figures were lost.
 */
bool collector_finish(struct collector *collector);
