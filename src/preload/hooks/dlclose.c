/* Keeps the unwinder from reading a module while another thread unmaps it. */
#include <dlfcn.h>

#include "base/compiler.h"
#include "preload/sys/image.h"
#include "preload/sys/loader.h"

EXPORT int dlclose(void *handle)
{
	image_begin_unload(handle);
	int result = NEXT(dlclose)(handle);

	image_end_unload();
	return result;
}

void __cxa_finalize(void *module);

/* Each module calls this from its destructors, which shows what else a dlclose takes with it. */
EXPORT void __cxa_finalize(void *module)
{
	NEXT(__cxa_finalize)(module);
	image_note_destructors((uintptr_t)module);
}
