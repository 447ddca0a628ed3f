/* What differs between x86-64 and AArch64: registers, return addresses and floating point. */
#pragma once

#include <ucontext.h>

#include "base/amount.h"
#include "preload/sys/loader.h"

struct registers {
	uintptr_t pc;
	long call;	/* the system call that is to be restarted or has just returned, or -1 */
	long operation; /* its second argument */
	bool returned, was_cut_short;
};

/* The code round `pc` is read only if it is libc's. */
struct registers arch_registers(const ucontext_t *context, const struct module *libc);

/*
 * Calls the function on the stack that ends at `top`, with no floating-point traps and with
 * rounding to nearest. The caller's mode and flags come back afterwards. A scan can unwind through
 * the call, and finds all of the caller's registers on the caller's own stack.
 */
void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

/* Subtracts in place, and returns whether that borrowed. gcc would load and store apart. */
static ALWAYS_INLINE bool arch_subtract(uint64_t *counter, uint64_t change)
{
#ifdef __x86_64__
	bool has_borrowed;

	__asm__("sub %2, %0" : "+m"(*counter), "=@ccb"(has_borrowed) : "r"(change));
	return has_borrowed;
#else
	return __builtin_sub_overflow(*counter, change, counter);
#endif
}

/* The same, but a change of 0 counts as 1. */
static ALWAYS_INLINE bool arch_subtract_at_least_one(uint64_t *counter, uint64_t change)
{
#ifdef __x86_64__
	bool has_borrowed;

	__asm__("cmp $1, %2; sbb %2, %0" : "+m"(*counter), "=@ccb"(has_borrowed) : "r"(change));
	return has_borrowed;
#else
	return arch_subtract(counter, change ? change : 1);
#endif
}

/* one_block in two instructions, where gcc would use four. */
static ALWAYS_INLINE amount arch_one_block(const uint64_t *bytes)
{
#ifdef __x86_64__
	static const amount one = { 1, 0 };
	amount block;

	__asm__("movdqa %1, %0; movhps %2, %0" : "=x"(block) : "m"(one), "m"(*bytes));
	return block;
#else
	return one_block(*bytes);
#endif
}

/* Makes a copy at this point, and no earlier. */
static ALWAYS_INLINE uint64_t arch_copy(uint64_t value)
{
#ifdef __x86_64__
	uint64_t copy;

	__asm__ volatile("mov %1, %0" : "=&r"(copy) : "r"(value));
	return copy;
#else
	return value;
#endif
}

/* Whether the word has any of the mask's bits. gcc would copy it first. */
static ALWAYS_INLINE bool arch_has_any(uintptr_t word, const uintptr_t *mask)
{
#ifdef __x86_64__
	bool has_any;

	__asm__("test %1, %2" : "=@ccnz"(has_any) : "r"(word), "m"(*mask));
	return has_any;
#else
	return word & *mask;
#endif
}

/* A return address without the signature that pointer authentication adds. */
static inline uintptr_t arch_plain_address(uintptr_t word)
{
#ifdef __aarch64__
	register uintptr_t link __asm__("x30") = word;

	/* This is xpaclri, which older processors pass over. */
	__asm__("hint #7" : "+r"(link));
	word = link;
#endif
	return word;
}
