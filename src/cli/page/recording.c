#include "cli/page/recording.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/os.h"
#include "cli/analysis/verdict.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/page/descendants.h"
#include "cli/page/document.h"
#include "cli/page/excerpt.h"
#include "cli/page/heap_profiles.h"
#include "cli/page/history.h"
#include "cli/page/left_out.h"
#include "cli/page/stacks.h"
#include "cli/page/timeline.h"
#include "cli/resident/resident.h"
#include "cli/symbols/stack_names.h"
#include "cli/target/target.h"
#include "ledger/request.h"
#include "report/stack_text.h"

enum {
	NS_PER_MS = 1000000,

	SHORTEST_INTERVAL_MS = 10,
	LONGEST_INTERVAL_MS = 1000,
	INTERVALS_IN_ELAPSED = 100,
	TREE_INTERVALS_IN_ELAPSED = 25, /* the kernel walks every page table for PSS */
	REST_PER_WORK = 10, /* a huge ledger is read less often, and takes a tenth of a core */

	/* The allocator's figures are the only ones that take work from the program. */
	FIRST_REQUEST_MS = 1000,
	LONGEST_REQUEST_GAP_MS = 10 * 60 * 1000,

	/* The split of RSS takes some milliseconds for each resident GiB. */
	SHORTEST_SPLIT_GAP_MS = 100,
	LONGEST_SPLIT_GAP_MS = 10 * 1000,
	SPLITS_IN_ELAPSED = 10,

	FIRST_SAVE_MS = 2000,
	LONGEST_SAVE_GAP_MS = 60 * 1000,
};

struct recording {
	struct timeline *timeline;
	int64_t sample_count;
	int64_t start_unix_ms;
	int64_t last_unix_ms;
	int64_t elapsed_ms;
	int64_t work_ms;   /* that the last sample took */
	unsigned requests; /* what to ask of the program */
	int64_t next_request_ms;
	int64_t next_split_ms;
	int64_t next_save_ms;
	json_t *ending; /* NULL unless we saw the end */

	json_t *split; /* the latest memory_resident that was read from outside, or NULL */
	json_t *last;
	json_t *highest;
	int64_t highest_bytes;
	bool is_tree;
	int64_t covered_bytes; /* the peak, with what was inherited */
	struct left_out left_out;

	json_t *details; /* the stacks and the history; NULL until a whole snapshot is added */
	struct heap_profiles profiles;
};

bool recording_check_path(const char *path)
{
	return document_check_path(path);
}

struct recording *recording_new(void)
{
	struct recording *recording = cli_must(calloc(1, sizeof(*recording)));

	recording->timeline = timeline_new();
	recording->requests = REQUEST_ALLOCATOR_STATS;
	recording->next_request_ms = FIRST_REQUEST_MS;
	recording->next_save_ms = FIRST_SAVE_MS;
	return recording;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	json_decref(recording->ending);
	json_decref(recording->split);
	json_decref(recording->last);
	json_decref(recording->highest);
	json_decref(recording->details);
	heap_profiles_release(&recording->profiles);
	free(recording->timeline);
	free(recording);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
	return value < least ? least : value > most ? most : value;
}

/* The figures of a process that died unwatched are those of its last activity, not of today. */
static int64_t time_of(const struct recording *recording, const struct snapshot *snapshot)
{
	int64_t unix_ms = snapshot->time_ns / (NS_PER_SECOND / 1000);

	if (recording->ending || snapshot->reason != REASON_DEAD)
		return unix_ms;
	if (snapshot_global(snapshot)->last_active_ns)
		unix_ms = snapshot_global(snapshot)->last_active_ns / (NS_PER_SECOND / 1000);
	return unix_ms > recording->last_unix_ms ? unix_ms : recording->last_unix_ms;
}

/* When the clock is set back, the recording goes on from where it was. */
static void advance_time(struct recording *recording, const struct snapshot *snapshot)
{
	int64_t unix_ms = time_of(recording, snapshot);

	if (!recording->sample_count)
		recording->start_unix_ms = unix_ms;
	else if (unix_ms > recording->last_unix_ms)
		recording->elapsed_ms += unix_ms - recording->last_unix_ms;
	recording->last_unix_ms = unix_ms;
}

/* Samples between two splits, and the one after the end, get the latest. It says when it was read.
 */
static void share_split(struct recording *recording, const struct snapshot *snapshot)
{
	json_t *tables = json_object_get(recording->last, "tables");

	if (snapshot->tables[TABLE_RESIDENT].count == OUTSIDE_PARTS) {
		json_decref(recording->split);
		recording->split = json_incref(json_object_get(tables, "memory_resident"));
	} else if (recording->split) {
		json_object_set(tables, "memory_resident", recording->split);
	}
}

static void read_split(struct recording *recording, struct snapshot *snapshot,
		       struct target *target)
{
	resident_read(target, snapshot);
	recording->next_split_ms =
		recording->elapsed_ms + clamp(recording->elapsed_ms / SPLITS_IN_ELAPSED,
					      SHORTEST_SPLIT_GAP_MS, LONGEST_SPLIT_GAP_MS);
}

static void add_figures(struct recording *recording, const struct snapshot *snapshot,
			const struct target *target)
{
	bool is_running = target && target_view(target) && snapshot->reason == REASON_LIVE;
	int64_t pid = is_running ? target_pid(target) : 0;
	int64_t live_bytes = snapshot_global(snapshot)->current_bytes;

	recording->is_tree = snapshot->tables[TABLE_PROCESSES].count;
	recording->covered_bytes = MAX(recording->covered_bytes, left_out_peak_of(snapshot));
	timeline_add(recording->timeline, recording->elapsed_ms, snapshot,
		     pid		? proc_resident_bytes(pid) :
		     recording->is_tree ? snapshot_global(snapshot)->resident_bytes :
					  FIGURE_NULL);
	json_decref(recording->last);
	recording->last = excerpt_of(snapshot);
	share_split(recording, snapshot);
	if (!recording->highest || live_bytes >= recording->highest_bytes) {
		json_decref(recording->highest);
		recording->highest = json_incref(recording->last);
		recording->highest_bytes = live_bytes;
	}
	heap_profiles_note(&recording->profiles, snapshot, pid);
	recording->sample_count++;
}

static json_t *cgroup_to_json(struct snapshot *snapshot)
{
	if (snapshot->reason != REASON_DEAD)
		return json_null();
	const struct verdict *verdict = verdict_of_process(snapshot, (struct verdict_request){ 0 });

	return json_pack("{so sb}", "limit_bytes",
			 verdict->limit_bytes == FIGURE_NULL ? json_null() :
							       json_integer(verdict->limit_bytes),
			 "killed_for_memory", verdict->oom == OOM_YES);
}

/* Frees the list of series. */
static void add_details(struct recording *recording, struct snapshot *snapshot,
			struct judged_list series, const struct target *target, bool is_offline)
{
	int64_t origin_ms = recording->last_unix_ms - recording->elapsed_ms;
	int64_t origin_ns = clamp(origin_ms, 0, INT64_MAX / NS_PER_MS) * NS_PER_MS;

	stacks_name_lazily(snapshot,
			   &(struct name_request){ target, .search.offline = is_offline });
	json_decref(recording->details);
	recording->details = cli_must(
		json_pack("{so so so so ss?}", "cgroup", cgroup_to_json(snapshot), "history",
			  history_to_json(snapshot, series, origin_ns), "stacks",
			  stacks_to_json(snapshot), "mappings", mappings_to_json(snapshot),
			  "why_no_stacks", stack_text_absence(snapshot)));
	free(series.list);
}

static void add_details_of_process(struct recording *recording, struct snapshot *snapshot,
				   struct target *target, bool is_offline)
{
	add_details(recording, snapshot, judged_series_of_process(snapshot), target, is_offline);
	if (target)
		left_out_look(&recording->left_out, target);
}

void recording_add(struct recording *recording, const struct snapshot *snapshot)
{
	advance_time(recording, snapshot);
	add_figures(recording, snapshot, NULL);
}

void recording_add_whole(struct recording *recording, struct snapshot *snapshot,
			 struct target *target)
{
	advance_time(recording, snapshot);
	if (target)
		read_split(recording, snapshot, target);
	add_details_of_process(recording, snapshot, target, false);
	add_figures(recording, snapshot, target);
}

void recording_add_tree(struct recording *recording, struct tree *tree, const struct target *target)
{
	advance_time(recording, &tree->merged);
	add_details(recording, &tree->merged, judged_series_of_tree(tree), target, false);
	add_figures(recording, &tree->merged, NULL);
}

void recording_note_left_out(struct recording *recording, const char *command, int64_t pid,
			     int64_t peak_bytes)
{
	left_out_offer(&recording->left_out, command, pid, peak_bytes);
}

static int64_t work_clock_ms(void)
{
	return os_clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_MS;
}

bool recording_ask(const struct recording *recording, struct target *target)
{
	if (!recording->requests || !target_is_alive(target))
		return false;
	target_ask_allocator(target, recording->requests & REQUEST_INSIST, 0);
	return true;
}

static void ask_if_due(struct recording *recording, struct target *target)
{
	if (recording->elapsed_ms < recording->next_request_ms)
		return;
	recording_ask(recording, target);
	recording->next_request_ms =
		recording->elapsed_ms + clamp(3 * recording->elapsed_ms, 0, LONGEST_REQUEST_GAP_MS);
}

static void end_sample(struct recording *recording, bool saves, const char *path, int64_t start_ms)
{
	if (!saves) {
		recording->work_ms = work_clock_ms() - start_ms;
		return;
	}
	recording_write_page(recording, path);
	recording->next_save_ms =
		recording->elapsed_ms + clamp(recording->elapsed_ms, 0, LONGEST_SAVE_GAP_MS);
}

bool recording_sample(struct recording *recording, struct target *target, const char *path)
{
	bool saves = recording->elapsed_ms >= recording->next_save_ms;
	struct snapshot snapshot = { .omitted = saves ? 0 : OMIT_STACKS | OMIT_HISTORY };
	int64_t start_ms = work_clock_ms();

	if (!target_read(target, &snapshot))
		return false;
	/* If it has ended just now, the caller adds the last snapshot and says how it ended. */
	if (snapshot.reason != REASON_LIVE) {
		snapshot_release(&snapshot);
		return true;
	}
	advance_time(recording, &snapshot);
	if (saves || recording->elapsed_ms >= recording->next_split_ms)
		read_split(recording, &snapshot, target);
	/* A slow debuginfod server must not hold up the samples, or the signals that run passes on.
	 */
	if (saves)
		add_details_of_process(recording, &snapshot, target, true);
	else if (!recording->sample_count && proc_first_child(target_pid(target)))
		left_out_look(&recording->left_out, target);
	add_figures(recording, &snapshot, target);
	snapshot_release(&snapshot);
	end_sample(recording, saves, path, start_ms);
	ask_if_due(recording, target);
	return true;
}

void recording_sample_tree(struct recording *recording, struct descendants *descendants,
			   const char *path)
{
	bool saves = recording->elapsed_ms >= recording->next_save_ms;
	struct tree tree = { .omitted = saves ? 0 : OMIT_STACKS | OMIT_HISTORY,
			     .insists = recording->requests & REQUEST_INSIST };
	int64_t start_ms = work_clock_ms();

	if (descendants_read(descendants, &tree) && tree.merged.reason == REASON_LIVE) {
		advance_time(recording, &tree.merged);
		if (saves)
			add_details(recording, &tree.merged, judged_series_of_tree(&tree),
				    descendants_any_target(descendants), true);
		add_figures(recording, &tree.merged, NULL);
		end_sample(recording, saves, path, start_ms);
	}
	tree_release(&tree);
}

void recording_set_requests(struct recording *recording, unsigned requests)
{
	recording->requests = requests;
}

int recording_interval_ms(const struct recording *recording)
{
	int intervals = recording->is_tree ? TREE_INTERVALS_IN_ELAPSED : INTERVALS_IN_ELAPSED;
	int64_t interval_ms =
		clamp(recording->elapsed_ms / intervals, SHORTEST_INTERVAL_MS, LONGEST_INTERVAL_MS);

	return (int)clamp(recording->work_ms * REST_PER_WORK, interval_ms, INT32_MAX);
}

static json_t *recording_to_json(struct recording *recording)
{
	json_t *data = cli_must(json_pack("{s{s[] s[] s[] s[] s[] s[]} sn sn sn}", "history",
					  "global", "pool", "event", "stack", "mapping", "process",
					  "stacks", "mappings", "why_no_stacks"));

	json_object_update(data, recording->details);
	json_object_set_new(data, "version", json_string(HEAPLEDGER_VERSION));
	json_object_set_new(data, "start_unix_ms", json_integer(recording->start_unix_ms));
	json_object_set_new(data, "sample_count", json_integer(recording->sample_count));
	json_object_set_new(data, "timeline", timeline_to_json(recording->timeline));
	json_object_set(data, "ending", recording->ending ? recording->ending : json_null());
	json_object_set(data, "last", recording->last);
	json_object_set(data, "highest",
			recording->highest == recording->last ? json_null() : recording->highest);
	json_object_set_new(data, "left_out",
			    left_out_to_json(&recording->left_out, recording->covered_bytes));
	json_object_set_new(data, "profiles", heap_profiles_to_json(&recording->profiles));
	return data;
}

bool recording_write_page(struct recording *recording, const char *path)
{
	if (!recording->sample_count) {
		cli_fail("there is no page '%s': no figures were recorded", path);
		return false;
	}
	json_t *data = recording_to_json(recording);
	bool is_written = document_write(path, data);

	json_decref(data);
	return is_written;
}

void recording_set_called_exec(struct recording *recording, bool called_exec)
{
	recording->ending = json_pack("{sb}", "called_exec", called_exec);
}

void recording_set_wait_status(struct recording *recording, int wait_status)
{
	int number = WTERMSIG(wait_status);

	recording->ending = WIFSIGNALED(wait_status) ?
				    json_pack("{si ss?}", "signal", number, "signal_name",
					      sigabbrev_np(number)) :
				    json_pack("{si}", "status", WEXITSTATUS(wait_status));
}
