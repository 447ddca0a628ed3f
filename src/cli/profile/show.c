#include "cli/profile/show.h"

#include <string.h>
#include <unistd.h>

#include "cli/common/flag_number.h"
#include "cli/profile/flags.h"
#include "cli/profile/folded.h"
#include "cli/profile/pprof.h"
#include "cli/profile/process.h"
#include "cli/profile/ranking.h"
#include "cli/profile/source.h"
#include "cli/target/target.h"

enum { DEFAULT_LIMIT = 20, LARGEST_LIMIT = 1000000 };

enum verb { VERB_TOP, VERB_PPROF, VERB_FOLDED };

static const char *const verbs[] = { "top", "pprof", "folded", NULL };
static const char *const sources[] = {
	[SOURCE_LEDGER] = "ledger", [SOURCE_JEMALLOC] = "jemalloc", NULL
};
static const char *const sorts[] = { "self", "total", NULL };

/* Its index, or -1. */
static int find_word(const char *const *words, const char *word)
{
	for (int i = 0; words[i]; i++)
		if (!strcmp(words[i], word))
			return i;
	return -1;
}

bool profile_show_is_verb(const char *word)
{
	return find_word(verbs, word) >= 0;
}

static int check_flags(const struct invocation *call, enum verb verb, bool is_pid)
{
	for (int i = 0; i < FLAG_COUNT; i++) {
		const char *name = call->command->flags[i].name, *value = call->values[i];

		if (!value)
			continue;
		if ((i == FLAG_WAIT && !is_pid) ||
		    (i >= FLAG_SORT && i <= FLAG_EXACT && verb != VERB_TOP) ||
		    (i == FLAG_LINES && verb == VERB_PPROF))
			return cli_misuse(call->command, "profile %s has no option --%s",
					  call->operands[0], name);
	}
	return STATUS_OK;
}

static int parse_ranking(const struct invocation *call, struct ranking *ranking)
{
	const char *const *values = call->values;
	int figure = values[FLAG_FIGURE] ? STACK_FIGURES - 1 : LIVE_BYTES;
	int sort = values[FLAG_SORT] ? find_word(sorts, values[FLAG_SORT]) : 0;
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
	int found = word ? find_word(sources, word) : by_default;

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

static int read_and_print(const struct invocation *call, struct profile_options options,
			  enum source source, const struct ranking *ranking)
{
	struct profile profile = { .options = options };
	const char *base = call->values[FLAG_BASE];
	bool done = source_add(&profile, call, call->operands[1], source);

	profile.has_base = base;
	/* The two count differently, so the base must be of the same kind. */
	if (done && base)
		done = source_add(&profile, call, base,
				  profile.origin.is_ledger ? SOURCE_LEDGER : SOURCE_JEMALLOC);
	int status = done ? print(&profile, find_word(verbs, call->operands[0]), ranking) :
			    STATUS_FAILED;

	profile_release(&profile);
	return status;
}

int profile_show_run(const struct invocation *call)
{
	const char *const *values = call->values;
	enum verb verb = find_word(verbs, call->operands[0]);
	struct name_request names = { 0 };
	struct ranking ranking = { 0 };
	enum source source = SOURCE_ANY;
	long seconds;

	if (check_flags(call, verb, target_is_pid(call->operands[1])) != STATUS_OK ||
	    !name_flags_read(call, FLAG_NAMES, &names) ||
	    !profile_process_read_wait(call, &seconds) ||
	    parse_ranking(call, &ranking) != STATUS_OK ||
	    parse_source(call, ranking.figure, &source) != STATUS_OK)
		return STATUS_USAGE;
	if (verb == VERB_PPROF && isatty(STDOUT_FILENO))
		return cli_misuse(call->command,
				  "pprof's format is binary: add '> heap.pb.gz' to write a file");
	if (!*call->operands[1] || (values[FLAG_BASE] && !*values[FLAG_BASE]))
		return cli_misuse(call->command, "the profile's name is empty");
	struct profile_options options = { .names = names,
					   .by_line = values[FLAG_LINES],
					   .all_frames = values[FLAG_ALL_FRAMES],
					   .only_mappings = ranking.figure >= MAPPED_BYTES,
					   .skipped = values[FLAG_SKIP],
					   .pool = values[FLAG_POOL] };

	return read_and_print(call, options, source, &ranking);
}
