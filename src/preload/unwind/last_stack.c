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

/* On x86-64 a call leaves the return address just below the CFA. Elsewhere only the rule knows. */
#ifdef __x86_64__
enum { FIXED_RETURN_WORDS = -1 };
#else
enum { FIXED_RETURN_WORDS = 0 };
#endif

/* Whether the CFA is found by sp or fp, and all that is saved is at the CFA. It takes one test. */
static ALWAYS_INLINE bool is_plain(struct rule rule)
{
	const union rule_word mask = { { .kind = 7,
					 .cfa_base = 2,
					 .return_in = 7,
					 .fp_in = 6,
					 .return_words = FIXED_RETURN_WORDS } };
	const union rule_word plain = {
		{ .kind = RULE_CALL, .return_in = SAVED_AT_CFA, .return_words = FIXED_RETURN_WORDS }
	};

	_Static_assert(CFA_SP + CFA_FP == 1 && SAVED_IN_REGISTER + SAVED_AT_CFA == 1, "by one bit");
	return !(((union rule_word){ rule }.word ^ plain.word) & mask.word);
}

static ALWAYS_INLINE const uintptr_t *place_at(uintptr_t cfa, int64_t words)
{
	return (const uintptr_t *)(cfa + (uintptr_t)words * WORD_BYTES);
}

static ALWAYS_INLINE const uintptr_t *return_place_of(uintptr_t cfa, struct rule rule)
{
	return place_at(cfa, FIXED_RETURN_WORDS ? FIXED_RETURN_WORDS : rule.return_words);
}

/* A frame needs its frame pointer if it is found by that, or passes it on to one that does. */
static ALWAYS_INLINE struct kept_frame *keep(struct kept_frame *caller, const struct new_frame *new)
{
	struct kept_frame *frame = caller + 1;
	struct kept_word *word = caller->last_word;
	const uintptr_t *place = return_place_of(caller->sp, new->rule);
	bool needs_fp = new->rule.cfa_base &CFA_FP;

	if (unlikely(caller->needs_fp) && new->rule.fp_in & SAVED_AT_CFA)
		*++word = (struct kept_word){ new[1].fp_place, *new[1].fp_place };
	else
		needs_fp |= caller->needs_fp;
	*++word = (struct kept_word){ place, *place };
	frame->sp = new->sp;
	frame->address = new->address;
	frame->hash = hash_add(caller->hash, new->address);
	frame->last_word = word;
	frame->needs_fp = needs_fp;
	if (unlikely(needs_fp))
		frame->flipped_fp = ~*new->fp_place;
	return frame;
}

/* Moves to the caller. Returns false unless all that it reads is on the thread's stack. */
static ALWAYS_INLINE bool step(struct new_frame *frame, struct rule rule, uintptr_t top)
{
	uintptr_t sp = frame->sp;
	uintptr_t cfa =
		(rule.cfa_base & CFA_FP ? *frame->fp_place : sp) + (intptr_t)rule.cfa_offset;
	const uintptr_t *return_place = return_place_of(cfa, rule);

	if (unlikely(cfa > top || cfa % WORD_BYTES || cfa <= sp ||
		     (!FIXED_RETURN_WORDS && (uintptr_t)return_place - sp >= cfa - sp)))
		return false;
	if (rule.fp_in & SAVED_AT_CFA) {
		frame->fp_place = place_at(cfa, rule.fp_words);
		if (unlikely((uintptr_t)frame->fp_place - sp >= cfa - sp))
			return false;
	}
	frame->address = arch_plain_address(*return_place) - 1;
	frame->sp = cfa;
	return true;
}

/* Returns the innermost word that has changed, from this one outwards. */
static ALWAYS_INLINE const struct kept_word *changed_word(const struct kept_word *word)
{
	while (word[0].place[0] == word[0].value && word[-1].place[0] == word[-1].value)
		word -= 2;
	return word - (*word->place == word->value);
}

/* The loader's entry point, which runs the libraries' constructors, may have no table. */
static bool is_outermost(struct rule rule, uintptr_t address, uintptr_t room_bytes)
{
	return rule.kind == RULE_FIRST_FRAME ||
	       (rule.kind == RULE_NO_TABLE && room_bytes < 2 * WORD_BYTES &&
		walk_may_be_code(address));
}

uint64_t last_stack_update_at(struct last_stack *last, struct stack_bounds *bounds,
			      uintptr_t return_address, uintptr_t sp, uintptr_t fp)
{
	if (unlikely(last->salt != rule_cache.salt || !last->innermost))
		forget(last);
	if (unlikely(sp - bounds->low >= bounds->top - bounds->low) &&
	    !stack_memory_at(bounds, sp).is_own)
		return 0;
	struct kept_frame *kept = last->innermost;
	struct new_frame *new = last->found;
	struct new_frame frame = { .sp = sp,
				   .address = arch_plain_address(return_address) - 1,
				   .fp_place = &fp };

	for (;; new ++) {
		new->fp_place = frame.fp_place;
		while (kept->sp < frame.sp)
			kept--;
		if (kept->sp == frame.sp && kept->address == frame.address &&
		    (!kept->needs_fp || kept->flipped_fp == ~*frame.fp_place)) {
			const struct kept_word *word = changed_word(kept->last_word);

			if (word == last->words)
				break;
			while (kept->last_word >= word)
				kept--;
		}
		struct rule rule = rule_cache_find(frame.address);

		if (unlikely(!is_plain(rule))) {
			if (!is_outermost(rule, frame.address, bounds->top - frame.sp))
				return 0;
			kept = last->frames + 1;
			*kept = (struct kept_frame){ frame.sp, frame.address,
						     hash_add(0, frame.address),
						     .last_word = last->words };
			last->innermost = kept;
			break;
		}
		new->sp = frame.sp;
		new->address = frame.address;
		new->rule = rule;
		if (unlikely(new == last->found + LAST_STACK_FRAMES - 1 ||
			     !step(&frame, rule, bounds->top)))
			return 0;
	}
	if (unlikely((new - last->found) + (kept - last->frames) >= LAST_STACK_FRAMES))
		return 0;
	while (new != last->found)
		kept = keep(kept, --new);
	last->innermost = kept;
	return kept->hash;
}

void last_stack_copy(const struct last_stack *last, struct walk *walk)
{
	const struct kept_frame *frame = last->innermost;

	for (walk->depth = 0; frame > last->frames && walk->depth < walk->capacity; frame--) {
		if (walk->stack_pointers)
			walk->stack_pointers[walk->depth] = frame->sp;
		walk->addresses[walk->depth++] = frame->address;
	}
	walk->is_complete = frame == last->frames;
	walk->is_copy = true;
}
