/* The reverse of json_write_snapshot. */
#pragma once

#include <jansson.h>

#include "base/writer.h"
#include "report/snapshot.h"

/* Unknown tables and columns are passed over, and so are missing ones that a snapshot can spare. */
bool dump_fill_snapshot(struct snapshot *snapshot, const json_t *root, struct writer *why);
