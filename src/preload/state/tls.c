#include "preload/state/tls.h"

#include "base/os.h"

struct thread_state idle_state;

THREAD_LOCAL struct tls tls = { .state = &idle_state };

bool tls_mark_inside(void)
{
	if (tls.mode != MODE_OUTSIDE)
		return false;
	tls.mode = MODE_COUNTING;
	atomic_signal_fence(memory_order_seq_cst);
	return true;
}

void tls_mark_outside(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	tls.mode = MODE_OUTSIDE;
}

struct tls_pause tls_pause(enum tls_mode mode)
{
	struct tls_pause pause = { tls.state, tls.mode };

	tls.mode = mode;
	tls.state = &idle_state;
	return pause;
}

void tls_resume(struct tls_pause pause)
{
	tls.state = pause.state;
	tls.mode = pause.mode;
}

void tls_forget_state(void)
{
	tls.state = &idle_state;
	tls.unrecorded_in = NULL;
}

void tls_note_first_thread(void)
{
	stack_bounds_init(&tls.stack_bounds, true);
}
