#include "cli/trace/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/copy_format.h"
#include "base/human.h"
#include "base/memory_cgroup.h"
#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/trace/filters.h"

enum { LEAST_RESERVE_BYTES = 16 << 20, MOST_RESERVE_BYTES = 512 << 20, WATCH_STEP_US = 2000 };

struct fork_watch {
	pid_t pid, parent_tid;
	uint64_t function, area, sigreturn;
	struct memory_cgroup cgroup;
	/* Each page that the program writes is copied, so this much is left for its next moments.
	 */
	int64_t reserve_bytes;
	pthread_t thread;
	bool has_thread;
	int copy_directory;
	_Atomic pid_t copy_pid;
	_Atomic bool is_over, ran_short;
};

static struct memory_cgroup cgroup_of(pid_t pid)
{
	struct memory_cgroup cgroup;
	char process[32];

	snprintf(process, sizeof(process), "/proc/%d", pid);
	memory_cgroup_find(process, "/proc/self", &cgroup);
	return cgroup;
}

static int64_t room_in(const struct memory_cgroup *cgroup)
{
	char text[256];
	int64_t room = cgroup->limit_bytes >= 0 ? memory_cgroup_room(cgroup) : INT64_MAX;

	os_read_file("/proc/meminfo", text, sizeof(text));
	const char *line = strstr(text, "MemAvailable:");
	int64_t available = line ? strtoll(strchr(line, ' '), NULL, 10) * 1024 : INT64_MAX;

	return available < room ? available : room;
}

int64_t fork_own_room(void)
{
	struct memory_cgroup cgroup = cgroup_of(getpid());

	return room_in(&cgroup) - LEAST_RESERVE_BYTES;
}

/* Unlike a pid, the directory cannot come to stand for another process. */
static bool signal_copy(const struct fork_watch *watch, int number)
{
	return !os_call(SYS_pidfd_send_signal, watch->copy_directory, number);
}

/* It uses no heap, since the tracer may. If the command is killed or stopped, the lease runs out.
 */
static void *keep_watch(void *argument)
{
	struct fork_watch *watch = argument;

	for (unsigned step = 0; !watch->is_over; step++, usleep(WATCH_STEP_US)) {
		if (!watch->copy_pid)
			continue;
		if (room_in(&watch->cgroup) < watch->reserve_bytes) {
			watch->ran_short = true;
			signal_copy(watch, COPY_END_SIGNAL);
			break;
		}
		if (step % 32 == 0)
			signal_copy(watch, COPY_KEEP_SIGNAL);
	}
	return NULL;
}

struct fork_watch *fork_prepare(const struct remote *remote)
{
	struct fork_watch *watch = cli_must(calloc(1, sizeof(*watch)));
	int64_t quarter = tracee_status(remote->pid, "RssAnon:") * 1024 / 4;
	sigset_t all, before;

	watch->pid = remote->pid;
	watch->function = remote_symbol(remote, "libheapledger", NAME_OF(COPY_FUNCTION));
	watch->area = remote_symbol(remote, "libheapledger", NAME_OF(COPY_AREA));
	watch->sigreturn = remote->sigreturn;
	watch->cgroup = cgroup_of(remote->pid);
	watch->reserve_bytes =
		LEAST_RESERVE_BYTES + (quarter < MOST_RESERVE_BYTES ? quarter : MOST_RESERVE_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	watch->has_thread = !pthread_create(&watch->thread, NULL, keep_watch, watch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return watch;
}

static bool can_fork(pid_t tid, struct refusal *why)
{
	static const int needed[] = { SYS_rt_sigtimedwait, SYS_wait4, SYS_exit, -1 };
	static const int tried[] = { SYS_clone, SYS_prctl, SYS_close_range, SYS_setsid, -1 };
	struct filter_outcomes outcomes;

	if (registers_has_shadow_stack(tid))
		return refuse(why, "it has a shadow stack");
	if (!filters_read(tid, &outcomes, why))
		return false;
	return (filters_permit(&outcomes, FILTER_ALLOWS, needed) &&
		filters_permit(&outcomes, FILTER_FAILS, tried)) ||
	       refuse(why, "its seccomp filter forbids a fork");
}

/* A thread that is running is the better one to borrow, since it has no wait to take up again. */
static struct tracee *choose_thread(const struct fork_watch *watch, struct tracee *threads,
				    size_t count, struct refusal *why)
{
	struct tracee *chosen = threads;

	for (struct tracee *thread = threads; thread < threads + count; thread++) {
		if (thread->registers.stack_pointer - watch->area < sizeof(struct copy_area)) {
			refuse(why, "the copy from another scan is still there");
			return NULL;
		}
		if (registers_waiting_call(thread->tid, &thread->registers) < 0)
			chosen = thread;
	}
	return can_fork(chosen->tid, why) ? chosen : NULL;
}

/* The library's ids are those of its pid namespace. Its thread is the only one that is new. */
static pid_t find_copy(struct fork_watch *watch, const struct tracee *threads, size_t count)
{
	struct pid_list listed = proc_threads(watch->pid);
	size_t known = 0;
	char path[64], text[32];

	watch->parent_tid = listed.count ? (pid_t)listed.pids[listed.count - 1] : 0;
	free(listed.pids);
	while (known < count && threads[known].tid != watch->parent_tid)
		known++;
	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", watch->pid, watch->parent_tid);
	if (known < count || os_read_file(path, text, sizeof(text)) <= 0)
		return 0;
	pid_t copy = (pid_t)strtol(text, NULL, 10);

	snprintf(path, sizeof(path), "/proc/%d", copy);
	watch->copy_directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* If memory runs out faster than we look, the kernel is to choose the copy. */
	int score = openat(watch->copy_directory, "oom_score_adj", O_WRONLY | O_CLOEXEC);

	os_call(SYS_write, score, "1000", 4);
	os_close(score);
	watch->copy_pid = copy;
	return copy;
}

static int64_t await_result(const struct fork_watch *watch, const struct remote *remote)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + 10 * NS_PER_SECOND, result;

	while (remote_read(remote, watch->area, &result, sizeof(result))) {
		if (result || os_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			return result ? result : -ETIMEDOUT;
		usleep(50);
	}
	return -ESRCH;
}

static bool is_ready(const struct fork_watch *watch, struct refusal *why)
{
	int64_t room = room_in(&watch->cgroup);
	int64_t needed = watch->reserve_bytes + tracee_status(watch->pid, "VmPTE:") * 1024;

	if (!watch->function || !watch->area || !watch->sigreturn)
		return refuse(why, "its library is not of this release");
	if (!watch->has_thread || kill(watch->pid, 0))
		return refuse(why, "the command could not end a copy of it");
	return room >= needed ||
	       refuse(why, "only %s of memory is left under its limit, and a fork needs %s",
		      human_bytes(room).text, human_bytes(needed).text);
}

pid_t fork_make(struct fork_watch *watch, const struct remote *remote, struct refusal *why)
{
	struct tracee *thread = choose_thread(watch, remote->threads, remote->thread_count, why);
	struct remote_call call = { .function = watch->function,
				    .sigreturn = watch->sigreturn,
				    .stack_top = watch->area + sizeof(struct copy_area) };
	int64_t result = 0;

	if (!thread || !is_ready(watch, why))
		return 0;
	/* After an exec this fails, so no address of the old program is called in the new one. */
	int error = remote_write(remote, watch->area, &result, sizeof(result)) ?
			    tracee_call(thread, remote->memory_fd, &call, NULL) :
			    ESRCH;

	if (error) {
		tracee_refuse(thread->tid, error, why);
		return -1;
	}
	result = await_result(watch, remote);
	refuse(why, "its fork failed (%s)", strerror(result < 0 ? (int)-result : ECHILD));
	return result < 0 ? 0 : find_copy(watch, remote->threads, remote->thread_count);
}

bool fork_end(struct fork_watch *watch, struct refusal *why)
{
	struct memory_totals totals;
	bool is_whole = true;

	watch->is_over = true;
	if (watch->has_thread)
		pthread_join(watch->thread, NULL);
	if (watch->copy_pid) {
		is_whole = !watch->ran_short && regions_read_totals(watch->copy_directory, &totals);
		signal_copy(watch, COPY_END_SIGNAL);
		close(watch->copy_directory);
		/* The program is to be as it was by the time the command ends. */
		for (int step = 0;
		     step < 5000 && tracee_status(watch->parent_tid, "Tgid:") == watch->pid; step++)
			usleep(1000);
	}
	if (watch->ran_short)
		refuse(why,
		       "less than %s of memory was left under its limit, so its copy was ended: "
		       "raise the limit, or scan when it is less busy",
		       human_bytes(watch->reserve_bytes).text);
	else if (!is_whole)
		refuse(why, "its copy ended before it had been read; try again");
	free(watch);
	return is_whole;
}
