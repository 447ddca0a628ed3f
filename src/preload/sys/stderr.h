/* Writes to the stderr that the program started with. */
#pragma once

#include "base/writer.h"

/* Notes which file stderr is. If the program later gives the number to another, we stay silent. */
void stderr_remember(void);

/* At the start of exit: some programs close stderr in an exit handler. */
void stderr_keep(void);

/* Returns 0 or a negative errno value. SIGPIPE and SIGXFSZ must be blocked. */
long stderr_write(const struct writer *text);

/* One line on stderr, at any time. */
void stderr_complain(const char *format, ...) PRINTF_LIKE(1);
