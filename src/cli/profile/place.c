#include "cli/profile/place.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/common/same_file.h"

/* Whether `path` leads to something, and `ours` does not lead to the same. */
static bool is_another(const char *path, const char *ours)
{
	return stat(path, &(struct stat){ 0 }) == 0 && !is_same_file(path, ours);
}

static bool find_under(struct profile_place *place, const char *root, const char *path)
{
	return root && snprintf(place->path, sizeof(place->path), "%s%s", root, path) < PATH_MAX &&
	       is_another(place->path, path);
}

void place_find(struct profile_place *place, const char *path, int64_t running_pid,
		const char *given_root)
{
	char root[sizeof(place->root)], mounts[sizeof(root) + 8];

	snprintf(root, sizeof(root), "/proc/%d/root", (int)running_pid);
	snprintf(mounts, sizeof(mounts), "/proc/%d/ns/mnt", (int)running_pid);
	if (!find_under(place, given_root, path) && !find_under(place, root, path))
		snprintf(place->path, sizeof(place->path), "%s", path);
	/* A mere chroot comes after the binaries were loaded, and mostly leaves them outside. */
	snprintf(place->root, sizeof(place->root), "%s",
		 is_another(mounts, "/proc/self/ns/mnt") ? root : "");
}
