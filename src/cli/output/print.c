#include "cli/output/print.h"

#include <string.h>
#include <strings.h>

#include "base/append.h"
#include "base/escape.h"
#include "cli/resident/resident.h"
#include "cli/symbols/stack_names.h"
#include "report/json.h"
#include "report/text.h"

bool print_parse_format(const struct command *command, const char *value, bool *json)
{
	*json = value && !strcasecmp(value, "json");
	if (*json || !value || !strcasecmp(value, "text"))
		return true;
	cli_misuse(command, "--format %s is not valid: expected text or json", value);
	return false;
}

static struct writer render(struct arena *arena, const struct snapshot *snapshot, bool json,
			    struct text_style style)
{
	struct writer out = writer_growing(arena);

	if (!json && !snapshot->frames.namer)
		stacks_name((struct snapshot *)snapshot, &(struct name_request){ 0 });
	if (json)
		json_write_snapshot(&out, snapshot);
	else
		text_write_summary(&out, snapshot, style);
	cli_must(arena->failed ? NULL : out.text);
	return out;
}

void print_snapshot_with_details(FILE *stream, const struct snapshot *snapshot,
				 const struct resident_details *details, bool json, bool all_rows)
{
	struct arena arena = { 0 };
	struct text_style style = { cli_use_colour(stream), all_rows, details };
	struct writer out = render(&arena, snapshot, json, style);

	fwrite(out.text, 1, out.length, stream);
	arena_release(&arena);
}

void print_snapshot(FILE *stream, const struct snapshot *snapshot, bool json, bool all_rows)
{
	print_snapshot_with_details(stream, snapshot, NULL, json, all_rows);
}

long print_snapshot_to_file(const char *path, const struct snapshot *snapshot, bool json,
			    bool all_rows)
{
	struct arena arena = { 0 };
	struct writer out =
		render(&arena, snapshot, json, (struct text_style){ .all_rows = all_rows });
	long error = append_to_file(path, true, &out);

	arena_release(&arena);
	return error;
}

void print_name(FILE *stream, const char *name, int columns)
{
	char text[1024];
	struct writer out = writer_fixed(text, sizeof(text));

	escape_column(&out, name, columns);
	fputs(text, stream);
}

void print_heading(FILE *stream, const char *format, ...)
{
	bool colour = cli_use_colour(stream);
	va_list arguments;

	fputs(colour ? "\033[1m" : "", stream);
	va_start(arguments, format);
	vfprintf(stream, format, arguments);
	va_end(arguments);
	fputs(colour ? "\033[m\n" : "\n", stream);
}
