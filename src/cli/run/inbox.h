/* The file to which the processes of a run append their figures. See OPTION_COLLECT_VARIABLE. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "report/snapshot.h"

enum ending {
	ENDING_EXIT,	      /* it has written its summary to the output file, if there is one */
	ENDING_SCANNED,	      /* the same, and the gates on what it left have been checked */
	ENDING_NOT_COLLECTED, /* it could not reach the inbox, and printed its own summary */
	ENDING_REPLACED,      /* it called exec, so only its peak counts */
	ENDING_DEAD,	      /* killed, crashed, or replaced by a program that is not counted */
	ENDING_RUNNING,
};

static inline bool ending_is_exit(enum ending ending)
{
	return ending == ENDING_EXIT || ending == ENDING_SCANNED;
}

struct inbox {
	FILE *file;
	off_t read_bytes;
	bool is_final; /* the caller sets this when a message that is not whole yet never will be */
	char loss[512]; /* why some figures could not be read, or "" */
	char directory[PATH_MAX];
	char path[PATH_MAX];
};

/* Returns false, and sets errno, if no temporary directory will hold it. */
bool inbox_open(struct inbox *inbox, bool wants_all, bool needs_socket);

off_t inbox_size(const struct inbox *inbox);

/*
 * Fills a zeroed snapshot from the next whole message that starts before `end`, and gives its
 * space back. Returns false if there is none.
 */
bool inbox_next(struct inbox *inbox, off_t end, struct snapshot *snapshot, enum ending *ending);

/* No process finds the file after this, but it can still be read. */
void inbox_remove(const struct inbox *inbox);

/* Whatever is left unread counts as a loss. */
void inbox_close(struct inbox *inbox);
