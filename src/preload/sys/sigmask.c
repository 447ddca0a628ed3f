#include "preload/sys/sigmask.h"

#include <signal.h>

#include "base/os.h"

bool sigmask_block_all(struct sigmask_saved *before)
{
	const uint64_t all = UINT64_MAX;

	*before = (struct sigmask_saved){ 0 };
	if (os_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before->blocked, sizeof(all)) < 0)
		return false;
	os_call(SYS_rt_sigpending, &before->pending, sizeof(all));
	return true;
}

void sigmask_restore(const struct sigmask_saved *before)
{
	const uint64_t from_writing = SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ);
	uint64_t ours = from_writing & ~before->pending;

	while (os_call(SYS_rt_sigtimedwait, &ours, NULL, &(struct timespec){ 0 }, sizeof(ours)) > 0)
		;
	os_call(SYS_rt_sigprocmask, SIG_SETMASK, &before->blocked, NULL, sizeof(ours));
}
