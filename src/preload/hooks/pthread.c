#include "preload/hooks/pthread.h"

#include <string.h>
#include <threads.h>

#include "ledger/registry.h"
#include "count/thread.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/track/pool_name.h"

/* A thread that is about to be created. */
struct launch {
	struct local *local; /* NULL if it cannot have a record */
	int64_t id;
};

static struct launch prepare(pthread_t *handle, void *routine, void *argument)
{
	char name[THREAD_NAME_BYTES] = "";
	struct actor actor;

	if (!caller_enter(&actor))
		return (struct launch){ 0 };
	struct process *process = process_peek();

	/* As in the kernel, a thread starts with its creator's name. */
	for (int i = 0; caller.local->thread && i < THREAD_NAME_BYTES - 1; i++)
		name[i] = caller.local->thread->name[i];
	struct local *local =
		caller_make_local(process, routine_pool(process, (uintptr_t)routine), name);

	caller_leave();
	if (!local)
		return (struct launch){ 0 };
	local->routine = routine;
	local->argument = argument;
	local->handle_copy = handle;
	return (struct launch){ local, local->id };
}

/*
 * libc puts the handle in our record, so the thread can be named before it runs. The creator's
 * variable must be filled before either thread goes on, and only once: it may be freed next.
 */
static void deliver_handle(struct launch launch, bool created)
{
	struct process *process = process_peek();
	struct local *local = launch.local;

	caller.mode = CALLER_COUNTING;
	lock_take(&process->lock);
	if (local->id == launch.id && local->handle_copy) {
		if (created)
			*local->handle_copy = local->handle;
		local->handle_copy = NULL;
	}
	lock_release(&process->lock);
	if (!created)
		caller_drop_local(process, local, false);
	caller_leave();
}

static void begin(struct local *local)
{
	deliver_handle((struct launch){ local, local->id }, true);
	caller_adopt(local);
}

static void *run_posix_thread(void *record)
{
	struct local *local = record;

	begin(local);
	return ((void *(*)(void *))local->routine)(local->argument);
}

static int run_c11_thread(void *record)
{
	struct local *local = record;

	begin(local);
	return ((thrd_start_t)local->routine)(local->argument);
}

EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
			  void *(*start_routine)(void *), void *arg)
{
	__typeof__(&pthread_create) create = NEXT(pthread_create);
	struct launch launch = prepare(newthread, (void *)start_routine, arg);

	if (!launch.local)
		return create(newthread, attr, start_routine, arg);
	int error = create(&launch.local->handle, attr, run_posix_thread, launch.local);

	deliver_handle(launch, !error);
	return error;
}

EXPORT int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
	__typeof__(&thrd_create) create = NEXT(thrd_create);

	backend_ensure();
	/* A library's own version has its own result codes, and comes to pthread_create anyway. */
	if ((void *)create != module_address(backend.libc, "thrd_create"))
		return create(thr, func, arg);
	struct launch launch = prepare(thr, (void *)func, arg);

	if (!launch.local)
		return create(thr, func, arg);
	int result = create(&launch.local->handle, run_c11_thread, launch.local);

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

/* io_thd_3 is in io_thd. A name that is nothing but a number stays as it is. */
static ref pool_of_name(struct ledger *ledger, const char *name)
{
	char pool[THREAD_NAME_BYTES];
	size_t length = length_before_brackets(name);

	while (length && strchr("0123456789_-#:./ ", name[length - 1]))
		length--;
	writer_print(pool, length ? length + 1 : sizeof(pool), "%s", name);
	return registry_name(ledger, NAME_POOL, pool);
}

void threads_note_name(pthread_t handle, const char *name)
{
	char kept[THREAD_NAME_BYTES] = "";
	struct actor actor;

	memcpy(kept, name, strnlen(name, sizeof(kept) - 1));
	if (process_is_borrowed() || !caller_enter(&actor))
		return;
	struct process *process = process_peek();

	lock_take(&process->lock);
	struct local *local = caller.local->handle == handle ? caller.local : process->live_locals;

	while (local && local->handle != handle)
		local = local->next;
	if (local)
		thread_set_name(local->thread, kept);
	if (local && kept[0])
		thread_name_pool(actor.ledger, local->thread, pool_of_name(actor.ledger, kept));
	lock_release(&process->lock);
	caller_leave();
}

EXPORT int pthread_setname_np(pthread_t target_thread, const char *name)
{
	int error = NEXT(pthread_setname_np)(target_thread, name);

	if (!error)
		threads_note_name(target_thread, name);
	return error;
}
