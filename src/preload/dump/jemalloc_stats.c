#include "preload/dump/jemalloc_stats.h"

#include "base/writer.h"
#include "preload/backend/mallctl.h"
#include "preload/backend/table.h"

#define ALL_ARENAS "stats.arenas.4096."

enum { SMALL, LARGE, HUGE };

/* The threshold for huge blocks if opt.oversize_threshold is off. */
enum { DEFAULT_HUGE_BYTES = 8 << 20 };

enum { EPOCH_TRIES = 4 };

static const struct size_class_stats unknown_class = { -1, -1, -1, -1 };

/* A size_t or uint64_t, or -1. */
static int64_t PRINTF_LIKE(1) read_figure(const char *format, ...)
{
	char name[96];
	struct writer out = writer_fixed(name, sizeof(name));
	uint64_t value;
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&out, format, arguments);
	va_end(arguments);
	return mallctl_read(name, &value, sizeof(value)) ? (int64_t)value : -1;
}

static struct size_class_stats read_class(const char *type)
{
	return (struct size_class_stats){ read_figure(ALL_ARENAS "%s.allocated", type),
					  read_figure(ALL_ARENAS "%s.nmalloc", type),
					  read_figure(ALL_ARENAS "%s.ndalloc", type),
					  read_figure(ALL_ARENAS "%s.nrequests", type) };
}

/* What is unknown in a part is unknown in the sum. */
static void add_figure(int64_t *sum, int64_t part, int64_t times)
{
	*sum = *sum < 0 || part < 0 ? -1 : *sum + part * times;
}

static void add_class(struct size_class_stats *sum, struct size_class_stats part, int64_t times)
{
	add_figure(&sum->allocated, part.allocated, times);
	add_figure(&sum->nmalloc, part.nmalloc, times);
	add_figure(&sum->ndalloc, part.ndalloc, times);
	add_figure(&sum->nrequests, part.nrequests, times);
}

/* The large size classes from `first` up to, but not including, `end`. */
struct class_range {
	unsigned first, end;
};

/* The arena's bytes in the range if it has only such large blocks, 0 if it has none, or else -1. */
static int64_t arena_bytes_in(unsigned arena, struct class_range range)
{
	int64_t all_bytes = read_figure("stats.arenas.%u.large.allocated", arena), blocks = 0;

	/* An arena that was never used has no figures. */
	if (all_bytes <= 0)
		return 0;
	for (unsigned i = range.first; i < range.end; i++)
		add_figure(&blocks,
			   read_figure("stats.arenas.%u.lextents.%u.curlextents", arena, i), 1);
	if (!blocks)
		return 0;
	int64_t all_blocks = read_figure("stats.arenas.%u.large.nmalloc", arena) -
			     read_figure("stats.arenas.%u.large.ndalloc", arena);

	return blocks == all_blocks ? all_bytes : -1;
}

/*
 * Since jemalloc 5.3.1 a large block can be smaller than its class, and only whole arenas tell
 * their bytes. That is mostly enough, since jemalloc keeps an arena for the huge blocks.
 */
static int64_t bytes_by_arena(struct class_range range)
{
	unsigned arenas;
	int64_t bytes = 0;

	if (!mallctl_read("arenas.narenas", &arenas, sizeof(arenas)))
		return -1;
	for (unsigned arena = 0; arena < arenas && bytes >= 0; arena++)
		add_figure(&bytes, arena_bytes_in(arena, range), 1);
	return bytes;
}

/*
 * jemalloc 5 has no huge class any more: it is the large classes from the oversize threshold up.
 * Each read takes a lock, so we stop once all the large blocks that there ever were are found.
 */
static struct size_class_stats read_huge(struct size_class_stats large)
{
	int64_t threshold = read_figure("opt.oversize_threshold");
	int64_t blocks_left = large.nmalloc, bytes_by_class = 0;
	struct size_class_stats huge = { 0 };
	struct class_range range = { 0 };
	unsigned count;

	if (blocks_left < 0 || !mallctl_read("arenas.nlextents", &count, sizeof(count)))
		return unknown_class;
	if (threshold <= 0)
		threshold = DEFAULT_HUGE_BYTES;
	for (unsigned i = 0; i < count && blocks_left > 0; range.end = ++i) {
		int64_t size = read_figure("arenas.lextent.%u.size", i);
		struct size_class_stats one = { 0 };

		one.nmalloc = read_figure(ALL_ARENAS "lextents.%u.nmalloc", i);
		if (one.nmalloc < 0 || size < 0)
			return unknown_class;
		if (size < threshold)
			range.first = i + 1;
		if (!one.nmalloc)
			continue;
		blocks_left -= one.nmalloc;
		add_figure(&one.allocated, read_figure(ALL_ARENAS "lextents.%u.curlextents", i),
			   size);
		add_figure(&bytes_by_class, one.allocated, 1);
		if (size < threshold)
			continue;
		one.ndalloc = read_figure(ALL_ARENAS "lextents.%u.ndalloc", i);
		one.nrequests = read_figure(ALL_ARENAS "lextents.%u.nrequests", i);
		add_class(&huge, one, 1);
	}
	/* No block is larger than its class, so if the sums agree, none is smaller either. */
	if (huge.allocated > 0 && bytes_by_class != large.allocated)
		huge.allocated = bytes_by_arena(range);
	return huge;
}

/* Returns false if the program refreshed the figures while they were being read. */
static bool read_epoch(struct allocator_stats *stats)
{
	uint64_t epoch = 1;
	size_t size = sizeof(epoch);

	if (backend.mallctl("epoch", &epoch, &size, &epoch, size) != 0)
		return true;
	stats->allocated = read_figure("stats.allocated");
	stats->active = read_figure("stats.active");
	stats->mapped = read_figure("stats.mapped");
	stats->resident = read_figure("stats.resident");
	stats->retained = read_figure("stats.retained");
	stats->metadata = read_figure("stats.metadata");
	stats->has_classes = true;
	stats->classes[SMALL] = read_class("small");
	stats->classes[LARGE] = read_class("large");
	stats->classes[HUGE] = read_huge(stats->classes[LARGE]);
	add_class(&stats->classes[LARGE], stats->classes[HUGE], -1);
	return read_figure("epoch") == (int64_t)epoch;
}

/* Classes from different moments would not add up, and "large" could be nonsense. */
void jemalloc_stats_read(struct allocator_stats *stats)
{
	for (int try = 0; try < EPOCH_TRIES; try++)
		if (read_epoch(stats))
			return;
	for (int i = 0; i < SIZE_CLASSES; i++)
		stats->classes[i] = unknown_class;
}
