/*
 * One process's figures over time, and the report page that is made from them. Its size is bounded
 * however long it runs. A function that returns false has told the user why.
 */
#pragma once

#include "report/snapshot.h"

struct recording;
struct target;

/* Whether a page could be written there. Changes nothing: call it before the recording starts. */
bool recording_check_path(const char *path);

struct recording *recording_new(void);
void recording_free(struct recording *recording);

/* Copies what it needs. Resident memory is read from /proc if `pid` is not 0 and still runs. */
void recording_add(struct recording *recording, const struct snapshot *snapshot, int64_t pid);

/*
 * Reads a ledger and adds its snapshot. Now and then it also asks a running process for the
 * allocator's figures, without waiting, so callers need not.
 */
bool recording_sample(struct recording *recording, struct target *target);

/* Keeps recording_sample from ever asking. */
void recording_never_ask(struct recording *recording);

/* How long to wait for the next sample: short at first, so that a brief program gets a curve. */
int recording_interval_ms(const struct recording *recording);

/* Replaces the file whole or not at all, and may be called again later. Needs one sample. */
bool recording_write_page(struct recording *recording, const char *path);

/*
 * Writes the page at growing intervals of up to a minute, because the OOM killer may take this
 * command along with the program.
 */
void recording_save_if_due(struct recording *recording, const char *path);

/* For the process's parent, which alone knows how it ended. */
void recording_set_wait_status(struct recording *recording, int wait_status);
