#include "cli/top/table_view.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "base/text_table.h"
#include "base/writer.h"
#include "cli/top/terminal.h"

enum { FIGURE_COLUMNS = 9, NARROW_COLUMNS = 8, ROUGH_PEAK_DIVISOR = 100 };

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
	if (row->is_estimate && (field == FIELD_LIVE || field == FIELD_PEAK))
		mark = "~";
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

/* It comes from all rows and the kind of figure, so that no column moves from one reading to the
 * next. */
static int wanted_width(const struct table_model *model, enum field field)
{
	int width = NARROW_COLUMNS;

	if (field_specs[field].unit != UNIT_TEXT)
		return field_specs[field].columns ? field_specs[field].columns : FIGURE_COLUMNS;
	for (size_t i = 0; i < model->count; i++)
		width = MAX(width, terminal_width(model->rows[i].texts[field - FIELD_NAME]));
	return width;
}

static bool has_any(const struct table_model *model, enum field field)
{
	for (size_t i = 0; i < model->count; i++)
		if (model->rows[i].figures[field] > 0)
			return true;
	return false;
}

/* The column that orders the rows is always shown, and so are growth and inherited bytes. */
static struct text_column column_of(const struct table_model *model, const struct pane *pane,
				    int place, struct phrase *title)
{
	static const char *const arrows[2][2] = { { "v", "^" }, { "▼", "▲" } };
	enum field field = model->view->fields[place];
	enum unit unit = field_specs[field].unit;
	bool rising = (unit == UNIT_TEXT || unit == UNIT_ID) != pane->reversed;
	bool stays = unit == UNIT_TEXT || field == pane->order ||
		     ((field == FIELD_TREND || field == FIELD_INHERITED) && has_any(model, field));
	/* The end of a function's name says the most, and a source ends in its line. */
	enum text_fit name_fit = view_shows_code(model->view) ? FIT_CODE : FIT_NAME;

	writer_print(title->text, sizeof(title->text), "%s%s",
		     field == pane->order ? arrows[terminal_has_unicode()][rising] : "",
		     view_title(model->view, field));
	return (struct text_column){ .title = title->text,
				     .fit = unit == UNIT_TEXT ? name_fit : FIT_FIGURE,
				     .least_width = wanted_width(model, field),
				     .drop_rank = stays ? 0 : place,
				     .is_hidden = field == FIELD_INHERITED && !stays };
}

/* Without a row, it draws the titles. */
static void draw_line(const struct table_model *model, const struct text_column *columns,
		      const struct model_row *row, int y, enum style style)
{
	terminal_cell(y, 0, COLS, style, "");
	for (int i = 0, x = 0; model->view->fields[i]; i++) {
		enum field field = model->view->fields[i];
		const struct text_column *column = &columns[i];

		if (!column->width)
			continue;
		if (!row)
			terminal_fit(y, x, column->width, column->fit, style, column->title);
		else if (column->fit != FIT_FIGURE)
			terminal_fit(y, x, column->width, column->fit, style,
				     row->texts[field - FIELD_NAME]);
		else
			terminal_fit(y, x, column->width, FIT_FIGURE,
				     style == STYLE_PLAIN && (!row->figures[field] ||
							      row->figures[field] == FIGURE_NULL) ?
					     STYLE_FAINT :
					     style,
				     table_view_figure(row, field).text);
		x += column->width + 1;
	}
}

void table_view_draw(const struct table_model *model, struct pane *pane, int y, int height)
{
	struct text_column columns[FIELD_COUNT];
	struct phrase titles[FIELD_COUNT];
	struct text_table table = { .columns = columns, .line_width = COLS };
	long first = MIN((long)pane->first_shown, (long)model->count - height);

	for (int i = 0; model->view->fields[i]; i++)
		columns[table.column_count++] = column_of(model, pane, i, &titles[i]);
	text_table_lay_out(&table);
	first = MIN(MAX(first, (long)pane->cursor - height + 1), (long)pane->cursor);
	pane->first_shown = MAX(first, 0);
	draw_line(model, columns, NULL, y++, STYLE_BAR);
	for (size_t i = pane->first_shown; i < model->count && height-- > 0; i++)
		draw_line(model, columns, &model->rows[i], y++,
			  i == pane->cursor ? STYLE_CURSOR : STYLE_PLAIN);
	if (!model->count)
		terminal_print(y, 0, STYLE_FAINT,
			       *pane->filter ? "No %s match the filter. Esc drops it." : "No %s.",
			       model->view->name);
}
