#include "cli/profile/file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/flag_number.h"
#include "cli/profile/flags.h"
#include "cli/profile/folded.h"
#include "cli/profile/pprof.h"
#include "cli/profile/process.h"
#include "cli/profile/ranking.h"
#include "cli/target/target.h"

enum { DEFAULT_LIMIT = 20, LARGEST_LIMIT = 1000000 };

enum verb { VERB_TOP, VERB_PPROF, VERB_FOLDED };

static const char *const verbs[] = { "top", "pprof", "folded", NULL };
static const char *const sorts[] = { "self", "total", NULL };
static const char *const figures[] = { [LIVE_BLOCKS] = "live-blocks",
				       [LIVE_BYTES] = "live-bytes",
				       [ALLOCATED_BLOCKS] = "allocated-blocks",
				       [ALLOCATED_BYTES] = "allocated-bytes",
				       NULL };

/* Its index, or -1. */
static int find_word(const char *const *words, const char *word)
{
	for (int i = 0; words[i]; i++)
		if (!strcmp(words[i], word))
			return i;
	return -1;
}

bool profile_file_is_verb(const char *word)
{
	return find_word(verbs, word) >= 0;
}

static int check_flags(const struct invocation *call, enum verb verb, bool is_pid)
{
	struct stat status;

	for (int i = 0; i < FLAG_COUNT; i++) {
		const char *name = call->command->flags[i].name, *value = call->values[i];

		if (!value)
			continue;
		if ((i == FLAG_WAIT && !is_pid) ||
		    (i >= FLAG_SORT && i <= FLAG_EXACT && verb != VERB_TOP) ||
		    (i == FLAG_LINES && verb == VERB_PPROF))
			return cli_misuse(call->command, "profile %s has no option --%s",
					  call->operands[0], name);
		if ((i == FLAG_ROOT || i == FLAG_DEBUG_DIR) &&
		    (stat(value, &status) != 0 || !S_ISDIR(status.st_mode)))
			return cli_misuse(call->command, "--%s: cannot reach a directory '%s'",
					  name, value);
	}
	return STATUS_OK;
}

static int parse_ranking(const struct invocation *call, struct ranking *ranking)
{
	const char *const *values = call->values;
	int figure = values[FLAG_FIGURE] ? find_word(figures, values[FLAG_FIGURE]) : LIVE_BYTES;
	int sort = values[FLAG_SORT] ? find_word(sorts, values[FLAG_SORT]) : 0;
	long limit = DEFAULT_LIMIT;

	if (figure < 0)
		return cli_misuse(call->command, "there is no figure '%s': --figure takes %s",
				  values[FLAG_FIGURE], call->command->flags[FLAG_FIGURE].help);
	if (sort < 0)
		return cli_misuse(call->command, "--sort takes self or total, not '%s'",
				  values[FLAG_SORT]);
	if (!flag_number(call, FLAG_LIMIT, 0, LARGEST_LIMIT, &limit))
		return STATUS_USAGE;
	*ranking = (struct ranking){
		.figure = figure, .by_total = sort, .limit = limit, .exact = values[FLAG_EXACT]
	};
	return STATUS_OK;
}

static int print(const struct named_profile *profile, enum verb verb, const struct ranking *ranking)
{
	if (ranking->figure >= ALLOCATED_BLOCKS && !profile->heap.totals[ALLOCATED_BYTES])
		return cli_fail("the profile has no %s: jemalloc counts them only when the program "
				"starts with prof_accum:true in MALLOC_CONF",
				figures[ranking->figure]);
	if (verb == VERB_TOP)
		ranking_print(profile, ranking, stdout);
	else if (verb == VERB_PPROF)
		pprof_write(profile, ranking->figure, stdout);
	else
		folded_print(profile, ranking->figure, stdout);
	return STATUS_OK;
}

int profile_file_run(const struct invocation *call)
{
	enum verb verb = find_word(verbs, call->operands[0]);
	struct naming naming = { .search = { .root = call->values[FLAG_ROOT],
					     .debug_dir = call->values[FLAG_DEBUG_DIR],
					     .trust_files = call->values[FLAG_TRUST_FILES] },
				 .by_line = call->values[FLAG_LINES],
				 .skipped = call->values[FLAG_SKIP] };
	bool is_pid = target_is_pid(call->operands[1]);
	struct profile_place place = { 0 };
	struct named_profile profile;
	struct ranking ranking = { 0 };
	int status = check_flags(call, verb, is_pid);

	if (status == STATUS_OK)
		status = parse_ranking(call, &ranking);
	if (status != STATUS_OK)
		return status;
	if (verb == VERB_PPROF && isatty(STDOUT_FILENO))
		return cli_misuse(call->command,
				  "pprof's format is binary: add '> heap.pb.gz' to write a file");
	if (!*call->operands[1])
		return cli_misuse(call->command, "the profile's name is empty");
	status = is_pid ? profile_process_fetch(call, &place) : STATUS_OK;
	if (status != STATUS_OK)
		return status;
	if (!naming.search.root && *place.root)
		naming.search.root = place.root;
	if (named_read(&profile, is_pid ? place.path : call->operands[1], &naming))
		status = print(&profile, verb, &ranking);
	else
		status = STATUS_FAILED;
	named_release(&profile);
	return status;
}
