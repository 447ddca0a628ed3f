#include "preload/track/slow_path.h"

#include "ledger/request.h"
#include "preload/backend/resolve.h"
#include "preload/dump/requests.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/survey.h"
#include "preload/sample/header_stack.h"
#include "preload/sample/sampler.h"
#include "preload/state/tls.h"
#include "preload/track/enter.h"
#include "preload/track/event.h"
#include "preload/track/mappings.h"
#include "preload/track/plugins.h"
#include "preload/track/unloading.h"

/* While another thread forks, each call comes here, so the child gets the sums of its very moment.
 */
static void copy_to_shadow(struct actor actor, ref bucket)
{
	if (bucket)
		ledger_touch(actor.ledger, bucket, sizeof(struct bucket));
	if (!actor.thread)
		return;
	if (tls.state->thread->has_batches)
		ledger_touch(actor.ledger, actor.thread, sizeof(struct thread));
	request_slow_path(tls.state->thread);
}

/* If requests are pending that cannot be served now, the next call comes to the slow path again. */
void slow_path_leave(struct actor actor, ref bucket, bool may_serve_requests)
{
	struct process *process = process_peek();
	bool pending = actor.ledger->view.header->requests_pending;

	mappings_catch_up(process);
	if (unlikely(actor.ledger->forks_under_way))
		copy_to_shadow(actor, bucket);
	/* The allocator may hold a lock if it is what calls us, as from one of jemalloc's extent
	 * hooks. */
	may_serve_requests = pending && may_serve_requests && tls_may_use_allocator() &&
			     !(tls.state->thread && signal_may_be_in_allocator());
	tls_mark_outside();
	survey_if_due(process);
	if (likely(!pending) || (may_serve_requests && requests_serve(process)))
		return;
	if (tls.state->thread)
		request_slow_path(tls.state->thread);
}

/*
 * The dynamic loader's blocks get TAG_SPECIAL, and its bucket is never cached. So its frees come to
 * the slow path, which is how we learn of dlclose, even one that libc makes for itself.
 */
static uint64_t special_if_loader(uintptr_t return_address)
{
	return module_holds(&dynamic_loader, return_address) ? TAG_SPECIAL : 0;
}

bool slow_path_may_serve_requests(uintptr_t return_address)
{
	return !special_if_loader(return_address) &&
	       (backend.kind == BACKEND_GLIBC || !module_holds(&backend.code, return_address));
}

static void add_to_cache(struct actor actor, struct cached_bucket *entry, owner_id_t owner_id)
{
	entry->key.tag = owner_id + tls.state->tag_bias;
	if (count_find_active(actor, owner_id, &entry->active))
		cache_remember(&tls.state->cache, entry);
}

/* For a tag that names no bucket of this ledger: the block is uncounted, or from before a fork. */
static void count_inherited_free(struct process *process, uint64_t tag, amount block)
{
	if ((tag & ~TAG_SPECIAL) == TAG_MAGIC)
		return;
	amount_add_atomically(&process_ledger(process)->view.header->inherited_free, block);
	inheritance_free_block(&process->recorder.inheritance, tag, block);
}

/*
 * These two are for a call that cannot enter the ledger, mostly because the thread is already
 * inside the library. A signal handler's block is counted in "(other)", and the library's own is
 * not counted.
 */
static uint64_t alloc_reentered(uint64_t size)
{
	struct process *process = process_peek();

	if (!process || tls.mode != MODE_COUNTING)
		return TAG_MAGIC;
	return count_alloc_reentered(process_ledger(process), size) + process->tag_bias;
}

static void free_reentered(uint64_t tag, amount block)
{
	struct process *process = process_peek();

	if (process && tag_owner_id(process->tag_bias, tag))
		count_free_reentered(process_ledger(process), block);
	else if (process)
		count_inherited_free(process, tag, block);
}

/* Returns what the low bits of the header's size become. */
static uint64_t sample_if_due(struct actor actor, ref event, const struct new_block *new)
{
	struct sample_request request = {
		.what = SAMPLED_HEADERS,
		.block = new->block,
		.size = new->size,
		.stack = { tls_pool_of(actor), event, STACK_OF_HEAP,
			   .site.return_address = new->return_address },
	};

	if (!sampler_decide(process_peek(), &request))
		return new->size;
	if (request.period_shift == PERIOD_OF_EVERY_BLOCK && actor.thread) {
		request.stack.thread = actor.thread;
		request.stack.site = CALL_SITE;
	}
	return header_stack_take(process_peek(), &request);
}

static owner_id_t count_new(struct actor actor, ref event, const struct new_block *new)
{
	struct process *process = process_peek();
	owner_id_t old_owner_id = new->old ? tag_owner_id(process->tag_bias, new->old->tag) : 0;

	if (old_owner_id) {
		owner_id_t owner_id =
			count_realloc(actor, event, new->size, old_owner_id, header_size(new->old));

		ledger_touch(actor.ledger, owner_id_bucket(old_owner_id), sizeof(struct bucket));
		return owner_id;
	}
	if (new->old)
		count_inherited_free(process, new->old->tag, one_block(header_size(new->old)));
	return count_alloc(actor, event, one_block(new->size));
}

struct header slow_path_alloc(const struct new_block *new)
{
	struct cached_bucket entry;
	struct actor actor;

	if (!enter_ledger(&actor)) {
		struct header header = { new->size, alloc_reentered(new->size) };

		if (new->ends_countdown)
			sampler_take_back(SAMPLED_HEADERS, sample_bytes_of(new->size));
		if (new->old)
			free_reentered(new->old->tag, one_block(header_size(new->old)));
		return header;
	}
	struct process *process = process_peek();
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t special = special_if_loader(new->return_address);

	if (special)
		plugins_inspect_new(process);
	ref event = event_find(process, new->return_address, &entry);
	uint64_t size_bits = new->ends_countdown ? sample_if_due(actor, event, new) : new->size;
	owner_id_t owner_id = count_new(actor, event, new);

	if (entry.event && !special)
		add_to_cache(actor, &entry, owner_id);
	/* The module that uses up the countdown or a window is most likely the one that allocates
	 * most. */
	const struct cached_bucket *known =
		actor.ledger->precision[BYTES] ? cache_by_caller(cache, new->return_address) : NULL;

	if (known)
		cache_open_fast_path(cache, actor.ledger, known);
	slow_path_leave(actor, owner_id_bucket(owner_id),
			slow_path_may_serve_requests(new->return_address));
	return (struct header){ size_bits, (owner_id + process->tag_bias) | special };
}

/*
 * A free that needed the slow path is usually one of many, as when a structure is destroyed. So its
 * bucket is cached, or given the fast path if it is cached already.
 */
static void expect_more_frees(struct actor actor, owner_id_t owner_id)
{
	struct bucket_cache *cache = &tls.state->cache;
	const struct cached_bucket *entry = cache_by_tag(cache, owner_id + tls.state->tag_bias);

	if (!entry)
		add_to_cache(actor, &(struct cached_bucket){ 0 }, owner_id);
	else if (actor.ledger->precision[BYTES])
		cache_open_fast_path(cache, actor.ledger, entry);
}

void slow_path_free(uint64_t tag, amount block)
{
	bool special = tag & TAG_SPECIAL;
	struct actor actor;

	if (!enter_ledger(&actor)) {
		free_reentered(tag, block);
		return;
	}
	struct process *process = process_peek();
	owner_id_t owner_id = tag_owner_id(process->tag_bias, tag);

	if (owner_id)
		count_free(actor, owner_id, block);
	else
		count_inherited_free(process, tag, block);
	if (owner_id && !special)
		expect_more_frees(actor, owner_id);
	if (special && loader_is_unloading())
		unloading_forget_code();
	slow_path_leave(actor, owner_id_bucket(owner_id), !special);
}

void slow_path_claim(struct header *header, bool claim)
{
	struct actor actor;

	if (!enter_ledger(&actor))
		return;
	struct process *process = process_peek();
	owner_id_t owner_id = tag_owner_id(process->tag_bias, header->tag);

	if (owner_id) {
		owner_id =
			(claim ? count_claim : count_unclaim)(actor, owner_id, header_size(header));
		header->tag = (owner_id + process->tag_bias) | (header->tag & TAG_SPECIAL);
	}
	slow_path_leave(actor, 0, true);
}
