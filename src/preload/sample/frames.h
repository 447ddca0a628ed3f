/* Turns addresses into frames, which name a module and an offset and so outlast the process. */
#pragma once

#include "preload/state/process.h"
#include "preload/unwind/walk.h"

/*
 * Converts the scratch's addresses in place, and leaves the library's own frames out. Returns false
 * if it has stopped at a module that another thread is unloading.
 */
bool frames_from_walk(struct process *process, struct scratch *scratch, struct walk *walk);

/* A frame of an interpreted language. The names are copied, and cut if they are very long. */
frame_t frames_of_source(struct process *process, struct scratch *scratch, const char *function,
			 const char *file, uint32_t line);
