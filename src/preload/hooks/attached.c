#include "preload/hooks/attached.h"

#include <string.h>

#include "base/human.h"
#include "ledger/note.h"
#include "preload/backend/resolve.h"
#include "preload/hooks/arenas.h"
#include "preload/hooks/attach_choice.h"
#include "preload/hooks/exit_fork.h"
#include "preload/hooks/signal.h"
#include "preload/state/side_stack.h"
#include "preload/sys/detours.h"
#include "preload/track/enter.h"
#include "preload/track/light.h"
#include "preload/track/mappings.h"
#include "preload/track/native_calls.h"
#include "report/reset.h"

static void note_time(struct ledger *ledger, const char *name)
{
	note_set(ledger, NOTE_VARIABLE, name, human_time(os_clock_ns(CLOCK_REALTIME)).text);
}

static void reset(struct process *process, struct arena *scratch, void *context)
{
	(void)context;
	reset_ledger(&process_ledger(process)->view, scratch);
}

/* The frees and unmappings since the detach were not seen, so the figures start again. */
static void start_again(struct process *process)
{
	struct ledger *ledger = process_ledger(process);

	ledger->extension->detach_ns = 0;
	note_set(ledger, NOTE_VARIABLE, "detach_time", "");
	note_set(ledger, NOTE_WARNING, "detached", "");
	light_release_all();
	mappings_remove(0, UINTPTR_MAX, mappings_stamp());
	side_stack_run(process, reset, NULL);
	config_describe(ledger);
}

void attached_list_detours(const char *const *settings)
{
	if (config.is_attached)
		return;
	config_attach(settings);
	backend_resolve();
	attach_choose_exports();
	arenas_redirect();
	native_calls_redirect();
}

bool attached_begin(const char *const *settings)
{
	static bool has_trampolines;

	config_attach(settings);
	if (!has_trampolines) {
		detours_use_trampolines();
		backend_resolve();
	}
	has_trampolines = true;
	signal_assume_handlers();
	exit_fork_start();
	signal_install_dump();
	if (!enter_and_leave())
		return false;
	struct ledger *ledger = process_ledger(process_peek());

	if (ledger->extension->attach_ns || ledger->extension->detach_ns)
		start_again(process_peek());
	ledger->extension->attach_ns = ledger->view.header->last_active_ns;
	note_time(ledger, "attach_time");
	if (attach_misses_operators())
		note_set(
			ledger, NOTE_WARNING, "operators",
			"its allocator has an operator new of its own, whose blocks may not be counted");
	return true;
}

void attached_end(void)
{
	if (!enter_and_leave())
		return;
	struct ledger *ledger = process_ledger(process_peek());

	ledger->extension->detach_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE);
	note_time(ledger, "detach_time");
	note_set(ledger, NOTE_WARNING, "detached",
		 "it was detached, so the figures of its heap and mappings are from that moment");
}
