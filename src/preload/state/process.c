#include "preload/state/process.h"

#include <sys/mman.h>

#include "base/os.h"
#include "ledger/note.h"

enum { SLAB_BYTES = 128 << 10 };

/* A child inherits the pointer, and finds the memory behind it zeroed. */
static struct process *_Atomic current;
static bool wiping_works = true;

pid_t process_own_pid(void)
{
	long pid = os_call(SYS_getpid);

	return pid < 0 ? 0 : (pid_t)pid;
}

static void *map_slab(void)
{
	void *slab = os_map(SLAB_BYTES);

	if (slab && os_call(SYS_madvise, slab, SLAB_BYTES, MADV_WIPEONFORK) < 0)
		wiping_works = false;
	return slab;
}

void *process_take_memory(struct process *process, size_t bytes)
{
	bytes = ROUND_UP(bytes, PAGE_BYTES);
	if (bytes > process->slab_left_bytes) {
		char *slab = map_slab();

		if (!slab)
			return NULL;
		process->slab = slab;
		process->slab_left_bytes = SLAB_BYTES;
	}
	process->slab += bytes;
	process->slab_left_bytes -= bytes;
	return process->slab - bytes;
}

void process_warn(struct process *process, const char *topic, const char *format, ...)
{
	char text[NOTE_TEXT_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&out, format, arguments);
	va_end(arguments);
	note_set(process_ledger(process), NOTE_WARNING, topic, text);
}

struct process *process_peek(void)
{
	struct process *process = current;

	return process && process->stage == STAGE_READY ? process : NULL;
}

bool process_is_vfork_child(void)
{
	const struct process *process = current;
	pid_t pid = process && process->pid ? process_own_pid() : 0;

	return pid && pid != process->pid;
}

struct process *process_current(void)
{
	return current;
}

/*
 * The struct is new because, after a fork, TLS may point into the old slab, which must stay zero.
 */
struct process *process_replace(struct process *old)
{
	struct process *fresh = map_slab();

	if (!fresh)
		return NULL;
	fresh->stage = STAGE_STARTING;
	fresh->pid = old ? old->pid : 0;
	if (!atomic_compare_exchange_strong(&current, &old, fresh)) {
		os_unmap(fresh, SLAB_BYTES);
		return NULL;
	}
	fresh->slab = (char *)fresh + ROUND_UP(sizeof(*fresh), PAGE_BYTES);
	fresh->slab_left_bytes = SLAB_BYTES - (size_t)(fresh->slab - (char *)fresh);
	return fresh;
}

bool process_is_wiped_on_fork(void)
{
	return wiping_works;
}

/* It does not wait for the lock, since the holder has just made the same check. */
void process_keep_history(struct process *process)
{
	int64_t now_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE);

	if (likely(!history_note_activity(process_ledger(process), now_ns)) ||
	    !lock_try(&process->recorder.lock))
		return;
	history_advance(&process->recorder.history, process_ledger(process), now_ns);
	lock_release(&process->recorder.lock);
}
