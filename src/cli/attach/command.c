/* `heapledger attach` and `heapledger detach`. */
#include <string.h>
#include <unistd.h>

#include "base/human.h"
#include "base/options.h"
#include "base/os.h"
#include "cli/attach/load.h"
#include "cli/common/array.h"
#include "cli/common/commands.h"
#include "cli/os/proc.h"
#include "cli/run/preload.h"
#include "cli/target/locate.h"

enum { FLAG_TREE, FIRST_OPTION };

/* The others are named as in option_specs. */
static const struct flag attach_flags[] = {
	[FLAG_TREE] = { "tree", NULL, "also attach to its descendants" },
	{ "stacks", "auto|SIZE", "the mean distance between samples" },
	{ "dir", "PATH", "where the ledger is kept, as the process sees it" },
	{ "output", "PATH", "where a summary goes at exit: stderr or a file (default none)" },
	{ "signal", "SIGNAL", "a signal that writes a summary (default none)" },
	{ 0 },
};

static const struct flag detach_flags[] = {
	[FLAG_TREE] = { "tree", NULL, "also detach from its descendants" },
	{ 0 },
};

static const char *flag_value(const struct invocation *call, const char *name)
{
	for (size_t i = FIRST_OPTION; attach_flags[i].name; i++)
		if (!strcmp(attach_flags[i].name, name))
			return call->values[i];
	return NULL;
}

/* As with `run`, a flag comes before this command's environment. */
static int write_settings(const struct invocation *call, struct attach_request *request)
{
	static struct options options;
	struct writer out = writer_fixed(request->settings, sizeof(request->settings) - 1);

	options_init(&options, NULL);
	for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
	     spec++) {
		const char *flag = flag_value(call, spec->flag);
		const char *value = flag ? flag : getenv(spec->variable);

		if (!value || (!flag && !*value))
			continue;
		const char *wanted = options_set(&options, spec, value);

		if (wanted)
			return cli_misuse(call->command, "%s%s '%s' is not valid: expected %s",
					  flag ? "--" : "", flag ? spec->flag : spec->variable,
					  value, wanted);
		writer_format(&out, "%s=", spec->variable);
		spec->show(&options, &out);
		writer_bytes(&out, "", 1);
	}
	if (options.stacks == STACKS_ALL)
		return cli_misuse(call->command, "a stack for every block needs exact mode: start "
						 "the program with 'heapledger run'");
	return out.cut ? cli_misuse(call->command, "the paths are too long") : STATUS_OK;
}

static const char *problem_of(int64_t pid, const struct attach_request *request)
{
	bool attaches = request->verb == VERB_ATTACH;

	switch (request->answer) {
	case ATTACH_DONE:
		return !attaches || locate_has_ledger(pid, &(struct located){ 0 }) ?
			       NULL :
			       "it counts in private memory, since it cannot make a ledger file: "
			       "detach, and give --dir a directory that it can write to";
	case ATTACH_NOT_NEEDED:
		return attaches ? "it is attached already" : "it is not attached";
	case ATTACH_IS_PRELOADED:
		return attaches ? "it was started with the library, and has a ledger already" :
				  "it was started with the library, which stays until it exits";
	default:
		return "the library could not start in it";
	}
}

static struct phrase pause_text(int64_t pause_ns)
{
	return human_duration(ROUND_UP(pause_ns, NS_PER_MS));
}

/* In a tree, a process that has ended or needs nothing done is no failure. */
static bool serve(int64_t pid, bool is_root, bool is_tree, const char *library,
		  struct attach_request request)
{
	bool attaches = request.verb == VERB_ATTACH;
	struct refusal why;
	struct pauses pauses;
	bool is_answered = load_and_ask((pid_t)pid, library, &request, &pauses, &why);
	const char *problem = is_answered ? problem_of(pid, &request) : why.text;

	/* A ledger that not all calls reach would have wrong figures. */
	if (!is_answered && attaches && request.is_recording)
		load_and_ask((pid_t)pid, library, &(struct attach_request){ .verb = VERB_DETACH },
			     &pauses, &(struct refusal){ 0 });
	if (problem && (is_answered ? !is_tree || request.answer != ATTACH_NOT_NEEDED :
				      is_root || proc_has_memory(pid)))
		return !cli_fail("cannot %s process %ld: %s",
				 attaches ? "attach to" : "detach from", pid, problem);
	if (!problem)
		printf("%s process %ld. One thread was paused for %s%s%s.\n",
		       attaches ? "Attached to" : "Detached from", pid,
		       pause_text(pauses.of_one_ns).text,
		       pauses.of_all_ns ? ", and the others for " : "",
		       pauses.of_all_ns ? pause_text(pauses.of_all_ns).text : "");
	return true;
}

static void add_children(struct pid_list *list, int64_t parent)
{
	struct pid_list threads = proc_threads(parent);

	for (size_t i = 0; i < threads.count; i++) {
		struct pid_list children = proc_children(threads.pids[i]);

		for (size_t j = 0; j < children.count; j++)
			if (children.pids[j] != getpid())
				array_add(list->pids, list->count, children.pids[j]);
		free(children.pids);
	}
	free(threads.pids);
}

/* Children are listed after their parent is served, so that none is forked unseen in between. */
static bool serve_descendants(int64_t root, const char *library,
			      const struct attach_request *request)
{
	struct pid_list queue = { 0 };
	bool is_well = true;

	add_children(&queue, root);
	for (size_t i = 0; i < queue.count; i++) {
		is_well &= serve(queue.pids[i], false, true, library, *request);
		add_children(&queue, queue.pids[i]);
	}
	free(queue.pids);
	return is_well;
}

static int run(const struct invocation *call)
{
	struct attach_request request = { .verb = call->command == &attach_command ? VERB_ATTACH :
										     VERB_DETACH };
	bool attaches = request.verb == VERB_ATTACH, is_tree = call->values[FLAG_TREE];
	char library[PATH_MAX] = "", *end;
	int64_t pid = strtoll(call->operands[0], &end, 10);

	if (*end || pid <= 0 || pid > INT32_MAX)
		return cli_misuse(call->command, "'%s' is not a pid", call->operands[0]);
	int status = attaches ? write_settings(call, &request) : STATUS_OK;

	if (status || (attaches && !preload_find_library(library)))
		return status ? status : STATUS_FAILED;
	if (!proc_own_pid(pid))
		return cli_fail("there is no process %ld", pid);
	bool is_well = serve(pid, true, is_tree, library, request);

	if (is_tree)
		is_well &= serve_descendants(pid, library, &request);
	if (is_well && attaches)
		printf("After ten seconds or more, 'heapledger explain %ld%s' says what grows.\n",
		       pid, is_tree ? " --tree" : "");
	return is_well ? STATUS_OK : STATUS_FAILED;
}

const struct command attach_command = {
	.name = "attach",
	.usage = "[OPTION...] PID",
	.summary = "start recording a process that is already running",
	.details =
		"Loads the library into the process, in light mode. Its ledger covers what it\n"
		"allocates from now on, and children that it forks get their own. One thread\n"
		"is paused for a few milliseconds, at a point where that is safe, and the others\n"
		"for a part of that. It needs the permission to trace the process.\n",
	.examples = "  heapledger attach 4121 && sleep 10 && heapledger explain 4121\n",
	.flags = attach_flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};

const struct command detach_command = {
	.name = "detach",
	.usage = "[OPTION...] PID",
	.summary = "stop recording a process that was attached to",
	.details = "Its calls go straight to the allocator again, and its ledger stays readable.\n",
	.examples = "  heapledger detach 4121\n",
	.flags = detach_flags,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
