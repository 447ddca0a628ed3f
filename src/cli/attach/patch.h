/* Puts the library's detours into a process, and takes them out. Only within tracer_run. */
#pragma once

#include "cli/attach/patch_list.h"

/* Reads the list that the library has described, and finds which patches are in place. */
bool patches_read(struct patches *patches, const struct attach_request *request);

/* Makes the trampolines, unless an earlier attach has. Nothing leads to them yet. */
bool patches_prepare(struct patches *patches, struct refusal *why);

/* Stops all other threads for a moment, and writes the patches or the original code. */
bool patches_write(struct patches *patches, bool places, struct refusal *why);
