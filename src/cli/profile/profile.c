#include "cli/profile/profile.h"

#include <search.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "cli/symbols/demangle.h"
#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum { LONGEST_NAME_BYTES = 4096 };

const struct figure_spec figure_specs[STACK_FIGURES] = {
	[LIVE_BLOCKS] = { "live-blocks", "inuse_objects", "Live", true },
	[LIVE_BYTES] = { "live-bytes", "inuse_space", "Live", false },
	[ALLOCATED_BLOCKS] = { "allocated-blocks", "alloc_objects", "Ever allocated", true },
	[ALLOCATED_BYTES] = { "allocated-bytes", "alloc_space", "Ever allocated", false },
	[PEAK_BYTES] = { "peak-bytes", "peak_space", "At the peak", false },
	[INHERITED_BYTES] = { "inherited-bytes", "inherited_space", "Inherited", false },
	[TEMPORARY_BLOCKS] = { "temporary-blocks", "temporary_objects", "Temporary", true },
	[MAPPED_BYTES] = { "mapped-bytes", "mapped_space", "Mapped", false },
	[RESIDENT_BYTES] = { "resident-bytes", "resident_space", "Mapped", false },
};

const char *profile_text(struct profile *profile, const char *text)
{
	char shown[4 * LONGEST_NAME_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	if (!text)
		return "";
	if (escape_width(text) > LONGEST_NAME_BYTES)
		escape_column(&out, text, LONGEST_NAME_BYTES);
	else
		escape_terminal(&out, text);
	return arena_text(&profile->arena, shown);
}

/* The directory is left out, so that two builds of a program have their functions in common. */
static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	if (!order)
		order = strcmp(a->module, b->module);
	if (!order)
		order = strcmp(basename(a->file), basename(b->file));
	return order ? order : ORDER(a->line, b->line);
}

static struct function *intern(struct profile *profile, const struct frame *frame)
{
	char address[FRAME_ADDRESS_BYTES];
	struct function key = {
		.name = profile_text(profile, frame_function(frame, address)),
		.file = profile_text(profile, frame->file),
		.module =
			profile_text(profile, frame->module ? basename(frame->module->module) : ""),
		.line = profile->options.by_line ? frame->line : 0,
		.index = profile->function_count,
	};
	struct function **known = tfind(&key, &profile->function_tree, compare_functions);

	if (known)
		return *known;
	struct function *function = cli_must(arena_array(&profile->arena, 1, sizeof(key)));

	*function = key;
	function->symbol = profile_text(profile, frame->symbol);
	cli_must(tsearch(function, &profile->function_tree, compare_functions));
	profile->functions = array_grow(profile->functions, key.index, sizeof(void *));
	profile->functions[profile->function_count++] = function;
	return function;
}

static bool has_any_prefix(const char *name, const char *prefixes)
{
	for (size_t length; name && *prefixes; prefixes += length + (prefixes[length] == ',')) {
		length = strcspn(prefixes, ",");
		if (length && !strncmp(name, prefixes, length))
			return true;
	}
	return false;
}

static bool is_skipped(const struct profile_options *options, const struct frame *frame)
{
	char address[FRAME_ADDRESS_BYTES];

	if (!options->skipped)
		return false;
	/* The short name has no return type, so "std::" also matches "void std::sort". */
	char *brief =
		options->names.full_names && frame->symbol ? demangle_short(frame->symbol) : NULL;
	bool matches = has_any_prefix(frame_function(frame, address), options->skipped) ||
		       has_any_prefix(frame->full_function, options->skipped) ||
		       has_any_prefix(brief, options->skipped);

	free(brief);
	return matches;
}

/* Moves the walk on to the first frame that is not skipped, and whose role is `worst` or better. */
static bool find_leaf(const struct profile_options *options, struct frame_walk *walk,
		      enum frame_role worst)
{
	for (struct frame_walk next = *walk, before; before = next, frame_walk_next(&next);) {
		if (frame_role(next.snapshot, next.frame) <= worst &&
		    !is_skipped(options, next.frame)) {
			*walk = before;
			return true;
		}
	}
	return false;
}

/* If every frame is skipped, the outermost stays, so that every byte has a place. */
static struct frame_walk leaf_of(const struct profile_options *options,
				 const struct snapshot *snapshot, const struct call_stack *stack)
{
	struct frame_walk charged = frame_walk_from_charged(snapshot, stack);
	struct frame_walk whole = frame_walk_of(snapshot, stack);

	if (!options->all_frames && !is_skipped(options, stack->charged))
		return charged;
	if (!options->all_frames &&
	    find_leaf(options, &charged,
		      stack->charged->runtime == RUNTIME_NATIVE ? ROLE_INTERPRETER : ROLE_STANDARD))
		return charged;
	if (!find_leaf(options, &whole, ROLE_ALLOCATOR))
		whole.depth = stack->depth - 1;
	return whole;
}

struct stack_share profile_share(const struct profile_stack *stack, enum stack_figure figure)
{
	struct stack_share share = stack_share_of(stack->leaf.snapshot, stack->leaf.stack, figure);

	share.value *= stack->sign;
	return share;
}

/* Such as "(other)", which gets a frame of that name. */
static void give_a_frame(struct snapshot *snapshot, struct call_stack *stack)
{
	stack->frames = cli_must(arena_array(&snapshot->arena, 1, sizeof(void *)));
	stack->frames[stack->depth++] = cli_must(frame_intern(
		snapshot, (struct frame){ .function = stack->id ? "(unknown)" : "(other)" }));
}

void profile_add_stacks(struct profile *profile)
{
	struct snapshot *snapshot = &profile_next_origin(profile)->snapshot;
	const char *pool = profile->options.pool;

	for (size_t i = 0; i < stack_count(snapshot); i++) {
		struct call_stack *calls = stack_at(snapshot, i);

		if (pool && (!calls->pool || strcmp(calls->pool, pool) != 0))
			continue;
		if (!calls->depth)
			give_a_frame(snapshot, calls);
		struct profile_stack stack = { leaf_of(&profile->options, snapshot, calls),
					       profile->has_base ? -1 : 1 };

		for (struct frame_walk walk = stack.leaf; frame_walk_next(&walk);)
			if (!walk.frame->note)
				((struct frame *)walk.frame)->note = intern(profile, walk.frame);
		for (int figure = 0; figure < STACK_FIGURES; figure++)
			profile->totals[figure] += profile_share(&stack, figure).value;
		array_add(profile->stacks, profile->stack_count, stack);
	}
}

static bool knows_resident_mappings(const struct snapshot *snapshot)
{
	const struct mapping_row *rows = snapshot->tables[TABLE_MAPPINGS].rows;

	return snapshot->tables[TABLE_MAPPINGS].count ? rows[0].resident_bytes != FIGURE_NULL :
							resident_is_from_outside(snapshot);
}

void profile_add_ledger(struct profile *profile, const struct target *target)
{
	struct origin *origin = profile_next_origin(profile);
	struct snapshot *snapshot = &origin->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	struct name_request names = profile->options.names;
	bool is_dead = snapshot->reason == REASON_DEAD;
	char description[512];

	snprintf(description, sizeof(description), "%.300s [%ld]%s%s", snapshot->command,
		 snapshot->pid, snapshot_is_attached(snapshot) ? ", since attach" : "",
		 is_dead			 ? ", as it died" :
		 snapshot->reason == REASON_EXIT ? ", at its exit" :
						   "");
	origin->description = profile_text(profile, description);
	origin->taken_ns =
		is_dead && total->last_active_ns ? total->last_active_ns : snapshot->time_ns;
	origin->is_ledger = true;
	origin->is_exact = stack_text_is_exact(snapshot);
	memset(origin->has, true, INHERITED_BYTES);
	origin->has[INHERITED_BYTES] = total->inherited_bytes != FIGURE_NULL;
	table_each(const struct stack_row, row, snapshot, TABLE_STACKS)
		origin->has[TEMPORARY_BLOCKS] |= row->count_temporary != FIGURE_NULL;
	origin->has[MAPPED_BYTES] = total->mapped_bytes != FIGURE_NULL;
	origin->has[RESIDENT_BYTES] =
		origin->has[MAPPED_BYTES] && knows_resident_mappings(snapshot);
	names.target = target;
	stacks_name_lazily(snapshot, &names);
	profile_add_stacks(profile);
}

static void leave_in_arena(void *function)
{
	(void)function;
}

void profile_release(struct profile *profile)
{
	tdestroy(profile->function_tree, leave_in_arena);
	free(profile->functions);
	free(profile->stacks);
	snapshot_release(&profile->origin.snapshot);
	snapshot_release(&profile->base.snapshot);
	arena_release(&profile->arena);
}
