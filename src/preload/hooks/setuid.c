/* The hooks through which the process changes user, and so its account. */
#include <unistd.h>

#include "preload/hooks/versions.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/track/account.h"

/* A forked child that has no ledger yet reads its user when it makes one. */
static int after_change(int result)
{
	/*
	 * This avoids enter_ledger, since a signal handler may call setuid and must not touch the
	 * counts.
	 */
	if (result == 0 && process_peek() && !process_is_vfork_child() && tls_mark_inside()) {
		account_follow_user(process_peek());
		tls_mark_outside();
	}
	return result;
}

EXPORT int setuid(uid_t uid)
{
	return after_change(NEXT(setuid)(uid));
}

EXPORT int seteuid(uid_t uid)
{
	return after_change(NEXT(seteuid)(uid));
}

EXPORT int setreuid(uid_t ruid, uid_t euid)
{
	return after_change(NEXT(setreuid)(ruid, euid));
}

EXPORT int setresuid(uid_t ruid, uid_t euid, uid_t suid)
{
	return after_change(NEXT(setresuid)(ruid, euid, suid));
}

ONLY_AS_LIBCS(setresuid);
