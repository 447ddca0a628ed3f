#include <string.h>

#include "cli/common/array.h"
#include "cli/common/commands.h"
#include "cli/common/print.h"
#include "cli/common/shell_word.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"
#include "cli/explain/output.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"

enum { FLAG_FORMAT, FLAG_NAMES };
enum { SAMPLE_WAIT_MS = 250 };

static enum process_state state_of(const struct target *target, const struct snapshot *snapshot)
{
	if (!strcmp(snapshot->reason, "exit"))
		return STATE_EXITED;
	if (strcmp(snapshot->reason, "dead") != 0)
		return STATE_RUNNING;
	return target_view(target) && target_called_exec(target) ? STATE_CALLED_EXEC : STATE_DEAD;
}

static void begin(struct explanation *explanation, const struct target *target,
		  struct snapshot *snapshot)
{
	struct series first = { 0 };

	*explanation = (struct explanation){
		.snapshot = snapshot,
		.target = snapshot->target,
		.pid = target_pid(target),
		.state = state_of(target, snapshot),
		.can_watch = target_is_alive(target) && target_is_in_sight(target),
		.heap_bytes = snapshot_global(snapshot)->current_bytes,
		.opening = writer_growing(&snapshot->arena),
	};
	if (!series_next(snapshot, &first) || !series_has_scope(first, "global"))
		return;
	explanation->global = first;
	explanation->start_ns = first.epochs[0].start_ns;
	explanation->end_ns = first.epochs[first.count - 1].end_ns;
}

/* Of the findings in the heap, the one that took the most memory is the answer. */
static int compare_bytes(const void *a, const void *b)
{
	int64_t first = ((const struct finding *)a)->bytes,
		second = ((const struct finding *)b)->bytes;

	return ORDER(second, first);
}

static void investigate(struct explanation *explanation)
{
	describe_life(explanation);
	find_piling_threads(explanation);
	size_t earlier = explanation->finding_count;

	find_growth(explanation);
	find_doubling_array(explanation);
	find_final_spike(explanation);
	array_sort(&explanation->findings[earlier], explanation->finding_count - earlier,
		   sizeof(struct finding), compare_bytes);
	find_memory_outside_heap(explanation);
	find_the_rest(explanation);
	find_many_threads(explanation);
	find_past_spike(explanation);
}

static int explain(const struct invocation *call)
{
	struct snapshot snapshot = { .omitted = OMIT_ACCOUNTS };
	struct explanation explanation;
	struct name_request names = { 0 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &names))
		return STATUS_USAGE;
	struct target *target = target_open(call->operands[0], TARGET_READ);

	if (!target)
		return STATUS_FAILED;
	target_ask_for_allocator_stats(target, SAMPLE_WAIT_MS);
	bool done = target_read(target, &snapshot);

	if (done) {
		snapshot.target = shell_word(call->operands[0], &snapshot.arena);
		begin(&explanation, target, &snapshot);
		investigate(&explanation);
		names.target = target;
		holders_name(&explanation, names);
		(json ? explanation_print_json : explanation_print_text)(&explanation);
	}
	snapshot_release(&snapshot);
	target_close(target);
	return done ? STATUS_OK : STATUS_FAILED;
}

const struct command explain_command = {
	.name = "explain",
	.usage = "[OPTION...] TARGET",
	.summary = "say what grew, since when, and which line allocated it",
	.details =
		"TARGET is a pid (running or dead), a ledger file or a JSON dump. The ledger keeps\n"
		"its own history, so nothing has to be recorded beforehand. Times are in UTC.\n",
	.examples = "  heapledger explain 4121\n"
		    "  heapledger explain 4121 --format json | jq '.findings[0].holders[0]'\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json has more stacks and whole ones, on one line" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = explain,
};
