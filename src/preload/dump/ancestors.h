/* Notes a process's ancestors while they still run, by which a reader finds a whole service. */
#pragma once

#include "preload/state/process.h"

/*
 * The first call writes ANSWER_ANCESTORS, and leaves in process->ancestors the text for a child. It
 * needs 2 KiB of stack, and leaves the work to a later call if the registry lock stays taken.
 */
void ancestors_note(struct process *process);

/* For a child of fork, with its parent's text. */
void ancestors_inherit(struct process *process, const char *of_parent);
