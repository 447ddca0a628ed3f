#include "report/ranking.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/sort.h"
#include "report/paragraph.h"
#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { NAME_COLUMNS = 34, FIGURE_COLUMNS = 11, FOOTER_LINES = 2, MAX_NAME_BYTES = 1200 };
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

static const char *or_unknown(const char *name)
{
	return name ? name : "?";
}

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

	if (section->figure == PEAK_BYTES && total->current_bytes >= total->high_bytes / 2)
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

/* Whether the error is large enough to change a figure of three digits. */
static bool is_rough(const struct summary_row *row)
{
	return row->high_bytes_error > row->high_bytes / 100;
}

static void write_name(struct writer *out, const char *name, struct text_style style)
{
	writer_text(out, "  ");
	if (style.all_rows && escape_width(name) > NAME_COLUMNS) {
		escape_terminal(out, name);
		writer_format(out, "\n  %*s", NAME_COLUMNS, "");
	} else {
		escape_column(out, name, NAME_COLUMNS);
	}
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

static void write_row(struct writer *out, const struct section *section, const void *any,
		      struct text_style style)
{
	enum table_id table = section->table;
	const struct handoff_row *handoff = any;
	const struct summary_row *row = any;
	char text[MAX_NAME_BYTES];
	struct writer name = writer_fixed(text, sizeof(text));

	if (table == TABLE_HANDOFFS) {
		writer_format(&name, "%s -> %s", or_unknown(handoff->from_pool),
			      or_unknown(handoff->to_pool));
		writer_text(out, "  ");
		escape_column(out, text, NAME_COLUMNS + 2 * FIGURE_COLUMNS);
		writer_format(out, "%*s%*s\n", FIGURE_COLUMNS, human_bytes(handoff->bytes).text,
			      FIGURE_COLUMNS, human_count(handoff->count).text);
		return;
	}
	name_summary_row(&name, table, row);
	write_name(out, text, style);
	writer_print(text, sizeof(text), "%s%s", is_rough(row) ? "<" : "",
		     human_bytes(row->high_bytes).text);
	writer_format(out, "%*s%*s%*s%*s\n", FIGURE_COLUMNS, human_bytes(row->current_bytes).text,
		      FIGURE_COLUMNS, text, FIGURE_COLUMNS, human_count(row->current_count).text,
		      FIGURE_COLUMNS,
		      section->shows_inherited ? human_bytes(MAX(row->inherited_bytes, 0)).text :
						 human_count(row->count_alloc).text);
}

static bool is_std_thread(const struct section *section, const struct summary_row *row)
{
	return section->table == TABLE_POOL && row->pool && !strcmp(row->pool, STD_THREAD_POOL);
}

static void write_section(struct writer *out, const struct section *section,
			  const char *thread_functions, struct text_style style)
{
	paragraph_colour(out, style.colour ? "1" : NULL);
	if (section->table == TABLE_HANDOFFS)
		writer_format(out, "%-*s%*s%*s", 2 + NAME_COLUMNS + 2 * FIGURE_COLUMNS,
			      section->heading, FIGURE_COLUMNS, "BYTES", FIGURE_COLUMNS, "BLOCKS");
	else
		writer_format(out, "%-*s%*s%*s%*s%*s", 2 + NAME_COLUMNS, section->heading,
			      FIGURE_COLUMNS, "LIVE", FIGURE_COLUMNS, "PEAK", FIGURE_COLUMNS,
			      "BLOCKS", FIGURE_COLUMNS,
			      section->shows_inherited ? "INHERITED" : "ALLOCS");
	paragraph_colour(out, style.colour ? "" : NULL);
	writer_text(out, "\n");
	for (size_t i = 0; i < section->shown; i++) {
		write_row(out, section, section->rows[i], style);
		if (*thread_functions && is_std_thread(section, section->rows[i])) {
			static const char lead[] = "    threads run ";

			writer_text(out, lead);
			escape_column(out, thread_functions,
				      MIN(escape_width(thread_functions),
					  SCREEN_COLUMNS - (int)strlen(lead)));
			writer_text(out, "\n");
		}
	}
}

static size_t most_rows(const struct section *section)
{
	return has_stacks(section) ? MIN(section->count, MOST_LINES) : section->count;
}

/* A section's first row also takes a line for the heading. */
static bool add_row(struct section *section, long *lines, bool whatever_the_room)
{
	long needed = section->shown ? 1 : 2;

	if (section->shown == most_rows(section) || (needed > *lines && !whatever_the_room))
		return false;
	section->shown++;
	*lines -= needed;
	return true;
}

/*
 * Gives each section a row in turn, until the lines run out, and returns those that are left. The
 * stacks say the most, so the first section that has any gets two rows in each round.
 */
static long share_lines(struct section *sections, size_t count, long lines)
{
	struct section *stacks = sections;
	bool is_cut = false;
	long wanted = 0;

	while (!stacks->count && has_stacks(stacks + 1))
		stacks++;
	for (size_t i = 0; i < count; i++) {
		wanted += (long)sections[i].count + (sections[i].count > 0);
		is_cut |= most_rows(&sections[i]) < sections[i].count + sections[i].doubtful;
	}
	if (is_cut || wanted > lines)
		lines -= FOOTER_LINES;
	for (bool added = true, first = true; added; first = false) {
		added = false;
		for (struct section *section = sections; section < sections + count; section++) {
			bool is_essential = section == stacks || section->table == TABLE_POOL;

			added |= add_row(section, &lines, first && is_essential);
			if (section->table == TABLE_POOL)
				added |= add_row(stacks, &lines, false);
		}
	}
	return lines;
}

static void write_cuts(struct writer *out, const struct snapshot *snapshot,
		       const struct section *sections, size_t count)
{
	char text[256];
	struct writer cuts = writer_fixed(text, sizeof(text));
	bool has_counted_stacks = false;

	for (size_t i = 0; i < count; i++) {
		size_t hidden = sections[i].count + sections[i].doubtful - sections[i].shown;

		/* A stack may be in several lists, so only one of them is counted. */
		if (hidden && !(sections[i].table == TABLE_STACKS && has_counted_stacks))
			writer_format(&cuts, "%s%s %s%s", cuts.length ? ", " : "",
				      human_count((int64_t)hidden).text, sections[i].noun,
				      hidden > 1 ? "s" : "");
		has_counted_stacks |= hidden && sections[i].table == TABLE_STACKS;
	}
	if (!cuts.length)
		return;
	bool has_room = LABEL_COLUMNS + cuts.length + strlen("; to see all:") <= SCREEN_COLUMNS;

	paragraph_write(out, NULL, "not shown", "%s%s", text, has_room ? "; to see all:" : ":");
	if (snapshot->target) {
		/* Never wrapped, so that it can be pasted. */
		writer_format(out, "%*sheapledger report ", LABEL_COLUMNS, "");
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
		{ .table = TABLE_THREAD, .noun = "thread", .heading = "THREAD" },
		{ .table = TABLE_GLOBAL_BY_EVENT,
		  .noun = "event",
		  .heading = "EVENT (who called)",
		  .shows_inherited = has_inherited },
		{ .table = TABLE_HANDOFFS,
		  .noun = "handoff",
		  .heading = "HANDOFF (allocated by -> freed by)" },
	};
	const size_t count = ARRAY_LENGTH(sections);
	char thread_functions[MAX_NAME_BYTES];
	struct writer functions = writer_fixed(thread_functions, sizeof(thread_functions));
	long gaps = 1;

	put_mappings_first_if_larger(sections, snapshot);
	stack_text_thread_functions(&functions, snapshot);
	for (size_t i = 0; i < count; i++) {
		rank(&sections[i], snapshot, out->arena, style.all_rows);
		sections[i].shown = style.all_rows ? sections[i].count : 0;
		gaps += sections[i].count > 0;
	}
	bool has_gaps = style.all_rows ||
			share_lines(sections, count, lines - (functions.length > 0)) >= gaps;

	for (struct section *section = sections; section < sections + count; section++) {
		if (!section->shown)
			continue;
		writer_text(out, has_gaps ? "\n" : "");
		if (has_stacks(section)) {
			stack_text_write_table(out, snapshot, section->figure, section->lines,
					       section->shown, style);
		} else {
			show_highest_peak(section);
			write_section(out, section, thread_functions, style);
		}
	}
	write_cuts(out, snapshot, sections, count);
	writer_text(out, has_gaps ? "\n" : "");
}
