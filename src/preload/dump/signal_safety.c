#include "preload/dump/signal_safety.h"

#include <linux/futex.h>
#include <signal.h>
#include <string.h>

#include "base/os.h"
#include "preload/backend/header.h"
#include "preload/backend/resolve.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/arch.h"

enum {
	KERNEL_SIGNALS = 64,
	KERNEL_SET_BYTES = KERNEL_SIGNALS / 8,
	/* How deep the allocator's calls into libc and the unwinder can go. */
	CALLEE_STACK_BYTES = 2048,
	HANDLER_STACK_BYTES = 256 << 10,
	DEEPEST_STACK_BYTES = 1 << 20,
};

extern void *__libc_stack_end;

static pthread_t first_thread;

static __attribute__((constructor)) void note_first_thread(void)
{
	first_thread = pthread_self();
}

/*
 * Conditions, semaphores and joins wait this way; locks do not. Of those, only a join is not
 * private, and jemalloc joins its background threads under a lock.
 */
static bool is_idle_wait(const struct registers *registers)
{
	if ((registers->operation & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
		return false;
	if (registers->operation & FUTEX_PRIVATE_FLAG || !backend.mallctl)
		return true;
	uintptr_t routine = tls_routine_of_thread_at(registers->object);

	return routine && !module_holds(&backend.code, routine);
}

/* In a system call that no allocator makes while it holds a lock. */
static bool is_idle(const struct registers *registers)
{
	static const long calls[] = {
		SYS_accept, SYS_accept4,    SYS_recvfrom,    SYS_recvmsg,  SYS_sendto,
		SYS_readv,  SYS_wait4,	    SYS_waitid,	     SYS_flock,	   SYS_kill,
		SYS_tgkill, SYS_ppoll,	    SYS_epoll_pwait, SYS_pselect6, SYS_clock_nanosleep,
#ifdef SYS_poll
		SYS_poll,   SYS_epoll_wait,
#endif
	};

	if (registers->was_cut_short || (registers->call == SYS_read && !registers->returned))
		return true;
	if (registers->call == SYS_futex)
		return is_idle_wait(registers);
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
		if (registers->call == calls[i])
			return true;
	return false;
}

/*
 * The top of the thread's own stack, or 0 if `sp` may be on another, such as a coroutine's. What
 * lies beyond a stack must not be read, since another thread may unmap it at any moment.
 */
static uintptr_t stack_top(uintptr_t sp)
{
	if (!first_thread || pthread_self() == first_thread) {
		uintptr_t end = (uintptr_t)__libc_stack_end;

		return end - sp < DEEPEST_STACK_BYTES ? end : 0;
	}
	/* Any other thread has its descriptor above its stack, and a guard page below. */
	uintptr_t top = pthread_self();

	if (top - sp >= DEEPEST_STACK_BYTES)
		return 0;
	for (uintptr_t at = top; at > sp; at -= PAGE_BYTES)
		if (os_probe(at) != 0)
			return 0;
	return top;
}

/* Whether the stack may hold an address from `start` to before `end`, even a stale one. */
static bool stack_mentions(uintptr_t sp, size_t bytes, uintptr_t start, uintptr_t end)
{
	uintptr_t top = stack_top(sp);

	/* valgrind would report the reading of stale words as the program's error. */
	if (!top || backend.valgrind)
		return true;
	sp = ROUND_UP(sp, sizeof(uintptr_t));
	for (uintptr_t at = sp; at < sp + bytes && at < top; at += sizeof(uintptr_t)) {
		uintptr_t word = *(const volatile uintptr_t *)at;

		if (word - start < end - start || arch_plain_address(word) - start < end - start)
			return true;
	}
	return false;
}

struct kernel_action {
	uintptr_t handler;
	unsigned long flags;
	uintptr_t restorer;
	uint64_t mask;
};

static bool read_action(int number, struct kernel_action *action)
{
	*action = (struct kernel_action){ 0 };
	return os_call(SYS_rt_sigaction, number, NULL, action, KERNEL_SET_BYTES) == 0;
}

static bool may_hold_signal_frame(uintptr_t sp, const struct kernel_action *action)
{
	uintptr_t mark = arch_frame_mark(action->restorer);

	return !mark || stack_mentions(sp, HANDLER_STACK_BYTES, mark, mark + 1);
}

/* A handler runs with its signal blocked, unless it asked otherwise, and above a signal frame. */
static bool handler_may_be_running(uint64_t blocked, uintptr_t sp)
{
	struct kernel_action action;

	/* All handlers that libc sets have one mark, so mostly there is no need to ask for each. */
	if (read_action(config.options.signal, &action) && !may_hold_signal_frame(sp, &action))
		return false;
	for (int number = 1; number <= KERNEL_SIGNALS; number++) {
		if (!read_action(number, &action))
			return true;
		bool handled = action.handler > (uintptr_t)SIG_IGN;
		bool fired = !action.handler && action.flags & SA_RESETHAND;
		bool unmarked = action.flags & SA_NODEFER && !(action.flags & SA_RESETHAND);
		bool is_blocked = blocked >> (number - 1) & 1;
		/* Crash handlers often put the default back before they go on. */
		bool may_have_been_handled = handled || arch_frame_mark(action.restorer);

		if (fired || (handled && unmarked) || (is_blocked && may_have_been_handled))
			return may_hold_signal_frame(sp, &action);
	}
	return false;
}

bool signal_spared_allocator(const ucontext_t *context)
{
	struct module libc = { 0 };
	uint64_t blocked;

	loader_find_module((uintptr_t)backend.libc->l_ld, &libc);
	struct registers registers = arch_registers(context, &libc);
	const struct module *code = &backend.code;

	memcpy(&blocked, &context->uc_sigmask, sizeof(blocked));
	if (handler_may_be_running(blocked, registers.sp))
		return false;
	if (is_idle(&registers))
		return true;
	/* glibc's allocator calls nothing outside libc. */
	return !module_holds(code, registers.pc) &&
	       (code->start == libc.start ||
		!(module_holds(code, registers.link) ||
		  stack_mentions(registers.sp, CALLEE_STACK_BYTES, code->start, code->end)));
}

bool signal_may_be_in_handler(void)
{
	uint64_t blocked = 0;

	/* From the caller's frame up, since this one may hold the very mark that we look for. */
	return os_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, KERNEL_SET_BYTES) < 0 ||
	       handler_may_be_running(blocked, (uintptr_t)__builtin_dwarf_cfa());
}
