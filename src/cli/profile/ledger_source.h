/* The stacks of a snapshot, as the source of a heap profile. */
#pragma once

#include "cli/profile/named.h"
#include "cli/target/target.h"

/*
 * The target is the one that the snapshot was read from, or NULL. It prints nothing: a module whose
 * build cannot be found adds to the snapshot's warnings.
 */
void ledger_source_add(struct named_profile *profile, struct snapshot *snapshot,
		       const struct target *target);
