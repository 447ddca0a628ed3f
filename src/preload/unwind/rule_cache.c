#include "preload/unwind/rule_cache.h"

#include "preload/sys/image.h"
#include "preload/unwind/cfi.h"

enum { FIRST_MASK = 127 };

LARGE_DATA struct rule_cache rule_cache;

static void grow_if_crowded(void)
{
	uint64_t mask = atomic_load_explicit(&rule_cache.mask, memory_order_relaxed);

	if (mask == RULE_CACHE_ENTRIES - 1)
		return;
	if (!mask || atomic_fetch_add_explicit(&rule_cache.misses, 1, memory_order_relaxed) > mask)
		atomic_compare_exchange_strong(&rule_cache.mask, &mask,
					       mask ? 8 * mask + 7 : FIRST_MASK);
}

struct rule rule_cache_fill(uintptr_t key)
{
	bool is_for_bx = (intptr_t)key < 0;
	uintptr_t address = is_for_bx ? ~key : key;
	uint64_t salt = rule_cache.salt;
	union rule_word found = { .word = 0 };
	struct image image;
	enum image_answer answer = image_hold_code(address, &image);

	/* These answers are not cached, because they may be different later. */
	if (answer != IMAGE_HELD)
		return (struct rule){ .kind = answer == IMAGE_NONE ? RULE_NO_TABLE :
								     RULE_UNUSABLE };
	found.rule = cfi_rule_at(&image, address, is_for_bx ? DWARF_BX : DWARF_FP);
	image_release(&image);
	grow_if_crowded();
	struct rule_cache_entry *entry = rule_cache_entry_of(key);

	atomic_store_explicit(&entry->word, found.word, memory_order_relaxed);
	atomic_store_explicit(&entry->check, rule_cache_key(key, salt) ^ found.word,
			      memory_order_relaxed);
	return found.rule;
}

void rule_cache_clear(void)
{
	rule_cache.salt += UINT64_C(0x9e3779b97f4a7c15);
}
