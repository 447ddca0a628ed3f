#include "preload/state/tls.h"

#include <limits.h>
#include <sys/prctl.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "count/thread.h"
#include "preload/state/config.h"

/*
 * The last key that needs no allocation. Its destructor runs after the others of each round, and a
 * second libc under dlmopen, which numbers keys from 0 again, is unlikely to reach it.
 */
enum { WANTED_KEY = 31 };

static struct local idle_local;
static pthread_key_t fold_key;
static bool has_fold_key;

THREAD_LOCAL struct caller caller = { .local = &idle_local };

struct local *caller_make_local(struct process *process, ref pool, const char *name)
{
	struct ledger *ledger = process_ledger(process);
	ref at = thread_start(ledger, pool);

	if (!at)
		return NULL;
	lock_take(&process->lock);
	struct local *local = process->spare_locals ? process->spare_locals :
						      process_take_memory(process, sizeof(*local));

	if (local) {
		process->spare_locals = local->next;
		local->thread = ledger_at(ledger, at);
		local->thread_at = at;
		local->ledger = ledger;
		local->tag_bias = process->tag_bias;
		local->id = local->thread->id;
		local->previous = NULL;
		local->next = process->live_locals;
		if (local->next)
			local->next->previous = local;
		process->live_locals = local;
		thread_set_name(local->thread, name);
	}
	lock_release(&process->lock);
	if (!local) {
		ledger_report_trouble(ledger, TROUBLE_FULL);
		thread_fold(ledger, at, false);
	}
	return local;
}

void caller_drop_local(struct process *process, struct local *local, bool ran)
{
	ref at = local->thread_at;

	sites_clear(&local->sites);
	lock_take(&process->lock);
	*(local->previous ? &local->previous->next : &process->live_locals) = local->next;
	if (local->next)
		local->next->previous = local->previous;
	local->id = 0;
	local->handle = 0;
	local->handle_copy = NULL;
	local->routine = NULL;
	local->next = process->spare_locals;
	process->spare_locals = local;
	lock_release(&process->lock);
	thread_fold(process_ledger(process), at, ran);
}

static void fold(void)
{
	struct local *local = caller.local;
	struct process *process = process_peek();

	if (!local->thread || !process || caller.mode != CALLER_OUTSIDE)
		return;
	caller.mode = CALLER_COUNTING;
	caller.unrecorded_in = process;
	caller.unrecorded_pool = local->thread->named_pool;
	caller.local = &idle_local;
	atomic_signal_fence(memory_order_seq_cst);
	caller_drop_local(process, local, true);
	caller.mode = CALLER_OUTSIDE;
}

/* Waiting lets the program's own destructors free the thread's blocks as their owner. */
static void fold_in_last_round(void *value)
{
	caller.is_exiting = true;
	if (!caller.fold_delay) {
		fold();
		return;
	}
	caller.fold_delay--;
	pthread_setspecific(fold_key, value);
}

static void make_fold_key(void)
{
	pthread_key_t keys[WANTED_KEY + 1];
	int count = 0;

	while (count <= WANTED_KEY && pthread_key_create(&keys[count], fold_in_last_round) == 0)
		if (keys[count++] >= WANTED_KEY)
			break;
	has_fold_key = count > 0;
	if (has_fold_key)
		fold_key = keys[--count];
	while (count)
		pthread_key_delete(keys[--count]);
}

/* In a mode other than CALLER_OUTSIDE. */
static void attach(struct local *local, long os_id, int fold_delay)
{
	struct caller_pause pause = caller_pause(CALLER_INTERNAL);

	if (!has_fold_key)
		make_fold_key();
	if (has_fold_key)
		pthread_setspecific(fold_key, local);
	caller_resume(pause);
	local->thread->os_id = os_id;
	caller.fold_delay = (unsigned char)fold_delay;
	caller.unrecorded_in = NULL;
	caller.local = local;
}

void caller_adopt(struct local *local)
{
	/* A signal handler may have got the thread a record of its own already. */
	fold();
	caller.mode = CALLER_COUNTING;
	attach(local, os_call(SYS_gettid), PTHREAD_DESTRUCTOR_ITERATIONS - 1);
	caller.mode = CALLER_OUTSIDE;
}

/* For the main thread, and for threads that libc starts by itself. */
static void record_unannounced(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	bool is_main = !ledger->view.header->threads_started;
	ref pool = registry_name(ledger, NAME_POOL, is_main ? "main" : "(unknown)");
	char name[THREAD_NAME_BYTES] = "";

	if (os_call(SYS_prctl, PR_GET_NAME, name) < 0)
		writer_print(name, sizeof(name), "%s", settings.command);
	struct local *local = caller_make_local(process, pool, name);

	caller.local = &idle_local;
	caller.unrecorded_in = process;
	caller.unrecorded_pool = ledger->overflow_pool;
	if (!local)
		return;
	lock_take(&process->lock);
	local->handle = pthread_self();
	lock_release(&process->lock);
	/* Any other may be in its key destructors already, with no rounds to spare. */
	if (is_main)
		attach(local, process->pid, PTHREAD_DESTRUCTOR_ITERATIONS - 1);
	else
		attach(local, os_call(SYS_gettid), 0);
}

bool caller_mark_inside(void)
{
	if (caller.mode != CALLER_OUTSIDE)
		return false;
	caller.mode = CALLER_COUNTING;
	atomic_signal_fence(memory_order_seq_cst);
	return true;
}

bool caller_enter(struct actor *actor)
{
	if (!caller_mark_inside())
		return false;
	if (unlikely(!caller.local->thread)) {
		struct process *process = process_get();

		if (!process) {
			caller_leave();
			return false;
		}
		if (caller.unrecorded_in != process)
			record_unannounced(process);
		*actor = (struct actor){ process_ledger(process), 0, caller.unrecorded_pool };
	}
	struct local *local = caller.local;

	if (local->thread) {
		*actor = (struct actor){ local->ledger, local->thread_at, 0 };
		sites_close_pass(&local->sites);
		if (local->thread->alarm && thread_catch_up(local->ledger, local->thread))
			sites_clear(&local->sites);
	}
	return true;
}

void caller_leave(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	caller.mode = CALLER_OUTSIDE;
}

bool caller_prepare(void)
{
	struct actor actor;

	if (!caller_enter(&actor))
		return false;
	caller_leave();
	return true;
}

struct caller_pause caller_pause(enum caller_mode mode)
{
	struct caller_pause pause = { caller.local, caller.mode };

	caller.mode = mode;
	caller.local = &idle_local;
	return pause;
}

void caller_resume(struct caller_pause pause)
{
	caller.local = pause.local;
	caller.mode = pause.mode;
}

uintptr_t caller_routine_of_thread_at(uintptr_t address)
{
	struct process *process = process_peek();

	if (!process || !caller_mark_inside())
		return 0;
	lock_take(&process->lock);
	const struct local *local = process->live_locals;

	while (local && (!local->handle || address - local->handle >= PAGE_BYTES))
		local = local->next;
	uintptr_t routine = local ? (uintptr_t)local->routine : 0;

	lock_release(&process->lock);
	caller_leave();
	return routine;
}

void caller_forget(void)
{
	caller.local = &idle_local;
	caller.unrecorded_in = NULL;
}
