#include "base/human.h"
#include "base/os.h"
#include "cli/common/commands.h"
#include "cli/common/shell_word.h"
#include "cli/os/proc.h"
#include "cli/output/print.h"
#include "cli/output/tree_summary.h"
#include "cli/resident/resident.h"
#include "cli/symbols/name_flags.h"
#include "cli/tree/tree.h"
#include "ledger/view.h"

enum { FLAG_FORMAT, FLAG_ALL, FLAG_TREE, FLAG_SAMPLE, FLAG_NO_SAMPLE, FLAG_NAMES };
enum { IDLE_WAIT_MS = 20, BUSY_WAIT_MS = 250, INSIST_WAIT_MS = 5000 };

/* A busy program notes its activity at least once a second. */
#define IDLE_NS (2 * NS_PER_SECOND)

struct report_options {
	const char *target;
	bool insists, asks;
	struct print_request print;
};

/* A request is served at the next allocation, so there is no use in waiting for an idle process. */
static int wait_ms_for(const struct target *target)
{
	const struct ledger_header *header = target_view(target)->header;

	return header->last_active_ns < os_clock_ns(CLOCK_MONOTONIC) - IDLE_NS ? IDLE_WAIT_MS :
										 BUSY_WAIT_MS;
}

/* Returns false if fresh figures were wanted, and the process has not given them. */
static bool refresh_allocator_stats(struct target *target, const struct report_options *options)
{
	if (!options->asks || !target_is_alive(target))
		return true;
	return target_ask_allocator(target, options->insists,
				    options->insists ? INSIST_WAIT_MS : wait_ms_for(target)) ||
	       !target_is_alive(target);
}

static void explain_stale(struct target *target, const struct report_options *options,
			  bool has_resident_parts)
{
	if (!target_is_writable(target)) {
		cli_warn("the allocator's figures are not fresh: the ledger is read-only");
		return;
	}
	if (has_resident_parts && !options->insists)
		return;
	int64_t resident_bytes =
		has_resident_parts ? FIGURE_NULL : proc_resident_bytes(target_pid(target));

	if (resident_bytes != FIGURE_NULL)
		cli_warn("%s is resident now; the allocator's figures are pending until the next "
			 "allocation",
			 human_bytes(resident_bytes).text);
	else
		cli_warn("the allocator's figures are pending until the next allocation");
}

/* A tree without members may be one process. */
static void print_tree(struct tree *tree, const struct target *target,
		       struct report_options *options)
{
	tree->merged.target = shell_word(options->target, &tree->merged.arena);
	options->print.verdict.names.target = target;
	if (options->print.json || !tree->merged.tables[TABLE_PROCESSES].count)
		print_snapshot(stdout, &tree->merged, options->print);
	else
		tree_print_summary(stdout, tree, options->print);
}

static bool report_tree(struct report_options *options)
{
	struct tree tree = { .insists = options->insists };
	bool done = tree_read_named(&tree, options->target);
	struct target *first = tree_open_first(&tree);

	if (done)
		print_tree(&tree, first, options);
	target_close(first);
	tree_release(&tree);
	return done;
}

static bool report_process(struct target *target, struct report_options *options)
{
	struct tree tree = { 0 };
	bool is_fresh = refresh_allocator_stats(target, options);

	if (!target_read(target, &tree.merged))
		return false;
	bool has_parts = resident_read(target, &tree.merged);

	print_tree(&tree, target, options);
	if (!is_fresh)
		explain_stale(target, options, has_parts);
	if (target_snapshot_count(target) > 1)
		cli_warn("this is the last of %zu snapshots: 'heapledger list %s' shows them all",
			 target_snapshot_count(target), tree.merged.target);
	tree_release(&tree);
	return true;
}

static int report(const struct invocation *call)
{
	struct report_options options = { .target = call->operands[0],
					  .print.all_rows = call->values[FLAG_ALL],
					  .insists = call->values[FLAG_SAMPLE],
					  .asks = !call->values[FLAG_NO_SAMPLE] };

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &options.print.json) ||
	    !name_flags_read(call, FLAG_NAMES, &options.print.verdict.names))
		return STATUS_USAGE;
	if (options.insists && !options.asks)
		return cli_misuse(call->command, "--sample and --no-sample cannot both be given");
	if (call->values[FLAG_TREE])
		return report_tree(&options) ? STATUS_OK : STATUS_FAILED;
	struct target *target = target_open(options.target, TARGET_READ);
	bool done = target && report_process(target, &options);

	target_close(target);
	return done ? STATUS_OK : STATUS_FAILED;
}

const struct command report_command = {
	.name = "report",
	.usage = "[OPTION...] TARGET",
	.summary = "print the summary of a process, running or dead, or of a dump",
	.details =
		"TARGET is a pid, a program's name, a ledger file or a JSON dump. A running\n"
		"process gets no signal and is not stopped. Of a dump it shows the last snapshot;\n"
		"FILE@N is the Nth, and FILE@-N the Nth from the end.\n\n"
		"Call stacks get their names from the program's files, and only from those of\n"
		"the same build. A JSON report carries the names, so it can be read anywhere.\n",
	.examples = "  heapledger report 4121\n"
		    "  heapledger report nginx --tree\n"
		    "  heapledger report 4121 --format json >before.json\n"
		    "  heapledger report dump.json@2 --all\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json has every table, on one line" },
			[FLAG_ALL] = { "all", NULL, "show every row, not only one screen" },
			[FLAG_TREE] = { "tree", NULL, "take the process with all its descendants" },
			[FLAG_SAMPLE] = { "sample", NULL,
					  "get allocator figures and PSS even if that stalls the program" },
			[FLAG_NO_SAMPLE] = { "no-sample", NULL,
					     "do not ask the process for fresh allocator figures" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = report,
};
