/* The kernel's list of flocks, which gives each holder's pid in our own namespace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct holder {
	int64_t pid;
	dev_t device;
	ino_t inode;
	bool is_shared; /* as is the flock on the lock file of ledgers on overlayfs */
	bool visited;	/* for the caller's use */
};

struct holders {
	size_t count;
	struct holder *list; /* the caller frees it */
};

struct holders holders_read(void);

/* The holder of the exclusive lock on a ledger whose header has this pid, or NULL. */
struct holder *holders_find(const struct holders *holders, const struct stat *ledger, int64_t pid);
