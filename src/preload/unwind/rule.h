/*
 * How to get from a frame to its caller, at one address. It follows only the program counter, the
 * stack pointer and the frame pointer, so it fits in one word. The CFA (canonical frame address) is
 * DWARF's name for the caller's stack pointer.
 */
#pragma once

#include <stdint.h>

enum rule_kind {
	RULE_NO_TABLE, /* the code has no unwind information */
	RULE_UNUSABLE, /* it is damaged, or needs a register that we do not follow */
	RULE_FIRST_FRAME,
	RULE_SIGNAL_FRAME,
	RULE_CALL,
};

enum cfa_base {
	CFA_SP,	   /* sp + cfa_offset */
	CFA_FP,	   /* fp + cfa_offset */
	CFA_AT_FP, /* the word at fp + cfa_offset, in a function that realigns its stack */
	CFA_BX,	   /* rbx + cfa_offset, in the loader's trampolines */
};

/* Where the caller's value of a register is. */
enum saved_in {
	SAVED_IN_REGISTER,
	SAVED_AT_CFA, /* at CFA + offset */
	SAVED_AT_FP,  /* at fp + offset */
	SAVED_AT_SP,  /* at sp + offset */
	SAVED_NOWHERE,
};

enum { SAVED_OFFSET_BITS = 14 };

/* Saved registers are aligned, so their offsets count words. */
struct rule {
	uint64_t cfa_base : 2;
	uint64_t fp_in : 3;
	uint64_t kind : 3;
	uint64_t return_in : 3;
	int64_t return_words : SAVED_OFFSET_BITS;
	int64_t fp_words : SAVED_OFFSET_BITS;
	int64_t cfa_offset : 25;
};

_Static_assert(sizeof(struct rule) == sizeof(uint64_t), "the cache holds a rule in one word");

/* DWARF's numbers of the registers. */
#ifdef __x86_64__
enum { DWARF_BX = 3, DWARF_FP = 6, DWARF_SP = 7 };
#else
/* No code here needs such a register, so it has a number that no table uses. */
enum { DWARF_BX = 255, DWARF_FP = 29, DWARF_SP = 31 };
#endif
