/*
 * A ledger file that somebody else may write, or cut short, at any time. Nothing here prints, and
 * only one thread at a time may use it.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "ledger/view.h"
#include "report/snapshot.h"

struct ledger_file {
	int fd;
	void *memory;
	size_t bytes; /* that are mapped: the used part, and room for it to grow */
	size_t file_bytes;
	bool writable;
	volatile sig_atomic_t faulted;
	struct ledger_view view;
	struct ledger_file *next_mapped;
};

/*
 * Opens a regular file for reading, and never a FIFO or a device, whose opening alone can block or
 * act. Returns a descriptor or a negative errno value, which is -ESPIPE for those.
 */
int file_open_regular(int directory, const char *path, int flags, struct stat *status);

/* Returns NULL, or why it is no readable ledger. The descriptor stays the caller's to close. */
const char *ledger_file_map(struct ledger_file *file, int fd);
void ledger_file_unmap(struct ledger_file *file);

/* Maps what the ledger has grown by, which may move it. Returns NULL, or why it cannot be read. */
const char *ledger_file_follow(struct ledger_file *file);

/* Follows the ledger and takes a snapshot of it. Returns NULL, or why that failed. */
const char *ledger_file_read(struct ledger_file *file, struct snapshot *snapshot,
			     enum snapshot_reason reason);

/* Sets errno if it fails. */
bool ledger_file_make_writable(struct ledger_file *file);

/* Whether what has been read through the view may be zeros in place of the file's bytes. */
bool ledger_file_shrank(const struct ledger_file *file);
