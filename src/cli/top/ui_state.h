/* What the user has chosen to look at, and the keys that change it. */
#pragma once

#include <wchar.h>

#include "cli/top/table_model.h"

enum { FILTER_BYTES = 128 };

/* The longest way leads from a pool through an event and a stack to its frames. */
enum { MAX_LEVELS = 3 };

/* A list as the user left it. */
struct pane {
	char filter[FILTER_BYTES];
	enum field order;
	bool reversed;
	size_t cursor;
	char *cursor_key; /* the row that the cursor follows; NULL until it is moved */
	size_t first_shown;
};

/* A row that the user has opened, and the view that it opened into. */
struct level {
	char *key;
	char *name;
	const struct view *view;
	struct pane pane;
};

struct ui_state {
	struct poller poller;
	struct table_model model;
	int view; /* the outermost */
	struct pane panes[VIEWS];
	struct level levels[MAX_LEVELS];
	int level_count;
	int page_rows; /* the screen writes it */
	bool editing_filter;
	bool showing_help;
	bool paused;
	bool hiding_graph;
	bool quitting;
};

struct key_help {
	const char *keys;
	const char *meaning;
};

/* Ends with a NULL. */
extern const struct key_help ui_keys[];

/* For a state that is zeroed apart from its poller. */
void ui_init(struct ui_state *ui);

/* One process has all the views but the last. */
int ui_view_count(const struct ui_state *ui);

/* The view that is shown, and its pane. */
const struct view *ui_view(const struct ui_state *ui);
struct pane *ui_pane(struct ui_state *ui);

/* Fills the table model again, after each reading and each key. */
void ui_refresh(struct ui_state *ui);

/* A character, or with `special` one of the KEY_ codes of curses. */
void ui_press(struct ui_state *ui, wint_t key, bool special);

void ui_release(struct ui_state *ui);
