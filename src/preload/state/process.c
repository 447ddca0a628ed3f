#include "preload/state/process.h"

#include <sys/mman.h>

#include "base/os.h"
#include "ledger/note.h"

/* The first few states and scratches share one mapping with the struct. */
enum { FIRST_STATES_SHIFT = 3, FIRST_SCRATCHES_SHIFT = 1 };

/* A child inherits the pointer, and finds the memory behind it zeroed. */
static struct process *_Atomic current;
static bool wiping_works = true;

pid_t process_own_pid(void)
{
	long pid = os_call(SYS_getpid);

	return pid < 0 ? 0 : (pid_t)pid;
}

void process_remember(struct process *process, uint64_t key, uint64_t value)
{
	memo_table_note_miss(&process->memo_table, process->memo_count);
	memo_set(memo_table_entry(&process->memo_table, process->memos, key), key, value);
}

struct scratch *process_take_scratch(struct process *process)
{
	uint32_t item = pool_take(&process->recorder.scratches);
	struct scratch *scratch = item ? pool_at(&process->recorder.scratches, item) : NULL;

	if (scratch)
		scratch->item = item;
	return scratch;
}

void process_give_scratch(struct process *process, struct scratch *scratch)
{
	pool_give(&process->recorder.scratches, scratch->item);
}

void process_finish_inheritance(struct process *process)
{
	if (likely(!process->recorder.calls_until_inheritance) ||
	    atomic_exchange(&process->recorder.calls_until_inheritance, 0) <= 0)
		return;
	inheritance_copy_stacks(&process->recorder.inheritance);
	process_ledger(process)->extension->inheritance_is_due = false;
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

/* The struct is new because, after a fork, TLS may point into the old one, which must stay zero. */
struct process *process_replace(struct process *old, size_t state_bytes, size_t memo_count)
{
	size_t states_bytes = state_bytes << FIRST_STATES_SHIFT;
	size_t before_bytes = states_bytes +
			      ROUND_UP(sizeof(struct scratch) << FIRST_SCRATCHES_SHIFT, PAGE_BYTES);
	size_t bytes = before_bytes + sizeof(struct process) + memo_count * sizeof(struct memo);
	char *memory = os_map(bytes);

	if (!memory)
		return NULL;
	if (os_call(SYS_madvise, memory, bytes, MADV_WIPEONFORK) < 0)
		wiping_works = false;
	struct process *fresh = (struct process *)(memory + before_bytes);

	fresh->stage = STAGE_STARTING;
	fresh->pid = old ? old->pid : 0;
	fresh->memo_count = memo_count;
	fresh->states = (struct item_pool){ (uint32_t)state_bytes, FIRST_STATES_SHIFT, true,
					    .segments = { memory } };
	fresh->recorder.scratches =
		(struct item_pool){ sizeof(struct scratch), FIRST_SCRATCHES_SHIFT, true,
				    .segments = { memory + states_bytes } };
	if (atomic_compare_exchange_strong(&current, &old, fresh))
		return fresh;
	os_unmap(memory, bytes);
	return NULL;
}

bool process_is_wiped_on_fork(void)
{
	return wiping_works;
}

void process_keep_history(struct process *process)
{
	history_note_activity(&process->recorder.history, process_ledger(process),
			      os_clock_ns(CLOCK_MONOTONIC_COARSE));
}
