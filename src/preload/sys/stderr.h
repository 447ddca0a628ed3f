/* Writes to the stderr that the program started with. */
#pragma once

#include "base/writer.h"

/* Notes which file stderr is, so that nothing is written if descriptor 2 becomes another file. */
void stderr_remember(void);

/* Duplicates stderr at the start of exit, because some programs close it in an exit handler. */
void stderr_keep(void);

/* Returns 0 or a negative errno value. SIGPIPE and SIGXFSZ must be blocked. */
long stderr_write(const struct writer *text);

/* Writes one line on stderr. It is safe at any time. */
void stderr_complain(const char *format, ...) PRINTF_LIKE(1);
