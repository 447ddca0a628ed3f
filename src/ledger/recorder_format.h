/*
 * The records that version 2 added: call stacks, history, mappings and what a child inherited. They
 * are written under the process's recorder lock. Most are reused, so each has a way for readers to
 * notice that.
 */
#pragma once

#include "ledger/format.h"

enum {
	MAX_STACK_DEPTH = 160,
	LIMIT_MODULES = 4096,
	BUILD_ID_BYTES = 64,
	MODULE_PATH_BYTES = 1024,
	HISTORY_EPOCHS = 192,
	LIMIT_SERIES = 256,
	LIMIT_RANGES = 1 << 18,
	/* An estimate of blocks is kept in these fractions of a block. */
	COUNT_UNIT = 256,
};

enum { MODULE_PATH_CAPACITY, MODULE_BUILD_ID_LENGTH };

/* A file whose code is in a stack. It never changes. */
struct module_record {
	struct record record;
	int64_t file_bytes, file_mtime_ns; /* only without a build id; 0 if they are not known */
	unsigned char build_id[BUILD_ID_BYTES];
	char path[];
};

/* The high bits are 1 + the module's serial, or 0. The low bits are an address in its file. */
typedef uint64_t frame_t;

enum { FRAME_OFFSET_BITS = 48, FRAMES_PER_BLOCK = 7 };

/* A piece of a stack's frames, innermost first. It has no list, and so no whole record header. */
struct frame_block {
	uint32_t kind;
	_Atomic ref next;
	_Atomic frame_t frames[FRAMES_PER_BLOCK];
};

enum { STACK_POOL, STACK_EVENT, STACK_KIND };

/* What a stack's figures count: sampled blocks, or every mapping of one kind. */
enum stack_kind { STACK_OF_HEAP, STACK_OF_ANONYMOUS, STACK_OF_SHARED, STACK_OF_FILE, STACK_KINDS };

/* The id of a stack that sums up all those of its kind that were dropped. Readers show it as 0. */
enum { OTHER_STACK_ID = -1 };

/* One call stack in one pool and event, with estimates from its samples. */
struct stack {
	struct record record;
	_Atomic int64_t id; /* 0 while the record is spare or being filled */
	uint64_t hash;
	struct shared_amount alloc; /* in COUNT_UNIT, and in bytes */
	struct shared_amount current;
	_Atomic int64_t samples;
	_Atomic int64_t variance;	  /* of the current bytes, in the header's variance_unit */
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
	char spare[24];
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

/* A range of addresses in use. The program keeps them in a tree, and readers use the list. */
struct range {
	struct record record;
	_Atomic uint64_t start, end;
	uint64_t stamp; /* see struct range_change */
	uint32_t stack_kind;
};

enum { INHERITED_POOL, INHERITED_EVENT };

/* The blocks of a pool and event, from before the fork, that this process has not freed. */
struct inherited {
	struct record record;
	struct shared_amount left;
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
_Static_assert(sizeof(struct timeline) == 3112, "the format is fixed");
_Static_assert(sizeof(struct series_record) == 3120, "the format is fixed");
