/* A heap profile with names for its addresses, and without the allocator's own frames. */
#pragma once

#include "base/arena.h"
#include "cli/profile/binary.h"
#include "cli/profile/jemalloc_format.h"

/* All text is valid UTF-8, with control characters spelled out. */
struct function {
	const char *name;   /* or module+0xOFFSET, or a bare address */
	const char *symbol; /* as the linker knows it; "" if there is none */
	const char *file;   /* "" if not known */
	const char *module; /* the file name alone; "" outside any module */
	size_t index;
};

struct frame {
	const struct function *function;
	int line;
};

/* An address, and the functions that it is in: more than one where code was inlined. */
struct site {
	uint64_t address;
	const struct heap_module *module; /* or NULL */
	struct frame *frames;		  /* innermost first */
	size_t frame_count;
};

struct named_stack {
	const struct site **sites; /* innermost first; at least one */
	size_t depth;
	const int64_t *figures;
};

struct named_profile {
	struct heap heap;
	struct timespec written;
	struct named_stack *stacks; /* heap.stack_count of them */
	struct site *sites;	    /* by rising address */
	size_t site_count;
	struct function **functions;
	size_t function_count;
	struct arena arena;
};

struct naming {
	struct binary_search search;
	bool by_line; /* each source line is a function of its own, named "function file:line" */
	const char *skipped; /* NULL, or prefixes of functions to treat as the allocator's: "a,b" */
};

/* Returns false after telling the user why. Release the profile either way. */
bool named_read(struct named_profile *profile, const char *path, const struct naming *naming);

void named_release(struct named_profile *profile);
