#include "cli/explain/investigate.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"
#include "cli/profile/process.h"
#include "cli/target/target.h"

static enum life_state state_of(const struct target *target, const struct snapshot *snapshot)
{
	if (snapshot->reason == REASON_EXIT)
		return STATE_EXITED;
	if (snapshot->reason != REASON_DEAD)
		return STATE_RUNNING;
	return target && target_view(target) && target_called_exec(target) ? STATE_CALLED_EXEC :
									     STATE_DEAD;
}

void explanation_begin(struct explanation *explanation, struct snapshot *snapshot,
		       const struct target *target)
{
	struct series first = { 0 };

	*explanation = (struct explanation){
		.snapshot = snapshot,
		.target = snapshot->target ? snapshot->target : "",
		.pid = target ? target_pid(target) : snapshot->pid,
		.state = state_of(target, snapshot),
		.can_watch = target && target_is_alive(target) && target_pid_is_visible(target),
		.heap_bytes = snapshot_global(snapshot)->current_bytes,
		.opening = writer_growing(&snapshot->arena),
	};
	if (!series_next(snapshot, &first) || first.epochs->scope != SERIES_GLOBAL)
		return;
	explanation->global = first;
	explanation->start_ns = first.epochs[0].start_ns;
	explanation->end_ns = first.epochs[first.count - 1].end_ns;
}

static int compare_bytes(const void *a, const void *b)
{
	int64_t first = ((const struct finding *)a)->bytes,
		second = ((const struct finding *)b)->bytes;

	return ORDER(second, first);
}

void explanation_find_causes(struct explanation *explanation)
{
	size_t earlier = explanation->finding_count;

	find_growth(explanation);
	find_doubling_array(explanation);
	find_final_spike(explanation);
	find_growing_mappings(explanation);
	find_unused_heap(explanation);
	array_sort(&explanation->findings[earlier], explanation->finding_count - earlier,
		   sizeof(struct finding), compare_bytes);
}

/* For a pid with jemalloc's profiler, `profile top` would read that, and not the ledger. */
static void point_commands_to_ledger(struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->finding_count; i++) {
		struct writer *command = &explanation->findings[i].next_command;

		if (command->length && strstr(command->text, " profile top "))
			say(command, "--source ledger");
	}
}

void explanation_complete(struct explanation *explanation, struct target *target,
			  struct name_request names)
{
	explanation->has_parts = target && resident_read_details(target, explanation->snapshot,
								 &explanation->details);
	describe_life(explanation);
	find_piling_threads(explanation);
	explanation_find_causes(explanation);
	find_memory_outside_heap(explanation);
	/* A peak that has passed is the answer only for a program that has run to its end. */
	if (explanation->state == STATE_EXITED)
		find_peak_outside_heap(explanation);
	find_the_rest(explanation);
	find_inherited(explanation);
	find_many_threads(explanation);
	find_past_spike(explanation);
	if (explanation->state != STATE_EXITED)
		find_peak_outside_heap(explanation);
	find_realloc_in_peak(explanation);
	if (target && profile_process_has_profiler(target, explanation->snapshot))
		point_commands_to_ledger(explanation);
	holders_limit_estimates(explanation);
	names.target = target;
	holders_name(explanation, names);
}
