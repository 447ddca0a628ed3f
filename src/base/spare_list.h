/*
 * A stack of spare items that any thread may use without waiting. Items are named by numbers above
 * 0, and each has a word that links it to the next while it is spare. Their memory must stay
 * mapped.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/*
 * The low half is the first item. The high half counts changes, so a thread that was held up in
 * spare_take notices that the first item has been taken and given back meanwhile.
 */
struct spare_list {
	_Atomic uint64_t head;
};

typedef _Atomic uint32_t *spare_link_fn(const void *owner, uint32_t item);

static inline uint64_t spare_next_head(uint64_t head, uint32_t item)
{
	return ((head >> 32) + 1) << 32 | item;
}

/* Returns 0 if there is none. */
static inline uint32_t spare_take(struct spare_list *list, spare_link_fn *link_of,
				  const void *owner)
{
	for (uint64_t head = list->head; (uint32_t)head;) {
		uint32_t next =
			atomic_load_explicit(link_of(owner, (uint32_t)head), memory_order_relaxed);

		if (atomic_compare_exchange_weak(&list->head, &head, spare_next_head(head, next)))
			return (uint32_t)head;
	}
	return 0;
}

/* Gives back `first`, and the items that are linked from it up to the one that has `last_link`. */
static inline void spare_give(struct spare_list *list, uint32_t first, _Atomic uint32_t *last_link)
{
	uint64_t head = list->head;

	do
		atomic_store_explicit(last_link, (uint32_t)head, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&list->head, &head, spare_next_head(head, first)));
}
