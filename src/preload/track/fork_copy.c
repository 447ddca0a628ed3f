#include "preload/track/fork_copy.h"

#include <string.h>

#include "count/bucket.h"
#include "preload/dump/allocator_stats.h"
#include "preload/sample/inherit.h"

struct copying {
	struct process *process;
	struct ledger *ledger;
	struct inheritance *to;
	struct arena arena;
	const char **names; /* by serial, copied when first needed */
	size_t name_count;
	struct inherited_stack **stacks; /* by serial; NULL for one that holds nothing */
};

static size_t count_of(const struct ledger *ledger, enum record_kind kind)
{
	const struct record *newest = view_newest(&ledger->view, kind);

	return newest ? (size_t)newest->serial + 1 : 0;
}

static const char *copy_name(struct copying *copying, ref at)
{
	const struct name *name = ledger_at(copying->ledger, at);
	size_t serial = name->record.serial;

	if (serial >= copying->name_count)
		return arena_text(&copying->arena, name->text);
	if (!copying->names[serial])
		copying->names[serial] = arena_text(&copying->arena, name->text);
	return copying->names[serial];
}

static bool is_global(const struct copying *copying, ref event)
{
	return ((const struct name *)ledger_at(copying->ledger, event))->is_global;
}

static struct inherited_bucket describe_bucket(struct copying *copying, uint32_t tag_bits, ref pool,
					       ref event, amount blocks)
{
	return (struct inherited_bucket){ tag_bits,
					  copy_name(copying, pool),
					  copy_name(copying, event),
					  is_global(copying, event),
					  blocks,
					  0 };
}

/*
 * Copies what this process itself inherited: the sums that are left, and the tags of those blocks.
 */
static void copy_inherited(struct copying *copying)
{
	const struct inheritance *own = copying->process->inheritance;
	struct inheritance *to = copying->to;
	const struct inherited *record;

	view_each(&copying->ledger->view, RECORD_INHERITED, record)
		to->buckets[to->bucket_count++] = describe_bucket(
			copying, 0, record->record.key[INHERITED_POOL],
			record->record.key[INHERITED_EVENT], amount_load(&record->left));
	for (size_t i = 0; own && i < own->bucket_count; i++) {
		if (!own->buckets[i].tag_bits)
			continue;
		to->buckets[to->bucket_count] = own->buckets[i];
		to->buckets[to->bucket_count++].blocks = NOTHING;
	}
}

static void subtract_batched_frees(const struct copying *copying)
{
	const struct thread *thread;

	view_each(&copying->ledger->view, RECORD_THREAD, thread) {
		for (int i = 0; i < THREAD_BATCHES; i++) {
			const struct remote_batch *batch = &thread->batches[i];
			struct inherited_bucket *bucket =
				batch->owner_id ?
					inherit_find_bucket(copying->to,
							    batch->owner_id +
								    copying->process->tag_bias) :
					NULL;

			if (bucket)
				bucket->blocks -= amount_load(&batch->sum);
		}
	}
}

/*
 * The list runs from the newest bucket to the oldest, so the entries are turned round at the end.
 */
static void copy_buckets(struct copying *copying)
{
	const struct inheritance *own = copying->process->inheritance;
	struct inheritance *to = copying->to;
	struct ledger *ledger = copying->ledger;
	ref newest = ledger->view.header->newest[RECORD_BUCKET];
	size_t most = ((const struct record *)ledger_at(ledger, newest))->serial + 1 +
		      count_of(ledger, RECORD_INHERITED) + (own ? own->bucket_count : 0);

	to->buckets = arena_array(&copying->arena, most, sizeof(*to->buckets));
	if (!to->buckets)
		return;
	copy_inherited(copying);
	size_t first = to->bucket_count;

	for (ref at = newest; at; at = ((const struct record *)ledger_at(ledger, at))->older) {
		const struct bucket *bucket = ledger_at(ledger, at);
		const struct record *route = ledger_at(ledger, bucket->record.key[BUCKET_ROUTE]);
		/* A claim gives a block the tag of another bucket. */
		amount blocks = bucket_level(bucket) + amount_load(&bucket->claimed) -
				amount_load(&bucket->removals.orphans_claimed);

		if (!amount_is_zero(blocks))
			to->buckets[to->bucket_count++] = describe_bucket(
				copying, (uint32_t)(copying->process->tag_bias + at),
				route->key[ROUTE_POOL], route->key[ROUTE_EVENT], blocks);
	}
	for (size_t low = first, high = to->bucket_count; low + 1 < high; low++, high--) {
		struct inherited_bucket kept = to->buckets[low];

		to->buckets[low] = to->buckets[high - 1];
		to->buckets[high - 1] = kept;
	}
	subtract_batched_frees(copying);
}

static void copy_modules(struct copying *copying)
{
	struct inheritance *to = copying->to;
	const struct module_record *module;

	to->module_count = count_of(copying->ledger, RECORD_MODULE);
	to->modules = arena_array(&copying->arena, to->module_count, sizeof(void *));
	view_each(&copying->ledger->view, RECORD_MODULE, module) {
		size_t bytes = sizeof(*module) + module->record.key[MODULE_PATH_CAPACITY];
		void *copy = arena_array(&copying->arena, bytes, 1);

		if (copy && to->modules)
			to->modules[module->record.serial] = memcpy(copy, module, bytes);
	}
}

static void add_alias(struct copying *copying, uint64_t name, struct inherited_stack *stack)
{
	struct stack_alias *alias = stack ? arena_array(&copying->arena, 1, sizeof(*alias)) : NULL;

	if (!alias)
		return;
	*alias = (struct stack_alias){ name, stack };
	copying->to->aliases[copying->to->alias_count++] = alias;
}

static void copy_stack(struct copying *copying, const struct stack *stack)
{
	struct inherited_stack *to = &copying->to->stacks[copying->to->stack_count++];
	frame_t *frames = arena_array(&copying->arena, stack->depth, sizeof(*frames));
	const struct frame_block *block = NULL;
	enum stack_kind kind = stack->record.key[STACK_KIND];

	for (size_t i = 0; frames && i < stack->depth; i++) {
		if (i % FRAMES_PER_BLOCK == 0)
			block = ledger_at(copying->ledger, block ? block->next : stack->frames);
		frames[i] = block->frames[i % FRAMES_PER_BLOCK];
	}
	*to = (struct inherited_stack){
		.pool = copy_name(copying, stack->record.key[STACK_POOL]),
		.event = copy_name(copying, stack->record.key[STACK_EVENT]),
		.is_global = is_global(copying, stack->record.key[STACK_EVENT]),
		.is_other = stack->id == OTHER_STACK_ID,
		.key = { .kind = kind,
			 .frames = frames,
			 .depth = stack->depth,
			 .is_complete = stack->is_complete },
		.bytes = kind == STACK_OF_HEAP ? stack->current.of[BYTES] + stack->inherited_bytes :
						 0,
	};
	copying->stacks[stack->record.serial] = to;
	if (kind == STACK_OF_HEAP)
		add_alias(copying,
			  stack_alias_name(copying->process->tag_bias, (uint32_t)stack->id), to);
}

static struct inherited_stack *copy_of(const struct copying *copying, struct stack_handle handle,
				       enum stack_kind kind)
{
	const struct stack_table *table = &copying->process->recorder.stacks;

	return handle.at ? copying->stacks[stacks_resolve(table, handle, kind)->record.serial] :
			   NULL;
}

static void copy_stacks(struct copying *copying)
{
	const struct inheritance *own = copying->process->inheritance;
	size_t count = count_of(copying->ledger, RECORD_STACK),
	       own_aliases = own ? own->alias_count : 0;
	struct inheritance *to = copying->to;
	const struct stack *stack;

	copying->stacks = arena_array(&copying->arena, count, sizeof(void *));
	to->stacks = arena_array(&copying->arena, count, sizeof(*to->stacks));
	to->aliases = arena_array(&copying->arena, count + own_aliases, sizeof(void *));
	if (copying->arena.failed)
		return;
	view_each(&copying->ledger->view, RECORD_STACK, stack)
		if (stack->id && (stack->current.of[COUNT] || stack->inherited_bytes))
			copy_stack(copying, stack);
	for (size_t i = 0; i < own_aliases; i++) {
		const struct stack_alias *alias = own->aliases[i];

		add_alias(copying, alias->name,
			  copy_of(copying, alias->stack->handle, STACK_OF_HEAP));
	}
}

static void copy_ranges(struct copying *copying)
{
	struct inheritance *to = copying->to;
	const struct range *range;

	to->ranges = arena_array(&copying->arena, count_of(copying->ledger, RECORD_RANGE),
				 sizeof(*to->ranges));
	if (copying->arena.failed)
		return;
	view_each(&copying->ledger->view, RECORD_RANGE, range) {
		struct range_change change = ranges_change_of(range);

		if (change.kind != RANGE_SPARE)
			to->ranges[to->range_count++] =
				(struct inherited_range){ change, copy_of(copying, change.stack,
									  change.stack_kind) };
	}
}

struct inheritance *fork_copy_make(struct process *process)
{
	struct copying copying = { .process = process, .ledger = process_ledger(process) };

	copying.to = arena_array(&copying.arena, 1, sizeof(*copying.to));
	copying.name_count = count_of(copying.ledger, RECORD_NAME);
	copying.names = arena_array(&copying.arena, copying.name_count, sizeof(void *));
	if (!copying.arena.failed && recorder_lock(&process->recorder)) {
		copying.to->is_known = copying.ledger->view.header->knows_inherited;
		copying.to->has_small_heap = allocator_stats_are_cheap(process);
		copying.to->parent_pid = process->pid;
		copying.to->ancestors = process->has_noted_ancestors ?
						arena_text(&copying.arena, process->ancestors) :
						"";

		copy_modules(&copying);
		copy_stacks(&copying);
		copy_ranges(&copying);
		lock_release(&process->recorder.lock);
		/* These come last, so that other threads have the least time to change them. */
		copy_buckets(&copying);
	}
	if (copying.arena.failed || !copying.to->buckets) {
		arena_release(&copying.arena);
		return NULL;
	}
	copying.to->arena = copying.arena;
	return copying.to;
}

void fork_copy_release(struct inheritance *inheritance)
{
	struct arena arena = inheritance->arena;

	arena_release(&arena);
}
