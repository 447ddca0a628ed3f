/*
 * The one ranking of call stacks. It adds up those that are charged to the same source line,
 * whatever their callers, pools and events. Code without lines is added up by function, and code
 * without names by address. Uses no heap, and is safe in a signal handler.
 */
#pragma once

#include "report/charge.h"

enum stack_figure {
	/* These are of the heap's stacks and of Python's objects together. */
	LIVE_BLOCKS,
	LIVE_BYTES,
	ALLOCATED_BLOCKS,
	ALLOCATED_BYTES,
	PEAK_BYTES,	 /* what the stack held when the process was at its peak */
	INHERITED_BYTES, /* live blocks from before a fork */
	TEMPORARY_BLOCKS,
	/* These two are of the program's own mappings. */
	MAPPED_BYTES,
	RESIDENT_BYTES,
	STACK_FIGURES
};

/* What one stack adds to its line. */
struct stack_share {
	const struct call_stack *stack;
	int64_t value;
	int64_t error;	 /* the half-width of a 95% interval; 0 if exact or not known */
	int64_t samples; /* that the value rests on; negative if not known */
};

/* The value is 0 if the figure is null, or belongs to another table. */
struct stack_share stack_share_of(const struct snapshot *snapshot, const struct call_stack *stack,
				  enum stack_figure figure);

/* What a stack holds: its mapped bytes if it is of mappings, and otherwise its live bytes. */
struct stack_share stack_holding(const struct snapshot *snapshot, const struct call_stack *stack);

/* Adds up the errors of independent estimates. Zeroed, it is empty. */
struct error_sum {
	double squares, allowance;
};

void error_sum_add(struct error_sum *sum, int64_t error, int64_t samples);
int64_t error_sum_total(struct error_sum sum);

/* The mean lifetime of the freed blocks of several stacks. Zeroed, it is empty. */
struct lifetime_sum {
	double blocks, total_ns;
};

void lifetime_sum_add(struct lifetime_sum *sum, const struct stack_row *row);
int64_t lifetime_sum_mean_ns(struct lifetime_sum sum); /* FIGURE_NULL if none was timed */

struct ranked_line {
	const struct call_stack *stack; /* the largest, which has the function, file and line */
	int64_t value, error;
	const char *pool;		   /* NULL if its stacks are in several */
	const struct stack_share **shares; /* largest first */
	size_t share_count;
};

struct line_ranking {
	struct ranked_line *lines; /* largest first; none has the value 0 */
	size_t count;
	int64_t total;
};

/* The result is in the arena, and is empty if that has failed. */
struct line_ranking line_ranking_by(const struct snapshot *snapshot, enum stack_figure figure,
				    struct arena *arena);

/* The same for any value, such as lost bytes or a rate of growth. It points into `shares`. */
struct line_ranking line_ranking_of(const struct snapshot *snapshot,
				    const struct stack_share *shares, size_t count,
				    struct arena *arena);

/* The mappings' lines by resident bytes where those are known, and then by mapped bytes. */
struct line_ranking line_ranking_of_mappings(const struct snapshot *snapshot, struct arena *arena);

/* One sample of a small heap can weigh more than all of it. No estimate is shown above this. */
int64_t line_ranking_limit(const struct snapshot *snapshot, enum stack_figure figure);

/* The sum of another figure over the line's stacks. */
struct stack_share line_sum(const struct snapshot *snapshot, const struct ranked_line *line,
			    enum stack_figure figure);

/* Whether the line is known to hold something: its value is larger than its error. */
static inline bool line_is_significant(const struct ranked_line *line)
{
	return line->value > line->error;
}

/* Orders stacks by the line that they are charged to, and gives 0 for those of one line. */
int line_compare(const struct snapshot *snapshot, const struct call_stack *a,
		 const struct call_stack *b);
