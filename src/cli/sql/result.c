#include "cli/sql/result.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/common/cli.h"

struct cell {
	const char *text; /* NULL for SQL's null */
	bool is_number;
};

/* Row 0 holds the names of the columns. */
struct result {
	struct cell *cells;
	size_t row_count;
	size_t row_capacity;
	int column_count;
	struct arena arena;
};

struct sql_format {
	const char *name;
	void (*write)(struct writer *out, struct result *result);
};

static struct cell *row_at(const struct result *result, size_t row)
{
	return &result->cells[row * result->column_count];
}

static struct cell *add_row(struct result *result)
{
	if (result->row_count == result->row_capacity) {
		result->row_capacity = 2 * result->row_capacity + 64;
		result->cells = cli_must(reallocarray(result->cells, result->row_capacity,
						      result->column_count * sizeof(struct cell)));
	}
	return row_at(result, result->row_count++);
}

static struct cell read_blob(struct arena *arena, sqlite3_stmt *statement, int column)
{
	const unsigned char *bytes = sqlite3_column_blob(statement, column);
	size_t length = sqlite3_column_bytes(statement, column), capacity = 2 * length + 3;
	struct writer out = writer_fixed(cli_must(arena_array(arena, capacity, 1)), capacity);

	writer_text(&out, "0x");
	for (size_t i = 0; i < length; i++)
		writer_format(&out, "%02x", bytes[i]);
	return (struct cell){ out.text, false };
}

static struct cell read_cell(struct arena *arena, sqlite3_stmt *statement, int column)
{
	int type = sqlite3_column_type(statement, column);

	if (type == SQLITE_NULL)
		return (struct cell){ 0 };
	if (type == SQLITE_BLOB)
		return read_blob(arena, statement, column);
	/* JSON has no number for infinity. */
	bool is_number = type != SQLITE_TEXT && isfinite(sqlite3_column_double(statement, column));

	return (struct cell){
		arena_text(arena, cli_must((void *)sqlite3_column_text(statement, column))),
		is_number,
	};
}

static bool read_result(struct result *result, sqlite3_stmt *statement)
{
	struct cell *row = add_row(result);
	int code;

	for (int i = 0; i < result->column_count; i++)
		row[i] = (struct cell){
			.text = arena_text(&result->arena,
					   cli_must((void *)sqlite3_column_name(statement, i))),
		};
	while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
		row = add_row(result);
		for (int i = 0; i < result->column_count; i++)
			row[i] = read_cell(&result->arena, statement, i);
	}
	return code == SQLITE_DONE;
}

static const char *shown(struct cell cell)
{
	return cell.text ? cell.text : "NULL";
}

static void widen(int *width, struct cell cell)
{
	int needed = escape_width(shown(cell));

	if (needed > *width)
		*width = needed;
}

static void write_aligned(struct writer *out, struct cell cell, int width)
{
	int padding = width - escape_width(shown(cell));

	writer_repeat(out, ' ', cell.is_number ? padding : 0);
	escape_terminal(out, shown(cell));
	writer_repeat(out, ' ', cell.is_number ? 0 : padding);
}

static void write_rule(struct writer *out, const int *widths, int count)
{
	for (int i = 0; i < count; i++) {
		writer_text(out, "+");
		writer_repeat(out, '-', widths[i] + 2);
	}
	writer_text(out, "+\n");
}

static void write_box(struct writer *out, struct result *result)
{
	int count = result->column_count;
	int *widths = cli_must(arena_array(&result->arena, count, sizeof(*widths)));

	for (size_t row = 0; row < result->row_count; row++)
		for (int i = 0; i < count; i++)
			widen(&widths[i], row_at(result, row)[i]);
	write_rule(out, widths, count);
	for (size_t row = 0; row < result->row_count; row++) {
		for (int i = 0; i < count; i++) {
			writer_text(out, i ? " | " : "| ");
			write_aligned(out, row_at(result, row)[i], widths[i]);
		}
		writer_text(out, " |\n");
		if (row == 0 || row == result->row_count - 1)
			write_rule(out, widths, count);
	}
}

static void write_vertical(struct writer *out, struct result *result)
{
	const struct cell *names = row_at(result, 0);
	int width = 0;

	for (int i = 0; i < result->column_count; i++)
		widen(&width, names[i]);
	for (size_t row = 1; row < result->row_count; row++) {
		writer_repeat(out, '-', width + 1);
		writer_format(out, " row %zu\n", row);
		for (int i = 0; i < result->column_count; i++) {
			writer_repeat(out, ' ', width - escape_width(names[i].text));
			escape_terminal(out, names[i].text);
			writer_text(out, ": ");
			escape_terminal(out, shown(row_at(result, row)[i]));
			writer_text(out, "\n");
		}
	}
}

/* A spreadsheet runs such text as a formula, even in quotes, and some first drop spaces. */
static bool looks_like_formula(const char *text)
{
	text += strspn(text, " \n");
	return *text && strchr("=+-@\t\r", *text);
}

/* Null is an empty field, so empty text needs its quotes. */
static void write_csv_field(struct writer *out, const char *text, bool is_number)
{
	bool is_marked = !is_number && looks_like_formula(text);
	/* Some spreadsheets also split fields at semicolons and tabs. */
	bool quoted = !*text || is_marked || strpbrk(text, ",;\t\"\r\n");

	writer_repeat(out, '"', quoted);
	writer_repeat(out, '\'', is_marked);
	for (; *text; text++)
		writer_repeat(out, *text, *text == '"' ? 2 : 1);
	writer_repeat(out, '"', quoted);
}

static void write_csv(struct writer *out, struct result *result)
{
	struct writer spelled = writer_growing(&result->arena);
	bool terminal = isatty(STDOUT_FILENO);

	for (size_t row = 0; row < result->row_count; row++) {
		for (int i = 0; i < result->column_count; i++) {
			const char *text = row_at(result, row)[i].text;

			if (text && *text && terminal) {
				spelled.length = 0;
				escape_terminal(&spelled, text);
				text = spelled.text;
			}
			if (text)
				write_csv_field(out, text, row_at(result, row)[i].is_number);
			writer_text(out, i + 1 < result->column_count ? "," : "\n");
		}
	}
}

static bool is_among(const char *name, const struct cell *names, int count)
{
	for (int i = 0; i < count; i++)
		if (!strcmp(names[i].text, name))
			return true;
	return false;
}

/* A join repeats names, and a JSON reader would keep only one value of each. */
static void number_repeated_names(struct result *result)
{
	struct cell *names = row_at(result, 0);

	for (int i = 0; i < result->column_count; i++) {
		const char *name = names[i].text;

		for (int number = 2; is_among(names[i].text, names, i); number++) {
			struct writer numbered = writer_growing(&result->arena);

			writer_format(&numbered, "%s_%d", name, number);
			names[i].text = cli_must(numbered.cut ? NULL : numbered.text);
		}
	}
}

static void write_json(struct writer *out, struct result *result)
{
	number_repeated_names(result);
	writer_text(out, "[");
	for (size_t row = 1; row < result->row_count; row++) {
		writer_text(out, row > 1 ? ",\n " : "");
		for (int i = 0; i < result->column_count; i++) {
			struct cell cell = row_at(result, row)[i];

			writer_text(out, i ? "," : "{");
			escape_json(out, row_at(result, 0)[i].text);
			writer_text(out, ":");
			if (cell.text && !cell.is_number)
				escape_json(out, cell.text);
			else
				writer_text(out, cell.text ? cell.text : "null");
		}
		writer_text(out, "}");
	}
	writer_text(out, "]\n");
}

const struct sql_format *sql_format_named(const char *name)
{
	static const struct sql_format formats[] = {
		{ "box", write_box },
		{ "vertical", write_vertical },
		{ "csv", write_csv },
		{ "json", write_json },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
		if (!strcasecmp(name, formats[i].name))
			return &formats[i];
	return NULL;
}

bool sql_result_print(sqlite3_stmt *statement, const struct sql_format *format)
{
	struct result result = { .column_count = sqlite3_column_count(statement) };

	if (result.column_count <= 0)
		return sqlite3_step(statement) == SQLITE_DONE;
	bool answered = read_result(&result, statement);

	if (answered) {
		struct writer out = writer_growing(&result.arena);

		format->write(&out, &result);
		fwrite(cli_must(result.arena.failed ? NULL : out.text), 1, out.length, stdout);
	}
	free(result.cells);
	arena_release(&result.arena);
	return answered;
}
