#include "cli/page/left_out.h"

#include <sys/param.h>

#include "base/human.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/page/document.h"
#include "cli/tree/tree.h"

/* Of two small programs, it does not matter which is larger. */
enum { LEAST_MORE_BYTES = 1 << 20 };

static int64_t peak_of(const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	int64_t bytes = total->current_bytes;

	figure_add(&bytes, total->inherited_bytes);
	return MAX(bytes, total->high_bytes);
}

void left_out_offer(struct left_out *left_out, const char *command, int64_t pid, int64_t bytes)
{
	if (bytes <= left_out->bytes)
		return;
	snprintf(left_out->command, sizeof(left_out->command), "%s", command);
	left_out->pid = pid;
	left_out->bytes = bytes;
}

void left_out_look(struct left_out *left_out, struct target *target)
{
	struct tree tree = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
	int64_t pid = target_pid(target), together_bytes = 0;

	if (!target_view(target) || !tree_read(&tree, target)) {
		tree_release(&tree);
		return;
	}
	array_each(one, tree.members, tree.count) {
		if (!one->snapshot || one->row->pid == pid)
			continue;
		left_out_offer(left_out, one->row->command, one->row->pid, peak_of(one->snapshot));
		if (one->row->in_total)
			figure_add(&together_bytes, one->row->current_bytes);
	}
	left_out->together_bytes = MAX(left_out->together_bytes, together_bytes);
	tree_release(&tree);
}

json_t *left_out_warning(const struct left_out *left_out, const struct snapshot *snapshot)
{
	bool is_tree = snapshot->tables[TABLE_PROCESSES].count;
	char text[2 * NAME_BYTES + 256];
	struct writer out = writer_fixed(text, sizeof(text));

	if (MAX(left_out->bytes, left_out->together_bytes) - LEAST_MORE_BYTES < peak_of(snapshot))
		return NULL;
	if (is_tree)
		writer_text(&out,
			    "A child that held more ended between two readings, and is left out: ");
	else
		writer_format(&out, "This page is about %s alone. Its children held more: ",
			      snapshot->command);
	writer_format(&out, "%s [%ld] had %s.", left_out->command, left_out->pid,
		      human_bytes(left_out->bytes).text);
	if (left_out->together_bytes > left_out->bytes)
		writer_format(&out, " Together they held %s.",
			      human_bytes(left_out->together_bytes).text);
	writer_text(&out, is_tree ? "" : " Add --tree to cover them.");
	return document_text(text);
}
