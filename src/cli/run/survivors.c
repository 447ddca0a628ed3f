#include "cli/run/survivors.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "store/directory.h"

/* Many daemons fork twice, and the process in the middle is gone after a moment. */
enum { SETTLE_MICROSECONDS = 100000 };

enum { PATH_BYTES = 64 };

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
	survivors->pids = array_grow(survivors->pids, survivors->count, sizeof(pid));
	survivors->pids[survivors->count++] = pid;
}

void survivors_add_children(struct survivors *survivors)
{
	char path[PATH_BYTES], *word = NULL;
	size_t capacity = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/children", getpid());
	FILE *children = fopen(path, "re");

	if (!children)
		return;
	while (getdelim(&word, &capacity, ' ', children) > 1)
		survivors_add(survivors, strtoll(word, NULL, 10));
	free(word);
	fclose(children);
}

static bool names_inbox(int64_t pid, const char *inbox)
{
	static const char name[] = OPTION_COLLECT_VARIABLE "=";
	char path[PATH_BYTES], *entry = NULL;
	size_t capacity = 0;
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%ld/environ", pid);
	FILE *environment = fopen(path, "re");

	if (!environment)
		return false;
	while (!found && getdelim(&entry, &capacity, '\0', environment) > 0)
		found = !strncmp(entry, name, strlen(name)) && !strcmp(entry + strlen(name), inbox);
	free(entry);
	fclose(environment);
	return found;
}

static void search(struct survivors *survivors, const char *inbox, int64_t since_boot_ns)
{
	/* The kernel rounds a process's start down to a clock tick. */
	int64_t before_ns = since_boot_ns - NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	DIR *processes = opendir("/proc");

	if (!processes)
		return;
	for (const struct dirent *entry; (entry = readdir(processes));) {
		int64_t pid = strtoll(entry->d_name, NULL, 10);

		if (pid && !directory_pid_ran_at(pid, before_ns) && names_inbox(pid, inbox))
			survivors_add(survivors, pid);
	}
	closedir(processes);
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
	char path[PATH_BYTES], name[PATH_BYTES] = "";
	size_t root = 0, others = survivors->count - 1;

	while (root < others && survivors_have(survivors, proc_parent(survivors->pids[root])))
		root++;
	snprintf(path, sizeof(path), "/proc/%ld/comm", survivors->pids[root]);
	os_read_file(path, name, sizeof(name));
	name[strcspn(name, "\n")] = '\0';
	writer_format(out, "%s [%ld]", *name ? name : "process", survivors->pids[root]);
	if (others)
		writer_format(out, " and %zu more process%s", others, others > 1 ? "es" : "");
	return survivors->pids[root];
}

void survivors_release(struct survivors *survivors)
{
	free(survivors->pids);
	*survivors = (struct survivors){ 0 };
}
