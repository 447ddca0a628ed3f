#include "base/text_table.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"

/* Columns are dropped until the names have their width, or this share of the line. */
enum { NAMES_PERCENT = 60 };

enum { FIRST_CELLS = 64, CELL_BYTES = 2048 };

void text_table_add(struct text_table *table, const char *text)
{
	size_t count = table->cell_count;

	if (table->arena->failed)
		return;
	if (!count || (count >= FIRST_CELLS && !(count & (count - 1)))) {
		const char **cells =
			arena_array(table->arena, MAX(2 * count, FIRST_CELLS), sizeof(*cells));

		if (!cells)
			return;
		table->cells = count ? memcpy(cells, table->cells, count * sizeof(*cells)) : cells;
	}
	table->cells[table->cell_count++] = arena_text(table->arena, text);
}

void text_table_format(struct text_table *table, const char *format, ...)
{
	char text[CELL_BYTES];
	struct writer cell = writer_fixed(text, sizeof(text));
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&cell, format, arguments);
	va_end(arguments);
	text_table_add(table, text);
}

static bool can_be_cut(const struct text_column *column)
{
	return column->fit == FIT_NAME || column->fit == FIT_CODE;
}

static int wanted_width(const struct text_table *table, size_t index)
{
	const struct text_column *column = &table->columns[index];
	int width = MAX(column->least_width, 1);

	for (size_t at = index; at < table->cell_count; at += table->column_count)
		width = MAX(width, escape_width(table->cells[at]));
	if (column->most_width && can_be_cut(column))
		width = MIN(width, column->most_width);
	return MAX(width, escape_width(column->title) - (index ? 0 : table->indent));
}

static bool drop_a_column(struct text_table *table, int *other_width)
{
	struct text_column *chosen = NULL;

	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].width &&
		    table->columns[i].drop_rank > (chosen ? chosen->drop_rank : 0))
			chosen = &table->columns[i];
	if (!chosen)
		return false;
	*other_width -= chosen->width + 1;
	chosen->width = 0;
	return true;
}

static bool narrow_widest_name(struct text_table *table)
{
	struct text_column *chosen = NULL;

	for (size_t i = 0; i < table->column_count; i++)
		if (can_be_cut(&table->columns[i]) &&
		    table->columns[i].width > (chosen ? chosen->width : 1))
			chosen = &table->columns[i];
	if (chosen)
		chosen->width--;
	return chosen;
}

void text_table_lay_out(struct text_table *table)
{
	int names = 0, others = table->indent - 1, line = table->line_width;
	struct text_column *first_name = NULL;

	for (size_t i = 0; i < table->column_count; i++) {
		struct text_column *column = &table->columns[i];

		column->width = column->is_hidden ? 0 : wanted_width(table, i);
		if (column->is_hidden)
			continue;
		*(can_be_cut(column) && !column->drop_rank ? &names : &others) += column->width;
		others++;
		if (!first_name && can_be_cut(column))
			first_name = column;
	}
	if (!line)
		return;
	while (MIN(names, line * NAMES_PERCENT / 100) + others > line &&
	       drop_a_column(table, &others))
		continue;
	while (names + others > line && narrow_widest_name(table))
		names--;
	if (table->fills && first_name && first_name->width)
		first_name->width += MAX(line - names - others, 0);
}

void text_fit(struct writer *out, const char *text, enum text_fit fit, int width)
{
	int room = width - escape_width(text);

	if (fit == FIT_FIGURE && room > 0) {
		writer_repeat(out, ' ', room);
		width -= room;
	} else if (fit == FIT_CODE && room < 0 && width > 0) {
		writer_text(out, "~");
		width--;
		while (*text && ((*text & 0xc0) == 0x80 || escape_width(text) > width))
			text++;
	}
	escape_column(out, text, width);
}

/* Padding is held back until more text follows, so that no line ends in spaces. */
static void write_cells(struct writer *out, const struct text_table *table, const char **cells)
{
	int margin = cells ? table->indent : 0, end = table->indent - 1, at = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		const struct text_column *column = &table->columns[i];
		const char *text = cells ? cells[i] : column->title;
		int start = end < table->indent ? margin : end + 1, width = escape_width(text);

		if (!column->width)
			continue;
		end += 1 + column->width;
		if (!width)
			continue;
		if (at > start) {
			writer_text(out, "\n");
			at = 0;
		}
		if (column->fit == FIT_FIGURE)
			start = end - width;
		if (!table->wraps || !cells)
			width = MIN(width, end - start);
		writer_repeat(out, ' ', start - at);
		text_fit(out, text, column->fit, width);
		at = start + width + (start + width > end);
	}
}

void text_table_write_titles(struct writer *out, const struct text_table *table)
{
	writer_text(out, table->colour ? "\033[1m" : "");
	write_cells(out, table, NULL);
	writer_text(out, table->colour ? "\033[m\n" : "\n");
}

void text_table_write_row(struct writer *out, const struct text_table *table, size_t row)
{
	write_cells(out, table, table->cells + row * table->column_count);
	writer_text(out, "\n");
}

void text_table_write(struct writer *out, struct text_table *table)
{
	text_table_lay_out(table);
	text_table_write_titles(out, table);
	for (size_t row = 0; row < text_table_row_count(table); row++)
		text_table_write_row(out, table, row);
}
