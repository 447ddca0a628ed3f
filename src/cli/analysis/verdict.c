#include "cli/analysis/verdict.h"

#include "cli/analysis/finders.h"
#include "cli/common/array.h"
#include "cli/target/target.h"

/* Python's small objects are in no total of the heap, but are judged along with it. */
static void measure_heap(struct verdict *verdict)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct error_sum error = error_of_objects(snapshot);

	verdict->heap = series_find(snapshot, SERIES_GLOBAL);
	verdict->heap_bytes = snapshot_global(snapshot)->current_bytes;
	verdict->heap_error_bytes = snapshot_global(snapshot)->current_bytes_error;
	verdict->heap_trend = trend_in(snapshot, verdict->heap);
	if (!snapshot->tables[TABLE_OBJECTS].count)
		return;
	table_each(const struct stack_row, object, snapshot, TABLE_OBJECTS)
		figure_add(&verdict->heap_bytes, object->current_bytes);
	error_sum_add(&error, verdict->heap_error_bytes, -1);
	verdict->heap_error_bytes = error_sum_total(error);
	if (verdict->heap.count)
		verdict->heap = series_sum_of_scopes(snapshot, SERIES_GLOBAL, SERIES_OBJECTS);
	verdict->heap_trend = trend_of(
		series_until(verdict->heap, verdict->judged_ns),
		whole_bytes(fmax(known(verdict->heap_error_bytes), TREND_COUNTED_ERROR_BYTES)));
}

void verdict_begin(struct verdict *verdict, struct snapshot *snapshot,
		   struct verdict_request request)
{
	const struct target *target = request.names.target;

	*verdict = (struct verdict){
		.snapshot = snapshot,
		.pid = target ? target_pid(target) : snapshot->pid,
		.state = snapshot_state(snapshot),
		.called_exec = snapshot->reason == REASON_DEAD && target && target_view(target) &&
			       target_called_exec(target),
		.can_watch = target && target_is_alive(target) && target_pid_is_visible(target),
		.is_detached = table_variable(snapshot, "detach_time"),
		.signal = request.signal,
		.text = writer_growing(&snapshot->arena),
		.judged_ns = history_judged_ns(snapshot),
		.stack_series = stack_series_of(snapshot),
		.limit_bytes = table_variable_number(snapshot, "cgroup_memory_limit"),
		.new_oom_kills = table_variable_number(snapshot, "cgroup_new_oom_kills"),
	};
	stacks_name_lazily(snapshot, &request.names);
	measure_heap(verdict);
	if (verdict->heap.count) {
		verdict->start_ns = verdict->heap.epochs[0].start_ns;
		verdict->end_ns = verdict->heap.epochs[verdict->heap.count - 1].end_ns;
	}
	verdict->coverage = coverage_of(verdict);
}

/* What rises is the more urgent, so it goes first unless it is under a tenth as large. */
static double weight_of(const struct finding *finding)
{
	if (finding->kind == FINDING_THREADS)
		return INFINITY;
	return known(finding->bytes) * (finding_is_rising(finding) ? 10 : 1);
}

static int weightier_first(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return weight_of(a) != weight_of(b) ? ORDER(weight_of(b), weight_of(a)) :
					      ORDER(a->kind, b->kind);
}

static void put_in_order(struct verdict *verdict)
{
	array_sort(verdict->findings, verdict->finding_count, sizeof(struct finding),
		   weightier_first);
}

void verdict_find_rising(struct verdict *verdict)
{
	find_piling_threads(verdict);
	find_unjoined_threads(verdict);
	find_heap_growth(verdict);
	find_doubling_array(verdict);
	find_final_spike(verdict);
	find_mapping_growth(verdict);
	find_resident_growth(verdict);
	put_in_order(verdict);
}

struct verdict *verdict_of_process(struct snapshot *snapshot, struct verdict_request request)
{
	struct verdict *verdict = cli_must(arena_array(&snapshot->arena, 1, sizeof(*verdict)));

	verdict_begin(verdict, snapshot, request);
	verdict_find_rising(verdict);
	describe_life(verdict);
	find_unused_heap(verdict);
	find_memory_outside_heap(verdict);
	/* A peak that has passed is the answer only for a program that has run to its end. */
	if (verdict->state == PROCESS_EXITED)
		find_peak_outside_heap(verdict);
	put_in_order(verdict);
	find_the_rest(verdict);
	find_inherited(verdict);
	find_many_threads(verdict);
	if (verdict->state != PROCESS_EXITED)
		find_peak_outside_heap(verdict);
	const struct finding *outside = verdict_find(verdict, FINDING_OUTSIDE_PEAK);

	/* Beside a far larger peak, the heap's own would only crowd out the lines of that. */
	if (!outside || outside->bytes / 4 < snapshot_global(snapshot)->high_bytes) {
		find_past_spike(verdict);
		find_realloc_in_peak(verdict);
	}
	rows_take_whole_lines(verdict);
	describe_rows(verdict);
	describe_scan(verdict);
	cli_must(snapshot->arena.failed ? NULL : verdict);
	return verdict;
}
