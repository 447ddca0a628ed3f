/*
 * The fastest path. While a thread keeps to one bucket, its total and its row for the event move
 * alike, so the room of both meters can be put as two bounds on the bucket's own sums. A call then
 * makes one test and one store. The meters are behind meanwhile, so close it before using them.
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
	 * Every count_try function now fails, so their callers need not ask whether this is open.
	 */
	total->room = (amount){ none, none };
	total->span = 2 * total->room;
}

/* Doing this twice does no harm, which matters if a signal handler cuts in. */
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

/* The realloc rule: both blocks must fit under the high mark together. */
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
