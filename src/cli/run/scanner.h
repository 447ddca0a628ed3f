/* Scans each process of a run while it waits in its exit. See INBOX_SCAN_SUFFIX. */
#pragma once

#include <sys/un.h>

#include "cli/run/child.h"
#include "cli/run/collector.h"
#include "cli/run/gates.h"

struct scanner {
	int fd;
	struct sockaddr_un address;
	struct gates *gates;
	struct child *child;
	struct collector *collector;
	pthread_t server, ticker;
	sem_t finishing;
};

/* Returns false after telling the user why. */
bool scanner_open(struct scanner *scanner, struct collector *collector, struct gates *gates);

/* From now on, another thread checks the gates and calls the collector's `visit`. */
void scanner_start(struct scanner *scanner, struct child *child);

/* Serves the processes that wait already, if it was started. Later ones do not wait. */
void scanner_close(struct scanner *scanner);
