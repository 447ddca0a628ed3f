#include "cli/common/commands.h"
#include "cli/common/shell_word.h"
#include "cli/explain/investigate.h"
#include "cli/explain/output.h"
#include "cli/explain/service.h"
#include "cli/output/print.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"

enum { FLAG_FORMAT, FLAG_TREE, FLAG_NAMES };
enum { SAMPLE_WAIT_MS = 250 };

struct plan {
	const char *name; /* the TARGET */
	struct name_request names;
	bool json;
	const struct service *service; /* NULL without --tree */
};

static void explain_snapshot(const struct plan *plan, struct snapshot *snapshot,
			     struct target *target)
{
	struct explanation explanation;

	snapshot->target = shell_word(plan->name, &snapshot->arena);
	explanation_begin(&explanation, snapshot, target);
	explanation_complete(&explanation, target, plan->names);
	(plan->json ? explanation_print_json : explanation_print_text)(&explanation, plan->service);
}

static void refuse_sums(const struct plan *plan)
{
	cli_fail(
		"'%s' has only the sums of a tree, and no history: explain the ledgers, or a dump of each process",
		plan->name);
}

static bool explain_target(const struct plan *plan, struct target *target)
{
	struct snapshot snapshot = { .omitted = OMIT_ACCOUNTS };

	target_ask_allocator(target, false, SAMPLE_WAIT_MS);
	bool done = target_read(target, &snapshot);

	if (done && snapshot.tables[TABLE_PROCESSES].count) {
		refuse_sums(plan);
		done = false;
	}
	if (done)
		explain_snapshot(plan, &snapshot, target);
	snapshot_release(&snapshot);
	return done;
}

/* The chosen process is opened as a target of its own, which gives its RSS and its files. */
static void explain_members(struct plan plan, struct tree *tree)
{
	struct service service = service_judge(tree, plan.names);
	const struct tree_member *chosen = service.chosen;
	struct target *target = chosen->path ? target_open(chosen->path, TARGET_READ) : NULL;
	char pid[24];

	snprintf(pid, sizeof(pid), "%ld", chosen->row->pid);
	plan.service = &service;
	if (chosen->path)
		plan.name = pid;
	if (!target || !explain_target(&plan, target))
		explain_snapshot(&plan, chosen->snapshot, NULL);
	target_close(target);
}

static bool explain_tree(const struct plan *plan)
{
	struct tree tree = { .omitted = OMIT_ACCOUNTS };
	bool done = tree_read_named(&tree, plan->name);

	if (done && tree.count)
		explain_members(*plan, &tree);
	else if (done)
		refuse_sums(plan);
	done &= tree.count > 0;
	tree_release(&tree);
	return done;
}

static int explain(const struct invocation *call)
{
	struct plan plan = { .name = call->operands[0] };

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &plan.json) ||
	    !name_flags_read(call, FLAG_NAMES, &plan.names))
		return STATUS_USAGE;
	if (call->values[FLAG_TREE])
		return explain_tree(&plan) ? STATUS_OK : STATUS_FAILED;
	struct target *target = target_open(plan.name, TARGET_READ);
	bool done = target && explain_target(&plan, target);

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
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = explain,
};
