#include "cli/os/pages.h"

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

/*
 * The kernel holds the program's lock for one step, which takes under a millisecond. Runtimes
 * reserve terabytes, so the steps double while they find nothing.
 */
enum { SCAN_STEP_BYTES = 64 << 20 };

/* The bits of an entry in the file. */
enum {
	FRAME_BITS = 55,
	BIT_EXCLUSIVE = 56,
	BIT_GUARD = 58,
	BIT_FILE = 61,
	BIT_SWAPPED = 62,
	BIT_PRESENT = 63
};

enum { STEP_PAGES = 8192 };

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
			  uint64_t *step_bytes, struct page_count *count)
{
	struct scan_run runs[512];
	struct scan_request request = {
		.size = sizeof(request),
		.start = start,
		.end = end - start > *step_bytes ? start + *step_bytes : end,
		.max_pages = SCAN_STEP_BYTES / os_page_bytes(),
		.runs = (uintptr_t)runs,
		.run_capacity = ARRAY_LENGTH(runs),
		.inverted = IS_ZERO_PAGE,
		.all_of = IS_ZERO_PAGE,
		.any_of = IS_PRESENT | IS_SWAPPED,
		.reported = IS_PRESENT | IS_HUGE,
	};
	int run_count = ioctl(pagemap->fd, SCAN_PAGES, &request);

	*step_bytes = run_count ? SCAN_STEP_BYTES : 2 * *step_bytes;
	for (int i = 0; i < run_count; i++) {
		int64_t bytes = (int64_t)(runs[i].end - runs[i].start);

		if (pagemap->on_run)
			pagemap->on_run(pagemap->context, runs[i].start, runs[i].end);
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

/* Fills `entries` for the first pages of a range, and returns for how many. */
static size_t read_entries(const struct pagemap *pagemap, uint64_t start, uint64_t end,
			   uint64_t entries[STEP_PAGES])
{
	size_t pages = (end - start) / os_page_bytes();
	size_t wanted = pages < STEP_PAGES ? pages : STEP_PAGES;
	ssize_t got = pread(pagemap->fd, entries, wanted * sizeof(*entries),
			    (off_t)(start / os_page_bytes() * sizeof(*entries)));

	return got > 0 ? got / sizeof(*entries) : 0;
}

static uint64_t read_step(const struct pagemap *pagemap, uint64_t start, uint64_t end,
			  struct page_count *count)
{
	uint64_t entries[STEP_PAGES];
	size_t page_bytes = os_page_bytes(), pages = read_entries(pagemap, start, end, entries);

	for (size_t i = 0; i < pages; i++) {
		bool is_sure = (entries[i] >> BIT_EXCLUSIVE | entries[i] >> BIT_FILE) & 1;

		if (entries[i] >> BIT_PRESENT && (is_sure || !pagemap->skips_shared))
			count->resident_bytes += (int64_t)page_bytes;
		else if (entries[i] >> BIT_SWAPPED & 1)
			count->swap_bytes += (int64_t)page_bytes;
		else
			continue;
		if (pagemap->on_run)
			pagemap->on_run(pagemap->context, start + i * page_bytes,
					start + (i + 1) * page_bytes);
	}
	return pages ? start + pages * page_bytes : 0;
}

bool pages_is_guard(const struct pagemap *pagemap, uint64_t address)
{
	uint64_t entries[STEP_PAGES];

	return read_entries(pagemap, address, address + os_page_bytes(), entries) &&
	       entries[0] >> BIT_GUARD & 1;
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
	for (uint64_t step_bytes = SCAN_STEP_BYTES; start < end && !pagemap->has_failed;) {
		uint64_t next = pagemap->lacks_scan ?
					0 :
					scan_step(pagemap, start, end, &step_bytes, &count);

		pagemap->lacks_scan = !next;
		if (!next)
			next = is_reservation(region) ? end :
							read_step(pagemap, start, end, &count);
		pagemap->has_failed = next <= start;
		start = next;
	}
	return count;
}

static bool is_shared(uint64_t entry)
{
	return entry >> BIT_PRESENT && !(entry >> BIT_EXCLUSIVE & 1);
}

/* It is 0 for a reader without CAP_SYS_ADMIN. */
static uint64_t frame_of(uint64_t entry)
{
	return entry & ((UINT64_C(1) << FRAME_BITS) - 1);
}

/* Adds the first of these pages and those in the frames that follow it. Returns how many. */
static size_t add_shared_run(const uint64_t *run, size_t limit, int users_fd,
			     struct page_shares *shares)
{
	uint64_t users[STEP_PAGES];
	uint64_t frame = frame_of(*run);
	size_t pages = 1;

	while (pages < limit && is_shared(run[pages]) && frame_of(run[pages]) == frame + pages)
		pages++;
	ssize_t bytes = (ssize_t)(pages * sizeof(*users));

	if (!frame || users_fd < 0 ||
	    pread(users_fd, users, bytes, (off_t)(frame * sizeof(*users))) != bytes) {
		shares->unknown_bytes += (int64_t)(pages * os_page_bytes());
		return pages;
	}
	/* The page of zeros has no users, and is not resident. */
	for (size_t i = 0; i < pages; i++)
		if (users[i])
			shares->known_bytes += (double)os_page_bytes() / (double)users[i];
	return pages;
}

void pages_add_shares(struct pagemap *pagemap, const struct region *region, int users_fd,
		      struct page_shares *shares)
{
	const uint64_t step_bytes = STEP_PAGES * os_page_bytes();
	uint64_t entries[STEP_PAGES];

	if (is_reservation(region))
		return;
	for (uint64_t start = region->start, end; start < region->end; start = end) {
		end = region->end - start > step_bytes ? start + step_bytes : region->end;
		if (!pages_count(pagemap, region, start, end).resident_bytes)
			continue;
		size_t pages = read_entries(pagemap, start, end, entries);

		pagemap->has_failed |= start + pages * os_page_bytes() != end;
		for (size_t i = 0; i < pages;) {
			if (is_shared(entries[i]))
				i += add_shared_run(entries + i, pages - i, users_fd, shares);
			else if (entries[i++] >> BIT_PRESENT)
				shares->known_bytes += (double)os_page_bytes();
		}
	}
}
