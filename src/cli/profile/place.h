/* Where this command finds a profile that a process wrote, perhaps inside a container. */
#pragma once

#include <limits.h>
#include <stdint.h>

struct profile_place {
	char path[PATH_MAX];
	char root[32]; /* of its binaries, for as long as the process runs; "" if that is ours */
};

/*
 * `path` is as the process knew it. It is tried under `given_root` unless that is NULL, under the
 * root of `running_pid` unless that is 0, and as it stands.
 */
void place_find(struct profile_place *place, const char *path, int64_t running_pid,
		const char *given_root);
