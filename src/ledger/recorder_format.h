/*
 * The recorder's records: call stacks, history, mappings and what a child inherited. Any thread may
 * write them. Most are reused, so each has a way for readers to notice that.
 */
#pragma once

#include <stddef.h>

#include "ledger/format.h"

enum {
	MAX_STACK_DEPTH = 160,
	LIMIT_MODULES = 4096,
	BUILD_ID_BYTES = 64,
	MODULE_PATH_BYTES = 1024,
	HISTORY_EPOCHS = 192,
	LIMIT_SERIES = 256,
	LIMIT_RANGES = 1 << 18,
	LIMIT_FUNCTION_BYTES = 4 << 20,
	FUNCTION_TEXT_BYTES = 1024,
	/* An estimate of blocks is kept in these fractions of a block. */
	COUNT_UNIT = 256,
};

enum { MODULE_PATH_CAPACITY, MODULE_BUILD_ID_LENGTH, MODULE_HASH };

/* A file whose code is in a stack. It never changes. */
struct module_record {
	struct record record;
	int64_t file_bytes, file_mtime_ns; /* only without a build id; 0 if they are not known */
	unsigned char build_id[BUILD_ID_BYTES];
	char path[];
};

enum { FUNCTION_CAPACITY };

/* A function of an interpreted language. The text is its name and its file, each ending in 0. */
struct function_record {
	struct record record;
	char text[];
};

/*
 * The high bits are 1 + the module's serial, or 0, and the low bits are an address in its file.
 * With FRAME_IS_SOURCE, the high half has a function's ref instead, or 0, and the low half is a
 * line.
 */
typedef uint64_t frame_t;

/* The one frame of the stack of Python's objects that may have been reused by any line. */
#define PYTHON_REUSED_FUNCTION "(reused from a free list)"

#define FRAME_IS_SOURCE (UINT64_C(1) << 63)

static inline frame_t frame_of_source(ref function, uint32_t line)
{
	return FRAME_IS_SOURCE | (frame_t)function << 32 | line;
}

static inline ref frame_function_ref(frame_t frame)
{
	return (ref)((frame & ~FRAME_IS_SOURCE) >> 32);
}

enum { FRAME_OFFSET_BITS = 48, FRAMES_PER_BLOCK = 7 };

/* A piece of a stack's frames, innermost first. It has no list, and so no whole record header. */
struct frame_block {
	uint32_t kind;
	_Atomic ref next;
	_Atomic frame_t frames[FRAMES_PER_BLOCK];
};

enum { STACK_POOL, STACK_EVENT, STACK_KIND };

/* What a stack's figures count: sampled blocks or objects, or every mapping of one kind. */
enum stack_kind {
	STACK_OF_HEAP,
	STACK_OF_ANONYMOUS,
	STACK_OF_SHARED,
	STACK_OF_FILE,
	STACK_OF_OBJECT,
	STACK_KINDS
};

/* In square bytes. Objects are sampled even when every block has a stack. */
enum { OBJECT_VARIANCE_UNIT = 257 };

static inline bool stack_kind_is_mapping(enum stack_kind kind)
{
	return kind != STACK_OF_HEAP && kind != STACK_OF_OBJECT;
}

/* The id of a stack that sums up all those of its kind that were dropped. Readers show it as 0. */
enum { OTHER_STACK_ID = -1 };

/*
 * One call stack in one pool and event, with estimates from its samples.
 *
 * When every block has a stack, a thread that uses one often gets a lane: a further record of this
 * kind that it can write without atomics. A stack's figures are the sums of its own and its lanes'.
 */
struct stack {
	struct record record;
	_Atomic int64_t id; /* 0 while the record is spare or being filled */
	_Atomic uint64_t hash;
	struct shared_amount alloc;   /* in COUNT_UNIT, and in bytes */
	struct shared_amount current; /* by the one thread that needs no atomics; see `shared` */
	_Atomic int64_t samples;      /* not kept if they are exact */
	_Atomic int64_t variance;     /* of the current bytes, in the header's variance_unit */
	_Atomic int64_t largest_variance; /* of any one sample that it ever had */

	/*
	 * A peak or a reset does not visit the stacks. While a number here is not the header's, the
	 * stack has not changed since, so its current figures stand for those of that moment.
	 */
	_Atomic int64_t bytes_at_peak;
	_Atomic uint32_t peak_number, reset_epoch;

	struct gauge gauge;
	_Atomic ref frames;
	_Atomic uint16_t depth;
	_Atomic uint16_t is_complete;
	_Atomic int64_t inherited_bytes;
	_Atomic ref next_lane;
	_Atomic uint32_t pins;	     /* threads that are changing it, and STACK_IS_BEING_REPLACED */
	struct shared_amount shared; /* the rest of the current figures, which any thread adds to */
};

#define STACK_IS_BEING_REPLACED (UINT32_C(1) << 31)

static inline amount stack_level(const struct stack *stack)
{
	return amount_load(&stack->current) + amount_load(&stack->shared);
}

enum { LIFETIME_LOW, LIFETIME_HIGH, LIFETIME_LOW_BITS = 20 };

/* From version 3 on, this follows each stack. Blocks are in COUNT_UNIT, unless it says otherwise.
 */
struct stack_usage {
	_Atomic uint32_t generation; /* advances when the record passes to another stack */
	ref base;		     /* of a lane: its stack */
	ref thread;		     /* of a lane: the thread that writes it */
	uint32_t spare;
	_Atomic int64_t count_variance; /* of alloc, in square whole blocks */
	_Atomic int64_t temporary_count;
	/* The sum over the timed blocks of their weight times their lifetime in ns, in two parts.
	 */
	struct shared_amount lifetime;
	_Atomic int64_t timed_count;
	heir_t heir;
};

/* The epochs that all series share, in no order. Times are as in the header. */
struct timeline {
	struct record record;
	_Atomic uint32_t sequence; /* odd while the timeline or a series changes */
	struct epoch {
		_Atomic int64_t start_ns;
		_Atomic int64_t end_ns; /* 0 while the slot is free */
	} epochs[HISTORY_EPOCHS];
};

/* The subject is a row or a stack, or 0 while the record is spare. */
enum { SERIES_SUBJECT };

struct series_record {
	struct record record;
	int64_t peak_bytes;
	ref own_ref;
	struct extremes {
		_Atomic int64_t low_bytes; /* negative if the series began after this epoch */
		_Atomic int64_t high_bytes;
	} epochs[HISTORY_EPOCHS];
};

enum { RANGE_KIND, RANGE_STACK, RANGE_STACK_ID };

enum range_kind {
	RANGE_SPARE,
	RANGE_OF_PROGRAM,   /* a mapping that is in the figures of its stack */
	RANGE_OF_ALLOCATOR, /* an allocator other than glibc's has mapped it */
	/*
	 * A large block, perhaps inside an allocator's range. Each block that glibc gives its own
	 * mmap is one.
	 */
	RANGE_OF_BLOCK,
};

/* A range of addresses in use. It does not change until its record is spare again. */
struct range {
	struct record record;
	_Atomic uint64_t start, end;
	_Atomic uint64_t stamp; /* see struct range_change */
	_Atomic uint16_t stack_kind;
	_Atomic uint16_t page_shift; /* of huge pages, or 0 */
	_Atomic uint32_t stack_generation;
};

enum { INHERITED_POOL, INHERITED_EVENT };

/* The blocks of a pool and event, from before the fork, that this process has not freed. */
struct inherited {
	struct record record;
	struct shared_amount left;
};

/* Class 0 is for empty blocks, and class n for those of 2^(n - 1) to 2^n - 1 bytes. */
enum { SIZE_POWERS = 49 };

/* What version 3 added to the header, which had no room left. */
struct extension {
	struct record record;
	uint32_t is_light;
	/* The stacks and mappings from before the fork are not in this ledger yet. */
	_Atomic uint32_t inheritance_is_due;
	/* As the header's times. Each is 0 unless the library was attached, or is detached now. */
	_Atomic int64_t attach_ns, detach_ns;
	/* In light mode, these give the errors of the totals. Variances are as in struct stack. */
	_Atomic int64_t longest_period_bytes, samples_taken, variance, high_variance;
	_Atomic ref others[STACK_KINDS];   /* the stacks "(other)" */
	_Atomic uint32_t has_shared_level; /* so peak_bytes is the global row's exact high mark */
	char spare[16];
	/* See count/peak.h. Every call may write these, so they have a cache line of their own. */
	_Atomic int64_t shared_level_bytes, peak_bytes;
	char more_spare[112];
	struct size_power {
		_Atomic int64_t alloc_count, current_count; /* in COUNT_UNIT */
	} sizes[SIZE_POWERS];
};

/*
 * The NOTE_ANSWER that names the process's ancestors, nearest first, as "PID:TICKS PID:TICKS".
 * TICKS is the start time in /proc/PID/stat. It is written at the first fork or the first survey.
 */
#define ANSWER_ANCESTORS "ancestors"

_Static_assert(sizeof(struct range) == 64, "the format is fixed");
_Static_assert(sizeof(struct inherited) == 48, "the format is fixed");
_Static_assert(sizeof(struct module_record) == 112, "the format is fixed");
_Static_assert(sizeof(struct frame_block) == 64, "the format is fixed");
_Static_assert(sizeof(struct stack) == 192, "the format is fixed");
_Static_assert(sizeof(struct stack_usage) == 64, "the format is fixed");
_Static_assert(sizeof(struct extension) == 1040, "the format is fixed");
_Static_assert(offsetof(struct extension, shared_level_bytes) == 128, "it starts a cache line");
_Static_assert(sizeof(struct timeline) == 3112, "the format is fixed");
_Static_assert(sizeof(struct series_record) == 3120, "the format is fixed");
