#include "base/memory_cgroup.h"

#include <fcntl.h>
#include <string.h>

#include "base/os.h"
#include "base/writer.h"

/* v1 gives "no limit" as a number near the largest. */
#define NO_LIMIT_FROM (INT64_C(1) << 62)

struct lines {
	int fd;
	size_t start, end;
	char text[4096];
};

static bool lines_open(struct lines *lines, const char *directory, const char *name)
{
	lines->start = lines->end = 0;
	if (!writer_print(lines->text, sizeof(lines->text), "%s/%s", directory, name))
		return false;
	lines->fd = os_open(AT_FDCWD, lines->text, O_RDONLY);
	return lines->fd >= 0;
}

/* NULL at the end. It skips a line that is too long, as that of an overlay mount may be. */
static char *lines_next(struct lines *lines)
{
	for (bool too_long = false;;) {
		char *line = lines->text + lines->start;
		size_t length = lines->end - lines->start;
		char *newline = memchr(line, '\n', length);

		if (newline) {
			*newline = '\0';
			lines->start += (size_t)(newline - line) + 1;
			if (!too_long)
				return line;
			too_long = false;
			continue;
		}
		if (length == sizeof(lines->text)) {
			too_long = true;
			length = 0;
		}
		memmove(lines->text, line, length);
		long got = os_call(SYS_read, lines->fd, lines->text + length,
				   sizeof(lines->text) - length);

		if (got <= 0)
			return NULL;
		lines->start = 0;
		lines->end = length + (size_t)got;
	}
}

/* The number after `key` on the first line that starts with it. The word "max" is no number. */
static int64_t read_number(const char *directory, const char *name, const char *key)
{
	struct lines lines;
	int64_t number = CGROUP_UNKNOWN;
	const char *at;

	if (!lines_open(&lines, directory, name))
		return CGROUP_UNKNOWN;
	while ((at = lines_next(&lines)) && strncmp(at, key, strlen(key)) != 0)
		;
	os_close(lines.fd);
	for (at = at ? at + strlen(key) : ""; *at >= '0' && *at <= '9'; at++) {
		if (number >= NO_LIMIT_FROM / 10)
			return CGROUP_UNKNOWN;
		number = (number < 0 ? 0 : number * 10) + (*at - '0');
	}
	return number;
}

static bool lists_memory(char *list)
{
	for (const char *word; (word = strsep(&list, ","));)
		if (!strcmp(word, "memory"))
			return true;
	return false;
}

/* Returns the version, or 0. Where both are mounted, a v1 memory controller is the one in use. */
static int find_path(const char *process, char path[CGROUP_PATH_BYTES])
{
	struct lines lines;
	int version = 0;

	if (!lines_open(&lines, process, "cgroup"))
		return 0;
	for (char *rest; version != 1 && (rest = lines_next(&lines));) {
		strsep(&rest, ":");
		char *controllers = strsep(&rest, ":");
		int found = !rest ? 0 : !*controllers ? 2 : lists_memory(controllers);

		if (found && writer_print(path, CGROUP_PATH_BYTES, "%s", rest))
			version = found;
	}
	os_close(lines.fd);
	/* A process that was moved out of its cgroup namespace cannot see its own cgroup. */
	return version && strncmp(path, "/..", 3) != 0 ? version : 0;
}

/* Takes a field of mountinfo, in which a space is written as \040. */
static char *next_field(char **rest)
{
	char *field = *rest ? strsep(rest, " ") : "", *to = strchr(field, '\\');

	for (const char *from = to; to; to++) {
		bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;

		*to = escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0') :
				*from;
		from += escaped ? 4 : 1;
		if (!*to)
			break;
	}
	return field;
}

static bool stat_path(const char *path, struct stat *status)
{
	return os_call(SYS_newfstatat, AT_FDCWD, path, status, 0) == 0;
}

/* Returns the length of the mount point, or 0 if that mount does not show the cgroup. */
static size_t find_in_mount(char *line, int version, const char *path, char *directory)
{
	struct stat status;

	for (int i = 0; i < 3; i++)
		next_field(&line);
	const char *root = next_field(&line), *mount_point = next_field(&line);
	size_t root_length = strcmp(root, "/") ? strlen(root) : 0;

	while (line && strcmp(next_field(&line), "-") != 0)
		;
	if (strcmp(next_field(&line), version == 1 ? "cgroup" : "cgroup2") != 0)
		return 0;
	next_field(&line);
	if ((version == 1 && !lists_memory(line)) || strncmp(path, root, root_length) != 0)
		return 0;
	path = strcmp(path, "/") ? path + root_length : "";
	if ((*path && *path != '/') ||
	    !writer_print(directory, CGROUP_PATH_BYTES, "%s%s", mount_point, path))
		return 0;
	return stat_path(directory, &status) ? strlen(mount_point) : 0;
}

static bool go_to_parent(char *directory, size_t mount_length)
{
	char *slash = strrchr(directory, '/');

	if (!slash || (size_t)(slash - directory) < mount_length)
		return false;
	*slash = '\0';
	return true;
}

/* Memory is charged to the nearest ancestor that has the controller, so that one is kept. */
static bool read_v2(struct memory_cgroup *cgroup, size_t mount_length)
{
	char directory[CGROUP_PATH_BYTES];

	while (read_number(cgroup->directory, "memory.events", "max ") == CGROUP_UNKNOWN)
		if (!go_to_parent(cgroup->directory, mount_length))
			return false;
	memcpy(directory, cgroup->directory, sizeof(directory));
	do {
		int64_t limit = read_number(directory, "memory.max", "");

		if (limit >= 0 && (cgroup->limit_bytes < 0 || limit < cgroup->limit_bytes))
			cgroup->limit_bytes = limit;
	} while (go_to_parent(directory, mount_length));
	return true;
}

static size_t find_directory(const char *viewer, int version, const char *path, char *directory)
{
	struct lines lines;
	size_t mount_length = 0;

	if (!lines_open(&lines, viewer, "mountinfo"))
		return 0;
	for (char *line; !mount_length && (line = lines_next(&lines));)
		mount_length = find_in_mount(line, version, path, directory);
	os_close(lines.fd);
	return mount_length;
}

bool memory_cgroup_find(const char *process, const char *viewer, struct memory_cgroup *cgroup)
{
	char path[CGROUP_PATH_BYTES];
	int version = find_path(process, path);
	size_t mount_length =
		version ? find_directory(viewer, version, path, cgroup->directory) : 0;

	cgroup->limit_bytes = CGROUP_UNKNOWN;
	if (!mount_length)
		return false;
	if (version == 2)
		return read_v2(cgroup, mount_length);
	cgroup->limit_bytes =
		read_number(cgroup->directory, "memory.stat", "hierarchical_memory_limit ");
	return true;
}

/* The kernel drops cached files before it kills, so they count as room. */
static int64_t room_of(const char *directory, int64_t limit, const char *usage, bool is_v1)
{
	return limit - read_number(directory, usage, "") +
	       read_number(directory, "memory.stat",
			   is_v1 ? "total_active_file " : "active_file ") +
	       read_number(directory, "memory.stat",
			   is_v1 ? "total_inactive_file " : "inactive_file ");
}

int64_t memory_cgroup_room(const struct memory_cgroup *cgroup)
{
	char directory[CGROUP_PATH_BYTES];
	int64_t least = INT64_MAX;

	memcpy(directory, cgroup->directory, sizeof(directory));
	do {
		int64_t v1 = read_number(directory, "memory.limit_in_bytes", "");
		int64_t v2 = read_number(directory, "memory.max", "");
		int64_t room = v1 >= 0 ? room_of(directory, v1, "memory.usage_in_bytes", true) :
			       v2 >= 0 ? room_of(directory, v2, "memory.current", false) :
					 INT64_MAX;

		least = room < least ? room : least;
	} while (go_to_parent(directory, 1));
	return least;
}

static bool count_kills(const char *directory, const char *name, struct oom_count *count)
{
	char boot_id[40];
	struct stat status;

	count->kills = read_number(directory, name, "oom_kill ");
	if (count->kills == CGROUP_UNKNOWN || !stat_path(directory, &status))
		return false;
	os_read_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));
	*strchrnul(boot_id, '\n') = '\0';
	return writer_print(count->cgroup_id, sizeof(count->cgroup_id), "%s/%lu", boot_id,
			    (unsigned long)status.st_ino);
}

bool memory_cgroup_count_kills(const char *directory, struct oom_count *count)
{
	return count_kills(directory, "memory.events", count) ||
	       count_kills(directory, "memory.oom_control", count);
}

bool memory_cgroup_count_parent_kills(const char *directory, struct oom_count *count)
{
	char parent[CGROUP_PATH_BYTES];

	return writer_print(parent, sizeof(parent), "%s", directory) && go_to_parent(parent, 1) &&
	       count_kills(parent, "memory.events", count);
}
