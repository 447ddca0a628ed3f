/*
 * On x86-64 a patch covers several instructions, so something may be about to run one of the later
 * ones. On AArch64 it covers one, and there is nothing to do.
 */
#pragma once

#include "cli/attach/patch_list.h"

/* A detour into whose patch a long branch leads, as from a retry loop; or NULL. */
const struct detour *inner_entries_find_branch(const struct patches *patches);

/* Sends a stopped thread, and the returns of its signal handlers, to the trampolines' copies. */
void inner_entries_move_thread(const struct patches *patches, struct tracee *thread);
