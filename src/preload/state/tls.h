/* What the library keeps for the calling thread. */
#pragma once

#include <pthread.h>

#include "preload/state/bucket_cache.h"
#include "preload/state/process.h"
#include "preload/sys/seccomp.h"
#include "preload/unwind/stack_memory.h"

/* One for each recorded thread, in memory that a forked child finds wiped. */
struct thread_state {
	struct thread *thread; /* NULL in a forked child, and in idle_state */
	struct ledger *ledger;
	uint64_t tag_bias;
	ref thread_at;

	struct process *process;
	struct last_stack *last_stack; /* NULL unless every block has a stack */

	struct thread_state *next_with_code; /* see struct process */
	_Atomic bool has_code;

	pthread_t handle;
	pthread_t *_Atomic
		handle_copy; /* the creator's variable, until a thread sets out to fill it */
	_Atomic uint32_t has_delivered_handle;
	void *routine, *argument;
	size_t stack_bytes;  /* 0 for a thread with the default attributes */
	seccomp_set filters; /* its creator's */

	/* It is last, because most threads use only its first few entries, and so only one page. */
	_Alignas(64) struct bucket_cache cache;
};

enum tls_mode {
	/* The thread is in the program's code, or in a hook that has not needed the slow path. */
	MODE_OUTSIDE,
	MODE_COUNTING,	 /* in the slow path: a signal handler must leave its record alone */
	MODE_INTERNAL,	 /* allocations are heapledger's own, and are not counted */
	MODE_IN_BACKEND, /* allocations are the backend's own, and get no header */
};

struct tls {
	struct thread_state *state; /* never NULL: without a record, it is idle_state */
	struct thread_sampler samplers[SAMPLED_KINDS];
	uint64_t random;
	struct stack_bounds stack_bounds;
	/*
	 * The process in which the thread must get no new record, since it has folded or was
	 * refused.
	 */
	struct process *unrecorded_in;
	ref unrecorded_pool;
	uint32_t named_event;
	volatile enum tls_mode mode;
	unsigned char fold_delay; /* rounds of key destructors still to wait */
	/* From just before a fork until it is over or, in the child, until that has a ledger. */
	bool has_shadow;
	bool is_in_own_arena; /* its blocks may come from an arena that the program has made */
	bool is_forking;
	bool is_exiting; /* its key destructors have begun */
};

/* The state of a thread that has no record. It stays zero, so no key in its cache matches. */
extern struct thread_state idle_state __attribute__((visibility("hidden")));

extern THREAD_LOCAL struct tls tls __attribute__((visibility("hidden")));

/*
 * Whether the library may call the allocator itself. jemalloc holds its locks during a fork. It
 * also keeps a list of the threads that call it, and one that did so after its key destructors
 * would stay in that list as a dangling pointer.
 */
static inline bool tls_may_use_allocator(void)
{
	return !tls.is_forking && !tls.is_exiting;
}

/* Enters MODE_COUNTING. Returns false from any mode but MODE_OUTSIDE. */
static ALWAYS_INLINE bool tls_mark_inside(void)
{
	if (tls.mode != MODE_OUTSIDE)
		return false;
	tls.mode = MODE_COUNTING;
	atomic_signal_fence(memory_order_seq_cst);
	return true;
}

static ALWAYS_INLINE void tls_mark_outside(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	tls.mode = MODE_OUTSIDE;
}

struct tls_pause {
	struct thread_state *state;
	enum tls_mode mode;
	uint64_t light_countdown_bytes;
};

/* Keeps the thread off the fast paths, in a mode in which nothing is counted. */
struct tls_pause tls_pause(enum tls_mode mode);
void tls_resume(struct tls_pause pause);

/* The pool of the thread that has entered the ledger. */
static inline ref tls_pool_of(struct actor actor)
{
	return actor.thread ? tls.state->thread->pool : actor.pool;
}

/* In a forked child. */
void tls_forget_state(void);

/* For the first call into the library, which is the first thread's. */
void tls_note_first_thread(void);

/* What is known of the calling thread's own stack, for the unwinder. */
static inline struct stack_bounds *tls_stack_bounds(void)
{
	if (unlikely(!tls.stack_bounds.top))
		stack_bounds_init(&tls.stack_bounds, false);
	return &tls.stack_bounds;
}
