#include "preload/sys/seccomp.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <string.h>

#include "base/os.h"

#ifdef __x86_64__
#define OUR_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OUR_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

struct filter {
	struct filter *older;
	size_t length;
	struct sock_filter code[];
};

static struct filter *_Atomic filters;

static bool jump_is_taken(uint16_t code, uint32_t value, uint32_t operand)
{
	switch (BPF_OP(code)) {
	case BPF_JEQ:
		return value == operand;
	case BPF_JGT:
		return value > operand;
	case BPF_JGE:
		return value >= operand;
	default:
		return value & operand;
	}
}

/* Knows the instructions that filters are made of in practice; any other counts as fatal. */
static uint32_t run(const struct filter *filter, const struct seccomp_data *call)
{
	uint32_t value = 0;

	for (size_t at = 0; at < filter->length; at++) {
		struct sock_filter step = filter->code[at];

		if (step.code == (BPF_RET | BPF_K))
			return step.k;
		if (step.code == (BPF_LD | BPF_W | BPF_ABS) &&
		    step.k <= sizeof(*call) - sizeof(value))
			memcpy(&value, (const char *)call + step.k, sizeof(value));
		else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step.k;
		else if (step.code == (BPF_JMP | BPF_JA))
			at += step.k;
		else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
			at += jump_is_taken(step.code, value, step.k) ? step.jt : step.jf;
		else
			break;
	}
	return SECCOMP_RET_KILL_PROCESS;
}

static bool filters_allow(long number, const long arguments[6])
{
	struct seccomp_data call = { .nr = (int)number, .arch = OUR_ARCHITECTURE };

	memcpy(call.args, arguments, sizeof(call.args));
	for (const struct filter *filter = filters; filter; filter = filter->older) {
		uint32_t action = run(filter, &call) & SECCOMP_RET_ACTION_FULL;

		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
			return false;
	}
	return true;
}

static bool allow_nothing(long number, const long arguments[6])
{
	(void)number;
	(void)arguments;
	return false;
}

static size_t bytes_for(size_t length)
{
	return sizeof(struct filter) + length * sizeof(struct sock_filter);
}

struct filter *seccomp_copy(const struct sock_fprog *program)
{
	/* Programs probe for seccomp with bad pointers. */
	if (!program || os_probe((uintptr_t)program) != 0 || !program->len ||
	    program->len > BPF_MAXINSNS || os_probe((uintptr_t)program->filter) != 0)
		return NULL;
	struct filter *filter = os_map(bytes_for(program->len));

	if (filter) {
		filter->length = program->len;
		memcpy(filter->code, program->filter, program->len * sizeof(*filter->code));
	}
	return filter;
}

void seccomp_obey(struct filter *filter, bool installed)
{
	os_guard_fn *none = NULL;

	if (!installed) {
		if (filter)
			os_unmap(filter, bytes_for(filter->length));
		return;
	}
	if (!filter) {
		os_guard = allow_nothing;
		return;
	}
	filter->older = filters;
	while (!atomic_compare_exchange_weak(&filters, &filter->older, filter))
		;
	atomic_compare_exchange_strong(&os_guard, &none, filters_allow);
}
