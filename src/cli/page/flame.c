#include "cli/page/flame.h"

#include "cli/common/array.h"
#include "cli/page/document.h"
#include "cli/profile/jemalloc_source.h"
#include "report/stack_text.h"

/* Roughly what one graph may take in the page, and what a number takes there. */
enum { FLAME_BYTES = 300000, NUMBER_BYTES = 6, LABEL_BYTES = 400 };

static const struct flame_spec {
	enum stack_figure figure;
	const char *label, *meaning;
} flame_specs[] = {
	{ LIVE_BYTES, "Live", "Live bytes at the end" },
	{ PEAK_BYTES, "At the peak", "Live bytes at the highest peak of a process" },
	{ ALLOCATED_BYTES, "Allocated", "Bytes allocated, whether freed or not" },
	{ TEMPORARY_BLOCKS, "Temporary",
	  "Blocks that were freed before their thread's next allocation" },
	{ INHERITED_BYTES, "Inherited", "Bytes still held from before the fork" },
	{ MAPPED_BYTES, "Mapped", "Bytes taken by mmap or sbrk and not given back" },
	{ RESIDENT_BYTES, "Mapped and resident", "The resident bytes of mappings" },
};

struct flame_stack {
	struct frame_walk leaf; /* if it has no snapshot, it is yet to start at the charged frame */
	int64_t value;
};

static int larger_first(const void *left, const void *right)
{
	const struct flame_stack *a = left, *b = right;

	return a->value != b->value ? ORDER(b->value, a->value) :
				      ORDER(a->leaf.stack->id, b->leaf.stack->id);
}

/* Only the stacks that fit are named. They share most of their frames, so each name is stored once.
 */
static json_t *flame_of(const struct snapshot *snapshot, struct flame_stack *stacks, size_t count)
{
	json_t *names = json_array(), *positions = json_object(), *list = json_array();
	int64_t room_bytes = FLAME_BYTES, omitted = 0;

	array_sort(stacks, count, sizeof(*stacks), larger_first);
	for (const struct flame_stack *one = stacks; one < stacks + count && one->value > 0;
	     one++) {
		if (room_bytes <= 0 || !one->leaf.stack->depth) {
			figure_add(&omitted, one->value);
			continue;
		}
		struct frame_walk walk = one->leaf.snapshot ?
						 one->leaf :
						 frame_walk_from_charged(snapshot, one->leaf.stack);
		json_t *stack = json_pack("[I]", (json_int_t)one->value);

		for (room_bytes -= 2L * NUMBER_BYTES; frame_walk_next(&walk);
		     room_bytes -= NUMBER_BYTES) {
			char label[LABEL_BYTES];
			struct writer out = writer_fixed(label, sizeof(label));

			stack_text_frame(&out, walk.frame);
			if (!json_object_get(positions, label)) {
				json_object_set_new_nocheck(
					positions, label,
					json_integer((json_int_t)json_array_size(names)));
				json_array_append_new(names, document_text(label));
				room_bytes -= (int64_t)out.length;
			}
			json_array_insert(stack, 1, json_object_get(positions, label));
		}
		json_array_append_new(list, stack);
	}
	json_decref(positions);
	free(stacks);
	return cli_must(json_pack("{so so sI}", "names", names, "stacks", list, "omitted",
				  (json_int_t)omitted));
}

json_t *flame_of_profile(const struct profile_place *place)
{
	struct profile profile = { 0 };
	json_t *flame = json_null();

	if (jemalloc_source_add(&profile, place)) {
		struct flame_stack *stacks =
			cli_must(calloc(profile.stack_count + 1, sizeof(*stacks)));

		for (size_t i = 0; i < profile.stack_count; i++)
			stacks[i] = (struct flame_stack){
				profile.stacks[i].leaf,
				profile_share(&profile.stacks[i], LIVE_BYTES).value
			};
		flame = flame_of(NULL, stacks, profile.stack_count);
	} else {
		cli_warn("the page will have no flame graph of that profile");
	}
	profile_release(&profile);
	return flame;
}

/* Returns false if no stack has any of the figure. `pid` is 0 unless it is one of a tree. */
static bool add_view(json_t *views, const struct snapshot *snapshot, const struct flame_spec *spec,
		     int64_t pid)
{
	struct flame_stack *stacks = cli_must(calloc(stack_count(snapshot) + 1, sizeof(*stacks)));
	bool is_exact = spec->figure >= MAPPED_BYTES ||
			(stack_text_is_exact(snapshot) && !snapshot->tables[TABLE_OBJECTS].count);
	size_t count = 0;

	for (size_t i = 0; i < stack_count(snapshot); i++) {
		stacks[count].leaf.stack = stack_at(snapshot, i);
		stacks[count].value =
			stack_share_of(snapshot, stack_at(snapshot, i), spec->figure).value;
		count += stacks[count].value > 0;
	}
	if (!count) {
		free(stacks);
		return false;
	}
	json_t *label =
		pid ? json_sprintf("%s in %ld", spec->label, pid) : json_string(spec->label);

	json_array_append_new(
		views, json_pack("{so so sb so}", "label", label, "meaning",
				 json_sprintf("%s, by call stack, %s", spec->meaning,
					      is_exact ? "exactly" : "estimated from samples"),
				 "counts_blocks", spec->figure == TEMPORARY_BLOCKS, "flame",
				 flame_of(snapshot, stacks, count)));
	return true;
}

/* The figure that the first lines of the verdict were measured by. */
static enum stack_figure figure_of(const struct verdict *verdict)
{
	bool has_freed_most =
		verdict->state == PROCESS_EXITED &&
		verdict->heap_bytes < snapshot_global(verdict->snapshot)->high_bytes / 2;

	for (size_t i = 0; i < verdict->finding_count; i++) {
		const struct finding_row *row = verdict->findings[i].rows;

		if (!verdict->findings[i].row_count)
			continue;
		if (row->scope == SERIES_MAPPING)
			return MAPPED_BYTES;
		if (row->measure == HELD_SINCE_FORK)
			return INHERITED_BYTES;
		has_freed_most |= row->measure == HELD_AT_PEAK;
		if (finding_is_problem(&verdict->findings[i]))
			break;
	}
	return has_freed_most ? PEAK_BYTES : LIVE_BYTES;
}

void flames_add(json_t *page, const struct snapshot *snapshot, const struct verdict *verdict,
		json_t *profiles)
{
	enum stack_figure wanted = figure_of(verdict);
	/* The sums of a tree leave out a process that has ended, which may be the one that grew. */
	bool is_of_member = verdict->tree && verdict->tree->grower_count;
	json_t *views = json_array();
	size_t first = 0;

	for (size_t i = 0; is_of_member && i < ARRAY_LENGTH(flame_specs); i++)
		if (flame_specs[i].figure == wanted)
			is_of_member =
				add_view(views, verdict->snapshot, &flame_specs[i], verdict->pid);
	for (size_t i = 0; i < ARRAY_LENGTH(flame_specs); i++)
		if (add_view(views, snapshot, &flame_specs[i], 0) && !is_of_member &&
		    flame_specs[i].figure == wanted)
			first = json_array_size(views) - 1;
	json_array_extend(views, profiles);
	json_decref(profiles);
	json_object_update_new(
		page, json_pack("{so sI}", "flames", views, "first_flame", (json_int_t)first));
}
