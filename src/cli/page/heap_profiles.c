#include "cli/page/heap_profiles.h"

#include <stdlib.h>
#include <string.h>

#include "base/human.h"
#include "cli/common/cli.h"
#include "cli/page/flame.h"

static void release(struct heap_profile *profile)
{
	free(profile->path);
	json_decref(profile->flame);
	*profile = (struct heap_profile){ 0 };
}

void heap_profiles_release(struct heap_profiles *profiles)
{
	release(&profiles->newest);
	release(&profiles->fullest);
}

/* A file that only /proc/PID/root leads to is gone once the process ends, so it is read at once. */
static json_t *read_if_out_of_reach(const char *path, int64_t running_pid)
{
	struct profile_place place;

	place_find(&place, path, running_pid, NULL);
	return *place.root || strcmp(place.path, path) != 0 ? flame_of_profile(&place) : NULL;
}

void heap_profiles_note(struct heap_profiles *profiles, const struct snapshot *snapshot,
			int64_t running_pid)
{
	const struct table *table = &snapshot->tables[TABLE_PROFILES];
	struct heap_profile *newest = &profiles->newest, *fullest = &profiles->fullest;
	int64_t live_bytes = snapshot_global(snapshot)->current_bytes;

	if (!table->count)
		return;
	const struct profile_row *row = (const struct profile_row *)table->rows + table->count - 1;

	if (newest->path && !strcmp(row->path, newest->path))
		return;
	if (newest->live_bytes > fullest->live_bytes) {
		release(fullest);
		*fullest = *newest;
	} else {
		release(newest);
	}
	if (fullest->live_bytes <= live_bytes)
		release(fullest);
	*newest = (struct heap_profile){
		.path = cli_must(strdup(row->path)),
		.time_ns = row->time_ns ? row->time_ns : snapshot->time_ns,
		.live_bytes = live_bytes,
		.flame = read_if_out_of_reach(row->path, running_pid),
	};
}

static void append(json_t *list, const char *which, struct heap_profile *profile)
{
	struct profile_place place;

	if (!profile->path)
		return;
	if (!profile->flame) {
		place_find(&place, profile->path, 0, NULL);
		profile->flame = flame_of_profile(&place);
	}
	json_array_append_new(
		list,
		json_pack("{so so sb sO}", "label", json_sprintf("%s profile", which), "meaning",
			  json_sprintf("Live bytes by call stack at %s, with headers and padding, "
				       "estimated from jemalloc's profile %s",
				       human_time(profile->time_ns).text, profile->path),
			  "counts_blocks", false, "flame", profile->flame));
}

json_t *heap_profiles_to_json(struct heap_profiles *profiles)
{
	json_t *list = cli_must(json_array());

	append(list, "Newest", &profiles->newest);
	append(list, "Fullest", &profiles->fullest);
	return list;
}
