/* The state that all threads of the process share, with its ledger. */
#pragma once

#include "base/options.h"
#include "base/os.h"
#include "preload/state/sampling.h"
#include "preload/state/tag.h"
#include "store/store.h"

enum process_stage { STAGE_NEW, STAGE_STARTING, STAGE_READY, STAGE_FAILED };

enum { ANCESTORS_BYTES = 320 };

/* Times are of CLOCK_MONOTONIC_COARSE, and 0 before the first survey. See dump/survey.h. */
struct survey_plan {
	_Atomic int64_t due_ns, due_level_bytes;
	_Atomic bool is_under_way; /* it guards the rest */
	int64_t first_ns, cgroup_due_ns;
};

/*
 * It lies in memory that the kernel zeroes in any child, even one made by _Fork or a raw clone. So
 * a child cannot reach its parent's ledger.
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

	struct item_pool states; /* each thread's, by the serial of its record */
	/* The threads whose caches have gained a module since the last dlclose. */
	struct thread_state *_Atomic threads_with_code;

	struct store store;

	struct survey_plan survey;
	bool inherited_small_heap;
	_Atomic bool is_noting_ancestors, has_noted_ancestors;
	char ancestors[ANCESTORS_BYTES];
	struct recorder recorder;

	/* Answers that are costly to find: see process_recall. */
	struct memo_table memo_table;
	uint64_t memo_count;
	_Atomic uint64_t code_salt; /* it changes when code is unloaded */
	struct memo memos[];
};

/* The process in any stage, or NULL. In a child of fork it is the parent's struct, zeroed. */
struct process *process_current(void);

/* Makes a new struct the current one, in STAGE_STARTING. Returns NULL if another thread did. */
struct process *process_replace(struct process *old, size_t state_bytes, size_t memo_count);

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

/* What a memo is about. Hash one of these into its key. */
enum memo_topic {
	MEMO_STACK = 1,
	MEMO_CODE_PAGE,
	MEMO_IMAGE,
	MEMO_EVENT,
	MEMO_ROUTINE,
	MEMO_USER,
	MEMO_PYTHON_FRAME
};

/* The key for an answer about an address, which holds only until code is unloaded. */
static ALWAYS_INLINE uint64_t process_code_key(const struct process *process, enum memo_topic topic,
					       uint64_t address)
{
	return hash_add(atomic_load_explicit(&process->code_salt, memory_order_relaxed) +
				((uint64_t)topic << 56),
			address);
}

static ALWAYS_INLINE bool process_recall(struct process *process, uint64_t key, uint64_t *value)
{
	return memo_get(memo_table_entry(&process->memo_table, process->memos, key), key, value);
}

void process_remember(struct process *process, uint64_t key, uint64_t value);

/* The first returns NULL if there is no memory. */
struct scratch *process_take_scratch(struct process *process);
void process_give_scratch(struct process *process, struct scratch *scratch);

/* Copies the inherited stacks and ranges into the ledger, if that is still due. */
void process_finish_inheritance(struct process *process);

/* Sets the warning on a topic in every later summary; "" withdraws it. */
void process_warn(struct process *process, const char *topic, const char *format, ...)
	PRINTF_LIKE(3);

/*
 * Closes the history's open epoch if it has ended. It must come before a call changes any level.
 */
void process_keep_history(struct process *process);
