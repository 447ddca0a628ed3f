#include "preload/sys/arch.h"

#include <errno.h>
#include <string.h>

#define ASSEMBLY_FUNCTION(name, code)                                              \
	__asm__(".pushsection .text; .balign 16; .globl " #name "; .hidden " #name \
		"; .type " #name ", %function; " #name ": .cfi_startproc;" code    \
		"; .cfi_endproc; .size " #name ", . - " #name "; .popsection")

#ifdef __x86_64__

ASSEMBLY_FUNCTION(arch_call_on_stack, "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
				      "mov %rsp, %rbp; .cfi_def_cfa_register %rbp;"
				      "push %rbx; push %r12; push %r13; push %r14; push %r15;"
				      "push $0x1f80; stmxcsr 4(%rsp); ldmxcsr (%rsp);"
				      "mov %rdx, %rsp; call *%rsi;"
				      "ldmxcsr -44(%rbp); leave; .cfi_def_cfa %rsp, 8; ret");

struct registers arch_registers(const ucontext_t *context, const struct module *libc)
{
	const greg_t *saved = context->uc_mcontext.gregs;
	struct registers found = { .pc = (uintptr_t)saved[REG_RIP],
				   .call = -1,
				   .operation = saved[REG_RSI] };
	const unsigned char *code = (const void *)found.pc;

	if (!module_holds(libc, found.pc))
		return found;
	if (!memcmp(code, "\x0f\x05", 2)) {
		found.call = saved[REG_RAX];
	} else if (!memcmp(code - 2, "\x0f\x05", 2)) {
		found.returned = true;
		found.was_cut_short = saved[REG_RAX] == -EINTR;
		/* The number is gone, but is mostly there to see in "mov $number, %eax". */
		if (code[-7] == 0xb8 && !code[-4] && !code[-3])
			found.call = code[-6] | code[-5] << 8;
	}
	return found;
}

#else

ASSEMBLY_FUNCTION(
	arch_call_on_stack,
	"stp x29, x30, [sp, -176]!; .cfi_def_cfa_offset 176;"
	".cfi_offset x29, -176; .cfi_offset x30, -168;"
	"mov x29, sp; .cfi_def_cfa_register x29;"
	"stp x19, x20, [sp, 32]; stp x21, x22, [sp, 48]; stp x23, x24, [sp, 64];"
	"stp x25, x26, [sp, 80]; stp x27, x28, [sp, 96]; stp d8, d9, [sp, 112];"
	"stp d10, d11, [sp, 128]; stp d12, d13, [sp, 144]; stp d14, d15, [sp, 160];"
	"mrs x3, fpcr; mrs x4, fpsr; stp x3, x4, [sp, 16]; msr fpcr, xzr;"
	"mov sp, x2; blr x1; mov sp, x29;"
	"ldp x3, x4, [sp, 16]; msr fpcr, x3; msr fpsr, x4;"
	"ldp x29, x30, [sp], 176; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30; ret");

struct registers arch_registers(const ucontext_t *context, const struct module *libc)
{
	const uint32_t svc = 0xd4000001;
	const unsigned long long *saved = context->uc_mcontext.regs;
	struct registers found = { .pc = context->uc_mcontext.pc,
				   .call = -1,
				   .operation = (long)saved[1] };
	const uint32_t *code = (const void *)found.pc;

	if (module_holds(libc, found.pc) && (code[0] == svc || code[-1] == svc)) {
		found.call = (long)saved[8];
		found.returned = code[0] != svc;
		found.was_cut_short = found.returned && (long)saved[0] == -EINTR;
	}
	return found;
}

#endif
