/* Turns addresses into frames, which name a module and an offset and so outlast the process. */
#pragma once

#include "preload/state/process.h"
#include "preload/unwind/walk.h"

/*
 * Converts the scratch's addresses in place, and leaves the library's own frames out. Returns false
 * if it has stopped at a module that another thread is unloading.
 */
bool frames_from_walk(struct process *process, struct scratch *scratch, struct walk *walk);
