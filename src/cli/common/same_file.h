#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool is_same_inode(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* False if either path leads nowhere. */
static inline bool is_same_file(const char *one, const char *other)
{
	struct stat first, second;

	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       is_same_inode(&first, &second);
}
