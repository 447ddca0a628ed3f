/* A plain model that keeps the truth, and a random walk that holds an implementation to it. */
#pragma once

#include "common/testing.h"

enum { MODEL_THREADS = 5, MODEL_POOLS = 3, MODEL_ACCOUNTS = 4, MODEL_EVENTS = 4 };

/* The last event is global. Accounts share users and hosts. */
extern const char *const model_pools[MODEL_POOLS];
extern const char *const model_users[MODEL_ACCOUNTS];
extern const char *const model_hosts[MODEL_ACCOUNTS];
extern const char *const model_events[MODEL_EVENTS];

enum action {
	DO_START, /* in `pool` and `account` */
	DO_EXIT,
	DO_POOL,
	DO_ACCOUNT,
	DO_ALLOC,
	DO_FREE,
	DO_REALLOC,
	DO_UNCLAIM,
	DO_CLAIM,
	DO_RESET,
};

struct step {
	enum action action;
	int thread, pool, account, event;
	uint64_t bytes, old_bytes;
	uint64_t handle;   /* of the block, as the driver likes: in and out */
	int64_t thread_id; /* out, from DO_START */
};

struct driver {
	void (*perform)(struct step *step);
	void (*snapshot)(struct snapshot *snapshot);
	int64_t precision_bytes;
	int threads;   /* how many may be alive at once */
	int strangers; /* threads beside the model's, whose blocks are in the totals over events */
	bool has_exact_peak;
};

/* Checks every row after each of `steps` random steps. Ends with no thread and no block left. */
void model_walk(const struct driver *driver, uint64_t seed, int steps);
