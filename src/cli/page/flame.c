#include "cli/page/flame.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "cli/profile/folded.h"

enum { BUDGET_BYTES = 500000, NAME_LIMIT_BYTES = 300, NUMBER_BYTES = 6 };

struct stack {
	char *frames; /* separated by semicolons */
	int64_t bytes;
};

/* Stacks share most of their frames, so each name is stored once. */
struct frame_names {
	json_t *list;
	json_t *positions;
	size_t spent_bytes; /* roughly what the names and stacks so far take in the page */
};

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

static json_t *position_of(struct frame_names *names, const char *frame)
{
	char name[4 * NAME_LIMIT_BYTES + 1];
	struct writer out = writer_fixed(name, sizeof(name));

	escape_utf8(&out, frame, NAME_LIMIT_BYTES);
	if (!json_object_get(names->positions, name)) {
		json_object_set_new(names->positions, name,
				    json_integer((json_int_t)json_array_size(names->list)));
		json_array_append_new(names->list, json_string(name));
		names->spent_bytes += out.length;
	}
	names->spent_bytes += NUMBER_BYTES;
	return json_object_get(names->positions, name);
}

static json_t *stack_to_json(struct frame_names *names, struct stack stack)
{
	json_t *list = cli_must(json_pack("[I]", (json_int_t)stack.bytes));

	for (const char *frame; (frame = strsep(&stack.frames, ";"));)
		json_array_append(list, position_of(names, frame));
	return list;
}

static json_t *folded_to_json(char *text)
{
	struct frame_names names = { cli_must(json_array()), cli_must(json_object()), 0 };
	json_t *list = cli_must(json_array());
	json_int_t omitted_bytes = 0;
	size_t count = 0;
	struct stack *stacks = split_stacks(text, &count);

	qsort(stacks, count, sizeof(*stacks), larger_first);
	for (size_t i = 0; i < count; i++) {
		if (names.spent_bytes < BUDGET_BYTES)
			json_array_append_new(list, stack_to_json(&names, stacks[i]));
		else
			omitted_bytes += stacks[i].bytes;
	}
	free(stacks);
	json_decref(names.positions);
	return cli_must(json_pack("{so so sI}", "names", names.list, "stacks", list,
				  "omitted_bytes", omitted_bytes));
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
