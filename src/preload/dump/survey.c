#include "preload/dump/survey.h"

#include "base/proc_stat.h"
#include "ledger/note.h"
#include "preload/dump/ancestors.h"
#include "preload/dump/cgroup.h"
#include "preload/dump/resident.h"
#include "preload/state/side_stack.h"

/* The time between two surveys grows with the age, from the first of these to the second. */
#define SHORTEST_INTERVAL_NS (2 * EPOCH_NS)
#define LONGEST_INTERVAL_NS (10 * NS_PER_SECOND)
#define CGROUP_INTERVAL_NS (60 * NS_PER_SECOND)

/* Growth by this part brings the next survey forward, since a kill may follow soon. */
enum { GROWTH_DIVISOR = 8 };

/* The history of RSS is then about as fine as the epochs of that age. */
enum { AGE_DIVISOR = 100 };

static void survey(struct process *process, struct arena *scratch, void *context)
{
	int64_t now_ns = process_ledger(process)->view.header->last_active_ns;
	char title[PROC_TITLE_BYTES];

	(void)scratch;
	(void)context;
	resident_note(process);
	if (now_ns >= process->survey.cgroup_due_ns) {
		cgroup_note(process);
		process->survey.cgroup_due_ns = now_ns + CGROUP_INTERVAL_NS;
	}
	ancestors_note(process);
	if (proc_title_read(0, title))
		note_set(process_ledger(process), NOTE_VARIABLE, "title", title);
}

void survey_take(struct process *process)
{
	struct survey_plan *plan = &process->survey;
	int64_t now_ns = process_ledger(process)->view.header->last_active_ns;
	int64_t level_bytes = survey_level_bytes(process);
	/* Nobody can read a private ledger after a kill. */
	bool is_wanted = process->store.path[0];

	/* For a child of vfork, /proc describes the child, and the ledger is the parent's. */
	if ((is_wanted && process_is_vfork_child()) || atomic_exchange(&plan->is_under_way, true))
		return;
	if (!plan->first_ns)
		plan->first_ns = now_ns;
	int64_t interval_ns = SHORTEST_INTERVAL_NS + (now_ns - plan->first_ns) / AGE_DIVISOR;

	plan->due_ns =
		now_ns + (interval_ns < LONGEST_INTERVAL_NS ? interval_ns : LONGEST_INTERVAL_NS);
	plan->due_level_bytes = level_bytes + level_bytes / GROWTH_DIVISOR;
	if (is_wanted)
		side_stack_run(process, survey, NULL);
	plan->is_under_way = false;
}
