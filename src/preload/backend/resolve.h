/* Finds the backend, and fills in its table. The first call into the library does this. */
#pragma once

#include "base/compiler.h"
#include "preload/backend/table.h"

void backend_resolve(void);

static inline void backend_ensure(void)
{
	if (unlikely(backend.kind == BACKEND_UNRESOLVED))
		backend_resolve();
}
