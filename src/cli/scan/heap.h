/*
 * The graph of a process's blocks. Each step of a scan fills a part of it, in the order of the
 * functions at the end.
 */
#pragma once

#include "base/amount.h"
#include "cli/resident/claims.h"
#include "cli/scan/image.h"
#include "cli/scan/numbering.h"
#include "cli/scan/request.h"
#include "ledger/block_header.h"
#include "report/line_ranking.h"
#include "report/scan_rows.h"

#define NO_BLOCK UINT32_MAX

enum { ADDRESS_BITS = 48, ORIGIN_BITS = 16, COUNTED_WORDS = 64 };

struct block {
	uint64_t start : ADDRESS_BITS;
	uint64_t origin : ORIGIN_BITS;
	uint32_t shape;
	/* Its links end where the next block's begin. Before links_find, this has its spare bytes.
	 */
	uint32_t first_link;
};

/* A pool and an event. Origin 0 is for those that are not known. */
struct origin {
	const char *pool, *event_name;
};

/* Blocks of one size and vtable are taken to be alike. Shape 0 is not used. */
struct shape {
	uint64_t bytes;
	const char *type; /* from the vtable, and the same pointer for the same vtable; or NULL */
	uint32_t count;
	uint64_t links;
	uint32_t inner_links; /* from one of its blocks to another */
	uint32_t *
		links_by_word; /* how many of its blocks have a link in each of their first words */
};

struct sampled_block {
	uint32_t block;
	float weight_bytes; /* how many bytes it stands for */
	int64_t stack_id;
	float age_seconds; /* 0 if it is not known */
	bool is_inherited;
	bool shares_growth; /* set by growth_prepare */
};

/* The place of a link is the number of its word, up to LAST_PLACE, with these flags. */
enum {
	LAST_PLACE = 0x1fff,
	LINK_IS_IN_STRING =
		0x2000, /* in the word that what looks like a std::string leaves unused */
	LINK_IS_INTERIOR = 0x4000,
	LINK_IS_FAR_INSIDE = 0x8000,
};

/* Root 0 is not used. A shared root is made by marking, and has no links. */
struct root {
	enum holder_kind kind;
	const char *name, *file, *module;
	int line;
	int64_t stack_id;
	struct data_type type;
	uint32_t variable;   /* the first root that is a member of the same variable */
	uint32_t sharers[3]; /* rising, and then 0 */
	bool has_more_sharers;
};

struct root_link {
	uint32_t root, target;
	uint16_t place;
	bool is_late; /* it is in shared memory that was read after the pause */
};

/* A root, or the alike blocks that the blocks of one group hold in the same way. */
struct group {
	uint32_t parent; /* 0 for a root */
	uint32_t depth;
	uint32_t shape; /* of its first block */
	const char *member, *type_name;
	struct data_type type;
	const char *container;	  /* the type of the standard container that it is a part of */
	bool is_node, is_buckets; /* its type is a private one of that container's */
	amount blocks;
};

/* The pieces of memory that a scan reads, by address. */
struct area {
	struct extent extent;
	bool is_root; /* otherwise it is the allocator's */
};

enum { UNREACHED = 0, SUPPRESSED = UINT32_MAX };

struct heap {
	const struct scan_request *request;
	struct snapshot *snapshot;
	struct image image;
	struct ledger_view ledger; /* as it was at the pause */
	int64_t monotonic_ns;	   /* of the pause */
	uint64_t *kernel_words;	   /* that only the kernel may have, as epoll's data */
	size_t kernel_word_count;

	/* areas_find */
	struct block_guide guide;
	const struct loaded_module *library;
	struct claims claims;
	uint64_t glibc_heap_bytes;
	struct area *areas;
	size_t area_count;

	/* blocks_find */
	struct block *blocks; /* by address, with one more after the last */
	uint32_t block_count, ordered_count;
	uint64_t
		*trailers; /* where the trailing headers of the blocks after the ordered ones are */
	struct shape *shapes;
	struct origin *origins;
	struct sampled_block *samples; /* by block */
	struct extent *uncounted;      /* blocks that are in no total; they are roots */
	size_t shape_count, origin_count, sample_count, uncounted_count;
	struct numbering shape_numbers, origin_numbers;
	struct numbering side_entries; /* the places in the side table that look like headers */
	amount expected, found;
	int64_t calls_in_progress; /* at most */
	bool is_complete;

	/* links_find */
	uint32_t *targets;
	uint16_t *places;
	size_t link_count;
	struct root *roots;
	struct root_link *root_links;
	size_t root_count, root_link_count;
	struct numbering root_numbers;
	struct recent_root {
		struct extent extent;
		uint64_t origin;
		uint32_t root, shape;
	} recent;

	/* mark_held. The arrays are by block. */
	uint32_t *owners;  /* a root, UNREACHED or SUPPRESSED */
	uint32_t *parents; /* the block that holds it, or NO_BLOCK for a root */
	uint16_t *entries; /* the place of that link */
	uint32_t *order;   /* the blocks that were reached, each after its parent */
	uint32_t held_count;
	bool needs_late_links; /* some blocks are held by those alone */

	/* growth_prepare */
	struct stack_growth *growth;

	/* groups_make, which then keeps each held block's group in `parents` */
	struct group *groups; /* those of the roots come first, and any other after its parent */
	size_t group_count;
};

static inline const struct shape *heap_shape_of(const struct heap *heap, uint32_t block)
{
	return &heap->shapes[heap->blocks[block].shape];
}

static inline amount heap_amount_of(const struct heap *heap, uint32_t block)
{
	return one_block(heap_shape_of(heap, block)->bytes);
}

/* A pointer to an empty block holds it too. */
static inline struct extent heap_extent_of(const struct heap *heap, uint32_t block)
{
	uint64_t start = heap->blocks[block].start, bytes = heap_shape_of(heap, block)->bytes;

	return (struct extent){ start, start + (bytes ? bytes : 1) };
}

static inline bool heap_is_lost(const struct heap *heap, uint32_t block)
{
	return heap->owners[block] == UNREACHED;
}

#define each_link(heap, block, link)                           \
	for (uint32_t link = (heap)->blocks[block].first_link; \
	     (link) < (heap)->blocks[(block) + 1].first_link; (link)++)

/* The number of a shape, which is made if it is new. */
uint32_t heap_shape(struct heap *heap, uint64_t bytes, const char *type);

/* What a header says. All knowledge of tags and samples is in headers.c. */
struct header_facts {
	uint64_t bytes;
	bool is_counted, is_inherited;
	uint32_t origin;
	float weight_bytes, age_seconds; /* 0 unless the block was sampled */
	int64_t stack_id;
};

/* Returns false if the process cannot have written this header. */
bool header_decode(struct heap *heap, struct header header, struct header_facts *facts);

/* A piece of the private copy of a ledger, which has the addresses of blocks. It may be empty. */
struct extent header_shadow_segment(struct heap *heap, uint32_t fork_count, unsigned segment);

/* Whether the thread may be between the allocator's change to a block and the ledger's. */
bool blocks_may_be_changing(const struct heap *heap, const struct unwound_thread *thread);

/* The root that the word at an address belongs to, and the word's offset in that root. */
uint32_t roots_at(struct heap *heap, uint64_t address, uint32_t target, uint64_t *offset);
uint32_t roots_of_frame(struct heap *heap, const struct unwound_thread *thread, size_t frame);
uint32_t roots_named(struct heap *heap, enum holder_kind kind, const char *name);

/* The root for what both hold. */
uint32_t roots_share(struct heap *heap, uint32_t one, uint32_t other);

/* Excuses a lost block, and the lost blocks that can be reached from it. */
void lost_suppress_from(struct heap *heap, uint32_t first);
enum leak_kind lost_kind_of(const struct heap *heap, uint32_t block);

/* The trend of the blocks whose samples with shares_growth have these bytes of each stack. */
enum trend_kind growth_of(const struct heap *heap, const struct stack_share *shares, size_t count,
			  int64_t *bytes_per_second);

bool areas_find(struct heap *heap, struct refusal *why);
void blocks_find(struct heap *heap);
bool links_find(struct heap *heap, struct refusal *why);
void mark_held(struct heap *heap);
struct exit_scan;
void exit_sort_blocks(struct heap *heap, struct exit_scan *scan); /* in place of the rest */
void lost_find_kinds(struct heap *heap);
void growth_prepare(struct heap *heap);
void leaks_fill_table(struct heap *heap);
void groups_make(struct heap *heap);
void holders_fill_tables(struct heap *heap);
