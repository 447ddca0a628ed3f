/* Writes to the stderr that the program started with. */
#pragma once

#include "base/writer.h"

/* Notes which file stderr is. If the program later gives the number to another, we stay silent. */
void output_remember_stderr(void);

/* At the start of exit: some programs close stderr in an exit handler. */
void output_keep_stderr(void);

/* Returns 0 or a negative errno value. SIGPIPE and SIGXFSZ must be blocked. */
long output_to_stderr(const struct writer *text);

/* One line on stderr, at any time. */
void output_complain(const char *format, ...) PRINTF_LIKE(1);
