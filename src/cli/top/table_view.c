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
	bool shows_code;
};

struct phrase table_view_figure(const struct model_row *row, enum field field)
{
	int64_t value = row->figures[field];
	enum unit unit = field_specs[field].unit;
	const char *mark = unit == UNIT_SIGNED_BYTES && value > 0 ? "+" : "";
	struct phrase phrase;

	if (value == FIGURE_NULL)
		return (struct phrase){ "-" };
	if (field == FIELD_ERROR)
		return row->relative_error;
	if (field == FIELD_TREND && !value)
		return (struct phrase){ "steady" };
	if (unit == UNIT_COUNT)
		return human_count(value);
	if (field == FIELD_PEAK && row->peak_error > value / ROUGH_PEAK_DIVISOR)
		mark = terminal_has_unicode() ? "≤" : "<";
	if (field == FIELD_PEAK && row->peak_is_floor)
		mark = terminal_has_unicode() ? "≥" : ">";
	if (unit == UNIT_ID)
		writer_print(phrase.text, sizeof(phrase.text), "%ld", value);
	else
		writer_print(phrase.text, sizeof(phrase.text), "%s%s%s", mark,
			     human_bytes(value).text, field == FIELD_TREND ? "/s" : "");
	return phrase;
}

struct phrase table_view_clock(int64_t time_ns)
{
	struct phrase time = human_time(time_ns);
	const char *clock = time_ns ? strchr(time.text, 'T') : NULL;
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%.8s UTC", clock ? clock + 1 : "?");
	return phrase;
}

static int wanted_width(const struct table_model *model, enum field field, bool has_arrow)
{
	int width = NARROW_COLUMNS;

	if (field_specs[field].columns)
		return field_specs[field].columns + has_arrow;
	if (field_specs[field].unit != UNIT_TEXT)
		return FIGURE_COLUMNS;
	for (size_t i = 0; i < model->count; i++) {
		int needed = terminal_width(model->rows[i].texts[field - FIELD_NAME]);

		width = MAX(width, needed);
	}
	return width + (field != FIELD_NAME);
}

static bool has_any(const struct table_model *model, enum field field)
{
	for (size_t i = 0; i < model->count; i++)
		if (model->rows[i].figures[field] > 0)
			return true;
	return false;
}

/* The column that orders the rows is always shown, and so are growth and inherited bytes. */
static bool must_stay(const struct table_model *model, enum field field, enum field order)
{
	return field == order ||
	       ((field == FIELD_TREND || field == FIELD_INHERITED) && has_any(model, field));
}

static void narrow_widest_name(struct layout *layout, int name_count)
{
	int widest = 0;

	for (int i = 1; i < name_count; i++)
		if (layout->widths[i] > layout->widths[widest])
			widest = i;
	layout->widths[widest]--;
}

/* Drops the last figures to make room for the names, up to NAMES_PERCENT of the width. */
static struct layout lay_out(const struct table_model *model, enum field order)
{
	struct layout layout = { .shows_code = view_shows_code(model->view) };
	int names = 0, figures = 0, name_count = 0;

	for (const enum field *field = model->view->fields; *field; field++) {
		int width = wanted_width(model, *field, *field == order);
		bool is_name = field_specs[*field].unit == UNIT_TEXT;

		if (*field == FIELD_INHERITED && !must_stay(model, *field, order))
			continue;
		layout.fields[layout.count] = *field;
		layout.widths[layout.count++] = width;
		*(is_name ? &names : &figures) += width;
		name_count += is_name;
	}
	int squeezed = MIN(names, COLS * NAMES_PERCENT / 100);

	for (int at = layout.count - 1; squeezed + figures > COLS && at >= name_count; at--) {
		if (must_stay(model, layout.fields[at], order) || layout.count == name_count + 1)
			continue;
		figures -= layout.widths[at];
		layout.count--;
		for (int i = at; i < layout.count; i++) {
			layout.fields[i] = layout.fields[i + 1];
			layout.widths[i] = layout.widths[i + 1];
		}
	}
	for (; names + figures > COLS && names > 0; names--)
		narrow_widest_name(&layout, name_count);
	return layout;
}

static void draw_cell(int y, int x, int width, enum field field, enum style style, const char *text)
{
	int indent = field_specs[field].unit == UNIT_TEXT ? field != FIELD_NAME :
							    MAX(width - terminal_width(text), 1);

	terminal_cell(y, x + indent, width - indent, style, text);
}

static void draw_titles(const struct table_model *model, const struct pane *pane,
			const struct layout *layout, int y)
{
	static const char *const arrows[2][2] = { { "v", "^" }, { "▼", "▲" } };

	terminal_cell(y, 0, COLS, STYLE_BAR, "");
	for (int i = 0, x = 0; i < layout->count; x += layout->widths[i++]) {
		enum field field = layout->fields[i];
		enum unit unit = field_specs[field].unit;
		bool rising = (unit == UNIT_TEXT || unit == UNIT_ID) != pane->reversed;
		char title[32];

		writer_print(title, sizeof(title), "%s%s",
			     field == pane->order ? arrows[terminal_has_unicode()][rising] : "",
			     view_title(model->view, field));
		draw_cell(y, x, layout->widths[i], field, STYLE_BAR, title);
	}
}

static void draw_row(const struct model_row *row, const struct layout *layout, int y, bool chosen)
{
	if (chosen)
		terminal_cell(y, 0, COLS, STYLE_CURSOR, "");
	for (int i = 0, x = 0; i < layout->count; x += layout->widths[i++]) {
		enum field field = layout->fields[i];
		bool is_name = field_specs[field].unit == UNIT_TEXT;
		bool dull =
			!is_name && (!row->figures[field] || row->figures[field] == FIGURE_NULL);
		enum style style = dull ? STYLE_FAINT : STYLE_PLAIN;

		if (chosen)
			style = STYLE_CURSOR;
		/* The end of a function's name says the most, and a source ends in its line. */
		if (layout->shows_code && is_name)
			terminal_cell_end(y, x + (i > 0), layout->widths[i] - (i > 0), style,
					  row->texts[field - FIELD_NAME]);
		else
			draw_cell(y, x, layout->widths[i], field, style,
				  is_name ? row->texts[field - FIELD_NAME] :
					    table_view_figure(row, field).text);
	}
}

void table_view_draw(const struct table_model *model, struct pane *pane, int y, int height)
{
	struct layout layout = lay_out(model, pane->order);
	long first = MIN((long)pane->first_shown, (long)model->count - height);

	first = MIN(MAX(first, (long)pane->cursor - height + 1), (long)pane->cursor);
	pane->first_shown = MAX(first, 0);
	draw_titles(model, pane, &layout, y++);
	for (size_t i = pane->first_shown; i < model->count && height-- > 0; i++)
		draw_row(&model->rows[i], &layout, y++, i == pane->cursor);
	if (!model->count)
		terminal_print(y, 0, STYLE_FAINT,
			       *pane->filter ? "No %s match the filter. Esc drops it." : "No %s.",
			       model->view->name);
}
