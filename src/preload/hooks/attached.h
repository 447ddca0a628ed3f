/*
 * Starts and ends light mode in a library that was loaded into a running process. The caller has
 * blocked all signals, and redirects the program's calls after the first and before the second.
 */
#pragma once

#include <stdbool.h>

/* `settings` stands for the environment, and ends in NULL. Returns false if there is no ledger. */
bool attached_begin(const char *const *settings);

/* Calls that still reach a hook afterwards are passed on. */
void attached_end(void);

/* Our function for a name that the program imports, or NULL if the name is to be left alone. */
void *attached_hook(const char *name);
