/*
 * Whose the resident pages of a running process are, read from outside. The program does no work
 * for it. It prints nothing, and takes some milliseconds for each resident GiB.
 */
#pragma once

#include "cli/target/target.h"
#include "report/resident_parts.h"

/*
 * Replaces TABLE_RESIDENT by the rows of enum outside_part, and fills resident_details, and
 * resident_bytes in the mappings and in the global row. The snapshot must just have been read from
 * the target, and may omit anything. It returns false unless the process runs in our sight and lets
 * us read its memory map. TABLE_RESIDENT is then as it was, though the global row may have got the
 * present RSS.
 */
bool resident_read(struct target *target, struct snapshot *snapshot);

/*
 * The PSS of any process, or FIGURE_NULL. If one mapping has over QUICK_SMAPS_BYTES resident,
 * asking the kernel would stall the process. Unless the caller insists, the pages are then counted
 * here, which takes root for a process that shares more than a little.
 */
int64_t resident_pss_bytes(int64_t pid, bool insists);
