#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os.h"
#include "cli/common/commands.h"
#include "cli/page/descendants.h"
#include "cli/page/recording.h"
#include "cli/target/target.h"
#include "ledger/request.h"

enum { FLAG_HTML, FLAG_DURATION, FLAG_TREE, FLAG_SAMPLE, FLAG_NO_SAMPLE };

enum { LAST_REQUEST_WAIT_MS = 300, LAST_SAMPLES_MS = 30 };

struct plan {
	const char *path;
	int64_t limit_ns;
	unsigned requests; /* for the allocator's figures */
};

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

static int64_t least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* Waits for the time of the next sample. Returns false if the recording is to end instead. */
static bool await_sample(const struct recording *recording, const sigset_t *stop_signals,
			 int64_t start_ns, const struct plan *plan)
{
	int64_t elapsed_ns = os_clock_ns(CLOCK_MONOTONIC) - start_ns;
	int64_t rest_ns = least(recording_interval_ms(recording) * (NS_PER_SECOND / 1000),
				plan->limit_ns - elapsed_ns);

	return rest_ns > 0 && rest(stop_signals, rest_ns);
}

static void note_ending(struct recording *recording, const struct target *target, bool was_in_sight)
{
	bool called_exec = was_in_sight && target_called_exec(target);

	cli_warn("process %ld has %s", target_pid(target),
		 !was_in_sight ? "ended or called exec" :
		 called_exec   ? "called exec, which ends the recording" :
				 "ended");
	if (was_in_sight)
		recording_set_called_exec(recording, called_exec);
}

static bool add_last(struct recording *recording, struct target *target)
{
	struct snapshot snapshot = { 0 };
	bool is_read = target_read(target, &snapshot);

	if (is_read)
		recording_add_whole(recording, &snapshot, target);
	snapshot_release(&snapshot);
	return is_read;
}

/* The samples go on meanwhile, because a gap at the very end would look like a pause in growth. */
static bool ask_for_last_figures(struct recording *recording, struct target *target,
				 const char *path)
{
	if (!recording_ask(recording, target))
		return true;
	for (int waited_ms = 0; waited_ms < LAST_REQUEST_WAIT_MS; waited_ms += LAST_SAMPLES_MS) {
		if (!target_is_writable(target) ||
		    target_await(target, REQUEST_ALLOCATOR_STATS, LAST_SAMPLES_MS))
			break;
		if (!recording_sample(recording, target, path))
			return false;
	}
	return true;
}

static bool record_process(struct recording *recording, struct target *target,
			   const struct plan *plan)
{
	sigset_t stop_signals = block_stop_signals();
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);
	bool was_in_sight = target_pid_is_visible(target);

	cli_warn("recording process %ld into '%s'; Ctrl-C ends the recording", target_pid(target),
		 plan->path);
	recording_set_requests(recording, plan->requests);
	while (target_is_alive(target)) {
		if (!recording_sample(recording, target, plan->path))
			return false;
		if (!await_sample(recording, &stop_signals, start_ns, plan))
			break;
	}
	if (!ask_for_last_figures(recording, target, plan->path))
		return false;
	if (!target_is_alive(target))
		note_ending(recording, target, was_in_sight);
	return add_last(recording, target);
}

/* A dump may hold the snapshots of several processes. The page is about that of the last. */
static bool replay(struct recording *recording, struct target *target)
{
	struct snapshot last = { 0 }, snapshot = { 0 };
	bool is_read = target_read(target, &last);
	size_t others = 0;

	for (size_t i = 0; is_read && i + 1 < target_snapshot_count(target); i++) {
		snapshot_release(&snapshot);
		is_read = target_read_at(target, i, &snapshot);
		if (is_read && snapshot_same_process(&snapshot, &last))
			recording_add(recording, &snapshot);
		else if (is_read)
			others++;
	}
	snapshot_release(&snapshot);
	if (is_read)
		recording_add_whole(recording, &last, target);
	if (others)
		cli_warn("the page is about process %ld; snapshots of others left out: %zu",
			 last.pid, others);
	snapshot_release(&last);
	return is_read;
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int refuse_to_replace(const struct invocation *call, const struct plan *plan)
{
	return cli_misuse(call->command, "the page would replace '%s' itself: give it another name",
			  plan->path);
}

/* Frees the recording. */
static int write_page(struct recording *recording, bool is_whole, const struct plan *plan)
{
	bool is_written = recording_write_page(recording, plan->path);

	if (is_written)
		cli_warn("wrote '%s'", plan->path);
	recording_free(recording);
	return is_whole && is_written ? STATUS_OK : STATUS_FAILED;
}

static int page_of_process(const struct invocation *call, const struct plan *plan)
{
	struct target *target = target_open(call->operands[0], TARGET_READ);
	int status;

	if (!target)
		return STATUS_FAILED;
	if (is_same_file(plan->path, target_path(target))) {
		status = refuse_to_replace(call, plan);
	} else {
		struct recording *recording = recording_new();
		bool is_whole = target_is_alive(target) ? record_process(recording, target, plan) :
							  replay(recording, target);

		status = write_page(recording, is_whole, plan);
	}
	target_close(target);
	return status;
}

static bool record_tree(struct recording *recording, const struct tree *first,
			const struct plan *plan)
{
	struct descendants *descendants = descendants_of_tree(first);
	int64_t pid = first->merged.pid;
	struct tree tree = { .insists = plan->requests & REQUEST_INSIST };
	sigset_t stop_signals = block_stop_signals();
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);

	recording_set_requests(recording, plan->requests);
	recording_sample_tree(recording, descendants, plan->path);
	cli_warn("recording process %ld and its descendants into '%s'; Ctrl-C ends the recording",
		 pid, plan->path);
	while (descendants_are_running(descendants) &&
	       await_sample(recording, &stop_signals, start_ns, plan))
		recording_sample_tree(recording, descendants, plan->path);
	bool is_read = descendants_read(descendants, &tree);

	if (!descendants_are_running(descendants)) {
		cli_warn("process %ld and its descendants have ended", pid);
		recording_set_called_exec(recording, false);
	}
	if (is_read)
		recording_add_tree(recording, &tree, descendants_any_target(descendants));
	tree_release(&tree);
	descendants_free(descendants);
	return is_read;
}

static bool is_source(const char *path, const char *name, const struct tree *tree)
{
	char file[PATH_MAX];

	snprintf(file, sizeof(file), "%s", name);
	if (strrchr(file, '@'))
		*strrchr(file, '@') = '\0';
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].path && is_same_file(path, tree->members[i].path))
			return true;
	return is_same_file(path, name) || is_same_file(path, file);
}

static int page_of_tree(const struct invocation *call, const struct plan *plan)
{
	const char *name = call->operands[0];
	struct tree tree = { 0 };
	int status;

	if (!tree_read_named(&tree, name)) {
		status = STATUS_FAILED;
	} else if (is_source(plan->path, name, &tree)) {
		status = refuse_to_replace(call, plan);
	} else {
		struct recording *recording = recording_new();
		bool is_whole = true;

		if (tree_is_running(&tree))
			is_whole = record_tree(recording, &tree, plan);
		else
			recording_add_tree(recording, &tree, NULL);
		status = write_page(recording, is_whole, plan);
	}
	tree_release(&tree);
	return status;
}

static int record(const struct invocation *call)
{
	struct plan plan = { call->values[FLAG_HTML], INT64_MAX, REQUEST_ALLOCATOR_STATS };
	const char *duration = call->values[FLAG_DURATION];

	if (!plan.path)
		return cli_misuse(call->command, "say where the page goes, with --html FILE");
	if (duration && !parse_duration(duration, &plan.limit_ns))
		return cli_misuse(call->command,
				  "--duration '%s' is not a length of time such as 30s, 10m or 2h",
				  duration);
	if (call->values[FLAG_SAMPLE] && call->values[FLAG_NO_SAMPLE])
		return cli_misuse(call->command, "give either --sample or --no-sample");
	if (call->values[FLAG_SAMPLE])
		plan.requests |= REQUEST_INSIST;
	if (call->values[FLAG_NO_SAMPLE])
		plan.requests = 0;
	if (!recording_check_path(plan.path))
		return STATUS_FAILED;
	return (call->values[FLAG_TREE] ? page_of_tree : page_of_process)(call, &plan);
}

const struct command record_command = {
	.name = "record",
	.usage = "TARGET --html FILE [OPTION...]",
	.summary = "write a report page of a process, running or dead",
	.details =
		"Samples a running process from outside until Ctrl-C, the end of --duration or\n"
		"the end of the process, and writes one HTML file that needs no network: memory\n"
		"over time, what grew, and a flame graph. The file is also saved every minute.\n"
		"The curves begin with the ledger's own history, so a dead process or a JSON dump\n"
		"gives a whole page too.\n",
	.examples = "  heapledger record 4121 --html server.html\n"
		    "  heapledger record 4121 --html night.html --duration 12h\n"
		    "  heapledger record --tree nginx --html nginx.html\n",
	.flags = flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = record,
};
