#include "preload/state/tls.h"

#include "base/os.h"

LARGE_DATA struct thread_state idle_state;

THREAD_LOCAL struct tls tls = { .state = &idle_state };

struct tls_pause tls_pause(enum tls_mode mode)
{
	struct tls_pause pause = { tls.state, tls.mode,
				   tls.samplers[SAMPLED_LIGHT].countdown_bytes };

	tls.mode = mode;
	tls.state = &idle_state;
	return pause;
}

void tls_resume(struct tls_pause pause)
{
	tls.state = pause.state;
	tls.mode = pause.mode;
	/* What was allocated meanwhile could not be sampled, so it must not bring a sample closer.
	 */
	tls.samplers[SAMPLED_LIGHT].countdown_bytes = pause.light_countdown_bytes;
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
