/* Puts Python's frames into a walk. A program without Python pays one look-up for each module. */
#pragma once

#include "preload/python/reader.h"
#include "preload/state/process.h"
#include "preload/sys/image.h"
#include "preload/unwind/walk.h"

/* If it is set, it is called at each walk of a thread that holds the GIL. */
extern void (*_Atomic python_with_gil)(struct process *process, const struct python *python);

/* The interpreter, or NULL. It may have been unloaded since. */
extern const struct python *_Atomic python_in_use __attribute__((visibility("hidden")));

/* It was loaded at startup, so any thread may call it at any time. */
extern _Atomic bool python_is_permanent __attribute__((visibility("hidden")));

/* Adds the thread's Python frames to the hash of its native stack. 0 asks for a full walk. */
static ALWAYS_INLINE uint64_t python_frames_hash(uint64_t hash)
{
	if (likely(!python_in_use) || !hash)
		return hash;
	return python_is_permanent ? python_hash_frames_quickly(python_in_use, hash) : 0;
}

/* The interpreter, if the walk has met it and its frames can be read. Call it only with one in use.
 */
const struct python *python_frames_running(const struct walk *walk);

/* For a module that is held, and whose code is on the stack for the first time in this process. */
void python_frames_note_module(struct process *process, const struct image *image);

/* Replaces each call of the evaluation loop, in the scratch's addresses, by the frames that it
 * runs. */
void python_frames_add(struct process *process, const struct python *python,
		       struct scratch *scratch, struct walk *walk);

/* The stack of the objects whose line is not known, as track/python_reuse.h explains. */
struct stack_handle python_frames_stack_of_reused(struct process *process, ref pool, ref event);
