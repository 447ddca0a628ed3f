/* The file to which the processes of a run append their figures. See OPTION_COLLECT_VARIABLE. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "report/snapshot.h"

struct inbox {
	FILE *file;
	off_t read_bytes;
	char loss[512]; /* why some figures could not be read, or "" */
	char directory[PATH_MAX];
	char path[PATH_MAX];
};

/* Returns false, and sets errno, if no temporary directory will hold it. */
bool inbox_open(struct inbox *inbox);

off_t inbox_size(const struct inbox *inbox);

/*
 * Fills a zeroed snapshot from the next whole line that starts before `end`, and gives that line's
 * space back. Returns false if there is none.
 */
bool inbox_next(struct inbox *inbox, off_t end, struct snapshot *snapshot);

/* No process finds the file after this, but it can still be read. */
void inbox_remove(const struct inbox *inbox);

/* Whatever is left unread counts as a loss. */
void inbox_close(struct inbox *inbox);
