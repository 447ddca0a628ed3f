#include "preload/hooks/pthread.h"

#include <linux/futex.h>
#include <string.h>
#include <threads.h>

#include "count/thread.h"
#include "count/thread_record.h"
#include "ledger/registry.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/track/enter.h"
#include "preload/track/pool_name.h"

/* Returns NULL if the thread cannot have a record. The creator holds it until finish_launch. */
static struct thread_state *prepare(pthread_t *handle, void *routine, void *argument)
{
	char name[THREAD_NAME_BYTES] = "";
	struct actor actor;

	if (!enter_ledger(&actor))
		return NULL;
	struct process *process = process_peek();

	process_finish_inheritance(process);
	enter_expect_thread(tls.state);
	/* As in the kernel, a thread starts with its creator's name. */
	for (int i = 0; tls.state->thread && i < THREAD_NAME_BYTES - 1; i++)
		name[i] = tls.state->thread->name[i];
	struct thread_state *state =
		enter_make_state(process, pool_of_routine(process, (uintptr_t)routine), name);

	tls_mark_outside();
	if (!state)
		return NULL;
	thread_record_hold(state->thread);
	state->routine = routine;
	state->argument = argument;
	state->stack_bytes = 0;
	state->filters = seccomp_of_thread();
	state->has_delivered_handle = false;
	state->handle_copy = handle;
	return state;
}

/*
 * libc writes the pthread_t into our thread_state, so that the thread can be named before it runs.
 * This copies it to the creator's variable. Both threads call it, and only the first one copies,
 * because the program may free that variable as soon as either continues. So the second must wait
 * if the first is between those two instructions.
 */
static void deliver_handle(struct thread_state *state)
{
	enum { SLEEP_NS = 50000 };
	pthread_t *copy = atomic_exchange(&state->handle_copy, NULL);

	if (copy) {
		*copy = state->handle;
		state->has_delivered_handle = true;
	}
	while (!state->has_delivered_handle)
		os_call(SYS_futex, &state->has_delivered_handle, FUTEX_WAIT_PRIVATE, false,
			&(struct timespec){ .tv_nsec = SLEEP_NS });
}

static void finish_launch(struct thread_state *state, bool is_created)
{
	tls.mode = MODE_COUNTING;
	if (is_created)
		deliver_handle(state);
	else
		enter_drop_state(state, false);
	thread_record_release(state->ledger, state->thread_at);
	tls_mark_outside();
}

/* Returns the argument. A copy that stayed here would keep a scan from calling it lost. */
static void *begin(struct thread_state *state)
{
	void *argument = state->argument;

	state->argument = NULL;
	seccomp_inherit(state->filters);
	if (state->stack_bytes)
		stack_bounds_limit(tls_stack_bounds(), state->stack_bytes);
	deliver_handle(state);
	enter_adopt_state(state);
	return argument;
}

static void *run_posix_thread(void *record)
{
	struct thread_state *state = record;

	return ((void *(*)(void *))state->routine)(begin(state));
}

static int run_c11_thread(void *record)
{
	struct thread_state *state = record;

	return ((thrd_start_t)state->routine)(begin(state));
}

EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
			  void *(*start_routine)(void *), void *arg)
{
	__typeof__(&pthread_create) create = NEXT(pthread_create);
	struct thread_state *state = prepare(newthread, (void *)start_routine, arg);

	if (!state)
		return create(newthread, attr, start_routine, arg);
	if (attr)
		pthread_attr_getstacksize(attr, &state->stack_bytes);
	int error = create(&state->handle, attr, run_posix_thread, state);

	finish_launch(state, !error);
	return error;
}

EXPORT int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
	__typeof__(&thrd_create) create = NEXT(thrd_create);

	backend_ensure();
	/*
	 * If thrd_create is not libc's, it has its own result codes, and calls pthread_create
	 * anyway.
	 */
	if ((void *)create != loader_address(backend.libc, "thrd_create"))
		return create(thr, func, arg);
	struct thread_state *state = prepare(thr, (void *)func, arg);

	if (!state)
		return create(thr, func, arg);
	int result = create(&state->handle, run_c11_thread, state);

	finish_launch(state, result == thrd_success);
	return result;
}

/* The record is held, so that it does not pass to another thread if this one exits meanwhile. */
static bool name_if_its_own(struct thread_state *state, pthread_t handle, const char *name)
{
	if (!state || state->handle != handle || !thread_record_hold(state->thread))
		return false;
	if (state->handle == handle) {
		thread_set_name(state->thread, name);
		if (name[0])
			thread_name_pool(state->ledger, state->thread,
					 pool_of_name(state->ledger, name));
	}
	thread_record_release(state->ledger, state->thread_at);
	return true;
}

void pthread_hooks_note_name(pthread_t handle, const char *name)
{
	char kept[THREAD_NAME_BYTES] = "";
	const struct thread *thread;
	struct actor actor;

	memcpy(kept, name, strnlen(name, sizeof(kept) - 1));
	if (process_is_vfork_child() || !enter_ledger(&actor))
		return;
	if (!name_if_its_own(tls.state, handle, kept))
		view_each(&actor.ledger->view, RECORD_THREAD, thread)
			if (thread->id &&
			    name_if_its_own(enter_state_of(process_peek(), thread), handle, kept))
				break;
	tls_mark_outside();
}

EXPORT int pthread_setname_np(pthread_t target_thread, const char *name)
{
	int error = NEXT(pthread_setname_np)(target_thread, name);

	if (!error)
		pthread_hooks_note_name(target_thread, name);
	return error;
}
