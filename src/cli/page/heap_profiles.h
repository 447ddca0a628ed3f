/* The jemalloc heap profiles that a recording has seen, of which it keeps two. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

struct heap_profile {
	char *path; /* NULL if there is none */
	int64_t time_ns;
	int64_t live_bytes; /* at the reading that first listed it */
	json_t *flame;	    /* NULL until it is read */
};

/* The one written at exit often shows little, and must not push out a fuller one. */
struct heap_profiles {
	struct heap_profile newest;
	struct heap_profile fullest; /* unless that is the newest */
};

/* `running_pid` is 0 unless the process runs. */
void heap_profiles_note(struct heap_profiles *profiles, const struct snapshot *snapshot,
			int64_t running_pid);

/* A list of FlameView, as in web/data.js. */
json_t *heap_profiles_to_json(struct heap_profiles *profiles);

void heap_profiles_release(struct heap_profiles *profiles);
