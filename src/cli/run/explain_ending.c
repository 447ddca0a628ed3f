#include "cli/run/explain_ending.h"

#include <glob.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/common/cli.h"
#include "store/directory.h"

static bool is_truncated(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       status.st_size < LEDGER_MAX_BYTES;
}

/* Such a file may have lost its header, so only its name can tell whose it was. */
static bool find_truncated_ledger(const struct outcome *outcome, char path[PATH_MAX])
{
	glob_t found;

	snprintf(path, PATH_MAX, "%s/%d" LEDGER_SUFFIX, outcome->options->directory_path,
		 outcome->child->pid);
	if (outcome->options->directory == DIRECTORY_GIVEN && is_truncated(path))
		return true;
	snprintf(path, PATH_MAX, DEFAULT_DIRECTORIES "/%d" LEDGER_SUFFIX, outcome->child->pid);
	if (outcome->options->directory == DIRECTORY_NONE || glob(path, GLOB_BRACE, NULL, &found))
		return false;
	*path = '\0';
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (is_truncated(found.gl_pathv[i]))
			snprintf(path, PATH_MAX, "%s", found.gl_pathv[i]);
	globfree(&found);
	return *path;
}

/* By its pid, a dead process is found only in the default directories and in HEAPLEDGER_DIR. */
static void point_to_ledger(const struct outcome *outcome, const char *signal_name)
{
	bool is_elsewhere = outcome->options->directory == DIRECTORY_GIVEN;

	if (!outcome->main_ledger[0])
		cli_warn("killed by %s", signal_name);
	else if (is_elsewhere && outcome->directory_is_from_flag)
		cli_warn("killed by %s; 'heapledger report %s' shows this again", signal_name,
			 outcome->main_ledger);
	else
		cli_warn("killed by %s; 'heapledger report %d' shows this again%s", signal_name,
			 outcome->child->pid, is_elsewhere ? ", with this HEAPLEDGER_DIR" : "");
}

static void explain_signal(const struct outcome *outcome)
{
	int number = WTERMSIG(outcome->child->wait_status);
	char name[32], path[PATH_MAX];

	if (sigabbrev_np(number))
		snprintf(name, sizeof(name), "SIG%s", sigabbrev_np(number));
	else
		snprintf(name, sizeof(name), "signal %d", number);
	if (!outcome->main.command && number == SIGBUS && find_truncated_ledger(outcome, path))
		cli_warn(
			"%s was killed by SIGBUS because its ledger %s was truncated: keep clean-up "
			"scripts away from ledgers, which take far less room than their size says",
			outcome->program, path);
	else if (!outcome->main.command)
		cli_warn("%s was killed by %s and left no figures%s", outcome->program, name,
			 outcome->options->directory == DIRECTORY_NONE ?
				 ": they outlive a process only without --dir none" :
				 ": it had no ledger file");
	else if (outcome->main_ending == ENDING_DEAD)
		point_to_ledger(outcome, name);
}

static void explain_main_process(const struct outcome *outcome)
{
	if (WIFSIGNALED(outcome->child->wait_status))
		explain_signal(outcome);
	else if (!outcome->main.command)
		cli_warn(
			"%s handed in no figures: it did not load the library, or was out of reach "
			"after a chroot",
			outcome->program);
	else if (outcome->main_ending == ENDING_DEAD && !outcome->is_go)
		cli_warn(
			"these figures may end early: %s left by a raw system call, or by exec of a "
			"program that is static, setuid or without LD_PRELOAD",
			outcome->main.command);
}

static void point_to_survivors(const struct outcome *outcome)
{
	char who[128];
	struct writer out = writer_fixed(who, sizeof(who));
	int64_t pid = survivors_describe(&outcome->survivors, &out);

	cli_warn("%s %s on", who, outcome->survivors.count > 1 ? "carry" : "carries");
	if (outcome->options->directory == DIRECTORY_NONE)
		cli_warn("to look at it, leave out --dir none; to wait for it, add --wait-all");
	else if (outcome->survivors.count > 1)
		cli_warn("look at its tree with 'heapledger report --tree %ld', or with top", pid);
	else
		cli_warn("look at it with 'heapledger top %ld' or 'heapledger report %ld'", pid,
			 pid);
}

void explain_ending(const struct outcome *outcome)
{
	explain_main_process(outcome);
	if (outcome->survivors.count)
		point_to_survivors(outcome);
}
