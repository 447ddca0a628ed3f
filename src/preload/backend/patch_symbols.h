/* Edits the dynamic symbol tables of loaded modules, in memory. */
#pragma once

#include <stdbool.h>

/*
 * Code that binds straight to libc or jemalloc (RTLD_DEEPBIND, or dlsym on their handle, as in
 * Python's ctypes) would abort on a block with a header, or free a sample or install a seccomp
 * filter unseen. This points their symbol tables at our hooks, so every later look-up finds those.
 * Call it once the backend is resolved, and again while a module is being loaded.
 */
void patch_libc_symbols_if_needed(bool is_loading);

/*
 * Hides our operator new and delete from all later look-ups. In a host without C++, a plugin that
 * defines its own would use those, but ours come first in the search order.
 */
void patch_withdraw_operators(void);
