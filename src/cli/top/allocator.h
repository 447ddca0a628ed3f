/* The allocator view: what resident memory is made of, and the allocator's own figures. */
#pragma once

#include "cli/top/ui_state.h"

/* Fills up to `height` lines from line `y`, scrolled as the pane says. */
void allocator_draw(const struct reading *reading, struct pane *pane, int y, int height);
