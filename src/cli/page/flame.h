#pragma once

#include <jansson.h>

#include "cli/profile/place.h"

/*
 * A heap profile's stacks in the shape of Flame in web/data.js, or JSON's null after a warning.
 * Past a size limit, the smallest stacks are only counted.
 */
json_t *flame_read(const struct profile_place *place);
