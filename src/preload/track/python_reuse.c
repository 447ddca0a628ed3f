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
