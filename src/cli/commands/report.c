#include <ctype.h>
#include <string.h>

#include "base/human.h"
#include "base/writer.h"
#include "cli/common/commands.h"
#include "cli/common/print.h"
#include "cli/common/proc.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"

enum { FLAG_FORMAT, FLAG_ALL, FLAG_NO_SAMPLE, FLAG_NAMES };
enum { SAMPLE_WAIT_MS = 250 };

static void explain_stale(const struct target *target)
{
	int64_t resident_bytes = proc_resident_bytes(target_pid(target));

	if (!target_is_writable(target))
		cli_warn("the allocator's figures are not fresh: the ledger is read-only");
	else if (resident_bytes != FIGURE_NULL)
		cli_warn("%s is resident now; the allocator's figures are pending until the next "
			 "allocation",
			 human_bytes(resident_bytes).text);
	else
		cli_warn("the allocator's figures are pending until the next allocation");
}

/* Quoted if it has to be. */
static const char *shell_word(const char *text, struct arena *arena)
{
	struct writer out = writer_growing(arena);
	const char *at = text;

	while (*at && (isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at)))
		at++;
	if (!*at)
		return text;
	writer_text(&out, "'");
	for (at = text; *at; at++)
		writer_text(&out, *at == '\'' ? "'\\''" : (char[]){ *at, '\0' });
	writer_text(&out, "'");
	return out.text;
}

static int report(const struct invocation *call)
{
	struct snapshot snapshot = { 0 };
	struct name_request names = { 0 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &names))
		return STATUS_USAGE;
	struct target *target = target_open(call->operands[0], TARGET_READ);

	if (!target)
		return STATUS_FAILED;
	bool stale = !call->values[FLAG_NO_SAMPLE] &&
		     !target_ask_for_allocator_stats(target, SAMPLE_WAIT_MS) &&
		     target_is_alive(target);
	bool done = target_read(target, &snapshot);

	snapshot.target = shell_word(call->operands[0], &snapshot.arena);
	names.target = target;
	if (done) {
		stacks_name_for_summary(&snapshot, names, json || call->values[FLAG_ALL]);
		print_snapshot(stdout, &snapshot, json, call->values[FLAG_ALL]);
	}
	if (done && stale)
		explain_stale(target);
	if (done && target_snapshot_count(target) > 1)
		cli_warn("this is the last of %zu snapshots: 'heapledger list %s' shows them all",
			 target_snapshot_count(target), snapshot.target);
	snapshot_release(&snapshot);
	target_close(target);
	return done ? STATUS_OK : STATUS_FAILED;
}

const struct command report_command = {
	.name = "report",
	.usage = "[OPTION...] TARGET",
	.summary = "print the summary of a process, running or dead, or of a dump",
	.details =
		"TARGET is a pid, a ledger file or a JSON dump. A running process gets no signal\n"
		"and is not stopped. Of a dump it shows the last snapshot; FILE@N is the Nth,\n"
		"and FILE@-N the Nth from the end.\n\n"
		"Call stacks get their names from the program's files, and only from those of\n"
		"the same build. A JSON report carries the names, so it can be read anywhere.\n",
	.examples = "  heapledger report 4121\n"
		    "  heapledger report 4121 --format json >before.json\n"
		    "  heapledger report dump.json@2 --all\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json has every table, on one line" },
			[FLAG_ALL] = { "all", NULL, "show every row, not only one screen" },
			[FLAG_NO_SAMPLE] = { "no-sample", NULL,
					     "do not ask the process for fresh allocator figures" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = report,
};
