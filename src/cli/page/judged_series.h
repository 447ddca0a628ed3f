/* The series of a history with their trends: of one process, or summed over a tree. */
#pragma once

#include "cli/tree/members.h"
#include "cli/trend/trend.h"

struct judged_series {
	struct series series;
	struct trend trend;
	/* These are set only for a tree. */
	size_t growing_processes;
	const char *fastest_process;
};

/* The caller frees the list. All else lives in the snapshot's arena. */
struct judged_list {
	struct judged_series *list;
	size_t count;
};

struct judged_list judged_series_of_process(struct snapshot *snapshot);

/*
 * The lows and the highs of the members are added up, so they still bound the truth. A sum grows if
 * it grows in any member that saw the end. Each member also gets a series of the scope "process".
 */
struct judged_list judged_series_of_tree(struct tree *tree);
