#include <jansson.h>

#include "cli/common/commands.h"
#include "cli/common/shell_word.h"
#include "cli/output/explanation.h"
#include "cli/output/print.h"
#include "cli/resident/resident.h"
#include "cli/scan/scan.h"
#include "cli/symbols/name_flags.h"
#include "cli/tree/tree.h"

enum { FLAG_FORMAT, FLAG_TREE, FLAG_SCAN, FLAG_NAMES };
enum { SAMPLE_WAIT_MS = 250 };

struct plan {
	const char *name; /* the TARGET */
	struct verdict_request request;
	bool json, scans;
};

static void print_verdict(const struct plan *plan, const struct verdict *verdict)
{
	if (plan->json)
		print_json_line(verdict_json(verdict));
	else
		explanation_print(verdict);
}

static bool refuse_sums(const struct plan *plan)
{
	cli_fail(
		"'%s' has only the sums of a tree, and no history: explain the ledgers, or a dump of each process",
		plan->name);
	return false;
}

static bool explain_process(struct plan *plan, struct target *target)
{
	struct snapshot snapshot = { .omitted = OMIT_ACCOUNTS };

	target_ask_allocator(target, false, SAMPLE_WAIT_MS);
	plan->request.names.target = target;
	bool done = plan->scans ?
			    scan_and_keep(target,
					  &(struct scan_request){ .names = plan->request.names },
					  &snapshot) :
			    target_read(target, &snapshot) &&
				    (!snapshot.tables[TABLE_PROCESSES].count || refuse_sums(plan));

	if (done) {
		resident_read(target, &snapshot);
		snapshot.target = shell_word(plan->name, &snapshot.arena);
		print_verdict(plan, verdict_of_process(&snapshot, plan->request));
	}
	snapshot_release(&snapshot);
	return done;
}

static bool explain_tree(struct plan *plan)
{
	struct tree tree = { .omitted = OMIT_ACCOUNTS };
	bool done = tree_read_named(&tree, plan->name) && (tree.count || refuse_sums(plan));
	struct target *first = tree_open_first(&tree);

	if (done) {
		tree.merged.target = shell_word(plan->name, &tree.merged.arena);
		plan->request.names.target = first;
		print_verdict(plan, verdict_of_tree(&tree, plan->request));
	}
	target_close(first);
	tree_release(&tree);
	return done;
}

static int explain(const struct invocation *call)
{
	struct plan plan = { .name = call->operands[0], .scans = call->values[FLAG_SCAN] };

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &plan.json) ||
	    !name_flags_read(call, FLAG_NAMES, &plan.request.names))
		return STATUS_USAGE;
	if (call->values[FLAG_TREE] && plan.scans)
		return cli_misuse(call->command,
				  "--scan takes one process: --tree names the one that grows");
	if (call->values[FLAG_TREE])
		return explain_tree(&plan) ? STATUS_OK : STATUS_FAILED;
	struct target *target = target_open(plan.name, TARGET_READ);
	bool done = target && explain_process(&plan, target);

	target_close(target);
	return done ? STATUS_OK : STATUS_FAILED;
}

const struct command explain_command = {
	.name = "explain",
	.usage = "[OPTION...] TARGET",
	.summary = "say what grew, since when, and which line allocated it",
	.details =
		"TARGET is a pid or a program's name (running or dead), a ledger file or a JSON\n"
		"dump. The ledger keeps its own history, so nothing has to be recorded first.\n"
		"Times are in UTC.\n",
	.examples = "  heapledger explain 4121\n"
		    "  heapledger explain --tree nginx\n"
		    "  heapledger explain 4121 --format json | jq '.findings[0].holders[0]'\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json has more stacks and whole ones, on one line" },
			[FLAG_TREE] = { "tree", NULL,
					"look at all its descendants too, and explain the one that grew most" },
			[FLAG_SCAN] = { "scan", NULL,
					"pause it for a moment, to say what is lost and who holds the rest" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = explain,
};
