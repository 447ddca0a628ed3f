/* The rows of the four tables that a scan for leaks fills. Without a scan, all four are empty. */
#pragma once

#include <stdint.h>

#include "report/snapshot.h"

struct scan_row {
	int64_t time_ns, pause_ns;
	int64_t found_count, found_bytes;
	int64_t expected_count, expected_bytes; /* the ledger's, with what was inherited */
	int64_t lost_count, lost_bytes;
	int64_t complete; /* 0 if other blocks were found than expected; nothing is then lost */
	int64_t suppressed_count, suppressed_bytes; /* not reached, and yet not counted as lost */
};

/*
 * No lost block points to a direct one. The blocks of a cycle point to each other, and no other
 * lost block points to them. The rest are indirect.
 */
enum leak_kind { LEAK_DIRECT, LEAK_INDIRECT, LEAK_CYCLE, LEAK_KINDS };

/* The lost blocks of one kind, stack and type. Largest first. */
struct leak_row {
	enum leak_kind kind;
	int64_t stack_id; /* null if none of them was sampled */
	const char *pool, *event_name, *type, *function, *file;
	int64_t line, count, bytes;
	int64_t estimated;   /* 1 if the split among stacks rests on samples */
	int64_t block_bytes; /* null unless all have one size */
	enum trend_kind trend;
	int64_t growth_bytes_per_second; /* its share of its stack's */
};

enum holder_kind {
	HOLDER_GLOBAL,
	HOLDER_THREAD_LOCAL,
	HOLDER_STACK,
	HOLDER_MAPPING,
	HOLDER_BLOCKS,
	HOLDER_SHARED,
	HOLDER_KINDS
};

/*
 * A root, or alike blocks below one. Each row is followed by the rows below it, and siblings come
 * largest first. Ids count from 1 in that order.
 */
struct holder_row {
	int64_t holder_id;
	int64_t parent_id; /* null for a root */
	enum holder_kind kind;
	/* Of blocks: the member that points to them, or NULL. A root always has one. */
	const char *name;
	const char *file; /* where a root is declared, or where blocks were allocated */
	int64_t line;
	const char *type;
	int64_t stack_id;     /* that allocated the most of the blocks, or that made the mapping */
	int64_t count, bytes; /* of this row alone; 0 for a root */
	int64_t retained_count, retained_bytes; /* with all the rows below it */
	const char *function;			/* of stack_id */
	int64_t line_percent; /* how much of the sampled bytes came from the line of stack_id */
	const char *module;   /* the file that a global is in */
	/* Of what it retains: its share of the growth of the stacks that allocated that. */
	enum trend_kind trend;
	int64_t growth_bytes_per_second;
};

/* Largest first. The row whose type is NULL has the blocks of no known type. */
struct type_row {
	const char *type;
	int64_t count, bytes, lost_bytes;
};

/* NULL if the snapshot has no scan. */
static inline const struct scan_row *snapshot_scan(const struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_SCAN].count ? snapshot->tables[TABLE_SCAN].rows : NULL;
}
