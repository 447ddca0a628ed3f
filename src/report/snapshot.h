/*
 * The figures of one process at one moment, as tables. Every output is made from a snapshot, and
 * every snapshot from a ledger or from a JSON dump. Nothing in this layer uses the heap, stdio or
 * a lock, so all of it can run in a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "report/frame.h"

/*
 * An integer that is not known. Text that is not known is NULL. A time is in nanoseconds since
 * 1970, and 0 if it is not known.
 */
#define FIGURE_NULL INT64_MIN

/* The occasion of a snapshot. The library takes the first four, and the command the others. */
enum snapshot_reason {
	REASON_API,
	REASON_SIGNAL,
	REASON_THRESHOLD,
	REASON_EXIT,
	REASON_LIVE,
	REASON_DEAD,
	REASONS
};

enum process_state { PROCESS_RUNNING, PROCESS_DEAD, PROCESS_EXITED, PROCESS_STATES };

/* What a series in the history is of. */
enum series_scope {
	SERIES_GLOBAL,
	SERIES_POOL,
	SERIES_EVENT,
	SERIES_STACK,
	SERIES_MAPPING,
	SERIES_OBJECT,
	SERIES_RESIDENT, /* RSS */
	SERIES_MAPPED,	 /* the sum of the mappings */
	SERIES_OBJECTS,	 /* the sum of the objects */
	SERIES_SCOPES
};

/* TREND_NONE is the null of a column: nothing was judged. */
enum trend_kind { TREND_NONE = -1, TREND_UNKNOWN, TREND_STEADY, TREND_GROWING, TREND_KINDS };

/* One row of any of the twelve summary tables. A table uses the fields that are its columns. */
struct summary_row {
	int64_t thread_id;
	const char *pool;
	const char *user;
	const char *host;
	const char *event_name;

	int64_t count_alloc;
	int64_t count_free;
	int64_t bytes_alloc;
	int64_t bytes_free;
	int64_t low_count;
	int64_t current_count;
	int64_t high_count;
	int64_t low_bytes;
	int64_t current_bytes;
	int64_t high_bytes;
	int64_t high_bytes_error;

	int64_t thread_os_id;
	const char *thread_name;
	int64_t count_free_by_others;
	int64_t bytes_free_by_others;
	int64_t orphan_count;
	int64_t orphan_bytes;
	int64_t threads_live;
	int64_t threads_exited;
	int64_t inherited_free_count;
	int64_t inherited_free_bytes;
	int64_t high_ns;

	/* These may be unknown, as they are for a process of the first release. */
	int64_t current_bytes_error; /* not 0 if threads moved memory while it was being read */
	int64_t last_active_ns;
	int64_t inherited_count; /* blocks from before the fork that this process has not freed */
	int64_t inherited_bytes;
	int64_t high_realloc_bytes;
	int64_t mapped_bytes;	/* the sum of memory_mappings */
	int64_t resident_bytes; /* the kernel's RSS, as last read */
	int64_t high_resident_bytes;
	int64_t resident_ns;
	int64_t parent_pid;

	/*
	 * No columns: the sums since the process began, which no reset, exit or claim takes back.
	 * Set in the pool and global rows of a snapshot that was taken from a ledger.
	 */
	int64_t lifetime_count_alloc;
	int64_t lifetime_count_free;
	int64_t lifetime_bytes_alloc;
	int64_t lifetime_bytes_free;
	size_t ordinal; /* likewise: how many rows of its table the ledger made before this one */
};

/* Blocks that from_pool allocated and another thread, of to_pool, freed. */
struct handoff_row {
	const char *from_pool;
	const char *to_pool;
	int64_t count;
	int64_t bytes;
	int64_t lifetime_count; /* no columns, as above */
	int64_t lifetime_bytes;
};

/* Always one row; all null until the first sample. */
struct malloc_summary_row {
	int64_t allocated;
	int64_t active;
	int64_t mapped;
	int64_t resident;
	int64_t retained;
	int64_t metadata;
	int64_t sample_ns;
};

struct malloc_stats_row {
	const char *type;
	int64_t allocated;
	int64_t nmalloc;
	int64_t ndalloc;
	int64_t nrequests;
	int64_t sample_ns;
};

/* The parts of resident memory as the library estimates them. See report/resident_parts.h. */
enum resident_part {
	RESIDENT_LIVE_BLOCKS,
	RESIDENT_HEAPLEDGER,
	RESIDENT_ALLOCATOR_UNUSED,
	RESIDENT_OTHER,
	RESIDENT_PARTS
};

/* The parts as the command reads them from outside a running process. They add up to its RSS. */
enum outside_part {
	PART_HEAP_BLOCKS,
	PART_HEAP_UNUSED,
	PART_MAPPINGS,
	PART_THREAD_STACKS,
	PART_FILES,
	PART_HEAPLEDGER,
	PART_OTHER,
	OUTSIDE_PARTS
};

struct resident_row {
	const char
		*part; /* such as live_blocks in the first set, and "heap blocks" in the second */
	int64_t bytes; /* null if it cannot be told from the part "other" */
	int64_t estimated; /* 1 or 0 */
	int64_t sample_ns;
};

/* The most recent heap profiles, oldest first. */
struct profile_row {
	const char *path;
	int64_t time_ns;
};

struct variable_row {
	const char *variable_name;
	const char *value;
};

/* The figures are estimates, unless the variable heapledger_stacks is "all". */
struct stack_row {
	struct call_stack stack;
	int64_t count_alloc;
	int64_t bytes_alloc;
	int64_t current_count;
	int64_t current_bytes;
	int64_t current_bytes_error; /* the half-width of a 95% interval */
	int64_t bytes_at_peak;
	int64_t samples;
	int64_t complete;
	int64_t inherited_bytes;
	/* These are null before format 3. */
	int64_t count_alloc_error;
	int64_t count_temporary;  /* freed before their thread's next allocation */
	int64_t mean_lifetime_ns; /* of those that were freed; null if none was timed */
};

/* The blocks from one size to another, both included. The counts are estimates. */
struct size_row {
	int64_t low_bytes;
	int64_t high_bytes;
	int64_t count_alloc;
	int64_t current_count;
};

/* What one stack has mapped and not given back. An id of 0 comes once for each kind. */
struct mapping_row {
	struct call_stack stack;
	const char *kind; /* anonymous, shared or file */
	int64_t count;
	int64_t mapped_bytes;
	int64_t resident_bytes; /* null until the command has read it from outside */
};

/* A frame as JSON and SQL spell it. Everything else uses the stacks' own frames. */
struct stack_frame_row {
	int64_t stack_id;
	int64_t depth;
	const char *module;
	const char *build_id;
	int64_t offset;
	const char *function;
	const char *file;
	int64_t line;
	int64_t inlined; /* 1 if this was inlined into the next frame */
	const char *runtime;
};

/*
 * Bounds on the live bytes of one series during one epoch. The rows of a series are adjacent, in
 * the order of time, and leave no gap. The global series comes first.
 */
struct history_row {
	enum series_scope scope;
	const char *name; /* NULL for global, and for a stack that has no name yet */
	int64_t stack_id; /* null unless the scope is stack or mapping */
	int64_t start_ns, end_ns;
	int64_t low_bytes;
	int64_t high_bytes;
};

struct trend_row {
	enum series_scope scope;
	const char *name;
	int64_t stack_id;
	enum trend_kind trend;
	int64_t growth_bytes_per_second;
	int64_t since_ns;
};

/* One process of a tree. The figures of the heap are null if it has no ledger. */
struct process_row {
	int64_t pid;
	int64_t parent_pid; /* the process that started it, even if init has adopted it since */
	const char *command;
	enum process_state state;
	int64_t rss_bytes; /* this and the next are null unless it is running */
	int64_t pss_bytes;
	int64_t current_count;
	int64_t current_bytes;
	int64_t high_bytes;
	int64_t inherited_bytes;
	int64_t mapped_bytes;
	enum trend_kind trend;
	int64_t growth_bytes_per_second;
	int64_t start_ns;
	int64_t last_active_ns;
	int64_t in_total;  /* 1 if its blocks are in the current figures of the other tables */
	const char *title; /* what it has put in place of its arguments, as ps shows it; or NULL */
};

/* Each by-event table directly follows its total. */
enum table_id {
	TABLE_GLOBAL,
	TABLE_GLOBAL_BY_EVENT,
	TABLE_POOL,
	TABLE_POOL_BY_EVENT,
	TABLE_ACCOUNT,
	TABLE_ACCOUNT_BY_EVENT,
	TABLE_USER,
	TABLE_USER_BY_EVENT,
	TABLE_HOST,
	TABLE_HOST_BY_EVENT,
	TABLE_THREAD,
	TABLE_THREAD_BY_EVENT,
	TABLE_HANDOFFS,	      /* struct handoff_row */
	TABLE_MALLOC_SUMMARY, /* struct malloc_summary_row */
	TABLE_MALLOC_STATS,   /* struct malloc_stats_row */
	TABLE_RESIDENT,	      /* struct resident_row */
	TABLE_PROFILES,	      /* struct profile_row */
	TABLE_VARIABLES,      /* struct variable_row */
	TABLE_MODULES,	      /* struct module_row */
	TABLE_STACKS,	      /* struct stack_row, by rising id */
	TABLE_STACK_FRAMES,   /* struct stack_frame_row */
	TABLE_HISTORY,	      /* struct history_row */
	TABLE_TRENDS,	      /* struct trend_row */
	TABLE_MAPPINGS,	      /* struct mapping_row, by rising id */
	TABLE_PROCESSES,      /* struct process_row; empty unless the snapshot is of a tree */
	TABLE_OBJECTS,	      /* struct stack_row, by rising id */
	TABLE_SIZES,	      /* struct size_row, by rising size */
	TABLE_SCAN,	      /* this and the next three are in report/scan_rows.h */
	TABLE_LEAKS,
	TABLE_HOLDERS,
	TABLE_TYPES,
	TABLE_COUNT
};

/* The parts that take time to read, and that a view may do without. */
enum snapshot_omission {
	OMIT_STACKS = 1 << 0,	/* and the mappings, and the history of both */
	OMIT_HISTORY = 1 << 1,	/* and the trends */
	OMIT_ACCOUNTS = 1 << 2, /* the tables by account, user and host */
};

struct table {
	void *rows;
	size_t count;
};

/* All text is valid UTF-8, but may hold control characters and markup: see base/escape.h. */
struct snapshot {
	int64_t pid;
	const char *command;
	int64_t time_ns;
	int64_t start_ns; /* a dump has it only to the millisecond */
	int64_t reset_ns; /* 0 until a reset */
	enum snapshot_reason reason;
	const char *target;	/* how the user named it, as a shell word; or NULL */
	int64_t ledger_version; /* 1 has no stacks and no history; 0 if a dump does not say */
	unsigned omitted; /* snapshot_omission bits, which the caller sets before it is taken */
	/* How many rows had sums that contradict their marks, and were corrected. At rest, none. */
	int64_t clamps;
	/*
	 * If the caller sets this, only the largest stacks are read, up to so many frames in all,
	 * and the rest is summed under "(other)". Exact stacks that hold a block may take 5 times
	 * as many.
	 */
	size_t frame_budget;
	const struct resident_details *resident_details; /* NULL unless just read from outside */
	const char **warnings;
	size_t warning_count;
	struct table tables[TABLE_COUNT]; /* TABLE_GLOBAL has exactly one row */
	struct frame_set frames;
	struct arena arena; /* holds all of the above */
};

/* Declares `row`, and points it at each row of a table in turn. */
#define table_each(type, row, snapshot, id)                                     \
	for (__typeof__(type) *(row) = (snapshot)->tables[id].rows;             \
	     (row) && (row) < (__typeof__(type) *)(snapshot)->tables[id].rows + \
				      (snapshot)->tables[id].count;             \
	     (row)++)

/* Adds a figure that may be null or, in a damaged file, absurd. The sum stays within its type. */
static inline void figure_add(int64_t *sum, int64_t figure)
{
	if (figure > 0 && __builtin_add_overflow(*sum, figure, sum))
		*sum = INT64_MAX;
}

/* A pid alone does not tell: it is reused, kept across exec, and 1 in every container. */
bool snapshot_same_process(const struct snapshot *one, const struct snapshot *other);

static inline enum process_state snapshot_state(const struct snapshot *snapshot)
{
	return snapshot->reason == REASON_EXIT ? PROCESS_EXITED :
	       snapshot->reason == REASON_DEAD ? PROCESS_DEAD :
						 PROCESS_RUNNING;
}

static inline void snapshot_release(struct snapshot *snapshot)
{
	arena_release(&snapshot->arena);
	*snapshot = (struct snapshot){ 0 };
}

static inline const struct summary_row *snapshot_global(const struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_GLOBAL].rows;
}
