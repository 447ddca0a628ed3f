#include "cli/os/proc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "report/snapshot.h"

enum { PATH_BYTES = 64, TEXT_BYTES = 256 };

int64_t proc_resident_bytes(int64_t pid)
{
	char path[PATH_BYTES], text[TEXT_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/statm", pid);
	const char *field = os_read_file(path, text, sizeof(text)) > 0 ? strchr(text, ' ') : NULL;
	int64_t pages = field ? strtoll(field, NULL, 10) : 0;

	/* A zombie has none. */
	return pages > 0 ? pages * (int64_t)os_page_bytes() : FIGURE_NULL;
}

bool proc_has_memory(int64_t pid)
{
	char path[PATH_BYTES], text[TEXT_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/statm", pid);
	return os_read_file(path, text, sizeof(text)) > 0 && text[0] != '0';
}

int64_t proc_parent(int64_t pid)
{
	char path[PATH_BYTES], text[TEXT_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/status", pid);
	os_read_file(path, text, sizeof(text));
	const char *field = strstr(text, "\nPPid:");

	return field ? strtoll(field + strlen("\nPPid:"), NULL, 10) : 0;
}

int64_t proc_first_child(int64_t pid)
{
	char path[PATH_BYTES], text[TEXT_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/task/%ld/children", pid, pid);
	return os_read_file(path, text, sizeof(text)) > 0 ? strtoll(text, NULL, 10) : 0;
}

bool proc_is_this_command(int64_t pid)
{
	char path[PATH_BYTES], text[TEXT_BYTES];

	snprintf(path, sizeof(path), "/proc/%ld/comm", pid);
	return os_read_file(path, text, sizeof(text)) > 0 && !strcmp(text, "heapledger\n");
}

bool proc_has_library(int64_t pid)
{
	char path[PATH_BYTES], *line = NULL;
	size_t capacity = 0;
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%ld/maps", pid);
	FILE *maps = fopen(path, "re");

	if (!maps)
		return false;
	while (!found && getline(&line, &capacity, maps) > 0)
		found = strstr(line, "/libheapledger.so");
	free(line);
	fclose(maps);
	return found;
}
