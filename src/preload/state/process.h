/* The state that all threads of the process share, with its ledger. */
#pragma once

#include "base/options.h"
#include "base/os.h"
#include "preload/state/sampling.h"
#include "preload/state/tag.h"
#include "store/store.h"

enum process_stage { STAGE_NEW, STAGE_STARTING, STAGE_READY, STAGE_FAILED };

enum { ROUTINES_REMEMBERED = 32, USERS_REMEMBERED = 4, ANCESTORS_BYTES = 320 };

/* Times are of CLOCK_MONOTONIC_COARSE, and 0 before the first survey. See dump/survey.h. */
struct survey_plan {
	_Atomic int64_t due_ns, due_level_bytes;
	_Atomic bool is_under_way; /* it guards the rest */
	int64_t first_ns, cgroup_due_ns;
};

/*
 * It lies in memory that the kernel zeroes in any child, even one made by _Fork or a raw clone. So
 * a child inherits no lock, and cannot reach its parent's ledger.
 */
struct process {
	_Atomic uint32_t stage;
	uint64_t tag_bias; /* added to an owner id to make a tag */
	pid_t pid;	   /* a child of fork has it before it has a ledger */
	/*
	 * Set in a child of _Fork or clone, where one of the parent's threads may hold a heap lock.
	 */
	bool heap_may_be_locked;
	_Atomic bool finished;
	_Atomic bool side_stack_taken;
	_Atomic bool is_reading_stats;
	/* Rate-limited reads of allocator statistics wait until this time of CLOCK_MONOTONIC. */
	_Atomic int64_t next_stats_ns;
	struct lock profile_lock;
	struct lock output_lock;
	unsigned profile_count;

	struct lock lock; /* guards the fields from here up to `store` */
	struct thread_state *live_threads, *spare_threads;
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

	struct survey_plan survey;
	const struct inheritance *inheritance; /* NULL unless it came from fork */
	bool inherited_small_heap;
	_Atomic bool is_noting_ancestors, has_noted_ancestors;
	char ancestors[ANCESTORS_BYTES];
	struct recorder recorder;
};

/* The process in any stage, or NULL. In a child of fork it is the parent's struct, zeroed. */
struct process *process_current(void);

/* Makes a new struct the current one, in STAGE_STARTING. Returns NULL if another thread did. */
struct process *process_replace(struct process *old);

/* Whether the kernel can zero memory in children. Without that, the ledger must be private. */
bool process_is_wiped_on_fork(void);

/* Returns 0 if the program's seccomp filter forbids getpid. */
pid_t process_own_pid(void);

/* NULL unless it has a ledger already. */
struct process *process_peek(void);

static inline struct ledger *process_ledger(struct process *process)
{
	return &process->store.ledger;
}

/* Whether the caller is a vfork child, which shares its parent's memory. */
bool process_is_vfork_child(void);

/* Zeroed pages that children see wiped too, or NULL. The caller holds the process's lock. */
void *process_take_memory(struct process *process, size_t bytes);

/* Sets the warning on a topic in every later summary; "" withdraws it. */
void process_warn(struct process *process, const char *topic, const char *format, ...)
	PRINTF_LIKE(3);

/*
 * Closes the history's open epoch if it has ended. It must come before a call changes any level.
 * The caller is in MODE_COUNTING and holds no lock.
 */
void process_keep_history(struct process *process);
