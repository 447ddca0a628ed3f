#include "preload/dump/jemalloc_stats.h"

#include "base/writer.h"
#include "preload/backend/mallctl.h"
#include "preload/backend/table.h"

#define ALL_ARENAS "stats.arenas.4096."

enum { SMALL, LARGE, HUGE };

/* What jemalloc calls huge when it is told to keep no arena for it. */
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

/*
 * jemalloc 5 has no huge class any more: it is the large classes from the oversize threshold up.
 * Each read takes a lock, so we stop once all the `large_blocks` that there ever were are found.
 */
static struct size_class_stats read_huge(int64_t large_blocks)
{
	int64_t threshold = read_figure("opt.oversize_threshold");
	struct size_class_stats huge = { 0 };
	unsigned count;

	if (large_blocks < 0 || !mallctl_read("arenas.nlextents", &count, sizeof(count)))
		return unknown_class;
	if (threshold <= 0)
		threshold = DEFAULT_HUGE_BYTES;
	for (unsigned i = 0; i < count && large_blocks > 0; i++) {
		int64_t size = read_figure("arenas.lextent.%u.size", i);
		struct size_class_stats one = { 0 };

		one.nmalloc = read_figure(ALL_ARENAS "lextents.%u.nmalloc", i);
		if (one.nmalloc < 0 || size < 0)
			return unknown_class;
		large_blocks -= one.nmalloc;
		if (!one.nmalloc || size < threshold)
			continue;
		add_figure(&one.allocated, read_figure(ALL_ARENAS "lextents.%u.curlextents", i),
			   size);
		one.ndalloc = read_figure(ALL_ARENAS "lextents.%u.ndalloc", i);
		one.nrequests = read_figure(ALL_ARENAS "lextents.%u.nrequests", i);
		add_class(&huge, one, 1);
	}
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
	stats->classes[HUGE] = read_huge(stats->classes[LARGE].nmalloc);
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
