/*
 * A program may have copied the address of free, as into a container or an object of ctypes. No
 * relocation leads there, and blocks that are freed through such a copy would look live.
 */
#pragma once

#include "base/attach_format.h"
#include "cli/trace/remote.h"

/*
 * Searches the memory while the process runs. If there are copies, it stops all threads, and
 * switches them as the library has switched the GOTs. Returns that pause, or 0. `used_stack_top` is
 * where the call of the library began, whose dead frames have such addresses too.
 */
int64_t copies_switch(struct remote *remote, const struct attach_request *request,
		      uint64_t used_stack_top);
