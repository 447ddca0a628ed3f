/* Resident memory that is not live heap: its growth, its level and its peak. */
#include <string.h>
#include <sys/param.h>

#include "cli/analysis/finders.h"
#include "cli/common/array.h"
#include "report/charge.h"
#include "report/user_frame.h"

enum { LEAST_CLIMB_BYTES = 2 << 20 };

bool is_python_arena(const struct finding_row *row)
{
	return row->scope == SERIES_MAPPING &&
	       mapping_is_python_arena((const void *)row->stacks[0]);
}

static bool runs_python(const struct snapshot *snapshot)
{
	table_each(const struct module_row, module, snapshot, TABLE_MODULES)
		if (module_is_python(module))
			return true;
	return !strncmp(snapshot->command, "python", 6);
}

static int64_t highest_level(const struct verdict *verdict, const struct call_stack *stack,
			     int64_t until_ns)
{
	return series_highest_between(series_of_stack(verdict, stack), 0, until_ns);
}

static void offer_highest(const struct verdict *verdict, struct finding *finding, bool of_mappings)
{
	finding_offer_lines(verdict, finding,
			    lines_by(verdict, of_mappings, highest_level, INT64_MAX),
			    finding->bytes / 100);
	array_each(row, finding->rows, finding->row_count) {
		row->bytes = series_highest_between(row->series, 0, INT64_MAX);
		row->measure = HELD_AT_PEAK;
	}
}

/* It is chance which line needs the next arena, so the lines that fill them take its place. */
static void offer_objects(const struct verdict *verdict, struct finding *finding)
{
	finding->row_count = 0;
	if (finding->kind == FINDING_OUTSIDE_PEAK)
		offer_highest(verdict, finding, false);
	else
		finding_offer_largest(verdict, finding, LIVE_BYTES, verdict->heap_bytes / 20);
}

/* If the finding's memory is likely to be CPython's arenas, says so and gives the next step. */
static bool advise_on_python(const struct verdict *verdict, struct finding *finding)
{
	if (finding->row_count ? !is_python_arena(finding->rows) : !runs_python(verdict->snapshot))
		return false;
	say(&finding->text,
	    finding->row_count ? "These are Python's arenas, which hold its small objects." :
				 "Python keeps its small objects in arenas that it maps itself.");
	if (!verdict->snapshot->tables[TABLE_OBJECTS].count) {
		say(&finding->headline,
		    "(CPython maps its small objects, unless PYTHONMALLOC=malloc is set)");
		say(&finding->next_step,
		    "Run it with PYTHONMALLOC=malloc, so that each object is a block with its own stack.");
		return true;
	}
	offer_objects(verdict, finding);
	say(&finding->next_step, "See the lines that made them:");
	say_command(verdict, finding, "profile top",
		    finding->kind == FINDING_OUTSIDE_PEAK ? "--figure peak-bytes" : "");
	return true;
}

void advise_on_mappings(const struct verdict *verdict, struct finding *finding)
{
	if (advise_on_python(verdict, finding))
		return;
	say(&finding->next_step,
	    "Find what should unmap the first line's pages. If they are a runtime's own heap, use that runtime's tools. For all mappings:");
	say_command(verdict, finding, "profile top",
		    verdict->coverage.is_measured ? "--figure resident-bytes" :
						    "--figure mapped-bytes");
}

/* Without the record of mappings, nothing else can show Python's arenas. */
static void advise_on_the_unknown(const struct verdict *verdict, struct finding *finding)
{
	if (snapshot_global(verdict->snapshot)->mapped_bytes == FIGURE_NULL &&
	    advise_on_python(verdict, finding))
		return;
	if (!verdict->can_watch) {
		say(&finding->next_step,
		    "Look for thread stacks, mapped files, files in tmpfs, and the other processes of its cgroup.");
		return;
	}
	say(&finding->next_step, "See which ranges are resident:");
	say(&finding->next_command, "pmap -x %ld", verdict->pid);
}

static void say_stacks_and_files(const struct verdict *verdict, struct finding *finding)
{
	const struct resident_row *parts = verdict->snapshot->tables[TABLE_RESIDENT].rows;

	if (!verdict->coverage.is_measured)
		return;
	if (parts[PART_THREAD_STACKS].bytes > finding->bytes / 4) {
		say(&finding->text, "Thread stacks take %s.",
		    human_bytes(parts[PART_THREAD_STACKS].bytes).text);
		writer_format(&finding->headline, "; %s is thread stacks",
			      human_bytes(parts[PART_THREAD_STACKS].bytes).text);
	}
	if (parts[PART_FILES].bytes > finding->bytes / 4) {
		say(&finding->text, "Code and other files take %s, which the kernel can reclaim.",
		    human_bytes(parts[PART_FILES].bytes).text);
		writer_format(&finding->headline, "; %s is code and data of files",
			      human_bytes(parts[PART_FILES].bytes).text);
	}
}

static void name_first_mapping(const struct verdict *verdict, struct finding *finding)
{
	if (!finding->row_count || !finding->rows->stacks[0]->id)
		return;
	if (is_python_arena(finding->rows) && verdict->snapshot->tables[TABLE_OBJECTS].count)
		writer_text(&finding->headline, "; the most is Python's arenas");
	else
		writer_format(&finding->headline, "; the most was mapped by %s",
			      finding->rows->name);
}

static void blame_mappings(const struct verdict *verdict, struct finding *finding)
{
	finding_offer_largest(verdict, finding,
			      verdict->coverage.is_measured ? RESIDENT_BYTES : MAPPED_BYTES,
			      finding->bytes / 100);
	name_first_mapping(verdict, finding);
	advise_on_mappings(verdict, finding);
}

/* The first quarter of a growth may hold what the program allocated once, at its start. */
static int64_t after_start(const struct verdict *verdict, int64_t since_ns)
{
	return since_ns / 4 * 3 + verdict->judged_ns / 4;
}

/*
 * By how much the floor of the heap rose in that time. A floor that falls too moves by chance, so
 * its largest fall does not count. The windows are equally long, since in noise a longer one would
 * have a lower floor.
 */
static double floor_rise(const struct verdict *verdict, int64_t since_ns)
{
	int64_t from_ns = after_start(verdict, since_ns);
	int64_t width_ns = verdict->judged_ns / 8 - since_ns / 8;
	double first = 0, floor = 0, highest = 0, fall = 0;

	for (int i = 0; i < 6; i++, from_ns += width_ns) {
		floor = known(series_lowest_since(series_until(verdict->heap, from_ns + width_ns),
						  from_ns));
		first = i ? first : floor;
		highest = fmax(highest, floor);
		fall = fmax(fall, highest - floor);
	}
	/* The first window and the last are five eighths of the time apart. */
	return (floor - first - fall) * 8 / 5;
}

/* By how much the heap rose in that time, or a finding says that memory did. */
static double explained_rise(const struct verdict *verdict, int64_t since_ns)
{
	const struct summary_row *total = snapshot_global(verdict->snapshot);
	double overhead = overhead_of(verdict->snapshot, known(total->current_count)) /
			  fmax(known(total->current_bytes), 1);
	double of_heap = 0, of_mappings = 0;

	array_each(one, verdict->findings, verdict->finding_count)
		if (one->kind == FINDING_MAPPING_GROWTH)
			of_mappings = known(one->bytes);
		else if (finding_is_rising(one) && one->kind != FINDING_RESIDENT_GROWTH)
			of_heap += known(one->bytes);
	return fmax(floor_rise(verdict, since_ns), of_heap) * (1 + fmin(overhead, 2)) + of_mappings;
}

static void blame_resident_growth(const struct verdict *verdict, struct finding *finding)
{
	struct coverage coverage = verdict->coverage;
	double half = known(finding->bytes) / 2;

	if (explained_rise(verdict, finding->trend.since_ns) >= half) {
		say(&finding->text, "The heap rose too, but not steadily, or has just stopped.");
		finding_offer_lines(verdict, finding,
				    lines_by(verdict, false, stack_gain_since,
					     after_start(verdict, finding->trend.since_ns)),
				    finding->bytes / 10);
		say(&finding->next_step, "See whether it goes on, and what holds the heap:");
		say_command(verdict, finding, "profile top", "");
	} else if (coverage.mappings >= half && !coverage.is_measured &&
		   freed_since_peak(verdict) >= half) {
		say(&finding->text,
		    "The live heap did not. It may be free memory that malloc keeps, or lie within a mapping that was made earlier.");
		say(&finding->next_step,
		    "Ask while it runs, since only then can the pages of each be counted.");
	} else if (coverage.mappings >= half && coverage.mappings >= coverage.unused) {
		say(&finding->text,
		    "The heap did not, so the growth %s probably within a mapping that it had made earlier.",
		    verdict_is(verdict));
		blame_mappings(verdict, finding);
	} else if (coverage.unused >= half) {
		say(&finding->text,
		    "The live heap did not, so this %s probably free memory that malloc keeps.",
		    verdict_is(verdict));
		advise_on_unused(verdict, finding);
	} else if (coverage.resident - coverage.heap - coverage.overhead < half) {
		say(&finding->text,
		    "The heap did not, so it probably began to use blocks that it had allocated earlier.");
		finding_offer_largest(verdict, finding, LIVE_BYTES, finding->bytes / 10);
		say(&finding->next_step, "RSS will stop at their size. Check that they need it:");
		say_command(verdict, finding, "profile top", "");
	} else {
		say(&finding->text, "The heap did not.");
		say_stacks_and_files(verdict, finding);
		advise_on_the_unknown(verdict, finding);
	}
}

/* RSS is what kills, so its climb is always reported, unless other findings explain half of it. */
void find_resident_growth(struct verdict *verdict)
{
	struct series series = series_find(verdict->snapshot, SERIES_RESIDENT);
	struct trend trend = trend_in(verdict->snapshot, series);
	int64_t level = series_highest_between(series, trend.since_ns, INT64_MAX);
	bool has_rising = false;

	for (size_t i = 0; i < verdict->finding_count; i++)
		has_rising |= finding_is_rising(&verdict->findings[i]);
	if (trend.kind != TREND_GROWING ||
	    trend.grown_bytes < MAX(LEAST_CLIMB_BYTES, level / 100) ||
	    verdict_find(verdict, FINDING_THREADS) ||
	    (has_rising && explained_rise(verdict, trend.since_ns) >= known(trend.grown_bytes) / 2))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_RESIDENT_GROWTH);

	finding->series = series;
	say_growth(verdict, finding, "Its RSS", "RSS", trend, level);
	blame_resident_growth(verdict, finding);
}

static bool is_most(double bytes, double resident)
{
	return bytes >= LEAST_OUTSIDE_BYTES && bytes >= resident / 2;
}

static bool is_explained(const struct verdict *verdict, double bytes)
{
	array_each(one, verdict->findings, verdict->finding_count) {
		bool is_of_objects = one->kind == FINDING_GROWTH &&
				     verdict->snapshot->tables[TABLE_OBJECTS].count;

		if (is_of_objects || one->kind == FINDING_MAPPING_GROWTH ||
		    one->kind == FINDING_RESIDENT_GROWTH ||
		    (one->kind >= FINDING_FRAGMENTATION && finding_is_problem(one)))
			bytes -= 2 * known(one->bytes);
	}
	return bytes <= 0 || verdict_find(verdict, FINDING_THREADS);
}

/* An OOM kill at a limit that the process was far from. */
static void find_unexplained_kill(struct verdict *verdict)
{
	if (verdict->finding_count || verdict->new_oom_kills <= 0 || verdict->oom == OOM_NO ||
	    held_bytes(verdict->snapshot) >= verdict->limit_bytes / 2)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_OUTSIDE_HEAP);

	say(&finding->headline, "its cgroup had an OOM kill, mostly for other memory");
	say(&finding->text,
	    "It held less than half of the limit, so the kill was mostly for other memory.");
	advise_on_the_unknown(verdict, finding);
}

void find_memory_outside_heap(struct verdict *verdict)
{
	struct coverage coverage = verdict->coverage;
	double outside = coverage.resident - coverage.heap - coverage.objects - coverage.overhead;

	if (verdict->state == PROCESS_EXITED || !snapshot_has_whole_heap(verdict->snapshot))
		return;
	if (!is_most(outside, coverage.resident)) {
		find_unexplained_kill(verdict);
		return;
	}
	if (is_explained(verdict, outside))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_OUTSIDE_HEAP);
	struct phrase part = human_bytes(whole_bytes(outside));
	struct phrase all = human_bytes(whole_bytes(coverage.resident));

	finding->bytes = whole_bytes(outside);
	say(&finding->headline, "most is not live heap: about %s of %s resident", part.text,
	    all.text);
	say(&finding->text, "Most of its memory %s not live heap: about %s of %s.",
	    verdict_is(verdict), part.text, all.text);
	if (verdict->heap_trend.kind == TREND_STEADY && verdict->finding_count == 1)
		say(&finding->text, "The heap itself %s steady.", verdict_is(verdict));
	say_stacks_and_files(verdict, finding);
	if (!coverage.is_measured && freed_since_peak(verdict) > outside / 2)
		say(&finding->text, "The heap was once %s larger, and malloc may have kept that.",
		    human_bytes(whole_bytes(freed_since_peak(verdict))).text);
	if (coverage.mappings - coverage.objects <= outside / 2) {
		advise_on_the_unknown(verdict, finding);
		return;
	}
	say(&finding->text, "What it took by mmap or sbrk %s %s.",
	    coverage.is_measured ? "accounts for" : "can account for",
	    human_bytes(whole_bytes(coverage.mappings)).text);
	finding->series = series_mapped(verdict->snapshot);
	blame_mappings(verdict, finding);
}

/* A program that has cleaned up, as Python does at exit, has only its peaks to show. */
void find_peak_outside_heap(struct verdict *verdict)
{
	struct snapshot *snapshot = verdict->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	double heap = known(total->high_bytes) + known(total->inherited_bytes) +
		      known(total->inherited_free_bytes);
	double blocks = known(total->high_count) + known(total->inherited_count) +
			known(total->inherited_free_count);
	double outside = known(total->high_resident_bytes) - heap - overhead_of(snapshot, blocks);

	/* A peak that still lasts has been judged as the present level. */
	if (verdict->state != PROCESS_EXITED &&
	    known(total->high_resident_bytes) < 1.25 * verdict->coverage.resident)
		return;
	if (snapshot->reset_ns || !snapshot_has_whole_heap(snapshot) ||
	    !is_most(outside, known(total->high_resident_bytes)) || is_explained(verdict, outside))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_OUTSIDE_PEAK);
	struct series sum = series_mapped(snapshot);
	int64_t mapped = MAX(series_highest_between(sum, 0, INT64_MAX), total->mapped_bytes);
	struct phrase peak = human_bytes(total->high_resident_bytes);

	finding->bytes = whole_bytes(outside);
	say(&finding->headline,
	    "most of the peak was not heap: RSS reached %s, and the heap only %s", peak.text,
	    human_bytes(whole_bytes(heap)).text);
	say(&finding->text, "Most of its peak was not heap: RSS reached %s, and the heap only %s.",
	    peak.text, human_bytes(whole_bytes(heap)).text);
	if (known(mapped) > outside / 2) {
		say(&finding->text, "What it took by mmap or sbrk reached %s.",
		    human_bytes(mapped).text);
		finding->series = sum;
		offer_highest(verdict, finding, true);
	}
	name_first_mapping(verdict, finding);
	if (!advise_on_python(verdict, finding))
		say(&finding->next_step,
		    "Ask again while it holds that memory, or record it with heapledger run --html.");
}
