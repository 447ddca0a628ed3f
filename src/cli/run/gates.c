#include "cli/run/gates.h"

#include <string.h>
#include <sys/param.h>

#include "base/human.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/run/leaks.h"
#include "report/tables.h"

/* RSS is far above the heap's peak if it is more than twice that and this much. */
enum { USUAL_OTHER_RESIDENT_BYTES = 32 << 20 };

bool gates_any_is_set(const struct gates *gates)
{
	return gates->of[GATE_LEAK].is_set || gates->of[GATE_PEAK].is_set ||
	       gates->of[GATE_RSS].is_set;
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
	gate->violations =
		array_grow(gate->violations, gate->violation_count, sizeof(struct violation));
	gate->violations[gate->violation_count] = (struct violation){ 0 };
	return &gate->violations[gate->violation_count++];
}

/* Returns an empty blame to fill, if the process is the worst of its program to pass the limit. */
static struct blame *compare(struct gate *gate, struct measurement measurement)
{
	gate->largest_bytes = MAX(gate->largest_bytes, measurement.bytes);
	if (!gate->is_set || measurement.bytes <= gate->limit_bytes)
		return NULL;
	struct violation *violation = violation_of(gate, measurement.command);

	violation->processes += !violation->processes || violation->worst.pid != measurement.pid;
	if (measurement.bytes <= violation->worst.bytes)
		return NULL;
	violation->worst = measurement;
	blame_release(&violation->blame);
	return &violation->blame;
}

static void check_heap_peak(struct gates *gates, struct snapshot *snapshot)
{
	const struct summary_row *global = snapshot_global(snapshot);
	struct gate *gate = &gates->of[GATE_PEAK];
	int64_t error_bytes = gates->allows_peak_error ? global->high_bytes_error : 0;
	struct measurement certain = measure(snapshot, global->high_bytes - error_bytes);
	struct blame *blame = compare(gate, certain);

	if (blame)
		blame_peak(blame, snapshot);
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

static void check_resident(struct gate *gate, struct snapshot *snapshot, int64_t bytes)
{
	struct blame *blame = compare(gate, measure(snapshot, bytes));

	if (blame)
		blame_resident(blame, snapshot);
}

void gates_check_peaks(struct gates *gates, struct snapshot *snapshot)
{
	if (gates->of[GATE_PEAK].is_set)
		check_heap_peak(gates, snapshot);
	check_resident(&gates->of[GATE_RSS], snapshot,
		       snapshot_global(snapshot)->high_resident_bytes);
}

void gates_check_leaks(struct gates *gates, struct snapshot *snapshot, enum ending ending)
{
	struct gate *gate = &gates->of[GATE_LEAK];

	if (!gate->is_set || ending == ENDING_RUNNING)
		return;
	struct leaks leaks = leaks_find(snapshot, &gates->suppressions);
	bool is_over = leaks.bytes > gate->limit_bytes;

	gates->suppressed_bytes += leaks.suppressed_bytes;
	if (!suppressions_match(&gates->suppressions, snapshot->command))
		note_hidden_heap(gate, snapshot);
	if (is_over && ending == ENDING_DEAD) {
		note_doubt(gate,
			   "%s [%ld] held %s when it was killed, or replaced by a program that is "
			   "not counted; leak:^%s$ would leave it out",
			   snapshot->command, snapshot->pid, human_bytes(leaks.bytes).text,
			   snapshot->command);
	} else if (is_over && !leaks.has_every_stack) {
		note_doubt(gate,
			   "%s [%ld] had an older library, or another HEAPLEDGER_STACKS than all",
			   snapshot->command, snapshot->pid);
	} else {
		struct blame *blame = compare(gate, measure(snapshot, leaks.bytes));

		if (blame)
			blame_leaks(blame, snapshot, leaks.stacks, leaks.stack_count);
	}
}

/* The kernel's figure also covers processes that were killed, or that did not load the library. */
static void check_kernel_peak(struct gate *gate, const struct gates_ending *ending)
{
	struct measurement nameless = { .bytes = ending->kernel_peak_bytes };

	snprintf(nameless.command, sizeof(nameless.command), "%s", basename(ending->program));
	if (gate->violation_count)
		gate->largest_bytes = MAX(gate->largest_bytes, nameless.bytes);
	else if (ending->only_process)
		check_resident(gate, ending->only_process, nameless.bytes);
	else
		compare(gate, nameless);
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
	if (ending->loss) {
		note_doubt(&gates->of[GATE_LEAK], "%s", ending->loss);
		note_doubt(&gates->of[GATE_PEAK], "%s", ending->loss);
	}
	check_kernel_peak(&gates->of[GATE_RSS], ending);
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
