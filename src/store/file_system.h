/*
 * Which file systems may hold a mapped ledger. One that copies on write needs new space whenever a
 * clean page is written again, and raises SIGBUS in the program if it has none. Neither fallocate
 * nor NOCOW prevents that after a snapshot or a reflink, which a plain `cp` makes on btrfs and XFS.
 * So only file systems that are known to write in place are used. Nothing here uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum file_system_kind {
	FILE_SYSTEM_MEMORY,
	FILE_SYSTEM_EXT4,
	FILE_SYSTEM_OVERLAY, /* it depends on the upper layer: see file_system_has_ext4_below */
	FILE_SYSTEM_OTHER,
};

struct file_system {
	enum file_system_kind kind;
	int64_t size_bytes; /* INT64_MAX if it has no limit */
	int64_t free_bytes; /* 0 if it has no inode left */
};

/* Describes the file system of an open file. Returns 0 or a negative errno value. */
long file_system_of(int fd, struct file_system *file_system);

/* Whether a file that was just made on overlayfs is stored on ext4. */
bool file_system_has_ext4_below(int fd);
