#include "preload/track/startup.h"

#include <string.h>

#include "count/create.h"
#include "ledger/note.h"
#include "preload/backend/resolve.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/send_to_run.h"
#include "preload/sample/inherit.h"
#include "preload/sample/sampler.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/image.h"
#include "preload/track/account.h"

/*
 * It is not inlined, because _exit calls its caller on stacks that are too small for the buffers.
 */
static NOINLINE bool create_store_in_file(struct process *process, int64_t precision)
{
	char path[OPTION_PATH_BYTES], reason[OPTION_PATH_BYTES + 100];
	struct writer directory = writer_fixed(path, sizeof(path));
	struct writer why = writer_fixed(reason, sizeof(reason));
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

	return wants_file && config.options.directory != DIRECTORY_NONE ?
		       create_store_in_file(process, precision) :
		       store_create_private(&process->store, precision);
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
	ledger->threshold_bytes = config.options.dump_above_bytes;
	note_set(ledger, NOTE_VARIABLE, "forked", is_forked ? "ON" : "OFF");
	header->records_mappings = config.options.mappings;
	header->knows_inherited = !is_forked;
	sampler_start(process);
	if (tls.inheritance)
		inherit_start(process, tls.inheritance);
	else
		header->parent_pid = (int32_t)os_call(SYS_getppid);
	tls.inheritance = NULL;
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
	process = process_replace(process);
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
