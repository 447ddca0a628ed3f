/* The whole picture: the totals, the graph, the chosen view and the line of keys. */
#pragma once

#include "cli/top/ui_state.h"

/* `error` is the command's last error message, or NULL. */
void screen_draw(struct ui_state *ui, const char *error);
