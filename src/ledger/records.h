/*
 * The writing side of a ledger. Nothing in this layer calls the allocator or knows about files.
 * Functions that may take a lock say so. The caller must keep a signal handler from calling them
 * again on the same thread.
 */
#pragma once

#include "ledger/view.h"

/* The name under which everything past a limit is counted. */
#define OVERFLOW_NAME "(other)"

struct ledger;

/*
 * Makes the ledger writable up to `end_bytes`, mapping a further segment and setting its origin
 * where needed. Called under the registry lock. Returns false if there is no memory.
 */
typedef bool ledger_grow_fn(struct ledger *ledger, size_t end_bytes);

struct ledger {
	struct ledger_view view;
	amount precision;
	ledger_grow_fn *grow;
	struct row *global_row;
	ref overflow_pool;
	ref overflow_event;
	ref overflow_bucket;
	_Atomic ref account;		 /* of the threads that chose none */
	_Atomic int64_t threshold_bytes; /* passing it posts REQUEST_THRESHOLD; 0 for none */
	_Atomic int64_t full_until_ns;
	_Atomic ref index;
	bool windows_until_second_thread; /* see ledger_allow_windows */

	int64_t single_thread_peak_bytes;
	bool stacks_mark_peak; /* the stack table advances peak_number, and not the global row */

	/* Keeps the lock off the cache lines that every call reads. */
	char rest_of_cache_line[LEDGER_UNIT_BYTES];

	struct lock registry_lock;
	ref spare_threads;
	_Atomic ref spare_thread_events;
	uint32_t threads_live;
	uint32_t name_counts[NAME_KINDS];
	uint32_t account_count;
};

static ALWAYS_INLINE void *ledger_at(const struct ledger *ledger, ref at)
{
	return view_at(&ledger->view, at);
}

/* With one thread, intervals never overlap, and the capacities give exact marks. */
static inline bool ledger_is_single_threaded(const struct ledger_view *view)
{
	return view->header->threads_started <= 1;
}

void ledger_mark_degraded(struct ledger *ledger, enum degraded_flag degraded_flag);

/*
 * Whether growth has failed within the last second. Callers ask before they take the registry lock,
 * or a full ledger would cost a lock and a system call in every call of the allocator.
 */
bool ledger_is_full(const struct ledger *ledger);

/* Makes room for a record, which readers see once it is published. Hold the registry lock. */
ref ledger_reserve(struct ledger *ledger, enum record_kind kind, size_t extra_bytes);
void ledger_publish(struct ledger *ledger, ref at);

/* Reserves and publishes a record that is valid while it is zero. Takes the registry lock. */
ref ledger_add_record(struct ledger *ledger, enum record_kind kind);
