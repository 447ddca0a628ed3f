/* The subcommands, each defined in the file of its name. */
#pragma once

#include "cli/common/cli.h"

extern const struct command run_command;
extern const struct command attach_command, detach_command;
extern const struct command list_command;
extern const struct command explain_command;
extern const struct command leaks_command;
extern const struct command report_command;
extern const struct command top_command;
extern const struct command sql_command;
extern const struct command diff_command;
extern const struct command reset_command;
extern const struct command profile_command;
extern const struct command record_command;
extern const struct command metrics_command;
