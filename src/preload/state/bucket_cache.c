#include "preload/state/bucket_cache.h"

/* A signal handler that allocates must find a key only when all behind it is in place. */
static void publish(struct site_key *place, struct site_key key)
{
	place->start = key.start;
	atomic_signal_fence(memory_order_seq_cst);
	place->tag = key.tag;
	place->span = key.span;
}

struct site *sites_by_tag(struct sites *sites, uint64_t tag)
{
	for (struct site *site = sites->list; site < sites->list + sites->count; site++)
		if (site->key.tag == tag)
			return site;
	return NULL;
}

void sites_open_pass(struct sites *sites, const struct site *site)
{
	struct site_key key = site->key;

	if (sites->named) {
		/* From the loader's end, round the address space, to its start. */
		key.start = backend.loader.end;
		key.span = site == sites->named ? backend.loader.start - key.start : 0;
	}
	pass_open(&sites->pass, site->active);
	sites->has_pass = true;
	publish(&sites->pass_key, key);
}

static struct site *find_room(struct sites *sites)
{
	struct site *site = &sites->list[sites->count];

	if (sites->count < SITE_COUNT)
		return site;
	do
		site = &sites->list[sites->evictions++ % SITE_COUNT];
	while (site == sites->named);
	return site;
}

void sites_remember(struct sites *sites, const struct site *site)
{
	struct site *place = sites_by_tag(sites, site->key.tag);

	if (!place)
		place = find_room(sites);
	site_retire(&place->key);
	atomic_signal_fence(memory_order_seq_cst);
	place->active = site->active;
	place->event = site->event;
	place->named_event = site->named_event;
	publish(&place->key, site->key);
	sites->tag_hints[site_hint_of(site->key.tag)] = (unsigned char)(place - sites->list);
	sites->count += place == sites->list + sites->count;
	if (site->named_event)
		sites->named = place;
}

void sites_use_event(struct sites *sites, uint32_t named_event)
{
	sites_close_pass(sites);
	sites->named = NULL;
	if (!named_event)
		return;
	for (struct site *site = sites->list; site < sites->list + sites->count; site++) {
		if (site->named_event == named_event) {
			sites->named = site;
			return;
		}
	}
	/* Until the event has a site, no module's may take its allocations. */
	for (unsigned i = 0; i < sites->count; i++)
		sites->list[i].key.span = 0;
}

void sites_clear(struct sites *sites)
{
	sites_close_pass(sites);
	site_retire(&sites->pass_key);
	sites->named = NULL;
	for (; sites->count; sites->count--)
		site_retire(&sites->list[sites->count - 1].key);
}
