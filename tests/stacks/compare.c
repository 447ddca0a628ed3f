#include <string.h>

#include "base/memo.h"
#include "base/os.h"
#include "compare.h"

#include "preload/sys/loader.h"
#include "preload/unwind/last_stack.h"

/* libunwind is the reference, except in a cross build, which has only libgcc's unwinder. */
#ifdef WITH_LIBGCC
#include <execinfo.h>
#define reference_walk backtrace
#else
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#define reference_walk unw_backtrace
#endif

enum { CAPACITY = 1024, SHOWN_STACKS = 3 };

struct comparison comparison;

static THREAD_LOCAL struct stack_bounds bounds;
static uintptr_t ours[CAPACITY];
static void *theirs[CAPACITY];

void compare_start(void)
{
	loader_start();
	stack_bounds_init(&bounds, true);
	/* The reference sets itself up in its first call, which must not be in a handler. */
	reference_walk(theirs, CAPACITY);
}

struct stack_bounds *compare_bounds(void)
{
	if (!bounds.top)
		stack_bounds_init(&bounds, false);
	return &bounds;
}

/* The first frames are two different calls in compare_here. */
static bool agrees(const struct walk *walk, size_t their_depth)
{
	if (walk->depth > their_depth || (walk->is_complete && walk->depth != their_depth))
		return false;
	for (size_t i = 1; i < walk->depth; i++)
		if (ours[i] + 1 != (uintptr_t)theirs[i] &&
		    !(walk->has_crossed_signal && ours[i] == (uintptr_t)theirs[i]))
			return false;
	return true;
}

static void show(size_t our_depth, size_t their_depth)
{
	for (size_t i = 0; i < our_depth || i < their_depth; i++)
		fprintf(stderr, "%4zu %16lx %16lx\n", i, i < our_depth ? ours[i] : 0,
			i < their_depth ? (uintptr_t)theirs[i] : 0);
}

/* The short walk may stand aside, but must never give another stack. */
static bool short_walk_agrees(const struct walk *walk, struct call_site site)
{
	static THREAD_LOCAL struct last_stack *last;
	static uintptr_t copied[CAPACITY];
	struct walk copy = { .addresses = copied, .capacity = CAPACITY };
	uint64_t hash = 0;

	if (!last)
		last = os_map(sizeof(*last));
	uint64_t short_hash = last_stack_update(last, compare_bounds(), site);

	for (size_t i = walk->depth; i-- > 1;)
		hash = hash_add(hash, ours[i]);
	comparison.short_walks += short_hash != 0;
	if (!short_hash)
		return true;
	last_stack_copy(last, &copy);
	return short_hash == hash && walk->is_complete && copy.is_complete &&
	       copy.depth == walk->depth - 1 &&
	       !memcmp(copied, ours + 1, copy.depth * sizeof(*ours));
}

NOINLINE const struct walk *compare_here(void)
{
	static struct walk walk = { .addresses = ours, .capacity = CAPACITY };
	size_t their_depth = (size_t)reference_walk(theirs, CAPACITY);

	walk_from_here(&walk, compare_bounds());
	comparison.stacks++;
	comparison.frames += (long)walk.depth;
	comparison.complete += walk.is_complete;
	comparison.signals += walk.has_crossed_signal;
	comparison.cut += walk.depth < their_depth;
	if ((long)walk.depth > comparison.deepest)
		comparison.deepest = (long)walk.depth;
	if (!(agrees(&walk, their_depth) && short_walk_agrees(&walk, CALL_SITE)) &&
	    comparison.wrong++ < SHOWN_STACKS)
		show(walk.depth, their_depth);
	return &walk;
}

void compare_print(FILE *file)
{
	fprintf(file,
		"{\"stacks\": %ld, \"frames\": %ld, \"deepest\": %ld, \"complete\": %ld, \"signals\": %ld, \"cut\": %ld, \"wrong\": %ld, \"short_walks\": %ld}\n",
		comparison.stacks, comparison.frames, comparison.deepest, comparison.complete,
		comparison.signals, comparison.cut, comparison.wrong, comparison.short_walks);
}
