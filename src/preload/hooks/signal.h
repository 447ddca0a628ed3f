/* The dump signal. It is taken only from the default, and the program never sees that it was. */
#pragma once

#include <stdbool.h>

void signal_install_dump(void);

bool signal_program_has_had_handler(void);
