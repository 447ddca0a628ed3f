/* What a signal leaves in the registers and on the stack, on x86-64 and on AArch64. */
#pragma once

#include <ucontext.h>

#include "preload/sys/loader.h"

struct registers {
	uintptr_t pc, sp;
	uintptr_t link;	  /* the return address, where a leaf function keeps it in a register */
	long call;	  /* the system call that is to be restarted or has just returned, or -1 */
	uintptr_t object; /* its first argument, unless the result has replaced that */
	long operation;	  /* its second argument */
	bool returned, was_cut_short;
};

/* The code round `pc` is read only if it is libc's. */
struct registers arch_registers(const ucontext_t *context, const struct module *libc);

/* A return address without the signature that pointer authentication adds. */
uintptr_t arch_plain_address(uintptr_t word);

/* A word that is in the signal frames of an action with this restorer, or 0 if none is known. */
uintptr_t arch_frame_mark(uintptr_t restorer);
