/*
 * Starts and ends light mode in a library that was loaded into a running process. The caller has
 * blocked all signals.
 */
#pragma once

#include <stdbool.h>

/* Only its first call does anything. `settings` stands for the environment, and ends in NULL. */
void attached_list_detours(const char *const *settings);

/* The detours must have their trampolines by now. Returns false if there is no ledger. */
bool attached_begin(const char *const *settings);

/* Calls that still reach a hook afterwards are passed on. */
void attached_end(void);
