/*
 * Finds ranges by address. It is a crit-bit tree in private memory, keyed by the ranges' ends,
 * whose leaves are their records. A change copies the nodes on its way, and then swaps the root, so
 * no thread waits for another. A thread that was overtaken may read nodes that have been reused.
 * That is harmless, since its swap fails, and it tries again.
 */
#pragma once

#include "base/item_pool.h"
#include "ledger/records.h"

/* A state of a tree: the link to its root, and a count of changes. It is 0 at first. */
typedef uint64_t tree_version;

struct range_tree {
	struct item_pool *nodes;
	const struct ledger *ledger;
	_Atomic tree_version *current;
};

enum { RANGE_NODE_BYTES = 16 };

/* The lowest range that ends after the address, or 0. It is right only if the version is current.
 */
ref range_index_first_after(struct range_tree tree, tree_version version, uint64_t address);

enum swap_result { SWAP_DONE, SWAP_OVERTAKEN, SWAP_LACKS_MEMORY };

/* In one step, takes `old` out of the tree and puts the new ones in. Any of them may be 0. */
enum swap_result range_index_swap(struct range_tree tree, tree_version version, ref old,
				  const ref new[2]);
