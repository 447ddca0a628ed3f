#include "cli/page/recording.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/page/charts.h"
#include "cli/page/document.h"
#include "cli/page/excerpt.h"
#include "cli/page/flame.h"
#include "cli/resident/resident.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { SHOWN_FRAMES = 3 };

/* A huge ledger is read less often, so that the readings take a tenth of a core. */
enum { REST_PER_WORK = 10 };

/* The gap to the next time is a share of the time so far, within two bounds. */
struct pace {
	double share;
	int64_t least_ns, most_ns;
};

static const struct pace reading_pace = { 0.04, 10 * NS_PER_MS, 1000 * NS_PER_MS };
/* The split of RSS takes some milliseconds for each resident GiB. */
static const struct pace split_pace = { 0.1, 100 * NS_PER_MS, 10000 * NS_PER_MS };
/* The allocator's figures are the only ones that take work from the program. */
static const struct pace request_pace = { 3, 1000 * NS_PER_MS, 600000 * NS_PER_MS };
static const struct pace save_pace = { 1, 2000 * NS_PER_MS, 60000 * NS_PER_MS };

static int64_t gap_ns(const struct recording *recording, const struct pace *pace)
{
	double gap = pace->share * (double)(os_clock_ns(CLOCK_MONOTONIC) - recording->began_ns);

	return MIN(MAX((int64_t)gap, pace->least_ns), pace->most_ns);
}

/* The first call only sets the time. */
static bool is_due(const struct recording *recording, int64_t *next_ns, const struct pace *pace)
{
	int64_t now_ns = os_clock_ns(CLOCK_MONOTONIC);
	bool is_first = !*next_ns;

	if (now_ns < *next_ns)
		return false;
	*next_ns = now_ns + gap_ns(recording, pace);
	return !is_first;
}

static void read_split(struct recording *recording, struct snapshot *snapshot)
{
	if (!resident_read(recording->target, snapshot))
		return;
	json_decref(recording->last_split);
	recording->last_split = excerpt_of_table(snapshot, TABLE_RESIDENT);
	if (snapshot_global(snapshot)->resident_bytes < recording->highest_split_bytes)
		return;
	json_decref(recording->highest_split);
	recording->highest_split = json_incref(recording->last_split);
	recording->highest_split_bytes = snapshot_global(snapshot)->resident_bytes;
}

bool recording_read(struct recording *recording, struct tree *tree)
{
	tree->insists = recording->insists;
	if (recording->descendants)
		return descendants_read(recording->descendants, tree);
	tree->merged.omitted = tree->omitted;
	if (!target_read(recording->target, &tree->merged))
		return false;
	if (is_due(recording, &recording->next_split_ns, &split_pace) || !tree->omitted ||
	    !recording->last_split)
		read_split(recording, &tree->merged);
	return true;
}

static int ending_signal(const struct recording *recording)
{
	return recording->has_wait_status && WIFSIGNALED(recording->wait_status) ?
		       WTERMSIG(recording->wait_status) :
		       0;
}

/* Of a tree, it is that of its first process. A death is an alarm only if its cause is known. */
static json_t *ending_to_json(const struct recording *recording, const struct snapshot *snapshot,
			      const struct verdict *verdict)
{
	static const char *const words[PROCESS_STATES] = { [PROCESS_RUNNING] = "Still running",
							   [PROCESS_DEAD] = "Died",
							   [PROCESS_EXITED] = "Exited" };
	enum process_state state = snapshot_state(snapshot);
	int signal = ending_signal(recording);
	bool is_stop = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
	json_t *text;

	table_each(const struct process_row, row, snapshot, TABLE_PROCESSES)
		state = row->pid == snapshot->pid ? row->state : state;
	if (signal && sigabbrev_np(signal))
		text = json_sprintf("%s by SIG%s", is_stop ? "Stopped" : "Killed",
				    sigabbrev_np(signal));
	else if (signal)
		text = json_sprintf("Killed by signal %d", signal);
	else if (recording->has_wait_status)
		text = json_sprintf("Exited with status %d", WEXITSTATUS(recording->wait_status));
	else
		text = json_string(verdict->called_exec && !verdict->tree ? "Called exec" :
									    words[state]);
	return json_pack("{so sb}", "text", text, "is_alarm",
			 (signal && !is_stop) || verdict->oom == OOM_YES);
}

/* The page has the few frames that `explain` prints, in place of all of them. */
static json_t *verdict_to_json(const struct verdict *verdict)
{
	json_t *root = verdict_json(verdict), *finding, *holder;
	size_t i, j;

	json_array_foreach(json_object_get(root, "findings"), i, finding) {
		json_array_foreach(json_object_get(finding, "holders"), j, holder) {
			const struct finding_row *row = &verdict->findings[i].rows[j];
			struct shown_frames shown = { 0 };
			json_t *labels = json_array();

			if (row->stacks)
				shown = stack_shown(verdict->snapshot, row->stacks[0],
						    SHOWN_FRAMES);
			for (size_t k = 0; k < shown.count; k++) {
				struct writer label = writer_growing(&verdict->snapshot->arena);

				stack_text_frame(&label, shown.list[k]);
				json_array_append_new(labels, document_text(label.text));
			}
			json_object_set_new(holder, "frames", labels);
		}
	}
	return root;
}

static bool write_page(struct recording *recording, struct tree *tree, bool is_offline)
{
	struct snapshot *snapshot = &tree->merged;
	struct verdict_request request = {
		.names = { recording->descendants ? descendants_any_target(recording->descendants) :
						    recording->target,
			   .search.offline = is_offline },
		.signal = ending_signal(recording),
	};

	stacks_name_lazily(snapshot, &request.names);
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].snapshot)
			stacks_name_lazily(tree->members[i].snapshot, &request.names);
	const struct verdict *verdict = verdict_of_tree(tree, request);
	json_t *split =
		snapshot->reason == REASON_EXIT ? recording->highest_split : recording->last_split;

	if (recording->target && !tree->count)
		left_out_look(&recording->left_out, recording->target);
	heap_profiles_note(&recording->profiles, snapshot, verdict->can_watch ? verdict->pid : 0);
	json_t *page = cli_must(json_pack("{ss so so sb ss? so?}", "version", HEAPLEDGER_VERSION,
					  "ending", ending_to_json(recording, snapshot, verdict),
					  "verdict", verdict_to_json(verdict), "is_estimated",
					  snapshot_is_light(snapshot), "why_no_stacks",
					  stack_text_absence(snapshot), "left_out",
					  left_out_warning(&recording->left_out, snapshot)));

	charts_add(page, tree, verdict);
	flames_add(page, snapshot, verdict, heap_profiles_to_json(&recording->profiles));
	/* This comes last, because finding names may add warnings. */
	json_t *last = excerpt_of(snapshot);

	if (split)
		json_object_set(json_object_get(last, "tables"), "memory_resident", split);
	json_object_set_new(page, "last", last);
	bool is_written = document_write(recording->path, page);

	json_decref(page);
	return is_written;
}

bool recording_write(struct recording *recording, struct tree *tree)
{
	return write_page(recording, tree, false);
}

int recording_step(struct recording *recording)
{
	bool is_first = !recording->began_ns;

	if (is_first)
		recording->began_ns = os_clock_ns(CLOCK_MONOTONIC);
	bool saves = is_due(recording, &recording->next_save_ns, &save_pace);
	struct tree tree = { .omitted = saves ? 0 : OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
	int64_t start_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool is_read = recording_read(recording, &tree);
	int64_t work_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	struct target *target = recording->target;

	/* A slow debuginfod server must not hold up the signals that run passes on. */
	if (is_read && saves && tree.merged.reason == REASON_LIVE)
		write_page(recording, &tree, true);
	if (is_read && target && target_is_alive(target)) {
		heap_profiles_note(&recording->profiles, &tree.merged, target_pid(target));
		if (is_first && proc_first_child(target_pid(target)))
			left_out_look(&recording->left_out, target);
		if (recording->asks &&
		    is_due(recording, &recording->next_request_ns, &request_pace))
			target_ask_allocator(target, recording->insists, 0);
	}
	tree_release(&tree);
	if (target && !is_read)
		return -1;
	return (int)(MAX(gap_ns(recording, &reading_pace), REST_PER_WORK * work_ns) / NS_PER_MS);
}

void recording_release(struct recording *recording)
{
	target_close(recording->target);
	descendants_free(recording->descendants);
	json_decref(recording->last_split);
	json_decref(recording->highest_split);
	heap_profiles_release(&recording->profiles);
}
