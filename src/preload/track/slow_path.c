#include "preload/track/slow_path.h"

#include "ledger/request.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/track/event.h"
#include "preload/track/pool_name.h"
#include "preload/dump/requests.h"

/* Requests call into the allocator, which must not be what is calling us. */
static void leave(struct actor actor, bool may_serve)
{
	bool pending = actor.ledger->view.header->requests_pending;

	caller_leave();
	if (likely(!pending))
		return;
	if (may_serve && caller_may_use_allocator() && serve_requests(process_peek()))
		return;
	if (caller.local->thread)
		request_alarm(caller.local->thread);
}

/*
 * The loader's blocks are special, and it gets no site. So its frees come to the slow path, which
 * is how we learn of dlclose, even one that libc makes for itself.
 */
static uint64_t special_if_loader(uintptr_t return_address)
{
	return module_holds(&backend.loader, return_address) ? TAG_SPECIAL : 0;
}

static bool may_serve_for(uintptr_t return_address)
{
	return !special_if_loader(return_address) &&
	       (backend.kind == BACKEND_GLIBC || !module_holds(&backend.code, return_address));
}

static void remember(struct actor actor, struct site *site, ticket_t ticket)
{
	site->key.tag = ticket + caller.local->tag_bias;
	if (count_find_active(actor, ticket, &site->active))
		sites_remember(&caller.local->sites, site);
}

static void count_other_free(struct process *process, struct header header)
{
	struct ledger_header *ledger_header = process_ledger(process)->view.header;

	if ((header.tag & ~TAG_SPECIAL) != TAG_MAGIC)
		amount_add_atomically(&ledger_header->inherited_free,
				      one_block(header_size(&header)));
}

/* Counts an allocation, which replaces `old` if that is not NULL. */
static uint64_t count_new(struct actor actor, uint64_t size, uintptr_t return_address,
			  const struct header *old)
{
	struct process *process = process_peek();
	const struct site *known = sites_by_caller(&caller.local->sites, return_address);
	ticket_t old_ticket = old ? process_ticket(process, old->tag) : 0;
	uint64_t special = special_if_loader(return_address);
	struct site site;

	if (!known)
		event_describe(process, return_address, special ? 0 : caller.named_event, &site);
	ref event = known ? known->event : site.event;
	ticket_t ticket = old_ticket ?
				  count_realloc(actor, event, size, old_ticket, header_size(old)) :
				  count_alloc(actor, event, size);

	if (old && !old_ticket)
		count_other_free(process, *old);
	if (!known && !special)
		remember(actor, &site, ticket);
	return (ticket + process->tag_bias) | special;
}

static uint64_t alloc_reentered(uint64_t size)
{
	struct process *process = process_peek();

	if (!process || caller.mode != CALLER_COUNTING)
		return TAG_MAGIC;
	return count_alloc_reentered(process_ledger(process), size) + process->tag_bias;
}

static void free_reentered(struct header header)
{
	struct process *process = process_peek();

	if (process && process_ticket(process, header.tag))
		count_free_reentered(process_ledger(process), header_size(&header));
}

static uint64_t track_new(uint64_t size, uintptr_t return_address, const struct header *old)
{
	struct actor actor;
	uint64_t tag;

	if (caller_enter(&actor)) {
		tag = count_new(actor, size, return_address, old);
		leave(actor, may_serve_for(return_address));
	} else {
		tag = alloc_reentered(size);
		if (old)
			free_reentered(*old);
	}
	return tag;
}

uint64_t track_alloc(uint64_t size, uintptr_t return_address)
{
	return track_new(size, return_address, NULL);
}

uint64_t track_realloc(uint64_t size, uintptr_t return_address, struct header old)
{
	return track_new(size, return_address, &old);
}

/* A free that left the window is mostly one of many, as when a structure is taken down. */
static void expect_more_frees(struct actor actor, ticket_t ticket)
{
	struct sites *sites = &caller.local->sites;
	const struct site *site = sites_by_tag(sites, ticket + caller.local->tag_bias);

	if (!site)
		remember(actor, &(struct site){ 0 }, ticket);
	else if (actor.ledger->precision[BYTES])
		sites_open_pass(sites, site);
}

void track_free(struct header header)
{
	bool special = header.tag & TAG_SPECIAL;
	struct actor actor;

	if (!caller_enter(&actor)) {
		free_reentered(header);
		return;
	}
	struct process *process = process_peek();
	ticket_t ticket = process_ticket(process, header.tag);

	if (ticket)
		count_free(actor, ticket, header_size(&header));
	else
		count_other_free(process, header);
	if (ticket && !special)
		expect_more_frees(actor, ticket);
	/* Another module may soon be mapped at the addresses that threads remember. */
	if (special && module_is_unloading()) {
		request_alarm_all(&actor.ledger->view);
		routine_forget_all(process);
	}
	leave(actor, !special);
}

void track_claim(struct header *header, bool claim)
{
	struct actor actor;

	if (!caller_enter(&actor))
		return;
	struct process *process = process_peek();
	ticket_t ticket = process_ticket(process, header->tag);

	if (ticket) {
		ticket = (claim ? count_claim : count_unclaim)(actor, ticket, header_size(header));
		header->tag = (ticket + process->tag_bias) | (header->tag & TAG_SPECIAL);
	}
	leave(actor, true);
}
