/* Counts resident pages through /proc/PID/pagemap, in steps too short to hold up the program. */
#pragma once

#include "cli/os/regions.h"

struct pagemap {
	int fd;
	bool lacks_scan; /* the kernel is older than Linux 6.7, so huge pages are not counted */
	/*
	 * Without the scan, a page that was only read looks like one that is shared since a fork,
	 * though it is not resident. With this set, neither is counted.
	 */
	bool skips_shared;
	bool has_failed;
	/* Unless NULL, pages_count calls it for each run of pages that it counts, in order. */
	void (*on_run)(void *context, uint64_t start, uint64_t end);
	void *context;
};

struct pagemap pages_open(int process);
void pages_close(struct pagemap *pagemap);

/* The addresses are those of pages, within the region. */
struct page_count pages_count(struct pagemap *pagemap, const struct region *region, uint64_t start,
			      uint64_t end);

/* Whether the page was made a guard by MADV_GUARD_INSTALL. Before Linux 6.15, none is. */
bool pages_is_guard(const struct pagemap *pagemap, uint64_t address);

/* Resident pages by how they are shared. */
struct page_shares {
	double known_bytes;    /* each page divided by the number of its users */
	int64_t unknown_bytes; /* pages that have more than one user, without a number */
};

/* Adds those of a region. `users_fd` is /proc/kpagecount, which only root can open; or -1. */
void pages_add_shares(struct pagemap *pagemap, const struct region *region, int users_fd,
		      struct page_shares *shares);

static inline void pages_add(struct page_count *sum, struct page_count more)
{
	sum->resident_bytes += more.resident_bytes;
	sum->swap_bytes += more.swap_bytes;
	sum->huge_bytes += more.huge_bytes;
}
