#include "preload/hooks/arenas.h"

#include <string.h>

#include "base/arena.h"
#include "preload/backend/mallctl.h"
#include "preload/sys/redirect.h"
#include "preload/track/alloc.h"

enum { ARENA_FLAG_SHIFT = 20, MIB_WORDS = 3 };

static int (*by_mib)(const size_t *mib, size_t words, void *old, size_t *old_size, void *new,
		     size_t new_size);
static int (*name_to_mib)(const char *name, size_t *mib, size_t *words);
static unsigned automatic_count = UINT32_MAX;
static size_t reset_mib[MIB_WORDS], destroy_mib[MIB_WORDS], thread_mib[MIB_WORDS],
	lookup_mib[MIB_WORDS];

bool arenas_are_own(int flags)
{
	return (unsigned)flags >> ARENA_FLAG_SHIFT > automatic_count;
}

struct doomed_block {
	struct doomed_block *next;
	void *block;
	struct header *place, header;
};

/* The headers are copied and marked now, since the memory is gone afterwards. */
static struct doomed_block *list_blocks_of(size_t arena_index, struct arena *scratch)
{
	struct doomed_block *list = NULL, *one;
	const struct sample *sample;

	for (uint32_t item = 1; (sample = samples_at(item)); item++) {
		void *block = (void *)~sample->key;
		unsigned index;

		if (!~(uintptr_t)block || !sample->is_in_own_arena || sample->is_object ||
		    by_mib(lookup_mib, 2, &index, &(size_t){ sizeof(index) }, &block,
			   sizeof(block)) != 0 ||
		    index != arena_index || !(one = arena_array(scratch, 1, sizeof(*one))))
			continue;
		*one = (struct doomed_block){ list, block, .place = header_find(block) };
		if (one->place) {
			one->header = *one->place;
			one->place->tag = TAG_FREED;
		}
		if (one->place || backend.is_light)
			list = one;
	}
	return list;
}

static bool is_for_any_arena(const size_t *mib, size_t words, const size_t *known)
{
	return words == MIB_WORDS && mib[0] == known[0] && mib[2] == known[2];
}

static int hook_by_mib(const size_t *mib, size_t words, void *old, size_t *old_size, void *new,
		       size_t new_size)
{
	bool discards = is_for_any_arena(mib, words, reset_mib) ||
			is_for_any_arena(mib, words, destroy_mib);
	bool binds = words == 2 && mib[0] == thread_mib[0] && mib[1] == thread_mib[1] &&
		     new &&new_size == sizeof(unsigned);
	unsigned index = binds ? *(const unsigned *)new : 0;
	struct arena scratch = { 0 };
	struct doomed_block *list = discards ? list_blocks_of(mib[1], &scratch) : NULL;
	int error = by_mib(mib, words, old, old_size, new, new_size);

	for (; list; list = list->next) {
		if (!error)
			alloc_note_discarded(list->block, list->header);
		else if (list->place)
			list->place->tag = list->header.tag;
	}
	arena_release(&scratch);
	if (binds && !error)
		sampler_set_own_arena(index >= automatic_count);
	return error;
}

static int hook_by_name(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
{
	size_t mib[MIB_WORDS], words = MIB_WORDS;
	const char *last = strrchr(name, '.');
	bool matters = last && (!strcmp(last, ".reset") || !strcmp(last, ".destroy") ||
				!strcmp(name, "thread.arena"));

	if (matters && name_to_mib(name, mib, &words) == 0)
		return hook_by_mib(mib, words, old, old_size, new, new_size);
	return backend.mallctl(name, old, old_size, new, new_size);
}

static bool may_reach_mallctl(const char *name)
{
	return strstr(name, "mallctl") || loader_is_look_up(name);
}

static bool find_mib(const char *name, size_t *mib)
{
	return name_to_mib(name, mib, &(size_t){ MIB_WORDS }) == 0;
}

bool arenas_redirect(void)
{
	if (backend.kind != BACKEND_JEMALLOC || backend.ahead ||
	    !(loader_is_attached() || loader_any_imports(may_reach_mallctl, backend.map)))
		return false;
	by_mib = loader_address(backend.map, "mallctlbymib");
	name_to_mib = loader_address(backend.map, "mallctlnametomib");
	if (!by_mib || !name_to_mib || !find_mib("arena.0.reset", reset_mib) ||
	    !find_mib("arena.0.destroy", destroy_mib) || !find_mib("thread.arena", thread_mib) ||
	    !find_mib("arenas.lookup", lookup_mib) ||
	    !mallctl_read("opt.narenas", &automatic_count, sizeof(automatic_count)))
		return false;
	redirect_add(backend.map, "mallctl", hook_by_name);
	redirect_add(backend.map, "mallctlbymib", hook_by_mib);
	return true;
}
