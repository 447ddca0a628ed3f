#include "cli/symbols/perf_map.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/array.h"

/* A process may still compile a little after its last allocation. File times are coarse. */
enum { LATE_SECONDS = 5, EARLY_SECONDS = 1 };

struct perf_symbol {
	uint64_t start, end;
	uint64_t furthest_end; /* of this symbol and all that are before it in the array */
	size_t line;
	const char *name;
};

/* Pids are used again and nobody removes these files, so one may be another process's. */
static bool is_from_lifetime(const struct stat *file, const struct snapshot *snapshot,
			     bool is_running)
{
	time_t start = snapshot->start_ns / NS_PER_SECOND;
	time_t end = snapshot_global(snapshot)->last_active_ns / NS_PER_SECOND;

	return start && file->st_mtime >= start - EARLY_SECONDS &&
	       (is_running ||
		file->st_mtime <= (end ? end : snapshot->time_ns / NS_PER_SECOND) + LATE_SECONDS);
}

static void add_line(struct perf_map *map, char *line, struct arena *arena)
{
	char *size_text, *name;
	uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
	char *end = strchr(name, '\n');

	/* A line without its end is still being written. */
	if (!end || *name != ' ' || start + size <= start)
		return;
	*end = '\0';
	map->symbols = array_grow(map->symbols, map->count, sizeof(*map->symbols));
	map->symbols[map->count] = (struct perf_symbol){ .start = start,
							 .end = start + size,
							 .line = map->count,
							 .name = arena_text(arena, name + 1) };
	map->count++;
}

static int compare_starts(const void *left, const void *right)
{
	const struct perf_symbol *a = left, *b = right;

	return ORDER(a->start, b->start);
}

static void read_lines(struct perf_map *map, FILE *in, struct arena *arena)
{
	uint64_t furthest_end = 0;
	size_t capacity = 0;
	char *line = NULL;

	while (getline(&line, &capacity, in) > 0)
		add_line(map, line, arena);
	free(line);
	map->symbols = array_move(map->symbols, map->count, sizeof(*map->symbols), arena);
	array_sort(map->symbols, map->count, sizeof(*map->symbols), compare_starts);
	for (size_t i = 0; i < map->count; i++) {
		if (map->symbols[i].end > furthest_end)
			furthest_end = map->symbols[i].end;
		map->symbols[i].furthest_end = furthest_end;
	}
}

void perf_map_read(struct perf_map *map, struct snapshot *snapshot, const char *root, uid_t owner,
		   bool is_running)
{
	char path[PATH_MAX];
	struct stat file;

	snprintf(path, sizeof(path), "%s/tmp/perf-%ld.map", root, snapshot->pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);

	if (fd < 0)
		return;
	if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) ||
	    (file.st_uid && file.st_uid != owner && file.st_uid != geteuid()) ||
	    !is_from_lifetime(&file, snapshot, is_running)) {
		close(fd);
		return;
	}
	FILE *in = cli_must(fdopen(fd, "r"));

	read_lines(map, in, &snapshot->arena);
	fclose(in);
}

/* Where code has replaced other code, the later line counts, as it does for perf. */
const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
	const struct perf_symbol *latest = NULL;
	size_t above = array_first_above(map->symbols, map->count, start, address);

	while (above-- && map->symbols[above].furthest_end > address)
		if (map->symbols[above].end > address &&
		    (!latest || map->symbols[above].line > latest->line))
			latest = &map->symbols[above];
	return latest ? latest->name : NULL;
}
