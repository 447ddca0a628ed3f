#include "recorder/inheritance.h"

#include "count/bucket.h"
#include "ledger/registry.h"
#include "recorder/stack_index.h"

static struct ledger *ledger_of(const struct inheritance *inheritance)
{
	return inheritance->ranges->stacks->ledger;
}

static uint64_t heir_of(const struct inheritance *inheritance, struct stack_handle handle)
{
	return (uint64_t)handle.generation << 32 | (inheritance->count * TAG_ID_RANGE + handle.at);
}

/* Returns false if nothing is known of that ledger. */
static bool open_shadow(const struct inheritance *inheritance, uint32_t number,
			struct ledger_view *view)
{
	if (number >= inheritance->count || !inheritance->shadows[number])
		return false;
	*view = shadow_view(inheritance->shadows[number]);
	return view->header;
}

static ref copy_name(struct ledger *ledger, const struct ledger_view *from, ref at,
		     enum name_kind kind)
{
	const struct name *name = view_find(from, at, RECORD_NAME);
	const char *text = name ? name->text : OVERFLOW_NAME;

	return kind == NAME_EVENT ? registry_event(ledger, text, name && name->is_global) :
				    registry_name(ledger, kind, text);
}

static struct inherited *sums_for(const struct inheritance *inheritance,
				  const struct ledger_view *from, struct bucket *bucket)
{
	struct ledger *ledger = ledger_of(inheritance);
	struct stack_handle heir = inheritance_heir(inheritance->count, bucket->heir);
	const struct record *route =
		heir.at ? NULL : view_find(from, bucket->record.key[BUCKET_ROUTE], RECORD_ROUTE);

	if (route) {
		heir.at = registry_inherited(
			ledger, copy_name(ledger, from, route->key[ROUTE_POOL], NAME_POOL),
			copy_name(ledger, from, route->key[ROUTE_EVENT], NAME_EVENT));
		bucket->heir = heir_of(inheritance, heir);
	}
	if (!heir.at)
		ledger->view.header->knows_inherited = false;
	return heir.at ? ledger_at(ledger, heir.at) : NULL;
}

static void take_off_batches(const struct ledger_view *view)
{
	struct thread *thread;

	view_each(view, RECORD_THREAD, thread) {
		for (int i = 0; thread->has_batches && i < THREAD_BATCHES; i++) {
			struct remote_batch *batch = &thread->batches[i];
			struct bucket *bucket =
				view_find(view, owner_id_bucket(batch->owner_id), RECORD_BUCKET);

			if (bucket && batch->sum.of[COUNT])
				amount_add(&bucket->free, amount_load(&batch->sum));
		}
	}
}

static size_t count_of(const struct ledger_view *view, enum record_kind kind)
{
	const struct record *newest = view_newest(view, kind);

	return newest ? (size_t)newest->serial + 1 : 0;
}

size_t inheritance_copy_sums(const struct inheritance *inheritance)
{
	struct ledger_view view;
	struct bucket *bucket;
	size_t left = 0;

	for (uint32_t number = 0; number < inheritance->count; number++) {
		if (!open_shadow(inheritance, number, &view))
			continue;
		if (number == inheritance->count - 1) {
			take_off_batches(&view);
			left += count_of(&view, RECORD_RANGE);
		}
		left += count_of(&view, RECORD_STACK);
		view_each(&view, RECORD_BUCKET, bucket) {
			/* A claim gives a block the tag of another bucket. */
			amount blocks = bucket_level(bucket) + amount_load(&bucket->claimed) -
					amount_load(&bucket->removals.orphans_claimed);
			struct inherited *sums = amount_is_zero(blocks) ?
							 NULL :
							 sums_for(inheritance, &view, bucket);

			if (sums)
				amount_add(&sums->left, blocks);
		}
	}
	return left;
}

void inheritance_free_block(const struct inheritance *inheritance, uint64_t tag, amount block)
{
	struct ledger_view view;
	struct bucket *bucket =
		open_shadow(inheritance, tag_fork_count(tag), &view) ?
			view_find(&view, (uint32_t)tag % TAG_ID_RANGE, RECORD_BUCKET) :
			NULL;

	if (!bucket)
		return;
	struct inherited *sums = sums_for(inheritance, &view, bucket);

	amount_add_atomically(&bucket->free, block);
	if (sums)
		amount_add_atomically(&sums->left, -block);
}

struct copying {
	const struct inheritance *inheritance;
	struct ledger_view from;
	frame_t frames[MAX_STACK_DEPTH];
	/* By serial. A module is copied when a frame first needs it. */
	const struct module_record *modules[LIMIT_MODULES];
	uint16_t heirs_of_modules[LIMIT_MODULES];
};

static frame_t copy_frame(struct copying *copying, frame_t frame)
{
	struct ledger *ledger = ledger_of(copying->inheritance);
	size_t serial = (frame >> FRAME_OFFSET_BITS) - 1;

	if (frame & FRAME_IS_SOURCE) {
		const struct function_record *function =
			view_find(&copying->from, frame_function_ref(frame), RECORD_FUNCTION);

		return frame_of_source(function ? registry_function(ledger, function) : 0,
				       (uint32_t)frame);
	}
	if (serial >= LIMIT_MODULES)
		return frame;
	uint16_t *heir = &copying->heirs_of_modules[serial];

	if (!*heir && copying->modules[serial])
		*heir = registry_module(ledger, copying->modules[serial]) >> FRAME_OFFSET_BITS;
	return (frame_t)*heir << FRAME_OFFSET_BITS |
	       (frame & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1));
}

static struct stack_handle copy_stack(struct copying *copying, struct stack *part)
{
	struct stack_table *table = copying->inheritance->ranges->stacks;
	struct stack *base = view_find(&copying->from, stack_usage_of(part)->base, RECORD_STACK);
	const struct stack *stack = base ? base : part;
	struct stack_key key = { .kind = stack->record.key[STACK_KIND], .frames = copying->frames };

	if (stack->id <= 0)
		return stack_index_other(table, key.kind);
	key.pool =
		copy_name(table->ledger, &copying->from, stack->record.key[STACK_POOL], NAME_POOL);
	key.event = copy_name(table->ledger, &copying->from, stack->record.key[STACK_EVENT],
			      NAME_EVENT);
	key.depth = stack_index_read_frames(&copying->from, stack, copying->frames);
	key.is_complete = stack->is_complete && key.depth == stack->depth;
	for (size_t i = 0; i < key.depth; i++)
		copying->frames[i] = copy_frame(copying, copying->frames[i]);
	return stack_index_find(table, &key);
}

/* The record in a shadow that has a handle's figures, or NULL. */
static struct stack *resolve(const struct ledger_view *view, struct stack_handle handle)
{
	struct stack *stack = view_find(view, handle.at, RECORD_STACK);

	if (!stack || stack_usage_of(stack)->generation == handle.generation)
		return stack;
	return view_find(view, view_extension(view)->others[stack->record.key[STACK_KIND]],
			 RECORD_STACK);
}

static struct stack_handle heir_of_stack(struct copying *copying, struct stack *stack)
{
	struct stack_handle heir =
		inheritance_heir(copying->inheritance->count, stack_usage_of(stack)->heir);

	if (!heir.at) {
		heir = copy_stack(copying, stack);
		stack_usage_of(stack)->heir = heir_of(copying->inheritance, heir);
	}
	return heir;
}

static void copy_ranges(struct copying *copying)
{
	struct range_table *table = copying->inheritance->ranges;
	const struct range *range;

	view_each(&copying->from, RECORD_RANGE, range) {
		struct range_change change = ranges_change_of(range);

		if (change.kind == RANGE_OF_PROGRAM) {
			struct stack *stack = resolve(&copying->from, change.stack);

			change.stack = stack ? heir_of_stack(copying, stack) :
					       stack_index_other(table->stacks, change.stack_kind);
		}
		if (change.kind != RANGE_SPARE && change.start < change.end)
			ranges_add(table, &change);
	}
}

static void copy_shadow(struct copying *copying, bool is_parent)
{
	const struct module_record *module;
	struct stack *stack;

	view_each(&copying->from, RECORD_MODULE, module) {
		if (module->record.serial < LIMIT_MODULES) {
			copying->modules[module->record.serial] = module;
			copying->heirs_of_modules[module->record.serial] = 0;
		}
	}
	view_each(&copying->from, RECORD_STACK, stack) {
		int64_t bytes = stack_level(stack)[BYTES];

		if (!bytes || stack_kind_is_mapping(stack->record.key[STACK_KIND]))
			continue;
		struct stack_handle heir = heir_of_stack(copying, stack);

		if (heir.at)
			stacks_add_inherited(copying->inheritance->ranges->stacks, heir, bytes);
	}
	if (is_parent)
		copy_ranges(copying);
}

void inheritance_copy_stacks(const struct inheritance *inheritance)
{
	struct copying *copying = os_map(sizeof(*copying));

	if (!copying) {
		ledger_of(inheritance)->view.header->knows_inherited = false;
		ledger_mark_degraded(ledger_of(inheritance), DEGRADED_MAPPINGS);
		return;
	}
	copying->inheritance = inheritance;
	for (uint32_t number = 0; number < inheritance->count; number++)
		if (open_shadow(inheritance, number, &copying->from))
			copy_shadow(copying, number == inheritance->count - 1);
	os_unmap(copying, sizeof(*copying));
}

void inheritance_free_sample(const struct inheritance *inheritance, uint64_t tag,
			     struct stack_handle handle, amount estimate)
{
	struct ledger_view view;
	struct stack *stack = open_shadow(inheritance, tag_fork_count(tag), &view) ?
				      resolve(&view, handle) :
				      NULL;

	if (!stack)
		return;
	struct stack_handle heir =
		inheritance_heir(inheritance->count, stack_usage_of(stack)->heir);

	amount_add_atomically(&stack->shared, -estimate);
	if (heir.at)
		stacks_add_inherited(inheritance->ranges->stacks, heir, -estimate[BYTES]);
}
