#include "preload/dump/summary.h"

#include <errno.h>
#include <string.h>

#include "base/append.h"
#include "base/os.h"
#include "ledger/note.h"
#include "preload/dump/await_scan.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/resident.h"
#include "preload/dump/send_to_run.h"
#include "preload/dump/stack_names.h"
#include "preload/state/config.h"
#include "preload/state/side_stack.h"
#include "preload/sys/stderr.h"
#include "report/json.h"
#include "report/notes.h"
#include "report/take.h"
#include "report/text.h"

void summary_flush_profile(struct process *process)
{
	char text[NOTE_TEXT_BYTES];
	struct writer message = writer_fixed(text, sizeof(text));

	if (profile_is_on(process))
		profile_flush(process, &message);
}

static struct writer render(struct snapshot *snapshot, bool as_json)
{
	struct writer text = writer_growing(&snapshot->arena);

	if (as_json) {
		json_write_snapshot(&text, snapshot);
	} else {
		stack_names_from_symbols(snapshot);
		text_write_summary(&text, snapshot, (struct text_style){ 0 });
	}
	return text;
}

/* What cannot go to its file goes to stderr, so that it is not lost. */
static bool deliver(struct process *process, const struct writer *text)
{
	char path[2 * OPTION_PATH_BYTES];
	struct writer out = writer_fixed(path, sizeof(path));

	if (text->cut) {
		stderr_complain("there is not enough memory to write a summary");
		return false;
	}
	if (config.options.output == OUTPUT_FILE) {
		options_expand_output(&config.options, process->pid, config.command, &out);
		long error = out.cut ? -ENAMETOOLONG : append_to_file(path, true, text);

		if (!error)
			return true;
		stderr_complain("cannot write to %s: %s; here is the summary instead", path,
				os_error_text(error));
	}
	return stderr_write(text) == 0;
}

static bool write_summary(struct process *process, struct snapshot *snapshot)
{
	enum output_kind output = config.options.output;

	if (config.collect_path[0] && snapshot->reason == REASON_EXIT &&
	    send_to_run(config.collect_path, snapshot) && output == OUTPUT_STDERR)
		return true;
	if (output == OUTPUT_NONE)
		return true;
	struct writer text = render(snapshot, options_want_json(&config.options));

	return deliver(process, &text);
}

static bool write_continuation(struct process *process, struct snapshot *snapshot)
{
	struct writer text = writer_growing(&snapshot->arena);

	writer_format(&text, "heapledger: [%d] continued, at the next call of the allocator\n",
		      process->pid);
	text_write_allocator(&text, snapshot, (struct text_style){ 0 });
	return deliver(process, &text);
}

/* A summary may come just before the OOM killer, so the memory that it takes has a limit. */
static const char *take_bounded(struct snapshot *snapshot, const struct ledger_view *view,
				enum snapshot_reason reason)
{
	enum {
		MANY_ROWS = 10000,
		LARGE_UNITS = (32 << 20) / LEDGER_UNIT_BYTES,
		FRAME_BUDGET = 40000
	};
	const struct row *newest = view_newest(view, RECORD_ROW);
	bool is_json = options_want_json(&config.options) ||
		       (config.collect_path[0] && reason == REASON_EXIT);
	bool is_too_large =
		newest && newest->record.serial >= MANY_ROWS && view->header->used > LARGE_UNITS;

	if (config.collect_above_bytes && config.options.output == OUTPUT_NONE) {
		struct snapshot totals = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
		const struct summary_row *all =
			snapshot_take(&totals, view, reason) ? NULL : snapshot_global(&totals);

		if (all && all->high_bytes <= config.collect_above_bytes &&
		    all->high_resident_bytes <= config.collect_above_bytes)
			snapshot->omitted = totals.omitted;
		snapshot_release(&totals);
	}
	snapshot->frame_budget = FRAME_BUDGET;
	if (!is_json)
		snapshot->omitted |= OMIT_HISTORY;
	if (!is_json || is_too_large)
		snapshot->omitted |= OMIT_ACCOUNTS;
	const char *error = snapshot_take(snapshot, view, reason);

	if (!error && is_json && is_too_large)
		notes_add_warning(
			snapshot,
			"the tables by account, user and host are left out, since the ledger is over 32 MiB: 'heapledger report PID --format json' gives them");
	return error;
}

static bool with_snapshot(struct process *process, struct arena *scratch,
			  enum snapshot_reason reason,
			  bool (*write)(struct process *process, struct snapshot *snapshot))
{
	struct snapshot snapshot = { .arena = *scratch };

	process_finish_inheritance(process);
	const char *error = take_bounded(&snapshot, &process_ledger(process)->view, reason);

	lock_take(&process->output_lock);
	bool delivered = !error && write(process, &snapshot);

	if (error)
		stderr_complain("no summary: %s", error);
	lock_release(&process->output_lock);
	*scratch = snapshot.arena;
	return delivered;
}

bool summary_write(struct process *process, struct arena *scratch, enum snapshot_reason reason)
{
	if (config.options.output == OUTPUT_NONE && !config.collect_path[0])
		return true;
	return with_snapshot(process, scratch, reason, write_summary);
}

void summary_write_continuation(struct process *process, struct arena *scratch)
{
	/* JSON keeps to one line for each signal, so the statistics appear in the next one. */
	if (config.options.output != OUTPUT_NONE && !options_want_json(&config.options))
		with_snapshot(process, scratch, REASON_SIGNAL, write_continuation);
}

struct dump_job {
	enum snapshot_reason reason;
	bool may_call_allocator;
	bool awaits_scan;
	bool delivered;
};

static void write_now(struct process *process, struct arena *scratch, void *context)
{
	struct dump_job *job = context;

	job->delivered = summary_write(process, scratch, job->reason);
}

static void run_dump(struct process *process, struct arena *scratch, void *context)
{
	struct dump_job *job = context;

	/* Reading the allocator's statistics also reads the RSS. Without them, it is read here. */
	if (!job->may_call_allocator)
		resident_note(process);
	if (job->may_call_allocator && !process->heap_may_be_locked) {
		lock_take(&process->profile_lock);
		summary_flush_profile(process);
		lock_release(&process->profile_lock);
	}
	if (job->awaits_scan)
		process_finish_inheritance(process);
	else
		write_now(process, scratch, job);
}

enum dump_outcome summary_dump(struct process *process, enum snapshot_reason reason,
			       enum stats_policy stats_policy)
{
	struct dump_job job = { reason, stats_policy != STATS_SKIP,
				.awaits_scan = reason == REASON_EXIT && scan_is_wanted() };

	allocator_stats_refresh(process, stats_policy);
	if (!side_stack_run(process, run_dump, &job))
		return DUMP_IMPOSSIBLE;
	/* A run that has scanned the process has its ledger too, and needs no dump. */
	if (job.awaits_scan && scan_await(process)) {
		if (config.options.output != OUTPUT_FILE)
			return DUMP_DELIVERED;
		config.collect_path[0] = '\0';
	}
	if (job.awaits_scan && !side_stack_run(process, write_now, &job))
		return DUMP_IMPOSSIBLE;
	return job.delivered ? DUMP_DELIVERED : DUMP_UNDELIVERED;
}
