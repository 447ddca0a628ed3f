#pragma once

#include "cli/target/target.h"
#include "cli/tree/members.h"

/* Makes the members from the last snapshot of each process in a dump, or says why it cannot. */
bool from_dump_read(struct tree *tree, struct target *dump);
