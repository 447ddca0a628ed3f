/* Walks the stack with the library's unwinder and with a reference, and compares the frames. */
#pragma once

#include <stdio.h>

#include "preload/unwind/walk.h"

struct comparison {
	long stacks, frames, deepest;
	long complete;
	long signals; /* stacks that crossed a signal frame */
	long cut;     /* stacks whose frames are right, but fewer than the reference's */
	long wrong;
	long short_walks; /* stacks that were also found from the last one */
};

extern struct comparison comparison;

/* Must come first, on the first thread. */
void compare_start(void);

/* The calling thread's. */
struct stack_bounds *compare_bounds(void);

/* Adds to `comparison`, so only one thread may call it at a time. The walk lasts until the next. */
const struct walk *compare_here(void);

/* As one line of JSON. */
void compare_print(FILE *file);
