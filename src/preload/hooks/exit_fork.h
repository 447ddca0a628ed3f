/* The hooks for a fork and for the end of the process. */
#pragma once

/* Makes the ledger and registers our handlers, unless that has been done. */
void exit_fork_start(void);
