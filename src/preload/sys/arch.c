#include "preload/sys/arch.h"

#include <errno.h>
#include <string.h>

#ifdef __x86_64__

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
