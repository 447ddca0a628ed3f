#include "cli/run/survivors.h"

#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "base/proc_stat.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "store/directory.h"

/* Many daemons fork twice, and the process in the middle is gone after a moment. */
enum { SETTLE_MICROSECONDS = 100000 };

bool survivors_have(const struct survivors *survivors, int64_t pid)
{
	for (size_t i = 0; i < survivors->count; i++)
		if (survivors->pids[i] == pid)
			return true;
	return false;
}

void survivors_add(struct survivors *survivors, int64_t pid)
{
	if (survivors_have(survivors, pid))
		return;
	array_add(survivors->pids, survivors->count, pid);
}

void survivors_add_children(struct survivors *survivors)
{
	struct pid_list children = proc_children(getpid());

	for (size_t i = 0; i < children.count; i++)
		survivors_add(survivors, children.pids[i]);
	free(children.pids);
}

static bool names_inbox(int64_t pid, const char *inbox)
{
	char *named = proc_variable(pid, OPTION_COLLECT_VARIABLE);
	bool is_same = named && !strcmp(named, inbox);

	free(named);
	return is_same;
}

static void search(struct survivors *survivors, const char *inbox, int64_t since_boot_ns)
{
	/* The kernel rounds a process's start down to a clock tick. */
	int64_t before_ns = since_boot_ns - NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	struct pid_list all = proc_processes();

	for (size_t i = 0; i < all.count; i++)
		if (!directory_pid_ran_at(all.pids[i], before_ns) &&
		    names_inbox(all.pids[i], inbox))
			survivors_add(survivors, all.pids[i]);
	free(all.pids);
}

void survivors_add_by_inbox(struct survivors *survivors, const char *inbox, int64_t since_boot_ns)
{
	struct survivors first = { 0 };

	search(&first, inbox, since_boot_ns);
	/* A process may fork and exit during a search, which then finds neither it nor its child.
	 */
	if (!first.count)
		search(&first, inbox, since_boot_ns);
	if (first.count) {
		usleep(SETTLE_MICROSECONDS);
		search(survivors, inbox, since_boot_ns);
	}
	survivors_release(&first);
}

int64_t survivors_describe(const struct survivors *survivors, struct writer *out)
{
	struct proc_stat stat = { .command = "process" };
	size_t root = 0, others = survivors->count - 1;

	while (root < others && survivors_have(survivors, proc_parent(survivors->pids[root])))
		root++;
	proc_stat_read(survivors->pids[root], &stat);
	writer_format(out, "%s [%ld]", stat.command, survivors->pids[root]);
	if (others)
		writer_format(out, " and %zu more process%s", others, others > 1 ? "es" : "");
	return survivors->pids[root];
}

void survivors_release(struct survivors *survivors)
{
	free(survivors->pids);
	*survivors = (struct survivors){ 0 };
}
