#include "report/ranking.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/sort.h"
#include "base/text_table.h"
#include "base/texts.h"
#include "report/paragraph.h"
#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { NAME_COLUMNS = 34, FIGURE_COLUMNS = 10, FOOTER_LINES = 2, MAX_NAME_BYTES = 1200 };
enum { MOST_LINES = 6 };

struct section {
	enum table_id table;
	enum stack_figure figure; /* for TABLE_STACKS and TABLE_MAPPINGS */
	const char *noun;
	const char *heading;
	const void **rows;		 /* largest first */
	const struct ranked_line *lines; /* in their place, for stacks */
	size_t count, shown;
	size_t doubtful; /* lines that are left out, since their error is larger than they are */
	bool shows_inherited; /* in place of the count of allocations */
};

static bool has_stacks(const struct section *section)
{
	return section->table == TABLE_STACKS || section->table == TABLE_MAPPINGS;
}

static double held_bytes(const struct summary_row *row)
{
	return (double)row->current_bytes + (double)MAX(row->inherited_bytes, 0);
}

static bool holds_more(const void *first, const void *second)
{
	const struct summary_row *a = first, *b = second;

	if (held_bytes(a) != held_bytes(b))
		return held_bytes(a) > held_bytes(b);
	return a->high_bytes != b->high_bytes ? a->high_bytes > b->high_bytes : a < b;
}

static bool hands_over_more(const void *first, const void *second)
{
	const struct handoff_row *a = first, *b = second;

	return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
}

/* Such as a thread that has never allocated. */
static bool is_idle(enum table_id table, const struct summary_row *row)
{
	return table != TABLE_HANDOFFS && !row->high_bytes && !row->current_count &&
	       !row->count_alloc && row->inherited_bytes <= 0;
}

static int64_t bytes_in_mappings(const struct snapshot *snapshot)
{
	const struct resident_row *parts = snapshot->tables[TABLE_RESIDENT].rows;

	return resident_is_from_outside(snapshot) ? parts[PART_MAPPINGS].bytes :
						    snapshot_global(snapshot)->mapped_bytes;
}

/* Mappings and inherited blocks take lines from the rest only if they are a fair share. */
static bool is_minor(const struct section *section, const struct snapshot *snapshot)
{
	enum { SHARE_DIVISOR = 10, LEAST_MAPPED_BYTES = 2 << 20 };
	const struct summary_row *total = snapshot_global(snapshot);
	int64_t share = MAX(total->current_bytes, total->inherited_bytes) / SHARE_DIVISOR;

	/* The row of the only thread says no more than that of its pool. */
	if (section->table == TABLE_THREAD)
		return snapshot->tables[TABLE_THREAD].count == 1;
	if (section->figure == INHERITED_BYTES)
		return total->inherited_bytes < share;
	return section->table == TABLE_MAPPINGS &&
	       bytes_in_mappings(snapshot) < MAX(share, LEAST_MAPPED_BYTES);
}

/* Mapped bytes alone may be a mere reservation, so it takes resident ones to outrank the heap. */
static void put_mappings_first_if_larger(struct section *sections, const struct snapshot *snapshot)
{
	const struct resident_row *parts = snapshot->tables[TABLE_RESIDENT].rows;
	size_t at = 0;

	if (!resident_is_from_outside(snapshot) ||
	    parts[PART_MAPPINGS].bytes <= parts[PART_HEAP_BLOCKS].bytes)
		return;
	while (sections[at].table != TABLE_MAPPINGS)
		at++;
	struct section mappings = sections[at];

	memmove(sections + 1, sections, at * sizeof(*sections));
	sections[0] = mappings;
}

static void rank_lines(struct section *section, const struct snapshot *snapshot,
		       struct arena *arena, bool all_rows)
{
	const struct summary_row *total = snapshot_global(snapshot);

	if (section->figure == PEAK_BYTES && (total->current_bytes >= total->high_bytes / 2 ||
					      snapshot->tables[TABLE_PROCESSES].count))
		return;
	struct line_ranking ranking = section->figure == MAPPED_BYTES ?
					      line_ranking_of_mappings(snapshot, arena) :
					      line_ranking_by(snapshot, section->figure, arena);

	for (size_t i = 0; i < ranking.count; i++)
		if (all_rows || line_is_significant(&ranking.lines[i]))
			ranking.lines[section->count++] = ranking.lines[i];
	section->lines = ranking.lines;
	section->doubtful = ranking.count - section->count;
}

static void rank(struct section *section, const struct snapshot *snapshot, struct arena *arena,
		 bool all_rows)
{
	size_t count = snapshot->tables[section->table].count;

	if (!all_rows && is_minor(section, snapshot))
		return;
	if (has_stacks(section)) {
		rank_lines(section, snapshot, arena, all_rows);
		return;
	}
	section->rows = arena_array(arena, count, sizeof(*section->rows));
	if (!section->rows)
		return;
	for (size_t i = 0; i < count; i++) {
		const void *row = table_row(snapshot, section->table, i);

		if (table_row_is_worth_showing(section->table, row) &&
		    (all_rows || !is_idle(section->table, row)))
			section->rows[section->count++] = row;
	}
	sort_pointers(section->rows, section->count,
		      section->table == TABLE_HANDOFFS ? hands_over_more : holds_more);
}

static int64_t peak_of(const void *row)
{
	return ((const struct summary_row *)row)->high_bytes;
}

/* The row that made the peak may hold nothing now, as after a clean shutdown. */
static void show_highest_peak(struct section *section)
{
	size_t highest = 0;

	if (section->table == TABLE_HANDOFFS || section->shown < 2)
		return;
	for (size_t i = 1; i < section->count; i++)
		if (peak_of(section->rows[i]) > peak_of(section->rows[highest]))
			highest = i;
	if (highest >= section->shown)
		section->rows[section->shown - 1] = section->rows[highest];
}

static void name_summary_row(struct writer *name, enum table_id table,
			     const struct summary_row *row)
{
	if (table == TABLE_GLOBAL_BY_EVENT) {
		writer_text(name, or_unknown(row->event_name));
	} else if (table == TABLE_THREAD) {
		/* An unnamed thread has its creator's name, which says less than its pool. */
		const char *pool = or_unknown(row->pool), *own = or_unknown(row->thread_name);

		writer_format(name, "%ld %s", row->thread_id,
			      strncmp(own, pool, strlen(pool)) ? pool : own);
	} else {
		char threads[64];
		struct writer count = writer_fixed(threads, sizeof(threads));

		if (row->threads_exited)
			writer_format(&count, " (%ld + %ld gone)", row->threads_live,
				      row->threads_exited);
		else
			writer_format(&count, " (%ld)", row->threads_live);
		if (escape_width(or_unknown(row->pool)) + count.length > NAME_COLUMNS)
			writer_print(threads, sizeof(threads), " (%ld)", row->threads_live);
		writer_format(name, "%s%s", or_unknown(row->pool), threads);
	}
}

static bool is_std_thread(const struct section *section, const struct summary_row *row)
{
	return section->table == TABLE_POOL && row->pool && !strcmp(row->pool, STD_THREAD_POOL);
}

/* A peak is marked if its error is large enough to change a figure of three digits. */
static const char *mark_of_peak(const struct snapshot *snapshot, const struct summary_row *row)
{
	if (snapshot->tables[TABLE_PROCESSES].count > 1)
		return ">=";
	return row->high_bytes_error > row->high_bytes / 100 ? "<" : "";
}

static void add_cells(struct text_table *table, const struct snapshot *snapshot,
		      const struct section *section, const void *any)
{
	const char *rough = snapshot_is_light(snapshot) ? "~" : "";
	const struct handoff_row *handoff = any;
	const struct summary_row *row = any;
	struct writer name = writer_growing(table->arena);

	if (section->table == TABLE_HANDOFFS) {
		text_table_format(table, "%s -> %s", or_unknown(handoff->from_pool),
				  or_unknown(handoff->to_pool));
		text_table_format(table, "%s%s", rough, human_bytes(handoff->bytes).text);
		text_table_format(table, "%s%s", rough, human_count(handoff->count).text);
		return;
	}
	name_summary_row(&name, section->table, row);
	text_table_add(table, name.text);
	text_table_format(table, "%s%s", rough, human_bytes(row->current_bytes).text);
	text_table_format(table, "%s%s", *rough ? rough : mark_of_peak(snapshot, row),
			  human_bytes(row->high_bytes).text);
	text_table_format(table, "%s%s", rough, human_count(row->current_count).text);
	text_table_format(table, "%s%s", rough,
			  section->shows_inherited ?
				  human_bytes(MAX(row->inherited_bytes, 0)).text :
				  human_count(row->count_alloc).text);
}

static void write_section(struct writer *out, const struct snapshot *snapshot,
			  const struct section *section, const char *thread_functions,
			  struct text_style style)
{
	static const char lead[] = "    threads run ";
	bool of_handoffs = section->table == TABLE_HANDOFFS;
	struct text_column columns[] = {
		{ .title = section->heading, .fit = FIT_NAME },
		{ .title = of_handoffs ? "BYTES" : "LIVE", .least_width = FIGURE_COLUMNS },
		{ .title = of_handoffs ? "BLOCKS" : "PEAK", .least_width = FIGURE_COLUMNS },
		{ .title = "BLOCKS", .least_width = FIGURE_COLUMNS },
		{ .title = section->shows_inherited ? "INHERITED" : "ALLOCS",
		  .least_width = FIGURE_COLUMNS },
	};
	struct text_table table = { .arena = out->arena,
				    .columns = columns,
				    .column_count = of_handoffs ? 3 : ARRAY_LENGTH(columns),
				    .line_width = SCREEN_COLUMNS,
				    .indent = 2,
				    .fills = true,
				    .wraps = style.all_rows,
				    .colour = style.colour };

	for (size_t i = 0; i < section->shown; i++)
		add_cells(&table, snapshot, section, section->rows[i]);
	text_table_lay_out(&table);
	text_table_write_titles(out, &table);
	for (size_t i = 0; i < text_table_row_count(&table); i++) {
		text_table_write_row(out, &table, i);
		if (!*thread_functions || !is_std_thread(section, section->rows[i]))
			continue;
		writer_text(out, lead);
		escape_column(
			out, thread_functions,
			MIN(escape_width(thread_functions), SCREEN_COLUMNS - (int)strlen(lead)));
		writer_text(out, "\n");
	}
}

static size_t most_rows(const struct section *section)
{
	return has_stacks(section) ? MIN(section->count, MOST_LINES) : section->count;
}

/* A section's first row also takes two lines for the gap and the heading. */
static bool add_row(struct section *section, long *lines, bool whatever_the_room)
{
	long needed = section->shown ? 1 : 3;

	if (section->shown == most_rows(section) || (needed > *lines && !whatever_the_room))
		return false;
	section->shown++;
	*lines -= needed;
	return true;
}

/*
 * The stacks say the most, and then the pools and the events, so those get their first rows before
 * any other section. Then each gets a row in turn, until the lines run out.
 */
static void share_lines(struct section *sections, size_t count, long lines, bool is_cut)
{
	struct section *stacks = sections, *pools = sections;
	long wanted = 0;

	while (!stacks->count && has_stacks(stacks + 1))
		stacks++;
	while (pools->table != TABLE_POOL)
		pools++;
	struct section *events = pools + 1;

	for (size_t i = 0; i < count; i++) {
		wanted += (long)sections[i].count + (sections[i].count ? 2 : 0);
		is_cut |= most_rows(&sections[i]) < sections[i].count + sections[i].doubtful;
	}
	if (is_cut || wanted > lines)
		lines -= FOOTER_LINES;
	add_row(stacks, &lines, true);
	for (struct section *section = stacks + 1; section <= pools; section++)
		add_row(section, &lines, false);
	add_row(stacks, &lines, false);
	add_row(pools, &lines, false);
	add_row(stacks, &lines, false);
	add_row(events, &lines, false);
	add_row(events, &lines, false);
	for (bool added = true; added;) {
		added = false;
		for (struct section *section = sections; section < sections + count; section++)
			added |= add_row(section, &lines, false);
	}
}

static void write_cuts(struct writer *out, const struct snapshot *snapshot,
		       const struct section *sections, size_t count, size_t hidden_processes)
{
	char text[256];
	struct writer cuts = writer_fixed(text, sizeof(text));
	bool has_counted_stacks = false;

	if (hidden_processes)
		writer_format(&cuts, "%s process%s", human_count((int64_t)hidden_processes).text,
			      hidden_processes > 1 ? "es" : "");
	for (size_t i = 0; i < count; i++) {
		size_t hidden = sections[i].count + sections[i].doubtful - sections[i].shown;

		/* A stack may be in several lists, so only one of them is counted. */
		if (hidden && !(sections[i].table == TABLE_STACKS && has_counted_stacks))
			writer_format(&cuts, "%s%s %s%s", cuts.length ? ", " : "",
				      human_count((int64_t)hidden).text, sections[i].noun,
				      hidden > 1 ? "s" : "");
		has_counted_stacks |= hidden && sections[i].table == TABLE_STACKS;
	}
	/* The summary of one process goes on below, so it needs the gap anyway. */
	if (cuts.length || !snapshot->tables[TABLE_PROCESSES].count)
		writer_text(out, "\n");
	if (!cuts.length)
		return;
	bool has_room = LABEL_COLUMNS + cuts.length + strlen("; to see all:") <= SCREEN_COLUMNS;

	paragraph_write(out, NULL, "not shown", "%s%s", text, has_room ? "; to see all:" : ":");
	if (snapshot->target) {
		/* Never wrapped, so that it can be pasted. */
		writer_format(out, "%*sheapledger report %s", LABEL_COLUMNS, "",
			      snapshot->tables[TABLE_PROCESSES].count ? "--tree " : "");
		escape_terminal(out, snapshot->target);
		writer_text(out, " --all\n");
	} else if (snapshot->reason == REASON_EXIT) {
		paragraph_write(
			out, NULL, "",
			"HEAPLEDGER_OUTPUT=FILE.json, then heapledger report FILE.json --all");
	} else {
		paragraph_write(out, NULL, "", "heapledger report %ld --all", snapshot->pid);
	}
}

void ranking_write(struct writer *out, const struct snapshot *snapshot, struct text_style style,
		   long lines)
{
	const struct summary_row *total = snapshot_global(snapshot);
	bool has_inherited = total->inherited_bytes > 0;
	bool is_mostly_inherited = total->inherited_bytes > total->current_bytes;
	struct section sections[] = {
		{ .table = TABLE_STACKS,
		  .noun = "stack",
		  .figure = is_mostly_inherited ? INHERITED_BYTES : LIVE_BYTES },
		{ .table = TABLE_STACKS,
		  .noun = "stack",
		  .figure = is_mostly_inherited ? LIVE_BYTES : INHERITED_BYTES },
		{ .table = TABLE_STACKS, .noun = "stack", .figure = PEAK_BYTES },
		{ .table = TABLE_MAPPINGS, .noun = "mapping", .figure = MAPPED_BYTES },
		{ .table = TABLE_POOL,
		  .noun = "pool",
		  .heading = "POOL (threads)",
		  .shows_inherited = has_inherited },
		{ .table = TABLE_GLOBAL_BY_EVENT,
		  .noun = "event",
		  .heading = "EVENT (who called)",
		  .shows_inherited = has_inherited },
		{ .table = TABLE_THREAD, .noun = "thread", .heading = "THREAD" },
		{ .table = TABLE_HANDOFFS,
		  .noun = "handoff",
		  .heading = "HANDOFF (allocated by -> freed by)" },
	};
	const size_t count = ARRAY_LENGTH(sections);
	char thread_functions[MAX_NAME_BYTES];
	struct writer functions = writer_fixed(thread_functions, sizeof(thread_functions));
	put_mappings_first_if_larger(sections, snapshot);
	stack_text_thread_functions(&functions, snapshot);
	for (size_t i = 0; i < count; i++) {
		rank(&sections[i], snapshot, out->arena, style.all_rows);
		sections[i].shown = style.all_rows ? sections[i].count : 0;
	}
	if (!style.all_rows)
		share_lines(sections, count, lines - (functions.length > 0),
			    style.hidden_processes);
	for (struct section *section = sections; section < sections + count; section++) {
		if (!section->shown)
			continue;
		writer_text(out, "\n");
		if (has_stacks(section)) {
			stack_text_write_table(out, snapshot, section->figure, section->lines,
					       section->shown, style);
		} else {
			show_highest_peak(section);
			write_section(out, snapshot, section, thread_functions, style);
		}
	}
	write_cuts(out, snapshot, sections, count, style.hidden_processes);
}
