#include "recorder/range_index.h"

/* A link is 0, a node's item, or a range's ref with this bit. */
#define LEAF (UINT32_C(1) << 31)

enum { LOWER, HIGHER, MAX_DEPTH = 64, MAX_CHANGES = 3 };

struct node {
	_Atomic uint32_t child[2];
	/*
	 * The bits that all its keys share, then a 1, then zeros. Lower keys go to the left. All
	 * bits are flipped, so that a scan for leaks does not take it for a pointer.
	 */
	_Atomic uint64_t flipped_split;
};

_Static_assert(sizeof(struct node) == RANGE_NODE_BYTES, "the owner of the pool knows the size");

/* The first so many nodes on the way from a root to a key. */
struct path {
	uint32_t root;
	unsigned count;
	uint64_t key;
};

struct edit {
	struct range_tree tree;
	_Atomic uint32_t root;
	unsigned count;
	struct path replaced[MAX_CHANGES], fresh[MAX_CHANGES];
};

static bool is_node(uint32_t link)
{
	return link && !(link & LEAF);
}

static struct node *node_at(struct range_tree tree, uint32_t link)
{
	return pool_at(tree.nodes, link);
}

static uint64_t key_of(struct range_tree tree, uint32_t link)
{
	return link & LEAF ? ((const struct range *)ledger_at(tree.ledger, link & ~LEAF))->end :
			     ~node_at(tree, link)->flipped_split;
}

ref range_index_first_after(struct range_tree tree, tree_version version, uint64_t address)
{
	uint32_t link = (uint32_t)version, higher = 0;

	for (int steps = 0; link && steps < 2 * MAX_DEPTH + 2; steps++) {
		bool is_after = key_of(tree, link) > address;

		if (link & LEAF && is_after)
			return link & ~LEAF;
		if (link & LEAF) {
			link = higher;
			higher = 0;
			continue;
		}
		if (is_after)
			higher = node_at(tree, link)->child[HIGHER];
		link = node_at(tree, link)->child[!is_after];
	}
	return 0;
}

/* Puts a new node at `place`, with `own` on the key's side. Returns that side's link, or NULL. */
static _Atomic uint32_t *add_node(struct edit *edit, _Atomic uint32_t *place, uint64_t split,
				  uint32_t own, uint32_t other)
{
	struct path *fresh = &edit->fresh[edit->count - 1];
	uint32_t item = pool_take(edit->tree.nodes);
	int side = fresh->key >= split;

	if (!item)
		return NULL;
	struct node *node = node_at(edit->tree, item);

	atomic_store_explicit(&node->flipped_split, ~split, memory_order_relaxed);
	atomic_store_explicit(&node->child[side], own, memory_order_relaxed);
	atomic_store_explicit(&node->child[!side], other, memory_order_relaxed);
	atomic_store_explicit(place, item, memory_order_relaxed);
	if (!fresh->count++)
		fresh->root = item;
	return &node->child[side];
}

/* Returns false if there is no memory, or if the nodes make no sense because they were reused. */
static bool change(struct edit *edit, ref range, bool inserts)
{
	uint64_t key = key_of(edit->tree, range | LEAF);
	struct path *replaced = &edit->replaced[edit->count];
	_Atomic uint32_t *place = &edit->root;
	uint32_t link = *place, rest = 0;

	*replaced = (struct path){ link, 0, key };
	edit->fresh[edit->count++] = (struct path){ 0, 0, key };
	while (is_node(link)) {
		const struct node *node = node_at(edit->tree, link);
		uint64_t split = ~node->flipped_split;

		if ((key ^ split) >> 1 >= (split & -split))
			break;
		link = node->child[key >= split];
		rest = node->child[key < split];
		replaced->count++;
		if (!inserts && link & LEAF)
			break;
		if (replaced->count > MAX_DEPTH ||
		    !(place = add_node(edit, place, split, link, rest)))
			return false;
	}
	if (!inserts || !link) {
		atomic_store_explicit(place, inserts ? range | LEAF : rest, memory_order_relaxed);
		return true;
	}
	uint64_t bit = UINT64_C(1) << (63 - __builtin_clzl((key ^ key_of(edit->tree, link)) | 1));

	return add_node(edit, place, (key | bit) & -bit, range | LEAF, link);
}

static void give_back(struct range_tree tree, struct path path)
{
	for (uint32_t link = path.root, next; path.count--; link = next) {
		next = node_at(tree, link)->child[path.key >= ~node_at(tree, link)->flipped_split];
		pool_give(tree.nodes, link);
	}
}

enum swap_result range_index_swap(struct range_tree tree, tree_version version, ref old,
				  const ref new[2])
{
	struct edit edit = { .tree = tree, .root = (uint32_t)version };
	bool is_ready = (!old || change(&edit, old, false)) &&
			(!new[0] || change(&edit, new[0], true)) &&
			(!new[1] || change(&edit, new[1], true));
	tree_version seen = version;
	bool is_done =
		is_ready && atomic_compare_exchange_strong(tree.current, &seen,
							   spare_next_head(version, edit.root));

	for (unsigned i = 0; i < edit.count; i++)
		give_back(tree, is_done ? edit.replaced[i] : edit.fresh[i]);
	return is_done ? SWAP_DONE : *tree.current != version ? SWAP_OVERTAKEN : SWAP_LACKS_MEMORY;
}
