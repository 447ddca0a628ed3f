/* What the user has chosen to look at, and the keys that change it. */
#pragma once

#include <wchar.h>

#include "cli/top/table_model.h"

enum { FILTER_BYTES = 128 };

/* A list as the user left it. */
struct pane {
	char filter[FILTER_BYTES];
	enum field order;
	bool reversed;
	size_t cursor;
	char *cursor_key; /* the row that the cursor follows; NULL until it is moved */
	size_t first_shown;
};

struct desk {
	struct watch watch;
	struct sheet sheet;
	int view;
	struct pane panes[VIEWS];
	struct pane inner_pane;
	char *opened_key; /* the row whose inner view is shown, or NULL */
	char *opened_name;
	int page_rows; /* the screen writes it */
	bool editing_filter;
	bool helping;
	bool paused;
	bool hiding_graph;
	bool leaving;
};

struct key_help {
	const char *keys;
	const char *meaning;
};

/* Ends with a NULL. */
extern const struct key_help desk_keys[];

/* For a desk that is zeroed apart from its watch. */
void desk_init(struct desk *desk);

struct pane *desk_pane(struct desk *desk);

/* Makes the sheet anew: after each reading and each key. */
void desk_refresh(struct desk *desk);

/* A character, or with `special` one of the KEY_ codes of curses. */
void desk_press(struct desk *desk, wint_t key, bool special);

void desk_release(struct desk *desk);
