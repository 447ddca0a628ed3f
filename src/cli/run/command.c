#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "cli/common/commands.h"
#include "cli/common/streams.h"
#include "cli/page/document.h"
#include "cli/page/run_page.h"
#include "cli/run/explain_ending.h"
#include "cli/run/preload.h"
#include "cli/run/program.h"
#include "cli/run/scanner.h"
#include "cli/run/verdict.h"

#define PRECISION_VARIABLE OPTION_PREFIX "PRECISION"
#define STACKS_VARIABLE OPTION_PREFIX "STACKS"

/* The options of option_specs follow these. */
enum {
	FLAG_JEMALLOC,
	FLAG_PROFILE,
	FLAG_MAX_LEAK,
	FLAG_MAX_LIVE,
	FLAG_SUPPRESS,
	FLAG_MAX_PEAK,
	FLAG_MAX_RSS,
	FLAG_WAIT_ALL,
	FLAG_HTML,
	FLAG_TREE,
	FLAG_CHILDREN,
	FLAG_ALL,
	OWN_FLAGS
};

static struct flag flags[OWN_FLAGS + OPTION_COUNT + 1] = {
	[FLAG_JEMALLOC] = { "jemalloc", NULL, "use jemalloc as the allocator" },
	[FLAG_PROFILE] = { "profile", NULL,
			   "the same, with heap profiling on; see 'heapledger profile'" },
	[FLAG_MAX_LEAK] = { "max-leak", "SIZE",
			    "fail if any one process has lost more than SIZE at exit; implies --stacks all" },
	[FLAG_MAX_LIVE] = { "max-live", "SIZE",
			    "the same for all that is live, except what the C and C++ runtimes hold" },
	[FLAG_SUPPRESS] = { "suppress", "FILE",
			    "leave out of those two what the leak:PATTERN lines of FILE name" },
	[FLAG_MAX_PEAK] = { "max-peak", "SIZE",
			    "fail if the heap of any one process peaks above SIZE; exact, unless --precision is given" },
	[FLAG_MAX_RSS] = { "max-rss", "SIZE",
			   "fail if the peak RSS of any one process passes SIZE" },
	[FLAG_WAIT_ALL] = { "wait-all", NULL, "wait for every descendant, daemons too" },
	[FLAG_HTML] = { "html", "FILE", "also write a report page, with the figures over time" },
	[FLAG_TREE] = { "tree", NULL, "make the page of --html cover all descendants too" },
	[FLAG_CHILDREN] = { "children", NULL,
			    "print the summary of each child process, not a line for each program" },
	[FLAG_ALL] = { "all", NULL, "show every row of a summary, not only one screen" },
};

_Static_assert(OWN_FLAGS + OPTION_COUNT <= MAX_FLAGS, "the parser takes every flag");

static const int gate_flags[GATE_KINDS] = { [GATE_LEAK] = FLAG_MAX_LEAK,
					    [GATE_LIVE] = FLAG_MAX_LIVE,
					    [GATE_PEAK] = FLAG_MAX_PEAK,
					    [GATE_RSS] = FLAG_MAX_RSS };

static void __attribute__((constructor)) add_option_flags(void)
{
	for (size_t i = 0; i < OPTION_COUNT; i++)
		flags[OWN_FLAGS + i] =
			(struct flag){ option_specs[i].flag, option_specs[i].argument,
				       option_specs[i].help };
}

/* A path is passed on as an absolute one, because child processes start in other directories. */
static void export_path_options(const struct options *options)
{
	for (const struct option_spec *spec = option_specs; spec < option_specs + OPTION_COUNT;
	     spec++) {
		char value[OPTION_PATH_BYTES];
		struct writer out = writer_fixed(value, sizeof(value));
		const char *given = getenv(spec->variable);

		spec->show(options, &out);
		if (given && *given && *value == '/')
			setenv(spec->variable, value, 1);
	}
}

/* The first of the gates before `end` that is set, or NULL. */
static const char *first_gate(const struct invocation *call, enum gate_kind end)
{
	for (enum gate_kind kind = 0; kind < end; kind++)
		if (call->values[gate_flags[kind]])
			return flags[gate_flags[kind]].name;
	return NULL;
}

/* Flags become variables, and then the environment is read as the library will read it. */
static int read_options(const struct invocation *call, struct options *options)
{
	const char *scan_gate = first_gate(call, GATE_PEAK),
		   *heap_gate = first_gate(call, GATE_RSS);
	char complaint[1024];
	struct writer out = writer_fixed(complaint, sizeof(complaint));

	options_init(options, getenv("TMPDIR"));
	if (call->values[FLAG_MAX_PEAK])
		setenv(PRECISION_VARIABLE, "peak", 1);
	if (scan_gate)
		setenv(STACKS_VARIABLE, "all", 1);
	for (size_t i = 0; i < OPTION_COUNT; i++) {
		const char *value = call->values[OWN_FLAGS + i];
		const char *wanted = value ? options_set(options, &option_specs[i], value) : NULL;

		if (wanted)
			return cli_misuse(call->command, "--%s '%s' is not valid: expected %s",
					  option_specs[i].flag, value, wanted);
		if (value)
			setenv(option_specs[i].variable, value, 1);
	}
	for (char **entry = environ; *entry; entry++)
		if (!options_set_entry(options, *entry, &out))
			return cli_misuse(call->command, "%s", complaint);
	if (heap_gate && options->is_light)
		return cli_misuse(
			call->command,
			"--%s needs every block, and light mode counts only a sample: use "
			"--mode exact, or --max-rss",
			heap_gate);
	const char *conflict = options_resolve_conflict(options);

	if (conflict)
		return cli_misuse(call->command, "%s", conflict);
	if (scan_gate && options->stacks != STACKS_ALL)
		return cli_misuse(call->command,
				  "--%s needs the stack of every block: leave out --stacks",
				  scan_gate);
	if (call->values[FLAG_HTML] && options->directory == DIRECTORY_NONE)
		return cli_misuse(call->command,
				  "--html reads the ledger file: leave out --dir none");
	if (call->values[FLAG_TREE] && !call->values[FLAG_HTML])
		return cli_misuse(call->command, "--tree serves only --html: add that");
	export_path_options(options);
	return STATUS_OK;
}

static bool has_flag(const struct invocation *call, const char *name)
{
	for (size_t i = 0; flags[i].name; i++)
		if (!strcmp(flags[i].name, name))
			return call->values[i];
	return false;
}

/* Returns the milliseconds to the next call. It must not wait, or signals would wait too. */
static int update_page(struct run_page *page, struct collector *collector)
{
	enum { RETRY_MS = 20 };

	if (pthread_mutex_trylock(&collector->busy))
		return RETRY_MS;
	int wait_ms = run_page_update(page);

	pthread_mutex_unlock(&collector->busy);
	return wait_ms;
}

/* Like child_wait_for_orphans, while the page, if there is one, goes on recording. */
static bool record_orphans(struct child *child, struct run_page *page, struct collector *collector,
			   int wait_ms)
{
	if (!page)
		return child_wait_for_orphans(child, wait_ms);
	for (int64_t waited_ms = 0; wait_ms < 0 || waited_ms < wait_ms;) {
		int step_ms = update_page(page, collector);

		if (child_wait_for_orphans(child, step_ms))
			return true;
		waited_ms += step_ms;
	}
	return false;
}

static void wait_for_orphans(struct child *child, const struct options *options,
			     struct run_page *page, struct collector *collector)
{
	enum { SILENT_MS = 1000 };
	struct survivors orphans = { 0 };
	char who[128];
	struct writer out = writer_fixed(who, sizeof(who));

	if (record_orphans(child, page, collector, SILENT_MS))
		return;
	child_list_orphans(child, &orphans);
	if (orphans.count && options->output != OUTPUT_NONE) {
		survivors_describe(&orphans, &out);
		cli_warn("waiting for %s", who);
	}
	survivors_release(&orphans);
	record_orphans(child, page, collector, -1);
}

static void print_verdict(const struct outcome *outcome)
{
	bool is_text = outcome->options->format != FORMAT_JSON;
	struct verdict_style style = { .with_passes =
					       is_text && outcome->options->output == OUTPUT_STDERR,
				       .with_stacks = is_text };

	if (style.with_passes)
		fputc('\n', stderr);
	verdict_print(outcome->gates, &outcome->survivors, style);
}

/* An orphan that this command adopts may not know that it descends from the child. */
static pid_t tree_root(const struct invocation *call, const struct child *child)
{
	if (!call->values[FLAG_TREE])
		return 0;
	return call->values[FLAG_WAIT_ALL] ? getpid() : child->pid;
}

static bool finish_page(struct run_page *page, struct outcome *outcome)
{
	int64_t pid, peak_bytes;
	const char *command = outcome_largest_child(outcome, &pid, &peak_bytes);

	if (command)
		run_page_note_child(page, command, pid, peak_bytes);
	return run_page_finish(page, &outcome->main, outcome->child->wait_status,
			       outcome->options->output == OUTPUT_NONE);
}

/*
 * The size up to which a process's stacks are of no use to the run, or 0. The kernel's peak RSS may
 * be a little above the process's own, so there is a margin.
 */
static int64_t harmless_bytes(const struct invocation *call, const struct options *options,
			      const struct gates *gates)
{
	int64_t bytes = INT64_C(1) << 50;

	for (const struct gate *gate = gates->of + GATE_PEAK; gate < gates->of + GATE_KINDS; gate++)
		if (gate->is_set && gate->limit_bytes < bytes)
			bytes = gate->limit_bytes;
	return options->output == OUTPUT_NONE && !call->values[FLAG_HTML] ? bytes / 4 * 3 : 0;
}

static int supervise(const struct invocation *call, const struct options *options,
		     struct gates *gates, bool is_go)
{
	bool scans = gates_need_scans(gates);
	struct scanner scanner;
	const char *page_path = call->values[FLAG_HTML];
	struct collector collector;
	struct child child;
	struct outcome outcome = { .options = options,
				   .child = &child,
				   .program = call->operands[0],
				   .gates = gates,
				   .is_go = is_go,
				   .directory_is_from_flag = has_flag(call, "dir"),
				   .all_rows = call->values[FLAG_ALL],
				   .children_in_full = call->values[FLAG_CHILDREN] };

	char above[32];

	gates->harmless_bytes = harmless_bytes(call, options, gates);
	snprintf(above, sizeof(above), "%ld", scans ? 0 : gates->harmless_bytes);
	setenv(OPTION_COLLECT_ABOVE_VARIABLE, above, 1);
	if (!collector_open(&collector, gates_any_is_set(gates), scans))
		return STATUS_FAILED;
	if (scans && !scanner_open(&scanner, &collector, gates)) {
		collector_finish(&collector);
		return STATUS_FAILED;
	}
	/* The kernel tells an orphan's peak RSS only to its parent; Yama lets only ancestors scan.
	 */
	int status =
		child_start(&child, call->operands,
			    call->values[FLAG_WAIT_ALL] || call->values[FLAG_MAX_RSS] || scans);

	if (status) {
		if (scans)
			scanner_close(&scanner);
		collector_finish(&collector);
		return status;
	}
	streams_detach(options->output == OUTPUT_FILE ? options->output_path : "");
	outcome_follow(&outcome, &collector);
	if (scans)
		scanner_start(&scanner, &child);
	struct run_page *page =
		page_path ? run_page_new(page_path, child.pid, tree_root(call, &child)) : NULL;

	while (!child_wait(&child, page ? update_page(page, &collector) : -1))
		continue;
	if (call->values[FLAG_WAIT_ALL])
		wait_for_orphans(&child, options, call->values[FLAG_TREE] ? page : NULL,
				 &collector);
	if (scans)
		scanner_close(&scanner);
	outcome_report(&outcome, &collector);
	if (options->output != OUTPUT_NONE)
		explain_ending(&outcome);
	bool passed = !page || finish_page(page, &outcome);

	if (gates_any_is_set(gates))
		print_verdict(&outcome);
	passed &= gates_have_passed(gates);
	outcome_release(&outcome);
	survivors_release(&child.earlier);
	status = child_exit_status(&child);
	return status || passed ? status : STATUS_FAILED;
}

static int read_gates(const struct invocation *call, struct gates *gates)
{
	const char *suppressions = call->values[FLAG_SUPPRESS];

	for (enum gate_kind kind = 0; kind < GATE_KINDS; kind++) {
		const char *limit = call->values[gate_flags[kind]];

		gates->of[kind].is_set = limit;
		if (limit && !parse_size(limit, &gates->of[kind].limit_bytes))
			return cli_misuse(
				call->command,
				"--%s '%s' is not valid: expected a size such as 512M or 1.5G",
				flags[gate_flags[kind]].name, limit);
	}
	if (suppressions && !gates_need_scans(gates))
		return cli_misuse(call->command,
				  "--suppress serves only --max-leak and --max-live: add one");
	if (call->is_repeated[FLAG_SUPPRESS])
		return cli_misuse(call->command, "--suppress takes one file: join them into one");
	if (suppressions && !suppressions_read(&gates->suppressions, suppressions))
		return STATUS_USAGE;
	gates->all_rows = call->values[FLAG_ALL];
	gates->allows_peak_error = has_flag(call, "precision");
	return STATUS_OK;
}

/* Returns false after telling the user why. --max-rss needs only the kernel. */
static bool check_program(const struct invocation *call, bool *is_go)
{
	const char *program = call->operands[0], *obstacle = program_obstacle(program, is_go);
	const char *gate = first_gate(call, GATE_RSS);

	if (obstacle && gate)
		cli_fail("--%s cannot be checked: %s %s", gate, program, obstacle);
	else if (obstacle)
		cli_warn("will not be counted: %s %s", program, obstacle);
	return !obstacle || !gate;
}

static bool prepare(const struct invocation *call, bool *is_go)
{
	const char *page = call->values[FLAG_HTML];

	return check_program(call, is_go) && (!page || document_check_path(page)) &&
	       preload_set_up(call->values[FLAG_JEMALLOC], call->values[FLAG_PROFILE]);
}

static int run(const struct invocation *call)
{
	struct gates gates = { 0 };
	struct options options;
	bool is_go = false;
	int status = read_gates(call, &gates);

	if (!status)
		status = read_options(call, &options);
	if (!status) {
		gates.is_json = options.format == FORMAT_JSON;
		status = prepare(call, &is_go) ? supervise(call, &options, &gates, is_go) :
						 STATUS_FAILED;
	}
	gates_release(&gates);
	return status;
}

const struct command run_command = {
	.name = "run",
	.usage = "[OPTION...] -- COMMAND...",
	.summary = "run a program under the library, and print its summary",
	.details = "Input, signals and the exit status pass through. The summary comes on stderr\n"
		   "when the program ends, even if it crashes or is killed. The options from\n"
		   "--output on are also variables, such as HEAPLEDGER_OUTPUT.\n",
	.examples = "  heapledger run -- ./server --port 8080\n"
		    "  heapledger run --jemalloc --output 'dump.%p.json' -- redis-server\n"
		    "  heapledger run --max-leak 0 --suppress leaks.txt -- ./unit-tests\n"
		    "  heapledger run --max-peak 512M -- make check\n",
	.flags = flags,
	.min_operands = 1,
	.max_operands = -1,
	.flags_end_at_operand = true,
	.run = run,
};
