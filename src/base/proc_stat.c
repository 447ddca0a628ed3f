#include "base/proc_stat.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/os.h"
#include "base/parse.h"
#include "base/writer.h"

enum { FIELD_PARENT = 4, FIELD_THREADS = 20, FIELD_START = 22, PATH_BYTES = 64 };

static bool read_stat(const char *path, struct proc_stat *stat)
{
	char text[512];

	os_read_file(path, text, sizeof(text));
	/* The second field is the command in brackets, and may hold anything. */
	char *command = strchr(text, '('), *field = strrchr(text, ')');

	if (!command || !field || !field[1])
		return false;
	*field++ = '\0';
	parse_number(text, &stat->pid);
	stat->is_uninterruptible = field[1] == 'D';
	stat->is_zombie = field[1] == 'Z' || field[1] == 'X';
	writer_print(stat->command, sizeof(stat->command), "%s", command + 1);
	for (int number = FIELD_PARENT; number <= FIELD_START; number++) {
		field = strchr(field + 1, ' ');
		if (!field)
			return false;
		if (number == FIELD_PARENT)
			parse_number(field + 1, &stat->parent_pid);
		if (number == FIELD_THREADS)
			parse_number(field + 1, &stat->thread_count);
	}
	parse_number(field + 1, &stat->start_ticks);
	stat->start_boot_ns = stat->start_ticks * (NS_PER_SECOND / (int64_t)getauxval(AT_CLKTCK));
	return true;
}

bool proc_stat_read(int64_t pid, struct proc_stat *stat)
{
	char path[PATH_BYTES] = "/proc/self/stat";

	if (pid)
		writer_print(path, sizeof(path), "/proc/%ld/stat", pid);
	return read_stat(path, stat);
}

bool proc_stat_read_thread(int64_t pid, int64_t thread_id, struct proc_stat *stat)
{
	char path[PATH_BYTES];

	writer_print(path, sizeof(path), "/proc/%ld/task/%ld/stat", pid, thread_id);
	return read_stat(path, stat);
}

/* A title is one argument with spaces in it. It is padded with spaces or with zero bytes. */
bool proc_title_read(int64_t pid, char title[PROC_TITLE_BYTES])
{
	char path[64];

	writer_print(path, sizeof(path), pid ? "/proc/%ld/cmdline" : "/proc/self/cmdline", pid);
	long length = os_read_file(path, title, PROC_TITLE_BYTES);

	while (length > 0 && (title[length - 1] == ' ' || !title[length - 1]))
		title[--length] = '\0';
	return length > 0 && (long)strlen(title) == length && strchr(title, ' ');
}
