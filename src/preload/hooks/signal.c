#include "preload/hooks/signal.h"

#include <errno.h>
#include <signal.h>

#include "base/os.h"
#include "ledger/request.h"
#include "preload/backend/resolve.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/summary.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/track/enter.h"

enum { STATS_STACK_BYTES = 8 << 10 };

static _Atomic bool has_had_handler;

/* jemalloc's statistics are read on this stack, and an alternate signal stack may be too small. */
static bool may_call_allocator(const ucontext_t *context)
{
	uintptr_t depth =
		(uintptr_t)__builtin_frame_address(0) - (uintptr_t)context->uc_stack.ss_sp;

	if (backend.mallctl && depth < context->uc_stack.ss_size && depth < STATS_STACK_BYTES)
		return false;
	/* Without a record, a thread does not know if it is exiting. */
	return tls.state->thread && tls.mode == MODE_OUTSIDE && tls_may_use_allocator() &&
	       signal_is_outside_allocator(context, has_had_handler);
}

static void on_dump_signal(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)number;
	(void)info;
	/* A forked child may have no ledger yet. */
	if (!process_peek())
		enter_and_leave();
	if (process_peek()) {
		bool is_safe = may_call_allocator(context);

		summary_dump(process_peek(), REASON_SIGNAL,
			     is_safe ? STATS_RATE_LIMITED : STATS_SKIP);
		if (!is_safe)
			request_post(&process_ledger(process_peek())->view, REQUEST_FINISH_DUMP);
	}
	errno = saved_errno;
}

/* A program that has put the default back and then signals itself means to die, as shells do. */
static void on_signal_set_to_default(int number, siginfo_t *info, void *context)
{
	on_dump_signal(number, info, context);
	if (info->si_code > SI_USER || info->si_pid != os_call(SYS_getpid))
		return;
	NEXT(sigaction)(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	raise(number);
}

static bool is_ours(sighandler_t handler)
{
	return (void *)handler == (void *)on_dump_signal ||
	       (void *)handler == (void *)on_signal_set_to_default;
}

/*
 * Signals are blocked during our handler. Otherwise a handler of the program's could run while we
 * read the allocator's statistics, and find the allocator locked. The signals that garbage
 * collectors use stay unblocked, because that read may wait for a thread that a collector has
 * stopped.
 */
static void block_all_but_gc_signals(sigset_t *blocked)
{
	sigemptyset(blocked);
	for (int number = 1; number <= SIGSYS; number++)
		if (number != SIGPWR && number != SIGXCPU && number != SIGUSR1)
			sigaddset(blocked, number);
}

static int install(void (*handler)(int, siginfo_t *, void *), struct sigaction *old)
{
	/* Go runs its code on tiny stacks, and insists on SA_ONSTACK. */
	struct sigaction ours = { .sa_sigaction = handler,
				  .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK };

	block_all_but_gc_signals(&ours.sa_mask);
	return NEXT(sigaction)(config.options.signal, &ours, old);
}

void signal_install_dump(void)
{
	int number = config.options.signal;
	struct sigaction old;

	if (number && NEXT(sigaction)(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
		install(on_dump_signal, NULL);
}

/*
 * Setting SIG_DFL installs our handler, and our handler is reported as SIG_DFL. A program that saw
 * our handler might not install its own, or might chain to ours wrongly. A program that restores
 * the SIG_DFL that it saw must not make the signal fatal.
 */

static bool asks_for_ours(int number, sighandler_t handler)
{
	return number && number == config.options.signal && handler == SIG_DFL;
}

static void note_handler(sighandler_t handler)
{
	if (handler != SIG_DFL && handler != SIG_IGN)
		has_had_handler = true;
}

void signal_assume_handlers(void)
{
	has_had_handler = true;
}

bool signal_program_has_had_handler(void)
{
	return has_had_handler;
}

EXPORT int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
	if (act)
		note_handler(act->sa_handler);
	int result = act && asks_for_ours(sig, act->sa_handler) ?
			     install(on_signal_set_to_default, oact) :
			     NEXT(sigaction)(sig, act, oact);

	if (result == 0 && oact && is_ours(oact->sa_handler))
		*oact = (struct sigaction){ .sa_handler = SIG_DFL };
	return result;
}

static sighandler_t set_handler(sighandler_t (*next)(int, sighandler_t), int number,
				sighandler_t handler)
{
	struct sigaction old;

	note_handler(handler);
	if (!asks_for_ours(number, handler))
		old.sa_handler = next(number, handler);
	else if (install(on_signal_set_to_default, &old) != 0)
		return SIG_ERR;
	return is_ours(old.sa_handler) ? SIG_DFL : old.sa_handler;
}

EXPORT sighandler_t signal(int sig, sighandler_t handler)
{
	return set_handler(NEXT(signal), sig, handler);
}

/* What signal() is in strict ISO C. */
EXPORT sighandler_t __sysv_signal(int sig, sighandler_t handler)
{
	return set_handler(NEXT(__sysv_signal), sig, handler);
}
