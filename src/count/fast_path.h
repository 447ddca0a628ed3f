/*
 * The fast path, which is open for one bucket at a time. While a thread uses only that bucket, its
 * total and its row for the event change by the same amounts. So the limits of both meters can be
 * turned into bounds on the bucket's sums, and a call makes one test and one store. The meters'
 * marks stay right meanwhile, but not their limits, so close the fast path before using them.
 */
#pragma once

#include "count/count.h"

/* The bucket's net is its alloc - free. */
struct fast_path {
	amount most, least; /* the nets at which a call reaches a mark or the end of a window */
	struct active_bucket active;
	amount ceiling;			 /* the net up to which it may raise the high marks */
	amount own_offset, total_offset; /* from the net to each meter's level */
};

static ALWAYS_INLINE amount bucket_net(const struct bucket *bucket)
{
	return amount_peek(&bucket->alloc) - amount_peek(&bucket->free);
}

void fast_path_open(struct fast_path *path, const struct ledger *ledger,
		    struct active_bucket active);

/* It is idempotent, because a signal handler may interrupt and repeat it. */
void fast_path_close(const struct fast_path *path);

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

/* For a block that fast_path_try_alloc has refused, as it does each one of a growing heap. */
static ALWAYS_INLINE bool fast_path_try_new_high(struct fast_path *path, amount block)
{
	/* Without this, the compiler would slow fast_path_try_alloc to keep its loads for here. */
	atomic_signal_fence(memory_order_seq_cst);
	struct bucket *bucket = path->active.bucket;
	struct meter *own = path->active.meter, *total = &path->active.thread->total;
	amount net = bucket_net(bucket) + block;

	if (!count_is_within_limits(path->active, (path->ceiling - net) | meter_unseen(own) |
							  meter_unseen(total)))
		return false;
	meter_move_high(own, net + path->own_offset);
	meter_move_high(total, net + path->total_offset);
	path->most = amount_max(path->most, net);
	amount_add(&bucket->alloc, block);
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
