/* Finds who holds memory, and the names of their call stacks. */
#pragma once

#include "cli/explain/explanation.h"
#include "cli/symbols/stack_names.h"

/* The lowest level from that time to the end. */
int64_t series_lowest_since(struct series series, int64_t time_ns);

int64_t series_highest_between(struct series series, int64_t from_ns, int64_t to_ns);

/* The holder of a series as it is at the end, with its trend and no rank. */
struct holder holder_of_series(const struct snapshot *snapshot, struct series series);

/* The same for a stack, whose trend is unknown if it has no series. */
struct holder holder_of_stack(const struct snapshot *snapshot, const struct stack_row *stack);

struct holder holder_of_mapping(const struct snapshot *snapshot, const struct mapping_row *mapping);

/* NULL for a pool or an event. */
static inline const struct call_stack *holder_call_stack(const struct holder *holder)
{
	return holder->stack   ? &holder->stack->stack :
	       holder->mapping ? &holder->mapping->stack :
				 NULL;
}

/*
 * Offers the stacks that hold `least_bytes` or more and are in no finding yet, unless their error
 * is as large as they are. In a process that has no stacks, it offers the pools.
 */
void holders_offer_largest(const struct explanation *explanation, struct finding *finding,
			   int64_t least_bytes);

/* Finds the names of the holders' stacks. Call it once all findings are there. */
void holders_name(struct explanation *explanation, struct name_request request);

struct frames {
	const struct stack_frame_row *rows;
	size_t count;
};

/* From the first frame that is the user's concern outwards. */
struct frames holder_frames(const struct snapshot *snapshot, const struct holder *holder);

/* A stack's bytes are an estimate, and none is shown above the exact total. */
void holders_limit_estimates(struct explanation *explanation);
