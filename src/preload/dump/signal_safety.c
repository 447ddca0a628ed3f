#include "preload/dump/signal_safety.h"

#include <linux/futex.h>
#include <signal.h>
#include <string.h>

#include "base/os.h"
#include "preload/backend/table.h"
#include "preload/state/tls.h"
#include "preload/sys/arch.h"
#include "preload/sys/detours.h"
#include "preload/unwind/walk.h"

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

/* Walks from the signal's context or, if that is NULL, from here. Returns whether it found none. */
static bool finds_no_allocator(const ucontext_t *context, bool *is_complete)
{
	struct scratch *scratch = process_peek() ? process_take_scratch(process_peek()) : NULL;

	if (!scratch)
		return false;
	struct walk walk = { .addresses = scratch->addresses, .capacity = WALK_ADDRESSES };

	if (context)
		walk_from_signal(&walk, tls_stack_bounds(), context);
	else
		walk_from_here(&walk, tls_stack_bounds());
	bool is_found = walk.has_crossed_signal;

	for (size_t i = 0; i < walk.depth && has_own_module(); i++)
		is_found |= module_holds(&backend.code, walk.addresses[i]);
	process_give_scratch(process_peek(), scratch);
	*is_complete = walk.is_complete;
	return !is_found;
}

bool signal_may_be_in_allocator(void)
{
	return !finds_no_allocator(NULL, &(bool){ false });
}

static bool is_any_blocked(const ucontext_t *context)
{
	uint64_t blocked = UINT64_MAX;

	if (context)
		memcpy(&blocked, &context->uc_sigmask, sizeof(blocked));
	else
		os_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof(blocked));
	return blocked;
}

/*
 * An incomplete walk may have missed a signal frame. A handler runs with its signal blocked, so
 * that is possible only if some signal is blocked.
 */
static bool is_safe(const ucontext_t *context, bool has_had_handler)
{
	bool is_complete = false;

	return finds_no_allocator(context, &is_complete) &&
	       (is_complete || !has_had_handler || !is_any_blocked(context));
}

bool signal_is_outside_allocator(const ucontext_t *context, bool has_had_handler)
{
	bool is_outside =
		tls.state->thread && tls.mode == MODE_OUTSIDE && is_safe(context, has_had_handler);
	struct module libc = { 0 };

	/* A detour's code has no unwind table, and the allocator may be its caller. */
	is_outside &= !detours_hold(arch_registers(context, &libc).pc);
	if (!is_outside || has_own_module())
		return is_outside;
	loader_find_module((uintptr_t)backend.libc->l_ld, &libc);
	struct registers registers = arch_registers(context, &libc);

	/* glibc's allocator calls nothing outside libc. One in the executable may call anything. */
	return is_idle(&registers) || (backend.code.path[0] && !module_holds(&libc, registers.pc));
}

bool signal_may_be_in_handler(bool has_had_handler)
{
	if (!tls.state->thread || tls.mode != MODE_OUTSIDE)
		return has_had_handler;
	/* This spares most processes the walk at their exit. */
	if (!has_had_handler && !has_own_module() && !is_any_blocked(NULL))
		return false;
	return !is_safe(NULL, has_had_handler);
}
