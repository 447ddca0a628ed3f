#include "cli/run/outcome.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/human.h"
#include "cli/common/array.h"
#include "cli/output/print.h"
#include "cli/run/verdict.h"
#include "cli/symbols/stack_names.h"

enum { PROGRAM_COLUMNS = 24 };

/* The processes of one program that ended in one way. */
struct program_total {
	char name[NAME_BYTES];
	enum ending ending;
	int64_t processes;
	int64_t allocations;
	int64_t peak_bytes; /* the largest of any one process */
	int64_t pid;	    /* of that process */
};

static void add_process(struct program_total *total, const struct snapshot *snapshot)
{
	const struct summary_row *global = snapshot_global(snapshot);

	if (!total->processes++ || global->high_bytes > total->peak_bytes) {
		snprintf(total->name, sizeof(total->name), "%s", snapshot->command);
		total->peak_bytes = global->high_bytes;
		total->pid = snapshot->pid;
	}
	total->allocations += global->count_alloc;
}

static struct program_total *find_program(struct outcome *outcome, const char *name,
					  enum ending ending)
{
	for (size_t i = 0; i < outcome->program_count; i++)
		if (outcome->programs[i].ending == ending &&
		    !strncmp(outcome->programs[i].name, name, NAME_BYTES - 1))
			return &outcome->programs[i];
	array_add(outcome->programs, outcome->program_count,
		  (struct program_total){ .ending = ending });
	return &outcome->programs[outcome->program_count - 1];
}

static void append_to_output(const struct outcome *outcome, struct snapshot *snapshot,
			     struct print_request request)
{
	char path[PATH_MAX];
	struct writer out = writer_fixed(path, sizeof(path));

	options_expand_output(outcome->options, snapshot->pid, snapshot->command, &out);
	long error = out.cut ? -ENAMETOOLONG : print_snapshot_to_file(path, snapshot, request);

	if (!error)
		return;
	cli_warn("cannot write to %s: %s; here is the summary instead", path,
		 strerror((int)-error));
	print_snapshot(stderr, snapshot, request);
}

/* A process that exits writes to an output file itself, but leaves stderr to the run. */
static bool is_due_summary(const struct outcome *outcome, enum ending ending)
{
	enum output_kind output = outcome->options->output;

	return ending == ENDING_DEAD ? output != OUTPUT_NONE :
				       ending_is_exit(ending) && output == OUTPUT_STDERR;
}

static void write_summary(const struct outcome *outcome, struct snapshot *snapshot,
			  enum ending ending)
{
	struct print_request request = { .json = options_want_json(outcome->options),
					 .all_rows = outcome->all_rows };

	if (!is_due_summary(outcome, ending))
		return;
	if (snapshot == &outcome->main && WIFSIGNALED(outcome->child->wait_status))
		request.verdict.signal = WTERMSIG(outcome->child->wait_status);
	if (outcome->options->output == OUTPUT_FILE)
		append_to_output(outcome, snapshot, request);
	else
		print_snapshot(stderr, snapshot, request);
}

static bool wants_text_on_stderr(const struct outcome *outcome)
{
	return outcome->options->output == OUTPUT_STDERR && !options_want_json(outcome->options);
}

/*
 * One pid may come twice. An exec as another user leaves the earlier ledger behind, and a child in
 * a pid namespace may have the same number, though it exits sooner.
 */
static bool is_main(const struct outcome *outcome, const struct snapshot *snapshot,
		    enum ending ending)
{
	const struct snapshot *known = &outcome->main;

	if (snapshot->pid != outcome->child->pid)
		return false;
	if (!known->command || ending_is_exit(ending))
		return true;
	return !ending_is_exit(outcome->main_ending) && snapshot->start_ns > known->start_ns;
}

static void take_child(struct outcome *outcome, struct snapshot *snapshot, enum ending ending)
{
	/* This is a ledger that the started process could not remove when it called exec. */
	if (ending == ENDING_DEAD && snapshot->pid == outcome->child->pid)
		return;
	gates_check_ending(outcome->gates, snapshot, ending, true);
	if (ending == ENDING_SCANNED)
		ending = ENDING_EXIT;
	if (ending == ENDING_NOT_COLLECTED)
		return;
	add_process(find_program(outcome, snapshot->command, ending), snapshot);
	if (outcome->children_in_full || !wants_text_on_stderr(outcome))
		write_summary(outcome, snapshot, ending);
}

static void take_process(struct snapshot *snapshot, enum ending ending, const char *ledger,
			 void *context)
{
	struct outcome *outcome = context;

	gates_check_peaks(outcome->gates, snapshot);
	outcome->snapshot_count++;
	if (ending == ENDING_RUNNING)
		survivors_add(&outcome->survivors, snapshot->pid);
	if (ending == ENDING_REPLACED)
		return;
	if (!is_main(outcome, snapshot, ending)) {
		take_child(outcome, snapshot, ending);
		return;
	}
	if (outcome->main.command)
		take_child(outcome, &outcome->main, outcome->main_ending);
	snapshot_release(&outcome->main);
	outcome->main = *snapshot;
	outcome->main_ending = ending;
	snprintf(outcome->main_ledger, sizeof(outcome->main_ledger), "%s", ledger);
	*snapshot = (struct snapshot){ 0 };
}

static int compare_peaks(const void *first, const void *second)
{
	const struct program_total *a = first, *b = second;

	return (a->peak_bytes < b->peak_bytes) - (a->peak_bytes > b->peak_bytes);
}

static void print_programs(struct outcome *outcome)
{
	bool any_dead = false;

	qsort(outcome->programs, outcome->program_count, sizeof(struct program_total),
	      compare_peaks);
	cli_print_heading(stderr, "\n%-*s %9s %11s %12s", PROGRAM_COLUMNS, "CHILD PROGRAM",
			  "PROCESSES", "ALLOCATIONS", "LARGEST PEAK");
	for (size_t i = 0; i < outcome->program_count; i++) {
		const struct program_total *total = &outcome->programs[i];

		print_name(stderr, total->name, PROGRAM_COLUMNS);
		fprintf(stderr, " %9s %11s %12s", human_count(total->processes).text,
			human_count(total->allocations).text, human_bytes(total->peak_bytes).text);
		if (total->ending != ENDING_EXIT)
			fprintf(stderr, "  %s, pid %ld",
				total->ending == ENDING_DEAD ? "dead" : "running", total->pid);
		fputc('\n', stderr);
		any_dead |= total->ending == ENDING_DEAD;
	}
	if (any_dead)
		fputs("Dead means killed, crashed, or replaced by a program that is not counted.\n",
		      stderr);
	if (!outcome->children_in_full)
		fputs("'heapledger run --children' prints the summary of each process.\n", stderr);
}

void outcome_follow(struct outcome *outcome, struct collector *collector)
{
	collector_start(collector, take_process, outcome);
}

/* Returns why figures are missing, or NULL. A gate must not pass just because they are. */
static const char *find_loss(const struct outcome *outcome)
{
	if (!outcome->complete)
		return "some figures are lost";
	if (!outcome->main.command ||
	    (outcome->main_ending == ENDING_DEAD && !WIFSIGNALED(outcome->child->wait_status) &&
	     !outcome->is_go))
		return "the program was not counted to its end";
	return NULL;
}

static void finish_gates(struct outcome *outcome)
{
	struct gates_ending ending = { .program = outcome->program,
				       .loss = find_loss(outcome),
				       .kernel_peak_bytes = outcome->child->peak_resident_bytes,
				       .kernel_floor_bytes = outcome->child->own_resident_bytes };

	/* A child may have left no figures, so the process's peak RSS must be near the kernel's. */
	if (!ending.loss && outcome->snapshot_count == 1 &&
	    (outcome->main_ending == ENDING_DEAD ||
	     snapshot_global(&outcome->main)->high_resident_bytes > ending.kernel_peak_bytes / 2))
		ending.only_process = &outcome->main;
	if (outcome->main.command)
		gates_check_ending(outcome->gates, &outcome->main, outcome->main_ending, false);
	gates_finish(outcome->gates, &ending);
}

static void write_last_summary(struct outcome *outcome)
{
	const struct options *options = outcome->options;
	bool has_verdict = gates_any_is_set(outcome->gates) && options->format == FORMAT_JSON;
	struct snapshot *last = outcome->main.command ? &outcome->main : NULL;

	if (has_verdict && last && options->output == OUTPUT_STDERR &&
	    is_due_summary(outcome, outcome->main_ending)) {
		stacks_name_all(last, &(struct name_request){ 0 });
		verdict_print_json(outcome->gates, &outcome->survivors, last);
		return;
	}
	if (last)
		write_summary(outcome, last, outcome->main_ending);
	if (has_verdict)
		verdict_print_json(outcome->gates, &outcome->survivors, NULL);
}

void outcome_report(struct outcome *outcome, struct collector *collector)
{
	collector->all_have_ended = !child_may_have_survivors(outcome->child);
	if (!collector->all_have_ended)
		survivors_add_by_inbox(&outcome->survivors, collector->inbox.path,
				       outcome->child->start_boot_ns);
	outcome->complete = collector_finish(collector);
	if (outcome->is_go && WIFEXITED(outcome->child->wait_status))
		outcome->main.reason = REASON_EXIT;
	finish_gates(outcome);
	write_last_summary(outcome);
	if (outcome->program_count && wants_text_on_stderr(outcome))
		print_programs(outcome);
}

const char *outcome_largest_child(const struct outcome *outcome, int64_t *pid, int64_t *peak_bytes)
{
	const struct program_total *largest = outcome->programs;

	if (!outcome->program_count)
		return NULL;
	for (size_t i = 1; i < outcome->program_count; i++)
		if (outcome->programs[i].peak_bytes > largest->peak_bytes)
			largest = &outcome->programs[i];
	*pid = largest->pid;
	*peak_bytes = largest->peak_bytes;
	return largest->name;
}

void outcome_release(struct outcome *outcome)
{
	snapshot_release(&outcome->main);
	survivors_release(&outcome->survivors);
	free(outcome->programs);
}
