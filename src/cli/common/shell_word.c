#include "cli/common/shell_word.h"

#include <ctype.h>
#include <string.h>

#include "base/writer.h"

const char *shell_word(const char *text, struct arena *arena)
{
	struct writer out = writer_growing(arena);
	const char *at = text;

	while (*at && (isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at)))
		at++;
	if (!*at)
		return text;
	writer_text(&out, "'");
	for (at = text; *at; at++)
		writer_text(&out, *at == '\'' ? "'\\''" : (char[]){ *at, '\0' });
	writer_text(&out, "'");
	return out.text;
}
