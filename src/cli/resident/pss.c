/* A process's proportional set size, without holding up the process. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/os/pages.h"
#include "cli/resident/resident.h"

static bool has_large_region(struct pagemap *pagemap, const struct regions *regions)
{
	for (size_t i = 0; i < regions->count; i++) {
		const struct region *region = &regions->list[i];

		if (region->end - region->start <= QUICK_SMAPS_BYTES)
			continue;
		struct page_count count = pages_count(pagemap, region, region->start, region->end);

		if (count.resident_bytes > QUICK_SMAPS_BYTES || pagemap->has_failed)
			return true;
	}
	return false;
}

/*
 * The share of a page with an unknown number of users lies between nothing and a half. So it counts
 * as a quarter, as long as that leaves the sum within 1%.
 */
static int64_t count_shares(struct pagemap *pagemap, const struct regions *regions)
{
	int users_fd = open("/proc/kpagecount", O_RDONLY | O_CLOEXEC);
	struct page_shares shares = { 0 };

	for (size_t i = 0; i < regions->count; i++)
		pages_add_shares(pagemap, &regions->list[i], users_fd, &shares);
	if (users_fd >= 0)
		close(users_fd);
	int64_t known_bytes = (int64_t)shares.known_bytes, guess_bytes = shares.unknown_bytes / 4;

	return pagemap->has_failed || guess_bytes > known_bytes / 100 ? FIGURE_NULL :
									known_bytes + guess_bytes;
}

static int64_t read_without_stall(int process)
{
	struct regions regions = regions_read(process, false);
	struct pagemap pagemap = pages_open(process);
	int64_t bytes = has_large_region(&pagemap, &regions) ? count_shares(&pagemap, &regions) :
							       regions_read_pss_bytes(process);

	pages_close(&pagemap);
	free(regions.list);
	return bytes;
}

int64_t resident_pss_bytes(int64_t pid, bool insists)
{
	int process = regions_open_process(pid);
	struct memory_totals totals;

	if (process < 0)
		return FIGURE_NULL;
	bool asks_kernel = insists || !regions_read_totals(process, &totals) ||
			   totals.resident_bytes <= QUICK_SMAPS_BYTES;
	int64_t bytes = asks_kernel ? regions_read_pss_bytes(process) : read_without_stall(process);

	close(process);
	return bytes;
}
