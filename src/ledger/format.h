/*
 * The ledger's format: a header, then records that name each other by offset, so that another
 * process can read it, even after a SIGKILL. Records never move and are never freed.
 *
 * Ledgers of released versions must stay readable. Spare bytes are zero and may be given a meaning;
 * any other change needs a new LEDGER_VERSION and a reader for the old one.
 */
#pragma once

#include "base/amount.h"
#include "base/spare_list.h"
#include "ledger/store_fields.h"

#define LEDGER_MAGIC "heapldgr"

enum {
	/*
	 * Each version only adds to the one before. Version 2 added the stacks and the history, and
	 * version 3 the extension, the stacks' usage, and frames of source code.
	 */
	LEDGER_VERSION = 3,
	LEDGER_UNIT_BYTES = 64,
	LEDGER_MAX_BYTES = 256 << 20,

	LIMIT_THREADS = 16384, /* alive at once */
	LIMIT_POOLS = 1024,
	LIMIT_EVENTS = 4096,
	LIMIT_ACCOUNTS = 16384,

	NAME_BYTES = 128,
	THREAD_NAME_BYTES = 16,
	THREAD_BATCHES = 32,
};

/* A record's offset in the ledger, in units of LEDGER_UNIT_BYTES. 0 means no record. */
typedef uint32_t ref;

/*
 * Says whose a block is: the generation of its bucket in the high half, and the bucket's ref in the
 * low half. If the bucket's generation has advanced since, the block is an orphan: its thread has
 * exited.
 */
typedef uint64_t owner_id_t;

/* Generation 0 never has an owner. A bucket is retired before its generation wraps. */
enum { GENERATION_BITS = 16, LAST_GENERATION = (1 << GENERATION_BITS) - 1 };

enum record_kind {
	RECORD_BUCKET = 1,
	RECORD_THREAD_EVENT,
	RECORD_THREAD,
	RECORD_HANDOFF,
	RECORD_ROUTE,
	RECORD_ROW,
	RECORD_ACCOUNT,
	RECORD_NAME,
	RECORD_NOTE,
	/* The rest is in ledger/recorder_format.h. */
	RECORD_MODULE,
	RECORD_STACK,
	RECORD_TIMELINE,
	RECORD_SERIES,
	RECORD_RANGE,
	RECORD_INHERITED,
	/* These have no list. */
	RECORD_FRAMES,
	RECORD_FUNCTION,
	RECORD_EXTENSION,
	RECORD_KINDS
};

/*
 * The start of every record. It is written by the thread that makes the record, or that owns the
 * bucket or thread_event. The enum above each kind of record names the words of its key.
 */
struct record {
	uint32_t kind;
	uint32_t serial;       /* counts from 0 within the kind */
	ref older;	       /* the kind's list */
	_Atomic ref branch[2]; /* of a tree; the first links a spare record to the next */
	_Atomic uint32_t key[3];
};

enum name_kind { NAME_EVENT, NAME_POOL, NAME_USER, NAME_HOST, NAME_KINDS };

/* Key: name_kind and two words of the text's hash. */
struct name {
	struct record record;
	uint32_t is_global;		/* events: counted in no thread or account row */
	_Atomic int64_t threads_exited; /* pools: any exiting thread */
	char text[NAME_BYTES];
};

enum { ACCOUNT_USER, ACCOUNT_HOST };

struct account {
	struct record record;
};

/*
 * A row is one line of a summary table, and these are the kinds of row that threads share. An
 * orphan counts in the first two only.
 */
enum scope { SCOPE_GLOBAL, SCOPE_POOL, SCOPE_ACCOUNT, SCOPE_USER, SCOPE_HOST, SCOPES };

/*
 * Rows of these scopes are in no summary. Unless withdrawn, they only give a figure its history.
 * The sum of an interpreter's objects is its row's `reserved`.
 */
enum { SCOPE_RESIDENT = SCOPES, SCOPE_MAPPED, SCOPE_WITHDRAWN, SCOPE_OBJECTS };

/* The extremes of a number of bytes during the epoch of the history that is still open. */
struct gauge {
	_Atomic int64_t low_bytes, high_bytes;
	_Atomic ref series; /* 0 if it has none */
	ref next_row;	    /* the history's list of rows */
};

/* The subject is a pool, account, user or host. Event 0 is the total over events. */
enum { ROW_SCOPE, ROW_SUBJECT, ROW_EVENT };

/*
 * The high and low marks of a shared row. Its level, the live blocks and bytes, is summed from the
 * buckets. Any thread writes, with atomics. At all times:
 *
 * reserved - slack - frees waiting in batches <= level <= reserved
 */
struct row {
	struct record record;
	struct shared_amount reserved;	     /* the level, with each meter counted at its ceiling */
	struct shared_amount slack;	     /* the sum of the widths of the meters' windows */
	struct shared_amount high;	     /* the largest `reserved` */
	struct shared_amount low;	     /* the smallest */
	struct shared_amount widest;	     /* the largest `slack` */
	struct shared_amount alloc_capacity; /* see count/capacity.h */
	struct shared_amount free_capacity;
	struct shared_amount reset_free; /* the freed sums at the last reset; the resetter writes */
	_Atomic int64_t reached_bytes;	 /* a lower bound on the peak, ignoring unsent frees */
	struct gauge gauge;		 /* in the global and pool scopes */
};

/* Account 0 is for blocks that no thread owns. */
enum { ROUTE_POOL, ROUTE_ACCOUNT, ROUTE_EVENT };

/* One pool, account and event, with the shared rows in which their blocks count. */
struct route {
	struct record record;
	ref rows[SCOPES];
	ref total; /* the route of the same pool and account with event 0 */
	struct spare_list spare_buckets;
};

/*
 * Tracks the level (the live blocks and bytes) and the high and low marks of one thread's row.
 *
 * The meter reserves a window, from floor to ceiling, in the shared rows of its route, and does not
 * touch those rows while the level stays in the window. An interval is the time for which it uses
 * one route. The owner writes everything but `removed` and the reset_ fields.
 */
struct meter {
	amount room; /* top - level, which is how far the level can rise */
	amount span; /* top - max(low, floor); a free may raise `room` up to this */
	amount top;  /* min(high, ceiling) */
	amount ceiling;
	amount floor;
	amount removed_seen;	   /* the part of `removed` that is already out of the level */
	struct shared_amount high; /* of this interval */
	struct shared_amount low;
	struct shared_amount start;
	struct shared_amount past_high; /* of earlier intervals */
	struct shared_amount past_low;
	struct shared_amount removed; /* all that has left the row other than through the meter */
	struct shared_amount reset_level;
	struct shared_amount reset_free;
	struct shared_amount reset_by_others;
	_Atomic int64_t reset_thread_id; /* the thread that the reset_ fields belong to */
	_Atomic ref route;		 /* 0 between intervals */
};

/* Remote frees of one bucket's blocks, not yet sent to that bucket. The freeing thread writes. */
struct remote_batch {
	struct shared_amount sum;
	_Atomic owner_id_t owner_id;
	_Atomic uint32_t generation; /* the bucket's, throughout these frees */
	_Atomic ref handoff;
};

/* The owner writes, unless a field says otherwise. The record is reused after the exit fold. */
struct thread {
	struct record record;
	/* Any thread or process sets this to -1 to send the next call down the slow path. */
	_Atomic int32_t force_slow_path;
	_Atomic uint32_t reset_epoch;
	_Atomic int64_t id; /* 0 while the record is spare */
	amount unsent_room; /* what is left of unsent_budget */
	struct meter total;
	amount unsent_budget; /* how much its batches may hold together */
	amount sent_sum;      /* the remote frees that it has sent from its current pool */
	_Atomic int64_t os_id;
	_Atomic ref named_pool; /* any thread writes; copied to `pool` at the next call */
	ref pool;
	ref account;
	ref chosen_account; /* 0 means the process's account */
	ref thread_events;
	ref buckets;
	_Atomic ref index;		      /* the tree of its thread_events and buckets */
	_Atomic uint32_t holds;		      /* any thread writes; see count/thread_record.h */
	_Atomic char name[THREAD_NAME_BYTES]; /* any thread writes */
	/* An address in the last page or two of its stack. It is 0 in version 1. */
	_Atomic uint64_t stack_top;
	ref active_events; /* those of its thread_events that have a bucket */
	_Atomic uint32_t has_batches;
	_Alignas(LEDGER_UNIT_BYTES) struct remote_batch batches[THREAD_BATCHES];
};

enum { THREAD_EVENT_NAME };

/* A thread's row for one event. Of its buckets, one at a time takes new blocks. */
struct thread_event {
	struct record record;
	_Atomic ref thread; /* 0 while spare */
	ref next;
	ref bucket;
	ref next_active;
	_Alignas(LEDGER_UNIT_BYTES) struct meter meter;
};

/* Blocks that left a bucket other than by its owner's free. Any thread adds, with atomics. */
struct bucket_removals {
	struct shared_amount by_others; /* freed by another thread while they had an owner */
	struct shared_amount orphaned;	/* still live at their owner's exit, or when disowned */
	struct shared_amount orphans_freed;
	struct shared_amount orphans_claimed;
	struct shared_amount past_balanced; /* the part of the sums that is earlier owners' */
	struct shared_amount past_by_others;
	/* Freed while they had an owner, but sent after its exit had made them orphans. */
	struct shared_amount late;
};

/* A bucket's state: how many threads are changing it, two flags, and a count of finished changes.
 */
#define BUCKET_WRITERS ((UINT64_C(1) << 30) - 1)
#define BUCKET_IS_CLOSED (UINT64_C(1) << 30) /* its owner has exited */
#define BUCKET_FOLD_IS_DUE (UINT64_C(1) << 31)
#define BUCKET_ONE_CHANGE (UINT64_C(1) << 32)

/*
 * In a private copy of an ancestor's ledger (ledger/shadow.h), a record's heir is the record of the
 * process's own ledger that takes its inherited figures.
 */
typedef _Atomic uint64_t heir_t;

enum { BUCKET_ROUTE };

/*
 * The sums of one route, for one thread at a time. They only grow, and stay here when the owner
 * exits, so a reader cannot miss them or count them twice. The exit advances the generation, and
 * another thread may then take the bucket over. A route's common bucket has no owner, and any
 * thread adds to it with atomics.
 */
struct bucket {
	struct record record;
	struct shared_amount alloc;
	struct shared_amount free;
	/* Other threads read from here on at each free, so it is a cache line of its own. */
	_Atomic uint32_t generation;
	uint32_t unused[2];
	_Atomic ref thread_event; /* 0 without an owner */
	ref next;
	uint32_t is_common;
	_Atomic uint64_t state;
	struct shared_amount claimed;
	struct bucket_removals removals;
	_Atomic int64_t variance; /* in light mode, of its live bytes; as in struct stack */
	heir_t heir;
};

enum { HANDOFF_FROM, HANDOFF_TO };

/* Blocks that one pool allocated and another thread, of the same or another pool, freed. */
struct handoff {
	struct record record;
	struct shared_amount sum;
	struct shared_amount reset_sum;
};

enum note_kind { NOTE_WARNING, NOTE_VARIABLE, NOTE_PROFILE, NOTE_ANSWER };
enum { NOTE_KIND, NOTE_CAPACITY, NOTE_IS_BEING_WRITTEN };
enum { NOTE_NAME_BYTES = 24, NOTE_TEXT_BYTES = 1408 };

/* A named piece of text, which any thread may rewrite. One with no name is withdrawn. */
struct note {
	struct record record;
	_Atomic int64_t time_ns;
	char name[NOTE_NAME_BYTES];
	char text[];
};

/* What stops the ledger from being exact. These need no memory, so they can always be recorded. */
enum degraded_flag {
	DEGRADED_THREADS = 1 << 0,
	DEGRADED_POOLS = 1 << 1,
	DEGRADED_EVENTS = 1 << 2,
	DEGRADED_ACCOUNTS = 1 << 3,
	DEGRADED_FULL = 1 << 4,
	DEGRADED_REENTERED = 1 << 5,
	DEGRADED_UNCOUNTED = 1 << 6,
	DEGRADED_EXIT_PROFILE = 1 << 7,
	DEGRADED_SAMPLES = 1 << 8,
	DEGRADED_MAPPINGS = 1 << 9,
};

enum { SIZE_CLASSES = 3 }; /* small, large, huge */

/* The allocator's and the kernel's figures at one moment. A negative one is not known. */
struct allocator_stats {
	int64_t time_ns; /* 0 before the first */
	int64_t allocated, active, mapped, resident, retained, metadata;
	struct size_class_stats {
		int64_t allocated, nmalloc, ndalloc, nrequests;
	} classes[SIZE_CLASSES];
	int64_t has_classes;
	int64_t process_resident_bytes;
	int64_t process_anonymous_bytes;
	int64_t live_bytes;
	int64_t header_bytes;
	int64_t ledger_bytes;
};

enum { LONG_PERIODS = 4 };

static inline uint64_t long_period_bytes(unsigned index)
{
	return (UINT64_C(16) << 10) << 2 * index;
}

enum ledger_state { LEDGER_RUNNING, LEDGER_EXITED };

/* The program writes, except for the requests and the reset. */
struct ledger_header {
	char magic[8];
	uint32_t version;
	_Atomic uint32_t state;
	int64_t pid; /* as the process itself sees it */
	int64_t start_ns;
	int64_t start_boot_ns; /* CLOCK_BOOTTIME: tells a process from a later one with its pid */
	uint32_t is_forked;
	_Atomic ref used;
	char command[NAME_BYTES];
	_Atomic ref newest[16]; /* by record_kind */

	_Atomic uint32_t degraded_flags;
	_Atomic uint32_t requests_pending;
	_Atomic uint32_t requests_serving;
	_Atomic uint32_t reset_epoch;
	_Atomic int64_t reset_ns;
	_Atomic int64_t threads_started;
	int64_t precision_bytes;

	int64_t found_dead_ns;	     /* written by the first sweep that did */
	_Atomic uint32_t reset_turn; /* odd while a reset is under way */
	uint32_t has_collector; /* a `heapledger run` wants these figures before the file goes */
	struct store_fields store;

	/* These change often, so they start a cache line. */
	_Atomic int64_t high_ns;
	_Atomic int64_t high_bytes; /* roughly, for those who read the header alone */
	struct shared_amount unsent_budgets;
	struct shared_amount unsent_budgets_high;
	struct shared_amount inherited_free;

	/* The program fills the copy that is not current, and then increments the count. */
	_Atomic uint32_t allocator_stats_count;
	struct allocator_stats allocator_stats[2];

	/* These are zero in version 1. The times are of CLOCK_MONOTONIC_COARSE. */
	_Atomic int64_t last_active_ns;
	_Atomic int64_t open_epoch_ns;	 /* when the open epoch of the history began */
	_Atomic int64_t clock_offset_ns; /* from that clock to CLOCK_REALTIME, as last seen */
	_Atomic uint32_t peak_number;	 /* advances whenever the process is at a new peak */
	uint32_t variance_unit;		 /* of the stacks, in square bytes; 0 if they are exact */
	_Atomic int64_t high_realloc_bytes; /* the old block, if a realloc set the high mark */
	_Atomic int64_t mapped_bytes;	    /* the sum of the program's own mappings */
	/* The kernel's figures, and when they were read; 0 if they never were. */
	_Atomic int64_t resident_bytes, high_resident_bytes, resident_ns;
	int32_t parent_pid;	  /* when the ledger was made */
	uint16_t knows_inherited; /* 0 in a child of _Fork or clone, and in its descendants */
	uint16_t records_mappings;
	/* Set at precision 0 until the second thread starts. See ledger_allow_windows. */
	_Atomic uint32_t has_windows;
	/* For each long period of sampling: the newest stack when it last began. */
	_Atomic uint32_t last_stack_by_period[LONG_PERIODS];
	ref extension; /* 0 before version 3 */
};

_Static_assert(sizeof(struct record) == 32, "the format is fixed");
_Static_assert(sizeof(struct name) == 176, "the format is fixed");
_Static_assert(sizeof(struct row) == 192, "the format is fixed");
_Static_assert(sizeof(struct route) == 64, "the format is fixed");
_Static_assert(sizeof(struct thread) == 1472, "the format is fixed");
_Static_assert(sizeof(struct thread_event) == 320, "the format is fixed");
_Static_assert(sizeof(struct bucket) == 240, "the format is fixed");
_Static_assert(sizeof(struct handoff) == 64, "the format is fixed");
_Static_assert(sizeof(struct note) == 64, "the format is fixed");
_Static_assert(sizeof(struct ledger_header) == 896, "the format is fixed");

static ALWAYS_INLINE owner_id_t owner_id_of(ref bucket, uint32_t generation)
{
	return (owner_id_t)generation << 32 | bucket;
}

static ALWAYS_INLINE ref owner_id_bucket(owner_id_t owner_id)
{
	return (ref)owner_id;
}

static ALWAYS_INLINE uint32_t owner_id_generation(owner_id_t owner_id)
{
	return (uint32_t)(owner_id >> 32);
}
