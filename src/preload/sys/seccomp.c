#include "preload/sys/seccomp.h"

#include <errno.h>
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

/* A filter stays listed for ever, because another thread may be running it. */
struct filter {
	struct filter *older;
	seccomp_set bit;
	size_t length;
	struct sock_filter code[];
};

/* Filters past the first 62 share a bit. The last bit stands for a filter that allows nothing. */
enum { SHARED_BIT = 62 };
#define ALLOWS_NOTHING (UINT64_C(1) << 63)

static struct filter *_Atomic filters;
static _Atomic unsigned filter_count;

/* The filters that some thread has, and those that TSYNC has given to every thread. */
static _Atomic seccomp_set of_any_thread, of_every_thread;

/* A thread whose creation we did not see may have any filter. */
static THREAD_LOCAL bool is_known;
static THREAD_LOCAL seccomp_set of_this_thread;

seccomp_set seccomp_of_thread(void)
{
	return of_every_thread | (is_known ? of_this_thread : of_any_thread);
}

void seccomp_inherit(seccomp_set of_creator)
{
	of_this_thread = of_creator;
	is_known = true;
}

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

/* Interprets the BPF that filters use in practice. Any other instruction counts as a denial. */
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
	seccomp_set in_force = seccomp_of_thread();

	memcpy(call.args, arguments, sizeof(call.args));
	for (const struct filter *filter = filters; filter; filter = filter->older) {
		if (!(filter->bit & in_force))
			continue;
		uint32_t action = run(filter, &call) & SECCOMP_RET_ACTION_FULL;

		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
			return false;
	}
	return !(in_force & ALLOWS_NOTHING);
}

/* Returns 0, -EFAULT if a part cannot be read, or another error if it cannot tell. */
static long probe_range(const void *start, size_t bytes)
{
	uintptr_t last = (uintptr_t)start + bytes - sizeof(uint64_t);
	long error = 0;

	for (uintptr_t at = (uintptr_t)start; !error && at < last; at += PAGE_BYTES)
		error = os_probe(at);
	return error ? error : os_probe(last);
}

/* Returns the filter's bit, or 0 if the kernel is sure to refuse the filter too. */
static seccomp_set copy_filter(const struct sock_fprog *program)
{
	/* Programs probe for seccomp with bad pointers. */
	long error = program ? probe_range(program, sizeof(*program)) : -EFAULT;

	if (!error && (!program->len || program->len > BPF_MAXINSNS))
		return 0;
	size_t bytes = error ? 0 : program->len * sizeof(struct sock_filter);

	if (!error)
		error = probe_range(program->filter, bytes);
	struct filter *filter = error ? NULL : os_map(sizeof(*filter) + bytes);

	if (!filter)
		return error == -EFAULT ? 0 : ALLOWS_NOTHING;
	unsigned number = filter_count++;

	filter->bit = UINT64_C(1) << (number < SHARED_BIT ? number : SHARED_BIT);
	filter->length = program->len;
	memcpy(filter->code, program->filter, bytes);
	filter->older = filters;
	while (!atomic_compare_exchange_weak(&filters, &filter->older, filter))
		;
	return filter->bit;
}

struct seccomp_change seccomp_begin(bool is_strict, const struct sock_fprog *program,
				    bool for_every_thread)
{
	seccomp_set bit = is_strict ? ALLOWS_NOTHING : copy_filter(program);
	struct seccomp_change added = { 0 };

	if (!bit)
		return added;
	os_guard = filters_allow;
	if (for_every_thread) {
		/* TSYNC gives the other threads this thread's earlier filters too. */
		seccomp_set all = seccomp_of_thread() | bit;

		added.to_every_thread = all & ~atomic_fetch_or(&of_every_thread, all);
		os_await_calls();
	}
	added.to_any_thread = bit & ~atomic_fetch_or(&of_any_thread, bit);
	added.to_this_thread = bit & ~of_this_thread;
	of_this_thread |= bit;
	return added;
}

void seccomp_undo(struct seccomp_change added)
{
	of_this_thread &= ~added.to_this_thread;
	of_any_thread &= ~added.to_any_thread;
	of_every_thread &= ~added.to_every_thread;
}
