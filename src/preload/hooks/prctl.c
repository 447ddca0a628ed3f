/*
 * The hooks for prctl and syscall, through which a thread can name itself or install a seccomp
 * filter. syscall can also map memory, which hooks/mmap.c records.
 */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/backend/resolve.h"
#include "preload/hooks/mmap.h"
#include "preload/hooks/pthread.h"
#include "preload/hooks/versions.h"
#include "preload/state/process.h"
#include "preload/sys/seccomp.h"

struct call {
	long number;
	long arguments[6];
};

static bool installs_seccomp(const struct call *call)
{
	if (call->number == SYS_seccomp)
		return (unsigned)call->arguments[0] <= SECCOMP_SET_MODE_FILTER;
	return (int)call->arguments[0] == PR_SET_SECCOMP;
}

/* prctl and seccomp both take the filter as their third argument. */
static long install_filter(const struct call *call, long (*make)(const struct call *call))
{
	bool is_prctl = call->number == SYS_prctl;
	bool is_strict = is_prctl ? call->arguments[1] == SECCOMP_MODE_STRICT :
				    (unsigned)call->arguments[0] == SECCOMP_SET_MODE_STRICT;
	unsigned flags = is_prctl ? 0 : (unsigned)call->arguments[1];
	struct seccomp_change change =
		seccomp_begin(is_strict, (const void *)call->arguments[2],
			      !is_strict && flags & SECCOMP_FILTER_FLAG_TSYNC);
	long result = make(call);

	/* A positive result is a listener's descriptor, or else a thread that TSYNC failed on. */
	if (result < 0 || (result > 0 && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)))
		seccomp_undo(change);
	return result;
}

static long make_and_observe(const struct call *call, long (*make)(const struct call *call))
{
	/* A vfork child's filter is not its parent's. */
	if (installs_seccomp(call) && !process_is_vfork_child())
		return install_filter(call, make);
	long result = make(call);

	if (call->number == SYS_prctl && (int)call->arguments[0] == PR_SET_NAME && result == 0)
		pthread_hooks_note_name(pthread_self(), (const char *)call->arguments[1]);
	return result;
}

static long make_prctl(const struct call *call)
{
	const long *a = call->arguments;

	return backend.prctl((int)a[0], a[1], a[2], a[3], a[4]);
}

static long make_syscall(const struct call *call)
{
	const long *a = call->arguments;

	return backend.syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

EXPORT int prctl(int option, ...)
{
	struct call call = { SYS_prctl, { option } };
	va_list arguments;

	va_start(arguments, option);
	for (int i = 1; i < 5; i++)
		call.arguments[i] = va_arg(arguments, long);
	va_end(arguments);
	backend_ensure();
	return (int)make_and_observe(&call, make_prctl);
}

/*
 * It is declared with fixed arguments, so that any other system call is forwarded by a tail call.
 */
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

static NOINLINE long observe_syscall(long number, long a, long b, long c, long d, long e)
{
	return make_and_observe(&(struct call){ number, { a, b, c, d, e } }, make_syscall);
}

EXPORT long hook_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	backend_ensure();
	if (unlikely(number == SYS_prctl || number == SYS_seccomp))
		return observe_syscall(number, a, b, c, d, e);
	if (unlikely(number == SYS_mmap || number == SYS_munmap || number == SYS_mremap))
		return mmap_hooks_syscall(number, (long[]){ a, b, c, d, e, f }, RETURN_ADDRESS);
	return backend.syscall(number, a, b, c, d, e, f);
}

ONLY_AS_LIBCS(prctl);
ONLY_AS_LIBCS(syscall);
