/* A heap profile with names for its addresses, whether it came from a ledger or from jemalloc. */
#pragma once

#include <stdint.h>

#include "cli/profile/figure.h"
#include "cli/symbols/binary.h"

/* All text is valid UTF-8, with control characters spelled out. */
struct function {
	const char *name;   /* or module+0xOFFSET, or a bare address */
	const char *symbol; /* as the linker knows it; "" if there is none */
	const char *file;   /* "" if not known */
	const char *module; /* the file name alone; "" outside any module */
	int line;	    /* 0 unless each line counts as a function of its own */
	size_t index;
};

struct frame {
	const struct function *function;
	int line;
	bool is_skipped; /* the user asked for that */
	bool is_library; /* it is not the user's concern, by the rule of report/user_frame.h */
};

/* A module, and where its code was. */
struct mapping {
	const char *path;
	const char *build_id; /* or NULL */
	uint64_t base;	      /* what is subtracted from an address that has no name */
	uint64_t code_start, code_end, code_offset;
	size_t index;
};

/* An address, and the functions that it is in: more than one where code was inlined. */
struct site {
	uint64_t address;
	const struct mapping *mapping; /* or NULL */
	const struct frame *frames;    /* innermost first */
	size_t frame_count;
	size_t index;
	struct site *outer; /* the same without its first frame, once some stack needs that */
};

struct named_stack {
	struct site **sites; /* innermost first; at least one */
	size_t depth;
	int64_t figures[HEAP_FIGURES]; /* negative for a stack of the base */
	int64_t live_bytes_error;      /* the half-width of a 95% interval; 0 if exact or unknown */
};

struct naming {
	struct binary_search search;
	bool by_line;	 /* each source line is a function of its own */
	bool full_names; /* with template arguments and parameters */
	bool all_frames; /* stacks end at the allocator's caller, not at the user's first frame */
	bool only_mappings;  /* the stacks of the heap are not needed */
	const char *skipped; /* NULL, or prefixes of functions to treat as the allocator's: "a,b" */
	const char *pool;    /* NULL, or the only pool whose stacks count */
};

/* Where the stacks came from. */
struct origin {
	const char *description; /* such as "server [4121], running" */
	int64_t taken_ns;	 /* 0 if not known */
	bool is_ledger;
	bool is_exact;
	int64_t period_bytes; /* the mean distance between samples; 0 if it varies */
	bool has[HEAP_FIGURES];
};

/* Set `naming` in a zeroed one, and add a source to it. */
struct named_profile {
	struct naming naming;
	struct origin origin;
	struct origin base_origin;
	bool has_base; /* the source that is added once this is set is subtracted */
	int64_t totals[HEAP_FIGURES];
	struct named_stack *stacks;
	size_t stack_count;
	struct site **sites;
	size_t site_count;
	struct mapping **mappings;
	size_t mapping_count;
	struct function **functions;
	size_t function_count;
	void *function_tree;
	struct arena arena;
};

/* These four are for the sources. Each copies what it is given. */
void named_set_origin(struct named_profile *profile, struct origin origin);
const struct mapping *named_add_mapping(struct named_profile *profile, struct mapping mapping);
struct site *named_add_site(struct named_profile *profile, const struct mapping *mapping,
			    uint64_t address, struct source_frames frames);
/* Takes the frames off the stack that are skipped, or are not the user's concern. */
void named_add_stack(struct named_profile *profile, struct named_stack stack);

static inline bool named_has(const struct named_profile *profile, enum heap_figure figure)
{
	return profile->origin.has[figure] &&
	       (!profile->has_base || profile->base_origin.has[figure]);
}

void named_release(struct named_profile *profile);
