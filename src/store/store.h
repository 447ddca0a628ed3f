/*
 * The memory under a process's ledger: a shared file, or private memory. No descriptor stays
 * open, and a full file system makes growth fail instead of raising SIGBUS. No heap is used.
 */
#pragma once

#include <sys/types.h>

#include "base/options.h"
#include "ledger/records.h"
#include "store/directory.h"

struct store {
	struct ledger ledger;
	_Atomic int64_t writable_bytes;
	_Atomic int64_t moved_page_bytes; /* the offset of the last spare page that was moved */
	dev_t device;
	ino_t inode;
	char path[OPTION_PATH_BYTES + 32]; /* "" for private memory */
};

/*
 * Each makes an empty ledger. A file's mapping is not inherited by children. If the directory's
 * file system copies on write, the file is made in the default directory, with a warning.
 */
bool store_create_private(struct store *store, int64_t precision_bytes);
bool store_create_file(struct store *store, int64_t precision_bytes, const char *directory,
		       int64_t pid, const struct directory_listener *listener, struct writer *why);

/* Removes the file, if the process can still reach it. The ledger stays usable. */
void store_remove_file(const struct store *store);
