/* Gives the stacks of a snapshot that was read from a dump their frames. */
#pragma once

#include <jansson.h>

#include "base/writer.h"
#include "report/snapshot.h"

/* The rows to read as TABLE_STACK_FRAMES from a dump's "shared_frames". */
const json_t *dump_shared_frame_rows(const json_t *shared);

/* Sorts the stacks, and empties that table. `shared` may be NULL. On failure, it says why. */
bool dump_link_stacks(struct snapshot *snapshot, const json_t *shared, struct writer *why);
