/*
 * The fastest path. While a thread keeps to one bucket, its total and its row for the event move
 * alike, so the room of both meters can be put as two bounds on the bucket's own sums. A call then
 * makes one test and one store. The meters are behind meanwhile: close the pass before using them.
 */
#pragma once

#include "count/count.h"

struct pass {
	amount most, least; /* bounds on the bucket's alloc - free */
	struct active_bucket active;
	amount opened_at;
};

static ALWAYS_INLINE amount bucket_net(const struct bucket *bucket)
{
	return amount_peek(&bucket->alloc) - amount_peek(&bucket->free);
}

static ALWAYS_INLINE void pass_open(struct pass *pass, struct active_bucket active)
{
	const struct meter *own = active.meter, *total = &active.thread->total;

	pass->active = active;
	pass->opened_at = bucket_net(active.bucket);
	pass->most = pass->opened_at + amount_min(own->room, total->room);
	pass->least =
		pass->opened_at - amount_min(own->span - own->room, total->span - total->room);
}

static ALWAYS_INLINE void pass_close(const struct pass *pass)
{
	amount moved = bucket_net(pass->active.bucket) - pass->opened_at;

	pass->active.meter->room -= moved;
	pass->active.thread->total.room -= moved;
}

/* The pass_try functions change nothing unless they return true. */

static ALWAYS_INLINE bool pass_try_alloc(const struct pass *pass, amount block)
{
	struct bucket *bucket = pass->active.bucket;
	amount alloc = amount_peek(&bucket->alloc) + block;

	if (unlikely(!count_may_go(pass->active, pass->most + amount_peek(&bucket->free) - alloc)))
		return false;
	amount_store(&bucket->alloc, alloc);
	return true;
}

static ALWAYS_INLINE bool pass_try_free(const struct pass *pass, amount block)
{
	struct bucket *bucket = pass->active.bucket;
	amount free = amount_peek(&bucket->free) + block;

	if (unlikely(!count_may_go(pass->active, amount_peek(&bucket->alloc) - free - pass->least)))
		return false;
	amount_store(&bucket->free, free);
	return true;
}

/* The realloc rule: both blocks must fit under the high mark together. */
static ALWAYS_INLINE bool pass_try_realloc(const struct pass *pass, amount block, amount old)
{
	struct bucket *bucket = pass->active.bucket;
	amount both = bucket_net(bucket) + block;

	if (unlikely(!count_may_go(pass->active, (pass->most - both) | (both - old - pass->least))))
		return false;
	amount_add(&bucket->alloc, block);
	amount_add(&bucket->free, old);
	return true;
}
