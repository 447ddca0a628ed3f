#include "preload/sample/inherit.h"

#include "base/sort.h"
#include "ledger/registry.h"
#include "preload/dump/ancestors.h"
#include "preload/sample/frames.h"

static void add_buckets(struct ledger *ledger, const struct inheritance *from)
{
	for (struct inherited_bucket *bucket = from->buckets;
	     bucket < from->buckets + from->bucket_count; bucket++) {
		bucket->record = registry_inherited(
			ledger, registry_name(ledger, NAME_POOL, bucket->pool),
			registry_event(ledger, bucket->event, bucket->is_global));
		if (bucket->record)
			amount_add(&((struct inherited *)ledger_at(ledger, bucket->record))->left,
				   bucket->blocks);
		else
			ledger->view.header->knows_inherited = false;
	}
}

/* The modules get the serials that they had, so the frames stay as they are. */
static bool add_modules(struct ledger *ledger, const struct inheritance *from)
{
	for (size_t i = 0; i < from->module_count; i++)
		if (!frames_add_module(ledger, from->modules[i]))
			return false;
	return true;
}

static void add_stack(struct stack_table *table, struct inherited_stack *from, bool has_modules)
{
	struct stack_key key = from->key;

	key.pool = registry_name(table->ledger, NAME_POOL, from->pool);
	key.event = registry_event(table->ledger, from->event, from->is_global);
	from->handle = from->is_other || !has_modules ? stacks_other(table, key.kind) :
							stacks_find(table, &key);
	if (from->handle.at)
		stacks_resolve(table, from->handle, key.kind)->inherited_bytes += from->bytes;
}

static bool has_lower_name(const void *first, const void *second)
{
	return ((const struct stack_alias *)first)->name <
	       ((const struct stack_alias *)second)->name;
}

void inherit_start(struct process *process, struct inheritance *from)
{
	struct ledger *ledger = process_ledger(process);
	struct recorder *recorder = &process->recorder;
	bool has_modules = add_modules(ledger, from);

	process->inheritance = from;
	block_guide.inheritance = from;
	process->inherited_small_heap = from->has_small_heap;
	ledger->view.header->parent_pid = from->parent_pid;
	ledger->view.header->knows_inherited = from->is_known;
	ancestors_inherit(process, from->ancestors);
	add_buckets(ledger, from);
	for (size_t i = 0; i < from->stack_count; i++)
		add_stack(&recorder->stacks, &from->stacks[i], has_modules);
	sort_pointers(from->aliases, from->alias_count, has_lower_name);
	for (struct inherited_range *range = from->ranges; range < from->ranges + from->range_count;
	     range++) {
		range->change.stack =
			range->stack ? range->stack->handle : (struct stack_handle){ 0 };
		ranges_add(&recorder->ranges, &recorder->stacks, &range->change);
	}
}

struct inherited_bucket *inherit_find_bucket(const struct inheritance *inheritance, uint64_t tag)
{
	size_t low = 0, high = inheritance ? inheritance->bucket_count : 0;

	while (low < high) {
		struct inherited_bucket *bucket = &inheritance->buckets[(low + high) / 2];

		if (bucket->tag_bits == (uint32_t)tag)
			return bucket;
		if (bucket->tag_bits < (uint32_t)tag)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return NULL;
}

void inherit_note_free(struct process *process, uint64_t tag, uint64_t size)
{
	const struct inherited_bucket *bucket = inherit_find_bucket(process->inheritance, tag);

	if (bucket && bucket->record)
		amount_add_atomically(
			&((struct inherited *)ledger_at(process_ledger(process), bucket->record))
				 ->left,
			-one_block(size));
}

static const struct inherited_stack *find_stack(const struct inheritance *inheritance,
						uint64_t name)
{
	size_t low = 0, high = inheritance->alias_count;

	while (low < high) {
		const struct stack_alias *alias = inheritance->aliases[(low + high) / 2];

		if (alias->name == name)
			return alias->stack;
		if (alias->name < name)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return NULL;
}

void inherit_note_sample_free(struct process *process, uint64_t tag, struct stack_handle of_parent,
			      int64_t estimated_bytes)
{
	const struct inheritance *inheritance = process->inheritance;

	if (!inheritance)
		return;
	const struct inherited_stack *stack =
		find_stack(inheritance, stack_alias_name(tag, of_parent.id));

	/* The parent had dropped the stack. */
	if (!stack)
		stack = find_stack(inheritance, stack_alias_name(tag, (uint32_t)OTHER_STACK_ID));
	if (stack && stack->handle.at)
		stacks_resolve(&process->recorder.stacks, stack->handle, STACK_OF_HEAP)
			->inherited_bytes -= estimated_bytes;
}
