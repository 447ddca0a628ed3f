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

static bool read_process(struct name_request names, struct target *target, bool scans,
			 struct snapshot *snapshot)
{
	target_ask_allocator(target, false, SAMPLE_WAIT_MS);
	snapshot->omitted = OMIT_ACCOUNTS;
	if (scans ? !scan_and_keep(target, &(struct scan_request){ .names = names }, snapshot) :
		    !target_read(target, snapshot))
		return false;
	resident_read(target, snapshot);
	return true;
}

static int print_verdict(const char *name, struct tree *tree, struct verdict_request request,
			 bool json)
{
	if (tree_is_saved(tree))
		return cli_fail(
			"'%s' has only the sums of a tree, and no history: explain the ledgers, or a dump of each process",
			name);
	tree->merged.target = shell_word(name, &tree->merged.arena);
	if (json)
		print_json_line(verdict_json(verdict_of_tree(tree, request)));
	else
		explanation_print(verdict_of_tree(tree, request));
	return STATUS_OK;
}

static int explain(const struct invocation *call)
{
	const char *name = call->operands[0];
	bool is_tree = call->values[FLAG_TREE], scans = call->values[FLAG_SCAN], json;
	struct tree tree = { .omitted = OMIT_ACCOUNTS };
	struct verdict_request request = { 0 };

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &request.names))
		return STATUS_USAGE;
	if (is_tree && scans)
		return cli_misuse(call->command,
				  "--scan takes one process: --tree names the one that grows");
	bool is_read = is_tree && tree_read_named(&tree, name);
	struct target *target = is_tree ? tree_open_first(&tree) : target_open(name, TARGET_READ);

	request.names.target = target;
	if (!is_tree && target)
		is_read = read_process(request.names, target, scans, &tree.merged);
	int status = is_read ? print_verdict(name, &tree, request, json) : STATUS_FAILED;

	tree_release(&tree);
	target_close(target);
	return status;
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
