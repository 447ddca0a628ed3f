/* Counts resident pages through /proc/PID/pagemap, in steps too short to hold up the program. */
#pragma once

#include "cli/resident/regions.h"

struct pagemap {
	int fd;
	bool lacks_scan; /* the kernel is older than Linux 6.7, so huge pages are not counted */
	/*
	 * Without the scan, a page that was only read looks like one that is shared since a fork,
	 * though it is not resident. With this set, neither is counted.
	 */
	bool skips_shared;
	bool has_failed;
};

struct pagemap pages_open(int process);
void pages_close(struct pagemap *pagemap);

/* The addresses are those of pages, within the region. */
struct page_count pages_count(struct pagemap *pagemap, const struct region *region, uint64_t start,
			      uint64_t end);

static inline void pages_add(struct page_count *sum, struct page_count more)
{
	sum->resident_bytes += more.resident_bytes;
	sum->swap_bytes += more.swap_bytes;
	sum->huge_bytes += more.huge_bytes;
}
