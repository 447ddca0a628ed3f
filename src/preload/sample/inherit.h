/* The child's half of inheritance: what it holds from before the fork, and its frees of that. */
#pragma once

#include "preload/state/process.h"
#include "recorder/inheritance.h"

/* Writes the parent's copy into the child's new ledger, before anything else is counted. */
void inherit_start(struct process *process, struct inheritance *inheritance);

/* The entry that a tag leads to, or NULL. */
struct inherited_bucket *inherit_find_bucket(const struct inheritance *inheritance, uint64_t tag);

/* For a block from before the fork. It takes no lock. */
void inherit_note_free(struct process *process, uint64_t tag, uint64_t size);

/* For such a block's sample. The caller holds the recorder lock. */
void inherit_note_sample_free(struct process *process, uint64_t tag, struct stack_handle of_parent,
			      int64_t estimated_bytes);
