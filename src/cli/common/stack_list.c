#include "cli/common/stack_list.h"

#include "cli/common/array.h"
#include "report/tables.h"

static int compare_with_id(const void *id, const void *stack)
{
	return ORDER(*(const int64_t *)id, (*(struct call_stack *const *)stack)->id);
}

static int compare_stacks(const void *left, const void *right)
{
	return compare_with_id(&(*(struct call_stack *const *)left)->id, right);
}

struct stack_list stack_list_of(const struct snapshot *snapshot)
{
	size_t count = table_call_stack_count(snapshot);
	struct stack_list list = { cli_must(calloc(count + 1, sizeof(void *))), count };

	for (size_t i = 0; i < count; i++)
		list.stacks[i] = table_call_stack(snapshot, i);
	qsort(list.stacks, count, sizeof(void *), compare_stacks);
	return list;
}

struct call_stack **stack_list_find(struct stack_list list, int64_t id)
{
	return bsearch(&id, list.stacks, list.count, sizeof(void *), compare_with_id);
}
