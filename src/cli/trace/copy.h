/* The memory and registers of a running process at one moment, to be read while it runs on. */
#pragma once

#include "cli/os/regions.h"
#include "cli/trace/refusal.h"

struct copied_thread {
	int64_t tid;	   /* as this command sees it */
	int64_t inner_tid; /* as the process sees it, in its own pid namespace */
	char name[16];
	uint64_t pc, stack_pointer, thread_pointer;
	/* By DWARF number: 17 on x86-64, where the last is the pc, and 32 on AArch64. */
	uint64_t dwarf_registers[32];
	size_t dwarf_register_count;
	/* Every general and vector register, as words that may be pointers. */
	uint64_t *words;
	size_t word_count;
};

/* Neighbouring pages of one region that are resident or in swap. All others were never written. */
struct copied_span {
	uint64_t start, end;
	const struct region *region;
	char *saved; /* its bytes if they were read during the pause, or NULL */
};

struct copy_options {
	/*
	 * Where the process cannot fork, all its memory is read during the pause. Without this,
	 * that is refused if it would take long.
	 */
	bool allows_long_pause;
	/*
	 * Called, unless NULL, while all threads are stopped: the time to read the ledger and
	 * /proc/PID/fdinfo. It may allocate, but runs in another process that shares this one's
	 * memory and descriptors.
	 */
	void (*while_paused)(void *context);
	void *context;
	/* One thread waits until the copy is released. If it is the only one, nothing is copied. */
	bool is_waiting;
	/* Without this, large shared regions are not read during the pause, but as they change. */
	bool saves_all_shared;
};

struct process_copy {
	int64_t pause_ns;
	struct copied_thread *threads;
	size_t thread_count;
	struct regions regions; /* all of /proc/PID/maps at the pause */
	/* By address. They cover the writable and the anonymous regions, but not the ledger. */
	struct copied_span *spans;
	size_t span_count;
	/* The rest is private. */
	bool *is_saved; /* for each region */
	struct fork_watch *fork;
	int memory_fd;
};

/* Pauses the process, copies it and resumes it. On failure it returns false and holds nothing. */
bool process_copy_take(int64_t pid, const struct copy_options *options, struct process_copy *copy,
		       struct refusal *why);

/*
 * Reads any range, also of read-only regions; any thread may call it. Returns the number of bytes
 * read, which is less than `bytes` from the first address that cannot be read.
 */
size_t process_copy_read(const struct process_copy *copy, uint64_t address, void *to, size_t bytes);

/* Whether this region may have changed since the pause. */
static inline bool process_copy_lacks(const struct process_copy *copy, const struct region *region)
{
	return region->is_shared && !copy->is_saved[region - copy->regions.list];
}

/*
 * Returns false if the copy ended early, for example because the cgroup ran short of memory. What
 * was read from it is then incomplete, and no result may be drawn from it.
 */
bool process_copy_release(struct process_copy *copy, struct refusal *why);
