/*
 * The fastest path. While a thread keeps to one bucket, its total and its row for the event move
 * alike, so the room of both meters can be put as two bounds on the bucket's own sums. A call then
 * makes one test and one store. The meters are behind meanwhile: close the pass before using them.
 */
#pragma once

#include "count/count.h"

struct fast_path {
	amount most, least; /* bounds on the bucket's alloc - free */
	struct active_bucket active;
	amount opened_at;
};

static ALWAYS_INLINE amount bucket_net(const struct bucket *bucket)
{
	return amount_peek(&bucket->alloc) - amount_peek(&bucket->free);
}

static ALWAYS_INLINE void fast_path_open(struct fast_path *fast_path, struct active_bucket active)
{
	const struct meter *own = active.meter, *total = &active.thread->total;

	fast_path->active = active;
	fast_path->opened_at = bucket_net(active.bucket);
	fast_path->most = fast_path->opened_at + amount_min(own->room, total->room);
	fast_path->least =
		fast_path->opened_at - amount_min(own->span - own->room, total->span - total->room);
}

static ALWAYS_INLINE void fast_path_close(const struct fast_path *fast_path)
{
	amount moved = bucket_net(fast_path->active.bucket) - fast_path->opened_at;

	fast_path->active.meter->room -= moved;
	fast_path->active.thread->total.room -= moved;
}

/* The pass_try functions change nothing unless they return true. */

static ALWAYS_INLINE bool fast_path_try_alloc(const struct fast_path *fast_path, amount block)
{
	struct bucket *bucket = fast_path->active.bucket;
	amount alloc = amount_peek(&bucket->alloc) + block;

	if (unlikely(!count_is_within_limits(fast_path->active,
					     fast_path->most + amount_peek(&bucket->free) - alloc)))
		return false;
	amount_store(&bucket->alloc, alloc);
	return true;
}

static ALWAYS_INLINE bool fast_path_try_free(const struct fast_path *fast_path, amount block)
{
	struct bucket *bucket = fast_path->active.bucket;
	amount free = amount_peek(&bucket->free) + block;

	if (unlikely(!count_is_within_limits(fast_path->active, amount_peek(&bucket->alloc) - free -
									fast_path->least)))
		return false;
	amount_store(&bucket->free, free);
	return true;
}

/* The realloc rule: both blocks must fit under the high mark together. */
static ALWAYS_INLINE bool fast_path_try_realloc(const struct fast_path *fast_path, amount block,
						amount old)
{
	struct bucket *bucket = fast_path->active.bucket;
	amount both = bucket_net(bucket) + block;

	if (unlikely(!count_is_within_limits(
		    fast_path->active, (fast_path->most - both) | (both - old - fast_path->least))))
		return false;
	amount_add(&bucket->alloc, block);
	amount_add(&bucket->free, old);
	return true;
}
