#include "preload/track/startup.h"

#include <string.h>

#include "count/create.h"
#include "ledger/note.h"
#include "preload/backend/resolve.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/send_to_run.h"
#include "preload/sample/sampler.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/image.h"
#include "preload/track/account.h"
#include "preload/track/forking.h"

/* The texts are kept in a scratch, because the caller's stack may be tiny. */
struct texts {
	uint32_t of_scratch[2];
	char path[OPTION_PATH_BYTES], reason[OPTION_PATH_BYTES + 100];
};

_Static_assert(sizeof(struct texts) <= sizeof(struct scratch), "a scratch has room for them");

static bool create_store_in_file(struct process *process, int64_t precision, struct texts *texts)
{
	char *path = texts->path, *reason = texts->reason;
	struct writer directory = writer_fixed(path, sizeof(texts->path));
	struct writer why = writer_fixed(reason, sizeof(texts->reason));
	struct directory_listener listener = { send_removed_ledger, process };

	options_show_directory(&config.options, &directory);
	if (!process_is_wiped_on_fork())
		writer_text(&why, "the kernel lacks MADV_WIPEONFORK (Linux 4.14)");
	else if (store_create_file(&process->store, precision, path, process->pid, &listener, &why))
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
	int64_t precision = config.options.precision_bytes;

	if (!wants_file || config.options.directory == DIRECTORY_NONE)
		return store_create_private(&process->store, precision);
	struct scratch *scratch = process_take_scratch(process);
	bool is_created = create_store_in_file(process, precision, (struct texts *)scratch);

	process_give_scratch(process, scratch);
	return is_created;
}

static bool start(struct process *process, bool wants_file)
{
	bool is_forked = tag_ledgers_made() > 0;

	process->heap_may_be_locked = is_forked && !process->pid && !__libc_single_threaded;
	if (!process->pid)
		process->pid = process_own_pid();
	/* This thread is the first of its process, and its TLS may be a copy from a parent. */
	os_forget_threads(process->pid);
	image_forget_threads();
	if (tag_ledgers_made() == TAG_MAX_LEDGERS ||
	    !create_store(process, wants_file && process->pid))
		return false;
	struct ledger *ledger = process_ledger(process);
	struct ledger_header *header = ledger->view.header;

	process->tag_bias = tag_next_bias();
	header->pid = process->pid;
	header->is_forked = is_forked;
	memcpy(header->command, config.command, sizeof(header->command));
	if (!config.options.precision_bytes && __libc_single_threaded)
		ledger_allow_windows(ledger);
	if (config.options.has_exact_peak)
		ledger_keep_exact_peak(ledger);
	ledger->threshold_bytes = config.options.dump_above_bytes;
	note_set(ledger, NOTE_VARIABLE, "forked", is_forked ? "ON" : "OFF");
	header->records_mappings = config.options.mappings;
	ledger->extension->is_light = config.options.is_light;
	note_set(ledger, NOTE_VARIABLE, "mode", config.options.is_light ? "light" : "exact");
	sampler_start(process);
	forking_inherit(process);
	account_follow_user(process);
	config_describe(ledger);
	allocator_describe(process);
	return true;
}

static struct process *get_or_start(bool wants_file)
{
	struct process *process = process_current();
	uint32_t stage = process ? process->stage : STAGE_NEW;

	if (likely(stage == STAGE_READY))
		return process;
	if (stage != STAGE_NEW)
		return NULL;
	backend_ensure();
	config_ensure();
	/* When every block has a stack, each stack in use needs a memo. */
	process = process_replace(process, ROUND_UP(sizeof(struct thread_state), PAGE_BYTES),
				  config.options.stacks == STACKS_ALL ? 1 << 16 : 1 << 13);
	if (!process)
		return NULL;
	process->stage = start(process, wants_file) ? STAGE_READY : STAGE_FAILED;
	return process_peek();
}

struct process *startup_process(void)
{
	return get_or_start(true);
}

struct process *startup_process_to_finish(void)
{
	return get_or_start(false);
}

const char *startup_why_uncounted(void)
{
	return tag_ledgers_made() == TAG_MAX_LEDGERS ?
		       "it is 1,024 or more forks away from the last exec" :
		       "there was no memory for a ledger";
}

void startup_after_fork(void)
{
	pid_t pid = process_own_pid();
	struct process *process = process_current();

	tls.is_forking = false;
	os_forget_threads(pid);
	image_forget_threads();
	/* An earlier fork handler that allocated has started the child's ledger. */
	if (process_peek() && process->pid == pid) {
		process->heap_may_be_locked = false;
		return;
	}
	/*
	 * The pid is kept in wiped memory, so that a grandchild made by _Fork, which runs no
	 * handler, does not take it for its own.
	 */
	if (process) {
		process->stage = STAGE_NEW;
		process->pid = pid;
	}
	tls_forget_state();
}
