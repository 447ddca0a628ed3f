#include "cli/tree/census.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "base/proc_stat.h"
#include "cli/common/cli.h"
#include "cli/os/lock_holders.h"
#include "cli/os/proc.h"
#include "cli/target/ledger_file.h"
#include "ledger/note.h"
#include "ledger/recorder_format.h"
#include "store/directory.h"

int64_t census_ticks(int64_t boot_ns)
{
	return boot_ns / (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static double boot_time_ns(const struct census_ledger *ledger)
{
	return ledger ? (double)ledger->header.start_ns - (double)ledger->header.start_boot_ns :
			(double)(os_clock_ns(CLOCK_REALTIME) - os_clock_ns(CLOCK_BOOTTIME));
}

/*
 * Setting the clock moves the apparent time of the boot. But a later boot cannot have begun before
 * a ledger of the earlier one was made, so only a larger step than that counts.
 */
bool census_same_boot(const struct census_ledger *one, const struct census_ledger *other)
{
	if ((!one || one->alive) && (!other || other->alive))
		return true;
	return (!one || boot_time_ns(other) < (double)one->header.start_ns) &&
	       (!other || boot_time_ns(one) < (double)other->header.start_ns);
}

static void file_by_own_pid(struct census *census, struct node *node)
{
	struct node **head = &census->by_own_pid[(uint64_t)node->own_pid % CENSUS_BUCKETS];

	node->next_in_bucket = *head;
	*head = node;
}

static void change_own_pid(struct census *census, struct node *node, int64_t own_pid)
{
	struct node **link = &census->by_own_pid[(uint64_t)node->own_pid % CENSUS_BUCKETS];

	while (*link != node)
		link = &(*link)->next_in_bucket;
	*link = node->next_in_bucket;
	node->own_pid = own_pid;
	file_by_own_pid(census, node);
}

struct node *census_add_gone(struct census *census, int64_t own_pid, int64_t ticks)
{
	struct node *node = cli_must(arena_array(&census->arena, 1, sizeof(*node)));

	*node = (struct node){
		.pid = own_pid, .own_pid = own_pid, .ticks = ticks, .next = census->nodes
	};
	census->nodes = node;
	census->count++;
	file_by_own_pid(census, node);
	return node;
}

struct node *census_running(const struct census *census, int64_t pid)
{
	struct node *node = census->by_proc_pid[(uint64_t)pid % CENSUS_BUCKETS];

	while (node && node->pid != pid)
		node = node->next_in_proc;
	return node;
}

static void add_process(struct census *census, int64_t pid)
{
	struct proc_stat stat;

	if (!proc_stat_read_thread(pid, pid, &stat) || (stat.is_zombie && stat.thread_count <= 1))
		return;
	struct node *node = census_add_gone(census, pid, stat.start_ticks);
	struct node **head = &census->by_proc_pid[pid % CENSUS_BUCKETS];

	node->command = arena_text(&census->arena, stat.command);
	node->in_proc = true;
	node->proc_parent_pid = stat.parent_pid;
	node->next_in_proc = *head;
	*head = node;
}

static void add_processes(struct census *census)
{
	struct pid_list all = proc_processes();

	for (size_t i = 0; i < all.count; i++)
		add_process(census, all.pids[i]);
	free(all.pids);
}

struct node *census_find(const struct census *census, const struct ledger_header *header)
{
	struct node *node = census_bucket(census, header->pid);

	while (node && !(node->ledger && node->own_pid == header->pid &&
			 node->ledger->header.start_ns == header->start_ns))
		node = node->next_in_bucket;
	return node;
}

static struct census_ledger *describe(struct census *census, const struct located *found)
{
	struct census_ledger *ledger = cli_must(arena_array(&census->arena, 1, sizeof(*ledger)));
	struct ledger_file file = { 0 };
	char ancestors[NOTE_TEXT_BYTES] = "";

	if (!ledger_file_map(&file, found->fd))
		note_get(&file.view, NOTE_ANSWER, ANSWER_ANCESTORS, ancestors);
	ledger_file_unmap(&file);
	ledger->path = arena_text(&census->arena, found->path);
	ledger->ancestors = arena_text(&census->arena, ancestors);
	ledger->status = found->status;
	ledger->alive = found->alive;
	memcpy(&ledger->header, &found->header, sizeof(ledger->header));
	ledger->header.command[sizeof(ledger->header.command) - 1] = '\0';
	return ledger;
}

/* The running process that made a ledger, or NULL. It may have called exec since. */
static struct node *maker_of(const struct census *census, const struct census_ledger *ledger,
			     int64_t pid)
{
	struct node *node = census_running(census, pid);

	if (!node || node->ticks > census_ticks(ledger->header.start_boot_ns))
		return NULL;
	if (ledger->alive)
		return node->ledger && node->ledger->alive ? NULL : node;
	/* The pid may be one of another namespace, so more than the pid has to agree. */
	return !node->ledger && pid > 1 && node->proc_parent_pid == ledger->header.parent_pid &&
			       census_same_boot(ledger, NULL) && proc_has_memory(pid) ?
		       node :
		       NULL;
}

static void add_ledger(const struct located *found, void *context)
{
	struct census *census = context;

	if (!census_find(census, &found->header)) {
		struct census_ledger *ledger = describe(census, found);
		struct node *node = maker_of(census, ledger, found->pid);

		if (!node)
			node = census_add_gone(census, found->pid, TICKS_UNKNOWN);
		change_own_pid(census, node, ledger->header.pid);
		node->ledger = ledger;
	}
	close(found->fd);
}

static void add_listed_ledger(const struct located *found, void *context)
{
	add_ledger(found, context);
	census_find(context, &found->header)->ledger->is_listed = true;
}

static void add_file(struct census *census, const char *path, const struct holders *holders)
{
	struct located found;

	if (locate_file(path, holders, &found))
		add_ledger(&found, census);
}

static void add_file_and_neighbours(struct census *census, const char *path)
{
	char *copy = cli_must(strdup(path)), neighbour[PATH_MAX];
	const char *name = dirname(copy);
	struct holders holders = holders_read();
	DIR *directory = opendir(name);
	const struct dirent *entry;

	add_file(census, path, &holders);
	while (directory && (entry = readdir(directory)))
		if (directory_name_pid(entry->d_name) >= 0 &&
		    writer_print(neighbour, sizeof(neighbour), "%s/%s", name, entry->d_name))
			add_file(census, neighbour, &holders);
	if (directory)
		closedir(directory);
	free(holders.list);
	free(copy);
}

void census_ask_process(struct census *census, struct node *node)
{
	struct located found;

	if (node->in_proc && !(node->ledger && node->ledger->alive) &&
	    !locate_running(node->pid, &found))
		add_ledger(&found, census);
}

struct census *census_take(const char *path)
{
	struct census *census = cli_must(calloc(1, sizeof(*census)));

	add_processes(census);
	if (path)
		add_file_and_neighbours(census, path);
	locate_all(add_listed_ledger, census);
	/* A process that changes its user may have to leave the directory that it was given. */
	if (locate_given_directory())
		locate_in_directories(0, add_ledger, census);
	return census;
}

void census_release(struct census *census)
{
	arena_release(&census->arena);
	free(census);
}
