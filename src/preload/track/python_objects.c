/* Samples the objects that CPython serves from its own arenas, by wrapping its allocators. */
#include <stdlib.h>
#include <string.h>

#include "preload/sample/python_frames.h"
#include "preload/track/light.h"
#include "preload/track/python_reuse.h"

enum { DOMAIN_MEMORY = 1, DOMAIN_OBJECT = 2 };

/* pymalloc passes larger requests, and empty ones, on to malloc. They are counted there. */
enum { LARGEST_POOLED_BYTES = 512 };

static struct python_allocator inner[DOMAIN_OBJECT + 1];
static size_t largest_bytes; /* 0 until the first wrap */

static ALWAYS_INLINE bool skips(size_t size)
{
	return unlikely(size - 1 >= largest_bytes) || sampler_skips(SAMPLED_OBJECTS, size);
}

static NOINLINE void *noted(void *object, size_t size, uintptr_t return_address)
{
	light_end_countdown(SAMPLED_OBJECTS, object, size, return_address);
	python_reuse_watch(object, size);
	return object;
}

static NOINLINE void release(const void *object)
{
	if (object)
		python_reuse_forget(object);
	light_note_free(object);
}

/* A pool is aligned to its size, and its header gives its blocks' size in two ways. */
static bool is_in_pool_of(uintptr_t pool_bytes, const void *block)
{
	enum { CLASS_BYTES = 16, CLASS_AT = 9, LAST_OFFSET_AT = 11 };
	const uint32_t *header = (const uint32_t *)((uintptr_t)block & -pool_bytes);

	return os_probe((uintptr_t)header) == 0 &&
	       header[CLASS_AT] < LARGEST_POOLED_BYTES / CLASS_BYTES &&
	       header[LAST_OFFSET_AT] ==
		       pool_bytes - (uintptr_t)(header[CLASS_AT] + 1) * CLASS_BYTES;
}

/* A block that came from malloc stays there, however small it becomes. */
static NOINLINE bool stays_in_heap(const void *block)
{
	return block && largest_bytes == LARGEST_POOLED_BYTES && !is_in_pool_of(16 << 10, block) &&
	       !is_in_pool_of(4 << 10, block);
}

/* What may reach malloc is a tail call, so that the block's event is not this library. */
static ALWAYS_INLINE void *resize(int domain, void *context, void *object, size_t size,
				  uintptr_t return_address)
{
	if (samples_may_hold(object))
		release(object);
	if (!skips(size)) {
		if (!stays_in_heap(object))
			return noted(inner[domain].realloc(context, object, size), size,
				     return_address);
		noted(NULL, size, return_address);
	}
	return inner[domain].realloc(context, object, size);
}

/*
 * Each domain has functions of its own and keeps its context, since a thread that does not share
 * the GIL may call an allocator that is only half replaced. The rare cases are apart, so that the
 * usual ones need no stack frame.
 */
#define WRAPPERS(name, domain)                                                                  \
	static NOINLINE void *name##_malloc_due(void *context, size_t size)                     \
	{                                                                                       \
		return noted(inner[domain].malloc(context, size), size, RETURN_ADDRESS);        \
	}                                                                                       \
	static void *name##_malloc(void *context, size_t size)                                  \
	{                                                                                       \
		return skips(size) ? inner[domain].malloc(context, size) :                      \
				     name##_malloc_due(context, size);                          \
	}                                                                                       \
	static void *name##_calloc(void *context, size_t count, size_t size)                    \
	{                                                                                       \
		if (skips(count * size))                                                        \
			return inner[domain].calloc(context, count, size);                      \
		return noted(inner[domain].calloc(context, count, size), count * size,          \
			     RETURN_ADDRESS);                                                   \
	}                                                                                       \
	static void *name##_realloc(void *context, void *object, size_t size)                   \
	{                                                                                       \
		return resize(domain, context, object, size, RETURN_ADDRESS);                   \
	}                                                                                       \
	static NOINLINE void name##_free_held(void *context, void *object)                      \
	{                                                                                       \
		release(object);                                                                \
		inner[domain].free(context, object);                                            \
	}                                                                                       \
	static void name##_free(void *context, void *object)                                    \
	{                                                                                       \
		(samples_may_hold(object) ? name##_free_held : inner[domain].free)(context,     \
										   object);     \
	}                                                                                       \
	static const struct python_allocator name##_wrappers = { NULL, name##_malloc,           \
								 name##_calloc, name##_realloc, \
								 name##_free }

WRAPPERS(memory, DOMAIN_MEMORY);
WRAPPERS(object, DOMAIN_OBJECT);

static void wrap(const struct python *python, int domain, struct python_allocator wrappers)
{
	python->get_allocator(domain, &inner[domain]);
	wrappers.context = inner[domain].context;
	atomic_thread_fence(memory_order_release);
	python->set_allocator(domain, &wrappers);
}

static python_function *inner_statistics;

/* sys._debugmallocstats prints the arenas only if it finds pymalloc's own function in place. */
static void *print_statistics(void *module, void *unused)
{
	const struct python *python = python_in_use;
	struct python_allocator now, unwrapped;

	python->get_allocator(DOMAIN_OBJECT, &now);
	unwrapped = now;
	if (now.malloc == object_malloc)
		unwrapped.malloc = inner[DOMAIN_OBJECT].malloc;
	python->set_allocator(DOMAIN_OBJECT, &unwrapped);
	void *result = inner_statistics(module, unused);

	python->set_allocator(DOMAIN_OBJECT, &now);
	return result;
}

static void wrap_all(const struct python *python)
{
	python_function **statistics = python->print_statistics;

	largest_bytes = python->layout->is_free_threaded ? SIZE_MAX : LARGEST_POOLED_BYTES;
	python_reuse_forget(NULL);
	if (!python->layout->is_free_threaded)
		python_reuse_wrap_destructors(python);
	wrap(python, DOMAIN_MEMORY, memory_wrappers);
	wrap(python, DOMAIN_OBJECT, object_wrappers);
	if (statistics && python_has_code_at(python, (uintptr_t)*statistics)) {
		inner_statistics = *statistics;
		*statistics = print_statistics;
	}
}

/* Returns what hides the objects, or NULL. Any hook, ours too, leaves the allocator without a name.
 */
static const char *try_to_wrap(const struct python *python)
{
	const char *name = python->allocator_name(), *wants_statistics;

	if (!name)
		return largest_bytes ? NULL : "a hook of another tool";
	if (!strncmp(name, "malloc", strlen("malloc")))
		return NULL;
	if (strcmp(name, python->layout->is_free_threaded ? "mimalloc" : "pymalloc") != 0)
		return name;
	wants_statistics = getenv("PYTHONMALLOCSTATS");
	if (wants_statistics && *wants_statistics)
		return "watched by PYTHONMALLOCSTATS";
	wrap_all(python);
	return NULL;
}

/* A new start of Python may put its own allocators back, so they are looked at again and again. */
static void keep_wrapped(struct process *process, const struct python *python)
{
	/* Threads that do not share the GIL would otherwise wait for each other at CPython's lock.
	 */
	static atomic_flag is_busy;
	static pid_t warned_pid;

	if (config.options.stacks == STACKS_OFF || atomic_flag_test_and_set(&is_busy))
		return;
	const char *obstacle = try_to_wrap(python);

	if (obstacle && warned_pid != process->pid) {
		warned_pid = process->pid;
		process_warn(process, "python objects",
			     "Python's small objects are not sampled while its allocator is %s",
			     obstacle);
	}
	atomic_flag_clear(&is_busy);
}

static __attribute__((constructor)) void await_python(void)
{
	python_with_gil = keep_wrapped;
}
