#include "report/resident_text.h"

#include <string.h>
#include <sys/param.h>

#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/time_text.h"

/* Code and stacks outweigh the heap of any small program, which is not worth a remark. */
enum { LEAST_NOT_HEAP_BYTES = 32 << 20 };

/* Our header, and the allocator's record and rounding. */
enum { OVERHEAD_BYTES_PER_BLOCK = 32 };

enum { LEAD_BYTES = 1024 };

/* A dump may hold any figure, so this keeps sums in range. What is not known counts as 0. */
static int64_t bounded(int64_t figure)
{
	return MAX(MIN(figure, INT64_C(1) << 55), 0);
}

static int64_t sum_of_parts(const struct snapshot *snapshot)
{
	const struct table *table = &snapshot->tables[TABLE_RESIDENT];
	int64_t sum = 0;

	for (size_t i = 0; i < table->count && i < OUTSIDE_PARTS; i++)
		sum += bounded(((const struct resident_row *)table->rows)[i].bytes);
	return sum;
}

int64_t resident_text_rss(const struct snapshot *snapshot, const char **time)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct table *parts = &snapshot->tables[TABLE_RESIDENT];

	*time = total->resident_time;
	if (*time && total->resident_bytes != FIGURE_NULL)
		return total->resident_bytes;
	if (!parts->count)
		return FIGURE_NULL;
	/* The first release has RSS only as the sum of its parts. */
	*time = ((const struct resident_row *)parts->rows)->sample_time;
	return sum_of_parts(snapshot);
}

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
		not_heap += bounded(rows[owners[i].part].bytes);
		if (rows[owners[i].part].bytes > rows[owners[largest].part].bytes)
			largest = i;
	}
	if (!is_most(not_heap, sum_of_parts(snapshot)))
		return;
	enum outside_part part = owners[largest].part;

	writer_format(text, "most is not heap: of %s resident, %s %s",
		      human_bytes(sum_of_parts(snapshot)).text, human_bytes(rows[part].bytes).text,
		      owners[largest].words);
	if (part == PART_MAPPINGS)
		name_largest_mapping(text, snapshot);
	if (part == PART_MAPPINGS ?
		    mapping && mapping->kind && !strcmp(mapping->kind, "anonymous") :
		    part == PART_OTHER && rows[PART_MAPPINGS].bytes == FIGURE_NULL)
		advise_on_cpython(text, snapshot);
}

static int64_t with_overhead(int64_t bytes, int64_t count)
{
	return bounded(bytes) + bounded(count) * OVERHEAD_BYTES_PER_BLOCK;
}

/* The ledger does not know which pages are resident, so this compares sizes and blames nobody. */
static void describe_from_ledger(struct writer *text, const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const char *forked = table_variable(snapshot, "forked");
	int64_t inherited = with_overhead(total->inherited_bytes, total->inherited_count);
	int64_t at_fork =
		inherited + with_overhead(total->inherited_free_bytes, total->inherited_free_count);
	int64_t beyond_peak = bounded(total->high_resident_bytes) - at_fork -
			      with_overhead(total->high_bytes, total->high_count);
	int64_t beyond_live = bounded(total->resident_bytes) - inherited -
			      with_overhead(total->current_bytes, total->current_count);
	bool peak_is_beyond =
		!snapshot->reset_time && is_most(beyond_peak, total->high_resident_bytes);
	bool has_mapped_enough = total->mapped_bytes > MAX(beyond_live, LEAST_NOT_HEAP_BYTES) / 2;

	if (table_variable(snapshot, "heap_hidden") ||
	    (forked && !strcmp(forked, "ON") && total->inherited_bytes == FIGURE_NULL))
		return;
	if (peak_is_beyond) {
		writer_format(text, "most is not heap: RSS reached %s, and the heap only %s",
			      human_bytes(total->high_resident_bytes).text,
			      human_bytes(bounded(total->high_bytes) +
					  bounded(total->inherited_bytes) +
					  bounded(total->inherited_free_bytes))
				      .text);
		if (has_mapped_enough) {
			writer_format(text, "; the program itself has mapped %s",
				      human_bytes(total->mapped_bytes).text);
			name_largest_mapping(text, snapshot);
		}
		advise_on_cpython(text, snapshot);
	} else if (has_mapped_enough && is_most(beyond_live, total->resident_bytes)) {
		writer_format(
			text,
			"most is not live heap: RSS is %s%s, and the rest may be freed heap or lie in the %s that the program itself has mapped",
			human_bytes(total->resident_bytes).text,
			time_text_if_earlier(snapshot, total->resident_time).text,
			human_bytes(total->mapped_bytes).text);
	}
}

void resident_text_write_lead(struct writer *out, const struct snapshot *snapshot,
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

/* A part is not broken between two lines, since a figure would be read with the wrong name. */
static void write_parts(struct writer *out, const struct resident_row *rows)
{
	const int room = SCREEN_COLUMNS - LABEL_COLUMNS - (int)strlen(",");
	char text[2 * SCREEN_COLUMNS], item[SCREEN_COLUMNS / 2];
	struct writer line = writer_fixed(text, sizeof(text));

	for (const struct resident_row *row = rows; row < rows + OUTSIDE_PARTS; row++) {
		if (row->bytes == FIGURE_NULL || !row->part)
			continue;
		writer_print(item, sizeof(item), "%s%s %s", row->estimated == 1 ? "~" : "",
			     human_bytes(row->bytes).text, row->part);
		if ((int)(line.length + strlen(", ") + strlen(item)) > room) {
			paragraph_write(out, NULL, "", "%s,", text);
			line = writer_fixed(text, sizeof(text));
		}
		writer_format(&line, "%s%s", line.length ? ", " : "", item);
	}
	paragraph_write(out, NULL, "", "%s", text);
}

static void add_if_it_matters(struct writer *text, int64_t bytes, int64_t resident_bytes,
			      const char *words)
{
	enum { SHARE_DIVISOR = 20 };

	if (bytes > 0 && bytes >= resident_bytes / SHARE_DIVISOR)
		writer_format(text, "; %s %s", human_bytes(bytes).text, words);
}

void resident_text_write(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	const char *time;
	int64_t bytes = resident_text_rss(snapshot, &time);
	char line[256];
	struct writer text = writer_fixed(line, sizeof(line));

	if (bytes == FIGURE_NULL)
		return;
	writer_format(&text, "%s (RSS)", human_bytes(bytes).text);
	if (total->high_resident_bytes >= bytes)
		writer_format(&text, ", peak %s", human_bytes(total->high_resident_bytes).text);
	writer_text(&text, time_text_if_earlier(snapshot, time).text);
	add_if_it_matters(&text, style.huge_bytes, bytes, "of it in huge pages");
	add_if_it_matters(&text, style.swap_bytes, bytes, "more in swap");
	add_if_it_matters(&text, style.hugetlb_bytes, bytes, "more in hugetlb pages");
	if (time_text_has_reason(snapshot, "dead"))
		writer_text(&text, ", as last read before its death");
	paragraph_write(out, style.colour ? "1" : NULL, "resident", "%s", line);
	if (resident_is_from_outside(snapshot))
		write_parts(out, rows);
}
