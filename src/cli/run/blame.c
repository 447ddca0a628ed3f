#include "cli/run/blame.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "cli/analysis/json.h"
#include "cli/common/array.h"
#include "cli/symbols/stack_names.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum { LINES_SHOWN = 5, FRAMES_SHOWN = 6, PEAK_LINES_KEPT = 20, PATTERNS_SHOWN = 20, INDENT = 6 };

struct listing {
	struct blame *blame;
	const struct snapshot *snapshot;
	struct writer out;
	struct stack_share *shares;
	const struct left_over *left; /* which the shares are of, in order; NULL at a peak */
	struct line_ranking ranking;
};

static const struct left_blocks *blocks_of(const struct listing *listing,
					   const struct stack_share *share)
{
	return &listing->left->list[share - listing->shares];
}

static bool is_mapping(const struct listing *listing, const struct call_stack *stack)
{
	return !listing->left && stack_table(listing->snapshot, stack) == TABLE_MAPPINGS;
}

static bool is_estimated(const struct listing *listing, const struct call_stack *stack)
{
	return !listing->left && !is_mapping(listing, stack) &&
	       !stack_text_is_exact(listing->snapshot);
}

/* NULL if any pattern for it would match all stacks of the program, or of its main thread. */
static const char *suggest(struct listing *listing, const struct call_stack *stack)
{
	const struct frame *frame = stack_charge(listing->snapshot, stack);
	struct writer out = writer_growing(&listing->blame->arena);

	if (!frame || frame_role(listing->snapshot, frame) >= ROLE_INTERPRETER)
		return NULL;
	const char *name = frame->function, *scope = name ? strrchr(name, ':') : NULL;
	const char *file = frame->module ? basename(frame->module->module) : "";

	if (name && strcmp(scope ? scope + 1 : name, "main") != 0 && strcmp(name, "_start") != 0 &&
	    strcmp(name, "<module>") != 0 && strcmp(name, listing->snapshot->command) != 0)
		writer_format(&out, "leak:^%s$", name);
	else if (!name && strstr(file, ".so"))
		writer_format(&out, "leak:/%s$", file);
	return out.length ? out.text : NULL;
}

static json_t *stack_to_json(struct listing *listing, const struct stack_share *share)
{
	const struct call_stack *stack = share->stack;
	json_t *frames = json_array(), *charged = NULL;

	for (struct frame_walk walk = frame_walk_of(listing->snapshot, stack);
	     frame_walk_next(&walk);) {
		json_t *frame = json_of_frame(walk.frame);

		json_array_append_new(frames, frame);
		if (!charged && walk.frame == stack->charged && walk.frame->role < ROLE_LIBRARY)
			charged = frame;
	}
	return json_pack(
		"{s:s, s:I, s:o, s:b, s:s?, s:O?, s:O?, s:O?, s:s?, s:o}", "kind",
		is_mapping(listing, stack) ? "mapping" : "heap", "bytes", (json_int_t)share->value,
		"count",
		json_of_figure(listing->left ? blocks_of(listing, share)->count : FIGURE_NULL),
		"estimated", is_estimated(listing, stack), "pool", stack->pool, "function",
		json_object_get(charged, "function"), "file", json_object_get(charged, "file"),
		"line", json_object_get(charged, "line"), "suppression",
		listing->left ? suggest(listing, stack) : NULL, "frames", frames);
}

static void write_frames(struct listing *listing, const struct call_stack *stack)
{
	struct shown_frames shown = stack_shown(listing->snapshot, stack, FRAMES_SHOWN);
	const struct frame **all = NULL;
	size_t count = 0;

	for (struct frame_walk walk = frame_walk_of(listing->snapshot, stack);
	     listing->blame->all_rows && frame_walk_next(&walk);)
		array_add(all, count, walk.frame);
	stack_text_write_frames(&listing->out, all ? all : shown.list, all ? count : shown.count,
				INDENT);
	if (!stack->depth)
		writer_text(&listing->out, "      (other): blocks whose stacks were not kept\n");
	free(all);
}

/* Writes the sum of some stacks of one line, with the frames of the first. */
static void write_stacks(struct listing *listing, const struct stack_share **shares, size_t count)
{
	const struct call_stack *stack = shares[0]->stack;
	struct left_blocks sum = { .is_indirect = true };
	struct writer *out = &listing->out;

	for (size_t i = 0; i < count; i++) {
		sum.bytes += shares[i]->value;
		sum.count += listing->left ? blocks_of(listing, shares[i])->count : 0;
		sum.is_indirect &= listing->left && blocks_of(listing, shares[i])->is_indirect;
	}
	writer_format(out, "\n  %s%s", is_estimated(listing, stack) ? "~" : "",
		      human_bytes(sum.bytes).text);
	if (listing->left)
		writer_format(out, " in %s block%s%s", human_count(sum.count).text,
			      sum.count == 1 ? "" : "s",
			      sum.is_indirect ? " that only lost blocks point to" : "");
	else
		writer_text(out, is_mapping(listing, stack) ? " mapped at most, resident or not" :
							      " at the heap's peak");
	if (count > 1) {
		writer_format(out, ", from %s stacks like this", human_count((int64_t)count).text);
	} else if (stack->depth && stack->pool) {
		writer_text(out, ", pool ");
		escape_terminal(out, stack->pool);
	}
	writer_text(out, "\n");
	write_frames(listing, stack);
}

/* Returns how many lines it has shown. */
static size_t list(struct listing *listing, size_t count)
{
	/* At a peak, a line of under 1% of the largest would only distract. */
	enum { PEAK_SHARE_DIVISOR = 100 };
	struct blame *blame = listing->blame;
	size_t shown = 0;

	listing->ranking =
		line_ranking_of(listing->snapshot, listing->shares, count, &blame->arena);
	if (!blame->stacks)
		blame->stacks = json_array();
	for (; shown < listing->ranking.count; shown++) {
		const struct ranked_line *line = &listing->ranking.lines[shown];
		bool is_whole = blame->is_json || blame->all_rows;

		if (is_whole ?
			    !listing->left && shown == PEAK_LINES_KEPT :
			    shown == LINES_SHOWN ||
				    (!listing->left && line->value < listing->ranking.lines->value /
									     PEAK_SHARE_DIVISOR))
			break;
		if (!is_whole)
			write_stacks(listing, line->shares, line->share_count);
		for (size_t i = 0; is_whole && i < line->share_count; i++)
			if (blame->is_json)
				json_array_append_new(blame->stacks,
						      stack_to_json(listing, line->shares[i]));
			else
				write_stacks(listing, &line->shares[i], 1);
	}
	return shown;
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* It includes the stacks that are not shown, so that these lines are enough to pass the gate. */
static void write_suggestions(struct listing *listing)
{
	const struct left_over *left = listing->left;
	const char **lines = cli_must(calloc(left->count + 1, sizeof(*lines)));
	struct writer *out = &listing->out;
	size_t count = 0, distinct = 0;
	bool has_all = true;

	for (const struct left_blocks *at = left->list; at < left->list + left->count; at++) {
		lines[count] = at->is_indirect ? NULL : suggest(listing, at->stack);
		has_all &= at->is_indirect || lines[count];
		count += !!lines[count];
	}
	qsort(lines, count, sizeof(*lines), compare_texts);
	if (!has_all)
		writer_format(
			out,
			"\n  %s only a pattern that would hide every other leak too. To get a\n"
			"  narrow one, allocate in a function of its own, and keep the symbols.\n",
			count ? "Some of these match" : "These match");
	if (count)
		writer_format(out, "\n  To accept %s, put this in a file for --suppress:\n",
			      has_all ? "these" : "the rest");
	for (size_t i = 0; i < count; i++) {
		if ((i && !strcmp(lines[i], lines[i - 1])) ||
		    (++distinct > PATTERNS_SHOWN && !listing->blame->all_rows))
			continue;
		writer_text(out, "      ");
		escape_terminal(out, lines[i]);
		writer_text(out, "\n");
	}
	if (distinct > PATTERNS_SHOWN && !listing->blame->all_rows)
		writer_format(out, "      # and %zu more, which --all shows\n",
			      distinct - PATTERNS_SHOWN);
	free(lines);
}

void blame_left_over(struct blame *blame, struct snapshot *snapshot, const struct left_over *left)
{
	struct listing listing = { blame, snapshot, writer_growing(&blame->arena), .left = left,
				   .shares = cli_must(arena_array(&blame->arena, left->count + 1,
								  sizeof(struct stack_share))) };

	for (size_t i = 0; i < left->count; i++)
		listing.shares[i] =
			(struct stack_share){ left->list[i].stack, left->list[i].bytes, 0, -1 };
	size_t shown = list(&listing, left->count);

	if (shown < listing.ranking.count)
		writer_format(&listing.out, "\n  And %zu more, which --all shows.\n",
			      listing.ranking.count - shown);
	write_suggestions(&listing);
	blame->text = listing.out.text;
}

/* A program may unmap everything before it exits, so the history tells what it had. */
static int64_t most_mapped_bytes(const struct snapshot *snapshot, const struct call_stack *stack)
{
	const struct history_row *epochs = snapshot->tables[TABLE_HISTORY].rows;
	int64_t bytes = stack_share_of(snapshot, stack, MAPPED_BYTES).value;

	for (size_t i = 0; i < snapshot->tables[TABLE_HISTORY].count; i++)
		if (epochs[i].stack_id == stack->id)
			bytes = MAX(bytes, epochs[i].high_bytes);
	return bytes;
}

void blame_peak(struct blame *blame, struct snapshot *snapshot, bool with_mappings)
{
	size_t count = stack_count(snapshot);
	struct listing listing = { blame, snapshot, writer_growing(&blame->arena),
				   .shares = cli_must(arena_array(&blame->arena, count + 1,
								  sizeof(struct stack_share))) };

	stacks_name_lazily(snapshot, &(struct name_request){ 0 });
	/* A line that maps and allocates too must not show one sum of the two. */
	for (size_t i = 0; with_mappings && i < count; i++) {
		const struct call_stack *stack = stack_at(snapshot, i);

		if (is_mapping(&listing, stack))
			listing.shares[i] =
				(struct stack_share){ stack, most_mapped_bytes(snapshot, stack), 0,
						      -1 };
	}
	list(&listing, count);
	for (struct stack_share *share = listing.shares; share < listing.shares + count; share++) {
		*share = stack_share_of(snapshot, stack_at(snapshot, share - listing.shares),
					PEAK_BYTES);
		/* Python's objects are no part of the heap. */
		share->value = stack_table(snapshot, share->stack) == TABLE_STACKS ?
				       MIN(share->value, snapshot_global(snapshot)->high_bytes) :
				       0;
	}
	list(&listing, count);
	if (listing.out.length && strstr(listing.out.text, "\n  ~"))
		writer_text(
			&listing.out,
			"\n  ~ marks an estimate from a sample: --stacks all makes it exact.\n");
	blame->text = listing.out.length ? listing.out.text : NULL;
}

void blame_release(struct blame *blame)
{
	json_decref(blame->stacks);
	arena_release(&blame->arena);
	*blame = (struct blame){ 0 };
}
