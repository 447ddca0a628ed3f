#include "cli/top/ui_state.h"

#include <curses.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/writer.h"
#include "cli/common/cli.h"

enum { CONTROL_L = 12, CONTROL_U = 21, ESCAPE = 27, DELETE = 127, FAR = 1 << 24 };

const struct key_help desk_keys[] = {
	{ "1 to 6, Tab", "choose a view" },
	{ "Up, Down, j, k", "move; also PgUp, PgDn, Home and End" },
	{ "Enter", "split the row by event, or an event by pool" },
	{ "Left, Right, <, >", "choose the column to sort by" },
	{ "r", "reverse the order" },
	{ "/", "filter by name or TID" },
	{ "Esc", "drop the filter, or go back" },
	{ "z", "measure CHANGE from now" },
	{ "Space", "pause, or go on" },
	{ "g", "hide or show the graph" },
	{ "q", "quit" },
	{ 0 },
};

static void replace_text(char **place, const char *text)
{
	free(*place);
	*place = text ? cli_must(strdup(text)) : NULL;
}

void desk_init(struct desk *desk)
{
	for (int view = 0; view < VIEWS; view++)
		desk->panes[view].order = views[view].usual_order;
}

struct pane *desk_pane(struct desk *desk)
{
	return desk->opened_key ? &desk->inner_pane : &desk->panes[desk->view];
}

void desk_refresh(struct desk *desk)
{
	struct pane *pane = desk_pane(desk);
	const struct sheet *sheet = &desk->sheet;

	sheet_fill(&desk->sheet, &desk->watch,
		   &(struct sheet_request){ &views[desk->view], desk->opened_key, pane->filter,
					    pane->order, pane->reversed });
	for (size_t i = 0; pane->cursor_key && i < sheet->count; i++)
		if (!strcmp(sheet->rows[i].key, pane->cursor_key))
			pane->cursor = i;
	if (pane->cursor >= sheet->count)
		pane->cursor = sheet->count ? sheet->count - 1 : 0;
}

static void rewind_pane(struct pane *pane)
{
	pane->cursor = pane->first_shown = 0;
	replace_text(&pane->cursor_key, NULL);
}

static size_t moved(size_t place, long steps)
{
	return (long)place + steps < 0 ? 0 : place + steps;
}

static void move_cursor(struct desk *desk, long steps)
{
	struct pane *pane = desk_pane(desk);

	/* Text has no cursor, and scrolls as far as the screen finds lines. */
	if (!desk->sheet.count) {
		pane->first_shown = moved(pane->first_shown, steps);
		return;
	}
	pane->cursor = moved(pane->cursor, steps);
	if (pane->cursor >= desk->sheet.count)
		pane->cursor = desk->sheet.count - 1;
	replace_text(&pane->cursor_key, desk->sheet.rows[pane->cursor].key);
}

static void move_order(struct desk *desk, int step)
{
	const enum field *fields = desk->sheet.view->fields;
	struct pane *pane = desk_pane(desk);
	int place = 0;

	while (fields[place] && fields[place] != pane->order)
		place++;
	if (place + step < 0 || !fields[place + step])
		return;
	pane->order = fields[place + step];
	pane->reversed = false;
	rewind_pane(pane);
}

static void open_row(struct desk *desk)
{
	const struct sheet *sheet = &desk->sheet;

	if (!sheet->view->inner || !sheet->count)
		return;
	const struct sheet_row *row = &sheet->rows[desk_pane(desk)->cursor];
	char name[512];
	struct writer out = writer_fixed(name, sizeof(name));

	writer_text(&out, row->texts[0]);
	if (desk->view == VIEW_THREADS)
		writer_format(&out, " (TID %ld)", row->figures[FIELD_TID]);
	if (desk->view == VIEW_ACCOUNTS)
		writer_format(&out, "@%s", row->texts[1]);
	move_cursor(desk, 0);
	rewind_pane(&desk->inner_pane);
	desk->inner_pane = (struct pane){ .order = sheet->view->inner->usual_order };
	replace_text(&desk->opened_key, row->key);
	replace_text(&desk->opened_name, name);
}

static void choose_view(struct desk *desk, int view)
{
	desk->view = view % VIEWS;
	replace_text(&desk->opened_key, NULL);
}

static void go_back(struct desk *desk)
{
	if (*desk_pane(desk)->filter)
		*desk_pane(desk)->filter = '\0';
	else
		replace_text(&desk->opened_key, NULL);
}

static void edit_filter(struct desk *desk, wint_t key)
{
	char *filter = desk_pane(desk)->filter;
	size_t length = strlen(filter);

	if (key == ESCAPE || key == CONTROL_U) {
		length = 0;
	} else if (key == DELETE || key == '\b') {
		/* A whole character of UTF-8. */
		while (length && (filter[--length] & 0xc0) == 0x80)
			continue;
	} else if (iswprint(key) && length + MB_LEN_MAX < FILTER_BYTES) {
		length += wcrtomb(filter + length, (wchar_t)key, NULL);
	}
	filter[length] = '\0';
	desk->editing_filter = key != ESCAPE && key != '\n';
	rewind_pane(desk_pane(desk));
}

/* Returns the character that means the same, or 0 once the key is dealt with. */
static wint_t press_special(struct desk *desk, wint_t key)
{
	const struct {
		wint_t key;
		long steps;
	} moves[] = {
		{ KEY_UP, -1 },	    { KEY_DOWN, 1 },  { KEY_PPAGE, -desk->page_rows },
		{ KEY_HOME, -FAR }, { KEY_END, FAR }, { KEY_NPAGE, desk->page_rows },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(moves); i++)
		if (key == moves[i].key)
			move_cursor(desk, moves[i].steps);
	if (key == KEY_LEFT || key == KEY_RIGHT)
		move_order(desk, key == KEY_LEFT ? -1 : 1);
	if (key == KEY_BTAB && !desk->editing_filter)
		choose_view(desk, desk->view + VIEWS - 1);
	if (key == KEY_ENTER)
		return '\n';
	return key == KEY_BACKSPACE ? DELETE : 0;
}

static void press_character(struct desk *desk, wint_t key)
{
	if (key >= '1' && key < '1' + VIEWS) {
		choose_view(desk, (int)key - '1');
	} else if (key == '\t') {
		choose_view(desk, desk->view + 1);
	} else if (key == 'j' || key == 'k') {
		move_cursor(desk, key == 'j' ? 1 : -1);
	} else if (key == '<' || key == '>') {
		move_order(desk, key == '>' ? 1 : -1);
	} else if (key == 'r') {
		desk_pane(desk)->reversed ^= true;
		rewind_pane(desk_pane(desk));
	} else if (key == '\n') {
		open_row(desk);
	} else if (key == ESCAPE || key == DELETE || key == '\b') {
		go_back(desk);
	} else if (key == 'z') {
		desk->watch.baseline = desk->watch.latest;
	} else if (key == CONTROL_L) {
		clearok(curscr, true);
	}
	desk->editing_filter = key == '/' && desk->view != VIEW_ALLOCATOR;
	desk->paused ^= key == ' ';
	desk->hiding_graph ^= key == 'g';
	desk->helping = key == '?' || key == 'h';
	desk->leaving = key == 'q';
}

void desk_press(struct desk *desk, wint_t key, bool special)
{
	if (special && key == KEY_RESIZE)
		return;
	if (desk->helping) {
		desk->helping = false;
		return;
	}
	if (special && !(key = press_special(desk, key)))
		return;
	if (desk->editing_filter)
		edit_filter(desk, key);
	else
		press_character(desk, key);
}

void desk_release(struct desk *desk)
{
	for (int view = 0; view < VIEWS; view++)
		free(desk->panes[view].cursor_key);
	free(desk->inner_pane.cursor_key);
	free(desk->opened_key);
	free(desk->opened_name);
	sheet_release(&desk->sheet);
}
