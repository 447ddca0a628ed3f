/*
 * For a PSS the kernel visits every resident page, and a shared page once for each process. That is
 * most of the work for a large tree, so several threads share it.
 */
#include "cli/tree/pss.h"

#include <pthread.h>
#include <stdatomic.h>

#include "cli/resident/resident.h"

enum { MOST_HELPERS = 3, MEMBERS_PER_HELPER = 16 };

struct work {
	const struct tree *tree;
	atomic_size_t next;
};

static void *read_members(void *argument)
{
	struct work *work = argument;

	for (size_t i = work->next++; i < work->tree->count; i = work->next++) {
		struct process_row *row = work->tree->members[i].row;

		if (row->rss_bytes != FIGURE_NULL)
			row->pss_bytes = resident_pss_bytes(row->pid, work->tree->insists);
	}
	return NULL;
}

void pss_read(struct tree *tree)
{
	struct work work = { .tree = tree };
	pthread_t helpers[MOST_HELPERS];
	size_t count = 0;

	while (count < MOST_HELPERS && count < tree->count / MEMBERS_PER_HELPER &&
	       !pthread_create(&helpers[count], NULL, read_members, &work))
		count++;
	read_members(&work);
	while (count)
		pthread_join(helpers[--count], NULL);
}
