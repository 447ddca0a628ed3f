#include "cli/top/ui_state.h"

#include <curses.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/writer.h"
#include "cli/common/cli.h"

enum { CONTROL_L = 12, CONTROL_U = 21, ESCAPE = 27, DELETE = 127, FAR = 1 << 24 };

const struct key_help ui_keys[] = {
	{ "1 to 9, Tab", "choose a view" },
	{ "Up, Down, j, k", "move; also PgUp, PgDn, Home and End" },
	{ "Enter", "open the row: its events or pools, stacks, then frames" },
	{ "s", "show the stacks of a pool or an event" },
	{ "Left, Right, <, >", "choose the column to sort by; r reverses the order" },
	{ "/", "filter by name, TID or PID" },
	{ "Esc", "drop the filter, or go back" },
	{ "z", "measure CHANGE from now" },
	{ "Space, g", "pause or go on; hide or show the graph" },
	{ "q", "quit" },
	{ 0 },
};

static void replace_text(char **place, const char *text)
{
	free(*place);
	*place = text ? cli_must(strdup(text)) : NULL;
}

void ui_init(struct ui_state *ui)
{
	for (int view = 0; view < VIEWS; view++)
		ui->panes[view].order = views[view].usual_order;
}

int ui_view_count(const struct ui_state *ui)
{
	return ui->poller.latest->tree.merged.tables[TABLE_PROCESSES].count ? VIEWS :
									      VIEW_PROCESSES;
}

static const struct view *view_at(const struct ui_state *ui, int level_count)
{
	return level_count ? ui->levels[level_count - 1].view : &views[ui->view];
}

const struct view *ui_view(const struct ui_state *ui)
{
	return view_at(ui, ui->level_count);
}

struct pane *ui_pane(struct ui_state *ui)
{
	return ui->level_count ? &ui->levels[ui->level_count - 1].pane : &ui->panes[ui->view];
}

void ui_refresh(struct ui_state *ui)
{
	struct pane *pane = ui_pane(ui);
	const struct table_model *model = &ui->model;
	struct model_request request = { .view = ui_view(ui),
					 .filter = pane->filter,
					 .order = pane->order,
					 .reversed = pane->reversed };

	if (ui->level_count) {
		request.outer = view_at(ui, ui->level_count - 1);
		request.opened_key = ui->levels[ui->level_count - 1].key;
	}
	table_model_fill(&ui->model, &ui->poller, &request);
	for (size_t i = 0; pane->cursor_key && i < model->count; i++)
		if (!strcmp(model->rows[i].key, pane->cursor_key))
			pane->cursor = i;
	if (pane->cursor >= model->count)
		pane->cursor = model->count ? model->count - 1 : 0;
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

static void move_cursor(struct ui_state *ui, long steps)
{
	struct pane *pane = ui_pane(ui);

	/* Text has no cursor, and scrolls as far as the screen finds lines. */
	if (!ui->model.count) {
		pane->first_shown = moved(pane->first_shown, steps);
		return;
	}
	pane->cursor = moved(pane->cursor, steps);
	if (pane->cursor >= ui->model.count)
		pane->cursor = ui->model.count - 1;
	replace_text(&pane->cursor_key, ui->model.rows[pane->cursor].key);
}

static void move_order(struct ui_state *ui, int step)
{
	const enum field *fields = ui->model.view->fields;
	struct pane *pane = ui_pane(ui);
	int place = 0;

	while (fields[place] && fields[place] != pane->order)
		place++;
	if (place + step < 0 || !fields[place + step])
		return;
	pane->order = fields[place + step];
	pane->reversed = false;
	rewind_pane(pane);
}

static void open_row(struct ui_state *ui, const struct view *inner)
{
	const struct table_model *model = &ui->model;

	if (!inner || !model->count)
		return;
	const struct model_row *row = &model->rows[ui_pane(ui)->cursor];
	char name[512];
	struct writer out = writer_fixed(name, sizeof(name));

	writer_text(&out, row->texts[0]);
	if (model->view == &views[VIEW_THREADS])
		writer_format(&out, " (TID %ld)", row->figures[FIELD_TID]);
	if (model->view == &views[VIEW_ACCOUNTS])
		writer_format(&out, "@%s", row->texts[1]);
	move_cursor(ui, 0);
	struct level *level = &ui->levels[ui->level_count++];

	*level = (struct level){ .view = inner, .pane.order = inner->usual_order };
	replace_text(&level->key, row->key);
	replace_text(&level->name, name);
}

static void close_level(struct ui_state *ui)
{
	struct level *level = &ui->levels[--ui->level_count];

	free(level->key);
	free(level->name);
	free(level->pane.cursor_key);
}

static void choose_view(struct ui_state *ui, int view)
{
	ui->view = view % ui_view_count(ui);
	while (ui->level_count)
		close_level(ui);
}

static void go_back(struct ui_state *ui)
{
	if (*ui_pane(ui)->filter)
		*ui_pane(ui)->filter = '\0';
	else if (ui->level_count)
		close_level(ui);
}

/* The baseline needs the stacks too, in case the user looks at them later. */
static void measure_from_now(struct ui_state *ui)
{
	unsigned unneeded = view_omissions(ui_view(ui)) & ~OMIT_STACKS;

	if (!ui->paused && poller_lacks(&ui->poller, unneeded))
		poller_advance(&ui->poller, unneeded);
	ui->poller.baseline = ui->poller.latest;
}

static void edit_filter(struct ui_state *ui, wint_t key)
{
	char *filter = ui_pane(ui)->filter;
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
	ui->editing_filter = key != ESCAPE && key != '\n';
	rewind_pane(ui_pane(ui));
}

/* Returns the character that means the same, or 0 once the key is dealt with. */
static wint_t press_special(struct ui_state *ui, wint_t key)
{
	const struct {
		wint_t key;
		long steps;
	} moves[] = {
		{ KEY_UP, -1 },	    { KEY_DOWN, 1 },  { KEY_PPAGE, -ui->page_rows },
		{ KEY_HOME, -FAR }, { KEY_END, FAR }, { KEY_NPAGE, ui->page_rows },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(moves); i++)
		if (key == moves[i].key)
			move_cursor(ui, moves[i].steps);
	if (key == KEY_LEFT || key == KEY_RIGHT)
		move_order(ui, key == KEY_LEFT ? -1 : 1);
	if (key == KEY_BTAB && !ui->editing_filter)
		choose_view(ui, ui->view + ui_view_count(ui) - 1);
	if (key == KEY_ENTER)
		return '\n';
	return key == KEY_BACKSPACE ? DELETE : 0;
}

static void press_character(struct ui_state *ui, wint_t key)
{
	if (key >= '1' && key < '1' + (wint_t)ui_view_count(ui)) {
		choose_view(ui, (int)key - '1');
	} else if (key == '\t') {
		choose_view(ui, ui->view + 1);
	} else if (key == 'j' || key == 'k') {
		move_cursor(ui, key == 'j' ? 1 : -1);
	} else if (key == '<' || key == '>') {
		move_order(ui, key == '>' ? 1 : -1);
	} else if (key == 'r') {
		ui_pane(ui)->reversed ^= true;
		rewind_pane(ui_pane(ui));
	} else if (key == '\n') {
		open_row(ui, ui_view(ui)->inner);
	} else if (key == 's' && view_leads_to_stacks(ui_view(ui))) {
		open_row(ui, &views[VIEW_STACKS]);
	} else if (key == ESCAPE || key == DELETE || key == '\b') {
		go_back(ui);
	} else if (key == 'z') {
		measure_from_now(ui);
	} else if (key == CONTROL_L) {
		clearok(curscr, true);
	}
	ui->editing_filter = key == '/' && ui->view != VIEW_ALLOCATOR;
	ui->paused ^= key == ' ';
	ui->hiding_graph ^= key == 'g';
	ui->showing_help = key == '?' || key == 'h';
	ui->quitting = key == 'q';
}

void ui_press(struct ui_state *ui, wint_t key, bool special)
{
	if (special && key == KEY_RESIZE)
		return;
	if (ui->showing_help) {
		ui->showing_help = false;
		return;
	}
	if (special && !(key = press_special(ui, key)))
		return;
	if (ui->editing_filter)
		edit_filter(ui, key);
	else
		press_character(ui, key);
}

void ui_release(struct ui_state *ui)
{
	for (int view = 0; view < VIEWS; view++)
		free(ui->panes[view].cursor_key);
	while (ui->level_count)
		close_level(ui);
	table_model_release(&ui->model);
}
