/* Finds ledger files, through /proc and in the ledger directories. Nothing here prints. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "cli/os/lock_holders.h"
#include "ledger/format.h"

struct located {
	int fd;
	int64_t pid; /* as this command sees it, where that can be known */
	bool alive;
	struct stat status;
	struct ledger_header header; /* a copy */
	char path[PATH_MAX];
};

/* Takes over the descriptor. */
typedef void locate_visit_fn(const struct located *ledger, void *context);

/* Fills in the rest from fd and status. False if the file is no ledger, or not yet. */
bool locate_describe(struct located *ledger);

/* Opens the ledger at a path, without reading /proc/locks anew. False if there is none. */
bool locate_file(const char *path, const struct holders *holders, struct located *ledger);

/* Whether its process still has the ledger mapped. */
bool locate_is_in_use(const struct located *ledger);

/*
 * Finds the ledger of a running process, wherever it is. Returns 0, or ESRCH for no such process,
 * EACCES if this user may not inspect it, ESTALE if its ledger was deleted, or ENOENT.
 */
int locate_running(int64_t pid, struct located *ledger);

/* The same, but it closes the file again. */
bool locate_has_ledger(int64_t pid, struct located *ledger);

/* The ledgers of this pid, running or dead, in HEAPLEDGER_DIR and the default directories. */
void locate_in_directories(int64_t pid, locate_visit_fn *visit, void *context);

/* Every ledger of HEAPLEDGER_DIR if that names a directory, and otherwise every ledger. */
void locate_all(locate_visit_fn *visit, void *context);

/* The same, but it may miss those of running processes, and so is much quicker. */
void locate_ended(locate_visit_fn *visit, void *context);

/* The directory that HEAPLEDGER_DIR names, or NULL. */
const char *locate_given_directory(void);

/* The same, but only if this user may not read it. */
const char *locate_closed_directory(void);
