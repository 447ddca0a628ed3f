/*
 * The one layout of a table for a terminal. Any byte in a cell stays text. Uses no heap, and is
 * safe in a signal handler. If the arena fails, rows are missing and `arena->failed` says so.
 */
#pragma once

#include "base/writer.h"

enum text_fit {
	FIT_FIGURE, /* aligned to the right, and never cut */
	FIT_WHOLE,  /* aligned to the left, and never cut */
	FIT_NAME,   /* may lose its end */
	FIT_CODE,   /* may lose its start, so that a file and line stay */
};

struct text_column {
	const char *title;
	enum text_fit fit;
	int least_width, most_width; /* or 0 */
	int drop_rank;		     /* a narrow line loses the highest first, and never one of 0 */
	bool is_hidden;		     /* it takes its cells, but is not shown */
	int width;		     /* the layout sets it; 0 if the column is not shown */
};

struct text_table {
	struct arena *arena;
	struct text_column *columns;
	size_t column_count;
	int line_width; /* 0 for no limit */
	int indent;	/* of the rows. The first title stays at the margin. */
	bool fills;	/* the first name takes any room that is left of `line_width` */
	bool wraps;	/* a name that does not fit stays whole, and its row goes on below */
	bool colour;	/* the titles are bold */

	const char **cells;
	size_t cell_count;
};

/* Each adds one cell. They come row by row, with one for every column. */
void text_table_add(struct text_table *table, const char *text);
void text_table_format(struct text_table *table, const char *format, ...) PRINTF_LIKE(2);

static inline size_t text_table_row_count(const struct text_table *table)
{
	return table->cell_count / table->column_count;
}

/* Lays the table out, and writes its titles and all its rows. */
void text_table_write(struct writer *out, struct text_table *table);

/* The steps of that, for a caller that puts lines between the rows, or draws the cells itself. */
void text_table_lay_out(struct text_table *table);
void text_table_write_titles(struct writer *out, const struct text_table *table);
void text_table_write_row(struct writer *out, const struct text_table *table, size_t row);

/* Writes a text in exactly `width` columns. */
void text_fit(struct writer *out, const char *text, enum text_fit fit, int width);
