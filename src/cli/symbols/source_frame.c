#include "cli/symbols/source_frame.h"

#include <stdlib.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "cli/symbols/demangle.h"

enum { LONGEST_TEXT_BYTES = 4096 };

const struct source_frames source_frames_unknown = { &(const struct source_frame){ 0 }, 1 };

static const char *copy(struct arena *arena, const char *text)
{
	const char *kept = text ? arena_text(arena, text) : NULL;

	cli_must(arena->failed ? NULL : arena);
	return kept;
}

const char *source_text_keep(struct arena *arena, const char *text)
{
	char valid[4 * LONGEST_TEXT_BYTES + 1];
	struct writer out = writer_fixed(valid, sizeof(valid));

	if (!text || !*text)
		return NULL;
	escape_utf8(&out, text, LONGEST_TEXT_BYTES);
	return copy(arena, valid);
}

struct source_frame source_frame_of_symbol(struct arena *arena, const char *symbol,
					   const char *file, int line)
{
	struct source_frame frame = { .symbol = source_text_keep(arena, symbol),
				      .file = source_text_keep(arena, file),
				      .line = file && line > 0 ? line : 0 };

	if (!frame.symbol)
		return frame;
	char *brief = demangle_short(symbol), *full = demangle_full(symbol);

	frame.full_function = source_text_keep(arena, full);
	frame.function = *brief ? source_text_keep(arena, brief) : frame.full_function;
	free(brief);
	free(full);
	return frame;
}

struct source_frames source_frames_copy(struct arena *arena, struct source_frames frames)
{
	struct source_frame *list = cli_must(arena_array(arena, frames.count, sizeof(*list)));

	for (size_t i = 0; i < frames.count; i++) {
		const struct source_frame *frame = &frames.list[i];

		list[i] = (struct source_frame){ copy(arena, frame->symbol),
						 copy(arena, frame->function),
						 copy(arena, frame->full_function),
						 copy(arena, frame->file), frame->line };
	}
	return (struct source_frames){ list, frames.count };
}
