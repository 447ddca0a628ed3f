/*
 * jemalloc's arena.N.reset and arena.N.destroy discard blocks without a free. Only an arena that
 * the program has made can be treated so, and the blocks that may lie in one have a record each.
 */
#pragma once

#include <stdbool.h>

/*
 * Adds mallctl to the redirects, and returns true, if the program may call jemalloc's. We do not
 * export it, since programs take that name for a sign of jemalloc.
 */
bool arenas_redirect(void);

/* Whether mallocx's flags name such an arena. */
bool arenas_are_own(int flags);
