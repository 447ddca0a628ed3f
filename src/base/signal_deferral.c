#include "base/signal_deferral.h"

#include <errno.h>
#include <signal.h>

#include "base/os.h"

static THREAD_LOCAL uint64_t deferred_now;

uint64_t signal_deferral_begin(void)
{
	const uint64_t wanted = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
				  SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) |
				  SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
	uint64_t before = 0;

	if (os_call(SYS_rt_sigprocmask, SIG_BLOCK, &wanted, &before, sizeof(wanted)) < 0)
		return 0;
	deferred_now |= wanted & ~before;
	return wanted & ~before;
}

void signal_deferral_end(uint64_t deferred)
{
	if (!deferred)
		return;
	/* Without the deferral, the handlers would have run before libc set errno. */
	int saved_errno = errno;

	deferred_now &= ~deferred;
	os_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &deferred, NULL, sizeof(deferred));
	errno = saved_errno;
}

void signal_deferral_end_early(void)
{
	signal_deferral_end(deferred_now);
}
