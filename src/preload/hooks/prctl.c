/* The hooks through which a thread can name itself or install a seccomp filter. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/backend/resolve.h"
#include "preload/hooks/pthread.h"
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

/* Both calls have the filter third. A vfork child's is not its parent's. */
static long watch(const struct call *call, long (*make)(const struct call *call))
{
	bool confines = installs_seccomp(call) && !process_is_vfork_child();
	struct filter *filter = confines ? seccomp_copy((const void *)call->arguments[2]) : NULL;
	long result = make(call);

	if (confines)
		seccomp_obey(filter, result >= 0);
	else if (call->number == SYS_prctl && (int)call->arguments[0] == PR_SET_NAME && result == 0)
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
	return (int)watch(&call, make_prctl);
}

/* Declared as the calling convention sees it, so that any other call is passed on by a jump. */
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

static NOINLINE long watch_syscall(long number, long a, long b, long c, long d, long e)
{
	return watch(&(struct call){ number, { a, b, c, d, e } }, make_syscall);
}

EXPORT long hook_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	backend_ensure();
	if (unlikely(number == SYS_prctl || number == SYS_seccomp))
		return watch_syscall(number, a, b, c, d, e);
	return backend.syscall(number, a, b, c, d, e, f);
}
