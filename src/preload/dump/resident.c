#include "preload/dump/resident.h"

#include <fcntl.h>
#include <string.h>

#include "ledger/registry.h"

enum { RSS, PEAK, ANONYMOUS, FIELDS };

static void read_line(const char *line, int64_t figures[FIELDS])
{
	static const char *const names[FIELDS] = { "VmRSS:", "VmHWM:", "RssAnon:" };

	for (int i = 0; i < FIELDS; i++) {
		if (strncmp(line, names[i], strlen(names[i])) != 0)
			continue;
		figures[i] = 0;
		for (const char *at = line + strcspn(line, "0123456789"); *at >= '0' && *at <= '9';
		     at++)
			figures[i] = figures[i] * 10 + (*at - '0') * INT64_C(1024);
	}
}

/* The file is read in pieces, because a list of groups comes before the figures. */
static void read_status(int fd, int64_t figures[FIELDS])
{
	char piece[256] = "", line[40];
	size_t length = 0;
	long got;

	while (figures[ANONYMOUS] < 0 && (got = os_call(SYS_read, fd, piece, sizeof(piece))) > 0) {
		for (long i = 0; i < got; i++) {
			if (piece[i] == '\n') {
				line[length] = '\0';
				length = 0;
				if (line[0] == 'V' || line[0] == 'R')
					read_line(line, figures);
			} else if (length < sizeof(line) - 1) {
				line[length++] = piece[i];
			}
		}
	}
}

static void note_in_history(struct ledger *ledger, int64_t bytes)
{
	ref at = registry_row(ledger, SCOPE_RESIDENT, 0, 0);
	struct gauge *gauge = at ? &((struct row *)ledger_at(ledger, at))->gauge : NULL;

	if (!gauge)
		return;
	if (!ledger->view.header->resident_ns)
		gauge->low_bytes = bytes;
	counter_lower(&gauge->low_bytes, bytes);
	counter_raise(&gauge->high_bytes, bytes);
}

struct resident resident_note(struct process *process)
{
	struct ledger_header *header = process_ledger(process)->view.header;
	int fd = os_open(AT_FDCWD, "/proc/thread-self/status", O_RDONLY);
	int64_t figures[FIELDS] = { -1, -1, -1 };

	if (fd >= 0) {
		read_status(fd, figures);
		os_close(fd);
	}
	if (figures[RSS] >= 0) {
		counter_raise(&header->high_resident_bytes, figures[PEAK]);
		note_in_history(process_ledger(process), figures[RSS]);
		header->resident_bytes = figures[RSS];
		header->resident_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE);
	}
	return (struct resident){ figures[RSS], figures[ANONYMOUS] };
}
