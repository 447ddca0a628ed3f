#include "preload/unwind/last_stack.h"

#include "base/memo.h"
#include "base/os.h"
#include "preload/sys/arch.h"
#include "preload/unwind/rule_cache.h"

enum { WORD_BYTES = sizeof(uintptr_t) };

/* The first frame and the first word end every search, so the loops need no other test. */
static NOINLINE void forget(struct last_stack *last)
{
	static const uintptr_t nothing;

	last->salt = rule_cache.salt;
	last->words[0] = (struct kept_word){ &nothing, 1 };
	last->frames[0] = (struct kept_frame){ .sp = UINTPTR_MAX, .last_word = last->words };
	last->innermost = last->frames;
}

static ALWAYS_INLINE bool is_plain(struct rule rule)
{
	return rule.kind == RULE_CALL && rule.cfa_base <= CFA_FP &&
	       rule.return_in == SAVED_AT_CFA && rule.fp_in <= SAVED_AT_CFA;
}

/* A frame needs its frame pointer if it is found by that, or passes it on to one that does. */
static ALWAYS_INLINE struct kept_frame *keep(struct kept_frame *caller, const struct new_frame *new)
{
	struct kept_word *word = caller->last_word;
	bool passes_fp_on = caller->needs_fp && !new->fp_place;

	if (unlikely(caller->needs_fp && new->fp_place))
		*++word = (struct kept_word){ new->fp_place, *new->fp_place };
	if (likely(new->return_place))
		*++word = (struct kept_word){ new->return_place, *new->return_place };
	caller[1] = (struct kept_frame){
		new->sp,	 new->address, hash_add(caller->hash, new->address),
		new->flipped_fp, word,	       new->uses_fp || passes_fp_on
	};
	return caller + 1;
}

/* Finds the caller's registers. Returns false unless all that it reads is on the thread's stack. */
static ALWAYS_INLINE bool step(struct new_frame *new, struct call_site *site, struct rule rule,
			       uintptr_t top)
{
	uintptr_t cfa = (rule.cfa_base == CFA_FP ? site->fp : site->sp) + (intptr_t)rule.cfa_offset;
	uintptr_t return_place = cfa + (uintptr_t)rule.return_words * WORD_BYTES;
	uintptr_t fp_place = cfa + (uintptr_t)rule.fp_words * WORD_BYTES;
	uintptr_t room = top - site->sp;

	if (unlikely(cfa - site->sp - 1 >= room || cfa % WORD_BYTES ||
		     return_place - site->sp >= room))
		return false;
	new->uses_fp = rule.cfa_base == CFA_FP;
	new->return_place = (const uintptr_t *)return_place;
	new->fp_place = NULL;
	if (rule.fp_in == SAVED_AT_CFA) {
		if (unlikely(fp_place - site->sp >= room))
			return false;
		new->fp_place = (const uintptr_t *)fp_place;
		site->fp = *new->fp_place;
	}
	site->return_address = *new->return_place;
	site->sp = cfa;
	return true;
}

uint64_t last_stack_update(struct last_stack *last, struct stack_bounds *bounds,
			   struct call_site site)
{
	if (unlikely(last->salt != rule_cache.salt || !last->innermost))
		forget(last);
	if (unlikely(site.sp - bounds->low >= bounds->top - bounds->low) &&
	    !stack_memory_at(bounds, site.sp).is_own)
		return 0;
	struct kept_frame *kept = last->innermost;
	struct new_frame *new = last->found;

	for (;; new ++) {
		uintptr_t address = arch_plain_address(site.return_address) - 1;

		while (kept->sp < site.sp)
			kept--;
		if (kept->sp == site.sp && kept->address == address &&
		    (!kept->needs_fp || kept->flipped_fp == ~site.fp)) {
			const struct kept_word *word = kept->last_word;

			while (word[0].place[0] == word[0].value &&
			       word[-1].place[0] == word[-1].value)
				word -= 2;
			word -= *word->place == word->value;
			if (word == last->words)
				break;
			while (kept->last_word >= word)
				kept--;
		}
		struct rule rule = rule_cache_find(address);

		if (unlikely(new == last->found + LAST_STACK_FRAMES - 1))
			return 0;
		new->sp = site.sp;
		new->address = address;
		new->flipped_fp = ~site.fp;
		/* The loader's entry point, which runs the libraries' constructors, may have no
		 * table. */
		if (unlikely(rule.kind == RULE_FIRST_FRAME ||
			     (rule.kind == RULE_NO_TABLE &&
			      bounds->top - site.sp < 2 * WORD_BYTES))) {
			*new ++ = (struct new_frame){ .sp = site.sp, .address = address };
			kept = last->frames;
			break;
		}
		if (unlikely(!is_plain(rule) || !step(new, &site, rule, bounds->top)))
			return 0;
	}
	if (unlikely((new - last->found) + (kept - last->frames) >= LAST_STACK_FRAMES))
		return 0;
	while (new != last->found)
		kept = keep(kept, --new);
	last->innermost = kept;
	return kept->hash;
}
