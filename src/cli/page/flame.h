/* The page's flame graphs, each in a bounded size. web/data.js has their shapes. */
#pragma once

#include <jansson.h>

#include "cli/analysis/verdict.h"
#include "cli/profile/place.h"

/* Sets the members flames and first_flame. `profiles` is a list of views, and is consumed. */
void flames_add(json_t *page, const struct snapshot *snapshot, const struct verdict *verdict,
		json_t *profiles);

/* The graph of a jemalloc heap profile, or JSON's null after a warning. */
json_t *flame_of_profile(const struct profile_place *place);
