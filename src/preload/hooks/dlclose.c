/* Keeps the unwinder from reading a module while another thread unmaps it. */
#include <dlfcn.h>

#include "base/compiler.h"
#include "preload/sys/image.h"
#include "preload/sys/loader.h"

EXPORT int dlclose(void *handle)
{
	image_begin_unload();
	int result = NEXT(dlclose)(handle);

	image_end_unload();
	return result;
}
