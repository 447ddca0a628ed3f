/* What the command and the library agree on to make a copy of a process. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* The digit changes with anything in this file, so that a command never misuses another library. */
#define COPY_FUNCTION heapledger_copy_process_1
#define COPY_AREA heapledger_copy_area_1

/* The copy ends by itself unless it gets the first signal this often, and at the second. */
enum { COPY_LEASE_SECONDS = 2, COPY_KEEP_SIGNAL = SIGURG, COPY_END_SIGNAL = SIGTERM };

struct copy_area {
	/* 0 from the command, and then the copy's id or a negative errno value. */
	_Atomic int64_t result;
	/* The stack protector reads here, since the borrowed thread's TLS may go away. */
	_Alignas(64) char thread_block[256];
	char parent_stack[8 << 10];
	/* It also takes the signal frame with the borrowed thread's registers. */
	char borrowed_stack[32 << 10];
};
