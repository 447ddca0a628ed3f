#include "preload/sample/samples.h"

#include "base/item_pool.h"
#include "base/memo.h"

/*
 * A key has one group of slots in each level, and takes the first free slot of these. Each level is
 * eight times as large as the one before. A slot has a record's item, under a byte of the key's
 * hash.
 */
enum {
	GROUP_SLOTS = 16,
	FIRST_GROUPS = 64,
	LEVEL_SHIFT = 3,
	LEVELS_BY_ADDRESS = 6,
	ITEM_BITS = 24
};

LARGE_DATA _Atomic uint8_t samples_filter[1 << FILTER_BITS];

static struct item_pool pool = { .item_bytes = sizeof(struct sample), .first_shift = 10 };
static void *_Atomic levels[LEVELS_BY_ADDRESS];
static _Atomic uint32_t count;

/* The first records need no system call, which spares a short process. */
static LARGE_DATA struct sample first_samples[1 << 10];

struct sample *samples_new(void)
{
	if (unlikely(!pool.segments[0]))
		pool.segments[0] = (char *)first_samples;
	uint32_t item = pool_take(&pool);
	struct sample *sample = item ? pool_at(&pool, item) : NULL;

	if (sample)
		sample->item = item;
	return sample;
}

void samples_delete(struct sample *sample)
{
	atomic_store_explicit(&sample->key, 0, memory_order_relaxed);
	pool_give(&pool, sample->item);
}

struct sample *samples_at(uint32_t item)
{
	return item <= pool.count ? pool_at(&pool, item) : NULL;
}

uint32_t samples_count(void)
{
	return count;
}

static size_t groups_in(int level)
{
	return (size_t)FIRST_GROUPS << LEVEL_SHIFT * level;
}

static _Atomic uint32_t *group_of(_Atomic uint32_t *slots, int level, uint64_t hash)
{
	return slots + (hash & (groups_in(level) - 1)) * GROUP_SLOTS;
}

static uint32_t mark_of(uint64_t hash)
{
	return (uint32_t)(hash >> 56) << ITEM_BITS;
}

/* A counter that has reached its limit stays there. */
static void change_filter(uint64_t key, int change)
{
	_Atomic uint8_t *counter = samples_filter_of((const void *)~key);

	for (uint8_t old = *counter; old != UINT8_MAX;)
		if (atomic_compare_exchange_weak(counter, &old, (uint8_t)(old + change)))
			break;
	count += (uint32_t)change;
}

bool samples_insert(struct sample *sample)
{
	uint64_t hash = hash_add(0, sample->key);

	for (int level = 0; level < LEVELS_BY_ADDRESS && !(sample->item >> ITEM_BITS); level++) {
		_Atomic uint32_t *slots = os_map_once(
			&levels[level], groups_in(level) * GROUP_SLOTS * sizeof(*slots), false);
		_Atomic uint32_t *group = slots ? group_of(slots, level, hash) : NULL;

		if (!group)
			return false;
		for (int i = 0; i < GROUP_SLOTS; i++) {
			if (!group[i] &&
			    atomic_compare_exchange_strong(&group[i], &(uint32_t){ 0 },
							   mark_of(hash) | sample->item)) {
				change_filter(sample->key, 1);
				return true;
			}
		}
	}
	return false;
}

struct sample *samples_remove(const void *block)
{
	uint64_t key = samples_key_of(block), hash = hash_add(0, key);

	for (int level = 0; level < LEVELS_BY_ADDRESS && levels[level]; level++) {
		_Atomic uint32_t *group = group_of(levels[level], level, hash);

		for (int i = 0; i < GROUP_SLOTS; i++) {
			uint32_t slot = atomic_load_explicit(&group[i], memory_order_acquire);
			uint32_t item = slot ^ mark_of(hash);

			if (item >> ITEM_BITS || !item)
				continue;
			struct sample *sample = pool_at(&pool, item);

			if (sample->key == key &&
			    atomic_compare_exchange_strong(&group[i], &slot, 0)) {
				change_filter(key, -1);
				return sample;
			}
		}
	}
	return NULL;
}
