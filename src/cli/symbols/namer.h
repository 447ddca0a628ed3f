/* Finds the names of the addresses of one snapshot. Most views want stack_names.h instead. */
#pragma once

#include "cli/symbols/binary.h"
#include "cli/target/target.h"
#include "report/snapshot.h"

struct namer;

/*
 * The target is the one that the snapshot was read from, or NULL. The search is not copied. Only
 * one namer exists at a time: this waits for another thread's, and a thread must end its own first.
 */
struct namer *namer_begin(struct snapshot *snapshot, const struct target *target,
			  const struct binary_search *search);

/*
 * The names are in the snapshot's arena. They come from the module's file if that is at hand, and
 * otherwise from the snapshot's own frame rows. If neither serves, the snapshot gains a warning.
 */
struct source_frames namer_find(struct namer *namer, struct code_address address);

void namer_end(struct namer *namer);

/* NULL for code that is in no module. */
static inline const struct module_row *module_of_address(const struct snapshot *snapshot,
							 struct code_address address)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;

	return (uint64_t)address.module < snapshot->tables[TABLE_MODULES].count ?
		       &modules[address.module] :
		       NULL;
}
