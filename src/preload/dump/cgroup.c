#include "preload/dump/cgroup.h"

#include "base/memory_cgroup.h"
#include "base/writer.h"
#include "ledger/note.h"

static void note_number(struct ledger *ledger, const char *name, int64_t number)
{
	char text[24] = "";

	if (number != CGROUP_UNKNOWN)
		writer_print(text, sizeof(text), "%ld", number);
	note_set(ledger, NOTE_VARIABLE, name, text);
}

void cgroup_note(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	struct memory_cgroup cgroup;
	struct oom_count count;

	/* After a chroot, or with no descriptor to spare, the earlier notes must do. */
	if (!memory_cgroup_find("/proc/self", "/proc/self", &cgroup))
		return;
	note_set(ledger, NOTE_VARIABLE, "cgroup_directory", cgroup.directory);
	note_number(ledger, "cgroup_memory_limit", cgroup.limit_bytes);
	if (memory_cgroup_count_kills(cgroup.directory, &count)) {
		note_number(ledger, "cgroup_oom_kills", count.kills);
		note_set(ledger, NOTE_VARIABLE, "cgroup_id", count.cgroup_id);
	}
	/* systemd removes a service's cgroup when the service dies, but the parent stays. */
	if (memory_cgroup_count_parent_kills(cgroup.directory, &count)) {
		note_number(ledger, "cgroup_parent_oom_kills", count.kills);
		note_set(ledger, NOTE_VARIABLE, "cgroup_parent_id", count.cgroup_id);
	}
}
