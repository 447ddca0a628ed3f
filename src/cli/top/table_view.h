/* A table model on the screen, with as many of its columns as fit. */
#pragma once

#include "base/human.h"
#include "cli/top/ui_state.h"

/* Draws the titles on line `y`, and below them up to `height` rows, scrolled to the cursor. */
void table_view_draw(const struct table_model *model, struct pane *pane, int y, int height);

/* A figure as its column shows it. */
struct phrase table_view_figure(const struct model_row *row, enum field field);

/* The time of day in one of a snapshot's times. */
struct phrase table_view_clock(int64_t time_ns);
