#include "preload/track/python_reuse.h"

#include "preload/python/free_lists.h"
#include "preload/sample/python_frames.h"
#include "preload/track/enter.h"
#include "preload/track/event.h"
#include "preload/track/light.h"

/* Most objects die young, so the looks are close together at first. */
enum { WATCHED = 16, FIRST_STEP_BYTES = 6, LAST_STEP_BYTES = 64 << 10, STEP_GROWTH_DIVISOR = 6 };

/* Only a holder of the main interpreter's GIL writes these, or frees the objects. */
static struct watch {
	const void *_Atomic object;
	uint32_t size, step_bytes;
} watches[WATCHED];
static uint32_t added, last_step_bytes;

void python_reuse_forget(const void *object)
{
	for (struct watch *watch = watches; watch < watches + WATCHED; watch++)
		if (watch->object == object || !object)
			watch->object = NULL;
}

static void charge_to_no_line(const struct python *python, const void *object)
{
	struct leaving leaving = light_take_out(object);
	struct actor actor;

	if (leaving.sample && enter_ledger(&actor)) {
		struct process *process = process_peek();

		sampler_move(
			process, leaving.sample,
			python_frames_stack_of_reused(process, tls_pool_of(actor),
						      event_of_call(process, python->loop_start)));
		tls_mark_outside();
	}
	light_put_back(leaving);
}

/* The same few blocks die again and again. These are known to have no sample that needs moving. */
static _Atomic uintptr_t settled[61];

static NOINLINE void settle(uintptr_t block)
{
	_Atomic uintptr_t *known = &settled[block % ARRAY_LENGTH(settled)];

	if (*known == block)
		return;
	*known = block;
	charge_to_no_line(python_in_use, (const void *)block);
}

/* A block that still has its sample after its object's death is in a free list. */
static ALWAYS_INLINE void note_death(uintptr_t block)
{
	if (samples_may_hold((const void *)block))
		settle(block);
}

enum { DICT, LIST, TUPLE, FLOAT, WRAPPED_TYPES };
enum { TYPE_WORD = 1, KEYS_WORD = 4, COLLECTOR_BYTES = 16, MAX_NESTING = 16 };

static python_destructor *inner[WRAPPED_TYPES];
static THREAD_LOCAL unsigned nesting;

/* A container's destructor limits its recursion only if it finds itself in the object's type. */
static NOINLINE void destroy_unwrapped(int kind, python_destructor *wrapper, uintptr_t object)
{
	python_destructor *_Atomic *place =
		python_destructor_of(python_in_use, ((const uintptr_t *)object)[TYPE_WORD]);
	bool was_wrapped = atomic_compare_exchange_strong(place, &(python_destructor *){ wrapper },
							  inner[kind]);

	inner[kind](object);
	if (was_wrapped)
		*place = wrapper;
}

static ALWAYS_INLINE void destroy(int kind, python_destructor *wrapper, uintptr_t object)
{
	const uintptr_t *keys = kind == DICT ? ((const uintptr_t *const *)object)[KEYS_WORD] : NULL;
	bool owns_keys = keys && *keys == 1;
	unsigned outer = nesting;

	nesting = outer + 1;
	if (unlikely(outer >= MAX_NESTING))
		destroy_unwrapped(kind, wrapper, object);
	else
		inner[kind](object);
	nesting = outer;
	note_death(kind == FLOAT ? object : object - COLLECTOR_BYTES);
	if (owns_keys)
		note_death((uintptr_t)keys);
}

#define DESTRUCTOR(name, kind)               \
	static void name(uintptr_t object)   \
	{                                    \
		destroy(kind, name, object); \
	}

DESTRUCTOR(destroy_dict, DICT)
DESTRUCTOR(destroy_list, LIST)
DESTRUCTOR(destroy_tuple, TUPLE)
DESTRUCTOR(destroy_float, FLOAT)

/* Another tool's destructor is left alone, since it may call ours. */
void python_reuse_wrap_destructors(const struct python *python)
{
	const uintptr_t types[] = { python->dict_type, python->list_type, python->tuple_type,
				    python->float_type };
	python_destructor *const wrappers[] = { destroy_dict, destroy_list, destroy_tuple,
						destroy_float };

	for (int kind = 0; kind < WRAPPED_TYPES; kind++) {
		python_destructor *_Atomic *place = python_destructor_of(python, types[kind]);
		python_destructor *found = *place;

		if (python_has_code_at(python, (uintptr_t)found)) {
			inner[kind] = found;
			*place = wrappers[kind];
		}
	}
}

/* Returns after how many bytes of objects it should be looked at again. */
static uint32_t look_at(const struct python *python, struct watch *watch)
{
	const void *object = watch->object;

	if (!object)
		return LAST_STEP_BYTES;
	bool is_dead = python_is_in_free_list(python, object, watch->size);

	if (is_dead)
		charge_to_no_line(python, object);
	/* An early look, for the sake of a younger object, does not count. */
	if (watch->step_bytes <= 2 * last_step_bytes)
		watch->step_bytes += watch->step_bytes / STEP_GROWTH_DIVISOR;
	if (is_dead || watch->step_bytes > LAST_STEP_BYTES)
		watch->object = NULL;
	return watch->step_bytes;
}

void python_reuse_watch(const void *object, size_t size)
{
	const struct python *python = python_in_use;
	uint32_t step_bytes = LAST_STEP_BYTES;

	atomic_store_explicit(&settled[(uintptr_t)object % ARRAY_LENGTH(settled)], 0,
			      memory_order_relaxed);
	if (!python_holds_main_gil(python))
		return;
	for (struct watch *watch = watches; watch < watches + WATCHED; watch++) {
		uint32_t own_bytes = look_at(python, watch);

		step_bytes = own_bytes < step_bytes ? own_bytes : step_bytes;
	}
	if (object && sampler_has_just_taken(SAMPLED_OBJECTS, object) &&
	    python_may_enter_free_list(size)) {
		struct watch *watch = &watches[added++ % WATCHED];

		watch->object = object;
		watch->size = (uint32_t)size;
		watch->step_bytes = step_bytes = FIRST_STEP_BYTES;
	}
	last_step_bytes = step_bytes;
	sampler_shorten(SAMPLED_OBJECTS, step_bytes);
}
