#include "preload/hooks/pthread.h"

#include <string.h>
#include <threads.h>

#include "count/thread.h"
#include "ledger/registry.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/track/enter.h"
#include "preload/track/pool_name.h"

/* A thread that is about to be created. */
struct launch {
	struct thread_state *state; /* NULL if it cannot have a record */
	int64_t id;
};

static struct launch prepare(pthread_t *handle, void *routine, void *argument)
{
	char name[THREAD_NAME_BYTES] = "";
	struct actor actor;

	if (!enter_ledger(&actor))
		return (struct launch){ 0 };
	struct process *process = process_peek();

	enter_expect_thread(tls.state);
	/* As in the kernel, a thread starts with its creator's name. */
	for (int i = 0; tls.state->thread && i < THREAD_NAME_BYTES - 1; i++)
		name[i] = tls.state->thread->name[i];
	struct thread_state *state =
		enter_make_state(process, pool_of_routine(process, (uintptr_t)routine), name);

	tls_mark_outside();
	if (!state)
		return (struct launch){ 0 };
	state->routine = routine;
	state->argument = argument;
	state->stack_bytes = 0;
	state->filters = seccomp_of_thread();
	state->handle_copy = handle;
	return (struct launch){ state, state->id };
}

/*
 * libc writes the pthread_t into our thread_state, so that the thread can be named before it runs.
 * This copies it to the creator's variable. Both threads call it, and only the first one copies,
 * because the program may free that variable as soon as either thread continues.
 */
static void deliver_handle(struct launch launch, bool created)
{
	struct process *process = process_peek();
	struct thread_state *state = launch.state;

	tls.mode = MODE_COUNTING;
	lock_take(&process->lock);
	if (state->id == launch.id && state->handle_copy) {
		if (created)
			*state->handle_copy = state->handle;
		state->handle_copy = NULL;
	}
	lock_release(&process->lock);
	if (!created)
		enter_drop_state(process, state, false);
	tls_mark_outside();
}

static void begin(struct thread_state *state)
{
	seccomp_inherit(state->filters);
	if (state->stack_bytes)
		stack_bounds_limit(tls_stack_bounds(), state->stack_bytes);
	deliver_handle((struct launch){ state, state->id }, true);
	enter_adopt_state(state);
}

static void *run_posix_thread(void *record)
{
	struct thread_state *state = record;

	begin(state);
	return ((void *(*)(void *))state->routine)(state->argument);
}

static int run_c11_thread(void *record)
{
	struct thread_state *state = record;

	begin(state);
	return ((thrd_start_t)state->routine)(state->argument);
}

EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
			  void *(*start_routine)(void *), void *arg)
{
	__typeof__(&pthread_create) create = NEXT(pthread_create);
	struct launch launch = prepare(newthread, (void *)start_routine, arg);

	if (!launch.state)
		return create(newthread, attr, start_routine, arg);
	if (attr)
		pthread_attr_getstacksize(attr, &launch.state->stack_bytes);
	int error = create(&launch.state->handle, attr, run_posix_thread, launch.state);

	deliver_handle(launch, !error);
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
	struct launch launch = prepare(thr, (void *)func, arg);

	if (!launch.state)
		return create(thr, func, arg);
	int result = create(&launch.state->handle, run_c11_thread, launch.state);

	deliver_handle(launch, result == thrd_success);
	return result;
}

/* The length of "worker(3)" or "worker[3]" without its brackets and number. */
static size_t length_before_brackets(const char *name)
{
	size_t length = strlen(name), open = strcspn(name, "([");
	size_t digits = open < length ? strspn(name + open + 1, "0123456789") : 0;

	return digits && open + digits + 2 == length && strchr(")]", name[length - 1]) ? open :
											 length;
}

/* The pool of io_thd_3 is io_thd. A name that is only a number stays as it is. */
static ref pool_of_name(struct ledger *ledger, const char *name)
{
	char pool[THREAD_NAME_BYTES];
	size_t length = length_before_brackets(name);

	while (length && strchr("0123456789_-#:./ ", name[length - 1]))
		length--;
	writer_print(pool, length ? length + 1 : sizeof(pool), "%s", name);
	return registry_name(ledger, NAME_POOL, pool);
}

void pthread_hooks_note_name(pthread_t handle, const char *name)
{
	char kept[THREAD_NAME_BYTES] = "";
	struct actor actor;

	memcpy(kept, name, strnlen(name, sizeof(kept) - 1));
	if (process_is_vfork_child() || !enter_ledger(&actor))
		return;
	struct process *process = process_peek();

	lock_take(&process->lock);
	struct thread_state *state =
		tls.state->handle == handle ? tls.state : process->live_threads;

	while (state && state->handle != handle)
		state = state->next;
	if (state)
		thread_set_name(state->thread, kept);
	if (state && kept[0])
		thread_name_pool(actor.ledger, state->thread, pool_of_name(actor.ledger, kept));
	lock_release(&process->lock);
	tls_mark_outside();
}

EXPORT int pthread_setname_np(pthread_t target_thread, const char *name)
{
	int error = NEXT(pthread_setname_np)(target_thread, name);

	if (!error)
		pthread_hooks_note_name(target_thread, name);
	return error;
}
