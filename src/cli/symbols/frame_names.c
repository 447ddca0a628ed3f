#include "cli/symbols/frame_names.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "cli/symbols/demangle.h"

enum { LONGEST_TEXT_BYTES = 4096 };

static const char *copy(struct arena *arena, const char *text)
{
	const char *kept = text ? arena_text(arena, text) : NULL;

	cli_must(arena->failed ? NULL : arena);
	return kept;
}

const char *frame_valid_text(struct arena *arena, const char *text)
{
	char valid[4 * LONGEST_TEXT_BYTES + 1];
	struct writer out = writer_fixed(valid, sizeof(valid));

	if (!text || !*text)
		return NULL;
	escape_utf8(&out, text, LONGEST_TEXT_BYTES);
	return copy(arena, valid);
}

struct frame frame_of_symbol(struct arena *arena, const char *symbol, const char *file, int line)
{
	struct frame frame = { .symbol = frame_valid_text(arena, symbol),
			       .file = frame_valid_text(arena, file),
			       .line = file && line > 0 ? line : 0 };

	if (!frame.symbol)
		return frame;
	char *brief = demangle_short(symbol), *full = demangle_full(symbol);

	frame.full_function = frame_valid_text(arena, full);
	frame.function = *brief ? frame_valid_text(arena, brief) : frame.full_function;
	free(brief);
	free(full);
	return frame;
}

/* Takes ":NUMBER" off the end of the text. Returns the number, or 0 if there is none. */
static int cut_number(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || !colon[1] || strlen(colon) > 9 || colon[1 + strspn(colon + 1, "0123456789")])
		return 0;
	*colon = '\0';
	return (int)strtol(colon + 1, NULL, 10);
}

/* V8 writes "JS:*name /path/file.js:LINE:COLUMN". The mark after the colon tells the tier. */
static void split_javascript(struct arena *arena, char *name, struct frame *frame)
{
	int last = cut_number(name), before = cut_number(name);
	char *file = NULL;

	name += strspn(name, "*~^+'");
	for (char *space = name; !file && (space = strchr(space, ' ')); space++)
		if (space[1] == '/' || !strncmp(space, " file:", 6) || !strchr(space + 1, ' '))
			file = space;
	if (file)
		*file++ = '\0';
	frame->function = frame_valid_text(arena, *name ? name : "(anonymous)");
	frame->file =
		frame_valid_text(arena, file && !strncmp(file, "file://", 7) ? file + 7 : file);
	frame->line = !frame->file ? 0 : before ? before : last;
}

/* The JVM writes "void Leak.keep(int)", or only "Leak.keep(int)" before version 17. */
static const char *java_method(const char *name)
{
	const char *arguments = strchr(name, '('), *space = strchr(name, ' ');

	return arguments && space && space < arguments &&
			       memchr(space, '.', (size_t)(arguments - space)) ?
		       space + 1 :
		       name;
}

struct frame frame_of_perf_map(struct arena *arena, const char *name)
{
	static const char *const scripts[] = { "JS:",	  "LazyCompile:", "Function:",
					       "Script:", "Eval:",	  "InterpretedFunction:" };
	struct frame frame = { .symbol = frame_valid_text(arena, name) };

	if (!frame.symbol)
		return frame;
	char *text = cli_must(strdup(frame.symbol)), *file = strstr(text, ":/");

	frame.function = java_method(frame.symbol);
	for (size_t i = 0; i < ARRAY_LENGTH(scripts); i++)
		if (!strncmp(frame.symbol, scripts[i], strlen(scripts[i])))
			split_javascript(arena, text + strlen(scripts[i]), &frame);
	/* CPython's perf trampoline writes "py::name:/path/file.py". */
	if (!strncmp(text, "py::", 4) && file > text + 4) {
		*file = '\0';
		frame.function = copy(arena, text + 4);
		frame.file = copy(arena, file + 1);
	}
	frame.full_function = frame.function;
	free(text);
	return frame;
}

void frame_copy_names(struct arena *arena, struct frame *to, const struct frame *from,
		      bool full_names)
{
	for (; to; to = to->inlined_into, from = from->inlined_into) {
		to->full_function = copy(arena, from->full_function);
		to->function = full_names ? to->full_function : copy(arena, from->function);
		to->symbol = copy(arena, from->symbol);
		to->file = copy(arena, from->file);
		to->directory =
			from->file && *from->file != '/' ? copy(arena, from->directory) : NULL;
		to->line = from->line;
		to->role = ROLE_UNDECIDED;
		to->inlined_into = NULL;
		if (from->inlined_into)
			to->inlined_into = memcpy(cli_must(arena_array(arena, 1, sizeof(*to))), to,
						  sizeof(*to));
	}
}
