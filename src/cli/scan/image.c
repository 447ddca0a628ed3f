#include "cli/scan/image.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"

enum { CACHED_PAGES = 2048, WINDOW_BYTES = 256 << 10 };

struct cached_page {
	uint64_t address;
	char bytes[PAGE_BYTES];
};

static void read_or_zero(const struct image *image, uint64_t address, void *to, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		done += process_copy_read(&image->copy, address + done, (char *)to + done,
					  bytes - done);
		size_t unreadable = PAGE_BYTES - (address + done) % PAGE_BYTES;

		if (unreadable > bytes - done)
			unreadable = bytes - done;
		memset((char *)to + done, 0, unreadable);
		done += unreadable;
	}
}

bool image_read_process(const struct image *image, uint64_t address, void *to, size_t bytes)
{
	int process = regions_open_process(image->pid);
	int fd = openat(process, "mem", O_RDONLY | O_CLOEXEC);
	bool is_whole = pread(fd, to, bytes, (off_t)address) == (ssize_t)bytes;

	os_close(fd);
	os_close(process);
	return is_whole;
}

void image_read(struct image *image, uint64_t address, void *to, size_t bytes)
{
	while (bytes) {
		struct cached_page *page = &image->pages[address / PAGE_BYTES % CACHED_PAGES];
		size_t offset = address % PAGE_BYTES;
		size_t part = bytes < PAGE_BYTES - offset ? bytes : PAGE_BYTES - offset;

		if (page->address != address - offset) {
			page->address = address - offset;
			read_or_zero(image, page->address, page->bytes, PAGE_BYTES);
		}
		to = mempcpy(to, page->bytes + offset, part);
		address += part;
		bytes -= part;
	}
}

uint64_t image_word(struct image *image, uint64_t address)
{
	uint64_t word;

	if (!(address % WORD_BYTES) && extent_has(image->window, address))
		return image->window_words[(address - image->window.start) / WORD_BYTES];
	image_read(image, address, &word, sizeof(word));
	return word;
}

static const struct copied_span *first_span_after(const struct process_copy *copy, uint64_t address)
{
	size_t low = 0, high = copy->span_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (copy->spans[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low < copy->span_count ? &copy->spans[low] : NULL;
}

static bool move_window(struct image *image, struct extent *rest)
{
	const struct copied_span *span = first_span_after(&image->copy, rest->start);

	if (!span || span->start >= rest->end)
		return false;
	if (rest->start < span->start)
		rest->start = span->start;
	size_t bytes =
		span->end - rest->start < WINDOW_BYTES ? span->end - rest->start : WINDOW_BYTES;

	image->window = (struct extent){ rest->start, rest->start + bytes };
	read_or_zero(image, rest->start, image->window_words, bytes);
	return true;
}

bool image_next_words(struct image *image, struct extent *rest, struct words *words)
{
	rest->start = ROUND_UP(rest->start, (uint64_t)WORD_BYTES);
	if (rest->start + WORD_BYTES > rest->end ||
	    (!extent_has(image->window, rest->start) && !move_window(image, rest)))
		return false;
	uint64_t end = rest->end < image->window.end ? rest->end : image->window.end;

	*words = (struct words){ image->window_words +
					 (rest->start - image->window.start) / WORD_BYTES,
				 (end - rest->start) / WORD_BYTES, rest->start };
	rest->start = end;
	return words->count;
}

void image_open(struct image *image)
{
	image->pages = cli_must(calloc(CACHED_PAGES, sizeof(*image->pages)));
	image->window_words = cli_must(malloc(WINDOW_BYTES));
}

void image_release(struct image *image)
{
	for (size_t i = 0; i < image->module_count; i++) {
		variables_release(image->modules[i].variables);
		binary_close(image->modules[i].binary);
	}
	free(image->modules);
	free(image->pages);
	free(image->window_words);
	arena_release(&image->arena);
}
