#include "cli/trace/resume.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "base/finish_call.h"
#include "base/os.h"
#include "cli/os/proc.h"
#include "cli/trace/filters.h"

/* Whether the call would have waited for the descriptor, and can be repeated. */
static bool would_wait(const struct tracee *thread, long flags)
{
	char name[32];

	snprintf(name, sizeof(name), "fdinfo/%d", (int)thread->registers.arguments[0]);
	char *info = proc_read(thread->tid, name, NULL), *line = strstr(info, "flags:");
	bool is_blocking = line && !(strtol(line + strlen("flags:"), NULL, 8) & O_NONBLOCK);

	free(info);
	return is_blocking && !(flags & (MSG_DONTWAIT | MSG_OOB | MSG_ZEROCOPY | MSG_ERRQUEUE));
}

enum { IS_WHOLE = -1, NEVER_WAITS = 0 };

/*
 * What the rest of a call waits for, if it would have done more but for the stop. Most reads may
 * return less than was asked for, and a second one could wait for ever or join two datagrams.
 */
static long rest_of_call(const struct remote *remote, const struct tracee *thread, long flags)
{
	const uint64_t *arguments = thread->registers.arguments;
	char path[64], protocol[32] = "";
	struct msghdr message = { 0 };
	struct stat file = { 0 };

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", thread->tid, (int)arguments[0]);
	switch (thread->returning_call) {
	case SYS_getrandom:
		return thread->registers.result < arguments[1] ? NEVER_WAITS : IS_WHOLE;
	case SYS_read:
	case SYS_readv:
		/* These are /dev/zero, /dev/random and their like. */
		if (!stat(path, &file) && S_ISCHR(file.st_mode) && major(file.st_rdev) == 1 &&
		    minor(file.st_rdev) >= 5 && minor(file.st_rdev) <= 9)
			return NEVER_WAITS;
		break;
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
		if (!stat(path, &file) && !S_ISREG(file.st_mode) && would_wait(thread, flags))
			return FINISH_AWAITS_ROOM;
		break;
	case SYS_sendfile:
		if (!stat(path, &file) && !S_ISFIFO(file.st_mode) && would_wait(thread, flags))
			return FINISH_AWAITS_ROOM;
		break;
	case SYS_recvmsg:
		/* The size of its control buffer is overwritten, so descriptors could be lost. */
		remote_read(remote, arguments[1], &message, sizeof(message));
		__attribute__((fallthrough));
	case SYS_recvfrom:
		if (flags & MSG_WAITALL && !message.msg_control &&
		    getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) > 0 &&
		    (strstr(protocol, "TCP") || strstr(protocol, "STREAM")) &&
		    would_wait(thread, flags))
			return FINISH_AWAITS_DATA;
	}
	return IS_WHOLE;
}

/*
 * Without the library, the code goes into the zeros that fill the last page of libc's, the loader's
 * or the vDSO's code. That needs no system call of the process's, which a filter might forbid.
 */
static uint64_t find_finish_call(const struct remote *remote)
{
	static const char zeros[PAGE_BYTES];
	size_t bytes = __stop_finish_call - __start_finish_call, room = ROUND_UP(bytes, 64) + 64;
	uint64_t address = remote_symbol(remote, "libheapledger", NAME_OF(FINISH_CALL));
	char found[PAGE_BYTES];

	for (size_t i = 0; !address && i < remote->regions.count; i++) {
		const struct region *region = &remote->regions.list[i];
		uint64_t start = region->end - room;

		if (region->is_executable &&
		    (region_is_of_module(region, "libc.so") ||
		     region_is_of_module(region, "ld-linux") ||
		     region_is_of_module(region, "[vdso]")) &&
		    remote_read(remote, start, found, room) &&
		    (!memcmp(found + 64, __start_finish_call, bytes) ||
		     (!memcmp(found, zeros, room) &&
		      remote_write(remote, start + 64, __start_finish_call, bytes))))
			address = start + 64 + (FINISH_CALL - __start_finish_call);
	}
	return address;
}

static bool may_poll(const struct tracee *thread)
{
	struct filter_outcomes outcomes;

	return filters_read(thread->tid, &outcomes, &(struct refusal){ 0 }) &&
	       filters_permit(&outcomes, FILTER_ALLOWS,
			      (const int[]){ SYS_getsockopt, SYS_ppoll, -1 });
}

/* A signal that is about to be caught would have ended the call without the stop too. */
static void finish_transfer(const struct remote *remote, struct tracee *thread)
{
	struct registers *registers = &thread->registers;
	long call = thread->returning_call;
	long flags = call == SYS_sendto || call == SYS_recvfrom ? (long)registers->arguments[3] :
		     call == SYS_sendmsg || call == SYS_recvmsg ? (long)registers->arguments[2] :
								  0;
	long rest = rest_of_call(remote, thread, flags);

	if (rest == IS_WHOLE || tracee_will_catch_signal(thread->tid))
		return;
	uint64_t code = find_finish_call(remote);
	const struct region *caller = regions_find(&remote->regions, registers->pc);
	bool is_known = (caller && region_is_of_module(caller, "libc.so")) ||
			registers->pc - code + PAGE_BYTES < 2 * (uint64_t)PAGE_BYTES;

	if (flags & MSG_PEEK)
		registers_restart_call(thread->tid, registers);
	else if (code && (is_known || remote_has_stack_room(remote, registers)))
		registers_divert(thread->tid, *registers, call, rest && may_poll(thread) ? rest : 0,
				 code, is_known);
}

void resume_thread(const struct remote *remote, struct tracee *thread)
{
	if ((int64_t)thread->registers.result > 0)
		finish_transfer(remote, thread);
	ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
}

void resume_all(struct remote *remote)
{
	for (size_t i = 0; i < remote->thread_count; i++)
		resume_thread(remote, &remote->threads[i]);
}
