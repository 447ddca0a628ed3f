#include "cli/page/left_out.h"

#include <sys/param.h>

#include "base/escape.h"
#include "cli/tree/shares.h"
#include "cli/tree/tree.h"

/* Of two small programs, it does not matter which is larger. */
enum { LEAST_MORE_BYTES = 1 << 20 };

int64_t left_out_peak_of(const struct snapshot *snapshot)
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
	for (const struct tree_member *one = tree.members; one < tree.members + tree.count; one++) {
		if (!one->snapshot || one->row->pid == pid)
			continue;
		left_out_offer(left_out, one->row->command, one->row->pid,
			       left_out_peak_of(one->snapshot));
		if (one->row->in_total)
			figure_add(&together_bytes, one->row->current_bytes);
	}
	left_out->together_bytes = MAX(left_out->together_bytes, together_bytes);
	tree_release(&tree);
}

json_t *left_out_to_json(const struct left_out *left_out, int64_t covered_bytes)
{
	char command[4 * NAME_BYTES];
	struct writer out = writer_fixed(command, sizeof(command));

	if (MAX(left_out->bytes, left_out->together_bytes) - LEAST_MORE_BYTES < covered_bytes)
		return json_null();
	escape_utf8(&out, left_out->command, NAME_BYTES);
	return json_pack("{ss sI sI sI}", "command", command, "pid", (json_int_t)left_out->pid,
			 "bytes", (json_int_t)left_out->bytes, "together_bytes",
			 (json_int_t)left_out->together_bytes);
}
