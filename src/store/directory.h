/*
 * The directory of ledger files. A ledger is PID.ledger, or PID.N.ledger if that name is taken.
 * Its process holds a flock on it through the mapping, so the lock ends exactly when the process
 * does or calls exec, whatever namespace it is in. Nothing here uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/writer.h"

#define LEDGER_SUFFIX ".ledger"

/* The dead ledgers that a directory keeps. A minor one is of a process that never used much. */
enum {
	DEAD_MAJOR_KEPT = 32,
	DEAD_MINOR_KEPT = 16,
	DEAD_BYTES_KEPT = 256 << 20,
	MINOR_BELOW_BYTES = 1 << 20,
};

/*
 * Opens the directory for this user's ledgers, making it if need be. It must be no symbolic link,
 * and the user's own to write. Returns a descriptor, or -1 after writing the reason.
 */
int directory_open(const char *path, struct writer *why);

/* The pid in a ledger's file name, or -1 if it is not such a name. */
int64_t directory_name_pid(const char *name);

/* Whether an open ledger's process still has it mapped. */
bool directory_is_alive(int ledger_fd);

/* Whether `pid` is running, and was already when CLOCK_BOOTTIME showed `boot_ns`. 0 is oneself. */
bool directory_pid_ran_at(int64_t pid, int64_t boot_ns);

/* Is shown each ledger that is removed, by the one process whose removal succeeded. */
typedef void directory_remove_fn(int ledger_fd, bool called_exec, void *context);

struct directory_listener {
	directory_remove_fn *on_remove;
	void *context;
};

void directory_remove(int directory, const char *name, bool called_exec,
		      const struct directory_listener *listener);

/*
 * Removes ledgers whose process exited in good order, and the oldest dead ones beyond the bounds.
 */
void directory_sweep(int directory, const struct directory_listener *listener);
