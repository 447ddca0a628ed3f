/* The calling thread's state, and its way into and out of the ledger's slow paths. */
#pragma once

#include <pthread.h>

#include "preload/state/process.h"
#include "preload/state/bucket_cache.h"

/* One for each recorded thread, in memory that a forked child finds wiped. */
struct local {
	struct sites sites;
	struct thread *thread; /* NULL in a forked child, and in the idle local */
	struct ledger *ledger;
	uint64_t tag_bias;
	ref thread_at;

	/* Under the process's lock. */
	struct local *next, *previous;
	pthread_t handle;
	pthread_t *handle_copy; /* the creator's variable, until it has been filled */
	int64_t id;
	void *routine, *argument;
};

enum caller_mode {
	CALLER_OUTSIDE,
	CALLER_COUNTING, /* may hold a lock: a signal handler must take none */
	CALLER_INTERNAL, /* allocations are heapledger's own, and are not counted */
	CALLER_PASSING,	 /* allocations are the backend's own, and get no header */
};

struct caller {
	struct local *local; /* never NULL: without a record, it is an idle local that stays zero */
	struct process *unrecorded_in; /* set once the thread has folded, or was refused a record */
	ref unrecorded_pool;
	uint32_t named_event;
	volatile enum caller_mode mode;
	unsigned char fold_delay; /* rounds of key destructors still to wait */
	bool is_forking;
	bool is_exiting; /* its key destructors have begun */
};

extern THREAD_LOCAL struct caller caller __attribute__((visibility("hidden")));

/*
 * Whether we may call the allocator for our own ends. jemalloc lists each thread that calls it, and
 * one that did so after its key destructors would stay listed for ever, by a dangling pointer.
 */
static inline bool caller_may_use_allocator(void)
{
	return !caller.is_forking && !caller.is_exiting;
}

/*
 * Starts the process's ledger and the thread's record if need be, and answers the alarm. Returns
 * false, and needs no caller_leave, if there is no ledger or the thread is inside already.
 */
bool caller_enter(struct actor *actor);
void caller_leave(void);

/* Enters and leaves, which makes the ledger and the thread's record if they are missing. */
bool caller_prepare(void);

/* The part of caller_enter that makes it safe to take locks. */
bool caller_mark_inside(void);

struct caller_pause {
	struct local *local;
	enum caller_mode mode;
};

/* Keeps the thread off the fast paths, in a mode in which nothing is counted. */
struct caller_pause caller_pause(enum caller_mode mode);
void caller_resume(struct caller_pause pause);

/* A record for a thread, or NULL. Between caller_enter and caller_leave. */
struct local *caller_make_local(struct process *process, ref pool, const char *name);

/* Folds a record and takes it back. `ran` is false if its thread could not be created. */
void caller_drop_local(struct process *process, struct local *local, bool ran);

/* Makes the record the calling thread's, until the last round of its key destructors. */
void caller_adopt(struct local *local);

/* For an address in a thread's descriptor. Returns 0 unless that thread came through our hooks. */
uintptr_t caller_routine_of_thread_at(uintptr_t address);

/* In a forked child. */
void caller_forget(void);
