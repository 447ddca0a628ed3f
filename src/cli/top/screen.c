#include "cli/top/screen.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "base/texts.h"
#include "base/writer.h"
#include "cli/top/allocator.h"
#include "cli/top/table_view.h"
#include "cli/top/terminal.h"
#include "ledger/request.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/time_text.h"

enum { LEAST_COLUMNS = 30, LEAST_LINES = 8, LINES_FOR_GRAPH = 20, MOST_WARNINGS = 2 };
enum { MOST_HEADLINES = 4, GRAPH_LINES = 3, GRAPH_LEFT = 10, EIGHTHS = 8 };
enum { PLACE_COLUMNS = 20, TITLE_COLUMNS = 7 };

static bool is_of_tree(const struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_PROCESSES].count;
}

static void draw_title(const struct ui_state *ui)
{
	const struct poller *poller = &ui->poller;
	const struct snapshot *snapshot = &poller->latest->tree.merged;
	struct phrase clock = table_view_clock(snapshot->time_ns);
	int x = terminal_print(0, 0, STYLE_STRONG, "%s", or_unknown(snapshot->command));

	x = terminal_print(0, x, STYLE_PLAIN, "  pid %ld%s  ",
			   poller->is_tree ? snapshot->pid : target_pid(poller->target),
			   is_of_tree(snapshot) ? " and its tree" : "");
	if (poller->state == POLLER_UNREADABLE)
		x = terminal_print(0, x, STYLE_ALARM, "unreadable: these are the last figures");
	else if (poller->is_dump)
		x = terminal_print(0, x, STYLE_STRONG, "dump");
	else if (poller->state == POLLER_ENDED)
		x = terminal_print(0, x, STYLE_ALARM, "ended: these are its last figures");
	else if (poller->state == POLLER_GONE)
		x = terminal_print(0, x, STYLE_ALARM, "ended: this is the last reading");
	else if (ui->paused)
		x = terminal_print(0, x, STYLE_ALARM, "paused: Space goes on");
	else
		x = terminal_print(0, x, STYLE_GOOD, "running");
	if (snapshot_is_light(snapshot))
		x = terminal_print(0, x, STYLE_PLAIN, "  light mode%s",
				   snapshot_is_attached(snapshot) ? ", since attach" : "");
	/* A ledger does not know when its process died. */
	bool dated = poller->point_count > 1 || poller->state != POLLER_ENDED || poller->is_dump;

	if (dated && COLS - terminal_width(clock.text) > x)
		terminal_print(0, COLS - terminal_width(clock.text), STYLE_FAINT, "%s", clock.text);
}

/* A figure is left out rather than cut. */
static void draw_total(const struct model_row *total, int y, int place, const char *label,
		       enum field field, const char *unit)
{
	struct phrase figure = table_view_figure(total, field);
	int x = place * PLACE_COLUMNS;

	if (total->figures[field] == FIGURE_NULL)
		unit = "";
	if (x + TITLE_COLUMNS + terminal_width(figure.text) + terminal_width(unit) > COLS)
		return;
	terminal_print(y, x, STYLE_PLAIN, "%s", label);
	terminal_print(y, x + TITLE_COLUMNS, STYLE_STRONG, "%s%s", figure.text, unit);
}

static int draw_totals(const struct model_row *total, int y)
{
	draw_total(total, y, 0, "Live", FIELD_LIVE, "");
	draw_total(total, y, 1, "Growth", FIELD_GROWTH, "/s");
	draw_total(total, y, 2, "Allocs", FIELD_ALLOCS, "/s");
	draw_total(total, y++, 3, "Blocks", FIELD_BLOCKS, "");
	draw_total(total, y, 0, "Peak", FIELD_PEAK, "");
	draw_total(total, y, 1, "Change", FIELD_CHANGE, "");
	draw_total(total, y, 2, "Bytes", FIELD_ALLOCATED, "/s");
	if (total->is_estimate)
		draw_total(total, y++, 3, "Error", FIELD_ERROR, "");
	else
		draw_total(total, y++, 3, "Orphan", FIELD_ORPHANS, "");
	return y;
}

static int draw_beyond_heap(const struct snapshot *snapshot, int y)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct {
		const char *label;
		int64_t bytes;
	} figures[] = {
		{ is_of_tree(snapshot) ? "PSS" : "RSS",
		  time_text_if_earlier(snapshot, total->resident_ns).text[0] ?
			  FIGURE_NULL :
			  total->resident_bytes },
		{ "Mapped", total->mapped_bytes },
		{ "Inherited", total->inherited_bytes > 0 ? total->inherited_bytes : FIGURE_NULL },
	};
	int x = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++) {
		if (figures[i].bytes == FIGURE_NULL || x + PLACE_COLUMNS > COLS)
			continue;
		terminal_print(y,
			       terminal_print(y, x, STYLE_PLAIN, "%-*s ", TITLE_COLUMNS - 1,
					      figures[i].label),
			       STYLE_STRONG, "%s", human_bytes(figures[i].bytes).text);
		x += PLACE_COLUMNS;
	}
	return y + (x > 0);
}

static void draw_bar(int y, int x, int eighths)
{
	static const char *const glyphs[2][EIGHTHS + 1] = {
		{ " ", "_", "_", ".", ".", ":", ":", "#", "#" },
		{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
	};

	for (int line = GRAPH_LINES - 1; eighths > 0; line--, eighths -= EIGHTHS)
		terminal_cell(y + line, x, 1, STYLE_GRAPH,
			      glyphs[terminal_has_unicode()][MIN(eighths, EIGHTHS)]);
}

/* A column for each reading. The scale spans only what is shown, or a slow leak would look flat. */
static int draw_graph(const struct poller *poller, int y)
{
	size_t count = MIN(poller->point_count, (size_t)MIN(COLS - GRAPH_LEFT, POLLER_HISTORY));
	int64_t least = INT64_MAX, most = 0;

	for (size_t age = 0; age < count; age++) {
		least = MIN(least, poller_point(poller, age)->live_bytes);
		most = MAX(most, poller_point(poller, age)->live_bytes);
	}
	/* The scale spans at least 2% of the level, so that noise stays small. */
	double span = MAX((double)(most - least), (double)most / 50 + 1);

	for (size_t age = 0; age < count; age++) {
		double share = (double)(poller_point(poller, age)->live_bytes - least) / span;

		draw_bar(y, GRAPH_LEFT + (int)(count - 1 - age),
			 1 + (int)(MIN(share, 1) * (GRAPH_LINES * EIGHTHS - 1) + 0.5));
	}
	int64_t length_ns =
		poller_point(poller, 0)->clock_ns - poller_point(poller, count - 1)->clock_ns;
	struct phrase length = human_duration(length_ns);

	terminal_print(y, 0, STYLE_PLAIN, "%9s",
		       human_bytes(least + (int64_t)MIN(span, 0x1p62)).text);
	if (count > 1 && terminal_width(length.text) < GRAPH_LEFT)
		terminal_print(y + 1, 0, STYLE_FAINT, "%9s", length.text);
	terminal_print(y + GRAPH_LINES - 1, 0, STYLE_PLAIN, "%9s", human_bytes(least).text);
	return y + GRAPH_LINES;
}

static int draw_warnings(const struct snapshot *snapshot, const char *error, int y)
{
	if (error)
		terminal_print(y++, 0, STYLE_ALARM, "%.*s", (int)strcspn(error, "\n"), error);
	for (size_t i = 0; i < snapshot->warning_count && y + LEAST_LINES / 2 < LINES; i++) {
		if (i == MOST_WARNINGS) {
			terminal_print(y++, 0, STYLE_ALARM,
				       "'heapledger report' shows all the warnings");
			break;
		}
		terminal_print(y++, 0, STYLE_ALARM, "Warning: %s", snapshot->warnings[i]);
	}
	return y;
}

static int draw_headlines(const char *text, int y)
{
	for (int end = y + MOST_HEADLINES; *text && y < end && y + LEAST_LINES < LINES; y++) {
		int length = (int)strcspn(text, "\n");

		terminal_print(y, 0, STYLE_ALARM, "%.*s", length, text);
		text += length + (text[length] != 0);
	}
	return y;
}

static void draw_path(const struct ui_state *ui, int y)
{
	char path[2048];
	struct writer out = writer_fixed(path, sizeof(path));

	writer_text(&out, views[ui->view].name);
	for (int i = 0; i < ui->level_count; i++)
		writer_format(&out, " > %s", ui->levels[i].name);
	writer_format(&out, " > %s", ui->model.view->name);
	terminal_fit(y, 0, COLS, FIT_CODE, STYLE_STRONG, path);
}

/* Where the line is too short, these views are shown by their numbers alone, the first ones first.
 */
static unsigned unnamed_views(const struct ui_state *ui)
{
	static const int order[] = { VIEW_ACCOUNTS, VIEW_HANDOFFS, VIEW_THREADS, VIEW_ALLOCATOR };
	unsigned unnamed = 0;
	int columns = 0;

	for (int view = 0; view < ui_view_count(ui); view++)
		columns += (int)(strlen("[1 ]") + strlen(views[view].name));
	for (size_t i = 0; i < ARRAY_LENGTH(order) && columns > COLS; i++) {
		unnamed |= 1U << order[i];
		if (order[i] != ui->view)
			columns -= (int)(strlen(" ") + strlen(views[order[i]].name));
	}
	return columns > COLS ? ~0U : unnamed;
}

static void draw_tabs(const struct ui_state *ui, int y)
{
	unsigned unnamed = unnamed_views(ui);

	if (ui->level_count) {
		draw_path(ui, y);
		return;
	}
	for (int view = 0, x = 0; view < ui_view_count(ui); view++) {
		if (view == ui->view)
			x = terminal_print(y, x, STYLE_STRONG, "[%d %s]", view + 1,
					   views[view].name);
		else if (unnamed & 1U << view)
			x = terminal_print(y, x, STYLE_PLAIN, " %d ", view + 1);
		else
			x = terminal_print(y, x, STYLE_PLAIN, " %d %s ", view + 1,
					   views[view].name);
	}
}

static void draw_footer(struct ui_state *ui, int y)
{
	const struct pane *pane = ui_pane(ui);
	const struct table_model *model = &ui->model;
	bool running = ui->poller.state == POLLER_RUNNING;
	const char *hints[] = {
		"q quit",
		"? help",
		ui->level_count || *pane->filter ? "Esc back" : NULL,
		model->view->fields[0] ? "/ filter" : NULL,
		model->view->fields[0] ? "< > sort" : NULL,
		model->view->inner ? "Enter open" : NULL,
		view_leads_to_stacks(model->view) ? "s stacks" : NULL,
		running ? "Space pause" : NULL,
		running && ui->view == VIEW_ALLOCATOR && !ui->poller.is_tree &&
				request_is_pending(target_view(ui->poller.target),
						   REQUEST_ALLOCATOR_STATS) ?
			"(a sample waits for the next allocation)" :
			NULL,
	};
	char place[48] = "";
	int x = 0;

	if (model->count)
		writer_print(place, sizeof(place), "%zu of %zu", pane->cursor + 1, model->count);
	int end = COLS - terminal_width(place);

	if (ui->editing_filter || *pane->filter)
		x = terminal_print(y, 0, STYLE_STRONG, "Filter: %s%s  ", pane->filter,
				   ui->editing_filter ? "_" : "");
	for (size_t i = 0; i < ARRAY_LENGTH(hints) && !ui->editing_filter; i++)
		if (hints[i] && x + terminal_width(hints[i]) + 2 <= end)
			x = terminal_print(y, x, STYLE_FAINT, "%s  ", hints[i]);
	if (x <= end)
		terminal_print(y, end, STYLE_PLAIN, "%s", place);
}

static void draw_help(int y)
{
	enum { MEANING_COLUMN = 19 };
	static const struct key_help columns[] = {
		{ "LIVE, BLOCKS", "allocated and not yet freed" },
		{ "PEAK", "the most that was live; marked if it may be over 1% high" },
		{ "GROWTH/s", "how fast LIVE moved since the last reading" },
		{ "CHANGE", "how far LIVE moved since top began, or since z" },
		{ "ALLOCS/s, BYTES/s", "how much is allocated, whether or not it is freed again" },
		{ "ORPHANS", "the part of LIVE whose threads have exited" },
		{ "TREND", "whether LIVE has kept growing, by the ledger's history" },
		{ "ERROR, AT-PEAK", "a stack's 95% margin; what it held at the process's peak" },
		{ "INHERITED", "what a fork still holds from before it began, besides LIVE" },
		{ "FROM, TO", "the pool that allocated, and the one that freed" },
		{ 0 },
	};
	const struct key_help *lists[] = { ui_keys, columns };

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++, y++) {
		for (const struct key_help *line = lists[i]; line->keys; line++, y++) {
			terminal_print(y, 0, STYLE_STRONG, "%s", line->keys);
			terminal_print(y, MEANING_COLUMN, STYLE_PLAIN, "%s", line->meaning);
		}
	}
	terminal_cell(LINES - 1, 0, COLS, STYLE_FAINT, "Any key goes back.");
}

static void draw_figures(struct ui_state *ui, const char *error)
{
	const struct poller *poller = &ui->poller;
	bool has_history = poller->state == POLLER_RUNNING || poller->point_count > 1;
	int y = draw_totals(&ui->model.total, 1);

	if (LINES > LEAST_LINES)
		y = draw_beyond_heap(&poller->latest->tree.merged, y);
	if (has_history && !ui->hiding_graph && LINES >= LINES_FOR_GRAPH)
		y = draw_graph(poller, y);
	y = draw_headlines(poller->with_trends->headlines, y);
	y = draw_warnings(&poller->latest->tree.merged, error, y);
	draw_tabs(ui, y++);
	ui->page_rows = LINES - y - 2;
	if (is_of_tree(&poller->latest->tree.merged) &&
	    (ui->view == VIEW_ALLOCATOR || ui->view == VIEW_THREADS))
		terminal_print(y + 1, 0, STYLE_PLAIN,
			       "This view is of one process: run 'heapledger top PID'.");
	else if (ui->view == VIEW_ALLOCATOR)
		allocator_draw(poller->latest, ui_pane(ui), y, ui->page_rows + 1);
	else
		table_view_draw(&ui->model, ui_pane(ui), y, ui->page_rows);
	if (ui->model.view->table == TABLE_STACKS &&
	    stack_text_absence(&poller->latest->tree.merged))
		terminal_print(y + 1, 0, STYLE_PLAIN, "No stacks: %s.",
			       stack_text_absence(&poller->latest->tree.merged));
	if (ui->model.view->table == TABLE_MAPPINGS &&
	    snapshot_global(&poller->latest->tree.merged)->mapped_bytes == FIGURE_NULL)
		terminal_print(y + 1, 0, STYLE_PLAIN,
			       "No mappings: the library is older, or HEAPLEDGER_MAPPINGS is off.");
	draw_footer(ui, LINES - 1);
}

void screen_draw(struct ui_state *ui, const char *error)
{
	erase();
	if (COLS < LEAST_COLUMNS || LINES < LEAST_LINES) {
		terminal_print(0, 0, STYLE_PLAIN, "Too small: %dx%d needed", LEAST_COLUMNS,
			       LEAST_LINES);
	} else {
		draw_title(ui);
		if (ui->showing_help)
			draw_help(2);
		else
			draw_figures(ui, error);
	}
	refresh();
}
