#include "cli/os/proc.h"

#include <dirent.h>
#include <string.h>

#include "base/os.h"
#include "base/proc_stat.h"
#include "cli/common/array.h"
#include "report/snapshot.h"

enum { PATH_BYTES = 96 };

char *proc_read(int64_t pid, const char *name, size_t *length)
{
	char path[PATH_BYTES], part[PAGE_BYTES], *text;
	size_t unwanted_length;
	FILE *whole = cli_must(open_memstream(&text, length ? length : &unwanted_length));

	snprintf(path, sizeof(path), "/proc/%ld/%s", pid, name);
	FILE *file = fopen(path, "re");

	for (size_t bytes = 1; file && bytes && !feof(file);)
		bytes = fwrite(part, 1, fread(part, 1, sizeof(part), file), whole);
	if (file)
		fclose(file);
	fclose(whole);
	return cli_must(text);
}

static void add_pid(struct pid_list *list, int64_t pid)
{
	if (pid <= 0)
		return;
	array_add(list->pids, list->count, pid);
}

static struct pid_list list_directory(const char *path)
{
	struct pid_list list = { 0 };
	DIR *directory = opendir(path);

	if (!directory)
		return list;
	for (const struct dirent *entry; (entry = readdir(directory));)
		add_pid(&list, strtoll(entry->d_name, NULL, 10));
	closedir(directory);
	return list;
}

struct pid_list proc_processes(void)
{
	return list_directory("/proc");
}

struct pid_list proc_threads(int64_t pid)
{
	char path[PATH_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/task", pid);
	return list_directory(path);
}

struct pid_list proc_children(int64_t pid)
{
	struct pid_list list = { 0 };
	char name[PATH_BYTES / 2];

	snprintf(name, sizeof(name), "task/%ld/children", pid);
	char *text = proc_read(pid, name, NULL);

	for (char *rest = text; rest;)
		add_pid(&list, strtoll(strsep(&rest, " "), NULL, 10));
	free(text);
	return list;
}

int64_t proc_parent(int64_t pid)
{
	struct proc_stat stat;

	return proc_stat_read_thread(pid, pid, &stat) ? stat.parent_pid : 0;
}

int64_t proc_first_child(int64_t pid)
{
	struct pid_list children = proc_children(pid);
	int64_t first = children.count ? children.pids[0] : 0;

	free(children.pids);
	return first;
}

int64_t proc_own_pid(int64_t pid)
{
	char *status = proc_read(pid, "status", NULL), *line = strstr(status, "\nNStgid:\t");
	int64_t own_pid = *status ? pid : 0;

	if (line) {
		*strchrnul(line + 1, '\n') = '\0';
		own_pid = strtoll(strrchr(line, '\t'), NULL, 10);
	}
	free(status);
	return own_pid;
}

int64_t proc_resident_bytes(int64_t pid)
{
	char *text = proc_read(pid, "statm", NULL);
	int64_t pages = strtoll(strchrnul(text, ' '), NULL, 10);

	free(text);
	/* A zombie has none. */
	return pages > 0 ? pages * (int64_t)os_page_bytes() : FIGURE_NULL;
}

bool proc_has_memory(int64_t pid)
{
	char *text = proc_read(pid, "statm", NULL);
	bool has_memory = *text && *text != '0';

	free(text);
	return has_memory;
}

char *proc_variable(int64_t pid, const char *name)
{
	size_t length, name_length = strlen(name);
	char *all = proc_read(pid, "environ", &length), *value = NULL;

	for (const char *entry = all; !value && entry < all + length; entry += strlen(entry) + 1)
		if (!strncmp(entry, name, name_length) && entry[name_length] == '=')
			value = cli_must(strdup(entry + name_length + 1));
	free(all);
	return value;
}

bool proc_is_this_command(int64_t pid)
{
	struct proc_stat stat;

	return proc_stat_read_thread(pid, pid, &stat) && !strcmp(stat.command, "heapledger");
}

bool proc_has_library(int64_t pid)
{
	char *maps = proc_read(pid, "maps", NULL);
	bool found = strstr(maps, "/libheapledger.so");

	free(maps);
	return found;
}
