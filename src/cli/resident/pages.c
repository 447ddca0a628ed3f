#include "cli/resident/pages.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/os.h"

/* PAGEMAP_SCAN of <linux/fs.h>, which the headers of older systems lack. */
struct scan_request {
	uint64_t size, flags, start, end, walk_end, runs, run_capacity, max_pages;
	uint64_t inverted, all_of, any_of, reported;
};

struct scan_run {
	uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

enum { IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4, IS_ZERO_PAGE = 1 << 5, IS_HUGE = 1 << 6 };

/* The kernel holds the program's lock for one step, which takes under a millisecond. */
enum { SCAN_STEP_BYTES = 64 << 20 };

/* The bits of an entry in the file. */
enum { BIT_EXCLUSIVE = 56, BIT_FILE = 61, BIT_SWAPPED = 62, BIT_PRESENT = 63 };

struct pagemap pages_open(int process)
{
	return (struct pagemap){ .fd = openat(process, "pagemap", O_RDONLY | O_CLOEXEC) };
}

void pages_close(struct pagemap *pagemap)
{
	if (pagemap->fd >= 0)
		close(pagemap->fd);
}

/* Each of these two counts the first pages of a range, and returns where it stopped, or 0. */
static uint64_t scan_step(const struct pagemap *pagemap, uint64_t start, uint64_t end,
			  struct page_count *count)
{
	struct scan_run runs[512];
	struct scan_request request = {
		.size = sizeof(request),
		.start = start,
		.end = end - start > SCAN_STEP_BYTES ? start + SCAN_STEP_BYTES : end,
		.runs = (uintptr_t)runs,
		.run_capacity = ARRAY_LENGTH(runs),
		.inverted = IS_ZERO_PAGE,
		.all_of = IS_ZERO_PAGE,
		.any_of = IS_PRESENT | IS_SWAPPED,
		.reported = IS_PRESENT | IS_HUGE,
	};
	int run_count = ioctl(pagemap->fd, SCAN_PAGES, &request);

	for (int i = 0; i < run_count; i++) {
		int64_t bytes = (int64_t)(runs[i].end - runs[i].start);

		if (!(runs[i].categories & IS_PRESENT)) {
			count->swap_bytes += bytes;
			continue;
		}
		count->resident_bytes += bytes;
		if (runs[i].categories & IS_HUGE)
			count->huge_bytes += bytes;
	}
	return run_count < 0 ? 0 : request.walk_end;
}

static uint64_t read_step(const struct pagemap *pagemap, uint64_t start, uint64_t end,
			  struct page_count *count)
{
	uint64_t entries[8192];
	size_t page_bytes = os_page_bytes(), pages = (end - start) / page_bytes;
	size_t wanted = pages < ARRAY_LENGTH(entries) ? pages : ARRAY_LENGTH(entries);
	ssize_t got = pread(pagemap->fd, entries, wanted * sizeof(*entries),
			    (off_t)(start / page_bytes * sizeof(*entries)));

	if (got <= 0)
		return 0;
	for (size_t i = 0; i < got / sizeof(*entries); i++) {
		bool is_sure = (entries[i] >> BIT_EXCLUSIVE | entries[i] >> BIT_FILE) & 1;

		if (entries[i] >> BIT_PRESENT && (is_sure || !pagemap->skips_shared))
			count->resident_bytes += (int64_t)page_bytes;
		else if (entries[i] >> BIT_SWAPPED & 1)
			count->swap_bytes += (int64_t)page_bytes;
	}
	return start + got / sizeof(*entries) * page_bytes;
}

/* Runtimes reserve terabytes, and the file has an entry for each page of them. */
static bool is_reservation(const struct region *region)
{
	return !region->is_accessible && region->end - region->start > 1 << 30;
}

struct page_count pages_count(struct pagemap *pagemap, const struct region *region, uint64_t start,
			      uint64_t end)
{
	struct page_count count = { 0 };
	bool is_empty = !region->count.resident_bytes && !region->count.swap_bytes;

	if (region->is_counted && (is_empty || end - start == region->end - region->start))
		return region->count;
	/* The kernel's own pages, such as [vsyscall], lie where pagemap does not reach. */
	if (region->kind == REGION_HUGETLB || start > INT64_MAX)
		return count;
	while (start < end && !pagemap->has_failed) {
		uint64_t next = pagemap->lacks_scan ? 0 : scan_step(pagemap, start, end, &count);

		pagemap->lacks_scan = !next;
		if (!next)
			next = is_reservation(region) ? end :
							read_step(pagemap, start, end, &count);
		pagemap->has_failed = next <= start;
		start = next;
	}
	return count;
}
