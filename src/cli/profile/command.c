#include <string.h>
#include <unistd.h>

#include "cli/common/commands.h"
#include "cli/profile/folded.h"
#include "cli/profile/pprof.h"
#include "cli/profile/process.h"
#include "cli/profile/ranking.h"
#include "cli/profile/source.h"
#include "cli/symbols/name_flags.h"

enum profile_flag {
	FLAG_WAIT, /* only for a process */
	FLAG_SORT, /* these three only for top */
	FLAG_LIMIT,
	FLAG_EXACT,
	FLAG_LINES,
	FLAG_FIGURE,
	FLAG_SOURCE,
	FLAG_POOL,
	FLAG_BASE,
	FLAG_SKIP,
	FLAG_ALL_FRAMES,
	FLAG_NAMES,
	FLAG_COUNT = FLAG_NAMES + NAME_FLAG_COUNT
};

enum { DEFAULT_LIMIT = 20, LARGEST_LIMIT = 1000000 };
enum { DEFAULT_WAIT_SECONDS = 2, MAX_WAIT_SECONDS = 86400 };

enum verb { VERB_TOP, VERB_PPROF, VERB_FOLDED };

static const char *const verbs[] = { "top", "pprof", "folded", NULL };
static const char *const sources[] = {
	[SOURCE_LEDGER] = "ledger", [SOURCE_JEMALLOC] = "jemalloc", NULL
};
static const char *const sorts[] = { "self", "total", NULL };

static bool is_flag_of(enum profile_flag flag, int verb, bool is_pid)
{
	if (verb < 0 || flag == FLAG_WAIT)
		return flag == FLAG_WAIT && (verb < 0 || is_pid);
	if (flag <= FLAG_EXACT)
		return verb == VERB_TOP;
	return flag != FLAG_LINES || verb != VERB_PPROF;
}

static int parse_ranking(const struct invocation *call, struct ranking *ranking)
{
	const char *const *values = call->values;
	int figure = values[FLAG_FIGURE] ? STACK_FIGURES - 1 : LIVE_BYTES;
	int sort = values[FLAG_SORT] ? cli_find_word(sorts, values[FLAG_SORT]) : 0;
	long limit = DEFAULT_LIMIT;

	while (values[FLAG_FIGURE] && figure >= 0 &&
	       strcmp(figure_specs[figure].word, values[FLAG_FIGURE]) != 0)
		figure--;
	if (figure < 0)
		return cli_misuse(call->command, "there is no figure '%s': --figure takes %s",
				  values[FLAG_FIGURE], call->command->flags[FLAG_FIGURE].help);
	if (sort < 0)
		return cli_misuse(call->command, "--sort takes self or total, not '%s'",
				  values[FLAG_SORT]);
	if (!flag_number(call, FLAG_LIMIT, 0, LARGEST_LIMIT, &limit))
		return STATUS_USAGE;
	*ranking = (struct ranking){ .figure = figure,
				     .by_total = sort,
				     .limit = limit,
				     .exact = values[FLAG_EXACT],
				     .adds_others = !values[FLAG_FIGURE] };
	return STATUS_OK;
}

/* A dump lists jemalloc's profiles too, but those are older than the dump, if there are any. */
static bool has_dump_as_base(const struct invocation *call)
{
	const char *base = call->values[FLAG_BASE];

	return base && !target_is_pid(base) && !target_is_program_name(base) &&
	       !source_is_jemalloc_file(base) && !source_is_jemalloc_file(call->operands[1]);
}

/* What only a ledger has decides the source, unless the user has. */
static int parse_source(const struct invocation *call, enum stack_figure figure,
			enum source *source)
{
	const char *word = call->values[FLAG_SOURCE];
	bool needs_ledger = call->values[FLAG_POOL] || figure >= PEAK_BYTES;
	int by_default = needs_ledger || has_dump_as_base(call) ? SOURCE_LEDGER : SOURCE_ANY;
	int found = word ? cli_find_word(sources, word) : by_default;

	if (found < 0)
		return cli_misuse(call->command, "--source takes ledger or jemalloc, not '%s'",
				  word);
	if (needs_ledger && (found != SOURCE_LEDGER || source_is_jemalloc_file(call->operands[1])))
		return cli_misuse(
			call->command,
			"%s%s needs a ledger or a dump: jemalloc's profiles do not record that",
			call->values[FLAG_POOL] ? "--pool" : "--figure ",
			call->values[FLAG_POOL] ? "" : figure_specs[figure].word);
	*source = found;
	return STATUS_OK;
}

static const char *why_absent(const struct profile *profile, enum stack_figure figure)
{
	if (figure < INHERITED_BYTES)
		return "jemalloc counts them only when the program starts with prof_accum:true in MALLOC_CONF";
	if (figure == INHERITED_BYTES)
		return "they are not known in a child of _Fork or clone";
	if (figure == TEMPORARY_BLOCKS)
		return "no block was sampled, or the library is older than 0.3";
	if (!profile_has(profile, MAPPED_BYTES))
		return "HEAPLEDGER_MAPPINGS is off";
	return "they can be read only while the process runs, by its owner or root: try --figure mapped-bytes";
}

static int print(const struct profile *profile, enum verb verb, const struct ranking *ranking)
{
	if (!profile_has(profile, ranking->figure))
		return cli_fail("the profile has no %s: %s", figure_specs[ranking->figure].word,
				why_absent(profile, ranking->figure));
	if (verb == VERB_TOP)
		ranking_print(profile, ranking, stdout);
	else if (verb == VERB_PPROF)
		pprof_write(profile, ranking->figure, PPROF_ALL_TYPES, stdout);
	else
		folded_print(profile, ranking->figure, stdout);
	/* Folded stacks have no place for the time, and a script would not expect it on stderr. */
	if (verb != VERB_TOP && isatty(STDERR_FILENO))
		ranking_print_origins(profile, stderr);
	return STATUS_OK;
}

static int show(const struct invocation *call, enum verb verb, long wait_seconds)
{
	const char *const *values = call->values, *base = values[FLAG_BASE];
	struct profile profile = { .options = { .wait_seconds = wait_seconds,
						.by_line = values[FLAG_LINES],
						.all_frames = values[FLAG_ALL_FRAMES],
						.skipped = values[FLAG_SKIP],
						.pool = values[FLAG_POOL] } };
	struct ranking ranking = { 0 };
	enum source source = SOURCE_ANY;

	if (!name_flags_read(call, FLAG_NAMES, &profile.options.names) ||
	    parse_ranking(call, &ranking) != STATUS_OK ||
	    parse_source(call, ranking.figure, &source) != STATUS_OK)
		return STATUS_USAGE;
	if (verb == VERB_PPROF && isatty(STDOUT_FILENO))
		return cli_misuse(call->command,
				  "pprof's format is binary: add '> heap.pb.gz' to write a file");
	if (!*call->operands[1] || (base && !*base))
		return cli_misuse(call->command, "the profile's name is empty");
	profile.options.only_mappings = ranking.figure >= MAPPED_BYTES;
	bool done = source_add(&profile, call->operands[1], source);

	profile.has_base = base;
	/* The two count differently, so the base must be of the same kind. */
	if (done && base)
		done = source_add(&profile, base,
				  profile.origin.is_ledger ? SOURCE_LEDGER : SOURCE_JEMALLOC);
	int status = done ? print(&profile, verb, &ranking) : STATUS_FAILED;

	profile_release(&profile);
	return status;
}

/* Without a verb, the second operand is an action. */
static int run_form(const struct invocation *call, int verb)
{
	char *const *operands = call->operands;
	enum profile_action action = 0;
	long wait_seconds = DEFAULT_WAIT_SECONDS;

	while (verb < 0 && strcasecmp(operands[1], action_words[action]) != 0)
		if (++action == ACTIONS)
			return cli_misuse(
				call->command,
				"the forms are 'PID on|off|flush' and 'top|pprof|folded TARGET', not '%s %s'",
				operands[0], operands[1]);
	for (enum profile_flag flag = 0; flag < FLAG_COUNT; flag++)
		if (call->values[flag] && !is_flag_of(flag, verb, target_is_pid(operands[1])))
			return cli_misuse(call->command, "profile %s has no option --%s",
					  verb < 0 ? action_words[action] : verbs[verb],
					  call->command->flags[flag].name);
	if (!flag_number(call, FLAG_WAIT, 0, MAX_WAIT_SECONDS, &wait_seconds))
		return STATUS_USAGE;
	return verb < 0 ? profile_process_run(operands[0], action, wait_seconds) :
			  show(call, verb, wait_seconds);
}

static int run_profile(const struct invocation *call)
{
	const char *first = call->operands[0];
	int verb = cli_find_word(verbs, first);

	if (call->operand_count == 2)
		return run_form(call, verb);
	if (verb >= 0)
		return cli_misuse(call->command,
				  "too few arguments: the form is 'heapledger profile %s TARGET'",
				  first);
	return cli_misuse(call->command,
			  "too few arguments: the forms are 'heapledger profile top|pprof|folded "
			  "TARGET' and 'heapledger profile PID on|off|flush'");
}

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
	.run = run_profile,
};
