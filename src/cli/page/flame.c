#include "cli/page/flame.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "cli/profile/folded.h"

enum { PROFILE_BYTES = 500000, NAME_LIMIT_BYTES = 400, NUMBER_BYTES = 6 };

struct stack {
	char *frames; /* separated by semicolons */
	int64_t bytes;
};

struct flame flame_begin(int64_t room_bytes)
{
	return (struct flame){ .names = cli_must(json_array()),
			       .positions = cli_must(json_object()),
			       .stacks = cli_must(json_array()),
			       .room_bytes = room_bytes };
}

void flame_add_stack(struct flame *flame, int64_t bytes)
{
	json_array_append_new(flame->stacks, json_pack("[I]", (json_int_t)bytes));
	flame->room_bytes -= 2L * NUMBER_BYTES;
}

void flame_add_frame(struct flame *flame, const char *name)
{
	char text[4 * NAME_LIMIT_BYTES + 1];
	struct writer out = writer_fixed(text, sizeof(text));

	escape_utf8(&out, name, NAME_LIMIT_BYTES);
	if (!json_object_get(flame->positions, text)) {
		json_object_set_new(flame->positions, text,
				    json_integer((json_int_t)json_array_size(flame->names)));
		json_array_append_new(flame->names, json_string(text));
		flame->room_bytes -= (int64_t)out.length;
	}
	flame->room_bytes -= NUMBER_BYTES;
	json_array_append(json_array_get(flame->stacks, json_array_size(flame->stacks) - 1),
			  json_object_get(flame->positions, text));
}

json_t *flame_finish(struct flame *flame)
{
	json_decref(flame->positions);
	return cli_must(json_pack("{so so sI}", "names", flame->names, "stacks", flame->stacks,
				  "omitted_bytes", (json_int_t)flame->omitted_bytes));
}

static int larger_first(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Cuts the text into its lines of "root;...;leaf BYTES". */
static struct stack *split_stacks(char *text, size_t *count)
{
	size_t lines = 1;

	for (const char *end = text; (end = strchr(end, '\n')); end++)
		lines++;
	struct stack *stacks = cli_must(calloc(lines, sizeof(*stacks)));

	for (char *line; (line = strsep(&text, "\n"));) {
		char *space = strrchr(line, ' ');

		if (!space)
			continue;
		*space = '\0';
		stacks[(*count)++] = (struct stack){ line, strtoll(space + 1, NULL, 10) };
	}
	return stacks;
}

static json_t *folded_to_json(char *text)
{
	struct flame flame = flame_begin(PROFILE_BYTES);
	size_t count = 0;
	struct stack *stacks = split_stacks(text, &count);

	qsort(stacks, count, sizeof(*stacks), larger_first);
	for (size_t i = 0; i < count; i++) {
		if (flame_is_full(&flame)) {
			flame.omitted_bytes += (uint64_t)stacks[i].bytes;
			continue;
		}
		flame_add_stack(&flame, stacks[i].bytes);
		for (const char *frame; (frame = strsep(&stacks[i].frames, ";"));)
			flame_add_frame(&flame, frame);
	}
	free(stacks);
	return flame_finish(&flame);
}

json_t *flame_read(const struct profile_place *place)
{
	char *text = NULL;
	size_t length = 0;
	FILE *stream = cli_must(open_memstream(&text, &length));
	bool is_read = folded_write(place, stream);
	json_t *flame = json_null();

	if (fclose(stream) == 0 && is_read)
		flame = folded_to_json(text);
	else
		cli_warn("the page will have no flame graph of that profile");
	free(text);
	return flame;
}
