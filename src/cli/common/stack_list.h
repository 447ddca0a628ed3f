/* The call stacks of the heap and of the mappings, which share one series of ids. */
#pragma once

#include "report/snapshot.h"

struct stack_list {
	struct call_stack **stacks; /* by rising id, of which only 0 repeats; the caller frees it */
	size_t count;
};

struct stack_list stack_list_of(const struct snapshot *snapshot);

/* Its place in the list, or NULL. */
struct call_stack **stack_list_find(struct stack_list list, int64_t id);
