#include "report/resident_lead.h"

#include <string.h>

#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/time_text.h"

/* Code and stacks outweigh the heap of any small program, which is not worth a remark. */
enum { LEAST_NOT_HEAP_BYTES = 32 << 20 };

/* Our header, and the allocator's record and rounding. */
enum { OVERHEAD_BYTES_PER_BLOCK = 32 };

enum { LEAD_BYTES = 1024 };

static bool is_most(int64_t bytes, int64_t of_bytes)
{
	return bytes >= LEAST_NOT_HEAP_BYTES && bytes > of_bytes / 2;
}

static bool is_cpython(const struct snapshot *snapshot)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_MODULES].count; i++) {
		const char *name = modules[i].module ? strrchr(modules[i].module, '/') : NULL;

		if (name && (strstr(name, "/python3") || strstr(name, "/libpython3")))
			return true;
	}
	return snapshot->command && !strncmp(snapshot->command, "python", strlen("python"));
}

static const struct mapping_row *largest_mapping(const struct snapshot *snapshot)
{
	const void *row = NULL;

	stack_ranking_fill(snapshot, MAPPINGS_BY_SIZE, &row, 1);
	return row;
}

static void name_largest_mapping(struct writer *text, const struct snapshot *snapshot)
{
	const struct mapping_row *row = largest_mapping(snapshot);

	if (!row || !row->stack.id)
		return;
	writer_text(text, ", the most by ");
	stack_text_short_label(text, snapshot, &row->stack);
}

static void advise_on_cpython(struct writer *text, const struct snapshot *snapshot)
{
	if (is_cpython(snapshot))
		writer_text(text,
			    "; CPython maps its small objects, unless PYTHONMALLOC=malloc is set");
}

static void describe_from_outside(struct writer *text, const struct snapshot *snapshot)
{
	static const struct {
		enum outside_part part;
		const char *words;
	} owners[] = {
		{ PART_MAPPINGS, "was mapped by the program itself" },
		{ PART_THREAD_STACKS, "is thread stacks" },
		{ PART_FILES, "is code and data of files" },
		{ PART_OTHER, "has no known owner" },
	};
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	const struct mapping_row *mapping = largest_mapping(snapshot);
	int64_t not_heap = 0;
	size_t largest = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(owners); i++) {
		/* If the heap's extent is not known, "other" may be heap. */
		if (owners[i].part == PART_OTHER && rows[PART_HEAP_UNUSED].bytes == FIGURE_NULL)
			continue;
		not_heap += resident_bounded(rows[owners[i].part].bytes);
		if (rows[owners[i].part].bytes > rows[owners[largest].part].bytes)
			largest = i;
	}
	if (!is_most(not_heap, resident_sum_of_parts(snapshot)))
		return;
	enum outside_part part = owners[largest].part;

	writer_format(text, "most is not heap: of %s resident, %s %s",
		      human_bytes(resident_sum_of_parts(snapshot)).text,
		      human_bytes(rows[part].bytes).text, owners[largest].words);
	if (part == PART_MAPPINGS)
		name_largest_mapping(text, snapshot);
	if (part == PART_MAPPINGS ?
		    mapping && mapping->kind && !strcmp(mapping->kind, "anonymous") :
		    part == PART_OTHER && rows[PART_MAPPINGS].bytes == FIGURE_NULL)
		advise_on_cpython(text, snapshot);
}

static int64_t with_overhead(int64_t bytes, int64_t count)
{
	return resident_bounded(bytes) + resident_bounded(count) * OVERHEAD_BYTES_PER_BLOCK;
}

/* A runtime unmaps its heap before it exits, so the history may be the only evidence. */
static bool describe_mappings_at_peak(struct writer *text, const struct snapshot *snapshot,
				      int64_t least_bytes)
{
	int64_t mapped_bytes = snapshot_global(snapshot)->mapped_bytes, high_bytes;
	const struct mapping_row *highest = stack_ranking_highest_mapping(snapshot, &high_bytes);

	if (mapped_bytes >= least_bytes) {
		writer_format(text, "; the program itself has mapped %s",
			      human_bytes(mapped_bytes).text);
		name_largest_mapping(text, snapshot);
	} else if (high_bytes >= least_bytes) {
		writer_format(text, "; the program itself had mapped %s",
			      human_bytes(high_bytes).text);
		if (highest) {
			writer_text(text, ", by ");
			stack_text_short_label(text, snapshot, &highest->stack);
		}
	}
	return mapped_bytes >= least_bytes || high_bytes >= least_bytes;
}

static void describe_peak(struct writer *text, const struct snapshot *snapshot,
			  int64_t beyond_bytes)
{
	const struct summary_row *total = snapshot_global(snapshot);
	int64_t heap_bytes = resident_bounded(total->high_bytes) +
			     resident_bounded(total->inherited_bytes) +
			     resident_bounded(total->inherited_free_bytes);

	writer_format(text, "most is not live heap: RSS reached %s, and the heap only %s",
		      human_bytes(total->high_resident_bytes).text, human_bytes(heap_bytes).text);
	if (!describe_mappings_at_peak(text, snapshot, beyond_bytes / 2))
		writer_text(text, "; the rest may be freed heap, mappings, thread stacks or files");
	advise_on_cpython(text, snapshot);
}

/* The ledger does not know which pages are resident, so this can only compare sizes. */
static void describe_from_ledger(struct writer *text, const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const char *forked = table_variable(snapshot, "forked");
	int64_t inherited = with_overhead(total->inherited_bytes, total->inherited_count);
	int64_t at_fork =
		inherited + with_overhead(total->inherited_free_bytes, total->inherited_free_count);
	int64_t beyond_peak = resident_bounded(total->high_resident_bytes) - at_fork -
			      with_overhead(total->high_bytes, total->high_count);
	int64_t beyond_live = resident_bounded(total->resident_bytes) - inherited -
			      with_overhead(total->current_bytes, total->current_count);

	if (table_variable(snapshot, "heap_hidden") ||
	    (forked && !strcmp(forked, "ON") && total->inherited_bytes == FIGURE_NULL))
		return;
	if (!snapshot->reset_ns && is_most(beyond_peak, total->high_resident_bytes))
		describe_peak(text, snapshot, beyond_peak);
	else if (is_most(beyond_live, total->resident_bytes) &&
		 total->mapped_bytes > beyond_live / 2)
		writer_format(
			text,
			"most is not live heap: RSS is %s%s, and the rest may be freed heap or lie in the %s that the program itself has mapped",
			human_bytes(total->resident_bytes).text,
			time_text_if_earlier(snapshot, total->resident_ns).text,
			human_bytes(total->mapped_bytes).text);
}

void resident_lead_write(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style)
{
	char lead[LEAD_BYTES];
	struct writer text = writer_fixed(lead, sizeof(lead));

	if (resident_is_from_outside(snapshot))
		describe_from_outside(&text, snapshot);
	else
		describe_from_ledger(&text, snapshot);
	if (text.length)
		paragraph_write(out, style.colour ? "1;33" : NULL, "memory", "%s", lead);
}
