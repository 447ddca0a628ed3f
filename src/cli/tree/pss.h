/*
 * For a PSS the kernel visits every resident page, and a shared page once for each process. That is
 * a third of the work for a large tree, so other threads do it while the ledgers are being read.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "cli/tree/members.h"

enum { MOST_PSS_HELPERS = 3 };

/* Start with a zeroed one. */
struct pss_reading {
	const struct tree *tree;
	sem_t work;
	atomic_size_t offered, taken;
	pthread_t helpers[MOST_PSS_HELPERS];
	size_t helper_count;
};

/* Begins to fill pss_bytes for the members so far that have rss_bytes, as far as it can be read. */
void pss_offer(struct pss_reading *reading, const struct tree *tree);

/* Returns when all that were offered are done. */
void pss_finish(struct pss_reading *reading);
