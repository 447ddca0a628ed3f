#include "preload/state/side_stack.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/os.h"
#include "preload/state/tag.h"
#include "preload/state/tls.h"
#include "preload/sys/arch.h"
#include "preload/sys/sigmask.h"

/*
 * The kernel may join this mapping with the next. With a guard as small as a thread's, the command
 * would take both for the stack of a thread that has ended.
 */
enum { GUARD_BYTES = 128 << 10 };

/* The job's first frames and its first scratch memory share a page. */
struct side_stack {
	char guard[GUARD_BYTES];
	_Alignas(16) char stack[63 << 10];
	bool was_used;
	struct process *process;
	side_stack_job_fn *job;
	void *context;
	_Alignas(16) char scratch[64 << 10];
};

/*
 * This is for when RLIMIT_AS or a filter forbids mmap. It has no guard page, because a collector
 * reads every page of every module's data.
 */
static LARGE_DATA struct side_stack reserve;

static void enter(void *argument)
{
	struct side_stack *side = argument;
	struct arena scratch;

	arena_start_with(&scratch, side->scratch, sizeof(side->scratch));
	/* Clearing fresh memory would touch pages that most summaries never use. */
	scratch.is_dirty = side->was_used;
	side->was_used = true;
	side->job(side->process, &scratch, side->context);
	arena_release(&scratch);
}

/* An overflow must fault, since what lies below may be the program's. */
static struct side_stack *map_side_stack(void)
{
	struct side_stack *side = os_map(sizeof(*side));

	if (side)
		os_call(SYS_mprotect, side->guard, sizeof(side->guard), PROT_NONE);
	return side;
}

static struct side_stack *first_or_reserve(void)
{
	if (!block_guide.side_stack) {
		block_guide.side_stack = (uintptr_t)map_side_stack();
		block_guide.side_stack_bytes = block_guide.side_stack ? sizeof(reserve) : 0;
	}
	return block_guide.side_stack ? (struct side_stack *)block_guide.side_stack : &reserve;
}

bool side_stack_run(struct process *process, side_stack_job_fn *job, void *context)
{
	struct sigmask_saved signals;
	int saved_errno = errno, cancel_state;

	if (!sigmask_block_all(&signals))
		return false;
	bool is_first = !atomic_exchange(&process->side_stack_taken, true);
	struct side_stack *side = is_first ? first_or_reserve() : map_side_stack();

	if (side) {
		struct tls_pause pause = tls_pause(MODE_INTERNAL);

		side->process = process;
		side->job = job;
		side->context = context;
		/* jemalloc writes a profile through libc, whose calls are cancellation points. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		arch_call_on_stack(side, enter, side->stack + sizeof(side->stack));
		tls_resume(pause);
	}
	if (is_first)
		process->side_stack_taken = false;
	else if (side)
		os_unmap(side, sizeof(*side));
	sigmask_restore(&signals);
	if (side)
		pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return side;
}
