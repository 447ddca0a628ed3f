#include "cli/symbols/module_cache.h"

#include <string.h>
#include <time.h>

#include "cli/common/array.h"

enum {
	MAX_OPEN_BINARIES = 64,
	/* An open file that was deleted still takes its room on the disk. */
	IDLE_SECONDS = 600,
	/* The search may ask a server, so one that failed is not repeated at once. */
	RETRY_SECONDS = 60,
};

struct entry {
	char *identity; /* the build id, or else the path */
	int64_t file_bytes, file_mtime_ns;
	struct binary *binary;
	/* Without a binary: why not, and for which process, since another may have other mounts. */
	const char *fault;
	int64_t running_pid;
	time_t expiry;
	uint64_t last_use;
};

static struct {
	struct entry *entries;
	size_t count;
	uint64_t uses;
	time_t now;
} cache;

static void remove_entry(struct entry *entry)
{
	binary_close(entry->binary);
	free(entry->identity);
	*entry = cache.entries[--cache.count];
}

void module_cache_refresh(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	cache.now = now.tv_sec;
	for (size_t i = cache.count; i--;) {
		struct entry *entry = &cache.entries[i];

		if (entry->expiry < cache.now ||
		    (entry->binary && binary_was_overwritten(entry->binary)))
			remove_entry(entry);
	}
}

static void make_room(void)
{
	struct entry *oldest = NULL;
	size_t open_count = 0;

	for (struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++) {
		if (!entry->binary)
			continue;
		open_count++;
		if (!oldest || entry->last_use < oldest->last_use)
			oldest = entry;
	}
	if (open_count >= MAX_OPEN_BINARIES)
		remove_entry(oldest);
}

static struct entry *find_or_add(const struct module_row *module, int64_t running_pid,
				 const struct binary_search *search)
{
	const char *identity = module->build_id ? module->build_id : module->module;

	for (struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++)
		if (!strcmp(entry->identity, identity) && entry->file_bytes == module->file_bytes &&
		    entry->file_mtime_ns == module->file_mtime_ns &&
		    (entry->binary || entry->running_pid == running_pid))
			return entry;
	struct entry added = { .identity = cli_must(strdup(identity)),
			       .file_bytes = module->file_bytes,
			       .file_mtime_ns = module->file_mtime_ns,
			       .running_pid = running_pid,
			       .expiry = cache.now + RETRY_SECONDS };

	added.binary = module_file_open(module, running_pid, search, &added.fault);
	if (added.binary)
		make_room();
	cache.entries = array_grow(cache.entries, cache.count, sizeof(added));
	cache.entries[cache.count] = added;
	return &cache.entries[cache.count++];
}

struct binary *module_cache_open(const struct module_row *module, int64_t running_pid,
				 const struct binary_search *search, const char **fault)
{
	struct entry *entry = find_or_add(module, running_pid, search);

	entry->last_use = ++cache.uses;
	if (entry->binary)
		entry->expiry = cache.now + IDLE_SECONDS;
	*fault = entry->fault;
	return entry->binary;
}
