#include "preload/state/process.h"

#include <string.h>
#include <sys/mman.h>

#include "base/os.h"
#include "ledger/note.h"
#include "preload/dump/allocator_stats.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/dump/send_to_run.h"
#include "preload/track/account.h"
#include "preload/state/config.h"

enum stage { STAGE_NEW, STAGE_STARTING, STAGE_READY, STAGE_FAILED };
enum { SLAB_BYTES = 32 << 10, ID_RANGE = LEDGER_MAX_BYTES / LEDGER_UNIT_BYTES };

/* Each has its own range of ids, so that inherited blocks are told apart. */
enum { GENERATIONS = (UINT64_C(1) << 32) / ID_RANGE };

/* A child inherits these. It finds `current` wiped. */
static struct process *_Atomic current;
static uint64_t ledgers_made; /* by this process and those that it descends from */
static bool wiping_works = true;

/* 0 if the program's seccomp filter forbids the question. */
static pid_t own_pid(void)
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
	bytes = ROUND_UP(bytes, LEDGER_UNIT_BYTES);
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

/* Not inlined, since _exit comes by here on stacks that have no room for the buffers. */
static NOINLINE bool create_store_in_file(struct process *process, int64_t precision)
{
	char path[OPTION_PATH_BYTES], reason[OPTION_PATH_BYTES + 100];
	struct writer directory = writer_fixed(path, sizeof(path));
	struct writer why = writer_fixed(reason, sizeof(reason));
	struct directory_heir heir = { collector_inherit, process };

	options_show_directory(&settings.options, &directory);
	if (!wiping_works)
		writer_text(&why, "the kernel lacks MADV_WIPEONFORK (Linux 4.14)");
	else if (store_create_file(&process->store, precision, path, process->pid, &heir, &why))
		return true;
	if (!store_create_private(&process->store, precision))
		return false;
	process_warn(
		process, "directory",
		"the heapledger command cannot see this process, because %s; choose another HEAPLEDGER_DIR, or none",
		reason);
	return true;
}

static bool create_store(struct process *process, bool wants_file)
{
	int64_t precision = settings.options.precision_bytes;

	return wants_file && settings.options.directory != DIRECTORY_NONE ?
		       create_store_in_file(process, precision) :
		       store_create_private(&process->store, precision);
}

static bool start(struct process *process, bool wants_file)
{
	bool is_forked = ledgers_made > 0;

	process->heap_may_be_locked = is_forked && !process->pid && !__libc_single_threaded;
	if (!process->pid)
		process->pid = own_pid();
	if (ledgers_made == GENERATIONS || !create_store(process, wants_file && process->pid))
		return false;
	struct ledger *ledger = process_ledger(process);
	struct ledger_header *header = ledger->view.header;

	process->tag_bias = TAG_MAGIC + (uint32_t)(ledgers_made++ * ID_RANGE);
	header->pid = process->pid;
	header->is_forked = is_forked;
	memcpy(header->command, settings.command, sizeof(header->command));
	ledger->threshold_bytes = settings.options.dump_above_bytes;
	note_set(ledger, NOTE_VARIABLE, "forked", is_forked ? "ON" : "OFF");
	identity_follow(process);
	settings_describe(ledger);
	allocator_describe(process);
	return true;
}

static struct process *get(bool wants_file)
{
	struct process *process = current;
	uint32_t stage = process ? process->stage : STAGE_NEW;

	if (likely(stage == STAGE_READY))
		return process;
	if (stage != STAGE_NEW)
		return NULL;
	backend_ensure();
	settings_ensure();
	/* Not the wiped one again: thread-local pointers from before a fork still lead into it. */
	struct process *fresh = map_slab();

	if (!fresh)
		return NULL;
	fresh->stage = STAGE_STARTING;
	fresh->pid = process ? process->pid : 0;
	if (!atomic_compare_exchange_strong(&current, &process, fresh)) {
		os_unmap(fresh, SLAB_BYTES);
		return NULL;
	}
	fresh->slab = (char *)fresh + ROUND_UP(sizeof(*fresh), LEDGER_UNIT_BYTES);
	fresh->slab_left_bytes = SLAB_BYTES - (size_t)(fresh->slab - (char *)fresh);
	fresh->stage = start(fresh, wants_file) ? STAGE_READY : STAGE_FAILED;
	return process_peek();
}

struct process *process_get(void)
{
	return get(true);
}

struct process *process_get_to_finish(void)
{
	return get(false);
}

struct process *process_peek(void)
{
	struct process *process = current;

	return process && process->stage == STAGE_READY ? process : NULL;
}

const char *process_why_uncounted(void)
{
	return ledgers_made == GENERATIONS ? "it is 1,024 or more forks away from the last exec" :
					     "there was no memory for a ledger";
}

bool process_is_borrowed(void)
{
	const struct process *process = current;
	pid_t pid = process && process->pid ? own_pid() : 0;

	return pid && pid != process->pid;
}

void process_note_fork(void)
{
	pid_t pid = own_pid();
	struct process *process = current;

	caller.is_forking = false;
	/* An earlier fork handler that allocated has started the child's ledger. */
	if (process_peek() && process->pid == pid) {
		process->heap_may_be_locked = false;
		return;
	}
	/* In wiped memory, so that a child which skips this handler does not take it for its own.
	 */
	if (process) {
		process->stage = STAGE_NEW;
		process->pid = pid;
	}
	caller_forget();
}

bool process_may_have_issued(uint64_t tag)
{
	return (uint32_t)tag <= ledgers_made * ID_RANGE;
}

ticket_t process_ticket(struct process *process, uint64_t tag)
{
	ticket_t ticket = (tag & ~TAG_SPECIAL) - process->tag_bias;

	return ticket_bucket(ticket) && ticket_bucket(ticket) < ID_RANGE ? ticket : 0;
}
