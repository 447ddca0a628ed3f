/* Runs the work that stops threads where killing or stopping the command cannot interrupt it. */
#pragma once

#include "cli/trace/refusal.h"

typedef bool tracer_work(void *context, struct refusal *why);

/*
 * Runs `work` with all signals blocked, in a process of its own that shares the caller's memory and
 * descriptors, and waits for it. Whatever it still traces at its end goes on. No other thread of
 * the caller may use the heap meanwhile.
 */
bool tracer_run(tracer_work *work, void *context, struct refusal *why);

/* Ends the tracer after so many seconds, or never for 0. Seizing a thread in exec may not return.
 */
void tracer_limit(unsigned seconds);
