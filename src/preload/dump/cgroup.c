#include "preload/dump/cgroup.h"

#include "base/memory_cgroup.h"
#include "base/writer.h"
#include "ledger/note.h"

static bool note_text(struct ledger *ledger, const char *name, const char *text)
{
	return note_try_set(ledger, NOTE_VARIABLE, name, text);
}

static bool note_number(struct ledger *ledger, const char *name, int64_t number)
{
	char text[24] = "";

	if (number != CGROUP_UNKNOWN)
		writer_print(text, sizeof(text), "%ld", number);
	return note_text(ledger, name, text);
}

bool cgroup_note(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	struct memory_cgroup cgroup;
	struct oom_count count;

	/* After a chroot, or with no descriptor to spare, the earlier notes must do. */
	if (!memory_cgroup_find("/proc/self", "/proc/self", &cgroup))
		return true;
	if (!note_text(ledger, "cgroup_directory", cgroup.directory) ||
	    !note_number(ledger, "cgroup_memory_limit", cgroup.limit_bytes))
		return false;
	if (memory_cgroup_count_kills(cgroup.directory, &count) &&
	    !(note_number(ledger, "cgroup_oom_kills", count.kills) &&
	      note_text(ledger, "cgroup_id", count.cgroup_id)))
		return false;
	/* systemd removes a service's cgroup when the service dies, but the parent stays. */
	return !memory_cgroup_count_parent_kills(cgroup.directory, &count) ||
	       (note_number(ledger, "cgroup_parent_oom_kills", count.kills) &&
		note_text(ledger, "cgroup_parent_id", count.cgroup_id));
}
