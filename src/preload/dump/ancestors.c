#include "preload/dump/ancestors.h"

#include <string.h>

#include "ledger/note.h"

/* The fields of /proc/PID/stat. */
enum { STAT_PARENT = 4, STAT_START_TICKS = 22 };

/* Two numbers and their separators. */
enum { ENTRY_BYTES = 32 };

/* Appends "PID:TICKS ", and returns the parent's pid, or 0. `pid` is 0 for oneself. */
static long append_entry(struct writer *out, long pid)
{
	char path[ENTRY_BYTES] = "/proc/self/stat", text[512];
	long parent = 0;

	if (pid)
		writer_print(path, sizeof(path), "/proc/%ld/stat", pid);
	os_read_file(path, text, sizeof(text));
	/* The second field is the command in brackets, and may hold anything. */
	const char *field = strrchr(text, ')');

	for (int number = 3; field && number <= STAT_START_TICKS; number++) {
		field = strchr(field + 1, ' ');
		for (const char *at = field;
		     field && number == STAT_PARENT && *++at >= '0' && *at <= '9';)
			parent = parent * 10 + (*at - '0');
	}
	if (!field)
		return 0;
	writer_bytes(out, text, strcspn(text, " "));
	writer_text(out, ":");
	writer_bytes(out, field + 1, strcspn(field + 1, " "));
	writer_text(out, " ");
	return parent;
}

void ancestors_inherit(struct process *process, const char *of_parent)
{
	note_set(process_ledger(process), NOTE_ANSWER, ANSWER_ANCESTORS, of_parent);
	memcpy(process->ancestors, of_parent, strlen(of_parent) + 1);
}

void ancestors_note(struct process *process)
{
	char own[ENTRY_BYTES], text[ANCESTORS_BYTES];
	struct writer self = writer_fixed(own, sizeof(own)), out = writer_fixed(text, sizeof(text));

	if (atomic_exchange(&process->is_noting_ancestors, true))
		return;
	long pid = append_entry(&self, 0);

	if (!process->ancestors[0]) {
		while (pid > 1 && out.length + ENTRY_BYTES < sizeof(text))
			pid = append_entry(&out, pid);
		if (!note_try_set(process_ledger(process), NOTE_ANSWER, ANSWER_ANCESTORS, text)) {
			process->is_noting_ancestors = false;
			return;
		}
		memcpy(process->ancestors, text, sizeof(text));
	}
	/* For a child, the farthest give way if there is no room. */
	writer_print(text, sizeof(text), "%s%s", own, process->ancestors);
	if (strrchr(text, ' '))
		strrchr(text, ' ')[1] = '\0';
	memcpy(process->ancestors, text, sizeof(text));
	process->has_noted_ancestors = true;
}
