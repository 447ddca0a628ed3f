#include "cli/top/allocator.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "base/texts.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/top/table_view.h"
#include "cli/top/terminal.h"
#include "report/resident_parts.h"
#include "report/resident_text.h"
#include "report/tables.h"
#include "report/text.h"

enum { NAME_COLUMNS = 28, BAR_COLUMNS = 30 };

/* Lines are counted from the top of the text, and drawn only while they are in sight. */
struct scroll {
	int y;
	int height;
	int line; /* negative while above the first one shown */
};

static void put(struct scroll *scroll, enum style style, const char *name, const char *figure,
		const char *rest)
{
	int line = scroll->line++;

	if (line < 0 || line >= scroll->height)
		return;
	terminal_cell(scroll->y + line, 0, COLS, style, "");
	terminal_cell(scroll->y + line, 0, NAME_COLUMNS, style, name);
	terminal_print(scroll->y + line, NAME_COLUMNS, style, "%10s%s%s", figure, *rest ? "  " : "",
		       rest);
}

static struct phrase or_dash(struct phrase (*say)(int64_t), int64_t value)
{
	return value == FIGURE_NULL ? (struct phrase){ "-" } : say(value);
}

static void put_share(struct scroll *scroll, const struct resident_row *row, int64_t total)
{
	double share = total > 0 && row->bytes > 0 ? MIN((double)row->bytes / (double)total, 1) : 0;
	char figure[40], bar[8 + 3 * BAR_COLUMNS];
	struct writer out = writer_fixed(bar, sizeof(bar));

	writer_print(figure, sizeof(figure), "%s%s", row->estimated == 1 ? "~" : "",
		     or_dash(human_bytes, row->bytes).text);
	if (row->bytes != FIGURE_NULL)
		writer_format(&out, "%3d%% ", (int)(share * 100 + 0.5));
	for (int i = 0; i < (int)(share * BAR_COLUMNS + 0.5); i++)
		writer_text(&out, terminal_has_unicode() ? "■" : "#");
	put(scroll, STYLE_PLAIN, or_unknown(row->part), figure, bar);
}

static void put_if_any(struct scroll *scroll, const char *name, int64_t bytes, const char *meaning)
{
	if (bytes > 0)
		put(scroll, STYLE_PLAIN, name, human_bytes(bytes).text, meaning);
}

/* The library's four parts are not shown, for the reason in report/resident_text.h. */
static void put_resident(struct scroll *scroll, const struct reading *reading)
{
	const struct snapshot *snapshot = &reading->tree.merged;
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	bool has_parts = resident_is_from_outside(snapshot);
	int64_t time;
	int64_t bytes = resident_text_rss(snapshot, &time);
	char note[80];

	if (bytes == FIGURE_NULL)
		return;
	writer_print(note, sizeof(note), "at %s; %s", table_view_clock(time).text,
		     has_parts ? "~ is an estimate" : "its parts are unknown");
	put(scroll, STYLE_BAR, "RESIDENT MEMORY", human_bytes(bytes).text, note);
	for (int part = 0; has_parts && part < OUTSIDE_PARTS; part++)
		put_share(scroll, &rows[part], bytes);
	const struct resident_details *details = snapshot->resident_details;

	if (!details)
		return;
	put_if_any(scroll, "huge pages", details->huge_bytes, "within the parts above");
	put_if_any(scroll, "swap", details->swap_bytes, "not resident");
	put_if_any(scroll, "hugetlb pages", details->hugetlb_bytes,
		   "the kernel leaves them out of RSS");
}

static void put_summary(struct scroll *scroll, const struct snapshot *snapshot)
{
	const struct table *table = &snapshot->tables[TABLE_MALLOC_SUMMARY];
	const struct malloc_summary_row *row = table->count ? table->rows : NULL;
	const char *name = table_variable(snapshot, "allocator");
	const char *version = table_variable(snapshot, "allocator_version");
	char title[80], note[48];

	writer_print(title, sizeof(title), "%s ", name ? name : "allocator");
	if (!row || !row->sample_ns) {
		put(scroll, STYLE_BAR, title, "", "not sampled");
		return;
	}
	if (text_glibc_was_not_asked(snapshot)) {
		put(scroll, STYLE_BAR, title, "", "asking might stall it; --sample insists");
		return;
	}
	/* jemalloc's version ends in a commit's hash. */
	snprintf(title + strlen(title), sizeof(title) - strlen(title), "%.*s",
		 version ? (int)strcspn(version, "-") : 0, or_blank(version));
	writer_print(note, sizeof(note), "at %s", table_view_clock(row->sample_ns).text);
	put(scroll, STYLE_BAR, title, "BYTES", note);

	const struct {
		const char *name;
		int64_t bytes;
		const char *meaning;
	} figures[] = {
		{ "allocated", row->allocated, "handed out, with headers and rounding" },
		{ "active", row->active, "in pages that hold a block" },
		{ "resident", row->resident, "at most this much is in RAM" },
		{ "mapped", row->mapped, "taken from the kernel" },
		{ "retained", row->retained, "only addresses, kept for later" },
		{ "metadata", row->metadata, "the allocator's own records" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++)
		if (figures[i].bytes != FIGURE_NULL)
			put(scroll, STYLE_PLAIN, figures[i].name,
			    human_bytes(figures[i].bytes).text, figures[i].meaning);
}

static void put_size_classes(struct scroll *scroll, const struct table *table)
{
	const struct malloc_stats_row *rows = table->rows;
	char counts[128];

	if (!table->count)
		return;
	writer_print(counts, sizeof(counts), "%11s%11s%11s", "NMALLOC", "NDALLOC", "NREQUESTS");
	put(scroll, STYLE_BAR, "SIZE CLASS", "ALLOCATED", counts);
	array_each(row, rows, table->count) {
		writer_print(counts, sizeof(counts), "%11s%11s%11s",
			     or_dash(human_count, row->nmalloc).text,
			     or_dash(human_count, row->ndalloc).text,
			     or_dash(human_count, row->nrequests).text);
		put(scroll, STYLE_PLAIN, or_unknown(row->type),
		    or_dash(human_bytes, row->allocated).text, counts);
	}
}

static void put_all(struct scroll *scroll, const struct reading *reading)
{
	const struct snapshot *snapshot = &reading->tree.merged;

	put_resident(scroll, reading);
	put_summary(scroll, snapshot);
	put_size_classes(scroll, &snapshot->tables[TABLE_MALLOC_STATS]);
}

void allocator_draw(const struct reading *reading, struct pane *pane, int y, int height)
{
	struct scroll unseen = { 0 };

	put_all(&unseen, reading);
	pane->first_shown = MAX(MIN((long)pane->first_shown, unseen.line - height), 0);
	put_all(&(struct scroll){ y, height, -(int)pane->first_shown }, reading);
}
