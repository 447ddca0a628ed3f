/* The process's ledger: made on first need, in the program and again in each forked child. */
#pragma once

#include "base/options.h"
#include "preload/backend/header.h"
#include "store/store.h"

enum { ROUTINES_REMEMBERED = 32, USERS_REMEMBERED = 4 };

/*
 * Lies in memory that the kernel wipes in any child, even one made by _Fork or a raw clone. So a
 * child inherits no lock, and cannot reach its parent's ledger.
 */
struct process {
	_Atomic uint32_t stage;
	uint64_t tag_bias;	 /* a tag less its ticket */
	pid_t pid;		 /* a child of fork has it before it has a ledger */
	bool heap_may_be_locked; /* by a thread that did not come along into this child */
	_Atomic bool finished;
	_Atomic bool shelter_taken;
	_Atomic bool is_sampling;
	_Atomic int64_t next_sample_ns; /* CLOCK_MONOTONIC; until then the last sample must do */
	struct lock profile_lock;
	struct lock output_lock;
	unsigned profile_count;

	struct lock lock; /* for all from here to the store */
	struct local *live_locals, *spare_locals;
	char *slab;
	size_t slab_left_bytes;
	unsigned routine_count, user_count;
	struct {
		uintptr_t address;
		ref pool;
	} routines[ROUTINES_REMEMBERED];
	struct {
		uid_t uid;
		ref account;
	} users[USERS_REMEMBERED];

	struct store store;
};

/* The process, started if need be. NULL if it has no memory for a ledger, or is just starting. */
struct process *process_get(void);

/* The same, but a ledger that must be made now gets no file. */
struct process *process_get_to_finish(void);

/* NULL unless it has a ledger already. */
struct process *process_peek(void);

static inline struct ledger *process_ledger(struct process *process)
{
	return &process->store.ledger;
}

/* For a process that could not be started. */
const char *process_why_uncounted(void);

/* Whether the caller is a vfork child, which shares its parent's memory. */
bool process_is_borrowed(void);

/* The child's side of fork. */
void process_note_fork(void);

/* Whether this process, or one that it descends from, can have made the tag. */
bool process_may_have_issued(uint64_t tag);

/* A tag's ticket, or 0 for a block that is inherited or not counted. */
ticket_t process_ticket(struct process *process, uint64_t tag);

/* Zeroed memory that children see wiped too, or NULL. Under the process's lock. */
void *process_take_memory(struct process *process, size_t bytes);

/* Sets the warning on a topic in every later summary; "" withdraws it. */
void process_warn(struct process *process, const char *topic, const char *format, ...)
	PRINTF_LIKE(3);
