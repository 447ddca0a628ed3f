/*
 * Recognises CPython among the modules, by the symbols that it exports. A module is looked at only
 * once its code is on a stack, since until then it may not be relocated. Nothing here allocates.
 */
#pragma once

#include "preload/python/layouts.h"
#include "preload/sys/image.h"

/* PyMemAllocatorEx */
struct python_allocator {
	void *context;
	void *(*malloc)(void *context, size_t size);
	void *(*calloc)(void *context, size_t count, size_t size);
	void *(*realloc)(void *context, void *pointer, size_t size);
	void (*free)(void *context, void *pointer);
};

typedef void python_destructor(uintptr_t object);
typedef void *python_function(void *module, void *argument);

/*
 * It also serves a library that is unloaded and loaded again at the same address. So it points only
 * into the library, and never to the loader's records of it.
 */
struct python {
	const struct python_layout *layout; /* NULL if the build is not known */
	unsigned long version;		    /* as PY_VERSION_HEX, or 0 if it is before 3.9 */
	uintptr_t loop_start, loop_bytes;   /* _PyEval_EvalFrameDefault */
	uintptr_t code_start, code_bytes;   /* the segment that has it */
	uintptr_t code_type, string_type, bytes_type, dict_type, list_type, tuple_type, float_type;
	python_destructor *_Atomic *code_destructor;
	python_destructor *destroy_code;    /* what that was at first */
	python_function **print_statistics; /* where sys._debugmallocstats is kept, or NULL */

	/* These only read a variable or a thread's key, and so need no GIL. */
	uintptr_t (*own_state)(void), (*current_state)(void);
	uintptr_t (*newest_interpreter)(void), (*main_interpreter)(void);
	int (*is_finalizing)(void);

	/* From 3.12 these take a lock, which a fork must not find held. So they need the GIL. */
	const char *(*allocator_name)(void);
	void (*get_allocator)(int domain, struct python_allocator *allocator);
	void (*set_allocator)(int domain, struct python_allocator *allocator);
};

static inline bool python_has_code_at(const struct python *python, uintptr_t address)
{
	return address - python->code_start < python->code_bytes;
}

bool python_is_in(const struct link_map *map);
uintptr_t python_loop_of(const struct link_map *map);
void python_describe(const struct image *image, struct python *python);

/* The place of a type's tp_dealloc. */
python_destructor *_Atomic *python_destructor_of(const struct python *python, uintptr_t type);
