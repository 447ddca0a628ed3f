#include "report/paragraph.h"

#include <string.h>

#include "base/escape.h"

enum { PARAGRAPH_BYTES = 2048 };

void paragraph_colour(struct writer *out, const char *colour)
{
	if (colour)
		writer_format(out, "\033[%sm", colour);
}

/* A figure and its unit count as one word, so that no line ends between them. */
static char *end_of_word(char *word)
{
	char *end = strchrnul(word, ' ');

	if (end == word || !*end || end[-1] < '0' || end[-1] > '9')
		return end;
	bool has_prefix = end[1] && strchr("KMGTPE", end[1]) && end[2] == 'i';

	return end[has_prefix ? 3 : 1] == 'B' ? strchrnul(end + 1, ' ') : end;
}

void paragraph_write(struct writer *out, const char *colour, const char *label, const char *format,
		     ...)
{
	char text[PARAGRAPH_BYTES];
	struct writer whole = writer_fixed(text, sizeof(text));
	int column = LABEL_COLUMNS - 1;
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&whole, format, arguments);
	va_end(arguments);
	paragraph_colour(out, colour);
	writer_format(out, "%-*s", column, label);
	paragraph_colour(out, colour ? "" : NULL);
	for (char *word = text, *end; word < text + whole.length; word = end + 1) {
		end = end_of_word(word);
		*end = '\0';
		if (column >= LABEL_COLUMNS && column + 1 + escape_width(word) > SCREEN_COLUMNS) {
			column = LABEL_COLUMNS - 1;
			writer_format(out, "\n%*s", column, "");
		}
		writer_text(out, " ");
		escape_terminal(out, word);
		column += 1 + escape_width(word);
	}
	writer_text(out, "\n");
}
