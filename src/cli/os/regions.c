#include "cli/os/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "report/snapshot.h"
#include "store/directory.h"

typedef void line_fn(char *line, void *context);

/* Returns false if this user may not read the file. */
static bool each_line(int process, const char *name, line_fn *read_line, void *context)
{
	int fd = openat(process, name, O_RDONLY | O_CLOEXEC);
	char *line = NULL;
	size_t capacity = 0;

	if (fd < 0)
		return errno != EACCES && errno != EPERM;
	FILE *file = cli_must(fdopen(fd, "r"));

	while (getline(&line, &capacity, file) > 0)
		read_line(line, context);
	free(line);
	fclose(file);
	return true;
}

/* For a line such as "Rss:   12 kB". */
static void read_size(const char *line, const char *name, int64_t *bytes)
{
	if (starts_with(line, name))
		*bytes = strtoll(line + strlen(name), NULL, 10) * 1024;
}

static void read_status_line(char *line, void *context)
{
	struct memory_totals *totals = context;

	read_size(line, "VmRSS:", &totals->resident_bytes);
	read_size(line, "VmHWM:", &totals->high_resident_bytes);
	read_size(line, "VmSwap:", &totals->swap_bytes);
	read_size(line, "HugetlbPages:", &totals->hugetlb_bytes);
}

bool regions_read_totals(int process, struct memory_totals *totals)
{
	*totals = (struct memory_totals){ .resident_bytes = FIGURE_NULL };
	each_line(process, "status", read_status_line, totals);
	return totals->resident_bytes != FIGURE_NULL;
}

static void read_rollup_line(char *line, void *bytes)
{
	read_size(line, "Pss:", bytes);
}

int64_t regions_read_pss_bytes(int process)
{
	int64_t bytes = FIGURE_NULL;

	each_line(process, "smaps_rollup", read_rollup_line, &bytes);
	return bytes;
}

/* The main thread comes first, but it has no memory once it has called pthread_exit. */
int regions_open_process(int64_t pid)
{
	char path[64];
	struct memory_totals totals;
	struct pid_list threads = proc_threads(pid);
	int found = -1;

	for (size_t i = 0; found < 0 && i < threads.count; i++) {
		snprintf(path, sizeof(path), "/proc/%ld/task/%ld", pid, threads.pids[i]);
		found = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (found >= 0 && !regions_read_totals(found, &totals)) {
			close(found);
			found = -1;
		}
	}
	free(threads.pids);
	return found;
}

static enum region_kind kind_of(const char *name)
{
	const char *file = strrchr(name, '/');

	if (!*name || starts_with(name, "[anon:"))
		return REGION_ANONYMOUS;
	if (!strcmp(name, "[heap]"))
		return REGION_BREAK;
	if (!strcmp(name, "[stack]"))
		return REGION_MAIN_STACK;
	if (starts_with(name, "/anon_hugepage"))
		return REGION_HUGETLB;
	if (*name != '/' || starts_with(name, "/SYSV") || starts_with(name, "/dev/zero"))
		return REGION_OTHER;
	if (starts_with(file, "/libheapledger.so") ||
	    (file[1] >= '0' && file[1] <= '9' && strstr(file, LEDGER_SUFFIX)))
		return REGION_HEAPLEDGER;
	return REGION_FILE;
}

/* The line is "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static void add_region(struct regions *regions, char *line)
{
	struct region region = { .start = strtoull(line, &line, 16) };

	region.end = strtoull(line + 1, &line, 16);
	region.is_accessible = !starts_with(line, " ---");
	region.is_readable = line[1] == 'r';
	region.is_writable = line[2] == 'w';
	region.is_executable = line[3] == 'x';
	region.is_shared = line[4] == 's';
	region.offset = strtoull(line + 5, &line, 16);
	region.inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
	line[strcspn(line, "\n")] = '\0';
	region.name = cli_must(strdup(line + strspn(line, " ")));
	region.kind = kind_of(region.name);
	/* A region that changes between two reads of the file can come twice. */
	while (regions->count && regions->list[regions->count - 1].end > region.start)
		free((char *)regions->list[--regions->count].name);
	array_add(regions->list, regions->count, region);
}

static void read_map_line(char *line, void *context)
{
	struct regions *regions = context;

	if (*line < 'A' || *line > 'Z') {
		add_region(regions, line);
		return;
	}
	if (!regions->count)
		return;
	struct region *region = &regions->list[regions->count - 1];

	region->is_counted = true;
	read_size(line, "Rss:", &region->count.resident_bytes);
	read_size(line, "Swap:", &region->count.swap_bytes);
	read_size(line, "AnonHugePages:", &region->count.huge_bytes);
	if (!starts_with(line, "VmFlags:"))
		return;
	region->is_not_forked = strstr(line, " wf") || strstr(line, " dc");
	/* The library keeps its state in memory that is wiped on fork. */
	if (region->kind == REGION_ANONYMOUS && strstr(line, " wf"))
		region->kind = REGION_HEAPLEDGER;
	if (strstr(line, " ht"))
		region->kind = REGION_HUGETLB;
}

/* Moves the names behind the list, so that one free releases both. */
static void pack_names(struct regions *regions)
{
	size_t bytes = regions->count * sizeof(*regions->list);

	for (size_t i = 0; i < regions->count; i++)
		bytes += strlen(regions->list[i].name) + 1;
	regions->list = cli_must(realloc(regions->list, bytes + 1));
	char *next = (char *)(regions->list + regions->count);

	for (size_t i = 0; i < regions->count; i++) {
		char *name = (char *)regions->list[i].name;

		regions->list[i].name = next;
		next = stpcpy(next, name) + 1;
		free(name);
	}
}

const struct region *regions_find(const struct regions *regions, uint64_t address)
{
	size_t at = array_first_above(regions->list, regions->count, end, address);

	return at < regions->count && regions->list[at].start <= address ? &regions->list[at] :
									   NULL;
}

struct regions regions_read(int process, bool from_smaps)
{
	struct regions regions = { 0 };

	regions.is_forbidden =
		!each_line(process, from_smaps ? "smaps" : "maps", read_map_line, &regions);
	pack_names(&regions);
	return regions;
}
