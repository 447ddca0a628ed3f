/* The page of a dump, which may hold the snapshots of several processes. */
#pragma once

#include "cli/page/recording.h"

/*
 * Goes through the earlier snapshots of the process of `last`, for their heap profiles. If `last`
 * has no history, they become its history. Returns false after telling the user why.
 */
bool replay_dump(struct recording *recording, struct snapshot *last);
