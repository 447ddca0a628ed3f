/*
 * The directory of ledger files. A ledger is PID.ledger, or PID.N.ledger if that name is taken.
 * Its process holds a flock on it through the mapping, so the lock ends exactly when the process
 * does or calls exec, whatever namespace it is in. Nothing here uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/options.h"
#include "base/writer.h"
#include "ledger/format.h"

#define LEDGER_SUFFIX ".ledger"

/* The latest scan for leaks has its ledger's name with this added, and is removed with it. */
#define SCAN_SUFFIX ".scan"

/* Both kinds of default directory, for glob with GLOB_BRACE. */
#define DEFAULT_DIRECTORIES "{" OPTION_DIRECTORY_PREFIX "," OPTION_LOGIN_DIRECTORY_PREFIX "}[0-9]*"

enum { LEDGER_NAME_BYTES = 32, DEFAULT_DIRECTORY_BYTES = 48 };

/*
 * Opens the directory for this user's ledgers, making it if need be. It must not be a symbolic
 * link, and only the user may be able to write to it. Returns a descriptor, or -1 after writing the
 * reason.
 */
int directory_open(const char *path, struct writer *why);

/* The same, and gives its status. Fails with an errno value: -EEXIST if the name is not ours. */
int directory_open_status(const char *path, struct stat *status, struct writer *why);

/* The UID in the path of a default directory, heapledger-UID or heapledger-UID.N; otherwise -1. */
int64_t directory_default_uid(const char *path);

/* Identifies a directory whatever path leads to it. Never 0. */
static inline uint64_t directory_id(const struct stat *status)
{
	return ((uint64_t)status->st_dev << 40 ^ status->st_ino) | UINT64_C(1) << 63;
}

/* The pid in a ledger's file name, or -1 if it is not such a name. */
int64_t directory_name_pid(const char *name);

/* Whether somebody holds an exclusive flock on an open file. For overlayfs, see lock_file.h. */
bool directory_is_alive(int fd);

/* Whether `pid` is running, and started by `boot_ns` of CLOCK_BOOTTIME. Pid 0 is this process. */
bool directory_pid_ran_at(int64_t pid, int64_t boot_ns);

/* The same for the time at which a ledger began. False if the machine has restarted since. */
bool directory_pid_predates(int64_t pid, const struct ledger_header *header);

/* Is called with each ledger that is removed, by the one process whose removal succeeded. */
typedef void directory_remove_fn(int ledger_fd, bool called_exec, void *context);

struct directory_listener {
	directory_remove_fn *on_remove;
	void *context;
};

void directory_remove(int directory, const char *name, bool called_exec,
		      const struct directory_listener *listener);
