#include "preload/state/tag.h"

struct block_guide block_guide = { .magic = BLOCK_GUIDE_MAGIC, .self = &block_guide };

/* A child inherits this, and so gives its own blocks other tags than its parent's. */
static uint64_t ledgers_made;

uint64_t tag_next_bias(void)
{
	if (ledgers_made == TAG_MAX_LEDGERS)
		return 0;
	block_guide.tag_bias = TAG_MAGIC + (uint32_t)(ledgers_made++ * TAG_ID_RANGE);
	return block_guide.tag_bias;
}

uint64_t tag_ledgers_made(void)
{
	return ledgers_made;
}

bool tag_may_be_ours(uint64_t tag)
{
	return (uint32_t)tag <= ledgers_made * TAG_ID_RANGE;
}

owner_id_t tag_owner_id(uint64_t tag_bias, uint64_t tag)
{
	owner_id_t owner_id = (tag & ~TAG_SPECIAL) - tag_bias;

	return owner_id_bucket(owner_id) && owner_id_bucket(owner_id) < TAG_ID_RANGE ? owner_id : 0;
}
