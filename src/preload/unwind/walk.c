#include "preload/unwind/walk.h"

#include <signal.h>

#include "base/os.h"
#include "preload/sys/arch.h"
#include "preload/sys/image.h"
#include "preload/unwind/rule_cache.h"

enum { WORD_BYTES = sizeof(uintptr_t) };

struct frame {
	uintptr_t address; /* as in struct walk */
	uintptr_t sp, fp;
	uintptr_t link; /* AArch64's link register, in a frame that a signal stopped; otherwise 0 */
	uintptr_t bx;	/* x86-64's rbx, which only a walk that needs it keeps up to date */
};

/* Where the kernel puts the registers, from the stack pointer with which a handler returns. */
#ifdef __x86_64__
#define SAVED(name) offsetof(ucontext_t, uc_mcontext.gregs[name])
enum { CONTEXT_OFFSET = 0, SAVED_PC = SAVED(REG_RIP), SAVED_SP = SAVED(REG_RSP) };
enum { SAVED_FP = SAVED(REG_RBP), SAVED_BX = SAVED(REG_RBX), SAVED_LINK = 0 };

static bool is_signal_return(uintptr_t pc, struct rule rule)
{
	(void)pc;
	return rule.kind == RULE_SIGNAL_FRAME;
}
#else
#define SAVED(name) offsetof(ucontext_t, uc_mcontext.name)
enum { CONTEXT_OFFSET = sizeof(siginfo_t), SAVED_PC = SAVED(pc), SAVED_SP = SAVED(sp) };
enum { SAVED_FP = SAVED(regs[29]), SAVED_LINK = SAVED(regs[30]), SAVED_BX = 0 };

/* Newer kernels have no unwind information for it, so it is known by its two instructions. */
static bool is_signal_return(uintptr_t pc, struct rule rule)
{
	const uint32_t mov_x8_rt_sigreturn = 0xd2801168, svc = 0xd4000001;
	const volatile uint32_t *code = (const void *)pc;

	return rule.kind == RULE_SIGNAL_FRAME ||
	       (rule.kind == RULE_NO_TABLE && pc % sizeof(*code) == 0 && os_probe(pc) == 0 &&
		code[0] == mov_x8_rt_sigreturn && code[1] == svc);
}
#endif

static bool read_context(struct stack_memory *memory, uintptr_t context, struct frame *frame)
{
	return (!SAVED_LINK || stack_memory_read(memory, context + SAVED_LINK, &frame->link)) &&
	       (!SAVED_BX || stack_memory_read(memory, context + SAVED_BX, &frame->bx)) &&
	       stack_memory_read(memory, context + SAVED_FP, &frame->fp) &&
	       stack_memory_read(memory, context + SAVED_SP, &frame->sp) &&
	       stack_memory_read(memory, context + SAVED_PC, &frame->address);
}

static ALWAYS_INLINE bool read_saved(struct stack_memory *memory, const struct frame *frame,
				     uintptr_t cfa, enum saved_in in, int64_t words,
				     uintptr_t *value)
{
	uintptr_t base = likely(in == SAVED_AT_CFA) ? cfa :
			 in == SAVED_AT_FP	    ? frame->fp :
						      frame->sp;

	return stack_memory_read(memory, base + (uintptr_t)words * WORD_BYTES, value);
}

/* Moves to the caller. The stack pointer must rise, so that no walk can go round in a circle. */
static ALWAYS_INLINE bool step(struct stack_memory *memory, struct frame *frame, struct rule rule)
{
	uintptr_t base = rule.cfa_base == CFA_SP ? frame->sp :
			 rule.cfa_base == CFA_BX ? frame->bx :
						   frame->fp;
	uintptr_t cfa = base + (intptr_t)rule.cfa_offset;
	uintptr_t return_address = frame->link;

	if (unlikely(rule.cfa_base == CFA_AT_FP) && !stack_memory_read(memory, cfa, &cfa))
		return false;
	if (unlikely(rule.return_in == SAVED_IN_REGISTER)) {
		if (!return_address || cfa < frame->sp)
			return false;
	} else if (cfa <= frame->sp || !read_saved(memory, frame, cfa, rule.return_in,
						   rule.return_words, &return_address)) {
		return false;
	}
	if (rule.fp_in != SAVED_IN_REGISTER &&
	    (rule.fp_in == SAVED_NOWHERE ||
	     !read_saved(memory, frame, cfa, rule.fp_in, rule.fp_words, &frame->fp)))
		frame->fp = 0;
	frame->address = arch_plain_address(return_address) - 1;
	frame->sp = cfa;
	frame->link = 0;
	return true;
}

/* The value that the caller has in rbx, or 0 if that is not known. */
static uintptr_t callers_bx(struct stack_memory *memory, struct frame frame)
{
	struct rule rule = rule_cache_find(~frame.address);

	if (rule.kind != RULE_CALL)
		return 0;
	if (rule.fp_in == SAVED_IN_REGISTER)
		return frame.bx;
	return step(memory, &frame, rule) ? frame.fp : 0;
}

/* For code without tables, as from a JIT. Its frame pointer is believed only if it is close by. */
static bool has_frame_pointer(const struct frame *frame)
{
	enum { LARGEST_FRAME_BYTES = 16 << 10 };

	return frame->fp - frame->sp < LARGEST_FRAME_BYTES;
}

static const struct rule by_frame_pointer = {
	.kind = RULE_CALL,
	.cfa_base = CFA_FP,
	.cfa_offset = 2 * WORD_BYTES,
	.return_in = SAVED_AT_CFA,
	.return_words = -1,
	.fp_in = SAVED_AT_CFA,
	.fp_words = -2,
};

/*
 * AArch64 keeps the saved frame pointer anywhere in a frame, so a step by it gives only a lower
 * bound for the caller's stack pointer. The caller's own frame pointer and table tell the true one.
 */
static void correct_stack_pointer(struct frame *frame)
{
#ifdef __aarch64__
	struct rule rule = rule_cache_find(frame->address);

	if (rule.kind != RULE_CALL || rule.cfa_base != CFA_SP || !has_frame_pointer(frame))
		return;
	uintptr_t sp = frame->fp - (uintptr_t)rule.fp_words * WORD_BYTES -
		       (rule.fp_in == SAVED_AT_CFA ? (uintptr_t)rule.cfa_offset : 0);

	if ((rule.fp_in == SAVED_AT_CFA || rule.fp_in == SAVED_AT_SP) && sp > frame->sp)
		frame->sp = sp;
#else
	(void)frame;
#endif
}

/* Each program that uses cgo exports this function. */
static NOINLINE bool is_go(uintptr_t address)
{
	struct image image;

	if (image_hold_code(address, &image) != IMAGE_HELD)
		return false;
	bool has_symbol = loader_symbol(image.map, "_cgo_topofstack");

	image_release(&image);
	return has_symbol;
}

/*
 * Go calls C on the thread's stack, from runtime.asmcgocall. That leaves two words in its frame:
 * the goroutine, whose first fields are the bounds of its stack, and how much of that is in use.
 * If they are there and agree with the frame pointer, this moves the frame to that stack.
 */
static NOINLINE bool enter_goroutine(struct stack_memory *memory, struct frame *frame)
{
	enum { LARGEST_STACK_BYTES = 1 << 30 };
	/* On x86-64, older releases of Go leave room below the two words. */
	static const struct {
		uint8_t goroutine, used;
#ifdef __x86_64__
	} places[] = { { 8, 0 }, { 48, 40 } };
#else
	} places[] = { { 0, 8 } };
#endif

	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		uintptr_t goroutine, used, low, high;

		if (!stack_memory_read(memory, frame->sp + places[i].goroutine, &goroutine) ||
		    !stack_memory_read(memory, frame->sp + places[i].used, &used) ||
		    used - 1 >= LARGEST_STACK_BYTES || used % WORD_BYTES)
			continue;
		struct stack_memory fields = { .start = goroutine };

		if (!stack_memory_read(&fields, goroutine, &low) ||
		    !stack_memory_read(&fields, goroutine + WORD_BYTES, &high) ||
		    high - low > LARGEST_STACK_BYTES || used > high - low)
			continue;
		struct frame moved = { .address = frame->address,
				       .sp = high - used,
				       .fp = frame->fp };

#ifdef __aarch64__
		/* Here Go has replaced the frame pointer, but the saved one is just below the
		 * frame. */
		moved.fp = moved.sp -= WORD_BYTES;
#endif
		if (moved.fp - moved.sp < used && has_frame_pointer(&moved)) {
			*frame = moved;
			*memory = (struct stack_memory){ .start = moved.sp };
			return true;
		}
	}
	return false;
}

/* The loader's entry point, which runs the libraries' constructors, may have no table. */
static bool is_at_top(const struct frame *frame, const struct stack_bounds *bounds)
{
	return bounds->top - frame->sp < 2 * WORD_BYTES;
}

/* Returns false if it meets a frame that is found by rbx, and has not followed that register. */
static ALWAYS_INLINE bool try_walk(struct walk *walk, struct stack_bounds *bounds,
				   struct frame frame, bool skips_first, bool follows_bx)
{
	bool is_in_goroutine = false;
	struct stack_memory memory = stack_memory_at(bounds, frame.sp);
	uintptr_t *next = walk->addresses, *end = next + walk->capacity;

	walk->is_complete = walk->has_crossed_signal = false;
	while (next < end && walk_may_be_code(frame.address)) {
		struct rule rule = rule_cache_find(frame.address);

		*next = frame.address;
		if (walk->stack_pointers)
			walk->stack_pointers[next - walk->addresses] = frame.sp;
		next += !skips_first;
		skips_first = false;
		if (unlikely(rule.kind != RULE_CALL)) {
			if (is_signal_return(frame.address + 1, rule)) {
				struct frame interrupted = { 0 };

				walk->has_crossed_signal = true;
				if (!read_context(&memory, frame.sp + CONTEXT_OFFSET, &interrupted))
					break;
				frame = interrupted;
				memory = stack_memory_at(bounds, frame.sp);
				continue;
			}
			walk->is_complete = rule.kind == RULE_FIRST_FRAME ||
					    is_at_top(&frame, bounds) ||
					    (is_in_goroutine && !frame.fp);
			if (walk->is_complete || rule.kind != RULE_NO_TABLE)
				break;
			if (!has_frame_pointer(&frame)) {
				if (is_in_goroutine || !is_go(frame.address) ||
				    !enter_goroutine(&memory, &frame))
					break;
				is_in_goroutine = true;
			}
			if (!step(&memory, &frame, by_frame_pointer))
				break;
			frame.bx = 0;
			correct_stack_pointer(&frame);
			continue;
		}
		if (unlikely(rule.cfa_base == CFA_BX) && !follows_bx)
			return false;
		uintptr_t bx = unlikely(follows_bx) ? callers_bx(&memory, frame) : 0;

		if (!step(&memory, &frame, rule))
			break;
		frame.bx = bx;
	}
	walk->depth = (size_t)(next - walk->addresses);
	return true;
}

/* Following rbx doubles the work, and few stacks need it, so those are walked again. */
static ALWAYS_INLINE void walk_from(struct walk *walk, struct stack_bounds *bounds,
				    struct frame frame, bool skips_first)
{
	for (bool follows_bx = false; !try_walk(walk, bounds, frame, skips_first, follows_bx);)
		follows_bx = true;
}

NOINLINE void walk_from_here(struct walk *walk, struct stack_bounds *bounds)
{
	struct frame own = { 0 };

#ifdef __x86_64__
	__asm__ volatile("mov %%rbx, %3; mov %%rbp, %2; mov %%rsp, %1; lea -1(%%rip), %0"
			 : "=a"(own.address), "=c"(own.sp), "=d"(own.fp), "=S"(own.bx));
#else
	register uintptr_t address __asm__("x9"), sp __asm__("x10"), fp __asm__("x11"),
		link __asm__("x12");

	__asm__ volatile("mov %3, x30; mov %2, x29; mov %1, sp; adr %0, ."
			 : "=r"(address), "=r"(sp), "=r"(fp), "=r"(link));
	own = (struct frame){ address, sp, fp, link, 0 };
#endif
	walk_from(walk, bounds, own, true);
}

void walk_from_signal(struct walk *walk, struct stack_bounds *bounds, const ucontext_t *context)
{
	struct stack_memory memory = { (uintptr_t)context, sizeof(*context), true };
	struct frame interrupted = { 0 };

	read_context(&memory, (uintptr_t)context, &interrupted);
	walk_from(walk, bounds, interrupted, false);
}
