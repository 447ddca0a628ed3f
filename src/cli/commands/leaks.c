#include "cli/common/commands.h"
#include "cli/output/print.h"
#include "cli/output/scan_text.h"
#include "cli/scan/scan.h"
#include "cli/scan/suppressions.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"

enum { FLAG_FORMAT, FLAG_ALL, FLAG_SUPPRESS, FLAG_BASE, FLAG_LONG_PAUSE, FLAG_NAMES };

static bool read_earlier_scan(struct target *target, const char *name, struct snapshot *snapshot)
{
	if (!target_read(target, snapshot))
		return false;
	if (snapshot_scan(snapshot))
		return true;
	if (target_view(target))
		cli_fail(
			"%s has no scan: only a running process can be scanned, and 'heapledger explain' reads one that has ended",
			name);
	else
		cli_fail(
			"%s has no scan: 'heapledger leaks PID --format json' writes a dump that has one",
			name);
	return false;
}

static bool read_base(const char *name, struct snapshot *base)
{
	struct target *target = target_open(name, TARGET_READ);
	bool is_read = target && read_earlier_scan(target, name, base);

	target_close(target);
	return is_read;
}

static bool read_scan(struct target *target, const char *name, const struct scan_request *request,
		      struct snapshot *snapshot)
{
	if (target_is_alive(target))
		return scan_and_keep(target, request, snapshot);
	if (request->suppressions) {
		cli_fail("--suppress needs a running process, and %s is not one", name);
		return false;
	}
	return read_earlier_scan(target, name, snapshot);
}

static bool show(const struct invocation *call, struct scan_request *request,
		 const struct snapshot *base, bool json)
{
	struct target *target = target_open(call->operands[0], TARGET_READ);
	struct snapshot snapshot = { 0 };
	bool all_rows = call->values[FLAG_ALL];

	request->names.target = target;
	bool is_done = target && read_scan(target, call->operands[0], request, &snapshot);

	if (is_done && json) {
		print_snapshot(
			stdout, &snapshot,
			(struct print_request){ .json = true, .verdict.names = request->names });
	} else if (is_done) {
		if (!target_is_alive(target))
			stacks_name_lazily(&snapshot, &request->names);
		scan_text_print(stdout, &snapshot, all_rows);
		if (base)
			scan_text_print_changes(stdout, base, &snapshot, all_rows);
		fflush(stdout);
		for (size_t i = 0; i < snapshot.warning_count; i++)
			cli_warn("%s", snapshot.warnings[i]);
	}
	snapshot_release(&snapshot);
	target_close(target);
	return is_done;
}

static int leaks(const struct invocation *call)
{
	const char *base_name = call->values[FLAG_BASE], *patterns = call->values[FLAG_SUPPRESS];
	struct suppressions suppressions = { 0 };
	struct scan_request request = { .allows_long_pause = call->values[FLAG_LONG_PAUSE],
					.suppressions = patterns ? &suppressions : NULL };
	struct snapshot base = { 0 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &request.names))
		return STATUS_USAGE;
	if (json && base_name)
		return cli_misuse(
			call->command,
			"--base is for text: save the JSON, and then give both files to 'heapledger leaks NEW --base OLD'");
	if (call->is_repeated[FLAG_SUPPRESS])
		return cli_misuse(call->command, "--suppress takes one file: join yours into one");
	bool is_done = (!patterns || suppressions_read(&suppressions, patterns)) &&
		       (!base_name || read_base(base_name, &base)) &&
		       show(call, &request, base_name ? &base : NULL, json);

	snapshot_release(&base);
	suppressions_release(&suppressions);
	return is_done ? STATUS_OK : STATUS_FAILED;
}

const struct command leaks_command = {
	.name = "leaks",
	.usage = "[OPTION...] TARGET",
	.summary = "find the memory that is lost, and who holds the rest",
	.details =
		"It pauses a running process for a few milliseconds, and follows the pointers in\n"
		"a copy of its memory. That needs permission to trace it. A block is lost if no\n"
		"pointer leads to it. The others are shown under the global, thread or mapping\n"
		"that holds them. The contents of memory are never printed or saved.\n\n"
		"For a process that has died, or a dump, it shows the last scan that was made.\n",
	.examples = "  heapledger leaks 4121\n"
		    "  heapledger leaks 4121 --format json >before.json\n"
		    "  heapledger leaks 4121 --base before.json\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json is a dump with the tables of the scan" },
			[FLAG_ALL] = { "all", NULL, "show every row, not only the largest" },
			[FLAG_SUPPRESS] = { "suppress", "FILE",
					    "leave out the leaks that match FILE's leak:PATTERN lines" },
			[FLAG_BASE] = { "base", "FILE",
					"show what has grown since the scan in that dump" },
			[FLAG_LONG_PAUSE] = { "long-pause", NULL,
					      "scan a process that cannot fork, even if that pauses it for long" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = leaks,
};
