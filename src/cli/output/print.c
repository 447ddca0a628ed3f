#include "cli/output/print.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "base/append.h"
#include "base/escape.h"
#include "cli/output/explanation.h"
#include "cli/output/scan_text.h"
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

static struct writer render(struct snapshot *snapshot, struct print_request request, bool colour)
{
	struct writer out = writer_growing(&snapshot->arena),
		      headlines = writer_growing(&snapshot->arena);
	struct text_style style = { .colour = colour, .all_rows = request.all_rows };

	if (request.json) {
		stacks_name_all(snapshot, &request.verdict.names);
		json_write_snapshot(&out, snapshot);
	} else {
		explanation_write_headlines(&headlines,
					    verdict_of_process(snapshot, request.verdict), style);
		if (snapshot_scan(snapshot))
			scan_text_write_summary(&headlines, snapshot);
		style.headlines = headlines.text;
		text_write_summary(&out, snapshot, style);
	}
	cli_must(snapshot->arena.failed ? NULL : out.text);
	return out;
}

void print_snapshot(FILE *stream, struct snapshot *snapshot, struct print_request request)
{
	struct writer out = render(snapshot, request, cli_use_colour(stream));

	fwrite(out.text, 1, out.length, stream);
}

long print_snapshot_to_file(const char *path, struct snapshot *snapshot,
			    struct print_request request)
{
	struct writer out = render(snapshot, request, false);

	return append_to_file(path, true, &out);
}

void print_json_line(json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(value);
}

void print_name(FILE *stream, const char *name, int columns)
{
	char text[1024];
	struct writer out = writer_fixed(text, sizeof(text));

	escape_column(&out, name, columns);
	fputs(text, stream);
}
