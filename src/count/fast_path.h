/*
 * The fast path, which is open for one bucket at a time. While a thread uses only that bucket, its
 * total and its row for the event change by the same amounts. So the limits of both meters can be
 * turned into two bounds on the bucket's sums, and a call makes one test and one store. The meters
 * are out of date meanwhile, so close the fast path before using them.
 */
#pragma once

#include "count/count.h"

struct fast_path {
	amount most, least; /* bounds on the bucket's alloc - free */
	struct active_bucket active;
	/* These are from the moment when it was opened. */
	amount net, room, total_room, total_span;
};

static ALWAYS_INLINE amount bucket_net(const struct bucket *bucket)
{
	return amount_peek(&bucket->alloc) - amount_peek(&bucket->free);
}

static ALWAYS_INLINE void fast_path_open(struct fast_path *path, struct active_bucket active)
{
	struct meter *own = active.meter, *total = &active.thread->total;
	const int64_t none = -(INT64_C(1) << 61);

	path->active = active;
	path->net = bucket_net(active.bucket);
	path->room = own->room;
	path->total_room = total->room;
	path->total_span = total->span;
	path->most = path->net + amount_min(own->room, total->room);
	path->least = path->net - amount_min(own->span - own->room, total->span - total->room);
	/*
	 * These values make every count_try function fail, so that their callers need not check
	 * whether the fast path is open.
	 */
	total->room = (amount){ none, none };
	total->span = 2 * total->room;
}

/* Updates the meters. It is idempotent, because a signal handler may interrupt and repeat it. */
static ALWAYS_INLINE void fast_path_close(const struct fast_path *path)
{
	amount moved = bucket_net(path->active.bucket) - path->net;

	path->active.meter->room = path->room - moved;
	path->active.thread->total.room = path->total_room - moved;
	path->active.thread->total.span = path->total_span;
}

/* The fast_path_try functions change nothing unless they return true. */

static ALWAYS_INLINE bool fast_path_try_alloc(const struct fast_path *path, amount block)
{
	struct bucket *bucket = path->active.bucket;
	amount alloc = amount_peek(&bucket->alloc) + block;

	if (unlikely(!count_is_within_limits(path->active,
					     path->most + amount_peek(&bucket->free) - alloc)))
		return false;
	amount_store(&bucket->alloc, alloc);
	return true;
}

static ALWAYS_INLINE bool fast_path_try_free(const struct fast_path *path, amount block)
{
	struct bucket *bucket = path->active.bucket;
	amount free = amount_peek(&bucket->free) + block;

	if (unlikely(!count_is_within_limits(path->active,
					     amount_peek(&bucket->alloc) - free - path->least)))
		return false;
	amount_store(&bucket->free, free);
	return true;
}

/* As in count_realloc, the old and the new block must fit under the high mark together. */
static ALWAYS_INLINE bool fast_path_try_realloc(const struct fast_path *path, amount block,
						amount old)
{
	struct bucket *bucket = path->active.bucket;
	amount both = bucket_net(bucket) + block;

	if (unlikely(!count_is_within_limits(path->active,
					     (path->most - both) | (both - old - path->least))))
		return false;
	amount_add(&bucket->alloc, block);
	amount_add(&bucket->free, old);
	return true;
}
