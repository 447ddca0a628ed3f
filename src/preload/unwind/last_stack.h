/*
 * Identifies a call stack without walking all of it. A thread's stack differs from its last one in
 * only a few frames. So the walk stops at the first frame that it has seen before, and checks only
 * that each word from which the rest was found is still the same. The result is exactly that of a
 * full walk.
 */
#pragma once

#include "preload/unwind/rule.h"
#include "preload/unwind/walk.h"

/* The registers that a function's caller has at the call. */
struct call_site {
	uintptr_t return_address, sp, fp;
};

/* It is valid for as long as the function that takes it has not returned. */
#define CALL_SITE                                                              \
	((struct call_site){ RETURN_ADDRESS, (uintptr_t)__builtin_dwarf_cfa(), \
			     *(uintptr_t *)__builtin_frame_address(0) })

enum { LAST_STACK_FRAMES = 512 };

struct kept_frame {
	uintptr_t sp, address; /* as in struct walk */
	uint64_t hash;	       /* of this frame and all that are further out */
	/* It matters only with `needs_fp`. Otherwise it may be a pointer, which a scan must not
	 * see. */
	uintptr_t flipped_fp;
	struct kept_word *last_word; /* the words up to here lead to the frames further out */
	bool needs_fp;
};

/* Only one thread uses it, and no signal handler. All zero at first. */
struct last_stack {
	uint64_t salt;
	struct kept_frame *innermost;
	struct kept_frame
		frames[LAST_STACK_FRAMES]; /* outermost first, after one that ends searches */
	struct kept_word {
		const uintptr_t *place;
		uintptr_t value;
	} words[2 * LAST_STACK_FRAMES];
	struct new_frame {
		/* Side by side, these two would be read by one load, which stalls after two stores.
		 */
		uintptr_t sp;
		struct rule rule;
		uintptr_t address;
		const uintptr_t *fp_place; /* where its frame pointer is saved now */
	} found[LAST_STACK_FRAMES];
};

/*
 * Returns a hash of the stack's addresses. Returns 0 if a full walk is needed: for a stack that is
 * not the thread's own, is very deep, or has a signal frame or any other unusual one.
 */
uint64_t last_stack_update_at(struct last_stack *last, struct stack_bounds *bounds,
			      uintptr_t return_address, uintptr_t sp, uintptr_t fp);

/* A struct of this size would be passed through memory. */
static ALWAYS_INLINE uint64_t last_stack_update(struct last_stack *last,
						struct stack_bounds *bounds, struct call_site site)
{
	return last_stack_update_at(last, bounds, site.return_address, site.sp, site.fp);
}

/* Fills in the walk from the last update, which must have returned a hash. */
void last_stack_copy(const struct last_stack *last, struct walk *walk);
