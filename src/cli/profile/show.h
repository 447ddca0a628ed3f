/* `profile top|pprof|folded TARGET`: the half of the profile command that shows call stacks. */
#pragma once

#include "cli/common/cli.h"

/* Whether the word is top, pprof or folded. */
bool profile_show_is_verb(const char *word);

/* The operands are such a word and a target. Returns the exit status. */
int profile_show_run(const struct invocation *call);
