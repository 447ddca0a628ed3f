/* Delivers a signal to a child at an exact place, by ptrace. For x86-64 only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Runs `work` in a child. The thread that makes call number `skipped_calls` + 1 of the function
 * gets the signal at that function's first instruction. Returns whether there was such a call.
 */
bool signal_at_call(void (*work)(void), uintptr_t function, int skipped_calls, int signal_number,
		    int *wait_status);
