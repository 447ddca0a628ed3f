/*
 * Forks the program for a scan, on a thread that the command has borrowed with all signals blocked.
 *
 * The copy's parent is a thread made for the purpose, which reaps it and ends. The copy has no exit
 * signal, so the program's wait calls do not see it. An orphan would not do: it goes to process 1,
 * which in a container is the program. Nothing here needs the command to stay alive.
 */
#include <errno.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/copy_format.h"
#include "base/os.h"

EXPORT LARGE_DATA struct copy_area COPY_AREA;
EXPORT void COPY_FUNCTION(void);

/* Unlike clone, it is not interposed by sanitizers and sandboxes. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

/* These threads have no TLS, which os_call needs. The command has checked the seccomp filters. */
#define call(number, a, b, c, d) os_enter_kernel(number, a, (long)(b), (long)(c), d, 0, 0)

static void wait_as_copy(void)
{
	uint64_t signals = SIGNAL_BIT(COPY_KEEP_SIGNAL) | SIGNAL_BIT(COPY_END_SIGNAL);
	struct timespec lease = { .tv_sec = COPY_LEASE_SECONDS };

	/* Before Linux 5.9 the descriptors stay shared, so the copy must end with the program. */
	if (call(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE, 0) < 0)
		call(SYS_prctl, PR_SET_PDEATHSIG, COPY_END_SIGNAL, 0, 0);
	call(SYS_setsid, 0, 0, 0, 0);
	while (call(SYS_rt_sigtimedwait, (long)&signals, NULL, &lease, sizeof(signals)) ==
	       COPY_KEEP_SIGNAL)
		;
}

static int run_parent(void *unused)
{
	(void)unused;
	call(SYS_prctl, PR_SET_NAME, "heapledger-copy", 0, 0);
	long copy = call(SYS_clone, CLONE_FILES, 0, 0, 0);

	if (!copy) {
		wait_as_copy();
		return 0;
	}
	COPY_AREA.result = copy;
	if (copy > 0)
		call(SYS_wait4, copy, NULL, __WCLONE, 0);
	return 0;
}

void COPY_FUNCTION(void)
{
	struct copy_area *area = &COPY_AREA;
	int saved_errno = errno;

	if (__clone(run_parent, area->parent_stack + sizeof(area->parent_stack),
		    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS,
		    NULL, NULL, area->thread_block, NULL) < 0)
		area->result = -errno;
	errno = saved_errno;
}
