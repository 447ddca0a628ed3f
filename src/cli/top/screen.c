#include "cli/top/screen.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "base/writer.h"
#include "cli/top/allocator.h"
#include "cli/top/table_view.h"
#include "cli/top/terminal.h"
#include "ledger/request.h"

enum { LEAST_COLUMNS = 30, LEAST_LINES = 8, LINES_FOR_GRAPH = 20, MOST_WARNINGS = 2 };
enum { GRAPH_LINES = 3, GRAPH_LEFT = 10, EIGHTHS = 8 };

static void draw_title(const struct desk *desk)
{
	const struct watch *watch = &desk->watch;
	const struct snapshot *snapshot = &watch->latest->snapshot;
	struct phrase clock = grid_clock(snapshot->time);
	int x = pen_print(0, 0, INK_STRONG, "%s", snapshot->command ? snapshot->command : "?");

	x = pen_print(0, x, INK_PLAIN, "  pid %ld  ", target_pid(watch->target));
	if (watch->state == WATCH_UNREADABLE)
		x = pen_print(0, x, INK_ALARM, "unreadable: these are the last figures");
	else if (!target_view(watch->target))
		x = pen_print(0, x, INK_STRONG, "dump");
	else if (watch->state == WATCH_ENDED)
		x = pen_print(0, x, INK_ALARM, "ended: these are its last figures");
	else if (desk->paused)
		x = pen_print(0, x, INK_ALARM, "paused: Space goes on");
	else
		x = pen_print(0, x, INK_GOOD, "running");
	/* A ledger does not know when its process died. */
	bool dated = watch->point_count > 1 || watch->state == WATCH_RUNNING ||
		     !target_view(watch->target);

	if (dated && COLS - pen_width(clock.text) > x)
		pen_print(0, COLS - pen_width(clock.text), INK_FAINT, "%s", clock.text);
}

/* A figure is left out rather than cut. */
static void draw_total(const struct sheet_row *total, int y, int place, const char *label,
		       enum field field, const char *unit)
{
	enum { PLACE_COLUMNS = 20, LABEL_COLUMNS = 7 };
	struct phrase figure = grid_figure(total, field);
	int x = place * PLACE_COLUMNS;

	if (total->figures[field] == FIGURE_NULL)
		unit = "";
	if (x + LABEL_COLUMNS + pen_width(figure.text) + pen_width(unit) > COLS)
		return;
	pen_print(y, x, INK_PLAIN, "%s", label);
	pen_print(y, x + LABEL_COLUMNS, INK_STRONG, "%s%s", figure.text, unit);
}

static int draw_totals(const struct sheet_row *total, int y)
{
	draw_total(total, y, 0, "Live", FIELD_LIVE, "");
	draw_total(total, y, 1, "Growth", FIELD_GROWTH, "/s");
	draw_total(total, y, 2, "Allocs", FIELD_ALLOCS, "/s");
	draw_total(total, y++, 3, "Blocks", FIELD_BLOCKS, "");
	draw_total(total, y, 0, "Peak", FIELD_PEAK, "");
	draw_total(total, y, 1, "Change", FIELD_CHANGE, "");
	draw_total(total, y, 2, "Bytes", FIELD_ALLOCATED, "/s");
	draw_total(total, y++, 3, "Orphan", FIELD_ORPHANS, "");
	return y;
}

static void draw_bar(int y, int x, int eighths)
{
	static const char *const glyphs[2][EIGHTHS + 1] = {
		{ " ", "_", "_", ".", ".", ":", ":", "#", "#" },
		{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
	};

	for (int line = GRAPH_LINES - 1; eighths > 0; line--, eighths -= EIGHTHS)
		pen_cell(y + line, x, 1, INK_GRAPH,
			 glyphs[pen_has_unicode()][MIN(eighths, EIGHTHS)]);
}

/* A column for each reading. The scale spans only what is shown, or a slow leak would look flat. */
static int draw_graph(const struct watch *watch, int y)
{
	size_t count = MIN(watch->point_count, (size_t)MIN(COLS - GRAPH_LEFT, WATCH_HISTORY));
	int64_t least = INT64_MAX, most = 0;

	for (size_t age = 0; age < count; age++) {
		least = MIN(least, watch_point(watch, age)->live_bytes);
		most = MAX(most, watch_point(watch, age)->live_bytes);
	}
	/* But it is never so fine that noise looks like a mountain. */
	double span = MAX((double)(most - least), (double)most / 50 + 1);

	for (size_t age = 0; age < count; age++) {
		double share = (double)(watch_point(watch, age)->live_bytes - least) / span;

		draw_bar(y, GRAPH_LEFT + (int)(count - 1 - age),
			 1 + (int)(MIN(share, 1) * (GRAPH_LINES * EIGHTHS - 1) + 0.5));
	}
	int64_t length_ns =
		watch_point(watch, 0)->clock_ns - watch_point(watch, count - 1)->clock_ns;
	struct phrase length = human_duration(length_ns);

	pen_print(y, 0, INK_PLAIN, "%9s", human_bytes(least + (int64_t)MIN(span, 0x1p62)).text);
	if (count > 1 && pen_width(length.text) < GRAPH_LEFT)
		pen_print(y + 1, 0, INK_FAINT, "%9s", length.text);
	pen_print(y + GRAPH_LINES - 1, 0, INK_PLAIN, "%9s", human_bytes(least).text);
	return y + GRAPH_LINES;
}

static int draw_warnings(const struct snapshot *snapshot, const char *complaint, int y)
{
	if (complaint)
		pen_print(y++, 0, INK_ALARM, "%.*s", (int)strcspn(complaint, "\n"), complaint);
	for (size_t i = 0; i < snapshot->warning_count && y + LEAST_LINES / 2 < LINES; i++) {
		if (i == MOST_WARNINGS) {
			pen_print(y++, 0, INK_ALARM, "'heapledger report' shows all the warnings");
			break;
		}
		pen_print(y++, 0, INK_ALARM, "Warning: %s", snapshot->warnings[i]);
	}
	return y;
}

static void draw_tabs(const struct desk *desk, int y)
{
	enum { ALL_NAMES_COLUMNS = 70 };

	if (desk->opened_key) {
		pen_print(y, 0, INK_STRONG, "%s > %s > %s", views[desk->view].name,
			  desk->opened_name, desk->sheet.view->name);
		return;
	}
	for (int view = 0, x = 0; view < VIEWS; view++) {
		if (view == desk->view)
			x = pen_print(y, x, INK_STRONG, "[%d %s]", view + 1, views[view].name);
		else if (COLS >= ALL_NAMES_COLUMNS)
			x = pen_print(y, x, INK_PLAIN, " %d %s ", view + 1, views[view].name);
		else
			x = pen_print(y, x, INK_PLAIN, " %d ", view + 1);
	}
}

static void draw_footer(struct desk *desk, int y)
{
	const struct pane *pane = desk_pane(desk);
	const struct sheet *sheet = &desk->sheet;
	bool running = desk->watch.state == WATCH_RUNNING;
	const char *hints[] = {
		"q quit",
		"? help",
		desk->opened_key || *pane->filter ? "Esc back" : NULL,
		sheet->view->fields[0] ? "/ filter" : NULL,
		sheet->view->fields[0] ? "< > sort" : NULL,
		sheet->view->inner ? "Enter split" : NULL,
		running ? "Space pause" : NULL,
		running && desk->view == VIEW_ALLOCATOR &&
				request_is_pending(target_view(desk->watch.target),
						   REQUEST_ALLOCATOR_STATS) ?
			"(a sample waits for the next allocation)" :
			NULL,
	};
	char place[48] = "";
	int x = 0;

	if (sheet->count)
		writer_print(place, sizeof(place), "%zu of %zu", pane->cursor + 1, sheet->count);
	int end = COLS - pen_width(place);

	if (desk->editing_filter || *pane->filter)
		x = pen_print(y, 0, INK_STRONG, "Filter: %s%s  ", pane->filter,
			      desk->editing_filter ? "_" : "");
	for (size_t i = 0; i < ARRAY_LENGTH(hints) && !desk->editing_filter; i++)
		if (hints[i] && x + pen_width(hints[i]) + 2 <= end)
			x = pen_print(y, x, INK_FAINT, "%s  ", hints[i]);
	if (x <= end)
		pen_print(y, end, INK_PLAIN, "%s", place);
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
		{ "FROM, TO", "the pool that allocated, and the one that freed" },
		{ 0 },
	};
	const struct key_help *lists[] = { desk_keys, columns };

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++, y++) {
		for (const struct key_help *line = lists[i]; line->keys; line++, y++) {
			pen_print(y, 0, INK_STRONG, "%s", line->keys);
			pen_print(y, MEANING_COLUMN, INK_PLAIN, "%s", line->meaning);
		}
	}
	pen_cell(LINES - 1, 0, COLS, INK_FAINT, "Any key goes back.");
}

static void draw_figures(struct desk *desk, const char *complaint)
{
	const struct watch *watch = &desk->watch;
	bool has_history = watch->state == WATCH_RUNNING || watch->point_count > 1;
	int y = draw_totals(&desk->sheet.total, 1);

	if (has_history && !desk->hiding_graph && LINES >= LINES_FOR_GRAPH)
		y = draw_graph(watch, y);
	y = draw_warnings(&watch->latest->snapshot, complaint, y);
	draw_tabs(desk, y++);
	desk->page_rows = LINES - y - 2;
	if (desk->view == VIEW_ALLOCATOR)
		allocator_draw(&watch->latest->snapshot, desk_pane(desk), y, desk->page_rows + 1);
	else
		grid_draw(&desk->sheet, desk_pane(desk), y, desk->page_rows);
	draw_footer(desk, LINES - 1);
}

void screen_draw(struct desk *desk, const char *complaint)
{
	erase();
	if (COLS < LEAST_COLUMNS || LINES < LEAST_LINES) {
		pen_print(0, 0, INK_PLAIN, "Too small: %dx%d needed", LEAST_COLUMNS, LEAST_LINES);
	} else {
		draw_title(desk);
		if (desk->helping)
			draw_help(2);
		else
			draw_figures(desk, complaint);
	}
	refresh();
}
