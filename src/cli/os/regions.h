/* A process's memory map and its totals, from /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * While the kernel writes one entry of smaps, it holds a lock that mmap and brk need. For this many
 * resident bytes that takes up to 6 ms.
 */
enum { QUICK_SMAPS_BYTES = 128 << 20 };

struct page_count {
	int64_t resident_bytes, swap_bytes, huge_bytes;
};

enum region_kind {
	REGION_ANONYMOUS,
	REGION_BREAK,
	REGION_MAIN_STACK,
	REGION_FILE,
	REGION_HEAPLEDGER,
	REGION_HUGETLB,
	REGION_OTHER,
};

/* One line of /proc/PID/maps. */
struct region {
	uint64_t start, end;
	enum region_kind kind;
	uint64_t offset, inode; /* of its file */
	const char *name;	/* a path, a word such as "[stack]", or ""; freed with the list */
	bool is_accessible, is_readable, is_writable, is_executable, is_shared;
	bool is_counted;    /* it was read from smaps, which gave the count */
	bool is_not_forked; /* from smaps: a child gets zeros there, or nothing */
	struct page_count count;
};

struct memory_totals {
	int64_t resident_bytes, high_resident_bytes, swap_bytes, hugetlb_bytes;
};

/* Opens the directory in /proc of a thread that has the process's memory, or returns -1. */
int regions_open_process(int64_t pid);

bool regions_read_totals(int process, struct memory_totals *totals);

/* FIGURE_NULL if it cannot be read. It takes as long as smaps. */
int64_t regions_read_pss_bytes(int process);

struct regions {
	struct region *list; /* by address; the caller frees it */
	size_t count;
	bool is_forbidden; /* this user may not read the map */
};

/* The list is empty if it cannot be read. */
struct regions regions_read(int process, bool from_smaps);

/* NULL if nothing is mapped there. */
const struct region *regions_find(const struct regions *regions, uint64_t address);
