#include "preload/hooks/lsan.h"

#include "base/os.h"
#include "preload/backend/header.h"
#include "preload/state/config.h"
#include "preload/sys/loader.h"

enum { MAX_IGNORED = 1 << 20 };

void __lsan_ignore_object(const void *block);

/* A scan takes this list for a root, like any memory that it does not know. */
static struct ignored {
	const void *block;
	uint64_t identity;
} * _Atomic list;
static _Atomic size_t count;

/* It tells a block from a later one of another stack or size. It is 0 without a header before it.
 */
static uint64_t identity_of(const void *block)
{
	const struct header *header = header_before(block);

	if ((uintptr_t)block % HEADER_BYTES || os_probe((uintptr_t)header) != 0 ||
	    (header->tag & TAG_MAGIC_MASK) != TAG_MAGIC)
		return 0;
	return header_sample(header) ? (uint64_t)header_sample(header)->birth_ns : header->size;
}

EXPORT void __lsan_ignore_object(const void *block)
{
	void (*next)(const void *) = loader_next_locked("__lsan_ignore_object");

	if (config.collect_path[0] &&
	    os_map_once((void *_Atomic *)&list, MAX_IGNORED * sizeof(*list), false)) {
		size_t index = count++;

		if (index < MAX_IGNORED)
			list[index] = (struct ignored){ block, identity_of(block) };
	}
	if (next)
		next(block);
}

void lsan_forget_freed(void)
{
	for (size_t i = 0; i < count && i < MAX_IGNORED; i++)
		if (list[i].identity && list[i].identity != identity_of(list[i].block))
			list[i].block = NULL;
}
