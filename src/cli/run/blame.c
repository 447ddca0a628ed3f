#include "cli/run/blame.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "cli/common/array.h"
#include "cli/common/print.h"
#include "cli/symbols/stack_names.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum { STACKS_SHOWN = 5, FRAMES_SHOWN = 6, PEAK_STACKS_KEPT = 20, MAX_FUNCTION_COLUMNS = 44 };

static const char *copy_text(struct blame *blame, const char *text)
{
	return text ? arena_text(&blame->arena, text) : NULL;
}

/* glibc's headers inline some functions, such as getline, into the program. */
static bool is_user_frame(const struct stack_frame_row *frame)
{
	const char *header = frame->file ? strstr(frame->file, "/usr/include/") : NULL;

	return !(header && strstr(header, "/bits/")) &&
	       user_frame(frame->function, frame->module, frame->file);
}

static struct blamed_stack copy_stack(struct blame *blame, const struct snapshot *snapshot,
				      const struct stack_row *row)
{
	struct blamed_stack copy = { .pool = copy_text(blame, row->stack.pool) };
	const struct stack_frame_row *frames =
		stack_text_frames(snapshot, row->stack.id, &copy.frame_count);

	copy.frames = cli_must(arena_array(&blame->arena, copy.frame_count + 1, sizeof(*frames)));
	for (size_t i = 0; i < copy.frame_count; i++)
		copy.frames[i] =
			(struct stack_frame_row){ .module = copy_text(blame, frames[i].module),
						  .offset = frames[i].offset,
						  .function = copy_text(blame, frames[i].function),
						  .file = copy_text(blame, frames[i].file),
						  .line = frames[i].line };
	while (copy.user_depth < copy.frame_count && !is_user_frame(&frames[copy.user_depth]))
		copy.user_depth++;
	return copy;
}

static void copy_stacks(struct blame *blame, struct snapshot *snapshot,
			const struct stack_row **rows, size_t count)
{
	int64_t *ids = cli_must(arena_array(&blame->arena, count + 1, sizeof(*ids)));

	for (size_t i = 0; i < count; i++)
		ids[i] = rows[i]->stack.id;
	stacks_name(snapshot, &(struct name_request){
				      .stack_ids = ids, .stack_id_count = count, .frames = true });
	blame->stacks = cli_must(arena_array(&blame->arena, count + 1, sizeof(*blame->stacks)));
	blame->count = count;
	for (size_t i = 0; i < count; i++)
		blame->stacks[i] = copy_stack(blame, snapshot, rows[i]);
}

/* The narrowest pattern that is at hand: the function, or else the module, or else the program. */
static const char *suggest_suppression(struct blame *blame, const struct blamed_stack *stack,
				       const char *command)
{
	/* The row after the last frame is zeroed. */
	const struct stack_frame_row *frame = &stack->frames[stack->user_depth];
	struct writer out = writer_growing(&blame->arena);

	if (frame->function && !strcmp(frame->function, "main"))
		writer_text(&out, "leak:^main$ # hides every leak of the main thread");
	else if (frame->function)
		writer_format(&out, "leak:^%s$", frame->function);
	else if (frame->module)
		writer_format(&out, "leak:%s%s$", strchr(frame->module, '/') ? "/" : "^",
			      basename(frame->module));
	else
		writer_format(&out, "leak:^%s$ # hides every leak of this program", command);
	return out.text;
}

static int more_live_first(const void *left, const void *right)
{
	const struct stack_row *a = *(void *const *)left, *b = *(void *const *)right;

	return a->current_bytes != b->current_bytes ? ORDER(b->current_bytes, a->current_bytes) :
						      ORDER(a->stack.id, b->stack.id);
}

void blame_leaks(struct blame *blame, struct snapshot *snapshot, const struct stack_row **rows,
		 size_t count)
{
	array_sort(rows, count, sizeof(void *), more_live_first);
	copy_stacks(blame, snapshot, rows, count);
	for (size_t i = 0; i < count; i++) {
		struct blamed_stack *stack = &blame->stacks[i];

		stack->bytes = rows[i]->current_bytes;
		stack->count = rows[i]->current_count;
		stack->suppression = suggest_suppression(blame, stack, snapshot->command);
	}
}

static int more_at_peak_first(const void *left, const void *right)
{
	const struct stack_row *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(b->bytes_at_peak, a->bytes_at_peak);
}

void blame_peak(struct blame *blame, struct snapshot *snapshot)
{
	const struct table *stacks = &snapshot->tables[TABLE_STACKS];
	const struct stack_row **rows =
		cli_must(arena_array(&snapshot->arena, stacks->count + 1, sizeof(void *)));
	const char *setting = table_variable(snapshot, "heapledger_stacks");
	size_t count = 0;

	for (size_t i = 0; i < stacks->count; i++) {
		rows[count] = table_row(snapshot, TABLE_STACKS, i);
		count += rows[count]->bytes_at_peak > 0;
	}
	array_sort(rows, count, sizeof(void *), more_at_peak_first);
	copy_stacks(blame, snapshot, rows, MIN(count, PEAK_STACKS_KEPT));
	blame->is_estimated = !setting || strcmp(setting, "all") != 0;
	for (size_t i = 0; i < blame->count; i++) {
		blame->stacks[i].bytes = rows[i]->bytes_at_peak;
		blame->stacks[i].count = FIGURE_NULL;
	}
}

static void print_escaped(const char *text)
{
	char shown[4 * STACK_LABEL_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	escape_terminal(&out, text);
	fputs(shown, stderr);
}

static void print_frame(const struct stack_frame_row *frame, int function_columns)
{
	char text[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));

	stack_text_frame_function(&out, frame);
	if (frame->file || (frame->function && frame->module))
		writer_repeat(&out, ' ', MAX(function_columns - escape_width(text), 0) + 2);
	if (frame->file)
		stack_text_source(&out, frame->file, frame->line);
	else if (frame->function && frame->module)
		writer_text(&out, basename(frame->module));
	fputs("      ", stderr);
	print_escaped(text);
	fputc('\n', stderr);
}

/* Unless asked, it leaves out the runtimes' frames, and those that lead up to main. */
static void print_frames(const struct blamed_stack *stack, bool all_rows)
{
	const struct stack_frame_row **shown =
		cli_must(calloc(stack->frame_count + 1, sizeof(void *)));
	bool takes_any = all_rows || stack->user_depth == stack->frame_count;
	size_t count = 0;
	int columns = 0;

	for (size_t i = 0; i < stack->frame_count && (all_rows || count < FRAMES_SHOWN); i++) {
		const struct stack_frame_row *frame = &stack->frames[i];

		if (!takes_any && !is_user_frame(frame))
			continue;
		shown[count++] = frame;
		if (frame->function && escape_width(frame->function) <= MAX_FUNCTION_COLUMNS)
			columns = MAX(columns, escape_width(frame->function));
		if (!all_rows && frame->function && !strcmp(frame->function, "main"))
			break;
	}
	for (size_t i = 0; i < count; i++)
		print_frame(shown[i], columns);
	if (!count)
		fputs("      (other): stacks that were too many to keep\n", stderr);
	free(shown);
}

static void print_stack(const struct blame *blame, const struct blamed_stack *stack, bool all_rows)
{
	fprintf(stderr, "\n  %s%s", blame->is_estimated ? "~" : "", human_bytes(stack->bytes).text);
	if (stack->count == FIGURE_NULL)
		fputs(" at the heap's peak", stderr);
	else
		fprintf(stderr, " in %s block%s", human_count(stack->count).text,
			stack->count == 1 ? "" : "s");
	if (stack->frame_count && stack->pool) {
		fputs(", pool ", stderr);
		print_escaped(stack->pool);
	}
	fputc('\n', stderr);
	print_frames(stack, all_rows);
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
	size_t shown = 0;

	if (!blame->count)
		return;
	bool is_peak = !blame->stacks[0].suppression;
	int64_t least_bytes = is_peak ? blame->stacks[0].bytes / PEAK_SHARE_DIVISOR : 0;

	while (shown < blame->count &&
	       (all_rows || (shown < STACKS_SHOWN && blame->stacks[shown].bytes >= least_bytes)))
		print_stack(blame, &blame->stacks[shown++], all_rows);
	if (shown < blame->count && !is_peak)
		fprintf(stderr, "\n  And %zu more, which --all shows.\n", blame->count - shown);
	if (!is_peak)
		print_suppressions(blame, all_rows);
	else if (blame->is_estimated)
		fputs("\n  ~ marks an estimate from a sample: --stacks all makes it exact.\n",
		      stderr);
	fputc('\n', stderr);
}

static json_t *figure_to_json(int64_t figure)
{
	return figure == FIGURE_NULL ? json_null() : json_integer(figure);
}

static json_t *frame_to_json(const struct stack_frame_row *frame)
{
	return json_pack("{s:s?, s:s?, s:o, s:s?, s:I}", "function", frame->function, "file",
			 frame->file, "line", figure_to_json(frame->line), "module", frame->module,
			 "offset", (json_int_t)frame->offset);
}

static json_t *stack_to_json(const struct blame *blame, const struct blamed_stack *stack)
{
	const struct stack_frame_row *own = &stack->frames[stack->user_depth];
	json_t *frames = json_array();

	for (size_t i = 0; i < stack->frame_count; i++)
		json_array_append_new(frames, frame_to_json(&stack->frames[i]));
	return json_pack("{s:I, s:o, s:b, s:s?, s:s?, s:s?, s:o, s:s?, s:o}", "bytes",
			 (json_int_t)stack->bytes, "count", figure_to_json(stack->count),
			 "estimated", blame->is_estimated, "pool", stack->pool, "function",
			 own->function, "file", own->file, "line",
			 figure_to_json(own->file ? own->line : FIGURE_NULL), "suppression",
			 stack->suppression, "frames", frames);
}

json_t *blame_to_json(const struct blame *blame)
{
	json_t *stacks = json_array();

	for (size_t i = 0; i < blame->count; i++)
		json_array_append_new(stacks, stack_to_json(blame, &blame->stacks[i]));
	return stacks;
}

void blame_release(struct blame *blame)
{
	arena_release(&blame->arena);
	*blame = (struct blame){ 0 };
}
