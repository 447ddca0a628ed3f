/* What the latest scan for leaks says of the lines in the findings. */
#include <string.h>

#include "base/texts.h"
#include "cli/analysis/finders.h"

/* A part of a line that is smaller than this is not mentioned. */
enum { LEAST_PERCENT = 10 };

/* The scan may be older than the stacks, so it goes by names and not by their ids. */
static bool is_at_line(const struct call_stack *stack, const char *function, const char *file,
		       int64_t line)
{
	return function && !strcmp(function, stack->function) && line == stack->line &&
	       !compare_texts(file, stack->file);
}

static struct line_fate fate_of_line(const struct snapshot *snapshot,
				     const struct call_stack *stack)
{
	const struct holder_row *root = NULL;
	double lost = 0, held = 0, of_root = 0, of_holder = 0;
	bool root_grows = false, holder_grows = false;
	struct line_fate fate = { 0 };

	table_each(const struct leak_row, leak, snapshot, TABLE_LEAKS) {
		if (!is_at_line(stack, leak->function, leak->file, leak->line))
			continue;
		if (!lost)
			fate.leak_kind = leak->kind;
		lost += known(leak->bytes);
	}
	table_each(const struct holder_row, row, snapshot, TABLE_HOLDERS) {
		if (row->parent_id == FIGURE_NULL) {
			root = row;
			of_root = 0;
			root_grows = false;
		} else if (is_at_line(stack, row->function, row->file, row->line)) {
			root_grows |= row->growth_bytes_per_second > 0;
			held += known(row->bytes) * known(row->line_percent) / 100;
			of_root += known(row->bytes) * known(row->line_percent) / 100;
		}
		/* A full cache may hold more of the line's blocks than the container that grows. */
		if (root_grows != holder_grows ? root_grows : of_root > of_holder) {
			holder_grows = root_grows;
			of_holder = of_root;
			fate.holder = root;
		}
	}
	if (100 * lost > LEAST_PERCENT * (lost + held))
		fate.lost_percent = (int)lround(100 * lost / (lost + held));
	if (!holder_grows && 100 * of_holder <= LEAST_PERCENT * (lost + held))
		fate.holder = NULL;
	fate.is_whole = 100 * fmax(lost, of_holder) >= (100 - LEAST_PERCENT) * (lost + held);
	return fate;
}

static void describe_fate(struct snapshot *snapshot, struct finding_row *row)
{
	struct writer out = writer_growing(&snapshot->arena);

	if (row->scope == SERIES_STACK)
		row->fate = fate_of_line(snapshot, row->stacks[0]);
	writer_text(&out, row->text);
	size_t length = out.length;

	if (row->fate.lost_percent)
		writer_format(&out, row->fate.is_whole ? ", lost" : ", %d%% lost",
			      row->fate.lost_percent);
	if (row->fate.holder)
		writer_format(&out, ", %sheld by %s", row->fate.is_whole ? "" : "partly ",
			      row->fate.holder->name);
	row->text = out.text;
	row->fate_text = out.text + length;
}

void describe_scan(struct verdict *verdict)
{
	const struct scan_row *scan = snapshot_scan(verdict->snapshot);

	if (scan && scan->complete)
		say(&verdict->text, "A scan at %s found %s lost.",
		    verdict_clock(verdict, scan->time_ns).text,
		    scan->lost_count ? human_bytes(scan->lost_bytes).text : "nothing");
	for (size_t i = 0; i < verdict->finding_count; i++)
		for (size_t j = 0; j < verdict->findings[i].row_count; j++)
			describe_fate(verdict->snapshot, &verdict->findings[i].rows[j]);
}

bool advise_from_scan(const struct verdict *verdict, struct finding *finding)
{
	static const char *const remedies[LEAK_KINDS] = {
		[LEAK_DIRECT] = "Find the path that drops the last pointer without a free.",
		[LEAK_INDIRECT] = "Only other lost blocks point to them, so free those.",
		[LEAK_CYCLE] = "They point to each other, so break that cycle, as with a weak_ptr.",
	};
	const struct snapshot *snapshot = verdict->snapshot;

	if (finding->rows->scope != SERIES_STACK || snapshot_is_light(snapshot))
		return false;
	struct line_fate fate = fate_of_line(snapshot, finding->rows->stacks[0]);

	if (fate.lost_percent >= 50 || (fate.lost_percent && !fate.holder)) {
		say(&finding->next_step, "The first line's blocks are lost. %s",
		    remedies[fate.leak_kind]);
	} else if (fate.holder) {
		say(&finding->next_step, "The first line's blocks are held by %s",
		    fate.holder->name);
		if (fate.holder->file)
			say(&finding->next_step, "(%s:%ld)", basename(fate.holder->file),
			    fate.holder->line);
		writer_text(&finding->next_step,
			    fate.holder->kind == HOLDER_MAPPING ?
				    ". Find the container in which that line's results are kept." :
				    ". Find what should remove them from it, or give it a limit.");
	} else if (verdict->can_watch) {
		say(&finding->next_step,
		    "A scan tells whether these blocks are lost, or who holds them:");
	} else {
		return false;
	}
	if (fate.lost_percent || fate.holder)
		say(&finding->next_step, "For the whole scan:");
	say_command(verdict, finding, "leaks", "");
	return true;
}
