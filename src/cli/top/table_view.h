/* A sheet on the screen, with as many of its columns as fit. */
#pragma once

#include "base/human.h"
#include "cli/top/ui_state.h"

/* Draws the titles on line `y`, and below them up to `height` rows, scrolled to the cursor. */
void grid_draw(const struct sheet *sheet, struct pane *pane, int y, int height);

/* A figure as its column shows it. */
struct phrase grid_figure(const struct sheet_row *row, enum field field);

/* The time of day in one of a snapshot's times. */
struct phrase grid_clock(const char *time);
