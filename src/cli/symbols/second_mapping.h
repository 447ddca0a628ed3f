/*
 * A program may map some of its own code a second time, as node does. The loader does not know of
 * that copy, so the ledger has its addresses in no module. The kernel knows, while the process
 * runs.
 */
#pragma once

#include "report/snapshot.h"

struct second_mappings {
	struct code_mapping *list;
	size_t count;
};

/* Fills a zeroed list with the process's executable mappings of the snapshot's modules. */
void second_mappings_read(struct second_mappings *mappings, struct snapshot *snapshot,
			  int64_t running_pid);

/* The module that is mapped at the address, and the position in its file; or NULL. */
const struct module_row *second_mappings_find(const struct second_mappings *mappings,
					      uint64_t address, uint64_t *file_offset);
