#include "cli/tree/pss.h"

#include <sys/param.h>

#include "cli/resident/resident.h"

enum { MEMBERS_PER_HELPER = 16 };

/* The semaphore is posted once for each member, and at the end once more for each thread. */
static void *read_members(void *argument)
{
	struct pss_reading *reading = argument;

	for (;;) {
		if (sem_wait(&reading->work) < 0)
			continue;
		size_t i = reading->taken++;

		if (i >= reading->offered)
			return NULL;
		struct process_row *row = reading->tree->members[i].row;

		if (row->rss_bytes != FIGURE_NULL)
			row->pss_bytes = resident_pss_bytes(row->pid, reading->tree->insists);
	}
}

void pss_offer(struct pss_reading *reading, const struct tree *tree)
{
	if (!reading->tree) {
		reading->tree = tree;
		sem_init(&reading->work, 0, 0);
	}
	for (; reading->offered < tree->count; sem_post(&reading->work))
		reading->offered++;
	if (reading->helper_count < MIN(MOST_PSS_HELPERS, tree->count / MEMBERS_PER_HELPER) &&
	    !pthread_create(&reading->helpers[reading->helper_count], NULL, read_members, reading))
		reading->helper_count++;
}

void pss_finish(struct pss_reading *reading)
{
	if (!reading->tree)
		return;
	for (size_t i = 0; i <= reading->helper_count; i++)
		sem_post(&reading->work);
	read_members(reading);
	while (reading->helper_count)
		pthread_join(reading->helpers[--reading->helper_count], NULL);
	sem_destroy(&reading->work);
}
