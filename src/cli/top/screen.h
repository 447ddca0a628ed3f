/* The whole picture: the totals, the graph, the chosen view and the line of keys. */
#pragma once

#include "cli/top/ui_state.h"

/* `complaint` is the command's last error message, or NULL. */
void screen_draw(struct desk *desk, const char *complaint);
