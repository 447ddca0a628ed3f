#include "cli/common/commands.h"
#include "cli/profile/flags.h"
#include "cli/profile/process.h"
#include "cli/profile/show.h"

static const struct flag flags[FLAG_COUNT + 1] = {
	[FLAG_WAIT] = { "wait", "SECONDS", "how long to wait for an idle process (default 2)" },
	[FLAG_SORT] = { "sort", "self|total",
			"top: rank by a function's own allocations (the default), or with those of "
			"all that it calls" },
	[FLAG_LIMIT] = { "limit", "N", "top: show N functions, or all with 0 (default 20)" },
	[FLAG_EXACT] = { "exact", NULL, "top: print whole numbers instead of KiB and MiB" },
	[FLAG_LINES] = { "lines", NULL, "top, folded: tell a function's source lines apart" },
	[FLAG_FIGURE] = { "figure", "NAME",
			  "live-bytes (the default), live-blocks, allocated-bytes, "
			  "allocated-blocks, temporary-blocks, peak-bytes, inherited-bytes, mapped-bytes or resident-bytes" },
	[FLAG_SOURCE] = { "source", "ledger|jemalloc",
			  "whose call stacks to read (default: jemalloc's if the process has its "
			  "profiling, and otherwise the ledger's)" },
	[FLAG_POOL] = { "pool", "NAME", "count only the stacks of that pool" },
	[FLAG_BASE] = { "base", "TARGET", "show the growth since that target" },
	[FLAG_SKIP] = { "skip", "PREFIX,...",
			"charge the callers of the functions whose names begin so, such as wrappers "
			"of malloc" },
	[FLAG_ALL_FRAMES] = { "all-frames", NULL,
			      "charge the allocator's direct caller, even in a standard library" },
	NAME_FLAGS(FLAG_NAMES),
};

static int profile(const struct invocation *call)
{
	const char *first = call->operands[0];
	bool shows = first && profile_show_is_verb(first);

	if (call->operand_count == 2)
		return shows ? profile_show_run(call) : profile_process_run(call);
	if (shows)
		return cli_misuse(call->command,
				  "too few arguments: the form is 'heapledger profile %s TARGET'",
				  first);
	return cli_misuse(call->command,
			  "too few arguments: the forms are 'heapledger profile top|pprof|folded "
			  "TARGET' and 'heapledger profile PID on|off|flush'");
}

const struct command profile_command = {
	.name = "profile",
	.usage = "top|pprof|folded TARGET\nPID on|off|flush",
	.summary = "show which functions hold the memory, or export their call stacks",
	.details =
		"'top' ranks functions by what they hold. 'pprof' writes a file for 'go tool\n"
		"pprof', and 'folded' the input of flame graphs. TARGET is a pid, a ledger file,\n"
		"a JSON dump or a heap profile of jemalloc's. A stack is charged to its first\n"
		"frame outside the standard libraries and wrappers of malloc. What the program\n"
		"has taken by mmap counts in the figures mapped-bytes and resident-bytes.\n\n"
		"The rest is for a process that was started with 'heapledger run --profile'.\n"
		"'on' and 'off' switch jemalloc's sampling. 'flush' has it write a heap profile,\n"
		"and prints the path. The process serves a request at its next allocation. Given\n"
		"its pid, 'top' and the others flush first, or take the last profile if it died.\n",
	.examples = "  heapledger profile top 4121\n"
		    "  heapledger profile top 4121 --base morning.json --lines\n"
		    "  heapledger profile pprof 4121 > heap.pb.gz\n"
		    "  heapledger profile 4121 on\n",
	.flags = flags,
	.max_operands = 2,
	.run = profile,
};
