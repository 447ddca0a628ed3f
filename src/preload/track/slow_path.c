#include "preload/track/slow_path.h"

#include "ledger/request.h"
#include "preload/backend/resolve.h"
#include "preload/dump/requests.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/survey.h"
#include "preload/sample/inherit.h"
#include "preload/sample/sampler.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/track/enter.h"
#include "preload/track/event.h"
#include "preload/track/mappings.h"
#include "preload/track/plugins.h"
#include "preload/track/pool_name.h"
#include "preload/unwind/rule_cache.h"
#include "preload/unwind/walk.h"

/*
 * Whether the allocator may be what is calling us, as from one of jemalloc's extent hooks, or a
 * signal handler that has interrupted it. It may then hold a lock that a request needs.
 */
static bool is_called_by_allocator(void)
{
	struct walk walk = { .addresses = tls.state->addresses, .capacity = WALK_ADDRESSES };

	if (!tls.state->thread)
		return false;
	walk_from_here(&walk, tls_stack_bounds());
	return signal_walk_may_be_in_allocator(&walk);
}

/*
 * Leaves MODE_COUNTING, and does the work that is due. If requests are pending that cannot be
 * served now, the thread's next call comes to the slow path again.
 */
static void leave(struct actor actor, bool may_serve_requests)
{
	struct process *process = process_peek();
	bool pending = actor.ledger->view.header->requests_pending;

	if (unlikely(mappings_waiting))
		mappings_catch_up(process);
	may_serve_requests = pending && may_serve_requests && tls_may_use_allocator() &&
			     !is_called_by_allocator();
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

/*
 * Serving a request calls the allocator and the loader, so it must not happen in a call from them.
 */
static bool may_serve_requests_for(uintptr_t return_address)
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
static void count_inherited_free(struct process *process, struct header header)
{
	struct ledger_header *ledger_header = process_ledger(process)->view.header;

	if ((header.tag & ~TAG_SPECIAL) == TAG_MAGIC)
		return;
	amount_add_atomically(&ledger_header->inherited_free, one_block(header_size(&header)));
	inherit_note_free(process, header.tag, header_size(&header));
}

/* Counts an allocation, which replaces `old` if that is not NULL. */
static uint64_t count_new(struct actor actor, uint64_t size, uintptr_t return_address,
			  const struct header *old)
{
	struct process *process = process_peek();
	owner_id_t old_owner_id = old ? tag_owner_id(process->tag_bias, old->tag) : 0;
	uint64_t special = special_if_loader(return_address);
	struct cached_bucket entry;

	if (special)
		plugins_inspect_new(process);
	ref event = event_find(process, return_address, &entry);
	owner_id_t owner_id =
		old_owner_id ? count_realloc(actor, event, size, old_owner_id, header_size(old)) :
			       count_alloc(actor, event, size);

	if (old && !old_owner_id)
		count_inherited_free(process, *old);
	if (entry.event && !special)
		add_to_cache(actor, &entry, owner_id);
	return (owner_id + process->tag_bias) | special;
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

static void free_reentered(struct header header)
{
	struct process *process = process_peek();

	if (process && tag_owner_id(process->tag_bias, header.tag))
		count_free_reentered(process_ledger(process), header_size(&header));
	else if (process)
		count_inherited_free(process, header);
}

static uint64_t alloc_or_realloc(uint64_t size, uintptr_t return_address, const struct header *old)
{
	struct actor actor;
	uint64_t tag;

	if (enter_ledger(&actor)) {
		tag = count_new(actor, size, return_address, old);
		leave(actor, may_serve_requests_for(return_address));
	} else {
		tag = alloc_reentered(size);
		if (old)
			free_reentered(*old);
	}
	return tag;
}

uint64_t slow_path_alloc(uint64_t size, uintptr_t return_address)
{
	return alloc_or_realloc(size, return_address, NULL);
}

struct sample *slow_path_sample(uint64_t size, uintptr_t return_address)
{
	struct cached_bucket entry;
	struct actor actor;

	if (!enter_ledger(&actor)) {
		sampler_take_back(size);
		return NULL;
	}
	struct sample *sample = sampler_consider(
		actor, event_find(process_peek(), return_address, &entry), size, return_address);

	const struct cached_bucket *known = cache_by_caller(&tls.state->cache, return_address);

	/*
	 * The fast path is given to this module's bucket, since the module that uses up the
	 * countdown is most likely the one that allocates most.
	 */
	if (known && config.options.stacks != STACKS_ALL)
		cache_open_fast_path(&tls.state->cache, known);
	/*
	 * Requests wait until the block is counted, so that a dump has it in both stacks and rows.
	 */
	leave(actor, false);
	return sample;
}

uint64_t slow_path_realloc(uint64_t size, uintptr_t return_address, struct header old)
{
	return alloc_or_realloc(size, return_address, &old);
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
		cache_open_fast_path(cache, entry);
}

void slow_path_free(struct header header)
{
	bool special = header.tag & TAG_SPECIAL;
	struct actor actor;

	if (!enter_ledger(&actor)) {
		free_reentered(header);
		return;
	}
	struct process *process = process_peek();
	owner_id_t owner_id = tag_owner_id(process->tag_bias, header.tag);

	if (owner_id)
		count_free(actor, owner_id, header_size(&header));
	else
		count_inherited_free(process, header);
	if (owner_id && !special)
		expect_more_frees(actor, owner_id);
	/*
	 * Another module may soon be mapped at the same addresses, so all caches of code are
	 * cleared.
	 */
	if (special && loader_is_unloading()) {
		request_slow_path_of_all(&actor.ledger->view);
		pool_forget_routines(process);
		rule_cache_clear();
		process->recorder.has_stale_code = true;
	}
	leave(actor, !special);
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
	leave(actor, true);
}
