#include "preload/dump/signal_safety.h"

#include <linux/futex.h>
#include <signal.h>
#include <string.h>

#include "base/os.h"
#include "preload/backend/table.h"
#include "preload/state/tls.h"
#include "preload/sys/arch.h"

/* Whether libc is in a system call that its allocator never makes while it holds a lock. */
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
	/* Conditions, semaphores and joins wait this way, and locks do not. */
	if (registers->call == SYS_futex)
		return (registers->operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
		if (registers->call == calls[i])
			return true;
	return false;
}

/*
 * Whether a frame's module can show that it is in the allocator. glibc's allocator shares libc, and
 * one in the executable would match every stack.
 */
static bool has_own_module(void)
{
	return (backend.ahead ? backend.ahead : backend.map) != backend.libc &&
	       backend.code.path[0];
}

bool signal_walk_may_be_in_allocator(const struct walk *walk)
{
	for (size_t i = 0; i < walk->depth && has_own_module(); i++)
		if (module_holds(&backend.code, walk->addresses[i]))
			return true;
	return walk->has_crossed_signal;
}

/*
 * An incomplete walk may have missed a signal frame. A handler runs with its signal blocked, so
 * that is possible only if some signal is blocked.
 */
static bool is_safe(const struct walk *walk, uint64_t blocked, bool has_had_handler)
{
	return !signal_walk_may_be_in_allocator(walk) &&
	       (walk->is_complete || !has_had_handler || !blocked);
}

bool signal_is_outside_allocator(const ucontext_t *context, bool has_had_handler)
{
	struct walk walk = { .addresses = tls.state->addresses, .capacity = WALK_ADDRESSES };
	struct module libc = { 0 };
	uint64_t blocked;

	if (!tls.state->thread || !tls_mark_inside())
		return false;
	memcpy(&blocked, &context->uc_sigmask, sizeof(blocked));
	walk_from_signal(&walk, tls_stack_bounds(), context);
	bool is_outside = is_safe(&walk, blocked, has_had_handler);

	tls_mark_outside();
	if (!is_outside || has_own_module())
		return is_outside;
	loader_find_module((uintptr_t)backend.libc->l_ld, &libc);
	struct registers registers = arch_registers(context, &libc);

	/* glibc's allocator calls nothing outside libc. One in the executable may call anything. */
	return is_idle(&registers) || (backend.code.path[0] && !module_holds(&libc, registers.pc));
}

bool signal_may_be_in_handler(bool has_had_handler)
{
	struct walk walk = { .addresses = tls.state->addresses, .capacity = WALK_ADDRESSES };
	uint64_t blocked = UINT64_MAX;

	if (!tls.state->thread || !tls_mark_inside())
		return has_had_handler;
	walk_from_here(&walk, tls_stack_bounds());
	if (!walk.is_complete)
		os_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof(blocked));
	bool may_be = !is_safe(&walk, blocked, has_had_handler);

	tls_mark_outside();
	return may_be;
}
