/* From a TARGET of the profile command to the stacks of a ledger or of jemalloc. */
#pragma once

#include "cli/common/cli.h"
#include "cli/profile/profile.h"

enum source { SOURCE_LEDGER, SOURCE_JEMALLOC, SOURCE_ANY };

/* Whether the name is to be read as a heap profile, rather than as a pid, a ledger or a dump. */
bool source_is_jemalloc_file(const char *name);

/* Returns false after telling the user why. */
bool source_add(struct profile *profile, const char *name, enum source source);
