/* The call by which a program tells LeakSanitizer, and so --max-leak, to accept a block. */
#include "base/os.h"
#include "preload/state/config.h"
#include "preload/sys/loader.h"

enum { MAX_IGNORED = 1 << 20 };

void __lsan_ignore_object(const void *block);

/* A scan takes this list for a root, like any memory that it does not know. */
EXPORT void __lsan_ignore_object(const void *block)
{
	static void *_Atomic list;
	static _Atomic size_t count;
	const void **blocks = config.collect_path[0] ?
				      os_map_once(&list, MAX_IGNORED * sizeof(block), false) :
				      NULL;
	size_t index = count++;
	void (*next)(const void *) = loader_next_locked("__lsan_ignore_object");

	if (blocks && index < MAX_IGNORED)
		blocks[index] = block;
	if (next)
		next(block);
}
