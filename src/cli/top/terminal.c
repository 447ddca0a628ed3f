#include "cli/top/terminal.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/texts.h"
#include "cli/common/cli.h"

enum { LINE_BYTES = 4096, ESCAPE_WAIT_MS = 50, USUAL_COLOUR = -1 };

static const struct {
	attr_t attributes;
	short colour;
} styles[] = {
	[STYLE_PLAIN] = { A_NORMAL, USUAL_COLOUR }, [STYLE_STRONG] = { A_BOLD, USUAL_COLOUR },
	[STYLE_FAINT] = { A_DIM, USUAL_COLOUR },    [STYLE_BAR] = { A_REVERSE, USUAL_COLOUR },
	[STYLE_CURSOR] = { A_REVERSE, COLOR_CYAN }, [STYLE_GRAPH] = { A_NORMAL, COLOR_CYAN },
	[STYLE_GOOD] = { A_NORMAL, COLOR_GREEN },   [STYLE_ALARM] = { A_BOLD, COLOR_RED },
};

static SCREEN *terminal;
static bool coloured;

bool terminal_open(void)
{
	const char *type = getenv("TERM");

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		cli_fail("top needs a terminal: for a pipe or a file, use 'heapledger report'");
		return false;
	}
	setlocale(LC_CTYPE, "");
	/* With these, ncurses would not follow the terminal's size. */
	unsetenv("COLUMNS");
	unsetenv("LINES");
	terminal = newterm(NULL, stdout, stdin);
	if (!terminal || !tigetstr("cup")) {
		if (terminal)
			terminal_close();
		cli_fail(
			"top cannot draw on a terminal of type '%s': set TERM, to xterm for example",
			or_blank(type));
		return false;
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	set_escdelay(ESCAPE_WAIT_MS);
	curs_set(0);
	coloured = cli_use_colour(stdout) && has_colors() && start_color() == OK &&
		   use_default_colors() == OK;
	for (size_t style = 1; coloured && style < ARRAY_LENGTH(styles); style++)
		init_pair((short)style, styles[style].colour, USUAL_COLOUR);
	return true;
}

void terminal_close(void)
{
	endwin();
	delscreen(terminal);
}

bool terminal_has_unicode(void)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

/* The text itself, or on a terminal without UTF-8 a copy with the other bytes spelled out. */
static const char *spell(char buffer[LINE_BYTES], const char *text)
{
	if (terminal_has_unicode())
		return text;
	struct writer out = writer_fixed(buffer, LINE_BYTES);

	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
		writer_format(&out, *byte < 0x80 ? "%c" : "\\x%02x", *byte);
	return buffer;
}

int terminal_width(const char *text)
{
	char buffer[LINE_BYTES];

	return escape_width(spell(buffer, text));
}

void terminal_fit(int y, int x, int width, enum text_fit fit, enum style style, const char *text)
{
	char buffer[LINE_BYTES], cell[LINE_BYTES];
	struct writer out = writer_fixed(cell, sizeof(cell));

	if (x >= COLS || width <= 0)
		return;
	text_fit(&out, spell(buffer, text), fit, width < COLS - x ? width : COLS - x);
	attrset(styles[style].attributes | (coloured ? COLOR_PAIR(style) : 0));
	mvaddstr(y, x, cell);
}

void terminal_cell(int y, int x, int width, enum style style, const char *text)
{
	terminal_fit(y, x, width, FIT_NAME, style, text);
}

int terminal_print(int y, int x, enum style style, const char *format, ...)
{
	char text[LINE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	int width = terminal_width(text);

	terminal_cell(y, x, width, style, text);
	return x + width;
}
