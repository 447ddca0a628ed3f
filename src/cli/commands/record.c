#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/common/commands.h"
#include "cli/common/same_file.h"
#include "cli/common/shell_word.h"
#include "cli/page/document.h"
#include "cli/page/replay.h"

enum { FLAG_HTML, FLAG_DURATION, FLAG_TREE, FLAG_SAMPLE, FLAG_NO_SAMPLE };

enum { LAST_REQUEST_WAIT_MS = 300 };

static const struct flag flags[] = {
	[FLAG_HTML] = { "html", "FILE", "where to write the page" },
	[FLAG_DURATION] = { "duration", "TIME", "stop after this long: 90, 30s, 10m, 1.5h, 2d" },
	[FLAG_TREE] = { "tree", NULL, "cover all its descendants too" },
	[FLAG_SAMPLE] = { "sample", NULL,
			  "ask for glibc's figures even if that stalls the program" },
	[FLAG_NO_SAMPLE] = { "no-sample", NULL,
			     "never ask the program for the allocator's figures" },
	{ 0 },
};

static bool parse_duration(const char *text, int64_t *length_ns)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "", 1 },     { "ms", 0.001 }, { "s", 1 },    { "m", 60 },
		      { "min", 60 }, { "h", 3600 },   { "d", 86400 } };
	char *unit;
	double number = strtod(text, &unit);

	for (size_t i = 0; i < ARRAY_LENGTH(units) && isfinite(number) && number > 0; i++) {
		if (strcmp(unit, units[i].name) != 0)
			continue;
		*length_ns = (int64_t)(fmin(number * units[i].seconds, INT32_MAX) * NS_PER_SECOND);
		return true;
	}
	return false;
}

/*
 * They stay blocked to the end, so that a second Ctrl-C cannot cost the page. Under nohup, a
 * hangup must not end the recording.
 */
static sigset_t block_stop_signals(void)
{
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return signals;
}

/* Returns false if a signal came instead. */
static bool rest(const sigset_t *stop_signals, int64_t length_ns)
{
	struct timespec length = { length_ns / NS_PER_SECOND, length_ns % NS_PER_SECOND };

	return sigtimedwait(stop_signals, NULL, &length) < 0;
}

static bool is_running(const struct recording *recording)
{
	return recording->target ? target_is_alive(recording->target) :
				   descendants_are_running(recording->descendants);
}

/* Returns false if the ledger has become unreadable. */
static bool watch(struct recording *recording, int64_t pid, int64_t limit_ns)
{
	struct target *target = recording->target;
	bool was_in_sight = target && target_pid_is_visible(target);
	sigset_t stop_signals = block_stop_signals();
	int wait_ms = recording_step(recording);

	cli_warn("recording process %ld%s into '%s'; Ctrl-C ends the recording", pid,
		 target ? "" : " and its descendants", recording->path);
	while (wait_ms >= 0 && is_running(recording)) {
		int64_t left_ns = limit_ns - (os_clock_ns(CLOCK_MONOTONIC) - recording->began_ns);

		if (left_ns <= 0 || !rest(&stop_signals, MIN(wait_ms * NS_PER_MS, left_ns)))
			break;
		wait_ms = recording_step(recording);
	}
	if (wait_ms < 0)
		return false;
	if (target && recording->asks)
		target_ask_allocator(target, recording->insists, LAST_REQUEST_WAIT_MS);
	if (!is_running(recording))
		cli_warn("process %ld %s", pid,
			 !target		    ? "and its descendants have ended" :
			 !was_in_sight		    ? "has ended or called exec" :
			 target_called_exec(target) ? "has called exec, which ends the recording" :
						      "has ended");
	return true;
}

static bool is_source(const struct recording *recording, const char *name, const struct tree *tree)
{
	char file[PATH_MAX];

	snprintf(file, sizeof(file), "%s", name);
	if (strrchr(file, '@'))
		*strrchr(file, '@') = '\0';
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].path && is_same_file(recording->path, tree->members[i].path))
			return true;
	return is_same_file(recording->path,
			    recording->target ? target_path(recording->target) : name) ||
	       is_same_file(recording->path, file);
}

/* `first` is the first reading of a tree, and is zeroed for one process. */
static bool make_page(struct recording *recording, const char *name, struct tree *first,
		      int64_t limit_ns)
{
	struct target *target = recording->target;
	struct tree later = { 0 }, *last = first;
	bool is_read = true;

	if (tree_is_running(first))
		recording->descendants = descendants_of_tree(first);
	if (recording->descendants || (target && target_is_alive(target)))
		is_read =
			watch(recording, target ? target_pid(target) : first->merged.pid, limit_ns);
	if (recording->descendants || target) {
		last = &later;
		is_read = is_read && recording_read(recording, last);
	}
	if (is_read && target && !target_view(target))
		is_read = replay_dump(recording, &last->merged);
	/* The commands that a tree's page suggests name one of its processes. */
	if (!last->count)
		last->merged.target = shell_word(name, &last->merged.arena);
	bool is_written = is_read && recording_write(recording, last);

	if (is_written)
		cli_warn("wrote '%s'", recording->path);
	tree_release(&later);
	return is_written;
}

static int record(const struct invocation *call)
{
	struct recording recording = { .path = call->values[FLAG_HTML],
				       .asks = !call->values[FLAG_NO_SAMPLE],
				       .insists = call->values[FLAG_SAMPLE] != NULL };
	const char *name = call->operands[0];
	int64_t limit_ns = INT64_MAX;
	struct tree first = { 0 };
	int status;
	const char *duration = call->values[FLAG_DURATION];

	if (!recording.path)
		return cli_misuse(call->command, "say where the page goes, with --html FILE");
	if (duration && !parse_duration(duration, &limit_ns))
		return cli_misuse(call->command,
				  "--duration '%s' is not a length of time such as 30s, 10m or 2h",
				  duration);
	if (call->values[FLAG_SAMPLE] && call->values[FLAG_NO_SAMPLE])
		return cli_misuse(call->command, "give either --sample or --no-sample");
	if (!document_check_path(recording.path))
		return STATUS_FAILED;
	if (!call->values[FLAG_TREE])
		recording.target = target_open(name, TARGET_READ);
	if (call->values[FLAG_TREE] ? !tree_read_named(&first, name) : !recording.target)
		status = STATUS_FAILED;
	else if (is_source(&recording, name, &first))
		status = cli_misuse(call->command,
				    "the page would replace '%s' itself: give it another name",
				    recording.path);
	else
		status = make_page(&recording, name, &first, limit_ns) ? STATUS_OK : STATUS_FAILED;
	recording_release(&recording);
	tree_release(&first);
	return status;
}

const struct command record_command = {
	.name = "record",
	.usage = "TARGET --html FILE [OPTION...]",
	.summary = "write a report page of a process, running or dead",
	.details =
		"Writes one HTML file that needs no network: what grew, memory over time, and\n"
		"flame graphs. It watches a running process until Ctrl-C, the end of --duration\n"
		"or the end of the process, and saves the file every minute. The curves are the\n"
		"ledger's own history, so a dead process or a JSON dump gives a whole page too.\n",
	.examples = "  heapledger record 4121 --html server.html\n"
		    "  heapledger record 4121 --html night.html --duration 12h\n"
		    "  heapledger record --tree nginx --html nginx.html\n",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = record,
};
