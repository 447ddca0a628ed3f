#include "preload/dump/ancestors.h"

#include <string.h>

#include "base/proc_stat.h"
#include "ledger/note.h"

/* Two numbers and their separators. */
enum { ENTRY_BYTES = 32 };

/* Appends "PID:TICKS ", and returns the parent's pid, or 0. `pid` is 0 for oneself. */
static long append_entry(struct writer *out, long pid)
{
	struct proc_stat stat;

	if (!proc_stat_read(pid, &stat))
		return 0;
	writer_format(out, "%ld:%ld ", stat.pid, stat.start_ticks);
	return stat.parent_pid;
}

void ancestors_inherit(struct process *process, const char *of_parent)
{
	note_set(process_ledger(process), NOTE_ANSWER, ANSWER_ANCESTORS, of_parent);
	memcpy(process->ancestors, of_parent, strlen(of_parent) + 1);
}

void ancestors_note(struct process *process)
{
	/* Leftovers that are copied would stay in vector registers, and hide a leak from a scan. */
	char own[ENTRY_BYTES] = "", text[ANCESTORS_BYTES] = "";
	struct writer self = writer_fixed(own, sizeof(own)), out = writer_fixed(text, sizeof(text));

	if (atomic_exchange(&process->is_noting_ancestors, true))
		return;
	long pid = append_entry(&self, 0);

	if (!process->ancestors[0]) {
		while (pid > 1 && out.length + ENTRY_BYTES < sizeof(text))
			pid = append_entry(&out, pid);
		note_set(process_ledger(process), NOTE_ANSWER, ANSWER_ANCESTORS, text);
		memcpy(process->ancestors, text, sizeof(text));
	}
	/* For a child, the farthest give way if there is no room. */
	writer_print(text, sizeof(text), "%s%s", own, process->ancestors);
	if (strrchr(text, ' '))
		strrchr(text, ' ')[1] = '\0';
	memcpy(process->ancestors, text, sizeof(text));
	process->has_noted_ancestors = true;
}
