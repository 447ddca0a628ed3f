#include "preload/dump/survey.h"

#include "preload/dump/cgroup.h"
#include "preload/state/side_stack.h"

#define SURVEY_INTERVAL_NS (60 * NS_PER_SECOND)

static void survey(struct process *process, struct arena *scratch, void *context)
{
	(void)scratch;
	(void)context;
	cgroup_note(process);
}

void survey_take(struct process *process)
{
	int64_t due_ns = process->next_survey_ns;
	int64_t next_ns = process_ledger(process)->view.header->last_active_ns + SURVEY_INTERVAL_NS;

	/* Nobody can read a private ledger after a kill. */
	if (atomic_compare_exchange_strong(&process->next_survey_ns, &due_ns, next_ns) &&
	    process->store.path[0])
		side_stack_run(process, survey, NULL);
}
