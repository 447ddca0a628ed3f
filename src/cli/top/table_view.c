#include "cli/top/table_view.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "base/writer.h"
#include "cli/top/terminal.h"

/* Widths include the space before each column but the first. */
enum { FIGURE_COLUMNS = 10, NARROW_COLUMNS = 8, NAMES_PERCENT = 60, ROUGH_PEAK_DIVISOR = 100 };

struct layout {
	enum field fields[FIELD_COUNT];
	int widths[FIELD_COUNT];
	int count;
};

struct phrase grid_figure(const struct sheet_row *row, enum field field)
{
	int64_t value = row->figures[field];
	enum unit unit = field_specs[field].unit;
	const char *mark = unit == UNIT_SIGNED_BYTES && value > 0 ? "+" : "";
	struct phrase phrase;

	if (value == FIGURE_NULL)
		return (struct phrase){ "-" };
	if (unit == UNIT_COUNT)
		return human_count(value);
	if (field == FIELD_PEAK && row->peak_error > value / ROUGH_PEAK_DIVISOR)
		mark = pen_has_unicode() ? "≤" : "<";
	if (unit == UNIT_ID)
		writer_print(phrase.text, sizeof(phrase.text), "%ld", value);
	else
		writer_print(phrase.text, sizeof(phrase.text), "%s%s", mark,
			     human_bytes(value).text);
	return phrase;
}

struct phrase grid_clock(const char *time)
{
	const char *clock = time ? strchr(time, 'T') : NULL;
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%.8s UTC", clock ? clock + 1 : "?");
	return phrase;
}

static int wanted_width(const struct sheet *sheet, enum field field, bool has_arrow)
{
	int width = NARROW_COLUMNS;

	if (field == FIELD_TID || field == FIELD_THREADS)
		return NARROW_COLUMNS + has_arrow;
	if (field_specs[field].unit != UNIT_TEXT)
		return FIGURE_COLUMNS;
	for (size_t i = 0; i < sheet->count; i++) {
		int needed = pen_width(sheet->rows[i].texts[field - FIELD_NAME]);

		width = MAX(width, needed);
	}
	return width + (field != FIELD_NAME);
}

/* The last figures give way to the names, until those would take most of the screen. */
static struct layout lay_out(const struct sheet *sheet, enum field order)
{
	struct layout layout = { 0 };
	int names = 0, figures = 0, name_count = 0;

	for (const enum field *field = sheet->view->fields; *field; field++) {
		int width = wanted_width(sheet, *field, *field == order);
		bool is_name = field_specs[*field].unit == UNIT_TEXT;

		layout.fields[layout.count] = *field;
		layout.widths[layout.count++] = width;
		*(is_name ? &names : &figures) += width;
		name_count += is_name;
	}
	int squeezed = MIN(names, COLS * NAMES_PERCENT / 100);

	while (squeezed + figures > COLS && layout.count > name_count + 1) {
		int last = --layout.count;
		/* The column that orders the rows is always shown. */
		int dropped = layout.fields[last] == order ? last - 1 : last;

		figures -= layout.widths[dropped];
		layout.fields[dropped] = layout.fields[last];
		layout.widths[dropped] = layout.widths[last];
	}
	for (; names + figures > COLS && names > 0; names--)
		layout.widths[name_count > 1 && layout.widths[1] > layout.widths[0]]--;
	return layout;
}

static void draw_cell(int y, int x, int width, enum field field, enum ink ink, const char *text)
{
	int indent = field_specs[field].unit == UNIT_TEXT ? field != FIELD_NAME :
							    MAX(width - pen_width(text), 1);

	pen_cell(y, x + indent, width - indent, ink, text);
}

static void draw_titles(const struct sheet *sheet, const struct pane *pane,
			const struct layout *layout, int y)
{
	static const char *const arrows[2][2] = { { "v", "^" }, { "▼", "▲" } };

	pen_cell(y, 0, COLS, INK_BAR, "");
	for (int i = 0, x = 0; i < layout->count; x += layout->widths[i++]) {
		enum field field = layout->fields[i];
		enum unit unit = field_specs[field].unit;
		bool rising = (unit == UNIT_TEXT || unit == UNIT_ID) != pane->reversed;
		char title[32];

		writer_print(title, sizeof(title), "%s%s",
			     field == pane->order ? arrows[pen_has_unicode()][rising] : "",
			     view_title(sheet->view, field));
		draw_cell(y, x, layout->widths[i], field, INK_BAR, title);
	}
}

static void draw_row(const struct sheet_row *row, const struct layout *layout, int y, bool chosen)
{
	if (chosen)
		pen_cell(y, 0, COLS, INK_CURSOR, "");
	for (int i = 0, x = 0; i < layout->count; x += layout->widths[i++]) {
		enum field field = layout->fields[i];
		bool is_name = field_specs[field].unit == UNIT_TEXT;
		bool dull =
			!is_name && (!row->figures[field] || row->figures[field] == FIGURE_NULL);
		enum ink ink = dull ? INK_FAINT : INK_PLAIN;

		draw_cell(y, x, layout->widths[i], field, chosen ? INK_CURSOR : ink,
			  is_name ? row->texts[field - FIELD_NAME] : grid_figure(row, field).text);
	}
}

void grid_draw(const struct sheet *sheet, struct pane *pane, int y, int height)
{
	struct layout layout = lay_out(sheet, pane->order);
	long first = MIN((long)pane->first_shown, (long)sheet->count - height);

	first = MIN(MAX(first, (long)pane->cursor - height + 1), (long)pane->cursor);
	pane->first_shown = MAX(first, 0);
	draw_titles(sheet, pane, &layout, y++);
	for (size_t i = pane->first_shown; i < sheet->count && height-- > 0; i++)
		draw_row(&sheet->rows[i], &layout, y++, i == pane->cursor);
	if (!sheet->count)
		pen_print(y, 0, INK_FAINT,
			  *pane->filter ? "No %s match the filter. Esc drops it." : "No %s.",
			  sheet->view->name);
}
