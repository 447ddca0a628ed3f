/*
 * A thread's short list of the buckets that it uses, by calling module and by tag. A site that has
 * a run of allocations, or a slow free, gets the pass, which is all that the hooks look at.
 */
#pragma once

#include "count/fast_path.h"
#include "preload/backend/resolve.h"
#include "preload/backend/header.h"

enum { SITE_COUNT = 12, RUN_FOR_PASS = 16, HINTS = 256 };

/* Which calls are meant. */
struct site_key {
	uintptr_t start;
	uintptr_t span; /* 0 if no caller is meant */
	uint64_t tag;
};

struct site {
	struct site_key key;
	struct active_bucket active;
	ref event;
	uint32_t named_event; /* the API's handle, if the site is a named event's */
} __attribute__((aligned(64)));

/* All zero when new, or in a forked child. A bucket's pointers, once set, are never null again. */
struct sites {
	struct site_key pass_key;
	bool has_pass;
	struct pass pass;
	struct site *named; /* a named event's site, while it takes every caller but the loader */
	struct site *runner;
	unsigned run;
	unsigned count;
	unsigned evictions;
	/* Where in the list to look first: a search would mostly be mispredicted. */
	unsigned char caller_hints[HINTS], tag_hints[HINTS];
	struct site list[SITE_COUNT];
};

static ALWAYS_INLINE bool site_serves(const struct site_key *key, uintptr_t caller)
{
	return caller - key->start < key->span;
}

static ALWAYS_INLINE bool sites_pass_owns(const struct sites *sites, uint64_t tag)
{
	return likely(sites->pass_key.tag == tag) && likely(sites->pass.active.bucket);
}

static ALWAYS_INLINE struct site *sites_by_caller(struct sites *sites, uintptr_t caller)
{
	unsigned char *hint = &sites->caller_hints[caller / PAGE_BYTES % HINTS];

	if (unlikely(sites->named))
		return module_holds(&backend.loader, caller) ? NULL : sites->named;
	if (likely(site_serves(&sites->list[*hint].key, caller)))
		return &sites->list[*hint];
	for (unsigned i = 0; i < sites->count; i++)
		if (site_serves(&sites->list[i].key, caller))
			return &sites->list[*hint = (unsigned char)i];
	return NULL;
}

/* A bucket takes four units of the ledger. */
static ALWAYS_INLINE size_t site_hint_of(uint64_t tag)
{
	return tag / 4 % HINTS;
}

/* Quick, but misses a site now and then. */
static ALWAYS_INLINE struct site *sites_by_hint(struct sites *sites, uint64_t tag)
{
	struct site *site = &sites->list[sites->tag_hints[site_hint_of(tag)]];

	return site->key.tag == tag && site->active.bucket ? site : NULL;
}

struct site *sites_by_tag(struct sites *sites, uint64_t tag);

void sites_open_pass(struct sites *sites, const struct site *site);

/* Names no bucket, so a block that gets it, when a signal handler cuts in, is only miscounted. */
#define NO_TAG (TAG_MAGIC | TAG_SPECIAL | ticket_of(0, 1))

static ALWAYS_INLINE void site_retire(struct site_key *key)
{
	key->span = 0;
	key->tag = NO_TAG;
}

/* Brings the meters up to date. It must come before any other use of them. */
static ALWAYS_INLINE void sites_close_pass(struct sites *sites)
{
	if (!sites->has_pass)
		return;
	site_retire(&sites->pass_key);
	sites->has_pass = false;
	sites->run = 0;
	pass_close(&sites->pass);
}

/* After an allocation that the pass could have served. Returns whether the site has earned it. */
static ALWAYS_INLINE bool sites_extend_run(struct sites *sites, struct site *site)
{
	sites->run = (sites->run + 1) & -(unsigned)(site == sites->runner);
	sites->runner = site;
	return sites->run >= RUN_FOR_PASS;
}

/* Adds a site, or widens the one with its tag. */
void sites_remember(struct sites *sites, const struct site *site);

/* Sends allocations to a named event's site, or for 0, to the modules' again. */
void sites_use_event(struct sites *sites, uint32_t named_event);

void sites_clear(struct sites *sites);
