/* Reads the kernel's files about memory cgroups, v1 and v2. No heap, and about 12 KiB of stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CGROUP_PATH_BYTES = 1024, CGROUP_ID_BYTES = 96, CGROUP_UNKNOWN = -1 };

struct memory_cgroup {
	char directory[CGROUP_PATH_BYTES];
	int64_t limit_bytes; /* its own or an ancestor's if lower; CGROUP_UNKNOWN for none */
};

struct oom_count {
	/* A restarted service gets a new cgroup with the old path. This tells the two apart. */
	char cgroup_id[CGROUP_ID_BYTES];
	int64_t kills;
};

/*
 * Finds the cgroup that a process's memory is charged to. `process` is its directory in /proc, and
 * `viewer` is the caller's. Returns false if there is none, or if the caller has not mounted it.
 */
bool memory_cgroup_find(const char *process, const char *viewer, struct memory_cgroup *cgroup);

/* What can still be charged before it or an ancestor reaches its limit; INT64_MAX without one. */
int64_t memory_cgroup_room(const struct memory_cgroup *cgroup);

/* Returns false if the cgroup is gone, or the kernel is too old to count. */
bool memory_cgroup_count_kills(const char *directory, struct oom_count *count);

/* The same for its parent. Only in v2 does a parent count its children's kills. */
bool memory_cgroup_count_parent_kills(const char *directory, struct oom_count *count);
