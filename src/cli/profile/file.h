/* `profile top|pprof|folded FILE`: the half of the profile command that reads a heap profile. */
#pragma once

#include "cli/common/cli.h"

/* Whether the word is top, pprof or folded. */
bool profile_file_is_verb(const char *word);

/* The operands are such a word and a file or a pid. Returns the exit status. */
int profile_file_run(const struct invocation *call);
