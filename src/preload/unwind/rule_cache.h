/* The rule for an address in any loaded module, cached for all threads. No lock is taken. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"
#include "preload/unwind/rule.h"

enum { RULE_CACHE_ENTRIES = 1 << 16 };

union rule_word {
	struct rule rule;
	uint64_t word;
};

/*
 * An entry is valid if check == key ^ word. So one that two threads wrote at once is a
 * miss, and a new salt empties the cache. Only the entries up to `mask` are in use, because a short
 * program should not touch more pages than it needs.
 */
struct rule_cache {
	_Atomic uint64_t salt;
	_Atomic uint64_t mask;
	_Atomic uint64_t misses;
	_Alignas(16) struct rule_cache_entry {
		_Atomic uint64_t check, word;
	} entries[RULE_CACHE_ENTRIES];
};

extern struct rule_cache rule_cache __attribute__((visibility("hidden")));

/* Two rules often differ in the same few bits as two addresses do, so an address is spread. */
#define SPREAD UINT64_C(0xbf58476d1ce4e5b9)

static ALWAYS_INLINE struct rule_cache_entry *rule_cache_entry_of(uintptr_t address)
{
	return &rule_cache.entries[address * SPREAD >> 48 &
				   atomic_load_explicit(&rule_cache.mask, memory_order_relaxed)];
}

static ALWAYS_INLINE uint64_t rule_cache_key(uintptr_t address, uint64_t salt)
{
	return address * SPREAD ^ salt;
}

struct rule rule_cache_fill(uintptr_t key);

/* For the complement of an address, it gives the rule that says where rbx is saved, in place of fp.
 */
static ALWAYS_INLINE struct rule rule_cache_find(uintptr_t address)
{
	const struct rule_cache_entry *entry = rule_cache_entry_of(address);
	uint64_t word = atomic_load_explicit(&entry->word, memory_order_relaxed);
	uint64_t salt = atomic_load_explicit(&rule_cache.salt, memory_order_relaxed);

	if (unlikely(atomic_load_explicit(&entry->check, memory_order_relaxed) !=
		     (rule_cache_key(address, salt) ^ word)))
		return rule_cache_fill(address);
	return (union rule_word){ .word = word }.rule;
}

/* After dlclose, since other code may be loaded at the same addresses. */
void rule_cache_clear(void);
