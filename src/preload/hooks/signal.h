/*
 * The signal that dumps a summary. We handle it only while the program leaves it at SIG_DFL, and
 * the hooks report SIG_DFL in place of our handler.
 */
#pragma once

#include <stdbool.h>

void signal_install_dump(void);

bool signal_program_has_had_handler(void);

/* For a program that ran before we could see its handlers. */
void signal_assume_handlers(void);
