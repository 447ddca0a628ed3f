#include "preload/state/side_stack.h"

#include <errno.h>
#include <signal.h>
#include <ucontext.h>

#include "base/os.h"
#include "preload/state/tls.h"

/* The job's first frames and its first scratch memory share a page. */
struct shelter {
	_Alignas(16) char stack[64 << 10];
	ucontext_t outside, inside;
	struct process *process;
	shelter_job_fn *job;
	void *context;
	_Alignas(16) char scratch[64 << 10];
};

/* Costs nothing until it is used, and is there even when RLIMIT_AS allows no more. */
static struct shelter first_shelter;

bool shelter_block_signals(struct shelter_signals *before)
{
	const uint64_t all = UINT64_MAX;

	*before = (struct shelter_signals){ 0 };
	if (os_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before->blocked, sizeof(all)) < 0)
		return false;
	os_call(SYS_rt_sigpending, &before->pending, sizeof(all));
	return true;
}

void shelter_restore_signals(const struct shelter_signals *before)
{
	const uint64_t from_writing = UINT64_C(1) << (SIGPIPE - 1) | UINT64_C(1) << (SIGXFSZ - 1);
	uint64_t ours = from_writing & ~before->pending;

	while (os_call(SYS_rt_sigtimedwait, &ours, NULL, &(struct timespec){ 0 }, sizeof(ours)) > 0)
		;
	os_call(SYS_rt_sigprocmask, SIG_SETMASK, &before->blocked, NULL, sizeof(ours));
}

/* makecontext passes ints only. */
static void enter(unsigned high, unsigned low)
{
	struct shelter *shelter = (void *)((uintptr_t)high << 32 | low);
	struct arena scratch;

	arena_lend(&scratch, shelter->scratch, sizeof(shelter->scratch));
	shelter->job(shelter->process, &scratch, shelter->context);
	arena_release(&scratch);
}

static NOINLINE bool switch_stacks(struct shelter *shelter)
{
	if (getcontext(&shelter->inside) != 0)
		return false;
	shelter->inside.uc_stack =
		(stack_t){ .ss_sp = shelter->stack, .ss_size = sizeof(shelter->stack) };
	shelter->inside.uc_link = &shelter->outside;
	makecontext(&shelter->inside, (void (*)(void))enter, 2,
		    (unsigned)((uintptr_t)shelter >> 32), (unsigned)(uintptr_t)shelter);
	return swapcontext(&shelter->outside, &shelter->inside) == 0;
}

bool shelter_run(struct process *process, shelter_job_fn *job, void *context)
{
	struct shelter_signals signals;
	int saved_errno = errno, cancel_state;
	bool ran = false;

	if (!shelter_block_signals(&signals))
		return false;
	struct shelter *shelter = atomic_exchange(&process->shelter_taken, true) ?
					  os_map(sizeof(*shelter)) :
					  &first_shelter;

	if (shelter) {
		struct caller_pause pause = caller_pause(CALLER_INTERNAL);

		shelter->process = process;
		shelter->job = job;
		shelter->context = context;
		/* jemalloc writes a profile through libc, whose calls are cancellation points. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		ran = switch_stacks(shelter);
		caller_resume(pause);
	}
	if (shelter == &first_shelter)
		process->shelter_taken = false;
	else if (shelter)
		os_unmap(shelter, sizeof(*shelter));
	shelter_restore_signals(&signals);
	if (shelter)
		pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return ran;
}
