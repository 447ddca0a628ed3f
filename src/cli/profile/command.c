#include "cli/common/commands.h"
#include "cli/profile/file.h"
#include "cli/profile/flags.h"
#include "cli/profile/process.h"

static const struct flag flags[FLAG_COUNT + 1] = {
	[FLAG_WAIT] = { "wait", "SECONDS", "how long to wait for an idle process (default 2)" },
	[FLAG_SORT] = { "sort", "self|total",
			"top: rank by a function's own allocations (the default), or with those of "
			"all that it calls" },
	[FLAG_LIMIT] = { "limit", "N", "top: show N functions, or all with 0 (default 20)" },
	[FLAG_EXACT] = { "exact", NULL, "top: print whole numbers instead of KiB and MiB" },
	[FLAG_LINES] = { "lines", NULL, "top, folded: tell a function's source lines apart" },
	[FLAG_FIGURE] = { "figure", "NAME",
			  "live-bytes (the default), live-blocks, allocated-bytes or "
			  "allocated-blocks" },
	[FLAG_SKIP] = { "skip", "PREFIX,...",
			"charge the callers of the functions whose names begin so, such as wrappers "
			"of malloc" },
	[FLAG_ROOT] = { "root", "DIR",
			"find the program and its libraries under DIR, such as a container's "
			"/proc/PID/root" },
	[FLAG_DEBUG_DIR] = { "debug-dir", "DIR", "look for separate debug files in DIR too" },
	[FLAG_TRUST_FILES] = { "trust-files", NULL,
			       "take names from files that are copies of those that the program "
			       "had mapped" },
};

static int profile(const struct invocation *call)
{
	return profile_file_is_verb(call->operands[0]) ? profile_file_run(call) :
							 profile_process_run(call);
}

const struct command profile_command = {
	.name = "profile",
	.usage = "PID on|off|flush\ntop|pprof|folded FILE|PID",
	.summary = "switch jemalloc's heap profiling, and write or read a profile",
	.details =
		"'on' and 'off' switch the sampling of a process that was started with\n"
		"'heapledger run --profile'. 'flush' has it write a heap profile, and prints the\n"
		"path. The process serves a request at its next allocation.\n\n"
		"'top' ranks the functions in a heap profile by what they hold. 'pprof' converts\n"
		"it for 'go tool pprof', and 'folded' for flame graphs. Given a pid, they flush\n"
		"a profile first, or take the last one of a dead process.\n",
	.examples = "  heapledger profile 4121 on\n"
		    "  heapledger profile top 4121\n"
		    "  heapledger profile pprof jeprof.4121.0.f.heap > heap.pb.gz\n",
	.flags = flags,
	.min_operands = 2,
	.max_operands = 2,
	.run = profile,
};
