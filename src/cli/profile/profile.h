/*
 * A heap profile: the stacks of a snapshot as `profile` and pprof show them, perhaps less those of
 * a base. A profile of jemalloc's is read into a snapshot first.
 */
#pragma once

#include "cli/symbols/stack_names.h"
#include "report/line_ranking.h"

struct figure_spec {
	const char *word;  /* for --figure */
	const char *type;  /* in pprof's format; as in Go, so that -inuse_space and the like work */
	const char *title; /* of `profile top` */
	bool is_count;
};

extern const struct figure_spec figure_specs[STACK_FIGURES];

struct profile_options {
	struct name_request names;
	long wait_seconds; /* for a process to write a profile of jemalloc's */
	bool by_line;	   /* each source line is a function of its own */
	bool all_frames;   /* stacks end at the allocator's caller, not at the frame that is charged
			    */
	bool only_mappings;  /* the stacks of the heap are not needed */
	const char *skipped; /* NULL, or prefixes of functions to treat as the allocator's: "a,b" */
	const char *pool;    /* NULL, or the only pool whose stacks count */
};

/* Where stacks came from. */
struct origin {
	struct snapshot snapshot;
	const char *description; /* such as "server [4121], running" */
	int64_t taken_ns;	 /* 0 if not known */
	bool is_ledger;
	bool is_exact;
	int64_t period_bytes; /* the mean distance between samples; 0 if it varies */
	bool has[STACK_FIGURES];
};

struct profile_stack {
	struct frame_walk
		leaf; /* a copy of it walks the frames that count, of which there are some */
	int sign;     /* -1 for a stack of the base */
};

/* What the frames of one function have in common. All text is escaped for a terminal. */
struct function {
	const char *name;   /* or module+0xOFFSET, or a bare address */
	const char *symbol; /* this and the next two are "" if they are not known */
	const char *file;
	const char *module; /* the file name alone */
	int line;	    /* 0 unless each line counts as a function of its own */
	size_t index;
};

/* Set `options` in a zeroed one, fill the origin that profile_next_origin gives, and add it. */
struct profile {
	struct profile_options options;
	struct origin origin, base;
	bool has_base; /* the origin that is added once this is set is subtracted */
	int64_t totals[STACK_FIGURES];
	struct profile_stack *stacks;
	size_t stack_count;
	struct function **functions;
	size_t function_count;
	void *function_tree;
	struct arena arena;
};

static inline struct origin *profile_next_origin(struct profile *profile)
{
	return profile->has_base ? &profile->base : &profile->origin;
}

/* Adds the stacks of that origin, and lists the functions of their frames. */
void profile_add_stacks(struct profile *profile);

/*
 * The same for an origin that has only its snapshot yet, which was read from a ledger or a dump.
 * It prints nothing: a module whose build cannot be found adds to the snapshot's warnings.
 */
void profile_add_ledger(struct profile *profile, const struct target *target);

/* Negative for a stack of the base. */
struct stack_share profile_share(const struct profile_stack *stack, enum stack_figure figure);

/* For a frame that a stack's leaf walks over. */
static inline const struct function *profile_function(const struct frame *frame)
{
	return frame->note;
}

static inline bool profile_has(const struct profile *profile, enum stack_figure figure)
{
	return profile->origin.has[figure] && (!profile->has_base || profile->base.has[figure]);
}

/* A copy that is escaped for a terminal; "" for NULL. */
const char *profile_text(struct profile *profile, const char *text);

void profile_release(struct profile *profile);
