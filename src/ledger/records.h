/*
 * The writing side of a ledger. Nothing in this layer calls the allocator or knows about files, and
 * no thread waits for another.
 */
#pragma once

#include "ledger/shadow.h"

/* The name under which everything past a limit is counted. */
#define OVERFLOW_NAME "(other)"

struct ledger;

/*
 * Makes the ledger writable up to `end_bytes`, mapping a further segment and setting its origin
 * where needed. Several threads may call it at once. Returns false if there is no memory.
 */
typedef bool ledger_grow_fn(struct ledger *ledger, size_t end_bytes);

struct ledger {
	struct ledger_view view;
	amount precision;
	ledger_grow_fn *grow;
	struct row *global_row;
	struct extension *extension;
	ref overflow_pool;
	ref overflow_event;
	ref overflow_bucket;
	_Atomic ref account;		 /* of the threads that chose none */
	_Atomic int64_t threshold_bytes; /* passing it posts REQUEST_THRESHOLD; 0 for none */
	_Atomic int64_t full_until_ns;
	_Atomic ref index;
	enum { CHANGES_NOTHING, ENDS_WINDOWS, SHARES_LEVEL } at_second_thread;
	_Atomic bool notes_each_peak; /* these two are explained in count/peak.h */
	bool shares_level;
	struct shadow *_Atomic shadow; /* NULL until the first fork */
	_Atomic uint32_t forks_under_way;

	/* Keeps what follows off the cache lines that every call reads. */
	char rest_of_cache_line[LEDGER_UNIT_BYTES];
	struct spare_list spare_threads, spare_thread_events;
	_Atomic uint32_t threads_live;
	_Atomic uint32_t name_counts[NAME_KINDS];
	_Atomic uint32_t account_count, module_count;
	_Atomic uint32_t function_bytes;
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

/* Makes room for a record, or returns 0. Readers see the record once it is published. */
ref ledger_reserve(struct ledger *ledger, enum record_kind kind, size_t extra_bytes);
void ledger_publish(struct ledger *ledger, ref at);

/* Reserves and publishes a record that is valid while it is zero. */
ref ledger_add_record(struct ledger *ledger, enum record_kind kind);

/* For records that are reused. The first returns 0 if none is spare. */
ref ledger_take_spare(struct ledger *ledger, struct spare_list *list);
void ledger_give_spare(struct ledger *ledger, struct spare_list *list, ref at);

/* Call it after a change that a child of fork must know of. See ledger/shadow.h. */
static ALWAYS_INLINE void ledger_touch(const struct ledger *ledger, ref at, size_t bytes)
{
	struct shadow *shadow = atomic_load_explicit(&ledger->shadow, memory_order_acquire);

	if (unlikely(shadow))
		shadow_note_change(shadow, &ledger->view, at, bytes, &ledger->forks_under_way);
}
