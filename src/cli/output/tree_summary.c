#include "cli/output/tree_summary.h"

#include <sys/param.h>

#include "base/escape.h"
#include "cli/output/explanation.h"
#include "cli/output/process_lines.h"
#include "report/ranking.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/text.h"

enum { MOST_PROCESS_LINES = 8, FEWEST_PROCESS_LINES = 3, COMMAND_COLUMNS = 16 };

/* The lines round the processes, a stack and a pool with gaps and headings, and the footer. */
enum { OTHER_LINES = 12 };

struct summary {
	struct writer out;
	const struct tree *tree;
	const struct snapshot *merged;
	const struct process_row *processes;
	size_t process_count;
	const char *bold;
};

static int64_t count_state(const struct summary *summary, enum process_state state)
{
	int64_t count = 0;

	for (size_t i = 0; i < summary->process_count; i++)
		count += summary->processes[i].state == state;
	return count;
}

static void write_title(struct summary *summary)
{
	const struct snapshot *merged = summary->merged;
	struct writer *out = &summary->out;
	const char *separator = ": ";

	paragraph_colour(out, summary->bold);
	writer_text(out, "heapledger: ");
	escape_column(out, merged->command, MIN(escape_width(merged->command), COMMAND_COLUMNS));
	writer_format(out, " [%ld] and its tree", merged->pid);
	paragraph_colour(out, summary->bold ? "" : NULL);
	for (enum process_state i = 0; i < PROCESS_STATES; i++) {
		if (!count_state(summary, i))
			continue;
		writer_format(out, "%s%ld %s", separator, count_state(summary, i), state_words[i]);
		separator = ", ";
	}
	writer_text(out, "\n");
}

static void write_resident(struct summary *summary)
{
	int64_t rss_bytes = 0, pss_bytes = 0, unknown = 0;

	for (size_t i = 0; i < summary->process_count; i++) {
		const struct process_row *row = &summary->processes[i];

		figure_add(&rss_bytes, row->rss_bytes);
		figure_add(&pss_bytes, row->pss_bytes);
		unknown += row->state == PROCESS_RUNNING && row->pss_bytes == FIGURE_NULL;
	}
	if (pss_bytes && !unknown)
		paragraph_write(&summary->out, summary->bold, "memory",
				"%s PSS, with shared pages once; RSS adds up to %s",
				human_bytes(pss_bytes).text, human_bytes(rss_bytes).text);
	else if (rss_bytes)
		paragraph_write(&summary->out, summary->bold, "memory",
				"RSS adds up to %s, with shared pages counted again. PSS is not "
				"known for %ld of them%s",
				human_bytes(rss_bytes).text, unknown,
				summary->tree->insists || !summary->tree->count ||
						!(summary->tree->members->path || pss_bytes) ?
					"" :
					": --sample reads it for large processes too");
}

static int64_t held_bytes(int64_t current_bytes, int64_t inherited_bytes)
{
	int64_t bytes = 0;

	figure_add(&bytes, current_bytes);
	figure_add(&bytes, inherited_bytes);
	return bytes;
}

static void write_heap(struct summary *summary)
{
	const struct summary_row *total = snapshot_global(summary->merged);
	enum snapshot_reason reason = summary->merged->reason;
	char when[64] = "", inherited[80] = "";
	int64_t in_total = 0;

	for (size_t i = 0; i < summary->process_count; i++)
		in_total += summary->processes[i].in_total == 1;
	if (reason == REASON_DEAD && in_total < count_state(summary, PROCESS_DEAD))
		writer_print(when, sizeof(when), " in the last %ld to die", in_total);
	else if (reason == REASON_DEAD)
		writer_print(when, sizeof(when), " when they died");
	else if (reason == REASON_EXIT)
		writer_print(when, sizeof(when), " in the last to exit");
	if (total->inherited_bytes > 0)
		writer_print(inherited, sizeof(inherited), ": %s their own, %s inherited",
			     human_bytes(total->current_bytes).text,
			     human_bytes(total->inherited_bytes).text);
	paragraph_write(&summary->out, summary->bold, "heap", "%s%s live%s%s%s%s",
			snapshot_is_light(summary->merged) ? "~" : "",
			human_bytes(held_bytes(total->current_bytes, total->inherited_bytes)).text,
			snapshot_is_attached(summary->merged) ? " since attach" : "", when,
			inherited,
			summary->process_count > 1 && !*when && !*inherited ?
				", with each inherited block counted once" :
				"");
}

void tree_print_summary(FILE *stream, struct tree *tree, struct print_request request)
{
	struct snapshot *merged = &tree->merged;
	const struct verdict *verdict = tree->count ? verdict_of_tree(tree, request.verdict) : NULL;
	struct text_style style = { .colour = cli_use_colour(stream),
				    .all_rows = request.all_rows };
	struct summary summary = { .out = writer_growing(&merged->arena),
				   .tree = tree,
				   .merged = merged,
				   .processes = merged->tables[TABLE_PROCESSES].rows,
				   .process_count = merged->tables[TABLE_PROCESSES].count,
				   .bold = style.colour ? "1" : NULL };
	struct writer *out = &summary.out;

	stacks_name_lazily(merged, &request.verdict.names);
	/* Naming the lines may add warnings, which come first. */
	line_ranking_by(merged, LIVE_BYTES, &merged->arena);
	write_title(&summary);
	if (verdict)
		explanation_write_headlines(out, verdict, style);
	write_resident(&summary);
	write_heap(&summary);
	text_write_warnings(out, merged, style);
	if (stack_text_absence(merged))
		paragraph_write(out, summary.bold, "stacks", "none: %s",
				stack_text_absence(merged));
	long most = MIN(MAX(text_lines_left(out->text) - OTHER_LINES, FEWEST_PROCESS_LINES),
			MOST_PROCESS_LINES);

	writer_text(out, "\n");
	style.hidden_processes =
		process_lines_write(out, merged, verdict ? verdict->tree : NULL, most, style);
	ranking_write(out, merged, style, text_lines_left(out->text) - 1);
	fwrite(cli_must(merged->arena.failed ? NULL : out->text), 1, out->length, stream);
}
