#include "cli/os/lock_holders.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "cli/common/array.h"

struct holders holders_read(void)
{
	struct holders holders = { 0 };
	FILE *locks = fopen("/proc/locks", "re");
	char line[256];

	while (locks && fgets(line, sizeof(line), locks)) {
		unsigned major, minor;
		unsigned long inode;
		char mode[8];
		int pid;

		if (sscanf(line, "%*d: FLOCK %*s %7s %d %x:%x:%lu", mode, &pid, &major, &minor,
			   &inode) != 5 ||
		    pid <= 0)
			continue;
		array_add(holders.list, holders.count,
			  (struct holder){ pid, makedev(major, minor), inode, !strcmp(mode, "READ"),
					   false });
	}
	if (locks)
		fclose(locks);
	return holders;
}

/* On btrfs and overlayfs, stat shows another device than the list does, so the pid is compared. */
struct holder *holders_find(const struct holders *holders, const struct stat *ledger, int64_t pid)
{
	for (size_t i = 0; i < holders->count; i++) {
		struct holder *holder = &holders->list[i];

		if (!holder->is_shared && holder->inode == ledger->st_ino &&
		    (holder->device == ledger->st_dev || holder->pid == pid))
			return holder;
	}
	return NULL;
}
