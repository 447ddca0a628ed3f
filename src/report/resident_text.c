#include "report/resident_text.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "report/resident_parts.h"
#include "report/tables.h"
#include "report/time_text.h"

int64_t resident_text_rss(const struct snapshot *snapshot, int64_t *time)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct table *parts = &snapshot->tables[TABLE_RESIDENT];

	*time = total->resident_ns;
	if (*time && total->resident_bytes != FIGURE_NULL)
		return total->resident_bytes;
	if (!parts->count)
		return FIGURE_NULL;
	/* The first release has RSS only as the sum of its parts. */
	*time = ((const struct resident_row *)parts->rows)->sample_ns;
	return resident_sum_of_parts(snapshot);
}

/* Items that are never broken between two lines, where a figure would be read with the wrong name.
 */
struct item_list {
	struct writer *out;
	int column; /* 0 before the first item */
};

static void add_item(struct item_list *list, const char *before, int64_t bytes, const char *name)
{
	char item[SCREEN_COLUMNS - LABEL_COLUMNS];

	if (bytes == FIGURE_NULL || !name)
		return;
	writer_print(item, sizeof(item), "%s%s %s", before, human_bytes(bytes).text, name);
	bool fits = list->column + (int)strlen(", ,") + escape_width(item) <= SCREEN_COLUMNS;

	if (list->column)
		writer_text(list->out, fits ? ", " : ",\n");
	if (list->column && fits) {
		list->column += strlen(", ");
	} else {
		writer_repeat(list->out, ' ', LABEL_COLUMNS);
		list->column = LABEL_COLUMNS;
	}
	int columns = MIN(escape_width(item), SCREEN_COLUMNS - LABEL_COLUMNS - 1);

	escape_column(list->out, item, columns);
	list->column += columns;
}

static void end_list(struct item_list *list)
{
	writer_text(list->out, list->column ? "\n" : "");
}

static void write_unused(struct writer *out, const struct snapshot *snapshot,
			 const struct resident_details *details)
{
	struct item_list list = { out, 0 };

	if (details->fragmented_bytes == FIGURE_NULL) {
		if (snapshot_uses_allocator(snapshot, "jemalloc"))
			paragraph_write(
				out, NULL, "",
				"heap unused: gaps between blocks, or pages that jemalloc has yet to return; only fresh figures of jemalloc's tell which");
		return;
	}
	add_item(&list, "heap unused: ~", details->fragmented_bytes, "between live blocks");
	if (details->returnable_bytes)
		add_item(&list, "~", details->returnable_bytes, "that jemalloc has yet to return");
	add_item(&list, "~", details->overhead_bytes, "overhead");
	end_list(&list);
}

static void write_thread_stacks(struct writer *out, const struct resident_details *details,
				bool all_rows)
{
	enum { MOST_POOLS = 3 };
	size_t count = details->stack_pool_count;
	struct item_list list = { out, 0 };
	char name[SCREEN_COLUMNS];

	for (size_t i = 0; i < (all_rows ? count : MIN(count, MOST_POOLS)); i++) {
		writer_print(name, sizeof(name), "in %s (%ld)", details->stacks[i].pool,
			     details->stacks[i].threads);
		add_item(&list, i ? "" : "thread stacks: ", details->stacks[i].resident_bytes,
			 name);
	}
	end_list(&list);
}

/* What is a fair share of a process that is not small gets a line of its own. */
static int64_t least_bytes_for_a_line(const struct snapshot *snapshot, struct text_style style)
{
	enum { SHARE_DIVISOR = 5, LEAST_BYTES = 8 << 20 };

	return style.all_rows ? 1 :
				MAX(resident_sum_of_parts(snapshot) / SHARE_DIVISOR, LEAST_BYTES);
}

static void write_outside_parts(struct writer *out, const struct snapshot *snapshot,
				struct text_style style)
{
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	int64_t least_bytes = least_bytes_for_a_line(snapshot, style);
	struct item_list list = { out, 0 };

	for (const struct resident_row *row = rows; row < rows + OUTSIDE_PARTS; row++)
		add_item(&list, row->estimated == 1 ? "~" : "", row->bytes, row->part);
	end_list(&list);
	if (snapshot_is_attached(snapshot))
		paragraph_write(out, NULL, "", "other: includes the heap from before the attach");
	if (snapshot->resident_details && rows[PART_HEAP_UNUSED].bytes >= least_bytes)
		write_unused(out, snapshot, snapshot->resident_details);
	if (snapshot->resident_details && rows[PART_THREAD_STACKS].bytes >= least_bytes)
		write_thread_stacks(out, snapshot->resident_details, style.all_rows);
}

/*
 * The library's estimate can take the pages of a mapping for heap. So it is shown only if it has
 * found much unused memory that no mapping could account for, or if there is nothing better.
 */
static bool shows_library_parts(const struct snapshot *snapshot, struct text_style style)
{
	enum { MAPPED_DIVISOR = 8 };
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	int64_t mapped_bytes = snapshot_global(snapshot)->mapped_bytes;

	if (snapshot->tables[TABLE_RESIDENT].count != RESIDENT_PARTS)
		return false;
	int64_t unused_bytes = rows[RESIDENT_ALLOCATOR_UNUSED].bytes;

	return snapshot->ledger_version <= 1 ||
	       (unused_bytes >= least_bytes_for_a_line(snapshot, style) &&
		mapped_bytes != FIGURE_NULL && mapped_bytes < unused_bytes / MAPPED_DIVISOR);
}

static void write_library_parts(struct writer *out, const struct snapshot *snapshot)
{
	static const char *const names[RESIDENT_PARTS] = {
		[RESIDENT_LIVE_BLOCKS] = "live blocks",
		[RESIDENT_HEAPLEDGER] = "heapledger",
		[RESIDENT_ALLOCATOR_UNUSED] = "held unused by malloc",
		[RESIDENT_OTHER] = "stacks, files, mmap",
	};
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	struct phrase when = time_text_if_earlier(snapshot, rows->sample_ns);
	struct item_list list = { out, 0 };
	char name[SCREEN_COLUMNS];

	for (int part = 0; part < RESIDENT_PARTS; part++) {
		writer_print(name, sizeof(name), "%s%s", names[part],
			     part != RESIDENT_OTHER ? "" :
			     *when.text		    ? when.text :
						      " (~ estimates)");
		add_item(&list, rows[part].estimated == 1 ? "~" : "", rows[part].bytes, name);
	}
	end_list(&list);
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
	const struct resident_details *details = snapshot->resident_details;
	int64_t time;
	int64_t bytes = resident_text_rss(snapshot, &time);
	char line[256];
	struct writer text = writer_fixed(line, sizeof(line));

	if (bytes == FIGURE_NULL)
		return;
	writer_format(&text, "%s (RSS)", human_bytes(bytes).text);
	if (total->high_resident_bytes >= bytes)
		writer_format(&text, ", peak %s", human_bytes(total->high_resident_bytes).text);
	if (snapshot->reason == REASON_DEAD || *time_text_if_earlier(snapshot, time).text)
		writer_format(&text, "; last read at %s", time_text_clock(snapshot, time).text);
	if (details) {
		add_if_it_matters(&text, details->huge_bytes, bytes, "of it in huge pages");
		add_if_it_matters(&text, details->swap_bytes, bytes, "more in swap");
		add_if_it_matters(&text, details->hugetlb_bytes, bytes, "more in hugetlb pages");
	}
	paragraph_write(out, style.colour ? "1" : NULL, "resident", "%s", line);
	if (resident_is_from_outside(snapshot))
		write_outside_parts(out, snapshot, style);
	else if (shows_library_parts(snapshot, style))
		write_library_parts(out, snapshot);
}
