/*
 * A stop makes a call such as a blocking write return what it has done so far, which a program
 * without signals does not expect. The tracer sends such a thread to this code, which repeats the
 * call for the rest and goes back with the sum. It needs no tracer.
 * The library exports it, and the command copies it into a process that has no library.
 */
#pragma once

/* The digit changes with the registers that it takes, which registers_divert sets. */
#define FINISH_CALL heapledger_finish_call_1

/* With either added to the result so far, it first calls getsockopt and ppoll. */
#define FINISH_AWAITS_ROOM (1L << 32)
#define FINISH_AWAITS_DATA (1L << 33)

/* The linker defines the last two round the code. */
extern const char FINISH_CALL[], __start_finish_call[], __stop_finish_call[];
