#include "preload/track/forking.h"

#include <string.h>

#include "base/human.h"
#include "ledger/note.h"
#include "ledger/request.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/ancestors.h"
#include "preload/state/config.h"
#include "preload/state/tag.h"
#include "preload/state/tls.h"

/*
 * A child copies few inherited stacks and ranges at once. Many have to wait until it has been in
 * the slow path a number of times, since a child that calls exec never needs them.
 */
enum { FEW_RECORDS = 200, CALLS_BEFORE_MANY = 16 };

/* A child inherits these. */
static LARGE_DATA struct {
	bool has_small_heap;
	char ancestors[ANCESTORS_BYTES];
	struct shadow *shadows[TAG_MAX_LEDGERS];
} parent;

void forking_begin(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	bool has_small_heap = allocator_stats_are_cheap(process);

	process_finish_inheritance(process);
	struct shadow *shadow =
		os_map_once((void *_Atomic *)&parent.shadows[tag_fork_count(process->tag_bias)],
			    sizeof(*shadow), false);

	if (!shadow)
		return;
	/* A needless store would copy a page that the last fork has shared. */
	if (parent.has_small_heap != has_small_heap)
		parent.has_small_heap = has_small_heap;
	if (process->has_noted_ancestors && strcmp(parent.ancestors, process->ancestors) != 0)
		memcpy(parent.ancestors, process->ancestors, sizeof(parent.ancestors));
	ledger->shadow = shadow;
	ledger->forks_under_way++;
	tls.has_shadow = true;
	/* Until the fork is over they stay on the slow path, where they keep the shadow up to date.
	 */
	if (ledger->threads_live > 1)
		request_slow_path_of_all(&ledger->view);
	shadow_update(shadow, &ledger->view);
}

void forking_end(void)
{
	if (tls.has_shadow && process_peek())
		process_ledger(process_peek())->forks_under_way--;
	tls.has_shadow = false;
}

void forking_inherit(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	struct recorder *recorder = &process->recorder;
	uint32_t count = tag_fork_count(process->tag_bias);
	const struct shadow *shadow = count && tls.has_shadow ? parent.shadows[count - 1] : NULL;

	tls.has_shadow = false;
	block_guide.shadows = parent.shadows;
	recorder->inheritance = (struct inheritance){ parent.shadows, count, &recorder->ranges };
	if (!shadow || shadow->lacks_memory) {
		/* After _Fork or clone, the shadows are of some earlier moment. */
		for (uint32_t i = 0; i < count; i++)
			parent.shadows[i] = NULL;
		ledger->view.header->knows_inherited = !count;
		ledger->view.header->parent_pid = (int32_t)os_call(SYS_getppid);
		return;
	}
	const struct ledger_header *of_parent = shadow_view(shadow).header;

	process->inherited_small_heap = parent.has_small_heap;
	ledger->view.header->parent_pid = (int32_t)of_parent->pid;
	ledger->view.header->knows_inherited = of_parent->knows_inherited;
	ancestors_inherit(process, parent.ancestors);
	if (config.is_attached)
		note_set(ledger, NOTE_VARIABLE, "attach_time",
			 human_time(ledger->view.header->start_ns).text);
	ledger->extension->inheritance_is_due = true;
	recorder->calls_until_inheritance = CALLS_BEFORE_MANY;
	if (inheritance_copy_sums(&recorder->inheritance) <= FEW_RECORDS)
		process_finish_inheritance(process);
	/* The sweep keeps the ledgers of large processes, so a large parent's child has a survey
	 * due. */
	process->survey.due_level_bytes = -of_parent->high_bytes - of_parent->resident_bytes;
}
