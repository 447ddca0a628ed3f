#include "cli/run/gates.h"

#include <string.h>
#include <sys/param.h>

#include "base/human.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "report/charge.h"
#include "report/tables.h"

/* RSS is far above the heap's peak if it is more than twice that and this much. */
enum { USUAL_OTHER_RESIDENT_BYTES = 32 << 20 };

bool gates_any_is_set(const struct gates *gates)
{
	return gates_need_scans(gates) || gates->of[GATE_PEAK].is_set || gates->of[GATE_RSS].is_set;
}

static PRINTF_LIKE(2) void note_doubt(struct gate *gate, const char *format, ...)
{
	struct writer out;
	va_list arguments;

	if (!gate->is_set || gate->doubt[0])
		return;
	out = writer_fixed(gate->doubt, sizeof(gate->doubt));
	va_start(arguments, format);
	writer_vformat(&out, format, arguments);
	va_end(arguments);
}

static void note_hidden_heap(struct gate *gate, const struct snapshot *snapshot)
{
	const char *mode = table_variable(snapshot, "mode");

	if (mode && !strcmp(mode, "light"))
		note_doubt(gate, "%s [%ld] ran in light mode, which counts only a sample",
			   snapshot->command, snapshot->pid);
	if (table_variable(snapshot, "heap_hidden"))
		note_doubt(gate, "%s [%ld] has a heap that the library cannot count",
			   snapshot->command, snapshot->pid);
}

static struct measurement measure(const struct snapshot *snapshot, int64_t bytes)
{
	const struct summary_row *global = snapshot_global(snapshot);
	struct measurement measurement = { .pid = snapshot->pid,
					   .bytes = bytes,
					   .peak_bytes = global->high_bytes,
					   .realloc_bytes = MAX(global->high_realloc_bytes, 0),
					   .resident_bytes = MAX(global->high_resident_bytes, 0) };

	snprintf(measurement.command, sizeof(measurement.command), "%s", snapshot->command);
	return measurement;
}

static struct violation *violation_of(struct gate *gate, const char *command)
{
	for (size_t i = 0; i < gate->violation_count; i++)
		if (!strcmp(gate->violations[i].worst.command, command))
			return &gate->violations[i];
	array_add(gate->violations, gate->violation_count, (struct violation){ 0 });
	return &gate->violations[gate->violation_count - 1];
}

/* Returns an empty blame to fill, if the process is the worst of its program to pass the limit. */
static struct blame *compare(struct gates *gates, enum gate_kind kind,
			     struct measurement measurement)
{
	struct gate *gate = &gates->of[kind];

	gate->largest_bytes = MAX(gate->largest_bytes, measurement.bytes);
	if (!gate->is_set || measurement.bytes <= gate->limit_bytes)
		return NULL;
	struct violation *violation = violation_of(gate, measurement.command);

	violation->processes += !violation->processes || violation->worst.pid != measurement.pid;
	if (measurement.bytes <= violation->worst.bytes)
		return NULL;
	violation->worst = measurement;
	blame_release(&violation->blame);
	violation->blame = (struct blame){ .is_json = gates->is_json, .all_rows = gates->all_rows };
	return &violation->blame;
}

static void check_heap_peak(struct gates *gates, struct snapshot *snapshot)
{
	const struct summary_row *global = snapshot_global(snapshot);
	struct gate *gate = &gates->of[GATE_PEAK];
	int64_t error_bytes = gates->allows_peak_error ? global->high_bytes_error : 0;
	struct measurement certain = measure(snapshot, global->high_bytes - error_bytes);
	struct blame *blame = compare(gates, GATE_PEAK, certain);

	if (blame)
		blame_peak(blame, snapshot, false);
	if (snapshot->reset_ns)
		note_doubt(gate, "a reset has discarded the earlier peak");
	note_hidden_heap(gate, snapshot);
	if (certain.bytes > gate->limit_bytes)
		return;
	if (certain.peak_bytes > MAX(gate->limit_bytes, gates->within_by_error.peak_bytes))
		gates->within_by_error = certain;
	if ((certain.resident_bytes - USUAL_OTHER_RESIDENT_BYTES) / 2 > certain.peak_bytes &&
	    certain.resident_bytes > gates->far_below_resident.resident_bytes)
		gates->far_below_resident = certain;
}

static void check_resident(struct gates *gates, struct snapshot *snapshot, int64_t bytes)
{
	struct blame *blame = compare(gates, GATE_RSS, measure(snapshot, bytes));

	/* Mappings may be mere reservations, so they must not hide a heap that explains the RSS. */
	if (blame)
		blame_peak(blame, snapshot, snapshot_global(snapshot)->high_bytes < bytes / 2);
}

void gates_check_peaks(struct gates *gates, struct snapshot *snapshot)
{
	if (gates->of[GATE_PEAK].is_set)
		check_heap_peak(gates, snapshot);
	check_resident(gates, snapshot, snapshot_global(snapshot)->high_resident_bytes);
}

static void note_unmatched(struct gate *gate, const struct snapshot *snapshot,
			   const struct left_over *left)
{
	struct writer out;

	for (size_t i = 0; i < left->count && !gate->unmatched[0]; i++) {
		const struct call_stack *stack = left->list[i].stack;
		bool is_cut = !stack->depth || !((const struct stack_row *)stack)->complete;

		if (!is_cut && !stack_lacks_names(snapshot, stack))
			continue;
		out = writer_fixed(gate->unmatched, sizeof(gate->unmatched));
		writer_format(&out, "a suppression may have missed a stack of %s [%ld]",
			      snapshot->command, snapshot->pid);
		if (is_cut)
			writer_format(&out,
				      ", which was cut short after %zu frames: name an inner one",
				      stack->depth);
		for (size_t at = 0; !is_cut && at < snapshot->warning_count; at++)
			writer_format(&out, "%s %s", at ? ";" : ":", snapshot->warnings[at]);
	}
}

static struct blame *compare_left(struct gates *gates, enum gate_kind kind,
				  const struct snapshot *snapshot, const struct left_over *left)
{
	gates->of[kind].suppressed_bytes += left->suppressed_bytes;
	gates->of[kind].held_bytes += left->held_bytes;
	return compare(gates, kind, measure(snapshot, left->bytes));
}

void gates_check_scan(struct gates *gates, struct snapshot *snapshot, const struct exit_scan *scan)
{
	for (enum gate_kind kind = GATE_LEAK; kind <= GATE_LIVE; kind++) {
		const struct left_over *left = kind == GATE_LEAK ? &scan->lost : &scan->live;
		struct blame *blame = compare_left(gates, kind, snapshot, left);

		if (blame)
			blame_left_over(blame, snapshot, left);
		if (blame && scan->had_suppressions)
			note_unmatched(&gates->of[kind], snapshot, left);
	}
}

/* Without a scan, a process passes only if it cannot have lost more than the limit. */
static void check_unscanned(struct gates *gates, struct gate *gate, const struct snapshot *snapshot,
			    struct left_over left, enum ending ending)
{
	gate->suppressed_bytes += left.suppressed_bytes;
	gate->held_bytes += left.held_bytes;
	if (left.bytes <= gate->limit_bytes)
		gate->largest_bytes = MAX(gate->largest_bytes, left.bytes);
	else if (ending == ENDING_DEAD && snapshot->reason != REASON_EXIT)
		note_doubt(gate,
			   "%s [%ld] held %s when it was killed, left by a raw system call as Go "
			   "does, or was replaced by a program that is not counted",
			   snapshot->command, snapshot->pid, human_bytes(left.bytes).text);
	else
		note_doubt(gate, "%s [%ld] held %s at exit, and was not scanned: %s",
			   snapshot->command, snapshot->pid, human_bytes(left.bytes).text,
			   ending == ENDING_DEAD ?
				   "Go exits by a raw system call; C.exit would allow a scan" :
			   gates->refusal.text[0] ?
				   gates->refusal.text :
				   "this command was stopped, or out of reach of its library");
}

/* As under LeakSanitizer, a child that is killed fails nothing: a closed pipe does that to many. */
void gates_check_ending(struct gates *gates, struct snapshot *snapshot, enum ending ending,
			bool is_child)
{
	if (!gates_need_scans(gates) || ending == ENDING_RUNNING)
		return;
	bool is_excused = suppressions_match(&gates->suppressions, snapshot->command);
	struct left_over left = ending == ENDING_SCANNED ?
					(struct left_over){ 0 } :
					left_without_scan(snapshot, &gates->suppressions);

	for (struct gate *gate = gates->of; gate <= gates->of + GATE_LIVE; gate++) {
		if (!is_excused)
			note_hidden_heap(gate, snapshot);
		if (!is_child || ending != ENDING_DEAD)
			check_unscanned(gates, gate, snapshot, left, ending);
		else if (gate->is_set &&
			 left.bytes > MAX(gate->limit_bytes, gates->dead_child.bytes))
			gates->dead_child = measure(snapshot, left.bytes);
	}
}

/* The kernel's figure also covers processes that were killed, or that did not load the library. */
static void check_kernel_peak(struct gates *gates, const struct gates_ending *ending)
{
	struct gate *gate = &gates->of[GATE_RSS];
	struct measurement nameless = { .bytes = ending->kernel_peak_bytes };

	snprintf(nameless.command, sizeof(nameless.command), "%s", basename(ending->program));
	if (gate->violation_count)
		gate->largest_bytes = MAX(gate->largest_bytes, nameless.bytes);
	else if (ending->only_process)
		check_resident(gates, ending->only_process, nameless.bytes);
	else
		compare(gates, GATE_RSS, nameless);
	if (!gate->largest_bytes && gate->limit_bytes < ending->kernel_floor_bytes)
		note_doubt(gate,
			   "without the library, the kernel tells only that it was at most %s",
			   human_bytes(ending->kernel_floor_bytes).text);
}

static int worst_first(const void *left, const void *right)
{
	const struct violation *a = left, *b = right;

	return ORDER(b->worst.bytes, a->worst.bytes);
}

void gates_finish(struct gates *gates, const struct gates_ending *ending)
{
	for (enum gate_kind kind = 0; ending->loss && kind < GATE_RSS; kind++)
		note_doubt(&gates->of[kind], "%s", ending->loss);
	check_kernel_peak(gates, ending);
	for (struct gate *gate = gates->of; gate < gates->of + GATE_KINDS; gate++)
		array_sort(gate->violations, gate->violation_count, sizeof(struct violation),
			   worst_first);
}

bool gates_have_passed(const struct gates *gates)
{
	for (const struct gate *gate = gates->of; gate < gates->of + GATE_KINDS; gate++)
		if (!gate_has_passed(gate))
			return false;
	return true;
}

void gates_release(struct gates *gates)
{
	for (struct gate *gate = gates->of; gate < gates->of + GATE_KINDS; gate++) {
		for (size_t i = 0; i < gate->violation_count; i++)
			blame_release(&gate->violations[i].blame);
		free(gate->violations);
	}
	suppressions_release(&gates->suppressions);
}
