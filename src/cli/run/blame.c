#include "cli/run/blame.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "cli/common/array.h"
#include "cli/output/print.h"
#include "cli/symbols/stack_names.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { STACKS_SHOWN = 5, FRAMES_SHOWN = 6, PEAK_STACKS_KEPT = 20, FRAME_INDENT = 6 };

static const char *copy_text(struct blame *blame, const char *text)
{
	return text ? arena_text(&blame->arena, text) : NULL;
}

/* A stack that may be blamed. Its call stack is in the snapshot. */
struct suspect {
	const struct call_stack *stack;
	struct blamed_stack figures;
};

static json_t *figure_to_json(int64_t figure)
{
	return figure == FIGURE_NULL ? json_null() : json_integer(figure);
}

static json_t *frame_to_json(const struct frame *frame)
{
	struct stack_frame_row row = frame_row(frame, 0, 0);

	return json_pack("{s:s?, s:s?, s:o, s:s?, s:o}", "function", row.function, "file", row.file,
			 "line", figure_to_json(row.line), "module", row.module, "offset",
			 figure_to_json(row.offset));
}

static const char *spell_frames(struct blame *blame, const struct frame *const *frames,
				size_t count)
{
	struct writer out = writer_growing(&blame->arena);

	stack_text_write_frames(&out, frames, count, FRAME_INDENT);
	return out.text;
}

static struct blamed_stack copy_stack(struct blame *blame, const struct snapshot *snapshot,
				      const struct suspect *suspect)
{
	struct blamed_stack copy = suspect->figures;
	struct shown_frames shown = stack_shown(snapshot, suspect->stack, FRAMES_SHOWN);
	const struct frame **all = NULL;
	size_t count = 0;

	copy.pool = copy_text(blame, suspect->stack->pool);
	copy.frames = json_array();
	for (struct frame_walk walk = frame_walk_of(snapshot, suspect->stack);
	     frame_walk_next(&walk);) {
		json_array_append_new(copy.frames, frame_to_json(walk.frame));
		if (walk.frame == suspect->stack->charged && walk.frame->role < ROLE_LIBRARY)
			copy.charged = json_array_get(copy.frames, count);
		all = array_grow(all, count, sizeof(void *));
		all[count++] = walk.frame;
	}
	copy.shown_frames = spell_frames(blame, shown.list, shown.count);
	copy.all_frames = spell_frames(blame, all, count);
	free(all);
	return copy;
}

static int largest_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;

	return a->figures.bytes != b->figures.bytes ? ORDER(b->figures.bytes, a->figures.bytes) :
						      ORDER(a->stack->id, b->stack->id);
}

/* Keeps the largest suspects, up to `limit` of them. */
static void copy_stacks(struct blame *blame, struct snapshot *snapshot, struct suspect *suspects,
			size_t count, size_t limit)
{
	array_sort(suspects, count, sizeof(*suspects), largest_first);
	count = MIN(count, limit);
	stacks_name_lazily(snapshot, &(struct name_request){ 0 });
	blame->stacks = cli_must(arena_array(&blame->arena, count + 1, sizeof(*blame->stacks)));
	blame->count = count;
	for (size_t i = 0; i < count; i++)
		blame->stacks[i] = copy_stack(blame, snapshot, &suspects[i]);
}

static struct suspect *room_for_suspects(struct snapshot *snapshot)
{
	return cli_must(
		arena_array(&snapshot->arena, stack_count(snapshot) + 1, sizeof(struct suspect)));
}

/* The narrowest pattern that is at hand: the function, or else the module, or else the program. */
static const char *suggest_suppression(struct blame *blame, const struct blamed_stack *stack,
				       const char *command)
{
	const char *function = json_string_value(json_object_get(stack->charged, "function"));
	const char *module = json_string_value(json_object_get(stack->charged, "module"));
	struct writer out = writer_growing(&blame->arena);

	if (function && !strcmp(function, "main"))
		writer_text(&out, "leak:^main$ # hides every leak of the main thread");
	else if (function)
		writer_format(&out, "leak:^%s$", function);
	else if (module)
		writer_format(&out, "leak:%s%s$", strchr(module, '/') ? "/" : "^",
			      basename(module));
	else
		writer_format(&out, "leak:^%s$ # hides every leak of this program", command);
	return out.text;
}

void blame_leaks(struct blame *blame, struct snapshot *snapshot, const struct stack_row **rows,
		 size_t count)
{
	struct suspect *suspects = room_for_suspects(snapshot);

	for (size_t i = 0; i < count; i++)
		suspects[i] = (struct suspect){ &rows[i]->stack,
						{ .bytes = rows[i]->current_bytes,
						  .count = rows[i]->current_count } };
	copy_stacks(blame, snapshot, suspects, count, count);
	for (struct blamed_stack *stack = blame->stacks; stack < blame->stacks + count; stack++)
		stack->suppression = suggest_suppression(blame, stack, snapshot->command);
}

/* These two return how many suspects they have stored. */
static size_t suspect_heap(const struct snapshot *snapshot, struct suspect *suspects)
{
	const char *setting = table_variable(snapshot, "heapledger_stacks");
	size_t count = 0;

	for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++) {
		const struct stack_row *row = table_row(snapshot, TABLE_STACKS, i);

		suspects[count] = (struct suspect){
			&row->stack,
			{ .bytes = MIN(row->bytes_at_peak, snapshot_global(snapshot)->high_bytes),
			  .count = FIGURE_NULL,
			  .is_estimated = !setting || strcmp(setting, "all") != 0 }
		};
		count += row->bytes_at_peak > 0;
	}
	return count;
}

/* A program may unmap everything before it exits, so the history tells what it had. */
static size_t suspect_mappings(const struct snapshot *snapshot, struct suspect *suspects)
{
	const struct history_row *epochs = snapshot->tables[TABLE_HISTORY].rows;
	size_t count = 0;

	for (size_t i = 0; i < snapshot->tables[TABLE_MAPPINGS].count; i++) {
		const struct mapping_row *row = table_row(snapshot, TABLE_MAPPINGS, i);
		int64_t bytes = row->mapped_bytes;

		for (size_t at = 0; at < snapshot->tables[TABLE_HISTORY].count; at++)
			if (epochs[at].stack_id == row->stack.id)
				bytes = MAX(bytes, epochs[at].high_bytes);
		suspects[count] = (struct suspect){
			&row->stack, { .bytes = bytes, .count = FIGURE_NULL, .is_mapping = true }
		};
		count += bytes > 0;
	}
	return count;
}

void blame_peak(struct blame *blame, struct snapshot *snapshot)
{
	struct suspect *suspects = room_for_suspects(snapshot);

	copy_stacks(blame, snapshot, suspects, suspect_heap(snapshot, suspects), PEAK_STACKS_KEPT);
}

void blame_resident(struct blame *blame, struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	struct suspect *suspects = room_for_suspects(snapshot);
	size_t count = suspect_heap(snapshot, suspects);

	/* Mappings may be mere reservations, so they must not hide a heap that explains the RSS. */
	if (total->high_bytes < total->high_resident_bytes / 2)
		count += suspect_mappings(snapshot, suspects + count);
	copy_stacks(blame, snapshot, suspects, count, PEAK_STACKS_KEPT);
}

static void print_escaped(const char *text)
{
	char shown[4 * STACK_LABEL_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	escape_terminal(&out, text);
	fputs(shown, stderr);
}

static void print_stack(const struct blamed_stack *stack, bool all_rows)
{
	fprintf(stderr, "\n  %s%s", stack->is_estimated ? "~" : "", human_bytes(stack->bytes).text);
	if (stack->is_mapping)
		fputs(" mapped at most, resident or not", stderr);
	else if (stack->count == FIGURE_NULL)
		fputs(" at the heap's peak", stderr);
	else
		fprintf(stderr, " in %s block%s", human_count(stack->count).text,
			stack->count == 1 ? "" : "s");
	if (*stack->all_frames && stack->pool) {
		fputs(", pool ", stderr);
		print_escaped(stack->pool);
	}
	fputc('\n', stderr);
	fputs(!*stack->all_frames ? "      (other): stacks that were too many to keep\n" :
	      all_rows		  ? stack->all_frames :
				    stack->shown_frames,
	      stderr);
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* It includes the stacks that are not shown, so that these lines are enough to pass the gate. */
static void print_suppressions(const struct blame *blame, bool all_rows)
{
	enum { LINES_SHOWN = 20 };
	const char **lines = cli_must(calloc(blame->count, sizeof(*lines)));
	size_t distinct = 0;

	for (size_t i = 0; i < blame->count; i++)
		lines[i] = blame->stacks[i].suppression;
	qsort(lines, blame->count, sizeof(*lines), compare_texts);
	fputs("\n  To accept these, put this in a file for --suppress:\n", stderr);
	for (size_t i = 0; i < blame->count; i++) {
		if ((i && !strcmp(lines[i], lines[i - 1])) ||
		    (++distinct > LINES_SHOWN && !all_rows))
			continue;
		fputs("      ", stderr);
		print_escaped(lines[i]);
		fputc('\n', stderr);
	}
	if (distinct > LINES_SHOWN && !all_rows)
		fprintf(stderr, "      # and %zu more, which --all shows\n",
			distinct - LINES_SHOWN);
	free(lines);
}

void blame_print(const struct blame *blame, bool all_rows)
{
	/* At a peak, a stack of under 1% of the largest would only distract. */
	enum { PEAK_SHARE_DIVISOR = 100 };
	bool has_estimate = false;
	size_t shown = 0;

	if (!blame->count)
		return;
	bool is_peak = !blame->stacks[0].suppression;
	int64_t least_bytes = is_peak ? blame->stacks[0].bytes / PEAK_SHARE_DIVISOR : 0;

	while (shown < blame->count &&
	       (all_rows || (shown < STACKS_SHOWN && blame->stacks[shown].bytes >= least_bytes))) {
		has_estimate |= blame->stacks[shown].is_estimated;
		print_stack(&blame->stacks[shown++], all_rows);
	}
	if (shown < blame->count && !is_peak)
		fprintf(stderr, "\n  And %zu more, which --all shows.\n", blame->count - shown);
	if (!is_peak)
		print_suppressions(blame, all_rows);
	else if (has_estimate)
		fputs("\n  ~ marks an estimate from a sample: --stacks all makes it exact.\n",
		      stderr);
	fputc('\n', stderr);
}

static json_t *stack_to_json(const struct blamed_stack *stack)
{
	return json_pack("{s:s, s:I, s:o, s:b, s:s?, s:O?, s:O?, s:O?, s:s?, s:O}", "kind",
			 stack->is_mapping ? "mapping" : "heap", "bytes", (json_int_t)stack->bytes,
			 "count", figure_to_json(stack->count), "estimated", stack->is_estimated,
			 "pool", stack->pool, "function",
			 json_object_get(stack->charged, "function"), "file",
			 json_object_get(stack->charged, "file"), "line",
			 json_object_get(stack->charged, "line"), "suppression", stack->suppression,
			 "frames", stack->frames);
}

json_t *blame_to_json(const struct blame *blame)
{
	json_t *stacks = json_array();

	for (size_t i = 0; i < blame->count; i++)
		json_array_append_new(stacks, stack_to_json(&blame->stacks[i]));
	return stacks;
}

void blame_release(struct blame *blame)
{
	for (size_t i = 0; i < blame->count; i++)
		json_decref(blame->stacks[i].frames);
	arena_release(&blame->arena);
	*blame = (struct blame){ 0 };
}
