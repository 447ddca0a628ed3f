#include "preload/track/enter.h"

#include <limits.h>
#include <sys/prctl.h>

#include "count/thread.h"
#include "ledger/registry.h"
#include "ledger/request.h"
#include "preload/state/config.h"
#include "preload/track/pool_name.h"
#include "preload/track/startup.h"

/*
 * The exit fold runs from the destructor of a pthread key. 31 is the highest key for which
 * pthread_setspecific does not allocate. Its destructor runs after those of lower keys in each
 * round, and a second libc under dlmopen, which numbers keys from 0 again, is unlikely to reach it.
 */
enum { WANTED_KEY = 31 };

static pthread_key_t fold_key;
static bool has_fold_key;

struct thread_state *enter_state_of(struct process *process, const struct thread *thread)
{
	return pool_map(&process->states, thread->record.serial + 1);
}

struct thread_state *enter_make_state(struct process *process, ref pool, const char *name)
{
	struct ledger *ledger = process_ledger(process);
	ref at = thread_start(ledger, pool);
	struct thread_state *state = at ? enter_state_of(process, ledger_at(ledger, at)) : NULL;

	if (state) {
		state->thread = ledger_at(ledger, at);
		state->thread_at = at;
		state->process = process;
		state->ledger = ledger;
		state->tag_bias = process->tag_bias;
		thread_set_name(state->thread, name);
		if (ledger->shares_level)
			cache_hide(&state->cache);
	} else if (at) {
		ledger_mark_degraded(ledger, DEGRADED_FULL);
		thread_fold(ledger, at, false);
	}
	return state;
}

void enter_drop_state(struct thread_state *state, bool ran)
{
	cache_clear(&state->cache);
	state->handle = 0;
	thread_fold(state->ledger, state->thread_at, ran);
}

static void fold(void)
{
	struct thread_state *state = tls.state;
	struct process *process = process_peek();

	if (!state->thread || !process || tls.mode != MODE_OUTSIDE)
		return;
	tls.mode = MODE_COUNTING;
	tls.unrecorded_in = process;
	tls.unrecorded_pool = state->thread->named_pool;
	tls.state = &idle_state;
	atomic_signal_fence(memory_order_seq_cst);
	enter_drop_state(state, true);
	tls.mode = MODE_OUTSIDE;
}

/*
 * It sets the key again until the last round of destructors, so that the frees in the program's own
 * destructors still count as the owner's.
 */
static void fold_in_last_round(void *value)
{
	tls.is_exiting = true;
	if (!tls.fold_delay) {
		fold();
		return;
	}
	tls.fold_delay--;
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

/* The caller is in a mode other than MODE_OUTSIDE. */
static void attach(struct thread_state *state, long os_id, int fold_delay)
{
	struct tls_pause pause = tls_pause(MODE_INTERNAL);

	if (!has_fold_key)
		make_fold_key();
	if (has_fold_key)
		pthread_setspecific(fold_key, state);
	tls_resume(pause);
	state->thread->os_id = os_id;
	state->thread->stack_top = tls_stack_bounds()->top;
	tls.fold_delay = (unsigned char)fold_delay;
	tls.unrecorded_in = NULL;
	tls.state = state;
}

void enter_adopt_state(struct thread_state *state)
{
	/* A signal handler may have got the thread a record of its own already. */
	fold();
	tls.mode = MODE_COUNTING;
	attach(state, os_thread_id(), PTHREAD_DESTRUCTOR_ITERATIONS - 1);
	tls.mode = MODE_OUTSIDE;
}

/*
 * Makes a record for a thread that did not come through our pthread_create: the main thread, or one
 * that libc starts by itself.
 */
static void record_unhooked_thread(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	bool is_main = config.is_attached ? os_thread_id() == process->pid :
					    !ledger->view.header->threads_started;
	char name[THREAD_NAME_BYTES] = "";

	if (os_call(SYS_prctl, PR_GET_NAME, name) < 0)
		writer_print(name, sizeof(name), "%s", config.command);
	/* The threads that ran before an attach can be told apart only by their names. */
	ref pool = config.is_attached && !is_main ?
			   pool_of_name(ledger, name) :
			   registry_name(ledger, NAME_POOL, is_main ? "main" : "(unknown)");
	struct thread_state *state = enter_make_state(process, pool, name);

	tls.state = &idle_state;
	tls.unrecorded_in = process;
	tls.unrecorded_pool = ledger->overflow_pool;
	if (!state)
		return;
	state->handle = pthread_self();
	/* Any other thread may be in its key destructors already, so its fold cannot be delayed. */
	if (is_main)
		attach(state, process->pid, PTHREAD_DESTRUCTOR_ITERATIONS - 1);
	else
		attach(state, os_thread_id(), 0);
}

void enter_expect_thread(struct thread_state *state)
{
	/*
	 * If a second thread has started without our knowledge, it is too late for the change.
	 * The windows stay, and the marks are reported with an error bound.
	 */
	if (!state->thread || !state->ledger->at_second_thread ||
	    !ledger_is_single_threaded(&state->ledger->view))
		return;
	cache_clear(&state->cache);
	thread_expect_second(state->ledger, state->thread);
	if (state->ledger->shares_level)
		cache_hide(&state->cache);
}

bool enter_ledger(struct actor *actor)
{
	if (!tls_mark_inside())
		return false;
	if (unlikely(!tls.state->thread)) {
		struct process *process = startup_process();

		if (!process) {
			tls_mark_outside();
			return false;
		}
		if (tls.unrecorded_in != process)
			record_unhooked_thread(process);
		*actor = (struct actor){ process_ledger(process), 0, tls.unrecorded_pool };
	}
	struct thread_state *state = tls.state;

	if (state->thread) {
		*actor = (struct actor){ state->ledger, state->thread_at, 0 };
		cache_close_fast_path(&state->cache);
		if (state->thread->force_slow_path && thread_catch_up(state->ledger, state->thread))
			cache_clear(&state->cache);
		/* During a fork, every change must reach the child's copy. */
		if (unlikely(state->ledger->forks_under_way))
			request_slow_path(state->thread);
		/*
		 * When libc starts a thread by itself, it clears __libc_single_threaded and then
		 * allocates the thread's TLS, which brings us here in time.
		 */
		if (unlikely(state->ledger->at_second_thread && !__libc_single_threaded))
			enter_expect_thread(state);
	}
	struct process *process = process_peek();
	int32_t calls = process->recorder.calls_until_inheritance;

	process_keep_history(process);
	if (unlikely(calls) && (calls == 1 || process->recorder.history.epoch_count))
		process_finish_inheritance(process);
	else if (unlikely(calls))
		atomic_compare_exchange_strong(&process->recorder.calls_until_inheritance, &calls,
					       calls - 1);
	return true;
}

bool enter_and_leave(void)
{
	struct actor actor;

	if (!enter_ledger(&actor))
		return false;
	tls_mark_outside();
	return true;
}
