#include "preload/backend/mallctl.h"

#include "preload/backend/table.h"

bool mallctl_read(const char *name, void *value, size_t size)
{
	size_t got = size;

	return backend.mallctl && backend.mallctl(name, value, &got, NULL, 0) == 0 && got == size;
}
