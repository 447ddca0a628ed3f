#include "cli/attach/safe_stop.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/attach/trampoline.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/symbols/debug_info.h"
#include "cli/trace/resume.h"
#include "cli/trace/tracer.h"

/* The outermost frames are libc's start of the process or thread, and perhaps the library's. */
enum { SEARCH_SECONDS = 3, MAX_FRAMES = 256, START_FRAMES = 3, ROUNDS_PER_MAP = 200 };
enum { WAITING_ROUNDS = 20 };

/* What a module's frames mean for a thread's safety. It is kept as libdwfl's user data. */
enum module_role { ROLE_UNKNOWN, ROLE_PROGRAM, ROLE_LIBC, ROLE_OURS, ROLE_MALLOC, ROLE_LOADER };

struct search {
	struct remote *remote;
	Dwfl *session;
	uint64_t loader_state, syscall_function;
	/* The stopped thread's frames, the innermost first. */
	struct {
		uint64_t pc;
		enum module_role role;
		bool is_at_signal; /* it was interrupted, or is the return from the handler */
	} frames[MAX_FRAMES];
	size_t depth;
	bool is_in_handler, is_past_signal_unknown;
};

/* libdwfl gives find_file no context of ours. */
static pid_t searched_tid;

/* libdwfl would open the path as this command sees it, which for a container is another file. */
static int find_file(Dwfl_Module *module, void **role, const char *name, Dwarf_Addr base,
		     char **found_path, Elf **elf)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "/proc/%d/root%s", searched_tid, name);
	int fd = *name == '/' ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	return fd >= 0 ? fd : dwfl_linux_proc_find_elf(module, role, name, base, found_path, elf);
}

static void read_modules(struct search *search, pid_t tid)
{
	static const Dwfl_Callbacks files = { .find_elf = find_file,
					      .find_debuginfo = debug_info_find_none };

	searched_tid = tid;
	dwfl_end(search->session);
	search->session = cli_must(dwfl_begin(&files));
	dwfl_linux_proc_report(search->session, tid);
	dwfl_report_end(search->session, NULL, NULL);
	dwfl_linux_proc_attach(search->session, tid, true);
}

static enum module_role role_at(const struct search *search, uint64_t pc)
{
	const struct remote *remote = search->remote;
	Dwfl_Module *module = dwfl_addrmodule(search->session, pc);
	Dwarf_Addr start;
	void **known;

	if (!dwfl_module_info(module, &known, &start, NULL, NULL, NULL, NULL, NULL)) {
		struct detour_code code = { 0 };

		remote_read(remote, pc & -sizeof(code), &code, sizeof(code));
		return code.magic == DETOUR_MAGIC ? ROLE_MALLOC : ROLE_PROGRAM;
	}
	if (!*known) {
		uintptr_t role = remote_symbol_at(remote, start, "_rtld_global") ? ROLE_LOADER :
				 !remote_symbol_at(remote, start, "malloc")	 ? ROLE_PROGRAM :
				 remote_symbol_at(remote, start, "gnu_get_libc_version") ?
									      ROLE_LIBC :
				 remote_symbol_at(remote, start, "heapledger_api_1") ? ROLE_OURS :
										       ROLE_MALLOC;

		*known = (void *)role;
	}
	return (enum module_role)(uintptr_t)*known;
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
	struct search *search = context;
	Dwarf_Addr pc;
	bool was_interrupted;

	if (search->depth == MAX_FRAMES || !dwfl_frame_pc(frame, &pc, &was_interrupted))
		return DWARF_CB_ABORT;
	size_t at = search->depth++;

	search->frames[at].pc = pc - !was_interrupted;
	search->frames[at].role = role_at(search, search->frames[at].pc);
	search->frames[at].is_at_signal = at && was_interrupted;
	/* On AArch64 the return from a handler has no unwind table, so libdwfl does not know it. */
	search->is_past_signal_unknown |= pc == search->remote->sigreturn && !was_interrupted;
	search->is_in_handler |= search->frames[at].is_at_signal || pc == search->remote->sigreturn;
	return DWARF_CB_OK;
}

/* libc holds none of the locks that we need in these calls, and a stop cuts none of them short. */
static bool is_idle_call(long call, const uint64_t *arguments)
{
	static const long calls[] = {
		SYS_accept,
		SYS_accept4,
		SYS_read,
		SYS_readv,
		SYS_wait4,
		SYS_waitid,
		SYS_flock,
		SYS_fcntl,
		SYS_ppoll,
		SYS_pselect6,
		SYS_epoll_pwait,
		SYS_nanosleep,
		SYS_clock_nanosleep,
		SYS_rt_sigsuspend,
		SYS_rt_sigtimedwait,
		SYS_restart_syscall,
		SYS_semtimedop,
		SYS_msgrcv,
		SYS_mq_timedreceive,
		SYS_io_getevents,
		SYS_io_uring_enter,
		SYS_futex,
#ifdef SYS_epoll_pwait2
		SYS_epoll_pwait2,
#endif
#ifdef SYS_poll
		SYS_poll,
		SYS_select,
		SYS_epoll_wait,
		SYS_pause,
#endif
	};

	if (call == SYS_recvfrom || call == SYS_recvmsg)
		return !(arguments[call == SYS_recvfrom ? 3 : 2] & MSG_WAITALL);
	if (call == SYS_recvmmsg)
		return arguments[3] & MSG_WAITFORONE;
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
		if (call == calls[i])
			return true;
	return false;
}

/* Conditions, semaphores and joins wait with a bit set, and libc's locks do not. */
static bool is_idle_in_libc(const struct search *search, const struct tracee *thread)
{
	enum { SYSCALL_FUNCTION_BYTES = 64 };
	const struct registers *registers = &thread->registers;
	long call = registers_waiting_call(thread->tid, registers);

	return is_idle_call(call, registers->arguments) &&
	       (call != SYS_futex ||
		(registers->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ||
		registers->pc - search->syscall_function < SYSCALL_FUNCTION_BYTES);
}

static bool waits_for_signals(const struct search *search, uint64_t pc)
{
	const char *name = dwfl_module_addrname(dwfl_addrmodule(search->session, pc), pc);

	return name && (strstr(name, "select") || strstr(name, "poll") ||
			!strcmp(name, "sigprocmask") || !strcmp(name, "pthread_sigmask"));
}

/*
 * PostgreSQL before 16 forks in a handler, and its children never return from that. With no other
 * thread, a handler is harmless if it interrupted the program's own code, or its wait for events.
 * The frames of libc there then count as the program's.
 */
static bool excuse_handlers(struct search *search)
{
	for (size_t first = 1; first < search->depth; first++) {
		size_t end = first;

		while (end < search->depth && search->frames[end].role == ROLE_LIBC)
			end++;
		if (!search->frames[first].is_at_signal || end == first)
			continue;
		if (end == search->depth ||
		    !(search->frames[end].is_at_signal ||
		      waits_for_signals(search, search->frames[end - 1].pc)))
			return false;
		while (first < end)
			search->frames[first++].role = ROLE_PROGRAM;
	}
	return !search->is_past_signal_unknown;
}

/* libc may hold a lock while it calls the program back, as in fork and exit. */
static const char *danger_in_frames(const struct search *search, const struct tracee *thread)
{
	size_t at = 0;

	while (at < search->depth && search->frames[at].role == ROLE_LIBC)
		at++;
	bool is_busy_in_libc = at && !is_idle_in_libc(search, thread);

	for (; at < search->depth; at++) {
		enum module_role role = search->frames[at].role;

		if (role == ROLE_LOADER)
			return "in the dynamic loader";
		if (role == ROLE_MALLOC)
			return "in the allocator";
		is_busy_in_libc |=
			role != ROLE_PROGRAM && (!at || at + START_FRAMES < search->depth);
	}
	return is_busy_in_libc ? "in libc, which may hold a lock of its allocator" : NULL;
}

/*
 * The holder of one of the loader's locks may be in a constructor that waits for our thread. They
 * are the recursive mutexes in _rtld_global, at places that differ between releases.
 */
static bool loader_is_locked(const struct search *search)
{
	_Alignas(pthread_mutex_t) char state[4096] = "";

	remote_read(search->remote, search->loader_state, state, sizeof(state));
	for (size_t at = 0; at + sizeof(pthread_mutex_t) <= sizeof(state); at += sizeof(long)) {
		struct __pthread_mutex_s mutex;

		memcpy(&mutex, state + at, sizeof(mutex));
		if (mutex.__kind == PTHREAD_MUTEX_RECURSIVE && mutex.__nusers == 1 &&
		    (mutex.__lock == 1 || mutex.__lock == 2) && mutex.__count && mutex.__owner > 0)
			return true;
	}
	return false;
}

/* Returns where the thread is, if that is no place to call dlopen; otherwise NULL. */
static const char *danger_of(struct search *search, const struct tracee *thread)
{
	uint64_t blocked = 0;

	search->depth = search->is_in_handler = search->is_past_signal_unknown = 0;
	bool is_whole = !dwfl_getthread_frames(search->session, thread->tid, add_frame, search);

	if (search->is_in_handler &&
	    (tracee_status(thread->tid, "Threads:") != 1 || !excuse_handlers(search)))
		return "in a signal handler";
	const char *danger = danger_in_frames(search, thread);

	/* A handler runs with its signal blocked. Only libc and this command block signal 32. */
	ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(blocked), &blocked);
	if (danger)
		return danger;
	if (!search->depth || (!is_whole && blocked) || blocked & SIGNAL_BIT(32))
		return "in code whose callers cannot be found";
	if (!remote_has_stack_room(search->remote, &thread->registers))
		return "on a small stack, or that of a fiber";
	return loader_is_locked(search) ? "in the dynamic loader" : NULL;
}

/* A thread that waits in any other call, such as a write that is half done, is left alone. */
static bool is_worth_a_stop(pid_t tid, bool may_be_running)
{
	char *text = proc_read(tid, "syscall", NULL), *rest;
	uint64_t arguments[MAX_CALL_ARGUMENTS];
	long call = strtol(text, &rest, 10);
	bool is_running = rest == text || call < 0;

	for (int i = 0; i < MAX_CALL_ARGUMENTS; i++)
		arguments[i] = strtoull(rest, &rest, 16);
	free(text);
	return is_running ? may_be_running : is_idle_call(call, arguments);
}

enum attempt { ATTEMPT_MISSED, ATTEMPT_SAFE, ATTEMPT_FAILED };

static enum attempt try_thread(struct search *search, struct tracee *thread, const char **danger,
			       struct refusal *why)
{
	int error = tracee_interrupt(thread);

	if (!error)
		error = tracee_await_stop(thread);
	if (error == ESRCH)
		return ATTEMPT_MISSED;
	if (error) {
		tracee_refuse(thread->tid, error, why);
		return ATTEMPT_FAILED;
	}
	if (!thread->is_in_job_stop && !(*danger = danger_of(search, thread)))
		return ATTEMPT_SAFE;
	resume_thread(search->remote, thread);
	if (!thread->is_in_job_stop)
		return ATTEMPT_MISSED;
	refuse(why, "it is stopped: continue it first");
	return ATTEMPT_FAILED;
}

/* The first rounds take only threads that wait, since pausing one of them delays no work. */
bool safe_stop(struct remote *remote, struct tracee *thread, int64_t *stop_ns, struct refusal *why)
{
	struct search search = { .remote = remote,
				 .loader_state = remote_symbol(remote, "ld-linux", "_rtld_global"),
				 .syscall_function = remote_symbol(remote, "libc.so", "syscall") };
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + SEARCH_SECONDS * NS_PER_SECOND;
	const char *danger = "in a system call that a stop might cut short";
	enum attempt attempt = ATTEMPT_MISSED;

	tracer_limit(4 * SEARCH_SECONDS);
	for (int round = 0; attempt == ATTEMPT_MISSED; round++) {
		struct pid_list threads = proc_threads(remote->pid);

		if (round % ROUNDS_PER_MAP == 0 && threads.count) {
			remote_reread_regions(remote);
			read_modules(&search, (pid_t)threads.pids[!proc_has_memory(remote->pid) &&
								  threads.count > 1]);
		}
		for (size_t i = 0; attempt == ATTEMPT_MISSED && i < threads.count; i++) {
			*thread = (struct tracee){ .tid = (pid_t)threads.pids[i] };
			if (!is_worth_a_stop(thread->tid, round >= WAITING_ROUNDS))
				continue;
			*stop_ns = os_clock_ns(CLOCK_MONOTONIC);
			attempt = try_thread(&search, thread, &danger, why);
		}
		free(threads.pids);
		if (attempt != ATTEMPT_MISSED)
			break;
		if (!remote->regions.count || !threads.count)
			tracee_refuse(remote->pid, ESRCH, why);
		else if (os_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			refuse(why, "no thread was at a safe point for %d s; the last one was %s",
			       SEARCH_SECONDS, danger);
		else if (!usleep(1000))
			continue;
		attempt = ATTEMPT_FAILED;
	}
	tracer_limit(0);
	dwfl_end(search.session);
	return attempt == ATTEMPT_SAFE;
}
